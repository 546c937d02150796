"""A perceptron with ReLU between its layers. With one layer it is multinomial logistic regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowweir.arrays import Floats, kernel
from flowweir.model.predictors.base import Predictor, from_margins, is_finite


@dataclass(frozen=True)
class Network(Predictor):
    kind: ClassVar[str] = "network"
    weights: list[Floats]  # Inputs by outputs, for each layer.
    biases: list[Floats]

    def probabilities(self, scaled: Floats) -> Floats:
        signal = np.ascontiguousarray(scaled, np.float64)
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            totals = np.tile(biases, (len(signal), 1))
            _add_product(np.maximum(signal, 0) if layer else signal, np.ascontiguousarray(weights), totals)
            signal = totals
        return from_margins(signal)

    def check(self, width: int) -> None:
        if not self.weights:
            raise ValueError("its network has no layers")
        for weights, biases in zip(self.weights, self.biases, strict=True):
            fits = weights.size and weights.shape == (width, len(biases))
            if not (is_finite(weights, 2) and is_finite(biases, 1) and fits):
                raise ValueError("its layers do not fit each other")
            width = len(biases)

    def describe(self) -> str:
        return f"layers of {', '.join(str(len(biases)) for biases in self.biases)} units"


# BLAS would round differently with the size of the batch.
@kernel
def _add_product(rows: Floats, weights: Floats, totals: Floats) -> None:
    for row in range(len(rows)):
        total = totals[row]
        for source in range(len(weights)):
            value, weight = rows[row, source], weights[source]
            if value != 0:
                for unit in range(len(total)):
                    total[unit] += value * weight[unit]
