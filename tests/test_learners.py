import subprocess
import sys
import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowweir.errors import FlowweirError
from flowweir.model.bundle import Bundle
from flowweir.model.features import feature_matrix
from flowweir.training import learners
from flowweir.training.fit import fit
from tests.labelled import FAMILIES, synthetic_flows

FLOWS = synthetic_flows(900, seed=1)
SMALL = {
    "xgboost": {"n_estimators": 15, "n_jobs": 1},
    "lightgbm": {"n_estimators": 15, "n_jobs": 1},
    "catboost": {"iterations": 15, "thread_count": 1},
    "random_forest": {"n_estimators": 15},
    "mlp": {"hidden_layer_sizes": [12, 6], "learning_rate_init": 0.05, "tol": 0.01},
}


def fit_small(learner, multiclass):
    with pytest.MonkeyPatch.context() as patch:
        for name, settings in SMALL.items():
            module = learners.learner(name)
            patch.setattr(module, "SETTINGS", {**module.SETTINGS, **settings})
        return fit(FLOWS, "test", learner, multiclass=multiclass)


fitted_model = cache(fit_small)


@pytest.mark.parametrize("multiclass", [False, True], ids=["binary", "multiclass"])
@pytest.mark.parametrize("learner", learners.LEARNERS)
def test_a_saved_bundle_scores_as_the_fitted_pipeline_at_any_batch_size(learner, multiclass, tmp_path):
    fitted = fitted_model(learner, multiclass)
    fitted.bundle.save(tmp_path / "b")
    bundle = Bundle.load(tmp_path / "b")
    expected = fitted.pipeline.predict_proba(feature_matrix(FLOWS, bundle.features))
    scores = bundle.score(FLOWS)
    assert np.abs(scores - (1 - expected[:, 0])).max() < 1e-6
    parts = [*FLOWS.head(5).iter_slices(1), *FLOWS.slice(5).iter_slices(37), FLOWS.clear()]
    assert (np.concatenate([bundle.score(part) for part in parts]) == scores).all()
    assert bundle.provenance["test"]["auroc"] > 0.7
    assert bundle.id == fitted.bundle.id == fit_small(learner, multiclass).bundle.id
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(tmp_path / "b").namelist()} == {"json", "npy"}
    if multiclass:
        assert bundle.families(FLOWS).to_list() == [FAMILIES[at] for at in expected[:, 1:].argmax(axis=1)]
        assert bundle.families(FLOWS.clear()).is_empty()
    else:
        assert bundle.families(FLOWS) is None


def test_scoring_a_stack_imports_no_training_library(tmp_path):
    fitted_model("stack", True).bundle.save(tmp_path / "b")
    FLOWS.write_parquet(tmp_path / "flows")
    script = """
import pathlib, sys, polars
from flowweir.model.bundle import Bundle
print(len(Bundle.load(pathlib.Path("b")).score(polars.read_parquet("flows"))))
print({"sklearn", "xgboost", "lightgbm", "catboost", "joblib"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == [str(FLOWS.height), "set()"], result.stderr


@given(st.lists(st.none() | st.integers(0, 2**62), min_size=2, max_size=2))
def test_any_counts_give_a_probability(counts):
    flow = FLOWS.head(1).with_columns(
        bytes_fwd=pl.lit(counts[0], pl.Int64), packets_bwd=pl.lit(counts[1], pl.Int64)
    )
    assert 0 <= fitted_model("stack", True).bundle.score(flow)[0] <= 1


def test_malformed_predictors_are_refused():
    bundle = fitted_model("stack", True).bundle
    stack = bundle.predictor
    forest, network = stack.members[3], stack.members[4]
    damaged = [
        replace(forest, left=np.zeros_like(forest.left)),  # A cycle.
        replace(forest, values=forest.values[:1]),
        replace(forest, outputs=forest.outputs + 1),
        replace(forest, feature=forest.feature + 1000),
        replace(network, weights=network.weights[::-1]),
        replace(stack, members=stack.members[1:]),
        replace(stack, members=[]),
        fitted_model("logistic", False).bundle.predictor,
    ]
    for predictor in damaged:
        with pytest.raises(FlowweirError, match="is damaged"):
            Bundle.unpack(replace(bundle, predictor=predictor).packed, "it")


def test_a_rare_family_is_learned_as_a_plain_attack():
    first = pl.col("label").cum_sum() == 1
    flows = FLOWS.with_columns(family=pl.when(first).then(pl.lit("once")).otherwise("family"))
    assert "once" not in fit(flows, "test", "logistic", multiclass=True).bundle.attack_families
    with pytest.raises(FlowweirError, match="needs an attack family"):
        fit(FLOWS.with_columns(family=pl.lit(None, pl.String)), "test", "logistic", multiclass=True)


def test_identical_flows_are_refused():
    flows = pl.concat([FLOWS.head(1)] * 40).with_columns(label=pl.int_range(40) % 2)
    with pytest.raises(FlowweirError, match="nothing to learn"):
        fit(flows, "test", "catboost")
