import polars as pl
import pytest

from flowweir.correlation import lifecycle, trails
from tests.records import A, B, Run, conn, table

C, D, X, Y = "192.0.2.3", "198.51.100.4", "203.0.113.1", "203.0.113.2"
YEAR = 365 * 86400


def groups(incidents):
    return sorted((sorted(incident["sources"]), incident["alerts"]) for incident in incidents)


def calm(*times):
    return [conn(time, "10.9.9.9", "10.9.9.8", alerts=False) for time in times]


def test_alerts_pair_by_address_within_the_window():
    run = Run(window=60).feed([conn(0), conn(10, A, D), conn(20, C, B), conn(30, X, Y), conn(200)])
    first, same_source, same_target, unrelated, later = run.alerts
    assert same_source["pairs"] == same_target["pairs"] == [first["id"]]
    assert first["pairs"] == unrelated["pairs"] == later["pairs"] == []
    incidents = run.finish()
    assert groups(incidents) == [([A], 1), ([A, C], 3), ([X], 1)]
    assert {incident["id"] for incident in incidents} == {first["id"], unrelated["id"], later["id"]}


def test_an_incident_opens_updates_and_closes_on_the_flow_clock():
    run = Run(window=100).feed([conn(0), *calm(1, 2), conn(3), *calm(30, 70, 102)])
    assert [(e["revision"], e["status"], e["alerts"]) for e in run.events] == [(1, "open", 1), (2, "open", 2)]
    run.feed(calm(104))
    assert run.events[-1] | {"revision": 2, "status": "open"} == run.events[1]
    assert (run.events[-1]["revision"], run.events[-1]["status"]) == (3, "closed")


def test_the_older_id_survives_a_merge():
    run = Run().feed([conn(0, A, B), conn(1, C, D), conn(2, A, D)])
    (incident,) = run.finish()
    (merged,) = (event for event in run.events if event["status"] == "merged")
    assert (incident["id"], incident["alerts"]) == (run.alerts[0]["id"], 3)
    assert (merged["id"], merged["merged_into"]) == (run.alerts[1]["id"], incident["id"])


def test_a_victim_that_turns_attacker_continues_the_story():
    assert groups(Run().feed([conn(0, A, B), conn(9, B, X)]).finish()) == [([A, B], 2)]


def test_a_resolver_joins_nothing():
    hosts = [f"10.0.0.{n}" for n in range(1, 7)]
    lookups = [conn(n, host, "10.0.0.53", 53) for n, host in enumerate(hosts)]
    onward = [conn(10, "10.0.0.53", X, 53)]
    assert groups(Run().feed(lookups + onward).finish()) == [
        ([host], 1) for host in sorted([*hosts, "10.0.0.53"])
    ]


def test_a_server_with_many_benign_clients_joins_nothing():
    clients = [conn(n, f"10.0.1.{n}", B, alerts=False) for n in range(5)]
    incidents = Run().feed([*clients, conn(6, "10.0.0.1", B), conn(7, "10.0.0.2", B), conn(8, B, X)]).finish()
    assert groups(incidents) == [(["10.0.0.1"], 1), (["10.0.0.2"], 1), ([B], 1)]


def test_probing_of_one_server_is_one_incident_that_draws_in_nothing_else():
    server = "10.0.0.80"
    probes = [conn(n / 10, f"100.64.0.{n}", server) for n in range(200)]
    stories = [conn(30, A, X), conn(31, A, server), conn(32, C, server), conn(33, C, Y), conn(34, server, D)]
    crowd, *others = sorted(Run().feed(probes + stories).finish(), key=lambda incident: -incident["alerts"])
    assert (crowd["targets"], crowd["alerts"], crowd["severity"]) == ([server], 201, "low")
    assert groups(others) == [([server], 1), ([A], 2), ([C], 1)]


def test_a_gateway_is_many_hosts():
    flows = [conn(0, X, A), conn(1, A, B), conn(2, A, D), conn(3, A, B)]
    assert len(Run().feed(flows).finish()) == 1
    assert groups(Run(shared_net=[A]).feed(flows).finish()) == [([A], 1), ([A], 2), ([X], 1)]


