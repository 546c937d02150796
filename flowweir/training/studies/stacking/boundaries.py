"""Each data set's own boundary, for the test rows and again for the inner folds."""

from itertools import pairwise

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedGroupKFold

from flowweir.arrays import Flags, Floats, Ints
from flowweir.training.classes import MULTICLASS
from flowweir.training.splits import tolerating_rare_classes
from flowweir.training.studies.settings import DAYS, Boundary, StackingSettings
from flowweir.training.studies.sources import Source

_NEEDS = {
    "official": "a training and a test file",
    "day": "every flow's time, or a weekday in every file's name",
    "time": "every flow's time",
    "host": "every flow's source address",
}


def arranged(source: Source, boundary: Boundary) -> pl.DataFrame | str:
    """The flows in the order in which a duplicate's first copy is kept, or what the boundary lacks.

    `side` is true for a test row, where that is known before deduplication.
    """
    flows = source.flows
    is_timed = not flows.get_column("start").has_nulls()
    if boundary == "official" and (test := source.official_test()) is not None:
        return flows.with_columns(side=pl.Series(test)).sort("side", descending=True, maintain_order=True)
    if boundary == "day" and (day := _weekday(source, is_timed)) is not None:
        test_days = [DAYS.index(name) for name in source.settings.test_days]
        return flows.with_columns(side=day.is_in(test_days)).sort("side", "start", day, maintain_order=True)
    if boundary == "time" and is_timed:
        return flows.sort("start", maintain_order=True)
    if boundary == "random" or (boundary == "host" and not flows.get_column("src_ip").has_nulls()):
        return flows
    return _NEEDS[boundary]


def _weekday(source: Source, is_timed: bool) -> pl.Expr | None:
    if is_timed:
        return pl.col("start").dt.weekday() - 1
    named = [[at for at, day in enumerate(DAYS) if day in file["name"].lower()] for file in source.files]
    return pl.col("file").replace_strict(dict(enumerate(days[0] for days in named))) if all(named) else None


def held_out(flows: pl.DataFrame, boundary: Boundary, settings: StackingSettings) -> Flags:
    if boundary in ("official", "day"):
        return flows.get_column("side").to_numpy()
    if boundary == "time":
        clock = _clock(flows)
        return clock >= int(clock[int(len(clock) * (1 - settings.test_share))])
    if boundary == "random":
        return places_in_class(flows, settings.seed) >= 1 - settings.test_share
    labels = flows.get_column("label").to_numpy()

    def fitness(test: Flags) -> tuple[bool, float]:
        is_mixed = len(set(labels[test])) == len(set(labels[~test])) == 2
        return is_mixed, -abs(float(test.mean()) - settings.test_share)

    rows = np.arange(flows.height)
    return max((np.isin(rows, fold) for fold in _host_folds(flows, settings)), key=fitness)


def inner_folds(training: pl.DataFrame, boundary: Boundary, settings: StackingSettings) -> list[Ints]:
    """Each fold's held-out rows. Every training row is in exactly one."""
    if boundary == "host":
        return _host_folds(training, settings)
    if boundary in ("time", "day"):
        clock = _clock(training)
        edges = clock[np.arange(1, settings.folds) * len(clock) // settings.folds]
        cuts = [0, *np.searchsorted(clock, edges).tolist(), len(clock)]
        return [np.arange(first, last) for first, last in pairwise(cuts) if first < last]
    fold = (places_in_class(training, settings.seed) * settings.folds).astype(int)
    return [np.flatnonzero(fold == number) for number in np.unique(fold)]


def places_in_class(flows: pl.DataFrame, seed: int) -> Floats:
    """Each family's rows, shuffled and spread evenly over 0 to 1. Any range is then a stratified sample."""
    random = np.random.default_rng(seed)
    table = flows.select(MULTICLASS).with_columns(draw=pl.Series(random.permutation(flows.height)))
    return table.select(((pl.col("draw").rank() - 0.5) / pl.len()).over("class")).to_series().to_numpy()


def _clock(ordered: pl.DataFrame) -> Ints:
    """Rows of one instant stay on one side. Files without times are taken to be in order."""
    start = ordered.get_column("start")
    return np.arange(ordered.height) if start.has_nulls() else start.to_physical().to_numpy()


def _host_folds(flows: pl.DataFrame, settings: StackingSettings) -> list[Ints]:
    hosts, families = (
        flows.select(e.rank("dense")).to_series().to_numpy() for e in (pl.col("src_ip"), MULTICLASS)
    )
    count = min(settings.folds, int(hosts.max()), int(np.bincount(families).max()))
    if count < 2:
        return [np.arange(flows.height)]
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=settings.seed)
    with tolerating_rare_classes():
        return [held for _, held in splitter.split(hosts, families, hosts) if len(held)]
