"""A learner by its name in the settings: a built-in one, or any scikit-learn classifier."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flowweir.errors import FlowweirError
from flowweir.training import learners
from flowweir.training.studies.settings import LearnerSettings, StudySettings

# Jobs run side by side, and one thread each gives the same numbers on any number of cores.
_ONE_THREAD = {"xgboost": {"n_jobs": 1}, "lightgbm": {"n_jobs": 1}, "catboost": {"thread_count": 1}}


@dataclass(frozen=True)
class Recipe:
    name: str
    estimator: str | None
    settings: dict[str, Any]

    def candidates(self, seed: int) -> list[tuple[dict[str, Any], Any]]:
        """A setting that is given replaces the learner's own, in every point of its grid."""
        if self.estimator:
            return [(self.settings, self._own_classifier(self.estimator, seed))]
        merged = [{**point, **self.settings} for point, _ in learners.candidates(self.name, seed)]
        points = [point for at, point in enumerate(merged) if point not in merged[:at]]
        build, threads = learners.learner(self.name).classifier, _ONE_THREAD.get(self.name, {})
        return [(point, build(seed, {**threads, **point})) for point in points]

    def classifier(self, seed: int) -> Any:
        """For studies that tune nothing: a grid's middle point."""
        candidates = self.candidates(seed)
        return candidates[len(candidates) // 2][1]

    def _own_classifier(self, path: str, seed: int) -> Any:
        classifier = pkgutil.resolve_name(path)(**self.settings)
        if "random_state" in classifier.get_params() and "random_state" not in self.settings:
            classifier.set_params(random_state=seed)
        return classifier


def recipes(names: Sequence[str], settings: StudySettings) -> list[Recipe]:
    """Each is built once here, so that a mistake shows before any data is read."""
    found = []
    for name in names:
        given = settings.learners.get(name, LearnerSettings())
        if name == "stack":
            raise FlowweirError("stack is no learner of a study's list; the stacking study builds it")
        found.append(Recipe(name, given.estimator, given.settings))
        try:
            gives_probabilities = hasattr(found[-1].classifier(0), "predict_proba")
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise FlowweirError(f"cannot build the learner {name}: {error}") from error
        if not gives_probabilities:
            raise FlowweirError(f"the learner {name} has no predict_proba, which the studies need")
    return found
