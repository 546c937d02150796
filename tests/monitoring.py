"""The files in deploy/, and a real Prometheus and Alertmanager that run them on loopback."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.conftest import program
from tests.program import eventually, http_get

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
SCRAPE = "250ms"
HOLD = "1s"
SCALED_ONLY = {"flowweir_correlator_info", "flowweir_refused_flows_total", "flowweir_gap_messages_total"}
SCORERS_SECTION = "Do the scorers keep up?"


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def rules(content=None):
    return [rule for group in (content or load("prometheus/rules.yml"))["groups"] for rule in group["rules"]]


def limit_of(alert):
    (rule,) = (rule for rule in rules() if rule["alert"] == alert)
    return float(re.search(r"> ([\d.]+)", rule["expr"])[1])


def panels(section=None):
    """All of them, or those under one heading."""
    found, heading = [], None
    for panel in json.loads((DEPLOY / "grafana/dashboards/flowweir.json").read_text())["panels"]:
        if panel["type"] == "row":
            heading = panel["title"]
        elif section in (None, heading):
            found.append(panel)
    assert found, section
    return found


def served_names(daemon):
    """Its metrics, which must follow Prometheus's conventions and be in the docs."""
    text = daemon.get("/metrics")[1]
    tool("promtool", "check", "metrics", input=text)
    documented = re.findall(r"`(flowweir_\w+)", (ROOT / "docs/metrics.md").read_text())
    missing = sorted(set(re.findall(r"# TYPE (flowweir_\w+)", text)) - set(documented))
    assert not missing, f"docs/metrics.md lacks {', '.join(missing)}"
    return {sample.name for family in text_string_to_metric_families(text) for sample in family.samples}


def tool(name, *arguments, **options):
    result = subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@contextmanager
def running(log, *command, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def _serving(folder, name, *arguments):
    log = folder / f"{name}.log"
    with running(log, program(name), "--web.listen-address=127.0.0.1:0", *arguments, cwd=folder) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r'"Listening on" address=(127.0.0.1:[1-9]\d*)\s', log.read_text())

        address = eventually(listening)[1]
        eventually(lambda: http_get(f"http://{address}/-/ready")[0] == 200)
        yield address


class Monitor:
    """The shipped configs and rule expressions, with local addresses and shorter waits."""

    def __init__(self, folder, daemon, scorers=()):
        self._scorers = [scorer.url.removeprefix("http://") for scorer in scorers]
        self._instance = daemon.url.removeprefix("http://")
        with ExitStack() as stack:
            self._alertmanager = stack.enter_context(
                _serving(
                    folder,
                    "prometheus-alertmanager" if shutil.which("prometheus-alertmanager") else "alertmanager",
                    f"--config.file={DEPLOY / 'alertmanager.yml'}",
                    "--storage.path=silences",
                    "--cluster.listen-address=",
                )
            )
            self._configure(folder)
            self._prometheus = stack.enter_context(
                _serving(folder, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=samples")
            )
            eventually(lambda: self.query("up == 1"))
            self.close = stack.pop_all().close

    def _configure(self, folder):
        config, groups = load("prometheus/prometheus.yml"), load("prometheus/rules.yml")
        config["global"] |= {"scrape_interval": SCRAPE, "evaluation_interval": SCRAPE}
        (job, scorers), (alerting,) = config["scrape_configs"], config["alerting"]["alertmanagers"]
        job["static_configs"] = [{"targets": [self._instance]}]
        del scorers["dns_sd_configs"]
        scorers["static_configs"] = [{"targets": self._scorers}]
        alerting["static_configs"] = [{"targets": [self._alertmanager]}]
        for rule in rules(groups):
            rule["for"] = HOLD
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (folder / "rules.yml").write_text(yaml.safe_dump(groups))

    def query(self, expression):
        """Each series' value, with the dashboard's variables filled in as Grafana would."""
        query = expression.replace("$instance", self._instance).replace("$__rate_interval", "20s")
        answer = _json(f"http://{self._prometheus}/api/v1/query?{urlencode({'query': query})}")
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    def rule_errors(self):
        groups = _json(f"http://{self._prometheus}/api/v1/rules")["data"]["groups"]
        return [rule["lastError"] for group in groups for rule in group["rules"] if rule.get("lastError")]

    def received(self, alert):
        """What Alertmanager holds under that name."""
        held = _json(f"http://{self._alertmanager}/api/v2/alerts")
        return [found for found in held if found["labels"]["alertname"] == alert]


def _json(url):
    status, body = http_get(url)
    assert status == 200, body
    return json.loads(body)
