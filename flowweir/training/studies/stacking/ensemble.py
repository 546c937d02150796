"""The base learners behind one shared preparation, and the stack over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from flowweir.arrays import Floats, Ints
from flowweir.model.predictors.stack import side_by_side
from flowweir.training.learners.partial import PresentClasses
from flowweir.training.learners.stack import meta_learner
from flowweir.training.studies.estimators import Recipe
from flowweir.training.studies.settings import StackingSettings
from flowweir.training.studies.stacking.steps import preparation

STACK = "stack"
Opinions = dict[str, Floats]  # Class probabilities by model.


@dataclass(frozen=True)
class Design:
    columns: tuple[str, ...]
    classes: tuple[str, ...]
    recipes: Sequence[Recipe]
    settings: StackingSettings


@dataclass(frozen=True)
class Ensemble:
    classes: tuple[str, ...]
    preparation: Pipeline  # Takes a flow table. Rebalancing is left out, since it only serves fitting.
    members: dict[str, PresentClasses]
    meta: Any = None

    def probabilities(self, flows: pl.DataFrame) -> Opinions:
        matrix = self.preparation.transform(flows)
        found = {
            name: member.over_classes(matrix, len(self.classes)) for name, member in self.members.items()
        }
        return found if self.meta is None else with_stack(found, self.meta)


def fit_members(flows: pl.DataFrame, classes: Ints, design: Design) -> Ensemble:
    """The learners' pipelines differ only in their last step, so the others are fitted once for all."""
    *transformers, (_, sampler) = preparation(design.columns, design.settings)
    shared = Pipeline(transformers)
    balanced = sampler.fit_resample(shared.fit_transform(flows, classes), classes)
    members = {
        recipe.name: PresentClasses(recipe.classifier(design.settings.seed)).fit(*balanced)
        for recipe in design.recipes
    }
    return Ensemble(design.classes, shared, members)


def predict_fold(training: pl.DataFrame, classes: Ints, held_out: pl.DataFrame, design: Design) -> Opinions:
    return fit_members(training, classes, design).probabilities(held_out)


def out_of_fold(folds: Sequence[Ints], predicted: Sequence[Opinions]) -> Opinions:
    """The folds' predictions, back in the order of the training rows."""
    order = np.argsort(np.concatenate(folds))
    return {name: np.concatenate([fold[name] for fold in predicted])[order] for name in predicted[0]}


def fit_meta(opinions: Opinions, classes: Ints, seed: int) -> Any:
    return meta_learner(seed).fit(side_by_side(opinions.values()), classes)


def with_stack(opinions: Mapping[str, Floats], meta: Any) -> Opinions:
    return {**opinions, STACK: meta.predict_proba(side_by_side(opinions.values()))}
