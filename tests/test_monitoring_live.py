"""A real daemon during a replay, scraped by a real Prometheus."""

import math
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from flowweir.demo.story import acts, bundle_for
from flowweir.flows.table import json_lines
from flowweir.model.bundle import Bundle
from tests.monitoring import (
    DEPLOY,
    SCALED_ONLY,
    SCORERS_SECTION,
    Monitor,
    limit_of,
    load,
    panels,
    rules,
    running,
    served_names,
)
from tests.monitoring_networks import benign_halves
from tests.program import COMMAND, Daemon, eventually
from tests.records import T, conn, write_json


def compose_command(service):
    """A service's arguments, with its mounted files where the checkout has them."""
    command = load("compose.yaml")["services"][service]["command"]
    return [argument.replace("/etc/flowweir", str(DEPLOY)) for argument in command]


def test_the_compose_stack_s_own_commands_fill_every_panel(own_broker, tmp_path):
    subprocess.run([sys.executable, *compose_command("synthetic")], cwd=tmp_path, check=True)
    broker = ["--kafka", own_broker.address]
    _, *options = compose_command("flowweir")
    daemon = Daemon(tmp_path / "state", *options, *broker, "--model", tmp_path / "synthetic.bundle")
    replay = [*COMMAND, *compose_command("replay"), *broker, "--speed", "200"]
    try:
        with (
            closing(Monitor(tmp_path, daemon.started())) as monitor,
            running(tmp_path / "replay.log", *replay, cwd=tmp_path) as replaying,
        ):
            shown = [panel for panel in panels() if panel not in panels(SCORERS_SECTION)]
            empty = {(panel["title"], target["expr"]) for panel in shown for target in panel["targets"]}

            def all_have_had_data():
                assert replaying.poll() is None, (tmp_path / "replay.log").read_text()
                empty.difference_update([q for q in empty if any(map(math.isfinite, monitor.query(q[1])))])
                return not empty

            try:
                eventually(all_have_had_data, pause=0.5)
            finally:
                assert not empty
            eventually(lambda: monitor.query("sum(flowweir_incidents_total) > 0"))
            assert monitor.rule_errors() == []
            # The stack has no receiver, and no scorer unless it is scaled out.
            named = {name for rule in rules() for name in re.findall(r"flowweir_\w+", rule["expr"])}
            assert named - served_names(daemon) == {"flowweir_notifications_queued", *SCALED_ONLY}
    finally:
        daemon.kill()


def synthetic_networks(request):
    office, _, studio = acts(0, T)
    return bundle_for(0), office.flows, studio.flows


def real_networks(request):
    data = request.getfixturevalue("data")
    reference, same = benign_halves(data, "ctu-sme-11")
    return Bundle.load(None).with_references(benign=reference), same, benign_halves(data, "ctu-normal-43")[1]


@pytest.mark.parametrize("networks", [synthetic_networks, real_networks])
def test_the_drift_rule_is_quiet_until_the_replay_switches_networks(networks, request, own_site, tmp_path):
    bundle, before, after = networks(request)
    replace(bundle, name="site").save(tmp_path / "site.bundle")
    for name, flows in (("before", before), ("after", after)):
        (tmp_path / name).write_text(json_lines(flows))
    # The window fills before it is measured, so the verdict does not depend on when a scrape falls.
    own_site.configure("drift_window = 2000\ndrift_min_flows = 2000")
    daemon = own_site.start("--model", tmp_path / "site.bundle")
    with closing(Monitor(tmp_path, daemon)) as monitor:
        own_site.replay(tmp_path / "before", "--rate", 2000)
        eventually(lambda: monitor.query(f"flowweir_flows_total == {before.height}"))
        eventually(lambda: monitor.query("count_over_time(flowweir_drift_benign_ks_mean[1h]) > 12"))
        assert monitor.query('count_over_time(ALERTS{alertname=~".*Drift"}[1h])') == []
        if networks is synthetic_networks:  # The training reference would have raised a false alarm.
            assert daemon.metrics()["drift_ks_mean"] > limit_of("FlowweirModelReferenceDrift")

        own_site.replay(tmp_path / "after")
        (alert,) = eventually(lambda: monitor.received("FlowweirModelReferenceDrift"))
        assert re.search(r"mean KS 0\.\d\d\)", alert["annotations"]["summary"])
        features = eventually(lambda: monitor.received("FlowweirDrift"))
        assert features[0]["labels"]["feature"] in features[0]["annotations"]["summary"]


def test_without_labels_the_far_panels_say_so(own_site, size_model, tmp_path):
    shown = [panel for panel in panels() if "flowweir_false_alarm_rate" in str(panel["targets"])]
    assert {panel["fieldConfig"]["defaults"]["noValue"] for panel in shown} == {"no labels"}
    daemon = own_site.start("--model", size_model)
    own_site.send([conn(time) for time in range(20)])
    with closing(Monitor(tmp_path, daemon)) as monitor:

        def values():
            return [value for panel in shown for value in monitor.query(panel["targets"][0]["expr"])]

        eventually(lambda: monitor.query("flowweir_flows_total == 20"))
        assert values() == []
        own_site.send([conn(20, alerts=False, label="Benign")])
        eventually(lambda: values() == [0] * len(shown))


def test_the_series_are_the_same_with_10_hosts_as_with_50_000(own_site, size_model, tmp_path):
    daemon = own_site.start("--model", size_model)
    series, sent = [], 0
    for hosts, flows in ((10, 1000), (50_000, 50_000)):
        records = [
            conn(
                (sent + row) / 1000,
                f"10.1.{row % hosts >> 8}.{row % hosts & 255}",
                port=1 + row % hosts,
                label="Benign" if row % 2 else "Malicious",
            )
            for row in range(flows)
        ]
        own_site.replay(write_json(tmp_path / "flows.jsonl", records))
        sent += flows
        metrics = daemon.wait_for_flows(sent)
        assert metrics['alerts_total{detector="model"}'] == sent
        series.append(set(metrics))
    assert series[0] == series[1]
