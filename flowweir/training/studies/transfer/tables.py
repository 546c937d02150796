"""The transfer study's tables and plots."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from flowweir.model.features import COMMON
from flowweir.training.studies.catalogue import canonical
from flowweir.training.studies.report.figures import Plot, bars, heatmap
from flowweir.training.studies.report.tables import CI, PAPER, Table
from flowweir.training.studies.transfer.domains import CANDIDATES, Domain
from flowweir.training.studies.transfer.models import ALWAYS, FROZEN
from flowweir.training.studies.transfer.published import PUBLISHED
from flowweir.training.studies.transfer.results import SHIFT_SCORES, shift_against_retention

_EIGHT = ("f1", "far", "recall", "precision", "balanced_accuracy", "accuracy", "auroc", "aupr")
_HOME = pl.col("source") == pl.col("target")
_IS_MODEL = pl.col("learner") != ALWAYS
_BASELINE = "Always answering attack has a FAR of 1, and the F1 shown."


def with_published(results: pl.DataFrame) -> pl.DataFrame:
    """The paper's values go beside the logistic rows in published units, the mode that reproduces them."""
    usual = {name: canonical(name) for name in results.get_column("source").unique()}
    names = pl.col("source", "target").replace(usual)
    keys = PUBLISHED.columns[:-1]
    found = (
        results.with_columns(names).join(PUBLISHED, keys, "left", maintain_order="left").get_column("paper")
    )
    is_papers = (pl.col("learner") == "logistic") & (pl.col("threshold") == FROZEN)
    return results.with_columns(paper=pl.when(is_papers).then(found))


def _wide(
    rows: pl.DataFrame, index: Sequence[str], columns: Sequence[str], on: str = "metric"
) -> pl.DataFrame:
    paper = pl.when(pl.col("units") == "published").then("paper")
    cells = [
        values.filter(pl.col(on) == name).first().alias(name + end)
        for name in columns
        for end, values in (("", pl.col("mean")), (CI, pl.col("ci95")), (PAPER, paper))
    ]
    wide = rows.filter(pl.col(on).is_in(columns)).group_by(index, maintain_order=True).agg(cells)
    return wide.drop(c.name for c in wide if c.name.endswith(PAPER) and c.null_count() == len(c))


def _with_baseline(table: pl.DataFrame, results: pl.DataFrame, on: str) -> pl.DataFrame:
    always = results.filter(learner=ALWAYS, metric="f1").unique("target")
    named = always.select(pl.col("target").alias(on), pl.col("mean").alias(f"{ALWAYS} F1"))
    return table.join(named, on, "left", maintain_order="left")


def headline(results: pl.DataFrame) -> Table:
    rows = results.filter(_IS_MODEL, features="common", preprocessing="scaled", threshold=FROZEN)
    wide = _wide(rows, ["units", "learner", "source", "target"], ["f1", "far"])
    note = f"Common features, scaled, at the source's frozen threshold. {_BASELINE}"
    return Table("summary", "F1 and false-alarm rate", note, _with_baseline(wide, results, "target"))


def against_paper(results: pl.DataFrame) -> Table:
    index = ["source", "target", "features", "preprocessing", "metric", "paper"]
    rows = results.drop_nulls("paper")
    wide = _wide(rows, index, rows.get_column("units").unique(maintain_order=True).to_list(), on="units")
    note = "Every value in the paper's text, which is of the full data sets, beside ours in each unit mode."
    kept = wide.drop(f"published{PAPER}", strict=False)
    return Table("paper", "Against the paper", f"{note} {_BASELINE}", _with_baseline(kept, results, "target"))


def data_tables(domains: Sequence[Domain], units: str) -> list[Table]:
    summary = [
        {
            "dataset": d.name,
            "coverage": d.source.coverage,
            "rows": len(d.labels),
            "positive": (positive := int(d.labels.sum())),
            "positive share": positive / len(d.labels),
            "dataset features": ", ".join(CANDIDATES[at] for at in d.columns(units, "dataset")),
        }
        for d in domains
    ]
    missing = [(d.name, *np.isnan(d.candidates(units)).mean(axis=0).tolist()) for d in domains]
    return [
        Table(
            "datasets",
            "Data sets",
            "Positive means attack, or DoH in DoHBrw's layer 1.",
            pl.DataFrame(summary),
        ),
        Table(
            "availability",
            "Feature availability",
            f"The share of rows that lack each feature, in {units} units. At 1 the data set has none.",
            pl.DataFrame(missing, ["dataset", *CANDIDATES], orient="row"),
        ),
        Table(
            "splits",
            "Splits and their overlap",
            "The paper checks that no row is in two partitions. The overlap in content counts the test rows "
            "that equal a training or validation row in every column but an id; the protocol keeps them.",
            pl.DataFrame([row for domain in domains for row in domain.split_facts()]),
        ),
    ]


