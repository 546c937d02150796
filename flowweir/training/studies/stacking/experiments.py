"""One experiment is a data set, a variant, a split and a task. Its folds are separate jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Floats, Ints
from flowweir.errors import FlowweirError
from flowweir.model.predictors.base import attack_scores
from flowweir.model.thresholds import balanced_threshold
from flowweir.training.classes import BINARY, MULTICLASS, class_order, numbered
from flowweir.training.studies.estimators import Recipe
from flowweir.training.studies.jobs import Job
from flowweir.training.studies.settings import StackingSettings
from flowweir.training.studies.sources import Source, Warn
from flowweir.training.studies.stacking import ensemble
from flowweir.training.studies.stacking.ensemble import Design, Ensemble, Opinions
from flowweir.training.studies.stacking.partitions import Partition, UnusableBoundary, partition, variants
from flowweir.training.studies.workspace import Workspace

KEYS = ("dataset", "task", "split", "variant")
UNSEEN = "(unseen)"


@dataclass(frozen=True)
class Finished:
    ensemble: Ensemble
    thresholds: dict[str, float]  # Chosen on the out-of-fold predictions.
    test: Opinions


@dataclass(frozen=True)
class Experiment:
    source: Source
    task: str
    split: str
    variant: str
    rows: Partition
    recipes: Sequence[Recipe]
    settings: StackingSettings

    @property
    def keys(self) -> dict[str, str]:
        return dict(zip(KEYS, (self.source.name, self.task, self.split, self.variant), strict=True))

    @property
    def name(self) -> str:
        return "_".join(self.keys.values())

    def names(self, flows: pl.DataFrame) -> pl.Series:
        return flows.select(BINARY if self.task == "binary" else MULTICLASS).to_series()

    @cached_property
    def design(self) -> Design:
        return Design(
            self.rows.columns, class_order(self.names(self.rows.training)), self.recipes, self.settings
        )

    @cached_property
    def classes(self) -> Ints:
        return numbered(self.names(self.rows.training), self.design.classes)

    def fold_jobs(self) -> list[Job]:
        def arguments(held: Ints) -> tuple[Any, ...]:
            rest = np.setdiff1d(np.arange(len(self.classes)), held)
            return self.rows.training[rest], self.classes[rest], self.rows.training[held], self.design

        return [
            self._job(f"fold {number}", ensemble.predict_fold, partial(arguments, held))
            for number, held in enumerate(self.rows.folds, 1)
        ]

    def final_job(self, workspace: Workspace) -> Job:
        def arguments() -> tuple[Any, ...]:
            folds = [workspace.result(job) for job in self.fold_jobs()]
            opinions = ensemble.out_of_fold(self.rows.folds, folds)
            return self.rows.training, self.classes, opinions, self.rows.test, self.design

        return self._job("stack", finish, arguments)

    def predictions(self, finished: Finished) -> pl.DataFrame:
        """A family that training never saw becomes one that no model can predict."""
        names, classes = self.names(self.rows.test), pl.Series(self.design.classes)
        test = self.rows.test.select(
            "flow_id",
            MULTICLASS.alias("family"),
            truth=pl.when(names.is_in(classes.implode())).then(names).otherwise(pl.lit(UNSEEN)),
        )

        def of(model: str, probabilities: Floats) -> pl.DataFrame:
            predicted = classes.gather(probabilities.argmax(axis=1))
            scores = pl.Series(attack_scores(probabilities))
            return test.with_columns(model=pl.lit(model), predicted=predicted, score=scores)

        return pl.concat(of(model, probabilities) for model, probabilities in finished.test.items())

    def _job(self, step: str, work: Any, arguments: Any) -> Job:
        fitting = self.settings.model_dump(exclude={"tasks", "splits", "giveaway"})
        identity = [self.source.files, self.source.settings, self.rows.columns, self.recipes, fitting]
        return Job(f"{' '.join(self.keys.values())}, {step}", identity, work, arguments)


def finish(
    training: pl.DataFrame, classes: Ints, out_of_fold: Opinions, test: pl.DataFrame, design: Design
) -> Finished:
    meta = ensemble.fit_meta(out_of_fold, classes, design.settings.seed)
    fitted = replace(ensemble.fit_members(training, classes, design), meta=meta)
    thresholds = {
        model: balanced_threshold(classes > 0, attack_scores(probabilities))[0]
        for model, probabilities in ensemble.with_stack(out_of_fold, meta).items()
    }
    return Finished(fitted, thresholds, fitted.probabilities(test))


def experiments(
    source: Source, recipes: Sequence[Recipe], settings: StackingSettings, warn: Warn
) -> Iterator[Experiment]:
    """Both tasks get the same rows."""
    columns_by_variant = variants(source)
    if source.settings.artifacts and len(columns_by_variant) == 1:
        warn(f"{source.name}: these files have none of the artifact columns, so there is one variant")
    for variant, columns in columns_by_variant.items():
        for split in settings.splits:
            boundary = source.settings.split if split == "primary" else "random"
            try:
                if split == "primary" and boundary == "random":
                    raise UnusableBoundary(f"the config has no [datasets.{source.name}] with a split")
                rows = partition(source, boundary, columns, settings)
            except UnusableBoundary as error:
                if split == "random" or "random" not in settings.splits:
                    raise FlowweirError(f"{source.name}: {error}") from error
                warn(f"{source.name}: only the random baseline is run, since {error}")
                continue
            for task in settings.tasks:
                experiment = Experiment(source, task, split, variant, rows, recipes, settings)
                if task == "multiclass" and len(experiment.design.classes) < 3:
                    warn(f"{source.name}: no multiclass task, since its training rows have one attack family")
                    continue
                yield experiment
