from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn import metrics

from flowweir.demo.story import as_flows
from flowweir.demo.traffic import STUDIO, Traffic
from flowweir.detection.drift import measure_drift
from flowweir.errors import FlowweirError
from flowweir.model.bundle import SHIPPED, Bundle
from flowweir.model.reference import Reference
from flowweir.model.thresholds import GRID, balanced_threshold
from flowweir.training import shipped
from flowweir.training.fit import fit
from tests.records import Run, conn, size_bundle


@pytest.fixture(scope="module")
def flows():
    traffic = Traffic(3)
    attacks = traffic.benign(700, 0, 60, STUDIO).with_columns(label=pl.lit("Malicious"))
    flows = as_flows(pl.concat([traffic.benign(1500, 0, 60), attacks]))
    return flows.with_columns(duration=pl.when(pl.int_range(pl.len()) % 9 > 0).then("duration"))


def test_test_rows_do_not_reach_the_fit(flows):
    fitted = fit(flows, "test")
    is_test = pl.int_range(pl.len()).is_in(fitted.split.test.tolist())
    spoiled = fit(flows.with_columns(bytes_fwd=pl.when(is_test).then(10**9).otherwise("bytes_fwd")), "test")
    assert replace(spoiled.bundle, provenance={}).id == replace(fitted.bundle, provenance={}).id


def test_damaged_bundles_are_refused(flows):
    bundle = fit(flows, "test").bundle
    astray = replace(bundle, predictor=replace(bundle.predictor, left=bundle.predictor.left + 10**6))
    for packed in (
        b"",
        b"\x80\x04pickle",
        bundle.packed[:-100],
        astray.packed,
        replace(bundle, references={}).packed,
    ):
        with pytest.raises(FlowweirError, match="is not a flowweir bundle, or is damaged"):
            Bundle.unpack(packed, "it")


@given(st.integers(0, 10**6))
def test_the_threshold_has_the_best_balanced_accuracy_on_the_grid(seed):
    random = np.random.default_rng(seed)
    labels = np.r_[0, 1, random.integers(0, 2, 60)]
    scores = (0.3 * labels + 0.7 * random.random(62)).round(2)
    threshold, confusion = balanced_threshold(labels, scores)
    best = max(((scores[labels == 1] >= t).mean() + (scores[labels == 0] < t).mean()) / 2 for t in GRID)
    assert confusion.balanced_accuracy == pytest.approx(best)
    assert metrics.balanced_accuracy_score(labels, scores >= threshold) == pytest.approx(best)


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 6]), st.floats(0, 0.95), st.floats(-2, 2))
def test_ks_agrees_with_scipy_under_heavy_ties(seed, decimals, zeros, shift):
    random = np.random.default_rng(seed)
    reference = random.lognormal(0, 2, 20_000).round(decimals) * (random.random(20_000) > zeros)
    window = random.lognormal(shift, 1.5, 700).round(decimals)
    assert Reference.of(reference).ks(window) == pytest.approx(
        ks_2samp(reference, window, method="asymp").statistic, abs=0.002
    )


def test_drift_needs_enough_flows_and_names_the_feature_that_moved():
    reference, window = (as_flows(Traffic(seed).benign(5000, 0, 60)) for seed in (1, 2))
    bundle = size_bundle().with_references(training=reference)
    assert measure_drift(window.head(8), bundle, 500) == {}
    assert measure_drift(window, bundle, 500)["training"].mean < 0.04
    slower = measure_drift(window.with_columns(pl.col("duration") * 1000), bundle, 500)["training"].by_feature
    assert slower["duration"] > 0.4 > 0.04 > slower["bytes_fwd"]


def test_rates_roll_and_are_absent_without_labels():
    run = Run(far_window=100).feed([conn(0)])
    assert run.engine.outcomes.rolling.far is None
    run.feed([conn(1, label="Benign")] * 100).feed(
        [conn(2, alerts=n < 5, label="Benign") for n in range(100)]
    )
    assert (run.engine.outcomes.rolling.far, run.engine.outcomes.rolling.recall) == (0.05, None)
    assert run.engine.outcomes.total.far == 0.525


def test_the_shipped_model_is_small_and_ignores_empty_flows():
    assert SHIPPED.stat().st_size < 2_000_000
    empty = conn(orig_pkts=0, orig_ip_bytes=0, resp_pkts=0, resp_ip_bytes=0)
    run = Run(replace(Bundle.load(None), threshold=0.0)).feed([empty, conn(uid="full")])
    assert (run.engine.flows, [alert["flow_id"] for alert in run.alerts]) == (2, ["full"])


def test_the_shipped_model_is_what_its_recipe_builds(data, flows):
    built, stored = shipped.build(data), Bundle.load(None)
    assert built.provenance["files"] == stored.provenance["files"]
    assert {file["network"] for file in stored.provenance["files"]} == set(shipped.NETWORKS)
    assert np.mean(np.abs(built.score(flows) - stored.score(flows))) < 0.05
