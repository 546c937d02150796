"""A classifier that copes with a fold in which some classes are absent."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier

from flowweir.arrays import Array, Floats


class PresentClasses(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Numbers the classes it meets from 0, as XGBoost demands. With nothing to learn it gives the priors."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Floats, y: Array, **weights: Floats) -> "PresentClasses":
        self.classes_, numbered = np.unique(y, return_inverse=True)
        is_learnable = len(self.classes_) > 1 and bool((X[0] != X).any())
        self.estimator_ = clone(self.estimator) if is_learnable else DummyClassifier()
        self.estimator_.fit(X, numbered, **weights)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(self.estimator_.predict_proba(X), np.float64)

    def predict(self, X: Floats) -> Array:
        predicted: Array = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return predicted

    def over_classes(self, X: Floats, count: int) -> Floats:
        """Probabilities of classes 0 to `count` - 1, with zero for the absent ones."""
        probabilities = np.zeros((len(X), count))
        probabilities[:, self.classes_] = self.predict_proba(X)
        return probabilities
