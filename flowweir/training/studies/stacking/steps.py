"""The steps before every learner: impute, scale, encode, select and rebalance."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel

from flowweir.arrays import Array, Floats
from flowweir.errors import FlowweirError
from flowweir.model.features import feature_matrix
from flowweir.training.columns import encoded, present
from flowweir.training.selection import preprocessing
from flowweir.training.studies.settings import StackingSettings

_NEIGHBOURS = 5


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From a flow table to a matrix: numbers imputed and scaled, text as unscaled indicators."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns

    def fit(self, flows: pl.DataFrame, y: Array | None = None) -> "Encoder":
        self.features_ = present(flows, encoded(flows, self.columns))
        if not self.features_:
            raise FlowweirError("no feature has a value in the training rows")
        steps = preprocessing().fit(feature_matrix(flows, self.features_))
        is_indicator = np.array(["=" in name for name in self.features_])
        self.medians_: Floats = steps["impute"].statistics_
        self.means_: Floats = np.where(is_indicator, 0.0, steps["scale"].mean_)
        self.scales_: Floats = np.where(is_indicator, 1.0, steps["scale"].scale_)
        return self

    def transform(self, flows: pl.DataFrame) -> Floats:
        matrix = feature_matrix(flows, self.features_)
        np.copyto(matrix, self.medians_, where=np.isnan(matrix))
        matrix -= self.means_
        matrix /= self.scales_
        return matrix.clip(-1e30, 1e30, out=matrix)


class Ranker(RandomForestClassifier):  # type: ignore[misc]
    def fit(self, X: Floats, y: Array) -> "Ranker":
        """`max_samples` is a ceiling here, so that small folds are not drawn larger than they are."""
        self.set_params(max_samples=min(self.get_params()["max_samples"], len(y)))
        super().fit(X, y)
        return self


class Rebalancer(BaseEstimator):  # type: ignore[misc]
    """imbalanced-learn's FunctionSampler would refuse a fold that trains on one class."""

    def __init__(self, settings: StackingSettings) -> None:
        self.settings = settings

    def fit_resample(self, X: Floats, y: Array) -> tuple[Floats, Array]:
        return rebalance(X, y, self.settings)


def preparation(columns: Sequence[str], settings: StackingSettings) -> list[tuple[str, Any]]:
    ranker = Ranker(settings.ranking_trees, max_samples=settings.ranking_rows, random_state=settings.seed)
    keep = partial(_at_most, settings.top_features)
    return [
        ("encode", Encoder(columns)),
        ("select", SelectFromModel(ranker, threshold=-np.inf, max_features=keep)),
        ("rebalance", Rebalancer(settings)),
    ]


def _at_most(count: int, matrix: Floats) -> int:
    return min(count, int(matrix.shape[1]))


def rebalance(matrix: Floats, classes: Array, settings: StackingSettings) -> tuple[Floats, Array]:
    """Each class gets an equal share of the rows, or of `balanced_rows`, but none grows past its cap."""
    names, counts = np.unique(classes, return_counts=True)
    if len(names) < 2:
        return matrix, classes
    level = max(min(len(classes), settings.balanced_rows) // len(names), 1)
    support = dict(zip(names.tolist(), counts.tolist(), strict=True))
    cut = {name: min(count, level) for name, count in support.items()}
    samplers = [RandomUnderSampler(sampling_strategy=cut, random_state=settings.seed)]
    for name, count in support.items():
        if (size := min(level, int(count * settings.max_inflation))) > count:
            grow: dict[str, Any] = {"sampling_strategy": {name: size}, "random_state": settings.seed}
            neighbours = min(_NEIGHBOURS, count - 1)
            samplers.append(
                SMOTE(k_neighbors=neighbours, **grow) if neighbours else RandomOverSampler(**grow)
            )
    for sampler in samplers:
        matrix, classes = sampler.fit_resample(matrix, classes)
    return matrix, classes
