"""The correlation study, from its sources to its report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.errors import FlowweirError
from flowweir.training.evaluation import evaluate
from flowweir.training.selection import Choice, choose
from flowweir.training.splits import Split
from flowweir.training.studies.catalogue import dataset_settings
from flowweir.training.studies.correlation import pairs
from flowweir.training.studies.estimators import Recipe, recipes
from flowweir.training.studies.jobs import Job
from flowweir.training.studies.report.figures import Plot, bars
from flowweir.training.studies.report.output import Report
from flowweir.training.studies.report.tables import Table
from flowweir.training.studies.settings import CorrelationSettings, StudySettings
from flowweir.training.studies.sources import Source, Warn, read_source
from flowweir.training.studies.workspace import Workspace

PARTS = ("training", "validation", "test")
RULES = {"address-and-window": pl.lit(1.0), "same-source": pl.col("same_src_ip")}
_VALIDATION_SHARE = 0.2  # Of the flows before the test rows.
_SUMMARY = (
    "Every flow is an alert here. Two are a candidate pair when they share an address within the window, "
    "and a true pair when they are of one episode: one attack family from one attacker, without a long gap. "
    "The stacking paper does not say how it derives pairs from labels, so this method is ours."
)


@dataclass(frozen=True)
class Paired:
    source: Source
    pairs: pl.DataFrame  # With their `part`.
    facts: list[dict[str, Any]]

    def job(self, recipe: Recipe, settings: CorrelationSettings) -> Job:
        def arguments() -> tuple[Any, ...]:
            split = Split(*(np.flatnonzero(self.pairs.get_column("part") == part) for part in PARTS))
            labels = self.pairs.get_column("label").to_numpy()
            return _matrix(self.pairs), labels, split, recipe.candidates(settings.seed)

        identity = [
            self.source.files,
            self.source.settings,
            recipe,
            settings.model_dump(exclude={"learners"}),
        ]
        return Job(f"{self.source.name} {recipe.name}, pairs", identity, choose, arguments)


def derive(source: Source, settings: CorrelationSettings, warn: Warn) -> Paired:
    """The flows are cut by time before they are paired, so no alert is in two parts."""
    usable = source.flows.drop_nulls(["start", "src_ip", "dst_ip"])
    if usable.is_empty():
        raise FlowweirError(f"{source.name} has no flows with a time and both addresses, which pairs need")
    if lacking := source.flows.height - usable.height:
        warn(f"{source.name}: {lacking:,} flows lack a time or an address and are left out")
    alerts = pairs.with_episodes(usable, settings.episode_gap)
    times = alerts.get_column("start").to_physical().to_numpy()
    shares = np.array([1 - _VALIDATION_SHARE, 1]) * (1 - settings.test_share)
    place = np.searchsorted(times[(shares * len(times)).astype(int)], times, "right")
    tables, facts = [], []
    for at, part in enumerate(PARTS):
        own = alerts.filter(place == at)
        table = pairs.pair_table(
            own, *pairs.candidate_pairs(own, settings.window, settings.links, settings.seed)
        )
        true = int(table.get_column("label").sum())
        if not 0 < true < table.height:
            raise FlowweirError(
                f"{source.name} needs true and false pairs in each part of its time, "
                f"but {true:,} of its {table.height:,} {part} pairs are true"
            )
        tables.append(table.with_columns(part=pl.lit(part)))
        counts = {"alerts": own.height, "episodes": own.get_column("episode").drop_nulls().n_unique()}
        counts |= {"candidate pairs": table.height, "true pairs": true}
        facts.append({"dataset": source.name, "coverage": source.coverage, "part": part, **counts})
    return Paired(source, pl.concat(tables), facts)


def run(paths: Mapping[str, Sequence[Path]], settings: StudySettings, workspace: Workspace) -> Report:
    own, warn = settings.correlation, workspace.warn
    learners = recipes(own.learners, settings)
    sources = [
        read_source(name, given, dataset_settings(name, "correlation", settings), warn, _alert_columns)
        for name, given in paths.items()
    ]
    paired = [derive(source, own, warn) for source in sources]
    workspace.run([origin.job(recipe, own) for origin, recipe in product(paired, learners)])
    figures = []
    for origin in paired:
        choices = {recipe.name: workspace.result(origin.job(recipe, own)) for recipe in learners}
        for target in paired:
            names = (origin.source.name, target.source.name)
            predicted = pl.concat(_predictions(choices, target.pairs.filter(part="test")))
            saved = workspace.save_predictions("_to_".join(names), predicted)
            for (model, threshold), rows in saved.partition_by("model", "threshold", as_dict=True).items():
                measured = evaluate(rows["label"].to_numpy(), rows["score"].to_numpy(), threshold)
                figures += [(*names, model, *figure) for figure in measured.items()]
    results = pl.DataFrame(figures, ["source", "target", "model", "metric", "value"], orient="row")
    return _report(results, paired)


def _alert_columns(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(pairs.ALERT_COLUMNS)


def _matrix(table: pl.DataFrame) -> Floats:
    return table.select(list(pairs.FEATURES)).to_numpy()


def _predictions(choices: Mapping[str, Choice], test: pl.DataFrame) -> Iterator[pl.DataFrame]:
    scored = {name: (rule, 0.5) for name, rule in RULES.items()}
    for name, choice in choices.items():
        scored[name] = (
            pl.lit(pl.Series(choice.pipeline.predict_proba(_matrix(test))[:, 1])),
            choice.threshold,
        )
    for name, (score, threshold) in scored.items():
        yield test.select(
            "earlier", "later", "label", model=pl.lit(name), score=score.cast(pl.Float64), threshold=threshold
        )


def _report(results: pl.DataFrame, paired: Sequence[Paired]) -> Report:
    headline = Table(
        "pair_metrics",
        "Rules and learned pair models",
        "On the target's test pairs. The address-and-window rule accepts every candidate, so its recall and "
        "FAR are 1 and its precision is the share of true pairs. The other rule also asks for one source.",
        results.pivot("metric", index=["source", "target", "model"], values="value"),
    )
    plotted = results.filter(pl.col("metric").is_in(["precision", "recall", "f1", "aupr"]))
    parts: list[Table | Plot] = [
        Plot(
            "pair_metrics_plot",
            "Rules and learned pair models",
            plotted.with_columns(case=pl.col("source") + " to " + pl.col("target")),
            ["case"],
            bars("metric", "model", "value", "on the test pairs"),
        ),
        Table(
            "pairs",
            "Derived pairs",
            "The parts follow each other in time. Each alert draws a few of its candidates at random.",
            pl.DataFrame([row for origin in paired for row in origin.facts]),
        ),
    ]
    return Report("correlation", _SUMMARY, [origin.source for origin in paired], results, headline, parts)
