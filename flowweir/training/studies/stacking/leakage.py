"""How a data set could flatter a model: repeats, conflicts, unseen families and telling columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from flowweir.model.confusion import Confusion
from flowweir.model.features import feature_matrix
from flowweir.training.classes import BINARY, MULTICLASS
from flowweir.training.studies.settings import StackingSettings
from flowweir.training.studies.sources import Source
from flowweir.training.studies.stacking.experiments import Experiment
from flowweir.training.studies.stacking.partitions import PRESENT, Partition, row_hashes, variants

_CAPTURE_COLUMNS = ("start", "src_ip", "src_port", "dst_ip")
_PROBE_ROWS = 40_000
_PROBE_LEAVES = 32
_NEARLY_ALL = 0.9


def repeats(source: Source) -> Iterator[dict[str, Any]]:
    flows = source.flows
    whole = flows.drop("flow_id", "file").hash_rows().n_unique()
    for variant, columns in variants(source).items():
        rows = flows.select(MULTICLASS, features=pl.Series(row_hashes(flows, columns, None))).unique()
        yield {
            "dataset": source.name,
            "variant": variant,
            "coverage": source.coverage,
            "rows": flows.height,
            "classes": rows.get_column("class").n_unique(),
            "features": len(columns),
            "distinct whole rows": whole,
            "distinct in features and class": rows.height,
            "duplicates": flows.height - rows.height,
            "conflicting rows kept": int(rows.get_column("features").is_duplicated().sum()),
        }


def split_facts(experiment: Experiment) -> dict[str, Any]:
    rows = experiment.rows
    known = rows.training.select(MULTICLASS).to_series().unique().implode()
    unseen = rows.test.select(MULTICLASS).filter(~pl.col("class").is_in(known)).to_series()
    sides = (row_hashes(side, rows.columns, BINARY) for side in (rows.test, rows.training))
    return {
        **{key: value for key, value in experiment.keys.items() if key != "task"},
        "boundary": rows.boundary,
        "training rows": rows.training.height,
        "test rows": rows.test.height,
        "folds": len(rows.folds),
        "overlap of the published files": rows.removed_from_training,
        "test rows seen under another attack's name": int(np.isin(next(sides), next(sides)).sum()),
        "families nearly all in one fold": ", ".join(_in_one_fold(rows)),
        "unseen rows": len(unseen),
        "unseen families": ", ".join(sorted(unseen.unique())),
    }


def _in_one_fold(rows: Partition) -> list[str]:
    """That fold's learners hardly know the family, so the meta-learner is taught their mistakes."""
    names = rows.training.select(MULTICLASS).to_series()
    counts = pl.concat(names.gather(fold).value_counts() for fold in rows.folds)
    shares = counts.group_by("class").agg(share=pl.max("count") / pl.sum("count"))
    return sorted(shares.filter(pl.col("share") >= _NEARLY_ALL).get_column("class"))


def telling_columns(source: Source, settings: StackingSettings) -> pl.DataFrame:
    """Each column alone: a small tree is fitted on half of a sample and scored on the other half."""
    random = np.random.default_rng(settings.seed)
    places = random.permutation(source.flows.height)[:_PROBE_ROWS]
    sample = source.flows[places].with_columns(pl.Series("row order", places))
    labels, half = sample.get_column("label").to_numpy(), len(places) // 2
    features, found = variants(source)[PRESENT], []
    for name in (*features, *_CAPTURE_COLUMNS, "row order"):
        column = sample.get_column(name, default=None)
        values = pl.Series(feature_matrix(sample, [name])[:, 0]) if column is None else column
        if values.null_count() == len(values):
            continue
        ranks = values.rank("dense").fill_null(0).to_numpy()[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=_PROBE_LEAVES, class_weight="balanced", random_state=0)
        guessed = tree.fit(ranks[:half], labels[:half]).predict(ranks[half:])
        accuracy = Confusion.of(labels[half:], guessed).balanced_accuracy
        found.append((source.name, name, name in features, accuracy, accuracy >= settings.giveaway))
    names = ["dataset", "column", "is a feature", "balanced accuracy", "nearly gives the label away"]
    ranked = pl.DataFrame(found, names, orient="row").sort(names[3], descending=True, maintain_order=True)
    return ranked.filter(pl.col(names[4]) | (pl.int_range(pl.len()) < 3))
