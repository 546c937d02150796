"""Any library's trees, laid out as a Forest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowweir.arrays import Array, Floats
from flowweir.model.predictors import Forest


@dataclass(frozen=True)
class Tree:
    """Nodes by number, the root first. A row goes right when above `split`; a leaf's `left` is negative."""

    left: Sequence[int]
    right: Sequence[int]
    feature: Sequence[int]
    split: Sequence[float]
    values: Array  # One row per node.
    output: int = 0


def forest_of(trees: Sequence[Tree], base: Floats, single_precision: bool, votes: bool = False) -> Forest:
    roots, values, leaves = [], [], 0
    nodes: list[tuple[int, float, int]] = []
    for tree in trees:
        root, queue, ends = len(nodes), [0], list[int]()
        for node in queue:  # Breadth first, which puts siblings side by side.
            if tree.left[node] < 0:
                nodes.append((0, math.nan, leaves + len(ends)))
                ends.append(node)
            else:
                nodes.append((tree.feature[node], tree.split[node], root + len(queue)))
                queue += [tree.left[node], tree.right[node]]
        roots.append(root)
        values.append(tree.values[ends])
        leaves += len(ends)
    feature, split, left = zip(*nodes, strict=True)
    return Forest(
        roots=np.array(roots, np.uint32),
        outputs=np.array([tree.output for tree in trees], np.uint32),
        feature=np.array(feature, np.uint32),
        split=np.array(split, np.float64),
        left=np.array(left, np.uint32),
        values=np.concatenate(values, dtype=np.float64),
        base=base,
        single_precision=single_precision,
        votes=votes,
    )
