"""Figures from an experiment's saved predictions."""

from collections.abc import Iterator

import polars as pl
from sklearn.metrics import precision_recall_fscore_support

from flowweir.model.confusion import Confusion
from flowweir.training.classes import BENIGN, numbered
from flowweir.training.evaluation import ranking


def measure(predictions: pl.DataFrame) -> Iterator[tuple[str, str, float | None]]:
    """Macro averages are over the classes in the test rows. All unseen families are one class."""
    for (model,), rows in predictions.partition_by("model", as_dict=True).items():
        truth, predicted = rows.get_column("truth"), rows.get_column("predicted")
        order = tuple(sorted(truth.unique()))
        precision, recall, f1, _ = precision_recall_fscore_support(
            numbered(truth, order),
            numbered(predicted, order),
            labels=range(len(order)),
            average="macro",
            zero_division=0,
        )
        labels = (truth != BENIGN).to_numpy()
        confusion = Confusion.of(labels, (predicted != BENIGN).to_numpy())
        figures = {
            "accuracy": (truth == predicted).sum() / len(truth),
            "macro_precision": precision,
            "macro_recall": recall,
            "macro_f1": f1,
            "detection_rate": confusion.recall,
            "far": confusion.far,
            **ranking(labels, rows.get_column("score").to_numpy()),
        }
        yield from ((model, name, None if value is None else float(value)) for name, value in figures.items())


def by_family(predictions: pl.DataFrame) -> pl.DataFrame:
    """The share of each family's test rows that each model gets right."""
    return (
        predictions.group_by("family", "model", maintain_order=True)
        .agg(rows=pl.len(), recall=(pl.col("truth") == pl.col("predicted")).mean())
        .sort("rows", "family", descending=[True, False], maintain_order=True)
    )
