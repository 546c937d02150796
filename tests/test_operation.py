"""Reloads, silences, verdicts and retention, on a running daemon."""

import signal
from dataclasses import replace

from flowweir.model.bundle import Bundle
from tests.program import eventually, flowweir, json_lines
from tests.records import conn, size_bundle

HOST, SERVER = "10.0.0.5", "10.0.1.9"


def reload(daemon, result):
    before = daemon.metrics()[f'reloads_total{{result="{result}"}}']
    daemon.process.send_signal(signal.SIGHUP)
    return eventually(lambda: (m := daemon.metrics())[f'reloads_total{{result="{result}"}}'] > before and m)


def test_a_bad_reload_is_refused_and_a_good_one_keeps_the_state(site):
    model = site.folder / "model.bundle"
    size_bundle().save(model)
    daemon = site.start("--model", model)
    site.send([conn(0)])
    daemon.wait_for_flows(1)

    model.write_bytes(model.read_bytes()[:500])
    assert reload(daemon, "refused")["last_reload_successful"] == 0
    replace(size_bundle(), threshold=0.1).save(model)
    for mistake, said in (
        ("windw = 5", "the nearest is window"),
        ('[librdkafka]\nclient.id = "x"', "needs a restart"),
    ):
        site.configure(mistake)
        assert reload(daemon, "refused")["threshold"] == 0.5
        eventually(lambda said=said: said in daemon.log)
    site.send([conn(1), conn(2, alerts=False)])
    assert daemon.wait_for_flows(3)['alerts_total{detector="model"}'] == 2

    site.configure("window = 600")
    metrics = reload(daemon, "applied")
    assert (metrics["last_reload_successful"], metrics["threshold"]) == (1, 0.1)
    site.send([conn(3, alerts=False)])
    eventually(lambda: [incident["alerts"] for incident in daemon.incidents()] == [3])
    daemon.kill()
    assert site.start("--model", model).metrics()['alerts_total{detector="model"}'] == 3


def test_a_silence_applies_at_once_counts_its_hits_and_survives_a_kill(site, size_model):
    daemon = site.start("--model", size_model)
    state = "--state", daemon.state
    flowweir(
        "silence",
        "add",
        "--address",
        "10.0.1.0/24",
        "--port",
        80,
        "--reason",
        "\x1b[31mscanner",
        "--owner",
        "sam",
        *state,
    )
    flowweir(
        "silence",
        "add",
        "--address",
        HOST,
        "--detector",
        "beacon",
        "--reason",
        "agent",
        "--for",
        "1w",
        *state,
    )
    site.send([conn(0, HOST, SERVER, 80), conn(1, SERVER, HOST, 80), conn(2, HOST, SERVER, 81, uid="heard")])
    assert daemon.wait_for_flows(3)["silenced_alerts_total"] == 2
    eventually(daemon.incidents)
    daemon.kill()

    daemon = site.start("--model", size_model)
    listed = json_lines(flowweir("silence", "list", "--json", *state).stdout)
    assert [(silence["hits"], silence["network"]) for silence in listed] == [
        (2, "10.0.1.0/24"),
        (0, f"{HOST}/32"),
    ]
    assert "\x1b" not in flowweir("silence", "list", *state).stdout
    flowweir("silence", "expire", listed[0]["id"], *state)
    site.send([conn(3, HOST, SERVER, 80, uid="again")])
    daemon.wait_for_flows(4)
    daemon.stop()
    assert [alert["flow_id"] for alert in daemon.output("alerts")] == ["heard", "again"]
    assert [incident["alerts"] for incident in daemon.incidents()] == [2]
    for arguments, said in (
        (["--port", 1, "--for", "soon"], "--for takes"),
        ([], "at least one"),
        (["--address", "x"], "--address"),
    ):
        assert said in flowweir("silence", "add", "--reason", "r", *arguments, *state, succeeds=False).stderr


def test_verdicts_feed_precision_and_train_a_model(site, size_model):
    daemon = site.start("--model", size_model)
    site.send(
        conn(n, f"10.0.0.{n % 8}", f"10.0.1.{n % 8}", orig_ip_bytes=2000 + 1000 * (n % 8)) for n in range(24)
    )
    eventually(lambda: sum(incident["alerts"] for incident in daemon.incidents()) == 24)
    assert "incident_precision" not in daemon.metrics()
    incidents = sorted(daemon.incidents(), key=lambda incident: incident["sources"])
    assert "acked" in flowweir("incidents", incidents[0]["id"], "--ack", "--state", daemon.state).stdout
    for at, incident in enumerate(incidents):
        flowweir("incidents", incident["id"][:8], "--verdict", str(at >= 4).lower(), "--state", daemon.state)
    assert (
        eventually(lambda: (m := daemon.metrics())['verdicts{verdict="true"}'] == 4 and m)[
            "incident_precision"
        ]
        == 0.5
    )
    exported = flowweir("incidents", "--export", "--state", daemon.state).stdout
    assert [flow["label"] for flow in json_lines(exported)] == [
        int(flow["bytes_fwd"] >= 6000) for flow in json_lines(exported)
    ]
    (site.folder / "labelled.jsonl").write_text(exported)
    flowweir("train", site.folder / "labelled.jsonl", "--out", site.folder / "b", "--learner", "logistic")
    assert Bundle.load(site.folder / "b").provenance["files"][0]["labelled"] == 24


def test_the_store_and_the_files_keep_to_their_limits(site, size_model):
    site.configure("retention_low_incidents = 10\nwindow = 1", "file_megabytes = 0.002")
    daemon = site.start("--model", size_model)
    for step in range(7):
        site.send(conn(100 * step + 10 * n, f"10.0.{step}.{n}", f"10.1.{step}.{n}") for n in range(10))
        daemon.wait_for_flows(10 * step + 10)
    eventually(lambda: daemon.metrics()['expired_total{table="incidents"}'] >= 59)
    daemon.stop()
    assert 10 <= len(daemon.incidents()) <= 11
    assert sorted(path.name for path in daemon.state.glob("alerts*")) == [
        "alerts.jsonl",
        *(f"alerts.jsonl.{n}" for n in range(1, 5)),
    ]
    assert daemon.output("alerts")[-1]["src_ip"] == "10.0.6.9"
