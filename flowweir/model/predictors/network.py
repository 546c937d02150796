"""A perceptron with ReLU between its layers. With one layer it is multinomial logistic regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowweir.arrays import Floats, as_tuple, kernel
from flowweir.model.predictors.base import Predictor, from_margins, is_finite

_BLOCK = 256
_AT_ONCE = 8


@dataclass(frozen=True)
class Network(Predictor):
    kind: ClassVar[str] = "network"
    weights: list[Floats]  # Inputs by outputs, for each layer.
    biases: list[Floats]

    def probabilities(self, scaled: Floats) -> Floats:
        layers = [
            (np.ascontiguousarray(weights.T), biases)
            for weights, biases in zip(self.weights, self.biases, strict=True)
        ]
        margins = np.empty((len(scaled), len(self.biases[-1])))
        for first in range(0, len(scaled), _BLOCK):
            signal = np.ascontiguousarray(scaled[first : first + _BLOCK].T, np.float64)
            for depth, (weights, biases) in enumerate(layers, 1):
                signal = _layer(signal, weights, biases, depth < len(layers))
            margins[first : first + _BLOCK] = signal.T
        return from_margins(margins)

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
def _layer(signal: Floats, weights: Floats, biases: Floats, is_hidden: bool) -> Floats:
    """Flows are columns here, so that one vector instruction serves several."""
    sources, flows = signal.shape
    grouped = sources - sources % _AT_ONCE
    totals = np.empty((len(biases), flows))
    for unit in range(len(biases)):
        totals[unit] = biases[unit]
    for first in range(0, grouped, _AT_ONCE):
        group = signal[first:]
        for unit in range(len(biases)):
            factors = as_tuple(weights[unit, first:], _AT_ONCE)
            for at in range(flows):
                total = totals[unit, at]
                for source in range(_AT_ONCE):
                    total += group[source, at] * factors[source]
                totals[unit, at] = total
    for unit in range(len(biases)):
        for source in range(grouped, sources):
            factor = weights[unit, source]
            for at in range(flows):
                totals[unit, at] += signal[source, at] * factor
        if is_hidden:
            for at in range(flows):
                totals[unit, at] = max(totals[unit, at], 0.0)
    return totals
