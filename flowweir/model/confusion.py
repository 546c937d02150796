"""Confusion counts and the rates that follow from them."""

from dataclasses import dataclass

import numpy as np

from flowweir.arrays import Array


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True)
class Confusion:
    """A rate is None when nothing stands in its denominator."""

    tn: float
    fp: float
    fn: float
    tp: float

    @staticmethod
    def of(labels: Array, alerted: Array, weights: Array | None = None) -> "Confusion":
        return Confusion(*np.bincount(2 * labels.astype(np.int64) + alerted, weights, 4).tolist())

    @property
    def far(self) -> float | None:
        return _ratio(self.fp, self.fp + self.tn)

    @property
    def recall(self) -> float | None:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def precision(self) -> float:
        return _ratio(self.tp, self.tp + self.fp) or 0.0

    @property
    def f1(self) -> float:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn) or 0.0

    @property
    def accuracy(self) -> float:
        return _ratio(self.tp + self.tn, self.tp + self.tn + self.fp + self.fn) or 0.0

    @property
    def balanced_accuracy(self) -> float:
        rates = [rate for rate in (self.recall, _ratio(self.tn, self.tn + self.fp)) if rate is not None]
        return sum(rates) / len(rates) if rates else 0.0
