"""XGBoost at its default settings, frozen from its JSON model format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from xgboost import XGBClassifier

from flowweir.model.predictors import Forest
from flowweir.training.learners.trees import Tree, forest_of

SETTINGS = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.3}


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    return XGBClassifier(**{"random_state": seed, **settings})


def freeze(classifier: Any) -> Forest:
    model = orjson.loads(classifier.get_booster().save_raw("json"))["learner"]
    booster = model["gradient_booster"]["model"]
    trees = [_tree(tree, output) for tree, output in zip(booster["trees"], booster["tree_info"], strict=True)]
    base = np.array(model["learner_model_param"]["base_score"].strip("[]").split(","), np.float64)
    margins = (
        np.resize(base, classifier.n_classes_) if classifier.n_classes_ > 2 else np.log(base / (1 - base))
    )
    return forest_of(trees, margins, single_precision=True)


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
