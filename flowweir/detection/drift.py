"""The rolling two-sample KS statistic, against a bundle's references and the site's own baseline."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from flowweir.detection.baseline import Baseline, Blocks, Shift, measure_shift
from flowweir.flows.table import COUNTS, concat
from flowweir.model.bundle import Bundle
from flowweir.model.features import COMMON

_INPUTS = ("duration", *COUNTS, "proto", "dst_port", "state")
_MAX_PIECES = 32


@dataclass(frozen=True)
class Drift:
    by_feature: dict[str, float]

    @property
    def mean(self) -> float | None:
        """The transfer paper's shift score: the mean over the four common features."""
        common = [self.by_feature[name] for name in COMMON if name in self.by_feature]
        return sum(common) / len(common) if common else None


@dataclass(frozen=True)
class DriftReport:
    """Empty while there are too few flows."""

    references: dict[str, Drift] = field(default_factory=dict)
    site: dict[str, Shift] = field(default_factory=dict)

    @property
    def drifted(self) -> list[str]:
        """The features that have left the site's baseline, the furthest first."""
        over = {name: shift.ks - shift.limit for name, shift in self.site.items() if shift.ks > shift.limit}
        return sorted(over, key=over.__getitem__, reverse=True)


class DriftWindow:
    """The latest flows. Measuring waits until somebody asks, so the hot path only keeps a slice."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._pieces: list[pl.DataFrame] = []
        self.baseline = Baseline(size)

    def advance(self, flows: pl.DataFrame, bundle: Bundle) -> None:
        self._pieces.append(
            flows[[*_INPUTS, *(name for name in bundle.own_columns if name in flows.columns)]]
        )
        clocks = flows.get_column("clock").to_numpy()
        self.baseline.advance(lambda: concat(self._pieces), clocks)
        if len(self._pieces) > _MAX_PIECES or len(clocks) > self._size // 4:
            self._pieces = [self.flows().rechunk()]

    def flows(self) -> pl.DataFrame:
        return concat(self._pieces).tail(self._size) if self._pieces else pl.DataFrame()

    def clear(self) -> None:
        self._pieces = []
        self.baseline.new_epoch()

    def snapshot(self) -> dict[str, Any]:
        return {"flows": self.flows(), "baseline": self.baseline.snapshot()}

    def restore(self, state: dict[str, Any]) -> None:
        self._pieces = [state["flows"]] if state["flows"].height else []
        self.baseline.restore(state["baseline"])


def measure_drift(flows: pl.DataFrame, bundle: Bundle, min_flows: int) -> dict[str, Drift]:
    """Drift against each of the bundle's references."""
    return report_drift(flows, Blocks(), bundle, min_flows).references


def report_drift(flows: pl.DataFrame, blocks: Blocks, bundle: Bundle, min_flows: int) -> DriftReport:
    if flows.height < min_flows:
        return DriftReport()
    samples = bundle.samples(flows)
    references = {
        name: Drift({feature: references[feature].ks(values) for feature, values in samples.items()})
        for name, references in bundle.references.items()
    }
    return DriftReport(references, measure_shift(samples, blocks, bundle))
