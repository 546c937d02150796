import json
import signal
import subprocess
from dataclasses import replace

import joblib
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from benchmarks.studies import plain_way, shared_way
from flowweir.flows.files import read_all
from flowweir.flows.layout import ReadOptions
from flowweir.model.bundle import Bundle
from flowweir.training.studies.estimators import Recipe
from flowweir.training.studies.settings import DatasetSettings, StackingSettings
from flowweir.training.studies.sources import Source, read_source
from flowweir.training.studies.stacking import boundaries, ensemble, leakage, steps
from flowweir.training.studies.stacking.experiments import experiments
from flowweir.training.studies.stacking.partitions import PRESENT, Leak, partition, variants
from tests.labelled import synthetic_flows, write_unsw
from tests.program import COMMAND, eventually, flowweir

QUICK = StackingSettings(ranking_trees=3, top_features=5, splits=("primary",))
RECIPES = [Recipe("xgboost", None, {"n_estimators": 4}), Recipe("random_forest", None, {"n_estimators": 4})]
HOSTILE = "=cmd|<script>alert(1)</script> \\input{x} $1$"
CONFIG = """
[stacking]
ranking_trees = 3
folds = 3
[learners]
xgboost.settings.n_estimators = 8
lightgbm.settings.n_estimators = 8
catboost.settings.iterations = 8
random_forest.settings.n_estimators = 8
mlp.settings = { hidden_layer_sizes = [6], learning_rate_init = 0.05, tol = 0.05 }
"""


def source_of(flows, split):
    return Source("s", DatasetSettings(split=split), flows.with_columns(file=0), [{"name": "f"}], "as given")


def experiment_on(flows):
    return list(experiments(source_of(flows, "time"), RECIPES, QUICK, print))[-1]


def ids(flows):
    return set(flows.get_column("flow_id"))


def test_copies_go_before_the_split_and_conflicting_labels_stay():
    flows = synthetic_flows(300, 1)
    late = flows.head(20).with_columns(
        pl.col("start") + pl.duration(days=1), flow_id="copy" + pl.col("flow_id")
    )
    conflicts = late.filter(label=1).with_columns(label=pl.lit(0, pl.Int8), flow_id="x" + pl.col("flow_id"))
    rows = experiment_on(pl.concat([late, conflicts, flows])).rows
    assert rows.duplicates == 20
    assert ids(rows.training) | ids(rows.test) == ids(flows) | ids(conflicts)


def test_a_leak_planted_after_deduplication_raises(monkeypatch):
    source = source_of(synthetic_flows(300, 1), "time")
    twice = replace(source, flows=pl.concat([source.flows, source.flows.head(3)]))
    monkeypatch.setattr(boundaries, "arranged", lambda source, boundary: source.flows)
    monkeypatch.setattr(boundaries, "held_out", lambda flows, *_: np.arange(flows.height) >= 250)
    partition(twice, "random", variants(source)[PRESENT], QUICK)
    monkeypatch.setattr(pl.Series, "is_first_distinct", lambda hashes: pl.Series([True] * len(hashes)))
    with pytest.raises(Leak, match="3 test rows equal a training row"):
        partition(twice, "random", variants(source)[PRESENT], QUICK)


def test_a_published_test_file_stays_whole_and_its_copies_leave_training(tmp_path):
    flows = synthetic_flows(400, 1)
    write_unsw(tmp_path / "a", flows.tail(103))
    write_unsw(tmp_path / "b", flows.head(300))
    source = read_source("s", [tmp_path], DatasetSettings(), print)
    rows = partition(source, "official", variants(source)[PRESENT], QUICK)
    assert (rows.training.height, rows.test.height, rows.removed_from_training) == (297, 103, 3)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from(["time", "host", "day", "random"]))
def test_the_split_and_the_folds_keep_to_the_boundary(seed, boundary):
    flows = synthetic_flows(300, seed).sample(fraction=1, shuffle=True, seed=seed)
    flows = flows.with_columns(start=pl.col("start") + pl.duration(hours=pl.int_range(pl.len()) % 60))
    source = source_of(flows.with_columns(pl.col("start").dt.truncate("2h")), boundary)
    rows = partition(source, boundary, variants(source)[PRESENT], QUICK)
    assert sorted(np.concatenate(rows.folds)) == list(range(rows.training.height))
    parts = [*(rows.training[fold] for fold in rows.folds), rows.test]
    assert sum(part.height for part in parts) == 300
    if boundary == "host":
        assert sum(part["src_ip"].n_unique() for part in parts) == flows["src_ip"].n_unique()
    elif boundary == "random":
        assert rows.test["label"].mean() == pytest.approx(flows["label"].mean(), abs=0.03)
    else:
        assert all(parts[at]["start"].max() < parts[at + 1]["start"].min() for at in range(len(parts) - 1))
    if boundary == "day":
        assert set(rows.test["start"].dt.weekday()) == {4, 5}


