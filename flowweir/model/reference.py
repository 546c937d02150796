"""A distribution in a few kilobytes, and the two-sample KS statistic against it."""

from dataclasses import dataclass

import numpy as np

from flowweir.arrays import Floats

POINTS = 1024


@dataclass(frozen=True)
class Reference:
    """The exact distribution function just below and at each of some quantiles.

    Ties keep their whole mass, and under 1/1023 of the sample lies between two points, which bounds the
    error of `ks`.
    """

    points: Floats
    below: Floats
    through: Floats

    @staticmethod
    def of(sample: Floats) -> "Reference":
        ordered = np.sort(sample)
        points = np.unique(ordered[np.linspace(0, len(ordered) - 1, POINTS).round().astype(int)])
        return Reference(points, *_distribution(ordered, points))

    def ks(self, sample: Floats) -> float:
        below, through = _distribution(np.sort(sample), self.points)
        return float(max(np.abs(below - self.below).max(), np.abs(through - self.through).max()))

    def check(self) -> None:
        if not (
            self.points.ndim == 1
            and len(self.points)
            and self.points.shape == self.below.shape == self.through.shape
        ):
            raise ValueError("a drift reference is malformed")


def _distribution(ordered: Floats, points: Floats) -> tuple[Floats, Floats]:
    return (
        np.searchsorted(ordered, points, "left") / len(ordered),
        np.searchsorted(ordered, points, "right") / len(ordered),
    )
