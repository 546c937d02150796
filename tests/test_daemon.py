"""The real program, a broker, and kafka-python at the other end."""

import json

from tests.program import Daemon, eventually, flowweir
from tests.records import A, B, conn


def test_flows_become_alerts_incidents_and_metrics(site, size_model):
    daemon = site.start("--model", size_model, "--window", 60)
    site.send([conn(0), conn(1), conn(2, alerts=False)])
    metrics = daemon.wait_for_flows(3)
    assert not {"false_alarm_rate", "recall", "drift_ks_mean"} & set(metrics)
    assert (metrics['alerts_total{detector="model"}'], metrics["source_up"]) == (2, 1)
    assert daemon.get("/healthz")[0] == daemon.get("/readyz")[0] == 200

    first, second = sorted(site.consumed("alerts", 2), key=lambda alert: alert["time"])
    assert (first["src_ip"], first["dst_ip"], first["time"]) == (A, B, "2023-11-14T22:13:20.000000Z")
    assert second["pairs"] == [first["id"]]
    (incident,) = eventually(lambda: [incident for incident in daemon.incidents() if incident["quiet"]])
    assert (incident["id"], incident["status"], incident["alerts"]) == (first["id"], "open", 2)

    site.send(conn(100 + n, A, "10.0.0.1", alerts=False, label="Benign") for n in range(600))
    metrics = daemon.wait_for_flows(603)
    assert (metrics["false_alarm_rate"], metrics['labelled_flows_total{outcome="tn"}']) == (0, 600)
    assert metrics['incidents_total{severity="low"}'] == 1
    assert 0 < metrics["drift_ks_mean"] < 1
    daemon.stop()
    assert daemon.output("alerts") == [first, second]
    events = daemon.output("incidents")
    assert site.consumed("incidents", len(events)) == events
    assert [event["revision"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["status"] == "closed"
    assert daemon.incidents() == events[-1:]
    assert A in flowweir("incidents", first["id"][:6], "--state", daemon.state).stdout


def test_poison_goes_to_the_dead_letters_and_offsets_move_past_it(site, size_model):
    anonymous = json.dumps(conn(uid=None)).encode()
    site.send([conn(), b'{"ts":', b"\xff\xfe", None, b"\n".join([anonymous, b"oops", anonymous, b""])])
    daemon = site.start("--model", size_model)
    metrics = daemon.wait_for_flows(3)
    assert (metrics['rejected_total{reason="bad_json"}'], metrics['rejected_total{reason="empty"}']) == (3, 1)
    daemon.stop()
    letters = daemon.output("rejected")
    assert [(letter["offset"], letter["line"], letter["record"]) for letter in letters] == [
        (1, 0, '{"ts":'), (2, 0, "\\xff\\xfe"), (3, 0, ""), (4, 1, "oops"),
    ]  # fmt: skip
    assert sorted(site.consumed("rejected", 4), key=lambda letter: letter["offset"]) == letters
    assert [alert["flow_id"] for alert in daemon.output("alerts")[1:]] == [
        f"{site.topic}:0:4:0",
        f"{site.topic}:0:4:2",
    ]
    assert site.committed() == 5


def test_a_clean_restart_repeats_nothing_and_commits_seed_an_empty_store(site, size_model):
    for run, state in enumerate(["state", "state", "empty"]):
        site.send([conn(10 * run + n) for n in range(4)], partition=lambda at: at)
        daemon = site.start("--model", size_model, state=state)
        daemon.wait_for_flows(8 if run == 1 else 4)
        daemon.stop()
        assert len(daemon.output("alerts")) == (8 if run == 1 else 4)
        assert [incident["alerts"] for incident in daemon.incidents()] == [8 if run == 1 else 4]


def test_the_series_do_not_depend_on_the_hosts(site, size_model):
    daemon = site.start("--model", size_model)
    series, sent = [], 0
    for hosts, flows in ((10, 1000), (50_000, 50_000)):
        lines = [
            json.dumps(conn(n / 1000, f"10.7.{n % hosts >> 8}.{n % hosts & 255}")).encode()
            for n in range(flows)
        ]
        site.send([b"\n".join(lines[at : at + 500]) for at in range(0, flows, 500)], partition=lambda at: at)
        sent += flows
        series.append(set(daemon.wait_for_flows(sent)))
    assert series[0] == series[1]


def test_the_default_output_topics(own_site, size_model):
    own_site.send([conn()])
    daemon = Daemon(
        own_site.folder / "state", "--kafka", own_site.broker, "--topic", "flows", "--model", size_model
    )
    try:
        daemon.started()
        (alert,) = own_site.consumed("alerts", 1, "flowweir.alerts")
        assert own_site.consumed("incidents", 1, "flowweir.incidents")[0]["id"] == alert["id"]
    finally:
        daemon.kill()


def test_librdkafka_settings_reach_the_clients(own_site):
    own_site.configure(tables='[librdkafka]\nsasl.password = "hunter2"\nno.such.setting = 1')
    stderr = flowweir("run", "--config", own_site.config, succeeds=False).stderr
    assert 'No such configuration property: "no.such.setting"' in stderr
    assert "hunter2" not in stderr
    own_site.configure(tables='[librdkafka]\nsecurity.protocol = "SSL"')
    daemon = own_site.start()
    eventually(lambda: "ssl://" in daemon.log)
    assert daemon.get("/readyz")[0] == 503


def test_two_daemons_cannot_share_a_state_folder(own_site):
    daemon = own_site.start()
    assert (
        "another flowweir is using"
        in flowweir("run", "--config", own_site.config, "--state", daemon.state, succeeds=False).stderr
    )