def test_no_step_sees_a_row_outside_its_partition(monkeypatch):
    experiment, seen = experiment_on(synthetic_flows(300, 2)), []
    rows = experiment.rows

    def spy(owner, name, look):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(look(*a)) or real(*a, **k))

    spy(steps.Encoder, "fit", lambda _, flows, *__: ids(flows))
    spy(steps.Ranker, "fit", lambda _, matrix, __: len(matrix))
    spy(steps, "rebalance", lambda matrix, *_: len(matrix))
    spy(ensemble, "fit_meta", lambda _, classes, __: len(classes))
    shared_way(experiment)
    allowed = [ids(rows.training) - ids(rows.training[fold]) for fold in rows.folds]
    everything, count = ids(rows.training), rows.training.height
    expected = [step for fold in allowed for step in (fold, len(fold), len(fold))]
    assert seen == [*expected, count, everything, count, count]  # Once a fold, for all the learners.


def test_spoiling_held_out_rows_changes_nothing_that_was_fitted():
    flows = synthetic_flows(300, 2)
    clean = experiment_on(flows)
    witness, victims = clean.rows.training[clean.rows.folds[-1]].head(1), flows.slice(170)
    spoiled = victims.with_columns(pl.col("bytes_fwd") * 1000, pl.col("label", "family").reverse())
    dirty = experiment_on(pl.concat([flows.head(170), spoiled]))
    assert witness.item(0, "flow_id") not in ids(victims) and ids(victims) > ids(clean.rows.test)
    before, after = ((job := e.fold_jobs()[-1]).work(*job.arguments()) for e in (clean, dirty))
    assert all((before[model][0] == after[model][0]).all() for model in before)
    assert not (before["xgboost"] == after["xgboost"]).all()


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_the_stack_equals_scikit_learns_when_a_fold_lacks_a_class():
    early = (pl.int_range(pl.len()) < 20) & (pl.col("label") == 1)
    flows = synthetic_flows(300, 3).with_columns(
        family=pl.when(early).then(pl.lit("early")).otherwise("family")
    )
    experiment = experiment_on(flows)
    assert leakage.split_facts(experiment)["families nearly all in one fold"] == "early"
    assert np.abs(shared_way(experiment) - plain_way(experiment)).max() < 1e-9


def test_a_fold_may_train_on_one_class():
    experiment = experiment_on(synthetic_flows(300, 3))
    benign = experiment.rows.training.filter(label=0)
    opinions = ensemble.predict_fold(benign, np.zeros(benign.height, int), benign.head(2), experiment.design)
    assert opinions["xgboost"][:, 0].tolist() == [1, 1] and not opinions["xgboost"][:, 1:].any()


