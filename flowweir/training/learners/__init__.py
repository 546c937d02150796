"""One module per learner: its `SETTINGS`, `classifier` to build it, and `freeze` once it is fitted."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol

from flowweir.errors import FlowweirError
from flowweir.model.predictors import Predictor

BASE_LEARNERS = ("xgboost", "lightgbm", "catboost", "random_forest", "mlp")
LEARNERS = (*BASE_LEARNERS, "logistic", "stack")


class Learner(Protocol):
    SETTINGS: Mapping[str, Any]

    def classifier(self, seed: int, settings: Mapping[str, Any]) -> Any:
        """An unfitted scikit-learn classifier."""

    def freeze(self, classifier: Any) -> Predictor: ...


def learner(name: str) -> Learner:
    if name not in LEARNERS:
        raise FlowweirError(f"unknown learner {name!r}; the learners are {', '.join(LEARNERS)}")
    return import_module(f"{__name__}.{name}")


def candidates(name: str, seed: int) -> list[tuple[dict[str, Any], Any]]:
    """Settings to choose among, each with its classifier. A learner's `GRID` lists what varies."""
    module = learner(name)
    choices = [{**module.SETTINGS, **point} for point in getattr(module, "GRID", [{}])]
    return [(settings, module.classifier(seed, settings)) for settings in choices]
