"""The rows of one partition or file that wait for their turn."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.flows.table import concat
from flowweir.timeline.clock import NO_TIME, settle


def _no_times() -> Ints:
    return np.empty(0, np.int64)


def end_times(flows: pl.DataFrame) -> Ints:
    return flows.get_column("end").to_physical().fill_null(NO_TIME).to_numpy()


@dataclass
class Lane:
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    # The clock at each decided row, and its end time if accepted. Later rows wait for witnesses.
    clocks: Ints = field(default_factory=_no_times)
    accepted: Ints = field(default_factory=_no_times)
    # End times not yet decided. Some may belong to rows that went ahead because the lane was at its end.
    undecided: Ints = field(default_factory=_no_times)
    clock: int = NO_TIME
    released_clock: int = NO_TIME

    def add(self, rows: pl.DataFrame) -> None:
        gone_ahead = len(self.undecided) - (self.rows.height - len(self.clocks))
        self.rows = concat([self.rows, rows]) if self.rows.height else rows
        ends = np.concatenate([self.undecided, end_times(rows)])
        clocks, accepted = np.empty_like(ends), np.empty_like(ends)
        decided = settle(ends, self.clock, clocks, accepted)
        self.undecided = ends[decided:].copy()
        if decided:
            self.clock = int(clocks[decided - 1])
        self._append(clocks[gone_ahead:decided], accepted[gone_ahead:decided])

    def stop_waiting(self) -> None:
        """Let undecided rows go, without moving the clock."""
        if waiting := self.rows.height - len(self.clocks):
            self._append(np.full(waiting, self.clock), np.full(waiting, NO_TIME))

    def before_rewind(self) -> int:
        """How many decided rows come before the clock next turns back."""
        if not len(self.clocks) or self.clocks[0] < self.released_clock:
            return 0
        back = self.clocks[1:] < self.clocks[:-1]
        return int(back.argmax()) + 1 if back.any() else len(self.clocks)

    def take(self, count: int) -> tuple[pl.DataFrame, Ints, Ints]:
        taken = self.rows.slice(0, count), self.clocks[:count], self.accepted[:count]
        self.released_clock = int(self.clocks[count - 1])
        # An empty slice would keep its whole batch in memory.
        self.rows = self.rows.slice(count) if count < self.rows.height else pl.DataFrame()
        self.clocks, self.accepted = self.clocks[count:], self.accepted[count:]
        return taken

    def _append(self, clocks: Ints, accepted: Ints) -> None:
        self.clocks = np.concatenate([self.clocks, clocks])
        self.accepted = np.concatenate([self.accepted, accepted])
