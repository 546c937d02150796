"""The site's own baseline for drift: samples of its earlier traffic, and how much they usually differ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Floats, Ints
from flowweir.flows.table import SECOND, concat
from flowweir.model.bundle import Bundle
from flowweir.model.reference import Reference
from flowweir.timeline.clock import NO_TIME

FIRST_BLOCKS, MAX_BLOCKS = 4, 96
BLOCK_ROWS = 1000
BLOCK_EVERY = 1800 * SECOND
BLOCK_EVERY_UNTIMED = 40  # Stretches, for flows without times.
SMALLEST_LIMIT, SPREADS = 0.15, 4


@dataclass(frozen=True, eq=False)
class Blocks:
    tables: tuple[pl.DataFrame, ...] = ()


@dataclass(frozen=True)
class Shift:
    """A feature has drifted when `ks` is over `limit`."""

    ks: float
    limit: float


class Baseline:
    """The stream is cut into quarters of the drift window, and some are kept, thinned, as blocks.

    The first four are. After that one is kept every half hour of flow time, so that a change first stands out
    and in time becomes the norm. An epoch does not clear it: another year's traffic is what it should notice.
    """

    def __init__(self, window: int) -> None:
        self._stretch = max(1, window // FIRST_BLOCKS)
        self.blocks = Blocks()
        self._flows = 0
        self._skipped = 0
        self._kept_at = NO_TIME

    def advance(self, recent: Callable[[], pl.DataFrame], clocks: Ints) -> None:
        """`recent` gives a table that ends with the new flows, one for each of `clocks`."""
        for after in range(self._stretch - self._flows % self._stretch, len(clocks) + 1, self._stretch):
            now = int(clocks[after - 1])
            self._skipped += 1
            self._kept_at = now if self._kept_at == NO_TIME else self._kept_at
            has_waited = (
                self._skipped >= BLOCK_EVERY_UNTIMED if now == NO_TIME else now - self._kept_at >= BLOCK_EVERY
            )
            is_due = len(self.blocks.tables) < FIRST_BLOCKS or (has_waited and self._skipped >= FIRST_BLOCKS)
            if not is_due:
                continue
            flows = recent()
            stretch = flows.head(flows.height - len(clocks) + after).tail(self._stretch)
            if stretch.height == self._stretch:
                block = stretch[
                    np.linspace(0, stretch.height - 1, min(BLOCK_ROWS, stretch.height)).astype(int)
                ]
                self.blocks = Blocks((*self.blocks.tables, block)[-MAX_BLOCKS:])
                self._kept_at, self._skipped = now, 0
        self._flows += len(clocks)

    def new_epoch(self) -> None:
        self._kept_at = NO_TIME

    def snapshot(self) -> dict[str, Any]:
        return {
            "blocks": list(self.blocks.tables),
            "flows": self._flows,
            "skipped": self._skipped,
            "kept_at": self._kept_at,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.blocks = Blocks(tuple(state["blocks"]))
        self._flows, self._skipped, self._kept_at = state["flows"], state["skipped"], state["kept_at"]


def measure_shift(samples: dict[str, Floats], blocks: Blocks, bundle: Bundle) -> dict[str, Shift]:
    """Each feature of the latest flows against the baseline, or nothing while that is being learned."""
    if len(blocks.tables) < FIRST_BLOCKS:
        return {}
    return {
        name: Shift(reference.ks(samples[name]), limit)
        for name, (reference, limit) in summarise(blocks, bundle).items()
    }


@lru_cache(maxsize=1)
def summarise(blocks: Blocks, bundle: Bundle) -> dict[str, tuple[Reference, float]]:
    """Each feature's distribution, and the largest shift from it that is usual."""
    sizes = np.array([table.height for table in blocks.tables])
    summary = {}
    for name, values in bundle.samples(concat(blocks.tables)).items():
        reference = Reference.of(values)
        # Against the rest, not the whole: a block that is part of its own reference looks too close to it.
        usual = [
            reference.ks(block) / (1 - len(block) / len(values))
            for block in np.split(values, sizes.cumsum()[:-1])
        ]
        middle = np.median(usual)
        spread = 1.4826 * np.median(np.abs(np.subtract(usual, middle)))
        summary[name] = reference, max(SMALLEST_LIMIT, float(1.5 * middle), float(middle + SPREADS * spread))
    return summary
