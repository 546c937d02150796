"""The account of a reading: every record is a flow, half of one, an alert, skipped or rejected."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.table import Rejection, count_alerts

SAMPLING_WARNING = "their counts are estimates, so the model's scores are not reliable on them"
_MAX_NAMED = 5


@dataclass
class Tally:
    """`on_rejection` gets each dead letter."""

    on_rejection: Callable[[dict[str, Any]], object] = lambda letter: None
    flows: int = 0
    alerts: int = 0  # Other sensors' alerts, which are rows of the table but not flows.
    stitched: int = 0  # One-way records that joined the other direction's.
    crowded_out: int = 0  # One-way records whose wait for the other direction was cut short.
    sampled: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)  # Files in a folder that are in no known format.

    def count(self, rows: pl.DataFrame) -> None:
        alerts = count_alerts(rows)
        self.alerts += alerts
        self.flows += rows.height - alerts
        self.sampled += int(rows.get_column("sampled").sum())

    def reject(self, rejection: Rejection, place: str) -> None:
        self.rejected[rejection.reason] += 1
        self.examples.setdefault(rejection.reason, f"{place}: {rejection.detail}")

    def require_flows(self, paths: Sequence[Path]) -> None:
        if not self.flows and not self.alerts:
            other = f" ({self.skipped.total():,} records of other kinds)" if self.skipped else ""
            raise FlowweirError(
                "; ".join([f"no flows in {', '.join(map(str, paths))}{other}", *self.notes()])
            )

    def notes(self) -> list[str]:
        notes = [
            f"{count:,} rejected as {reason}, first at {self.examples[reason]}"
            for reason, count in self.rejected.most_common()
        ]
        if self.passed_over:
            more = len(self.passed_over) - _MAX_NAMED
            names = ", ".join(self.passed_over[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
            notes.append(f"passed over files in no known format: {names}")
        if self.crowded_out:
            notes.append(
                f"{self.crowded_out:,} one-way records were crowded out before their reply's time was up"
            )
        if self.sampled:
            notes.append(f"{self.sampled:,} flows come from sampled packets; {SAMPLING_WARNING}")
        return notes