def in_domain(results: pl.DataFrame, choices: pl.DataFrame) -> list[Table | Plot]:
    home = results.filter(_HOME, threshold=FROZEN).rename({"source": "dataset"})
    numbers = home.filter(metric="condition_number", learner=home.item(0, "learner"))
    conditioning = _wide(numbers, ["units", "dataset", "features"], ["raw", "scaled"], on="preprocessing")
    index = ["units", "dataset", "features", "learner"]
    ablation = _wide(home.filter(_IS_MODEL), [*index, "preprocessing"], ["f1", "far", "balanced_accuracy"])
    return [
        Table(
            "conditioning",
            "Condition numbers",
            "Of the imputed training matrix, before and after scaling.",
            conditioning.with_columns(reduction=pl.col("raw") / pl.col("scaled")),
        ),
        Plot(
            "conditioning_plot",
            "Condition numbers, raw and scaled",
            numbers.with_columns(pl.col("mean").log10()),
            ["units", "features"],
            bars("dataset", "preprocessing", "mean", "log10 of the condition number", is_rate=False),
        ),
        Table(
            "in_domain",
            "In-domain results",
            "Scaled. Means over the seeds, with Student's 95% interval.",
            _wide(home.filter(preprocessing="scaled"), index, _EIGHT).sort(index[:2], maintain_order=True),
        ),
        Table(
            "ablation",
            "Scaling ablation",
            _BASELINE,
            _with_baseline(ablation.sort(index, maintain_order=True), results, "dataset"),
        ),
        Table("choices", "Chosen settings and thresholds", "On each seed's validation rows.", choices),
    ]


def across_domains(results: pl.DataFrame, names: Sequence[str]) -> list[Table | Plot]:
    """`names` are the data sets whose positive class is an attack."""
    rows = results.filter(pl.col("source").is_in(names), features="common", preprocessing="scaled")
    models = rows.filter(_IS_MODEL)
    if (moved := models.filter(~_HOME)).is_empty():
        return []
    index, parts = ["units", "learner", "threshold", "source"], list[Table | Plot]()
    always = rows.filter(~_IS_MODEL).with_columns(source=pl.lit("any"))
    for metric, title in (("f1", "F1"), ("far", "FAR")):
        matrix = pl.concat([models, always]).filter(metric=metric)
        prefixed = matrix.with_columns(target="to " + pl.col("target"))
        wide = _wide(prefixed, index, [f"to {name}" for name in names], on="target")
        note = "Common features, scaled. A threshold is frozen, or reset on the target's validation rows."
        parts += [
            Table(
                f"transfer_{metric}",
                f"Transfer matrix: {title}",
                note,
                wide.sort(index[:3], maintain_order=True),
            ),
            Plot(
                f"transfer_{metric}_plot",
                f"{title} from source to target",
                models.filter(metric=metric),
                index[:3],
                heatmap("source", "target", "mean"),
                across=3,
                height=2.2,
            ),
        ]
    degradation = _wide(
        moved, [*index, "target"], ["f1_retention", "far_delta", "balanced_accuracy", "auroc"]
    )
    shift = models.filter(learner=models.item(0, "learner"), threshold=FROZEN)
    by_feature = [f"{score}_{feature}" for score in ("ks", "wasserstein") for feature in COMMON]
    pair = ["units", "source", "target"]
    return [
        *parts,
        Table(
            "degradation",
            "Retention and FAR delta",
            f"Against the target's own model. Below an AUROC of 0.5 the ranking itself fails. {_BASELINE}",
            _with_baseline(degradation.sort(index[:3], maintain_order=True), results, "target"),
        ),
        Table(
            "shift",
            "Distribution shift",
            "From the source's training rows to the target's test rows. The paper's cross-dataset KS means "
            "run from 0.5411 to 0.6725. A domain AUC of 0.5 means that trees cannot tell the two apart.",
            _wide(shift, pair, SHIFT_SCORES),
        ),
        Plot(
            "shift_plot",
            "Distribution shift",
            shift.filter(pl.col("metric").is_in(["ks_mean", "domain_auc"])),
            ["units", "metric"],
            heatmap("source", "target", "mean"),
            height=2.2,
        ),
        Table(
            "shift_by_feature",
            "Shift by feature",
            "After the source's scaling.",
            _wide(shift, pair, by_feature),
        ),
        Table(
            "shift_correlation",
            "Shift against F1 retention",
            "Over the pairs of different data sets, which are too few for more than a hint.",
            shift_against_retention(models),
        ),
    ]
