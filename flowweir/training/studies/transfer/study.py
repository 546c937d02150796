"""The transfer study, from its sources to its report."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from flowweir.model.features import COMMON
from flowweir.training.selection import Choice
from flowweir.training.studies.catalogue import dataset_settings
from flowweir.training.studies.estimators import recipes
from flowweir.training.studies.jobs import Job
from flowweir.training.studies.report.output import Report
from flowweir.training.studies.report.tables import csv_text
from flowweir.training.studies.settings import StudySettings, TransferSettings
from flowweir.training.studies.transfer import audit, tables
from flowweir.training.studies.transfer.domains import Domain, read_domain
from flowweir.training.studies.transfer.models import FROZEN, Model
from flowweir.training.studies.transfer.results import KEYS, over_seeds, with_degradation
from flowweir.training.studies.workspace import Workspace

FEATURE_SETS = ("common", "dataset")
_SUMMARY = (
    "The protocol of Numerically Stabilized Regularized Learning for Intrusion Detection, sections 3.2 to "
    "3.12. Published units take each file's durations and bytes as written; harmonised units are seconds and "
    "IP bytes. The other learners, the reset thresholds and the domain AUC are our additions."
)


def run(paths: Mapping[str, Sequence[Path]], settings: StudySettings, workspace: Workspace) -> Report:
    own = settings.transfer
    learners = recipes(own.learners, settings)
    domains = [
        read_domain(name, given, dataset_settings(name, "transfer", settings), own.seeds, workspace.warn)
        for name, given in paths.items()
    ]
    data_tables = tables.data_tables(domains, own.units[0])
    grid = product(own.units, FEATURE_SETS, audit.PREPROCESSING, learners, domains, own.seeds)
    models = [Model(*point) for point in grid]
    audits = list(_audits(domains, own))
    workspace.run([*(model.job() for model in models), *(job for _, job in audits)])

    figures, choices, bundles = list[dict[str, Any]](), [], []
    for done, model in enumerate(models, 1):
        choice: Choice = workspace.result(model.job())
        saved = workspace.save_predictions(model.name, model.predictions(choice, domains))
        figures += model.measure(saved, own.target_labels)
        if (model.features, model.preprocessing, model.recipe) == ("common", "scaled", learners[0]):
            figures += model.baseline(saved)
        choices.append(model.keys | {"C": choice.settings.get("C"), "threshold": choice.threshold})
        if model.is_transferred and (model.units, model.seed) == ("harmonised", own.export_seed):
            workspace.save_pipeline(model.name, choice.pipeline)
            if not model.recipe.estimator and (path := model.export(choice, saved, workspace)):
                bundles.append(path)
        workspace.on_progress(done, len(models), "predictions and tables")
    if "harmonised" not in own.units or own.export_seed not in own.seeds:
        workspace.warn(f"no bundles, since they need harmonised units and the seed {own.export_seed}")
    for (keys, job), recipe in product(audits, learners):
        figures += [keys | {"learner": recipe.name} | row for row in workspace.result(job)]

    schema = {**dict.fromkeys(KEYS, pl.String()), "seed": pl.Int64(), "value": pl.Float64()}
    per_seed = with_degradation(pl.DataFrame(figures, schema))
    workspace.write("results_by_seed.csv", csv_text(per_seed))
    results = over_seeds(per_seed)
    compared = tables.with_published(results)
    chosen = pl.DataFrame(choices, infer_schema_length=None).with_columns(pl.col("seed").cast(pl.String))
    parts = [
        tables.against_paper(compared),
        *data_tables,
        *tables.in_domain(compared, chosen),
        *tables.across_domains(compared, [domain.name for domain in domains if domain.finds_attacks]),
    ]
    sources = [domain.source for domain in domains]
    return Report("transfer", _SUMMARY, sources, results, tables.headline(compared), parts, bundles)


def _audits(domains: Sequence[Domain], settings: TransferSettings) -> Iterator[tuple[dict[str, Any], Job]]:
    """Each job gives rows of figures, which the keys beside it complete."""
    targets = [domain for domain in domains if domain.finds_attacks]

    def conditioning(domain: Domain, units: str, seed: int, features: str) -> tuple[Any, ...]:
        return domain.candidates(units), domain.splits[seed].train, domain.columns(units, features)

    def shift(domain: Domain, units: str, seed: int) -> tuple[Any, ...]:
        tests = {t.name: t.candidates(units)[t.splits[seed].test, : len(COMMON)] for t in targets}
        return domain.candidates(units), domain.splits[seed].train, tests, settings.shift_rows, seed

    for units, domain, seed in product(settings.units, domains, settings.seeds):
        keys = {
            "units": units,
            "threshold": FROZEN,
            "source": domain.name,
            "target": domain.name,
            "seed": seed,
        }
        for features in FEATURE_SETS:
            title = f"{domain.name} conditioning, {features} {units} {seed}"
            arguments = partial(conditioning, domain, units, seed, features)
            identity: list[Any] = [domain.source.files, domain.source.settings]
            yield keys | {"features": features}, Job(title, identity, audit.conditioning, arguments)
        if domain.finds_attacks:
            identity = [settings.shift_rows, [(t.name, t.source.files, t.source.settings) for t in targets]]
            job = Job(
                f"{domain.name} shift, {units} {seed}",
                identity,
                audit.shifts,
                partial(shift, domain, units, seed),
            )
            yield keys | {"features": "common", "preprocessing": "scaled"}, job
