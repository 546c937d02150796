"""CatBoost, frozen from its JSON model format."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson
from catboost import CatBoostClassifier

from flowweir.model.predictors import Forest
from flowweir.training.learners.trees import Tree, forest_of

# Each split looks at a quarter of the features. With all, it is slower than the other learners together.
SETTINGS = {"iterations": 200, "border_count": 64, "rsm": 0.25}


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    quiet = {"logging_level": "Silent", "allow_writing_files": False}
    return CatBoostClassifier(**{"random_state": seed, "thread_count": -1, **quiet, **settings})


def freeze(classifier: Any) -> Forest:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        classifier.save_model(str(path), format="json")
        model = orjson.loads(path.read_bytes())
    scale, bias = model["scale_and_bias"]
    trees = [_tree(tree, scale) for tree in model["oblivious_trees"]]
    return forest_of(trees, np.array(bias, np.float64), single_precision=True)


def _tree(tree: dict[str, Any], scale: float) -> Tree:
    """Every node of a level asks the same question. The last split gives the leaf number's highest bit."""
    levels = (tree["splits"] or [])[::-1]
    inner = [split for depth, split in enumerate(levels) for _ in range(2**depth)]
    leaves = np.reshape(tree["leaf_values"], (len(inner) + 1, -1)) * scale
    left = [2 * node + 1 for node in range(len(inner))] + [-1] * len(leaves)
    return Tree(
        left,
        [child + 1 for child in left],
        [split["float_feature_index"] for split in inner],
        np.array([split["border"] for split in inner], np.float32).tolist(),
        np.pad(leaves, ((len(inner), 0), (0, 0))),
    )
