"""Default settings on real captures, each with a bundle that was trained without its network."""

from datetime import timedelta

import polars as pl
import pytest

from benchmarks.detection import captures
from benchmarks.detection.captures import CAPTURES, run_capture
from flowweir.flows.files import read_all
from flowweir.model.bundle import Bundle


def blaming(result, host, *severities):
    return [i for i in result.incidents if host in i["sources"] and i["severity"] in severities]


def test_mirai_is_high_within_15_minutes_of_its_first_command_flow(data):
    result = run_capture(data, "Mirai")
    began = result.flows.filter(family="C&C")["start"].min()
    assert result.first_told(
        "192.168.1.195", began, began + timedelta(days=1), ("high",)
    ) <= began + timedelta(minutes=15)


def test_remcos_is_one_high_incident(data):
    (incident,) = blaming(run_capture(data, "Remcos"), "192.168.1.107", "low", "medium", "high")
    assert incident["severity"] == "high"


@pytest.mark.parametrize(
    ("name", "severities"), [("nmap scans", ["high"]), ("Beacon pcap", ["medium", "high"])]
)
def test_the_attacker_is_blamed(data, name, severities):
    assert blaming(run_capture(data, name), CAPTURES[name].attacker, *severities)


def test_every_attack_of_the_recorded_testbed_run_reaches_medium():
    flows = CAPTURES["Testbed"].flows(None)
    result = captures.run(flows, Bundle.load(None))
    attacks = flows.filter(label=1).group_by("family").agg(pl.col("src_ip").mode().first())
    assert attacks.height == 7
    assert [
        family for family, source in attacks.iter_rows() if not blaming(result, source, "medium", "high")
    ] == []
    blamed = {source for i in result.incidents if i["severity"] != "low" for source in i["sources"]}
    assert blamed == set(attacks["src_ip"])


@pytest.mark.parametrize(
    "name", ["CTU-SME-11 day", "CTU-Normal 40", "CTU-Normal 43", "CTU normal 2013", "RITA hour"]
)
def test_benign_hosts_get_no_high_and_at_most_one_medium(data, name):
    result = run_capture(data, name)
    for host in set(result.flows.filter(pl.col("label").ne_missing(1))["src_ip"]):
        assert blaming(result, host, "high") == []
        assert len(blaming(result, host, "medium")) <= 1


@pytest.mark.parametrize("name", ["CTU-Normal 40", "CTU-Normal 43"])
def test_a_day_of_background_probing_is_one_low_incident(data, name):
    host = CAPTURES[name].home_net[0].removesuffix("/32")
    (incident,) = (i for i in run_capture(data, name).incidents if host in i["targets"] and i["alerts"] > 20)
    assert (incident["severity"], "probing" in incident["kinds"], host in incident["sources"]) == (
        "low",
        True,
        False,
    )


def test_cicids2017_episodes_become_a_few_incidents(data):
    result, placed = captures.attacks_as_alerts(data)
    spread = placed.group_by("family", "src_ip", "episode").agg(pl.col("incident").n_unique())["incident"]
    assert (len(spread), spread.max() <= 3) == (24, True)
    assert 8 <= len(result.incidents) <= 50
    assert placed.sort("time").select(pl.col("time").diff().over("incident").max()).item() <= timedelta(
        hours=2
    )


@pytest.mark.parametrize("team", [4, 5])
def test_a_contest_teams_suricata_alerts_become_at_most_100_incidents(data, team):
    alerts = read_all([data / f"sensors/suricata/cptc2017_team{team}.eve.json.gz"])
    result = captures.run(alerts, Bundle.load(None))
    assert len(result.incidents) <= 100
    assert sum(incident["alerts"] for incident in result.incidents) == alerts.height
    attackers = alerts.filter(pl.col("src_ip").str.starts_with("10.0.254."), pl.len().over("src_ip") >= 20)[
        "src_ip"
    ]
    assert len(attackers)
    assert set(attackers) <= {source for incident in result.incidents for source in incident["sources"]}
