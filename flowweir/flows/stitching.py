"""Stitch one-way records into two-way flows, with the same result however the stream is cut into batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from flowweir.flows import two_way
from flowweir.flows.table import ONE_WAY, SECOND, concat
from flowweir.flows.tally import Tally

# A record waits for the other direction until the clock or the stream has moved on this far.
WAIT = 60 * SECOND
MAX_WAIT_ROWS = 50_000

Ints = npt.NDArray[np.int64]


class Stitcher:
    """Tables have a `clock` column that never falls, in and out. Two-way rows pass without waiting."""

    def __init__(self) -> None:
        self.waiting = pl.DataFrame()
        self.pairs = 0
        self.crowded_out = 0
        self._position = 0
        self._clock = 0

    def add(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each flow comes out at the row that completes it, or just before the row that ends its wait."""
        if not rows.height or ("one_way" not in rows and not self.waiting.height):
            return rows
        first_new = self.waiting.height
        rows = rows.hstack([pl.Series("position", np.arange(rows.height) + self._position)])
        rows = concat([self.waiting, rows] if first_new else [rows]).rechunk()
        if "tcp_flags" not in rows:
            rows = rows.with_columns(tcp_flags=pl.lit(None, pl.Int64))
        clocks, positions, starts, ends = (_ints(rows, n) for n in ("clock", "position", "start", "end"))
        self._position, self._clock = int(positions[-1]) + 1, int(clocks[-1])

        deadlines = np.maximum(clocks, ends) + WAIT
        timed_out = np.searchsorted(clocks, deadlines, "right")
        expiry = np.minimum(timed_out, np.searchsorted(positions, positions + MAX_WAIT_ROWS, "right"))
        is_half = rows.get_column("one_way").is_not_null().to_numpy()
        partners = _partners(rows, is_half, starts, ends, expiry, first_new)
        seconds = np.flatnonzero(partners >= 0)
        is_lone = is_half & (partners < 0)
        is_lone[partners[seconds]] = False
        expired, whole = np.flatnonzero(is_lone & (expiry < rows.height)), np.flatnonzero(~is_half)
        self.waiting = rows.filter(is_lone & (expiry == rows.height))
        self.pairs += len(seconds)
        self.crowded_out += int((expiry < timed_out)[expired].sum())

        parts = [rows[whole]]
        parts += [two_way.joined(rows[partners[seconds]], rows[seconds])] if len(seconds) else []
        parts += [two_way.alone(rows[expired])] if len(expired) else []
        turns = np.concatenate([2 * whole + 1, 2 * seconds + 1, 2 * expiry[expired]])
        released = np.concatenate(
            [clocks[whole], clocks[seconds], np.minimum(deadlines[expired], clocks[expiry[expired]])]
        )
        flows = concat(parts).with_columns(clock=pl.Series(released))
        return flows.drop(*ONE_WAY, "position")[np.lexsort((released, turns))]

    def flush(self) -> pl.DataFrame:
        """Give up waiting."""
        if not self.waiting.height:
            return pl.DataFrame()
        flows, self.waiting = two_way.alone(self.waiting), pl.DataFrame()
        return flows.drop(*ONE_WAY, "position").with_columns(clock=pl.lit(self._clock, pl.Int64))

    def snapshot(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _ints(rows: pl.DataFrame, name: str) -> Ints:
    return rows.get_column(name).to_physical().fill_null(0).to_numpy(writable=True)


def _partners(
    rows: pl.DataFrame, is_half: npt.NDArray[np.bool_], starts: Ints, ends: Ints, expiry: Ints, first_new: int
) -> Ints:
    # Numba takes half a second to load, and most inputs never need it.
    from flowweir.flows.pairing import pair_up

    hashes = [
        rows.select(a=f"{a}_ip", p=f"{a}_port", b=f"{b}_ip", q=f"{b}_port", proto="proto").hash_rows()
        for a, b in (("src", "dst"), ("dst", "src"))
    ]
    own, wanted = np.unique(pl.concat(hashes).to_numpy(), return_inverse=True)[1].reshape(2, -1)
    return pair_up(np.where(is_half, own, -1), wanted, starts, ends, expiry, first_new, WAIT)


def stitch_file(tables: Iterator[pl.DataFrame], tally: Tally) -> Iterator[pl.DataFrame]:
    """A file's clock is the latest end among its one-way records so far."""
    stitcher, clock = Stitcher(), 0
    for rows in tables:
        if rows.height and ("one_way" in rows or stitcher.waiting.height):
            is_half = rows.get_column("one_way").is_not_null().to_numpy() if "one_way" in rows else False
            clocks = np.maximum.accumulate(np.maximum(_ints(rows, "end") * is_half, clock))
            clock, pairs, crowded_out = int(clocks[-1]), stitcher.pairs, stitcher.crowded_out
            rows = stitcher.add(rows.hstack([pl.Series("clock", clocks)])).drop("clock")
            tally.stitched += stitcher.pairs - pairs
            tally.crowded_out += stitcher.crowded_out - crowded_out
        yield rows
    if stitcher.waiting.height:
        yield stitcher.flush().drop("clock")
