"""The alert budget, a model that does not fit, the site's drift baseline, and `calibrate`."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from flowweir.demo.story import as_flows
from flowweir.demo.traffic import STUDIO, Traffic, in_order
from flowweir.model.bundle import Bundle
from flowweir.model.calibration import bounded_threshold
from tests.program import flowweir
from tests.records import Run, T, conn, size_bundle, table, write_json


def sessions(count, begin=0.0, seconds=3000, seed=0, median=1500, hosts=100):
    """Each flow is a conversation of its own. The size model alerts on most."""
    sizes = np.random.default_rng(seed).lognormal(np.log(median), 0.4, count).astype(int).tolist()
    return [
        conn(
            begin + seconds * n / count,
            f"10.0.0.{n % hosts}",
            f"198.{18 + seed}.{n >> 8}.{n & 255}",
            orig_ip_bytes=size,
            label="Benign",
        )
        for n, size in enumerate(sizes)
    ]


def test_the_threshold_holds_then_rises_to_the_budget_and_comes_back_down():
    run = Run(threshold="budget", far_window=3000).feed(sessions(900))
    assert run.engine.threshold == 0.5
    assert {event["severity"] for event in run.idle().events} == {"low"}
    run.feed(sessions(5000, 3000, seed=1))
    assert 0.003 < run.engine.outcomes.rolling.far < 0.017
    assert run.engine.frozen_outcomes.rolling.far > 0.7
    run.feed(sessions(4000, 6000, 2 * 86400, seed=2, median=200))
    assert run.engine.threshold == 0.5


def test_labels_change_no_decision():
    labelled = table(sessions(2000))
    first, second = (
        Run(threshold="budget").feed(flows)
        for flows in (labelled, labelled.with_columns(label=1 - pl.col("label")))
    )
    assert first.alerts == second.alerts


def test_one_scan_does_not_teach_the_budget():
    probes = [conn(3000 + n / 100, "10.0.0.7", "10.0.1.1", n + 1, conn_state="REJ") for n in range(20_000)]
    assert Run(threshold="budget").feed(sessions(3000, median=300) + probes).engine.threshold == 0.5


def test_a_collapsed_frozen_threshold_is_one_signal():
    run = Run(threshold="frozen").feed(sessions(4000, hosts=250))
    (incident,) = run.finish()
    assert incident["title"].startswith("The model does not fit this network")
    assert (incident["kinds"], incident["sources"], incident["alerts"]) == (
        ["model_misfit"],
        [],
        len(run.alerts),
    )
    assert run.engine.budget.is_misfit


def test_a_model_alert_names_what_drove_it():
    run = Run().feed([conn()])
    assert run.alerts[0]["reason"].endswith("driven by bytes_fwd = 5000")
    assert run.finish()[0]["samples"][0]["drivers"] == {"bytes_fwd": 5000}


def test_the_site_baseline_is_quiet_on_its_own_traffic_and_names_what_moves():
    def traffic(seed, flows=5000, **options):
        return as_flows(in_order(Traffic(seed, T).benign(flows, 600 * seed, 600, **options)))

    run = Run(replace(size_bundle(), threshold=1.1), drift_window=5000)
    assert run.feed(traffic(0, 2000)).engine.drift_report().site == {}
    alarms = [run.feed(traffic(seed)).engine.drift_report().drifted for seed in range(1, 101)]
    assert sum(map(bool, alarms)) <= 1
    slower = traffic(101).with_columns(pl.col("duration") * 1000)
    assert set(run.feed(slower).engine.drift_report().drifted) == {"duration", "bps"}
    assert "bytes_bwd" in run.feed(traffic(102, mix=STUDIO)).engine.drift_report().drifted


def test_the_bound_holds_with_its_stated_confidence():
    random = np.random.default_rng(0)
    # For uniform scores, a threshold's true false-alarm rate is 1 less the threshold.
    rates = np.array([1 - bounded_threshold(random.random(2000), 0.01, 0.95) for _ in range(1000)])
    assert 0.01 < (rates > 0.01).mean() < 0.065
    assert bounded_threshold(random.random(298), 0.01, 0.95) is None
    assert bounded_threshold(np.full(299, 0.7), 0.01, 0.95) == pytest.approx(0.7)


def test_calibrate_writes_a_copy_that_fits_the_site(tmp_path, size_model):
    attacks = [conn(n, orig_ip_bytes=10**5, label="Malicious") for n in range(500)]
    site, later = (
        write_json(tmp_path / "site.log", sessions(3000) + attacks),
        write_json(tmp_path / "later.log", sessions(3000, seed=1)),
    )
    said = flowweir("calibrate", site, "--model", size_model, "--out", tmp_path / "site.bundle").stdout
    assert "at most 1% with 95% confidence" in said
    flowweir("scan", later, "--model", tmp_path / "site.bundle", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert 0 < summary["far"] < 0.012
    assert summary["drift"]["benign"]["mean"] < 0.05 < summary["drift"]["training"]["mean"]
    assert Bundle.load(size_model).threshold == 0.5

    few = write_json(tmp_path / "few.log", sessions(200))
    assert "at least 299" in flowweir("calibrate", few, "--out", tmp_path / "b", succeeds=False).stderr
    unlabelled = write_json(
        tmp_path / "unlabelled.log", [record | {"label": None} for record in sessions(1000)]
    )
    assert "bounds the alert rate" in flowweir("calibrate", unlabelled, "--out", tmp_path / "b").stdout
