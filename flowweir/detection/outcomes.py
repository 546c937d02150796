"""How often the model alerts, and how its verdicts compare with the labels. Labels never feed a decision."""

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
        self._alerted: Array = np.empty(0, np.bool_)

    def advance(self, labels: pl.Series, alerted: Flags) -> None:
        self._alerted = np.concatenate([self._alerted, alerted])[-self._size :]
        if labels.null_count() < len(labels):
            outcomes = 2 * labels.fill_null(-1).to_numpy() + alerted
            outcomes = outcomes[outcomes >= 0]
            self._totals = self._totals + np.bincount(outcomes, minlength=4)
            self._recent = np.concatenate([self._recent, outcomes])[-self._size :]

    @property
    def total(self) -> Confusion:
        return Confusion(*self._totals.tolist())

    @property
    def rolling(self) -> Confusion:
        """Over the latest labelled flows."""
        return Confusion(*np.bincount(self._recent, minlength=4).tolist())

    @property
    def alert_rate(self) -> float | None:
        """Over the latest flows, labelled or not."""
        return float(self._alerted.mean()) if len(self._alerted) else None

    def clear(self) -> None:
        self._recent, self._alerted = self._recent[:0], self._alerted[:0]

    def snapshot(self) -> dict[str, Any]:
        return {"totals": self._totals, "recent": self._recent, "alerted": self._alerted}

    def restore(self, state: dict[str, Any]) -> None:
        self._totals = state["totals"]
        self._recent, self._alerted = state["recent"][-self._size :], state["alerted"][-self._size :]
