"""What every predictor offers. Class 0 is benign."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from flowweir.arrays import Floats


class Predictor(ABC):
    """A dataclass whose fields are arrays and plain values, which the bundle stores."""

    kind: ClassVar[str]

    @abstractmethod
    def probabilities(self, scaled: Floats) -> Floats:
        """One column per class. A row's values do not depend on the other rows."""

    def predict(self, scaled: Floats) -> Floats:
        """The probability of an attack for each row."""
        return attack_scores(self.probabilities(scaled))

    @abstractmethod
    def check(self, width: int) -> None:
        """Raise ValueError unless the arrays are safe to run on rows of this width."""

    @abstractmethod
    def describe(self) -> str: ...

    def class_count(self, width: int) -> int:
        return int(self.probabilities(np.zeros((1, width))).shape[1])


def attack_scores(probabilities: Floats) -> Floats:
    return np.clip(probabilities[:, 1] if probabilities.shape[1] == 2 else 1 - probabilities[:, 0], 0.0, 1.0)


def _sigmoid(margin: Floats) -> Floats:
    odds_against: Floats = np.exp(np.minimum(-margin, 700))
    return 1 / (1 + odds_against)


def from_margins(margins: Floats) -> Floats:
    """The logistic function of a single column, or the softmax of several."""
    if margins.shape[1] == 1:
        return _both(_sigmoid(margins[:, 0]))
    weights = np.exp(margins - margins.max(axis=1, keepdims=True))
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares


def is_finite(array: Any, dimensions: int) -> bool:
    return bool(array.dtype == np.float64 and array.ndim == dimensions and np.isfinite(array).all())


def _both(attack: Floats) -> Floats:
    return np.column_stack([1 - attack, attack])
