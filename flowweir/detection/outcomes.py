"""How the model's verdicts compare with the labels in the stream. Labels feed metrics, never a decision."""

from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Array, Flags
from flowweir.model.confusion import Confusion


class Outcomes:
    def __init__(self, size: int) -> None:
        self._size = size
        self._totals = np.zeros(4, np.int64)
        self._recent: Array = np.empty(0, np.int8)

    def advance(self, labels: pl.Series, alerted: Flags) -> None:
        if labels.null_count() == len(labels):
            return
        outcomes = 2 * labels.fill_null(-1).to_numpy() + alerted
        outcomes = outcomes[outcomes >= 0]
        self._totals += np.bincount(outcomes, minlength=4)
        self._recent = np.concatenate([self._recent, outcomes])[-self._size :]

    @property
    def total(self) -> Confusion:
        return Confusion(*self._totals.tolist())

    @property
    def rolling(self) -> Confusion:
        """Over the latest labelled flows."""
        return Confusion(*np.bincount(self._recent, minlength=4).tolist())

    def clear(self) -> None:
        self._recent = self._recent[:0]

    def snapshot(self) -> dict[str, Any]:
        return {"totals": self._totals.copy(), "recent": self._recent}

    def restore(self, state: dict[str, Any]) -> None:
        self._totals, self._recent = state["totals"], state["recent"][-self._size :]
