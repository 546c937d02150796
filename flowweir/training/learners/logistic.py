"""L2 logistic regression with the transfer paper's grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from flowweir.model.predictors import Linear, Network

SETTINGS = {"solver": "lbfgs", "max_iter": 1500}
GRID = [{"C": c} for c in (0.01, 0.1, 1.0, 10.0)]


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    return LogisticRegression(**{"random_state": seed, **settings})


def freeze(classifier: Any) -> Linear | Network:
    weights, intercepts = classifier.coef_.astype(np.float64), classifier.intercept_.astype(np.float64)
    return (
        Linear(weights[0], float(intercepts[0])) if len(weights) == 1 else Network([weights.T], [intercepts])
    )
