"""Shallow binary boosted trees, evaluated without branches or gathers."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from flowweir.arrays import Array, Floats, as_tuple, inlined, kernel
from flowweir.model.predictors.base import Binary, sigmoid

_BLOCK = 256
_DEEPEST = 64
_CACHE_LINE = 64


class Twigs(NamedTuple):
    """The trees cut into pieces of three levels, each after the pieces below it.

    A twig chooses among eight leaves' `values`, or among the results of the twigs in its `inputs`, and leaves
    its own result in the slot `output`. Slot 0 is for whole trees.
    """

    features: Array
    splits: Array
    values: Array
    inputs: Array
    output: Array


@dataclass(frozen=True, eq=False)
class BoostedTrees(Binary):
    """All trees' nodes in shared arrays.

    A row goes to `left`, or to the node after it when its value is at least `split`. A leaf is its own
    left child and splits at NaN.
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
        twigs, width = _twigs(self), scaled.shape[1]
        margin = np.full(len(scaled), self.base_margin, np.float32)
        scratch = _aligned(width + int(twigs.output.max(initial=0)) + 2)
        _add_leaves(np.ascontiguousarray(scaled.T), twigs, scratch[:width], scratch[width:], margin)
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
            and (self.feature < width).all()
            and (self.left.astype(np.int64) + ~np.isnan(self.split) < nodes).all()
            and np.isfinite(self.value).all()
            and np.isfinite(self.base_margin)
        )
        if not sound or not self._is_forest():
            raise ValueError("its trees are malformed")

    def _is_forest(self) -> bool:
        """No node is reached twice, and no path is endless."""
        level, reached = self.roots, []
        for _ in range(_DEEPEST):
            reached.append(level)
            is_leaf = np.isnan(self.split[level])
            if (self.left[level] != level)[is_leaf].any() or sum(map(len, reached)) > len(self.left):
                return False
            children = self.left[level[~is_leaf]]
            level = np.concatenate([children, children + 1])
        return not len(level)

    def describe(self) -> str:
        return f"{len(self.roots)} trees, {len(self.left):,} nodes, depth up to {self.depths.max(initial=0)}"


@lru_cache(maxsize=8)
def _twigs(trees: BoostedTrees) -> Twigs:
    left = trees.left.tolist()
    right = (trees.left + ~np.isnan(trees.split)).tolist()
    rows: list[list[int]] = []

    def cut(top: int, slot: int) -> None:
        inner, ends = [], [top]
        for _ in range(3):
            inner += ends
            ends = [child for node in ends for child in (left[node], right[node])]
        slots = dict.fromkeys(ends, 0)
        if any(left[node] != node for node in ends):
            for place, node in enumerate(slots, slot + 1):
                slots[node] = place
                cut(node, place)
        rows.append([*inner, *ends, *(slots[node] for node in ends), slot])

    for root in trees.roots.tolist():
        cut(root, 0)
    inner, ends, inputs, output = np.split(np.array(rows, np.uint32).reshape(-1, 24), [7, 15, 23], axis=1)
    return Twigs(trees.feature[inner], trees.split[inner], trees.value[ends], inputs.copy(), output.ravel())


def _aligned(rows: int) -> Array:
    """Vector loads that straddle two cache lines take a third longer."""
    memory = np.zeros(rows * _BLOCK + _CACHE_LINE, np.float32)
    first = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[first : first + rows * _BLOCK].reshape(rows, _BLOCK)


@inlined
def _choose(block: Array, at: int, features: Any, splits: Any, ends: Any) -> Any:
    first = ends[1] if block[features[3], at] >= splits[3] else ends[0]
    second = ends[3] if block[features[4], at] >= splits[4] else ends[2]
    third = ends[5] if block[features[5], at] >= splits[5] else ends[4]
    fourth = ends[7] if block[features[6], at] >= splits[6] else ends[6]
    low = second if block[features[1], at] >= splits[1] else first
    high = fourth if block[features[2], at] >= splits[2] else third
    return high if block[features[0], at] >= splits[0] else low


@kernel
def _add_leaves(columns: Floats, twigs: Twigs, block: Array, slots: Array, margin: Array) -> None:
    """Testing every node on a block of rows takes vector instructions, and so less time than a walk."""
    total = len(slots) - 1
    for first in range(0, len(margin), _BLOCK):
        count = min(_BLOCK, len(margin) - first)
        for column in range(len(block)):
            for at in range(count):
                block[column, at] = columns[column, np.uint64(first + at)]
        for at in range(count):
            slots[total, at] = margin[first + at]
        for twig in range(len(twigs.output)):
            features, splits = as_tuple(twigs.features[twig], 7), as_tuple(twigs.splits[twig], 7)
            a, b, c, d, e, f, g, h = as_tuple(twigs.inputs[twig], 8)
            output = twigs.output[twig]
            if a == 0:
                values = as_tuple(twigs.values[twig], 8)
                for at in range(_BLOCK):
                    slots[output, at] = _choose(block, at, features, splits, values)
            else:
                for at in range(_BLOCK):
                    low = slots[a, at], slots[b, at], slots[c, at], slots[d, at]
                    high = slots[e, at], slots[f, at], slots[g, at], slots[h, at]
                    slots[output, at] = _choose(block, at, features, splits, low + high)
            if output == 0:
                for at in range(_BLOCK):
                    slots[total, at] += slots[0, at]
        for at in range(count):
            margin[first + at] = slots[total, at]