@settings(max_examples=30)
@given(st.lists(st.integers(1, 200), min_size=2, max_size=5))
def test_rebalancing_levels_the_classes_up_to_the_cap(counts):
    classes = np.repeat(np.arange(len(counts)), counts)
    matrix = classes[:, None] * 10 + np.random.default_rng(0).random((len(classes), 2))
    balanced, labels = steps.rebalance(matrix, classes, QUICK)
    assert np.bincount(labels).tolist() == [min(sum(counts) // len(counts), 5 * count) for count in counts]
    assert (balanced // 10 == labels[:, None]).all()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacking")
    family = pl.when(pl.int_range(pl.len()) >= 560, pl.col("label") == 1).then(pl.lit("new"))
    flows = synthetic_flows(600, 5).with_columns(
        family=family.otherwise(pl.col("family").replace("scan", HOSTILE))
    )
    write_unsw(folder / "flows.csv", flows)
    (folder / "quick.toml").write_text(CONFIG)
    arguments = ["study", "stacking", "--dataset", "unsw-nb15=flows.csv", "--config", "quick.toml"]
    flowweir(*arguments, "--out", "out", "--jobs", "1", cwd=folder)
    return folder, arguments, flows


def test_results_come_from_the_saved_predictions_and_unseen_families_are_misses(study):
    out, flows = study[0] / "out", study[2]
    results = pl.read_csv(out / "results.csv")
    assert results.columns == ["dataset", "task", "split", "variant", "model", "metric", "value"]
    assert results.select("task", "split", "variant", "model").n_unique() == 2 * 2 * 2 * 6
    saved = pl.read_parquet(out / "predictions/unsw-nb15_multiclass_primary_artifact-present.parquet")
    saved = saved.filter(model="stack")
    assert saved.filter(truth="(unseen)").height == flows.filter(family="new").height > 0
    expected = f1_score(saved["truth"], saved["predicted"], labels=saved["truth"].unique(), average="macro")
    found = results.filter(
        task="multiclass", split="primary", variant=PRESENT, model="stack", metric="macro_f1"
    )
    assert found.item(0, "value") == pytest.approx(expected)
    assert pl.read_csv(out / "tables/leakage_splits.csv").item(0, "unseen families") == "new"


def test_a_planted_giveaway_is_reported_and_the_controlled_variant_lacks_it(study):
    tables = study[0] / "out/tables"
    telling = pl.read_csv(tables / "leakage_columns.csv").filter("nearly gives the label away")
    assert "unsw.sttl" in telling["column"] and "unsw.spkts" not in telling["column"]
    selected = pl.read_csv(tables / "selected_features.csv")
    assert ["sttl" in row for row in selected["features"]] == [v == PRESENT for v in selected["variant"]]


def test_a_family_name_stays_text_in_the_report(study):
    out = study[0] / "out"
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "://" not in page
    assert f"'{HOSTILE}" in pl.read_csv(out / "tables/family_recall.csv")["family"]
    assert "\\input" not in (out / "tables/family_recall.tex").read_text()


def test_every_exported_model_scores_as_its_pipeline(study):
    out = study[0] / "out"
    flows = read_all([study[0] / "flows.csv"], ReadOptions(own="all"))
    assert len(json.loads((out / "manifest.json").read_text())["bundles"]) == 2 * 2 * 6
    for path in (out / "pipelines").iterdir():
        for model, expected in joblib.load(path).probabilities(flows).items():
            bundle = Bundle.load(out / "bundles" / f"{path.stem}_{model}.bundle")
            assert np.abs(bundle.score(flows) - (1 - expected[:, 0])).max() < 1e-5
            assert (bundle.families(flows) is None) == ("binary" in path.stem)


def test_an_exported_stack_runs_in_the_daemon(study, site):
    name, folder = "unsw-nb15_multiclass_primary_artifact-controlled", study[0]
    path = folder / f"out/bundles/{name}_stack.bundle"
    flows = read_all([folder / "flows.csv"], ReadOptions(own="all"))
    scores = 1 - joblib.load(folder / f"out/pipelines/{name}.joblib").probabilities(flows)["stack"][:, 0]
    expected = {
        i: s for i, s in zip(flows["flow_id"], scores, strict=True) if s >= Bundle.load(path).threshold
    }
    daemon = site.start("--model", path)
    site.replay(folder / "flows.csv")
    daemon.wait_for_flows(flows.height)
    daemon.stop()
    alerts = {a["flow_id"]: a["score"] for a in daemon.output("alerts") if a["detector"] == "model"}
    assert len(expected) > 100 and alerts == pytest.approx(expected, abs=1e-5)
    named = {(a["flow_id"], a["family"]) for a in daemon.output("alerts") if a["detector"] == "model"}
    assert named <= set(zip(flows["flow_id"], Bundle.load(path).families(flows), strict=True))
    assert len({family for _, family in named}) == 3


def test_an_interrupted_parallel_run_resumes_to_the_same_numbers(study):
    folder, arguments = study[0], [*study[1], "--config", "short.toml"]
    (folder / "short.toml").write_text(
        CONFIG.replace("folds", "tasks = ['multiclass']\nsplits = ['random']\nfolds")
    )
    checkpoints = folder / "again/checkpoints"
    process = subprocess.Popen([*COMMAND, *arguments, "--out", "again", "--jobs", "2"], cwd=folder)
    eventually(lambda: len(list(checkpoints.glob("*.joblib"))) >= 1, 240)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) != 0 and not (folder / "again/results.csv").exists()
    kept = {path: path.stat().st_mtime_ns for path in checkpoints.glob("*.joblib")}
    assert (
        "kept from an earlier run" in flowweir(*arguments, "--out", "again", "--jobs", "1", cwd=folder).stderr
    )
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    first = pl.read_csv(folder / "out/results.csv").filter(task="multiclass", split="random")
    assert pl.read_csv(folder / "again/results.csv").equals(first)
