"""How a threshold is chosen. A flow alerts when its score is at least the threshold."""

import numpy as np

from flowweir.arrays import Array, Floats
from flowweir.model.confusion import Confusion

GRID = np.arange(1, 100) / 100
BALANCED = (
    "best balanced accuracy on the validation split among 0.01 to 0.99; ties go to F1, then to lower FAR"
)


def merit(confusion: Confusion) -> tuple[float, float, float]:
    """The transfer paper's order of preference; more is better."""
    return confusion.balanced_accuracy, confusion.f1, -(confusion.far or 0.0)


def balanced_threshold(
    labels: Array, scores: Floats, weights: Floats | None = None
) -> tuple[float, Confusion]:
    """Among thresholds that tie on every count, take the middle one, which is furthest from both classes."""
    passed = np.searchsorted(GRID, scores, "right")
    cells = np.bincount(labels.astype(np.int64) * 100 + passed, weights, 200).reshape(2, 100).cumsum(axis=1)
    confusions = [
        Confusion(benign, cells[0, -1].item() - benign, attacks, cells[1, -1].item() - attacks)
        for benign, attacks in cells.T[:-1].tolist()
    ]
    merits = [merit(confusion) for confusion in confusions]
    highest = max(merits)
    best = [at for at, value in enumerate(merits) if value == highest]
    chosen = best[len(best) // 2]
    return float(GRID[chosen]), confusions[chosen]
