"""The stacking study, from its sources to its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from flowweir.errors import FlowweirError
from flowweir.training.studies.catalogue import dataset_settings
from flowweir.training.studies.estimators import recipes
from flowweir.training.studies.report.output import Report
from flowweir.training.studies.settings import StudySettings
from flowweir.training.studies.sources import read_source
from flowweir.training.studies.stacking import leakage, metrics, tables
from flowweir.training.studies.stacking.bundles import export_models
from flowweir.training.studies.stacking.experiments import KEYS, Experiment, Finished, experiments
from flowweir.training.studies.workspace import Workspace

_SUMMARY = (
    "The protocol of Samant and Deshmukh, A Multi-Tiered Stacking Ensemble for Network Intrusion Detection "
    "and Alert Correlation. The authors publish no results yet. The primary split is each data set's own "
    "boundary; the random split is a baseline, and no evidence that a model generalises."
)


def run(paths: Mapping[str, Sequence[Path]], settings: StudySettings, workspace: Workspace) -> Report:
    own, warn = settings.stacking, workspace.warn
    learners = recipes(own.learners, settings)
    sources = [read_source(n, p, dataset_settings(n, "stacking", settings), warn) for n, p in paths.items()]
    planned = [experiment for source in sources for experiment in experiments(source, learners, own, warn)]
    if not planned:
        raise FlowweirError("these data sets support none of the tasks that the settings ask for")
    workspace.run([job for experiment in planned for job in experiment.fold_jobs()])
    workspace.run([experiment.final_job(workspace) for experiment in planned])

    # Models of the primary split are exported, or those of the baseline where there is no other.
    exported = {experiment.source.name: experiment.split for experiment in planned}
    exported |= {experiment.source.name: "primary" for experiment in planned if experiment.split == "primary"}
    figures, families, chosen, bundles = [], [], [], list[Path]()
    for done, experiment in enumerate(planned, 1):
        for job in experiment.fold_jobs():
            workspace.result(job)  # For its time and warnings.
        finished: Finished = workspace.result(experiment.final_job(workspace))
        saved = workspace.save_predictions(experiment.name, experiment.predictions(finished))
        figures += [(*experiment.keys.values(), *figure) for figure in metrics.measure(saved)]
        if exported[experiment.source.name] == experiment.split:
            families.append(metrics.by_family(saved).select(*_keys(experiment), pl.all()))
            chosen.append(experiment.keys | {"features": _selected(finished)})
            bundles += export_models(experiment, finished, workspace)
        workspace.on_progress(done, len(planned), f"{' '.join(experiment.keys.values())}, tables and bundles")

    results = pl.DataFrame(figures, [*KEYS, "model", "metric", "value"], orient="row")
    coverage = pl.DataFrame([experiment.keys | {"coverage": _coverage(experiment)} for experiment in planned])
    splits = {(e.source.name, e.split, e.variant): e for e in planned}.values()
    parts = [
        *tables.scores(results, pl.concat(families)),
        *tables.leakage(
            pl.DataFrame([row for source in sources for row in leakage.repeats(source)]),
            pl.DataFrame([leakage.split_facts(experiment) for experiment in splits]),
            pl.concat(leakage.telling_columns(source, own) for source in sources),
        ),
        tables.selected(pl.DataFrame(chosen)),
    ]
    return Report("stacking", _SUMMARY, sources, results, tables.headline(results, coverage), parts, bundles)


def _keys(experiment: Experiment) -> list[pl.Expr]:
    return [pl.lit(value).alias(key) for key, value in experiment.keys.items()]


def _coverage(experiment: Experiment) -> str:
    return experiment.source.coverage + (", training rows capped" if experiment.rows.is_capped else "")


def _selected(finished: Finished) -> str:
    encoder, selector = (step for _, step in finished.ensemble.preparation.steps)
    order, kept = np.argsort(-selector.estimator_.feature_importances_, kind="stable"), selector.get_support()
    return ", ".join(encoder.features_[at].split(".", 1)[-1] for at in order if kept[at])
