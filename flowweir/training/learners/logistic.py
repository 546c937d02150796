"""L2 logistic regression with the transfer paper's grid."""

from typing import Any

from sklearn.linear_model import LogisticRegression

from flowweir.model.predictors import Linear

C_GRID = (0.01, 0.1, 1.0, 10.0)


def candidates(seed: int) -> list[tuple[dict[str, Any], Any]]:
    return [
        ({"C": c}, LogisticRegression(C=c, solver="lbfgs", max_iter=1500, random_state=seed)) for c in C_GRID
    ]


def freeze(classifier: Any) -> Linear:
    return Linear(classifier.coef_[0].copy(), float(classifier.intercept_[0]))
