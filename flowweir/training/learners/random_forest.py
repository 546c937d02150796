"""scikit-learn's random forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from flowweir.model.predictors import Forest
from flowweir.training.learners.trees import Tree, forest_of

SETTINGS = {"n_estimators": 100}


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    return RandomForestClassifier(**{"random_state": seed, **settings})


def freeze(classifier: Any) -> Forest:
    trees = [_tree(estimator.tree_) for estimator in classifier.estimators_]
    return forest_of(trees, np.zeros(classifier.n_classes_), single_precision=True, votes=True)


def _tree(tree: Any) -> Tree:
    arrays = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
    left, right, feature, split = (array.tolist() for array in arrays)
    return Tree(left, right, feature, split, tree.value[:, 0])
