"""Incidents reach a webhook and a real Alertmanager."""

import json
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.conftest import program
from tests.program import eventually, http_get
from tests.records import conn

SCANNER = "10.0.0.5"


def scan(first, last):
    """It is medium from 15 ports, and high from 200."""
    refused = {"conn_state": "REJ", "orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 1, "resp_ip_bytes": 40}
    return [conn(port / 100, SCANNER, "10.0.0.9", port, **refused) for port in range(first, last)]


def much_later():
    return [conn(7200 + n, "10.0.0.7", "10.0.0.8", alerts=False) for n in range(5)]


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.paths.append(self.path)
        self.server.may_answer.wait()
        if self.server.status == 200:
            self.server.received.append((self.headers["Authorization"], body))
        with suppress(ConnectionError):
            self.send_response(self.server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.status, server.received, server.paths, server.may_answer = 200, [], [], threading.Event()
        server.may_answer.set()
        server.table = (
            f'[webhook]\nurl = "http://127.0.0.1:{server.server_port}/s3cret"\nmin_severity = "medium"\n'
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def test_a_webhook_hears_once_of_an_incident_and_once_of_its_escalation(site, size_model, hook, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    site.configure(tables=hook.table + 'headers = { Authorization = "Bearer ${env:TOKEN}" }')
    daemon = site.start("--model", size_model)
    site.send([conn(0), *scan(1, 50)])
    eventually(lambda: hook.received)
    for flows in (scan(50, 90), scan(90, 300), much_later()):
        site.send(flows)
    eventually(lambda: {incident["status"] for incident in daemon.incidents()} == {"closed"})
    metrics = eventually(
        lambda: (m := daemon.metrics())['notifications_total{receiver="webhook",result="sent"}'] == 2 and m
    )
    assert metrics['notifications_total{receiver="webhook",result="failed"}'] == 0
    daemon.stop()
    (token, first), (_, second) = hook.received
    assert (token, first["severity"], second["severity"], second["id"]) == (
        "Bearer t0ken",
        "medium",
        "high",
        first["id"],
    )
    assert first["url"] == f"{daemon.url}/incidents/{first['id']}"


@pytest.mark.parametrize("status", [503, 302])
def test_a_failing_webhook_is_retried_across_a_kill_and_its_secrets_stay_out_of_the_log(
    site, size_model, hook, status
):
    hook.status = status
    site.configure(tables=hook.table + 'encoding = "ecs"')
    daemon = site.start("--model", size_model)
    site.send(scan(1, 50))
    eventually(lambda: daemon.metrics()['notifications_total{receiver="webhook",result="failed"}'] >= 2)
    assert f"HTTP status {status}" in daemon.log
    assert "s3cret" not in daemon.log + daemon.get("/metrics")[1]
    daemon.kill()
    hook.status = 200
    site.start("--model", size_model)
    ((_, document),) = eventually(lambda: hook.received)
    assert (document["source"]["ip"], document["threat"]["technique"]["id"]) == ([SCANNER], ["T1046"])
    assert set(hook.paths) == {"/s3cret"}


def test_a_webhook_that_hangs_holds_nothing_else_up(site, size_model, hook):
    hook.may_answer.clear()
    site.configure(tables=hook.table)
    daemon = site.start("--model", size_model)
    site.send(scan(1, 50))
    eventually(lambda: hook.paths)
    site.send(much_later())
    daemon.wait_for_flows(54)
    eventually(lambda: daemon.metrics()['notifications_queued{receiver="webhook"}'] == 2)
    assert hook.received == []


def test_an_incident_arrives_in_alertmanager_escalates_and_resolves(site, size_model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (site.folder / "am.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]")
    site.configure(
        tables=f'[alertmanager]\nurl = "http://{address}"\nmin_severity = "medium"\nmin_firing_seconds = 0'
    )
    options = {
        "config.file": site.folder / "am.yml",
        "storage.path": site.folder,
        "web.listen-address": address,
    }
    command = [
        program("prometheus-alertmanager"),
        "--cluster.listen-address=",
        *(f"--{k}={v}" for k, v in options.items()),
    ]

    def firing():
        with suppress(OSError):
            return json.loads(http_get(f"http://{address}/api/v2/alerts")[1])

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as alertmanager:
        try:
            daemon = site.start("--model", size_model)
            site.send(scan(1, 50))
            (alert,) = eventually(firing)
            assert alert["labels"] == {
                "alertname": "FlowweirIncident",
                "incident": daemon.incidents()[0]["id"],
                "severity": "medium",
            }
            assert alert["annotations"]["summary"] == "10.0.0.5 scanned 49 ports on 10.0.0.9"
            site.send(scan(50, 300))
            eventually(lambda: [alert["labels"]["severity"] for alert in firing()] == ["high"])
            site.send(much_later())
            eventually(lambda: firing() == [])
        finally:
            alertmanager.kill()


def test_the_streams_can_be_in_ecs(site, size_model):
    site.configure(tables='encoding = "ecs"')
    daemon = site.start("--model", size_model)
    site.send([conn(0, "10.0.0.1", "10.0.0.2", 80), {"bytes_fwd": 5000}])
    daemon.wait_for_flows(2)
    daemon.stop()
    bare, alert = sorted(site.consumed("alerts", 2), key=len)
    assert (alert["@timestamp"], alert["destination"]) == (
        "2023-11-14T22:13:20.000000Z",
        {"ip": "10.0.0.2", "port": 80},
    )
    assert (alert["network"]["transport"], alert["event"]["id"]) == ("tcp", alert["flowweir"]["alert"]["id"])
    assert "source" not in bare
    assert daemon.output("incidents")[0]["event"]["severity"] == 21
