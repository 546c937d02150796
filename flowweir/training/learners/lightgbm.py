"""LightGBM, frozen from its JSON dump."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier

from flowweir.model.predictors import Forest
from flowweir.training.learners.trees import Tree, forest_of

# XGBoost's penalty. With LightGBM's own, which is none, the leaves of a rare class can grow without bound.
SETTINGS = {"n_estimators": 100, "reg_lambda": 1.0}
_REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbose": -1}


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    return LGBMClassifier(**{"random_state": seed, **_REPEATABLE, **settings})


def freeze(classifier: Any) -> Forest:
    model = classifier.booster_.dump_model()
    outputs = model["num_tree_per_iteration"]
    trees = [_tree(tree["tree_structure"], at % outputs) for at, tree in enumerate(model["tree_info"])]
    return forest_of(trees, np.zeros(outputs), single_precision=False)


def _tree(root: dict[str, Any], output: int) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "left_child" in node else -1)
        nodes += [node[side] for side in ("left_child", "right_child") if side in node]
    return Tree(
        left,
        [child + 1 for child in left],
        [node.get("split_feature", 0) for node in nodes],
        [node.get("threshold", 0.0) for node in nodes],
        np.array([[node.get("leaf_value", 0.0)] for node in nodes]),
        output,
    )
