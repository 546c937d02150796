"""What the features alone say: their conditioning, and their shift from one data set to another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import ks_2samp, wasserstein_distance
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from flowweir.arrays import Floats, Ints
from flowweir.model.features import COMMON
from flowweir.training.selection import preprocessing

PREPROCESSING = ("scaled", "raw")


def condition_number(matrix: Floats) -> float | None:
    """The largest singular value over the smallest that is not zero."""
    values = np.linalg.svd(matrix, compute_uv=False)
    nonzero = values[values > values[0] * matrix.shape[1] * np.finfo(float).eps]
    return float(nonzero[0] / nonzero[-1]) if len(nonzero) else None


def conditioning(candidates: Floats, rows: Ints, columns: list[int]) -> list[dict[str, Any]]:
    training = candidates[np.ix_(rows, np.array(columns))]
    numbers = (
        condition_number(preprocessing(kind == "scaled").fit_transform(training)) for kind in PREPROCESSING
    )
    return [
        {"preprocessing": kind, "metric": "condition_number", "value": number}
        for kind, number in zip(PREPROCESSING, numbers, strict=True)
    ]


def shifts(
    candidates: Floats, rows: Ints, targets: Mapping[str, Floats], sample: int, seed: int
) -> list[dict[str, Any]]:
    """From a source's training rows to each target's test rows, both prepared as the source's are."""
    steps = preprocessing()
    training = steps.fit_transform(candidates[rows, : len(COMMON)])
    found = []
    for target, raw in targets.items():
        test = steps.transform(raw)
        pairs = [(np.sort(a), np.sort(b)) for a, b in zip(training.T, test.T, strict=True)]
        figures = {"domain_auc": domain_auc(training, test, sample, seed)}
        for name, values in (
            ("ks", [ks_2samp(*pair, method="asymp").statistic for pair in pairs]),
            ("wasserstein", [wasserstein_distance(*pair) for pair in pairs]),
        ):
            figures[f"{name}_mean"] = float(np.mean(values))
            figures |= {f"{name}_{feature}": float(v) for feature, v in zip(COMMON, values, strict=True)}
        found += [{"target": target, "metric": metric, "value": value} for metric, value in figures.items()]
    return found


def domain_auc(source: Floats, target: Floats, sample: int, seed: int) -> float:
    """How well trees tell the two apart on held-out rows: 0.5 is not at all, 1 is perfectly."""
    random, size = np.random.default_rng(seed), min(sample, len(source), len(target))
    rows = np.vstack([side[random.choice(len(side), size, replace=False)] for side in (source, target)])
    sides = np.repeat([0, 1], size)
    fit, check = train_test_split(np.arange(2 * size), test_size=0.5, stratify=sides, random_state=seed)
    trees = HistGradientBoostingClassifier(max_iter=30, max_depth=4, early_stopping=False, random_state=seed)
    return float(
        roc_auc_score(sides[check], trees.fit(rows[fit], sides[fit]).predict_proba(rows[check])[:, 1])
    )
