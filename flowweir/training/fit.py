"""Fit imputation, scaling and a learner; pick the threshold on validation rows; freeze the result."""

from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from flowweir import __version__
from flowweir.arrays import Array, Floats
from flowweir.errors import FlowweirError
from flowweir.model import thresholds
from flowweir.model.bundle import Bundle
from flowweir.model.features import feature_matrix
from flowweir.training import learners
from flowweir.training.classes import ATTACK, BINARY, MULTICLASS, class_order, numbered
from flowweir.training.columns import usable_features
from flowweir.training.evaluation import evaluate
from flowweir.training.selection import Choice, choose
from flowweir.training.splits import Split, require_both_classes, stratified_split, tolerating_rare_classes

MIN_ROWS_PER_FAMILY = 10


@dataclass(frozen=True)
class Fitted:
    bundle: Bundle
    pipeline: Pipeline  # Takes `feature_matrix(flows, bundle.features)`.
    split: Split


def fit(
    flows: pl.DataFrame,
    name: str,
    learner: str = "xgboost",
    feature_set: str = "flow",
    seed: int = 42,
    groups: Array | None = None,
    multiclass: bool = False,
    weights: Floats | None = None,
) -> Fitted:
    """With `groups`, each class of each group weighs the same, in fitting and in the figures.

    `weights` then share that out among its flows.
    """
    labels = flows.get_column("label").to_numpy()
    require_both_classes(labels)
    strata = labels if groups is None else groups * 2 + labels
    split = stratified_split(strata, seed)
    if groups is not None:
        shares = np.ones(len(strata)) if weights is None else weights
        weights = shares / np.bincount(strata, shares)[strata] * len(strata) / len(np.unique(strata))
    training = flows[split.train]
    features = usable_features(training, feature_set)
    matrix = feature_matrix(flows, features)
    if (np.nan_to_num(matrix[split.train]) == np.nan_to_num(matrix[split.train[0]])).all():
        raise FlowweirError("every training flow has the same features, so there is nothing to learn")
    names = _families(flows, training) if multiclass else flows.select(BINARY).to_series()
    order = class_order(names.gather(split.train))
    classes = np.abs(numbered(names, order))  # Outside the training rows only attack or benign matters.
    with tolerating_rare_classes():
        choice = choose(matrix, classes, split, learners.candidates(learner, seed), weights)
    bundle = freeze(choice, name, learner, feature_set, features)
    bundle = with_drift_references(replace(bundle, attack_families=order[1:] if multiclass else ()), training)

    def figures(rows: Array) -> dict[str, float | None]:
        part = None if weights is None else weights[rows]
        return {
            "rows": len(rows),
            **evaluate(labels[rows], bundle.score(flows[rows]), choice.threshold, part),
        }

    hashes = pl.DataFrame(matrix).hash_rows().to_numpy()
    provenance = {
        "seed": seed,
        "settings": choice.settings,
        "training_rows": len(split.train),
        "validation": figures(split.validation),
        "test": figures(split.test),
        "test_rows_seen_in_training": int(np.isin(hashes[split.test], hashes[split.train]).sum()),
        "versions": {"flowweir": __version__, "scikit-learn": version("scikit-learn")},
    }
    return Fitted(replace(bundle, provenance=provenance), choice.pipeline, split)


def freeze(choice: Choice, name: str, learner: str, feature_set: str, features: tuple[str, ...]) -> Bundle:
    imputer, scaler, classifier = (step for _, step in choice.pipeline.steps)
    return Bundle(
        name=name,
        learner=learner,
        feature_set=feature_set,
        features=features,
        medians=imputer.statistics_,
        means=scaler.mean_,
        scales=scaler.scale_,
        predictor=learners.learner(learner).freeze(classifier),
        threshold=choice.threshold,
        threshold_rule=thresholds.BALANCED,
    )


def with_drift_references(bundle: Bundle, training: pl.DataFrame) -> Bundle:
    return bundle.with_references(training=training, benign=training.filter(pl.col("label") == 0))


def _families(flows: pl.DataFrame, training: pl.DataFrame) -> pl.Series:
    """Attacks whose family is too rare to learn are just attacks."""
    counts = training.filter(pl.col("label") == 1).select(MULTICLASS).to_series().value_counts()
    common = set(counts.filter(pl.col("count") >= MIN_ROWS_PER_FAMILY).get_column("class")) - {ATTACK}
    if not common:
        raise FlowweirError(
            f"a multiclass model needs an attack family with {MIN_ROWS_PER_FAMILY} training flows"
        )
    return flows.select(
        pl.when(MULTICLASS.is_in(list(common))).then(MULTICLASS).otherwise(BINARY)
    ).to_series()
