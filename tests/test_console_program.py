"""The console as `run` serves it and `scan` writes it."""

import json

from tests.program import eventually, flowweir
from tests.records import A, conn, write_json
from tests.test_console import TOKEN


def test_the_daemon_serves_its_incidents_to_whoever_has_the_token(own_site, size_model):
    own_site.configure(f'console_token = "{TOKEN}"')
    own_site.send([conn()])
    daemon = own_site.start("--model", size_model)
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    (incident,) = eventually(lambda: json.loads(daemon.get("/api/incidents", **bearer)[1])["incidents"])
    assert A in daemon.get(f"/incidents/{incident['id']}", **bearer)[1]
    assert json.loads(daemon.get("/api/health", **bearer)[1])["flows"] == daemon.metrics()["flows_total"] == 1
    assert daemon.get("/incidents")[0] == 401
    daemon.stop()
    assert TOKEN not in daemon.log


def test_a_short_token_is_refused_and_not_repeated(own_site):
    own_site.configure('console_token = "hunter2"')
    stderr = flowweir("run", "--config", own_site.config, succeeds=False).stderr
    assert "console_token" in stderr and "hunter2" not in stderr


def test_scan_writes_the_report(tmp_path, size_model):
    flowweir("scan", write_json(tmp_path / "conn.json", [conn()]), "--model", size_model, "--out", tmp_path)
    assert f"1 suspicious flow from {A}" in (tmp_path / "report.html").read_text()
