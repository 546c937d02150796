"""The rolling two-sample KS statistic against a bundle's references."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from flowweir.flows.table import concat
from flowweir.model.bundle import Bundle
from flowweir.model.features import COMMON, IS_EMPTY

_INPUTS = ("duration", "bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd", "proto", "dst_port", "state")
_MAX_PIECES = 32


@dataclass(frozen=True)
class Drift:
    by_feature: dict[str, float]

    @property
    def mean(self) -> float | None:
        """The transfer paper's shift score: the mean over the four common features."""
        common = [self.by_feature[name] for name in COMMON if name in self.by_feature]
        return sum(common) / len(common) if common else None


class DriftWindow:
    """The latest flows. Measuring waits until somebody asks, so the hot path only keeps a slice."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._pieces: list[pl.DataFrame] = []

    def advance(self, flows: pl.DataFrame, bundle: Bundle) -> None:
        flows = flows[[*_INPUTS, *(name for name in bundle.own_columns if name in flows.columns)]]
        flows = flows.filter(~IS_EMPTY) if bundle.ignores_empty_flows else flows
        self._pieces = [flows.tail(self._size)] if flows.height >= self._size else [*self._pieces, flows]
        if len(self._pieces) > _MAX_PIECES:
            self._pieces = [self.flows().rechunk()]

    def flows(self) -> pl.DataFrame:
        return concat(self._pieces).tail(self._size) if self._pieces else pl.DataFrame()

    def clear(self) -> None:
        self._pieces = []

    def snapshot(self) -> dict[str, Any]:
        return {"flows": self.flows()}

    def restore(self, state: dict[str, Any]) -> None:
        self._pieces = [state["flows"]] if state["flows"].height else []


def measure_drift(flows: pl.DataFrame, bundle: Bundle, min_flows: int) -> dict[str, Drift]:
    """Drift against each of the bundle's references, or nothing while there are too few flows."""
    if flows.height < min_flows:
        return {}
    samples = bundle.samples(flows)
    return {
        name: Drift({feature: references[feature].ks(values) for feature, values in samples.items()})
        for name, references in bundle.references.items()
    }