def test_chance_meetings_do_not_chain_a_whole_network():
    chain = [conn(n, f"10.0.0.{n}", f"10.0.0.{n + 1}") for n in range(1, 100)]
    assert max(len(incident["sources"]) for incident in Run().feed(chain).finish()) == 4


def test_a_flood_of_alerts_is_one_incident_with_a_few_links_each():
    flood = table([conn(0)]).select(pl.all().gather([0] * 200_000))
    flood = flood.with_columns(
        end=pl.col("end") + pl.duration(microseconds=pl.int_range(pl.len()) * 300),
        flow_id=pl.int_range(pl.len()).cast(pl.String),
    )
    run = Run().feed(flood).feed([conn(60, X, Y)])
    assert groups(run.finish()) == [([A], 200_000), ([X], 1)]
    assert max(len(alert["pairs"]) for alert in run.alerts) <= 3
    assert len(run.events) < 10


@pytest.mark.parametrize("wild", [100 * YEAR, 3 * 3600, -21 * 86400, -1_700_000_000])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_wild_time_stamp_does_not_move_the_clock(wild, one_by_one):
    run = Run(window=60)
    flows = [*calm(-2, -1), conn(0), conn(wild), conn(10)]
    for piece in [[flow] for flow in flows] if one_by_one else [flows]:
        run.feed(piece)
    assert groups(run.finish()) == [([A], 1), ([A], 2)]
    assert run.alerts[2]["pairs"] == [run.alerts[0]["id"]]
    timeline = run.engine.timeline
    assert (timeline.outliers, timeline.epoch, timeline.clock) == (1, 0, 1_700_000_010_000_000)


@pytest.mark.parametrize("jump", [-3 * YEAR, 3 * YEAR, -7200])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_sustained_run_at_a_distant_time_starts_an_epoch(jump, one_by_one):
    run = Run()
    flows = [conn(n, A, "10.0.0.1") for n in range(20)] + [conn(jump + n, A, "10.0.0.1") for n in range(40)]
    for piece in [[flow] for flow in flows] if one_by_one else [flows]:
        run.feed(piece)
    assert [event["alerts"] for event in run.events if event["status"] == "closed"] == [20]
    assert groups(run.finish()) == [([A], 20), ([A], 40)]
    assert run.engine.timeline.epoch == 1


def test_a_late_flow_joins_by_its_own_time():
    flows = [conn(0), *calm(1, 2), conn(50), conn(100), conn(10), conn(-500), conn(110)]
    assert groups(Run(window=60).feed(flows).finish()) == [([A], 1), ([A], 5)]


def test_idle_reports_and_marks_quiet_but_groups_nothing_differently():
    run = Run().feed([conn(0)]).idle()
    assert [(event["status"], event["quiet"]) for event in run.events] == [("open", True)]
    assert groups(run.idle().feed([conn(5)]).finish()) == [([A], 2)]


def test_full_tables_evict_and_count(monkeypatch):
    monkeypatch.setattr(lifecycle, "MAX_OPEN", 50)
    monkeypatch.setattr(trails, "MAX_ADDRESSES", 100)
    lone = [conn(n / 10, f"10.1.{n // 250}.{n % 250}", f"10.2.{n // 250}.{n % 250}") for n in range(300)]
    sweep = [conn(30 + n / 10, A, f"10.3.{n // 250}.{n % 250}") for n in range(300)]
    run = Run().feed(lone + sweep)
    assert run.engine.sizes["incidents"] <= 50
    assert run.engine.sizes["targets"] <= 100
    assert run.engine.evictions["incidents"] >= 250
    assert run.engine.evictions["targets"] >= 200
    assert sum(incident["alerts"] for incident in run.finish()) == 600


def test_an_alert_id_is_the_documented_hash():
    (alert,) = Run().feed([conn(0.5, uid="Cabc")]).alerts
    # printf 'model|192.0.2.1|198.51.100.7|4444|1700000000500000|Cabc' | b2sum -l 80
    assert alert["id"] == "b6d23a56a1c4016b2cda"


@pytest.mark.parametrize(("gap", "severity"), [(10, "medium"), (600, "low")])
def test_the_model_alone_reaches_medium_by_its_rate_and_never_high(gap, severity):
    (incident,) = Run().feed([conn(gap * n, A, "10.0.0.1") for n in range(2000)]).finish()
    assert incident["severity"] == severity
