"""The dashboard and the rules, as files."""

import re
from itertools import product

import polars as pl
import pytest

from deploy.grafana import dashboard
from flowweir.detection.drift import measure_drift
from flowweir.model.bundle import Bundle
from flowweir.settings import EngineSettings
from tests.monitoring import DEPLOY, limit_of, load, panels, rules, tool
from tests.monitoring_networks import NETWORKS, benign_halves


def test_the_dashboard_json_is_current():
    is_current = dashboard.JSON.read_text() == dashboard.render(dashboard.SECTIONS)
    assert is_current, "run python -m deploy.grafana.dashboard"


def test_every_panel_has_a_unit_and_help_and_shows_one_daemon():
    for panel in panels():
        assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert panel["description"].endswith("."), panel["title"]
        assert {'instance="$instance"' in target["expr"] for target in panel["targets"]} == {True}


def test_the_dashboard_draws_the_limits_that_the_rules_use():
    assert limit_of("FlowweirFalseAlarmsOverBudget") == dashboard.FAR_BUDGET
    assert limit_of("FlowweirModelReferenceDrift") == dashboard.MEAN_KS_LIMIT


def test_the_configs_are_valid():
    checked = tool("promtool", "check", "config", "--lint-fatal", DEPLOY / "prometheus/prometheus.yml")
    assert f"{len(rules())} rules found" in checked.stdout
    tool("amtool", "check-config", DEPLOY / "alertmanager.yml")


def test_the_rules_pass_their_unit_tests():
    tool("promtool", "test", "rules", DEPLOY / "prometheus/rules.test.yml")


@pytest.mark.parametrize("rule", rules(), ids=lambda rule: rule["alert"])
def test_a_rule_says_what_to_do_and_is_tested_both_firing_and_quiet(rule):
    assert rule["labels"]["severity"] in ("warning", "critical")
    assert rule["annotations"]["summary"]
    assert rule["annotations"]["action"]
    fires = {
        f'"{rule["alert"]}"' in str(check.get("exp_samples"))
        for case in load("prometheus/rules.test.yml")["tests"]
        if case["name"].split()[0] == rule["alert"]
        for check in case["promql_expr_test"]
    }
    assert fires == {True, False}


def test_no_rule_compares_traffic_with_all_training_rows():
    assert [rule["alert"] for rule in rules() if re.search(r"flowweir_drift_ks", rule["expr"])] == []


def test_the_drift_limit_tells_real_networks_apart(data):
    halves = {name: benign_halves(data, name) for name in NETWORKS}
    shipped, settings = Bundle.load(None), EngineSettings()
    bundles = {name: shipped.with_references(benign=earlier) for name, (earlier, _) in halves.items()}
    figures = []
    for reference, traffic in product(NETWORKS, repeat=2):
        window = halves[traffic][1].tail(settings.drift_window)
        drift = measure_drift(window, bundles[reference], settings.drift_min_flows)["benign"]
        figures.append((reference == traffic, drift.mean))
    table = pl.DataFrame(figures, ["same", "mean"], orient="row")
    same, other = table.filter("same"), table.filter(~pl.col("same"))
    print(same.describe(), other.describe())
    assert same["mean"].max() < limit_of("FlowweirModelReferenceDrift") < other["mean"].min()
