"""One module per learner. Each offers `candidates` to choose among, and `freeze` for the fitted one."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol

from flowweir.errors import FlowweirError
from flowweir.model.predictors import Predictor

LEARNERS = ("xgboost", "logistic")


class Learner(Protocol):
    def candidates(self, seed: int) -> Sequence[tuple[dict[str, Any], Any]]:
        """Settings, each with its unfitted scikit-learn classifier."""

    def freeze(self, classifier: Any) -> Predictor: ...


def learner(name: str) -> Learner:
    if name not in LEARNERS:
        raise FlowweirError(f"unknown learner {name!r}; the learners are {', '.join(LEARNERS)}")
    return import_module(f"{__name__}.{name}")
