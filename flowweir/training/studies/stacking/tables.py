"""The stacking study's tables and plots."""

import polars as pl

from flowweir.training.studies.report.figures import Plot, bars, heatmap
from flowweir.training.studies.report.tables import Table
from flowweir.training.studies.stacking.ensemble import STACK
from flowweir.training.studies.stacking.experiments import KEYS
from flowweir.training.studies.stacking.partitions import PRESENT

_PLOTTED_FAMILIES = 12


def _wide(results: pl.DataFrame) -> pl.DataFrame:
    return results.pivot("metric", index=[*KEYS, "model"], values="value")


def headline(results: pl.DataFrame, coverage: pl.DataFrame) -> Table:
    is_stack, f1 = pl.col("model") == STACK, pl.col("macro_f1")
    compared = (
        _wide(results)
        .group_by(KEYS, maintain_order=True)
        .agg(
            pl.col("model").filter(~is_stack).get(f1.filter(~is_stack).arg_max()).alias("best base"),
            f1.filter(~is_stack).max().alias("its F1"),
            f1.filter(is_stack).first().alias("stack F1"),
            pl.col("far").filter(is_stack).first().alias("stack FAR"),
        )
    )
    return Table(
        "stack_against_best_base",
        "The stack against its best base learner",
        "Macro F1 on the test rows. The best base learner is picked on those same rows, which favours it.",
        coverage.join(compared, KEYS, maintain_order="left").with_columns(
            gain=pl.col("stack F1") - pl.col("its F1")
        ),
    )


def scores(results: pl.DataFrame, families: pl.DataFrame) -> list[Table | Plot]:
    wide = _wide(results)
    case = pl.concat_str("split", pl.col("variant").replace(PRESENT, None), separator=" ", ignore_nulls=True)
    commonest = pl.col("family").rle_id().over(KEYS) < _PLOTTED_FAMILIES
    return [
        Plot(
            "macro_f1",
            "Macro F1 by split",
            wide.with_columns(case=case),
            ["dataset", "task"],
            bars("case", "model", "macro_f1", "macro F1"),
            height=2.4,
        ),
        Table(
            "metrics",
            "Every model",
            "Each model answers with its likeliest class. A family that training never saw is a miss in the "
            "multiclass task. Detection rate, FAR, AUROC and AUPR are of attack against benign.",
            wide,
        ),
        Plot(
            "family_recall_plot",
            f"Recall of the {_PLOTTED_FAMILIES} commonest classes",
            families.filter(commonest, variant=PRESENT),
            ["dataset", "task", "split"],
            heatmap("family", "model", "recall"),
            height=3.3,
        ),
        Table(
            "family_recall",
            "Recall by family",
            "The share of a family's test rows called attack (binary) or named rightly (multiclass).",
            families.pivot("model", index=[*KEYS, "family", "rows"], values="recall"),
        ),
    ]


def leakage(repeats: pl.DataFrame, splits: pl.DataFrame, columns: pl.DataFrame) -> list[Table]:
    return [
        Table(
            "leakage_duplicates",
            "Leakage: duplicates and conflicts",
            "Whole rows include addresses, ports and times. Rows that differ only in their class are kept.",
            repeats,
        ),
        Table(
            "leakage_splits",
            "Leakage: splits and unseen families",
            "Both sides were hashed again, and no test row equals a training row in features and class. "
            "Rows that a published training file shares with its test file leave the training side. "
            "A family with 90% of its rows in one fold is hardly known to that fold's learners, which "
            "misleads the meta-learner.",
            splits,
        ),
        Table(
            "leakage_columns",
            "Leakage: single columns",
            "How well a small tree tells attack from benign with one column, on a random half of a sample. "
            "Each data set's best three are listed, and all that reach the setting giveaway.",
            columns,
        ),
    ]


def selected(features: pl.DataFrame) -> Table:
    return Table("selected_features", "Selected features", "By forest importance, highest first.", features)
