"""XGBoost at its default settings, frozen from its JSON model format."""

import math
from typing import Any

import numpy as np
import orjson
from xgboost import XGBClassifier

from flowweir.model.predictors import BoostedTrees

SETTINGS = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.3}


def candidates(seed: int) -> list[tuple[dict[str, Any], Any]]:
    return [(SETTINGS, XGBClassifier(**SETTINGS, random_state=seed))]


def freeze(classifier: Any) -> BoostedTrees:
    model = orjson.loads(classifier.get_booster().save_raw("json"))["learner"]
    roots, depths = [], []
    nodes: list[tuple[int, float, int, float]] = []
    for tree in model["gradient_booster"]["model"]["trees"]:
        root = len(nodes)
        queue = [(0, 0)]  # Breadth first, which puts siblings side by side.
        for node, depth in queue:
            number = tree["split_conditions"][node]  # A leaf keeps its value here.
            if tree["left_children"][node] < 0:
                nodes.append((0, math.nan, len(nodes), number))
            else:
                nodes.append((tree["split_indices"][node], number, root + len(queue), 0.0))
                queue += [(tree["left_children"][node], depth + 1), (tree["right_children"][node], depth + 1)]
        roots.append(root)
        depths.append(queue[-1][1])
    feature, split, left, value = zip(*nodes, strict=True)
    base = float(model["learner_model_param"]["base_score"].strip("[]"))
    return BoostedTrees(
        roots=np.array(roots, np.uint32),
        depths=np.array(depths, np.uint32),
        feature=np.array(feature, np.uint32),
        split=np.array(split, np.float32),
        left=np.array(left, np.uint32),
        value=np.array(value, np.float32),
        base_margin=math.log(base / (1 - base)),
    )
