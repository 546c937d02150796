"""Deduplicate, split, and prove that no test row is a training row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowweir.arrays import Array, Ints
from flowweir.errors import FlowweirError
from flowweir.flows.table import own_columns
from flowweir.model.features import FLOW, feature_matrix
from flowweir.training.classes import MULTICLASS
from flowweir.training.columns import present
from flowweir.training.splits import MIN_ROWS_PER_CLASS
from flowweir.training.studies.mapped_csv import NAMESPACE
from flowweir.training.studies.settings import Boundary, StackingSettings
from flowweir.training.studies.sources import Source, matches
from flowweir.training.studies.stacking import boundaries

PRESENT, CONTROLLED = "artifact-present", "artifact-controlled"


class Leak(FlowweirError):
    pass


class UnusableBoundary(FlowweirError):
    pass


@dataclass(frozen=True)
class Partition:
    boundary: Boundary
    columns: tuple[str, ...]
    training: pl.DataFrame
    test: pl.DataFrame
    folds: list[Ints]
    duplicates: int
    removed_from_training: int | None  # Test rows that the published training file held too.
    is_capped: bool


def variants(source: Source) -> dict[str, tuple[str, ...]]:
    """Feature columns. Readers never offer addresses, times, source ports or sequence numbers."""
    own = own_columns(source.flows)
    is_whole_format = own and not own[0].startswith(f"{NAMESPACE}.")
    offered = own if is_whole_format else [*present(source.flows, FLOW), *own]

    def without(names: Sequence[str], pattern: str | None) -> tuple[str, ...]:
        return tuple(name for name in names if not matches(pattern, name.rpartition(".")[2]))

    kept = without(offered, source.settings.drop)
    if not (controlled := without(kept, source.settings.artifacts)):
        raise FlowweirError(f"{source.name} has no feature columns left")
    return {PRESENT: kept} | ({CONTROLLED: controlled} if controlled != kept else {})


def row_hashes(flows: pl.DataFrame, columns: Sequence[str], target: pl.Expr | None = MULTICLASS) -> Array:
    values = [
        flows.get_column(name) if "." in name else pl.Series(name, feature_matrix(flows, [name])[:, 0])
        for name in columns
    ]
    labels = [] if target is None else [flows.select(target).to_series()]
    return pl.DataFrame([*values, *labels]).hash_rows().to_numpy()


def assert_disjoint(training: pl.DataFrame, test: pl.DataFrame, columns: Sequence[str]) -> None:
    if shared := int(np.isin(row_hashes(test, columns), row_hashes(training, columns)).sum()):
        raise Leak(f"the split leaks: {shared:,} test rows equal a training row in features and class")


def partition(
    source: Source, boundary: Boundary, columns: tuple[str, ...], settings: StackingSettings
) -> Partition:
    flows = boundaries.arranged(source, boundary)
    if isinstance(flows, str):
        raise UnusableBoundary(f"its {boundary} split needs {flows}")
    hashes = row_hashes(flows, columns)
    keep, overlap = pl.Series(hashes).is_first_distinct().to_numpy(), None
    if boundary == "official":  # The published test set stays whole, so that it can be compared.
        side = flows.get_column("side").to_numpy()
        keep, overlap = keep | side, int(np.isin(hashes[side], hashes[~side]).sum())
    distinct = flows.filter(keep)
    is_test = boundaries.held_out(distinct, boundary, settings)
    training, test = distinct.filter(~is_test), distinct.filter(is_test)
    is_capped = training.height > (settings.max_rows or training.height)
    if is_capped:
        order = np.argsort(boundaries.places_in_class(training, settings.seed), kind="stable")
        training = training[np.sort(order[: settings.max_rows])]
    attacks = int(training.get_column("label").sum())
    if min(attacks, training.height - attacks) < MIN_ROWS_PER_CLASS or test.is_empty():
        raise UnusableBoundary(
            f"its {boundary} split leaves {training.height - attacks:,} benign and {attacks:,} attack rows "
            f"to train on, and {test.height:,} rows to test"
        )
    if len(folds := boundaries.inner_folds(training, boundary, settings)) < 2:
        raise UnusableBoundary(f"its training rows cannot be cut into folds by {boundary}")
    assert_disjoint(training, test, columns)
    return Partition(boundary, columns, training, test, folds, int((~keep).sum()), overlap, is_capped)
