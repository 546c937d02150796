"""The five base learners under a logistic regression that is fitted on their out-of-fold predictions."""

from collections.abc import Mapping
from typing import Any

from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import StratifiedKFold

from flowweir.model.predictors import Stack
from flowweir.training.learners import BASE_LEARNERS, candidates, learner, logistic
from flowweir.training.learners.partial import PresentClasses

SETTINGS = {"folds": 5}


def classifier(seed: int, settings: Mapping[str, Any]) -> Any:
    members = [(name, PresentClasses(candidates(name, seed)[0][1])) for name in BASE_LEARNERS]
    folds = StratifiedKFold(settings["folds"], shuffle=True, random_state=seed)
    return StackingClassifier(members, meta_learner(seed), cv=folds)


def meta_learner(seed: int) -> Any:
    return logistic.classifier(seed, logistic.SETTINGS)


def freeze(classifier: Any) -> Stack:
    members = [
        learner(name).freeze(member.estimator_) for name, member in classifier.named_estimators_.items()
    ]
    return Stack(members, logistic.freeze(classifier.final_estimator_))
