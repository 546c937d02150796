"""Shallow binary boosted trees, walked without branches."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowweir.arrays import Array, Floats, kernel
from flowweir.model.predictors.base import Binary, sigmoid

_BLOCK = 64


@dataclass(frozen=True)
class BoostedTrees(Binary):
    """All trees' nodes in shared arrays.

    A row goes to `left`, or to the node after it when its value is at least `split`. A leaf is its own
    left child and splits at NaN, so every row takes `depths` steps with no branch.
    """

    kind: ClassVar[str] = "boosted_trees"
    roots: Array
    depths: Array
    feature: Array
    split: Array
    left: Array
    value: Array
    base_margin: float

    def predict(self, scaled: Floats) -> Floats:
        with np.errstate(over="ignore"):
            columns = np.ascontiguousarray(scaled.T, np.float32)
        margin = np.full(len(scaled), self.base_margin, np.float32)
        _walk(columns, self.roots, self.depths, self.feature, self.split, self.left, self.value, margin)
        return sigmoid(margin)

    def check(self, width: int) -> None:
        nodes = len(self.left)
        indexes, numbers = (self.roots, self.depths, self.feature, self.left), (self.split, self.value)
        sound = (
            all(array.dtype == np.uint32 and array.ndim == 1 for array in indexes)
            and all(array.dtype == np.float32 and array.shape == (nodes,) for array in numbers)
            and len(self.feature) == nodes
            and len(self.roots) == len(self.depths)
            and (self.roots < nodes).all()
            and (self.depths <= 1000).all()
            and (self.feature < width).all()
            and (self.left.astype(np.int64) + ~np.isnan(self.split) < nodes).all()
            and np.isfinite(self.value).all()
            and np.isfinite(self.base_margin)
        )
        if not sound:
            raise ValueError("its trees are malformed")

    def describe(self) -> str:
        return f"{len(self.roots)} trees, {len(self.left):,} nodes, depth up to {self.depths.max(initial=0)}"


@kernel
def _walk(
    columns: Array,
    roots: Array,
    depths: Array,
    feature: Array,
    split: Array,
    left: Array,
    value: Array,
    margin: Array,
) -> None:
    width, rows = columns.shape
    # Whole blocks and unsigned indexes let the compiler use vector instructions.
    size = np.uint32(_BLOCK)
    block = np.zeros(width * _BLOCK, np.float32)
    nodes, total = np.empty(_BLOCK, np.uint32), np.zeros(_BLOCK, np.float32)
    for first in range(0, rows, _BLOCK):
        count = min(_BLOCK, rows - first)
        for row in range(count):
            total[row] = margin[first + row]
            for column in range(width):
                block[column * _BLOCK + row] = columns[column, first + row]
        for tree in range(len(roots)):
            root = roots[tree]
            for at in range(size):
                nodes[at] = left[root] + np.uint32(block[feature[root] * size + at] >= split[root])
            for _ in range(1, depths[tree]):
                for at in range(size):
                    node = nodes[at]
                    nodes[at] = left[node] + np.uint32(block[feature[node] * size + at] >= split[node])
            for row in range(_BLOCK):
                total[row] += value[nodes[row]]
        for row in range(count):
            margin[first + row] = total[row]
