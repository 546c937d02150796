"""Base predictors, and one more that reads their probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowweir.arrays import Floats
from flowweir.model.predictors.base import Predictor


def side_by_side(probabilities: Iterable[Floats]) -> Floats:
    """The meta-learner's input. Of two classes one column says everything, as in scikit-learn."""
    return np.hstack([part[:, 1:] if part.shape[1] == 2 else part for part in probabilities])


@dataclass(frozen=True)
class Stack(Predictor):
    kind: ClassVar[str] = "stack"
    members: list[Predictor]
    meta: Predictor

    def probabilities(self, scaled: Floats) -> Floats:
        return self.meta.probabilities(self._opinions(scaled))

    def _opinions(self, scaled: Floats) -> Floats:
        return side_by_side(member.probabilities(scaled) for member in self.members)

    def check(self, width: int) -> None:
        for member in self.members:
            member.check(width)
        self.meta.check(self._opinions(np.zeros((1, width))).shape[1])

    def describe(self) -> str:
        return "; ".join(member.describe() for member in self.members)
