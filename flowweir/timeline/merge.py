"""Merge lanes by (clock, lane, position), so that a backlog has one order however it arrives."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.flows.table import concat
from flowweir.timeline.clock import BEHIND, DISTANT, NO_TIME
from flowweir.timeline.lane import Lane, end_times


class Timeline:
    def __init__(self) -> None:
        self.lanes: dict[int, Lane] = {}
        self.clock = NO_TIME
        self.epoch = 0
        self.outliers = 0

    def add(self, lane: int, rows: pl.DataFrame) -> None:
        if rows.height:
            self._lane(lane).add(rows)

    def expect(self, lane: int, clock: int) -> None:
        """Note where a lane that has no rows yet will start, so that earlier rows need not wait for it."""
        self._lane(lane).clock = clock

    def held(self) -> dict[int, int]:
        """How many rows wait in each lane."""
        return {number: lane.height for number, lane in self.lanes.items() if lane.height}

    def awaited(self, unread: Collection[int]) -> list[int]:
        """The lanes whose unread records the merge waits for, the most urgent first."""
        lanes = [(self._lane(number), number) for number in unread]
        fronts = [(lane.clock, number) for lane, number in lanes if lane.before_rewind() == len(lane.clocks)]
        return [number for _, number in sorted(fronts)]

    def release(self, unread: Collection[int]) -> Iterator[pl.DataFrame]:
        """Rows whose turn has come, with `clock` and `epoch` columns. A table never spans two epochs.

        Lanes not in `unread` are at their end, and nothing waits for them.
        """
        for number, lane in self.lanes.items():
            if number not in unread:
                lane.stop_waiting()
        while True:
            for lane in self.lanes.values():
                # Another lane has already taken the clock back to where this one turns.
                if len(lane.clocks) and lane.released_clock > lane.clocks[0] >= self.clock - BEHIND:
                    lane.released_clock = NO_TIME
            awaited = self.awaited(unread)
            if ready := self._ready(awaited[0] if awaited else None):
                yield from self._merged([self.lanes[number].take(count) for number, count in ready.items()])
            elif not awaited and any(len(lane.clocks) for lane in self.lanes.values()):
                # Every lane with rows left turns back.
                self.clock = NO_TIME
                self.epoch += 1
            else:
                return

    def _ready(self, awaited: int | None) -> dict[int, int]:
        counts = {}
        for number, lane in sorted(self.lanes.items()):
            count = lane.before_rewind()
            if count and awaited is not None:
                side: Any = "right" if number <= awaited else "left"
                count = int(lane.clocks[:count].searchsorted(self.lanes[awaited].clock, side))
            if count:
                counts[number] = count
        return counts

    def _merged(self, parts: list[tuple[list[pl.DataFrame], Ints, Ints]]) -> Iterator[pl.DataFrame]:
        tables, lane_clocks, accepted_ends = zip(*parts, strict=True)
        rows, accepted = (
            concat([piece for pieces in tables for piece in pieces]),
            np.concatenate(accepted_ends),
        )
        if len(parts) > 1:
            order = np.argsort(np.concatenate(lane_clocks), kind="stable")
            rows, accepted = rows.rechunk()[order], accepted[order]
        running = np.maximum.accumulate(np.concatenate([[self.clock], accepted]))
        before, clocks = running[:-1], running[1:]
        ends = end_times(rows)
        self.outliers += int(
            ((np.abs(ends - clocks) > BEHIND) & (ends != NO_TIME) & (clocks != NO_TIME)).sum()
        )
        jumps = np.flatnonzero((clocks - before > DISTANT) & (before != NO_TIME)).tolist()
        for at, (first, last) in enumerate(zip([0, *jumps], [*jumps, len(clocks)], strict=True)):
            self.epoch += at > 0
            if first < last:
                self.clock = int(clocks[last - 1])
                stamps = [
                    pl.Series("clock", clocks[first:last]),
                    pl.Series("epoch", np.full(last - first, self.epoch)),
                ]
                yield rows.slice(first, last - first).hstack(stamps)

    def _lane(self, number: int) -> Lane:
        if number not in self.lanes:
            self.lanes[number] = Lane()
        return self.lanes[number]

    def snapshot(self) -> dict[str, Any]:
        lanes = {str(number): lane.saved() for number, lane in sorted(self.lanes.items())}
        return {"clock": self.clock, "epoch": self.epoch, "outliers": self.outliers, "lanes": lanes}

    def restore(self, state: dict[str, Any]) -> None:
        self.clock, self.epoch, self.outliers = state["clock"], state["epoch"], state["outliers"]
        self.lanes = {int(number): Lane(**lane) for number, lane in state["lanes"].items()}
