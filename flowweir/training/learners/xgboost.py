"""XGBoost at its default settings, frozen from its JSON model format."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from xgboost import XGBClassifier

from flowweir.model.predictors import BoostedTrees, Forest
from flowweir.training.learners.trees import Tree, forest_of

SETTINGS = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.3}


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    return XGBClassifier(**{"random_state": seed, **settings})


def freeze(classifier: Any) -> BoostedTrees | Forest:
    model = orjson.loads(classifier.get_booster().save_raw("json"))["learner"]
    booster = model["gradient_booster"]["model"]
    trees = [_tree(tree, output) for tree, output in zip(booster["trees"], booster["tree_info"], strict=True)]
    base = np.array(model["learner_model_param"]["base_score"].strip("[]").split(","), np.float64)
    if classifier.n_classes_ > 2:
        return forest_of(trees, np.resize(base, classifier.n_classes_), single_precision=True)
    margin = math.log(base[0] / (1 - base[0]))
    return _without_branches(forest_of(trees, base, single_precision=True), margin)


def _tree(tree: dict[str, Any], output: int) -> Tree:
    numbers = np.array(tree["split_conditions"], np.float32)  # A leaf keeps its value here.
    just_below = np.nextafter(numbers, -np.inf).tolist()  # XGBoost goes right at the split, too.
    return Tree(
        tree["left_children"],
        tree["right_children"],
        tree["split_indices"],
        just_below,
        numbers[:, None],
        output,
    )


def _without_branches(forest: Forest, base_margin: float) -> BoostedTrees:
    leaf, nodes = np.isnan(forest.split), np.arange(len(forest.left), dtype=np.uint32)
    depth, value = np.zeros_like(nodes), np.zeros(len(nodes), np.float32)
    for node in nodes[~leaf]:
        depth[forest.left[node] : forest.left[node] + 2] = depth[node] + 1
    value[leaf] = forest.values[forest.left[leaf], 0]
    return BoostedTrees(
        roots=forest.roots,
        depths=np.maximum.reduceat(depth, forest.roots),
        feature=forest.feature,
        split=np.nextafter(forest.split.astype(np.float32), np.inf),
        left=np.where(leaf, nodes, forest.left),
        value=value,
        base_margin=base_margin,
    )
