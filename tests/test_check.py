import json

from tests.program import flowweir
from tests.records import conn, write_json
from tests.test_sensor_alerts import eve_alert


def test_check_says_what_a_file_holds_and_what_is_odd(tmp_path, size_model):
    records = [conn(second, alerts=second % 2, resp_pkts=0, resp_ip_bytes=None) for second in range(600)]
    path = write_json(tmp_path / "conn.log", [*records, eve_alert(), conn(ts="\x1b[2Jnoon")])
    text = flowweir("check", path, "--model", size_model).stdout
    for expected in (
        "600 flows, 1 sensor alerts, 1 rejected",
        "zeek (600); seconds and IP bytes",
        "2023-11-14 22:13:20 to 2023-11-14 22:23:19 UTC",
        "alerts on 50.0%",
        "no: these flows have no bytes_bwd",
        "1 rejected as bad_time",
        "--home-net",
        "100% of the flows go one way only",
    ):
        assert expected in text
    assert "\x1b" not in text


def test_check_fails_with_the_cause_when_nothing_is_usable(tmp_path):
    path = write_json(tmp_path / "dns.log", [{"ts": 1.0, "uid": "C", "query": "example.com"}])
    result = flowweir("check", path, succeeds=False)
    assert "1 skipped" in result.stdout
    assert "no record is a flow or an alert" in result.stderr


def test_check_samples_the_end_of_a_topic_and_commits_nothing(site, size_model):
    site.send([conn(second, alerts=second < 300) for second in range(3000)] + [b"{"], lambda at: at)
    arguments = ("check", "--config", site.config, "--model", size_model, "--sample", 1000, "--json")
    report = json.loads(flowweir(*arguments).stdout)
    assert 990 < report["flows"] < 1010
    assert (report["rejected"], report["last"]) == ({"bad_json": 1}, "2023-11-14T23:03:19.000000Z")
    assert (report["model"]["alert_rate"], report["model"]["verdict"][:18]) == (0, "it is quiet enough")
    assert site.committed() == 0
