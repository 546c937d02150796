from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from flowweir.model.predictors import Network, as_data, sweep
from flowweir.model.predictors.base import from_margins
from flowweir.training.learners.trees import Tree, forest_of

WIDTH = 3
ROWS = 2100  # Past two blocks of every kernel.


def random_forest(trees, splits, choices, columns=1):
    """Each tree splits a random leaf so many times, at one of so many whole numbers."""
    random = np.random.default_rng(splits)

    def tree(output):
        left, leaves = [-1], [0]
        for _ in range(splits):
            left[leaves.pop(random.integers(len(leaves)))] = len(left)
            leaves += [len(left), len(left) + 1]
            left += [-1, -1]
        feature, split = (random.integers(0, top, len(left)).tolist() for top in (WIDTH, choices))
        values = random.normal(size=(len(left), columns))
        return Tree(left, [child + 1 for child in left], feature, split, values, output)

    return forest_of([tree(at % 2) for at in range(trees)], np.ones(columns + 1), single_precision=False)


def walked(forest, rows):
    totals = np.tile(forest.base, (len(rows), 1))
    for row, total in zip(rows.tolist(), totals, strict=True):
        for node, output in zip(forest.roots, forest.outputs, strict=True):
            while not np.isnan(forest.split[node]):
                node = forest.left[node] + (row[forest.feature[node]] > forest.split[node])
            total[output : output + forest.values.shape[1]] += forest.values[forest.left[node]]
    return from_margins(totals)


def is_swept(forest):
    return sweep.plan(forest.roots, forest.feature, forest.split, forest.left, forest.values) is not None


def rows_up_to(top):
    """Many values equal a split, and some lie outside them all."""
    return np.random.default_rng(0).integers(-2, 2 * top + 2, (ROWS, WIDTH)) / 2


@pytest.mark.parametrize(
    ("trees", "splits", "choices", "columns", "expects_sweep"),
    [
        pytest.param(3, 0, 1, 1, True, id="leaves alone"),
        pytest.param(3, 1, 1, 1, True, id="stumps"),
        pytest.param(4, 30, 8, 3, True, id="a value for each class"),
        pytest.param(3, 127, 64, 1, True, id="the largest that is swept"),
        pytest.param(12, 100, 5000, 1, True, id="more splits than a byte can rank"),
        pytest.param(3, 128, 64, 3, False, id="the smallest that is walked"),
    ],
)
def test_a_forest_scores_as_a_plain_walk_in_any_batch(trees, splits, choices, columns, expects_sweep):
    forest, rows = random_forest(trees, splits, choices, columns), rows_up_to(choices)
    forest.check(WIDTH)
    stored, expected = as_data(forest).keys(), walked(forest, rows)
    assert is_swept(forest) == expects_sweep
    assert (forest.probabilities(rows) == expected).all()
    assert (np.vstack([forest.probabilities(part) for part in np.split(rows, [0, 1, 70])]) == expected).all()
    assert as_data(forest).keys() == stored


def test_trees_that_share_nodes_or_are_out_of_order_are_walked():
    forest, rows = random_forest(2, 9, 8), rows_up_to(8)
    crossing = forest.left.copy()
    crossing[0] = forest.left[forest.roots[1]]
    for odd in (replace(forest, roots=forest.roots[::-1].copy()), replace(forest, left=crossing)):
        odd.check(WIDTH)
        assert not is_swept(odd) and (odd.probabilities(rows) == walked(odd, rows)).all()


@pytest.mark.parametrize("sizes", [(3, 1), (8, 4), (19, 16, 9, 3)])
def test_a_network_scores_as_matrix_products_and_alike_in_any_batch(sizes):
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) for shape in pairwise(sizes)]
    network = Network(weights, [random.normal(size=size) for size in sizes[1:]])
    signal = rows = random.normal(size=(ROWS, sizes[0]))
    for layer, biases in zip(network.weights, network.biases, strict=True):
        margins = signal @ layer + biases
        signal = margins.clip(0)
    whole = network.probabilities(rows)
    assert whole == pytest.approx(from_margins(margins), abs=1e-12)
    assert (np.vstack([network.probabilities(part) for part in np.split(rows, [0, 1, 70])]) == whole).all()
