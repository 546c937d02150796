"""Trees of any depth, with one value or one per class at each leaf."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from flowweir.arrays import Array, Floats, kernel
from flowweir.model.predictors import sweep
from flowweir.model.predictors.base import Predictor, from_margins, is_finite

_BLOCK = 1024


@dataclass(frozen=True)
class Forest(Predictor):
    """A row goes to `left`, or to the node after it when its value is above `split`.

    A leaf splits at NaN, and its `left` is its row in `values`. A tree adds that row to the totals, from
    column `outputs[tree]` on.
    """

    kind: ClassVar[str] = "forest"
    roots: Array
    outputs: Array
    feature: Array
    split: Floats
    left: Array
    values: Floats
    base: Floats
    single_precision: bool  # The library rounds its input to 32 bits before it compares.
    votes: bool  # The totals are votes to average, not margins.

    def probabilities(self, scaled: Floats) -> Floats:
        rounded = scaled.astype(np.float32) if self.single_precision else scaled
        columns = np.ascontiguousarray(rounded.T, np.float64)
        totals = np.repeat(self.base[:, None], len(scaled), axis=1)
        if self._sweep:
            sweep.add_leaves(columns, self._sweep, self.outputs, totals)
        else:
            _descend(
                columns, self.roots, self.outputs, self.feature, self.split, self.left, self.values, totals
            )
        totals = np.ascontiguousarray(totals.T)
        return totals / len(self.roots) if self.votes else from_margins(totals)

    @cached_property
    def _sweep(self) -> sweep.Sweep | None:
        return sweep.plan(self.roots, self.feature, self.split, self.left, self.values)

    def check(self, width: int) -> None:
        indexes = (self.roots, self.outputs, self.feature, self.left)
        if not (
            all(array.dtype == np.uint32 and array.ndim == 1 for array in indexes)
            and self.split.dtype == np.float64
            and self.split.shape == self.feature.shape == self.left.shape
            and len(self.roots) == len(self.outputs) > 0
            and is_finite(self.values, 2)
            and is_finite(self.base, 1)
            and len(self.base) > self.votes
            and self._stays_inside(width)
        ):
            raise ValueError("its trees are malformed")

    def _stays_inside(self, width: int) -> bool:
        nodes, left, leaf = len(self.left), self.left.astype(np.int64), np.isnan(self.split)
        # Children come after their parent, so every descent ends.
        onward = (left > np.arange(nodes)) & (left + 1 < nodes)
        return bool(
            np.where(leaf, left < len(self.values), onward).all()
            and self.roots.max() < nodes
            and self.feature.max() < width
            and int(self.outputs.max()) + self.values.shape[1] <= len(self.base)
        )

    def describe(self) -> str:
        return f"{len(self.roots):,} trees, {len(self.left):,} nodes"


@kernel
def _descend(
    columns: Floats,
    roots: Array,
    outputs: Array,
    feature: Array,
    split: Floats,
    left: Array,
    values: Floats,
    totals: Floats,
) -> None:
    """All rows of a block take each step together, so the processor works on many and guesses no branch."""
    nodes, walking = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    block = np.empty((len(columns), _BLOCK))
    for first in range(0, columns.shape[1], _BLOCK):
        count = min(_BLOCK, columns.shape[1] - first)
        for column in range(len(columns)):
            for row in range(count):
                block[column, row] = columns[column, first + row]
        for tree in range(len(roots)):
            for row in range(count):
                nodes[row], walking[row] = roots[tree], row
            remaining = np.uint64(count)
            while remaining:
                kept = np.uint64(0)
                for at in range(remaining):
                    walker = walking[at]
                    node = nodes[walker]
                    nodes[walker] = left[node] + np.uint32(block[feature[node], walker] > split[node])
                    walking[kept] = walker
                    kept += np.uint64(not np.isnan(split[node]))
                remaining = kept
            for column in range(values.shape[1]):
                total = totals[outputs[tree] + column, first:]
                for row in range(count):
                    total[row] += values[nodes[row], column]
