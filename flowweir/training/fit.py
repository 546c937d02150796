"""Fit imputation, scaling and a learner; pick the threshold on validation rows; freeze the result."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from flowweir import __version__
from flowweir.arrays import Array, Floats
from flowweir.errors import FlowweirError
from flowweir.flows.table import own_columns
from flowweir.model import features as feature_sets
from flowweir.model import thresholds
from flowweir.model.bundle import Bundle
from flowweir.training.evaluation import evaluate
from flowweir.training.learners import learner as find_learner
from flowweir.training.splits import Split, stratified_split

MIN_ROWS_PER_CLASS = 10
MAX_CATEGORIES = 16


@dataclass(frozen=True)
class Choice:
    """The candidate that did best on the validation rows."""

    pipeline: Pipeline
    settings: dict[str, Any]
    threshold: float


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
) -> Fitted:
    """With `groups`, each class of each group weighs the same, in fitting and in the figures."""
    labels = flows.get_column("label").to_numpy()
    attacks = int(labels.sum())
    if min(attacks, len(labels) - attacks) < MIN_ROWS_PER_CLASS:
        raise FlowweirError(
            f"training needs at least {MIN_ROWS_PER_CLASS} benign and {MIN_ROWS_PER_CLASS} attack flows; "
            f"these files have {len(labels) - attacks:,} labelled benign and {attacks:,} labelled as attacks"
        )
    split = stratified_split(labels if groups is None else groups * 2 + labels, seed)
    weights = None if groups is None else compute_sample_weight("balanced", groups * 2 + labels)
    training = flows[split.train]
    features = _usable_features(training, feature_set)
    matrix = feature_sets.feature_matrix(flows, features)
    choice = choose(matrix, labels, split, learner, seed, weights)
    imputer, scaler, classifier = (step for _, step in choice.pipeline.steps)
    bundle = Bundle(
        name=name,
        learner=learner,
        feature_set=feature_set,
        features=features,
        medians=imputer.statistics_,
        means=scaler.mean_,
        scales=scaler.scale_,
        predictor=find_learner(learner).freeze(classifier),
        threshold=choice.threshold,
        threshold_rule=thresholds.BALANCED,
    ).with_references(training=training, benign=training.filter(pl.col("label") == 0))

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


def choose(
    matrix: Floats, labels: Array, split: Split, learner: str, seed: int, weights: Floats | None = None
) -> Choice:
    """The transfer paper's selection: balanced accuracy, then F1, FAR and AUPR."""
    steps = [
        ("impute", SimpleImputer(strategy="median", keep_empty_features=True)),
        ("scale", StandardScaler()),
    ]
    preprocessing = Pipeline(steps)
    training = preprocessing.fit_transform(matrix[split.train])
    validation = preprocessing.transform(matrix[split.validation])
    truth = labels[split.validation]
    if weights is None:
        fit_weights, check_weights = compute_sample_weight("balanced", labels[split.train]), None
    else:
        fit_weights, check_weights = weights[split.train], weights[split.validation]
    ranked = []
    for settings, classifier in find_learner(learner).candidates(seed):
        classifier.fit(training, labels[split.train], sample_weight=fit_weights)
        scores = classifier.predict_proba(validation)[:, 1]
        threshold, confusion = thresholds.balanced_threshold(truth, scores, check_weights)
        merit = (
            *thresholds.merit(confusion),
            average_precision_score(truth, scores, sample_weight=check_weights),
        )
        ranked.append((merit, Choice(Pipeline([*steps, ("learner", classifier)]), settings, threshold)))
    return max(ranked, key=lambda entry: entry[0])[1]


def _usable_features(training: pl.DataFrame, feature_set: str) -> tuple[str, ...]:
    """A set's features, less those that no training row has."""
    names = list(feature_sets.COMMON if feature_set == "common" else feature_sets.FLOW)
    if feature_set == "dataset":
        own = own_columns(training)
        if len(formats := sorted({name.partition(".")[0] for name in own})) > 1:
            raise FlowweirError(f"the dataset features need files of one format, not {' and '.join(formats)}")
        for name in own:
            column = training.get_column(name)
            if column.dtype != pl.String:
                names.append(name)
                continue
            counts = column.drop_nulls().value_counts().sort(["count", name], descending=True)
            names += [f"{name}={value}" for value in counts.get_column(name).head(MAX_CATEGORIES)]
    present = [not np.isnan(column).all() for column in feature_sets.feature_matrix(training, names).T]
    if not any(present):
        raise FlowweirError(f"these files have none of the {feature_set} features")
    return tuple(name for name, is_present in zip(names, present, strict=True) if is_present)
