"""Binary logistic regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowweir.arrays import Floats
from flowweir.model.predictors.base import Predictor, from_margins


@dataclass(frozen=True)
class Linear(Predictor):
    kind: ClassVar[str] = "linear"
    weights: Floats
    intercept: float

    def probabilities(self, scaled: Floats) -> Floats:
        # Column by column, since a matrix product rounds differently with the size of the batch.
        margin = np.full(len(scaled), self.intercept)
        for column, weight in zip(scaled.T, self.weights, strict=True):
            margin += column * weight
        return from_margins(margin[:, None])

    def check(self, width: int) -> None:
        if self.weights.shape != (width,) or not np.isfinite([*self.weights, self.intercept]).all():
            raise ValueError("its weights do not fit its features")

    def describe(self) -> str:
        return f"{len(self.weights)} weights"
