import hashlib
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from flowweir.model.bundle import Bundle
from flowweir.model.features import COMMON, feature_matrix
from flowweir.training import learners, selection
from flowweir.training.splits import stratified_split
from flowweir.training.studies.transfer import resets
from tests.labelled import synthetic_flows, write_unsw
from tests.program import flowweir

MAIN = {"features": "common", "preprocessing": "scaled", "learner": "logistic", "threshold": "frozen"}
CONFIG = """
[transfer]
seeds = [0, 42]
units = ["harmonised"]
learners = ["logistic", "bayes"]
[learners.bayes]
estimator = "sklearn.naive_bayes.GaussianNB"
[datasets.campus]
columns = { duration = "secs", bytes_fwd = "up", bytes_bwd = "down", label = "class" }
"""


def figure(results, source, target, metric, **keys):
    return (
        results.filter(source=source, target=target, metric=metric, **MAIN | keys).get_column("mean").item()
    )


def test_the_samples_reproduce_the_paper(data, tmp_path):
    cic, unsw, doh = "cicids2017", "unsw-nb15", "doh-l2"
    paths = {cic: "cicids2017_mlcve/random_12k.csv.zst", unsw: "unsw_nb15_official", doh: "dohbrw2020"}
    named = [f"--dataset={name}={data}/datasets/{path}" for name, path in paths.items()]
    flowweir(
        "study", "transfer", *named, "--units=published", "--learner=logistic", "--jobs=1", "--out", tmp_path
    )
    results = pl.read_csv(tmp_path / "results.csv")
    assert (
        ",".join(results.columns)
        == "units,features,preprocessing,learner,threshold,source,target,metric,mean,ci95"
    )
    rates = [(cic, "recall", 0.9103), (cic, "far", 0.3297), (unsw, "f1", 0.745), (unsw, "aupr", 0.7633)]
    for name, metric, paper in [*rates, (doh, "balanced_accuracy", 0.7467), (doh, "far", 0.2959)]:
        assert figure(results, name, name, metric) == pytest.approx(paper, abs=0.03)
    for preprocessing, paper in (("raw", 7.93e6), ("scaled", 1.30)):
        assert 0.5 < figure(results, unsw, unsw, "condition_number", preprocessing=preprocessing) / paper < 2
    assert figure(results, unsw, cic, "far") > 0.9
    assert "(paper 0.9796)" in (tmp_path / "tables/transfer_far.md").read_text()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    for name in ("unsw", "doh"):
        (folder / name).mkdir()
    flows = synthetic_flows(900, 1)
    write_unsw(folder / "unsw/UNSW_NB15_testing-set.csv", flows.head(600))  # The names are swapped.
    write_unsw(folder / "unsw/UNSW_NB15_training-set.csv", flows.tail(303))
    (folder / "unsw/features.csv").write_text("No.,Name,Type\n1,srcip,nominal\n")
    synthetic_flows(900, 2, slowness=30).select(
        secs="duration", up="bytes_fwd", down="bytes_bwd", **{"class": pl.col("family").fill_null("normal")}
    ).write_csv(folder / "campus.csv")
    doh = synthetic_flows(400, 3).select(
        Duration="duration",
        FlowBytesSent="bytes_fwd",
        FlowBytesReceived="bytes_bwd",
        Label=pl.col("label").replace_strict({0: "NonDoH", 1: "DoH"}),
    )
    for (name,), part in doh.group_by("Label"):
        part.write_csv(folder / f"doh/l1-{name.lower()}.csv")
    doh.with_columns(Label=pl.lit("Malicious")).write_csv(folder / "doh/l2-malicious.csv")
    (folder / "own.toml").write_text(CONFIG)
    named = ["--dataset", "unsw-nb15=unsw", "campus=campus.csv", "doh-l1=doh"]
    flowweir("study", "transfer", *named, "--config=own.toml", "--jobs=1", "--out=out", cwd=folder)
    return folder / "out"


def test_swapped_halves_are_told_apart_and_their_overlap_is_reported(out):
    split = pl.read_csv(out / "tables/splits.csv").filter(dataset="unsw-nb15").row(0, named=True)
    assert [split[name] for name in ("training", "validation", "test", "overlap in content")] == [
        510,
        90,
        303,
        3,
    ]
    files = json.loads((out / "manifest.json").read_text())["datasets"]["unsw-nb15"]["files"]
    assert [file["flows"] for file in files] == [600, 303]
    assert (
        files[0]["sha256"]
        == hashlib.sha256((out.parent / "unsw" / files[0]["name"]).read_bytes()).hexdigest()
    )


