"""A data set as the transfer study sees it: a few features in two unit modes, and a split per seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

from flowweir.arrays import Array, Floats
from flowweir.errors import FlowweirError
from flowweir.flows.format import folded
from flowweir.flows.formats.cicflowmeter import JAVA
from flowweir.flows.table import COUNTS
from flowweir.model.features import COMMON, feature_matrix
from flowweir.training.splits import Split, require_both_classes, stratified_split
from flowweir.training.studies.settings import DatasetSettings
from flowweir.training.studies.sources import Source, Warn, read_source

CANDIDATES = (*COMMON, "packets_fwd", "packets_bwd", "pps", "dst_port", "src_port")
_VALIDATION_SHARE = 0.15


def _cic(field: str) -> list[str]:
    return [f"{tool}.{name}" for tool in ("cic", "pycic") for name in JAVA.fields[field].spellings]


# The formats' own columns whose values the flow table changes.
_AS_WRITTEN = {
    "duration": [*_cic("duration"), "nf.flow_duration_milliseconds"],
    "bytes_fwd": [*_cic("fwd_length"), "doh.FlowBytesSent"],
    "bytes_bwd": [*_cic("bwd_length"), "doh.FlowBytesReceived"],
}


@dataclass(frozen=True)
class Domain:
    source: Source
    splits: dict[int, Split]
    is_official: bool
    _matrices: dict[str, Floats] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def labels(self) -> Array:
        return self.source.flows.get_column("label").to_numpy()

    @property
    def finds_attacks(self) -> bool:
        return self.source.settings.positive_family is None

    def candidates(self, units: str) -> Floats:
        """One column for each of CANDIDATES."""
        if units not in self._matrices:
            flows = self.source.flows
            if units == "published":
                flows = flows.with_columns(
                    pl.col(f"written_{name}").alias(name) for name in ("bytes_fwd", "bytes_bwd")
                )
            ports = flows.get_column("src_port").cast(pl.Float64).to_numpy()
            matrix = np.column_stack([feature_matrix(flows, CANDIDATES[:-1]), ports])
            if units == "published":  # Last, since rates are per second in both modes.
                matrix[:, CANDIDATES.index("duration")] = flows.get_column("written_duration").to_numpy()
            self._matrices[units] = matrix
        return self._matrices[units]

    def columns(self, units: str, features: str) -> list[int]:
        if features == "common":
            return list(range(len(COMMON)))
        exists = [not np.isnan(column).all() for column in self.candidates(units).T]
        return [at for at in range(len(CANDIDATES)) if at < len(COMMON) or exists[at]]

    def split_facts(self) -> Iterator[dict[str, Any]]:
        hashes = self.source.flows.get_column("hash")
        for seed, split in self.splits.items():
            parts = {"training": split.train, "validation": split.validation, "test": split.test}
            if shared := int((np.bincount(np.concatenate(list(parts.values()))) > 1).sum()):
                raise FlowweirError(f"{self.name}, seed {seed}: {shared:,} rows are in two partitions")
            earlier = hashes.gather(np.r_[split.train, split.validation]).implode()
            yield {
                "dataset": self.name,
                "seed": str(seed),
                "split": "official" if self.is_official else "70/15/15",
                **{name: len(rows) for name, rows in parts.items()},
                "rows in two partitions": shared,
                "overlap in content": int(hashes.gather(split.test).is_in(earlier).sum()),
            }


def read_domain(
    name: str, paths: Sequence[Path], settings: DatasetSettings, seeds: Sequence[int], warn: Warn
) -> Domain:
    source = read_source(name, paths, settings, warn, _narrow)
    labels = source.flows.get_column("label").to_numpy()
    is_test = source.official_test() if settings.split == "official" else None
    if is_test is None:
        if settings.split == "official":
            warn(f"{name}: its official split needs a training and a test file, so it is split 70/15/15")
        return Domain(source, {seed: stratified_split(labels, seed) for seed in seeds}, False)
    test, rest = np.flatnonzero(is_test), np.flatnonzero(~is_test)
    require_both_classes(labels[rest], f"the training file of {name} has")
    if not len(test):
        raise FlowweirError(f"the test file of {name} has no labelled flows")

    def official(seed: int) -> Split:
        parts = train_test_split(rest, test_size=_VALIDATION_SHARE, stratify=labels[rest], random_state=seed)
        return Split(parts[0], parts[1], test)

    return Domain(source, {seed: official(seed) for seed in seeds}, True)


def _narrow(flows: pl.DataFrame) -> pl.DataFrame:
    offered = {folded(name): name for name in flows.columns}

    def written(name: str) -> pl.Expr:
        column = next((offered[folded(own)] for own in _AS_WRITTEN[name] if folded(own) in offered), name)
        return pl.col(column).cast(pl.Float64).alias(f"written_{name}")

    kept = flows.select(
        "duration", *COUNTS, "proto", "src_port", "dst_port", "label", *map(written, _AS_WRITTEN)
    )
    return kept.with_columns(hash=flows.select(sorted(set(flows.columns) - {"flow_id"})).hash_rows())
