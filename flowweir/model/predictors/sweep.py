"""Small trees, by testing every node on a block of rows. In bytes and vectors that beats a walk.

A left child shares its parent's mark, and any other node's mark is its place in its tree. A row starts with
mark 0. Each node, parents first, gives its right child's mark to the rows that have its own and go right.
"""

from typing import NamedTuple

import numpy as np

from flowweir.arrays import Array, Floats, as_tuple, kernel

_MOST_NODES = 255  # In a tree, so that a byte holds each mark and one is left for `_NOBODY`.
_NOBODY = 255
_AT_ONCE = 8
_BLOCK = 1024
_VECTOR = 64  # Bytes. Rows past the last whole vector would be tested one by one.


class Sweep(NamedTuple):
    """A value is replaced by its rank: how many of its feature's `splits` lie below it."""

    splits: Floats  # For each feature a search tree, with the children of place n at 2n and 2n + 1.
    features: Array  # These four have a row for each group of nodes that is tested at once.
    ranks: Array
    marks: Array
    right_marks: Array
    first_groups: Array  # Of each tree, and the end.
    roots: Array
    values: Floats  # A row for each column of the leaves, by root plus mark.


def plan(roots: Array, feature: Array, split: Floats, left: Array, values: Floats) -> Sweep | None:
    """From a Forest's arrays. None unless its trees are small, and lie one after the other."""
    sizes: Array = np.diff(roots.astype(np.int64), append=len(left))
    if roots[0] or sizes.min() < 1 or sizes.max() > _MOST_NODES:
        return None
    is_leaf, tree = np.isnan(split), np.repeat(np.arange(len(roots)), sizes)
    inner = np.flatnonzero(~is_leaf)
    child = left[inner]
    is_reached_once = np.bincount(np.concatenate([roots, child, child + 1]), minlength=len(left)) == 1
    if not is_reached_once.all() or (tree[child] != tree[inner]).any():
        return None
    mark = np.arange(len(left)) - roots[tree]
    while (mark[child] != mark[inner]).any():
        mark[child] = mark[inner]
    by_mark = np.zeros((values.shape[1], len(left)))
    by_mark[:, (roots[tree] + mark)[is_leaf]] = values[left[is_leaf]].T

    counts = np.bincount(tree[inner], minlength=len(roots))
    first_groups = np.r_[0, np.cumsum(-(-counts // _AT_ONCE))]
    places = np.arange(len(inner)) + (_AT_ONCE * first_groups[:-1] - counts.cumsum() + counts)[tree[inner]]

    def grouped(numbers: Array, dtype: type | np.dtype, filler: int = 0) -> Array:
        groups: Array = np.full((first_groups[-1], _AT_ONCE), filler, dtype)
        groups.flat[places] = numbers
        return groups

    splits, ranks = _ranked(feature[inner], split[inner])
    return Sweep(
        splits,
        grouped(feature[inner], np.uint32),
        grouped(ranks, np.min_scalar_type(splits.shape[1] - 1)),
        grouped(mark[inner], np.uint8, _NOBODY),
        grouped(mark[child + 1], np.uint8),
        first_groups,
        roots,
        by_mark,
    )


def _ranked(feature: Array, split: Floats) -> tuple[Floats, Array]:
    """Each feature's search tree, filled up with infinity, and each split's rank in its own."""
    distinct = {column: np.unique(split[feature == column]) for column in np.unique(feature).tolist()}
    longest = max(map(len, distinct.values()), default=0)
    splits = np.full((max(distinct, default=-1) + 1, 1 << longest.bit_length()), np.inf)
    ranks = np.zeros(len(split), np.int64)
    for column, own in distinct.items():
        splits[column, : len(own)] = own
        ranks[feature == column] = np.searchsorted(own, split[feature == column])
    size, places = splits.shape[1], [0]
    while (width := len(places)) < size:
        places += range(size // width // 2 - 1, size, size // width)
    return np.ascontiguousarray(splits[:, places]), ranks


@kernel
def add_leaves(columns: Floats, sweep: Sweep, outputs: Array, totals: Floats) -> None:
    block = np.zeros((len(sweep.splits), _BLOCK), sweep.ranks.dtype)
    marks = np.zeros(_BLOCK, np.uint8)
    for first in range(0, columns.shape[1], _BLOCK):
        count = min(_BLOCK, columns.shape[1] - first)
        for column in range(len(block)):
            _rank(columns[column, first : first + count], sweep.splits[column], block[column])
        padded = (count + _VECTOR - 1) // _VECTOR * _VECTOR
        for tree in range(len(outputs)):
            marks[:padded] = 0
            for group in range(sweep.first_groups[tree], sweep.first_groups[tree + 1]):
                features = as_tuple(sweep.features[group], _AT_ONCE)
                ranks = as_tuple(sweep.ranks[group], _AT_ONCE)
                own = as_tuple(sweep.marks[group], _AT_ONCE)
                right = as_tuple(sweep.right_marks[group], _AT_ONCE)
                for at in range(padded):
                    mark = marks[at]
                    for node in range(_AT_ONCE):
                        goes_right = (mark == own[node]) & (block[features[node], at] > ranks[node])
                        mark = right[node] if goes_right else mark
                    marks[at] = mark
            for column in range(len(sweep.values)):
                values = sweep.values[column, sweep.roots[tree] :]
                total = totals[outputs[tree] + column, first:]
                for at in range(count):
                    total[at] += values[marks[at]]


@kernel
def _rank(values: Floats, splits: Floats, ranks: Array) -> None:
    """A binary search for all values in step, which leaves no branch to mispredict."""
    ranks[: len(values)] = 0
    width = 1
    while width < len(splits):
        level = splits[width:]
        for at in range(len(values)):
            ranks[at] = 2 * ranks[at] + (values[at] > level[ranks[at]])
        width *= 2