def test_layer_1_stays_in_domain_and_own_data_and_estimators_join_in(out):
    results = pl.read_csv(out / "results.csv")
    moved = results.filter(pl.col("source") != pl.col("target"))
    assert set(moved["source"]) == set(moved["target"]) == {"unsw-nb15", "campus"}
    assert set(moved["threshold"]) == {"frozen", "unlabelled", "100-labels"}
    assert figure(results, "doh-l1", "doh-l1", "auroc") > 0.8
    assert figure(results, "campus", "campus", "auroc", learner="bayes") > 0.7
    assert figure(results, "campus", "campus", "far", learner="always-attack") == 1
    assert {path.stem for path in (out / "bundles").iterdir()} == {"unsw-nb15_logistic", "campus_logistic"}


def test_intervals_retention_and_shift_follow_their_definitions(out):
    results, seeds = pl.read_csv(out / "results.csv"), pl.read_csv(out / "results_by_seed.csv")

    def values(source, metric):
        return seeds.filter(source=source, target="campus", metric=metric, **MAIN)["value"].to_numpy()

    f1 = values("unsw-nb15", "f1")
    row = results.filter(source="unsw-nb15", target="campus", metric="f1", **MAIN)
    assert row.select("mean", "ci95").row(0) == pytest.approx(
        (f1.mean(), 12.7062 * abs(f1[0] - f1[1]) / 2), 1e-4
    )
    assert values("unsw-nb15", "f1_retention") == pytest.approx(f1 / values("campus", "f1"))
    assert values("unsw-nb15", "far_delta") == pytest.approx(
        values("unsw-nb15", "far") - values("campus", "far")
    )
    assert values("campus", "domain_auc").mean() < 0.65 and values("unsw-nb15", "domain_auc").mean() > 0.85
    flows = synthetic_flows(900, 2, slowness=30)
    split, sent = stratified_split(flows["label"].to_numpy(), 0), flows["bytes_fwd"].to_numpy()
    assert values("campus", "ks_bytes_fwd")[0] == pytest.approx(
        ks_2samp(sent[split.train], sent[split.test])[0]
    )


def test_a_bundle_carries_the_threshold_that_was_transferred(out):
    bundle = Bundle.load(out / "bundles/unsw-nb15_logistic.bundle")
    saved = pl.read_parquet(out / "predictions/harmonised_common_scaled_logistic_unsw-nb15_42.parquet")
    saved = saved.filter(target="campus", part="test")
    assert bundle.threshold == saved.item(0, "threshold")
    assert (
        np.abs(bundle.score(synthetic_flows(900, 2, 30)[saved["row"]]) - saved["score"].to_numpy()).max()
        < 1e-5
    )


@given(st.lists(st.sampled_from([0, 1e-9, 0.3, 0.5, 1]), min_size=1), st.floats(0, 1))
def test_the_unlabelled_reset_comes_closest_to_the_alert_rate(scores, rate):
    scores = np.array(scores)
    misses = [
        abs((scores >= t).mean() - rate) for t in (resets.matching_alert_rate(scores, rate), *scores, 2)
    ]
    assert misses[0] == pytest.approx(min(misses))


def test_a_few_labels_find_a_threshold_below_the_grid_and_one_class_keeps_the_frozen_one():
    labels = np.arange(1000) % 2
    assert resets.from_few_labels(labels, labels * 1e-6, 100, 0, frozen=0.5) == 1e-6
    assert resets.from_few_labels(labels * 0, labels * 1e-6, 100, 0, frozen=0.5) == 0.5


def test_a_warm_start_reaches_the_same_model(monkeypatch):
    flows = synthetic_flows(3000, 1)
    labels, matrix = flows["label"].to_numpy(), feature_matrix(flows, COMMON)
    fits = []
    for rows in (10**9, 1):
        monkeypatch.setattr(selection, "WARM_START_ROWS", rows)
        fits.append(learners.candidates("logistic", 0))
        selection.choose(matrix, labels, stratified_split(labels, 0), fits[-1])
    for (_, cold), (_, warm) in zip(*fits, strict=True):
        assert warm.coef_ == pytest.approx(cold.coef_, abs=0.05)
    assert fits[1][-1][1].warm_start
