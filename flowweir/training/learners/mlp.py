"""scikit-learn's multilayer perceptron, at the stacking paper's size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from flowweir.arrays import Array, Floats
from flowweir.model.predictors import Network

SETTINGS = {"hidden_layer_sizes": [100, 50], "early_stopping": True, "n_iter_no_change": 5}
_MIN_ROWS_TO_STOP_EARLY = 1000


class Perceptron(MLPClassifier):  # type: ignore[misc]
    def fit(self, X: Floats, y: Array, sample_weight: Floats | None = None) -> "Perceptron":
        """Early stopping holds out a tenth of the rows, which few rows or a class of one cannot spare."""
        asked: bool = self.early_stopping
        counts = np.unique(y, return_counts=True)[1]
        can_spare = len(y) >= _MIN_ROWS_TO_STOP_EARLY and bool(len(counts) > 2 or counts.min() > 1)
        self.set_params(early_stopping=asked and can_spare)
        super().fit(X, y, sample_weight=sample_weight)
        self.set_params(early_stopping=asked)
        return self


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    return Perceptron(**{"random_state": seed, **settings})


def freeze(classifier: Any) -> Network:
    return Network(list(classifier.coefs_), list(classifier.intercepts_))
