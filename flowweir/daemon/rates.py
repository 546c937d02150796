"""Flows and alerts a second of wall time, over the last quarter of an hour."""

from collections import deque
from itertools import pairwise
from typing import Any

STEP_SECONDS = 5
_STEPS = 180


class Rates:
    def __init__(self) -> None:
        self._totals: deque[tuple[float, int, int]] = deque(maxlen=_STEPS + 1)

    def note(self, now: float, flows: int, alerts: int) -> None:
        if not self._totals or now - self._totals[-1][0] >= STEP_SECONDS:
            self._totals.append((now, flows, alerts))

    def described(self) -> dict[str, Any]:
        """The oldest step first."""
        steps = list(pairwise(list(self._totals)))
        rates = {
            name: [(after[at] - before[at]) / (after[0] - before[0]) for before, after in steps]
            for at, name in enumerate(("flows", "alerts"), 1)
        }
        return {"seconds": sum(after[0] - before[0] for before, after in steps), **rates}
