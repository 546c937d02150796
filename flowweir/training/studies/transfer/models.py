"""One fitted model of the transfer study, and its saved predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Array, Floats
from flowweir.model.features import COMMON
from flowweir.training.evaluation import evaluate
from flowweir.training.fit import freeze
from flowweir.training.selection import Choice, choose
from flowweir.training.splits import Split
from flowweir.training.studies.estimators import Recipe
from flowweir.training.studies.export import export
from flowweir.training.studies.jobs import Job
from flowweir.training.studies.transfer import resets
from flowweir.training.studies.transfer.domains import Domain
from flowweir.training.studies.workspace import Workspace

FROZEN, UNLABELLED = "frozen", "unlabelled"
ALWAYS = "always-attack"


@dataclass(frozen=True)
class Model:
    units: str
    features: str
    preprocessing: str
    recipe: Recipe
    domain: Domain
    seed: int

    @property
    def keys(self) -> dict[str, Any]:
        named = {"units": self.units, "features": self.features, "preprocessing": self.preprocessing}
        return named | {"learner": self.recipe.name, "source": self.domain.name, "seed": self.seed}

    @property
    def name(self) -> str:
        return "_".join(map(str, self.keys.values()))

    @property
    def is_transferred(self) -> bool:
        return (self.features, self.preprocessing) == ("common", "scaled") and self.domain.finds_attacks

    def job(self) -> Job:
        def arguments() -> tuple[Any, ...]:
            domain, columns = self.domain, self.domain.columns(self.units, self.features)
            rows = (domain.candidates(self.units), columns, domain.labels, domain.splits[self.seed])
            return *rows, self.recipe, self.seed, self.preprocessing == "scaled"

        source = self.domain.source
        title = (
            f"{source.name} {self.recipe.name} {self.preprocessing}, {self.features} {self.units} {self.seed}"
        )
        return Job(title, [source.files, source.settings, self.recipe], _fit, arguments)

    def predictions(self, choice: Choice, domains: Sequence[Domain]) -> pl.DataFrame:
        columns, parts = self.domain.columns(self.units, self.features), []
        for target in [d for d in domains if d.finds_attacks] if self.is_transferred else [self.domain]:
            for part in ("validation", "test") if self.is_transferred else ("test",):
                rows = getattr(target.splits[self.seed], part)
                scores = choice.pipeline.predict_proba(target.candidates(self.units)[np.ix_(rows, columns)])
                table = pl.DataFrame({"row": rows, "label": target.labels[rows], "score": scores[:, 1]})
                parts.append(table.with_columns(target=pl.lit(target.name), part=pl.lit(part)))
        return pl.concat(parts).with_columns(pl.col("score").cast(pl.Float64), threshold=choice.threshold)

    def measure(self, predictions: pl.DataFrame, target_labels: int) -> Iterator[dict[str, Any]]:
        parts = {
            key: (rows.get_column("label").to_numpy(), rows.get_column("score").to_numpy())
            for key, rows in predictions.partition_by("target", "part", as_dict=True).items()
        }
        frozen = predictions.item(0, "threshold")
        for target in (target for target, part in parts if part == "test"):
            thresholds = {FROZEN: frozen}
            if self.is_transferred:
                rate = float(np.mean(parts[self.domain.name, "validation"][1] >= frozen))
                labels, scores = parts[target, "validation"]
                thresholds[UNLABELLED] = resets.matching_alert_rate(scores, rate)
                thresholds[f"{target_labels}-labels"] = resets.from_few_labels(
                    labels, scores, target_labels, self.seed, frozen
                )
            for kind, threshold in thresholds.items():
                for metric, value in evaluate(*parts[target, "test"], threshold).items():
                    yield self.keys | {"threshold": kind, "target": target, "metric": metric, "value": value}

    def baseline(self, predictions: pl.DataFrame) -> Iterator[dict[str, Any]]:
        labels = predictions.filter(target=self.domain.name, part="test").get_column("label").to_numpy()
        keys = self.keys | {"learner": ALWAYS, "threshold": FROZEN, "target": self.domain.name}
        for metric, value in evaluate(labels, np.ones(len(labels)), 1.0).items():
            yield keys | {"metric": metric, "value": value}

    def export(self, choice: Choice, predictions: pl.DataFrame, workspace: Workspace) -> Path | None:
        name, source = f"{self.domain.name}_{self.recipe.name}", self.domain.source
        split = self.domain.splits[self.seed]
        scores = predictions.filter(target=source.name, part="test").get_column("score").to_numpy()
        provenance = {"study": "transfer", "seed": self.seed, "settings": choice.settings}
        provenance["training_rows"] = len(split.train)
        frozen = partial(freeze, choice, name, self.recipe.name, "common", COMMON)
        rows = (source.flows[split.train], source.flows[split.test])
        return export(frozen, name, source, rows, scores, provenance, workspace)


def _fit(
    candidates: Floats,
    columns: list[int],
    labels: Array,
    split: Split,
    recipe: Recipe,
    seed: int,
    scale: bool,
) -> Choice:
    return choose(candidates[:, columns], labels, split, recipe.candidates(seed), scale=scale)
