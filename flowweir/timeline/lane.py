"""The rows of one partition or file that wait for their turn."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.timeline.clock import NO_TIME, settle


def _no_times() -> Ints:
    return np.empty(0, np.int64)


def end_times(flows: pl.DataFrame) -> Ints:
    ends = flows.get_column("end")
    return (ends.cast(pl.Int64).fill_null(NO_TIME) if ends.has_nulls() else ends).to_numpy().view(np.int64)


@dataclass
class Lane:
    pieces: list[pl.DataFrame] = field(default_factory=list)
    height: int = 0
    # The clock at each decided row, and its end time if accepted. Later rows wait for witnesses.
    clocks: Ints = field(default_factory=_no_times)
    accepted: Ints = field(default_factory=_no_times)
    # End times not yet decided. Some may belong to rows that went ahead because the lane was at its end.
    undecided: Ints = field(default_factory=_no_times)
    clock: int = NO_TIME
    released_clock: int = NO_TIME

    @cached_property
    def _rising(self) -> int:
        """How many of `clocks` come before the clock first falls."""
        back = self.clocks[1:] < self.clocks[:-1]
        return int(back.argmax()) + 1 if back.any() else len(self.clocks)

    def saved(self) -> dict[str, Any]:
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def add(self, rows: pl.DataFrame) -> None:
        gone_ahead = len(self.undecided) - (self.height - len(self.clocks))
        self.pieces.append(rows)
        self.height += rows.height
        ends = np.concatenate([self.undecided, end_times(rows)])
        clocks, accepted = np.empty_like(ends), np.empty_like(ends)
        decided = settle(ends, self.clock, clocks, accepted)
        self.undecided = ends[decided:].copy()
        if decided:
            self.clock = int(clocks[decided - 1])
        self._append(clocks[gone_ahead:decided], accepted[gone_ahead:decided])

    def stop_waiting(self) -> None:
        """Let undecided rows go, without moving the clock."""
        if waiting := self.height - len(self.clocks):
            self._append(np.full(waiting, self.clock), np.full(waiting, NO_TIME))

    def before_rewind(self) -> int:
        """How many decided rows come before the clock next turns back."""
        if not len(self.clocks) or self.clocks[0] < self.released_clock:
            return 0
        return self._rising

    def take(self, count: int) -> tuple[list[pl.DataFrame], Ints, Ints]:
        taken, wanted = [], count
        while wanted:
            if (piece := self.pieces.pop(0)).height > wanted:
                self.pieces.insert(0, piece.slice(wanted))
                piece = piece.slice(0, wanted)
            taken.append(piece)
            wanted -= piece.height
        self._rising -= count
        clocks, self.clocks = self.clocks[:count], self.clocks[count:]
        if not self._rising:
            del self._rising
        accepted, self.accepted = self.accepted[:count], self.accepted[count:]
        self.height -= count
        self.released_clock = int(clocks[-1])
        return taken, clocks, accepted

    def _append(self, clocks: Ints, accepted: Ints) -> None:
        vars(self).pop("_rising", None)
        self.clocks = np.concatenate([self.clocks, clocks])
        self.accepted = np.concatenate([self.accepted, accepted])
