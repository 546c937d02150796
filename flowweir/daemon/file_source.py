"""Growing logs as a source: each is a partition, and each line is a message."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.config import Config
from flowweir.daemon.followed_log import KnownLog, split_lines
from flowweir.daemon.followed_logs import SERIAL, FollowedLogs
from flowweir.daemon.source import FILES, MAX_HELD_ROWS, Ranges, Read, Witness
from flowweir.flows import delimited, json_records
from flowweir.flows.layout import ReadOptions
from flowweir.flows.lines import MAX_LINE_CHARACTERS
from flowweir.flows.messages import Decoded
from flowweir.flows.table import Batch, Rejection
from flowweir.flows.times import TimeReader

_STEP_BYTES = 2 << 20
_LEAST_BYTES = 1 << 14
_PAUSE_SECONDS = 0.05
_LOOK_SECONDS = 0.25

Part = tuple[KnownLog, list[bytes], Ints]


@dataclass
class LinesRead(Read):
    logs: Mapping[int, KnownLog] = field(default_factory=dict)

    @staticmethod
    def joined(parts: Sequence[Part]) -> Read:
        if not parts:
            return Read()
        return LinesRead(
            [line for _, lines, _ in parts for line in lines],
            np.concatenate([np.full(len(lines), known.partition) for known, lines, _ in parts]),
            np.concatenate([known.serial * SERIAL + places for known, _, places in parts]),
            logs={known.serial: known for known, _, _ in parts},
        )

    def decode(self, options: ReadOptions) -> Decoded:
        firsts = np.flatnonzero(np.diff(self.offsets // SERIAL, prepend=-1)).tolist()
        batches = []
        for first, after in zip(firsts, [*firsts[1:], len(self.values)], strict=True):
            lines = self.values[first:after]
            batch = _decode(lines, self._log(first).head.header, options)
            batches.append(batch.renumbered(pl.int_range(first, after, dtype=pl.UInt32, eager=True)))
        rows = np.arange(len(self.values))
        return Decoded(Batch.join(batches), rows, np.zeros_like(rows))

    def place(self, topic: str, message: int, line: int) -> dict[str, Any]:
        last = int(self.offsets[message]) % SERIAL
        return {"file": self._log(message).path, "offset": last + 1 - len(self.values[message])}

    def _log(self, message: int) -> KnownLog:
        return self.logs[int(self.offsets[message]) // SERIAL]


def _decode(lines: Sequence[bytes], header_line: str | None, options: ReadOptions) -> Batch:
    # No reader state outlives a step, or a record's meaning would depend on its batch.
    times = TimeReader(options.timezone, in_order=False)
    if header_line is None:
        return json_records.decode(lines, options, times)
    text = pl.Series("line", [b"\n".join(lines).decode(errors="replace")]).str.split("\n").explode()
    header = delimited.read_header(header_line, options)
    if header is None or (header.layout and header.layout.lacking):
        # The log was taken up under another model or config.
        reason, why = "unknown_format", f"its header fits none of {options.tried}"
        if header and header.layout:
            reason, why = "missing_column", header.layout.refusal
        return Batch(rejected=[Rejection(row, reason, why, line) for row, line in enumerate(text)])
    rows = text.to_frame().select(header.is_row(pl.col("line"))).to_series().arg_true()
    return delimited.decode(text.gather(rows), header, times).renumbered(rows) if len(rows) else Batch()


class FileSource:
    def __init__(self, config: Config) -> None:
        self.topic = FILES
        self.name = ", ".join(map(str, config.follow))
        self.is_up = False
        self.deleted = self.failed_commits = self.lag = 0
        self._logs = FollowedLogs(config.follow, config.state, config.reading())
        self._paused: set[int] = set()
        self._last_look = 0.0
        self._line_bytes = 1.0

    def open(self, offsets: Mapping[int, int]) -> None:
        self._logs.resume(offsets)
        self._look()

    def has_another_at(self, witness: Witness, keep_waiting: Callable[[float], None]) -> bool:
        return False  # Each log is known by its own content.

    def rewind(self) -> dict[int, int]:
        return {}

    def close(self) -> None:
        self._logs.close()

    def _look(self) -> None:
        self._logs.look()
        self._last_look = time.monotonic()
        self.is_up = bool(self._logs.open) or any(path.exists() for path in self._logs.paths)

    def poll(self) -> Read:
        if not self.unread() - self._paused:
            time.sleep(_PAUSE_SECONDS)
        self._logs.refresh()
        if time.monotonic() - self._last_look > _LOOK_SECONDS:
            self._look()
        due = [self._logs.open[partition] for partition in sorted(self.unread() - self._paused)]
        budget = max(_LEAST_BYTES, _STEP_BYTES // max(1, len(due)))
        parts = [(current.known, *current.read(budget)) for current in due]
        for _, lines, places in parts:
            if len(lines) > 1:
                self._line_bytes = float(places[-1] - places[0]) / (len(lines) - 1)
        return LinesRead.joined(parts)

    def unread(self) -> set[int]:
        behind = {partition: current for partition, current in self._logs.open.items() if current.has_more}
        self.lag = round(sum(c.status.st_size - c.position for c in behind.values()) / self._line_bytes)
        return set(behind)

    def throttle(self, held: Mapping[int, int]) -> None:
        share = MAX_HELD_ROWS // max(1, len(self._logs.open))
        self._paused = {partition for partition, rows in held.items() if rows > share}

    def commit(self, offsets: Mapping[int, int]) -> None:
        """The store is the only record of how far a log is read."""

    def fetch(self, topic: str, ranges: Ranges, keep_waiting: Callable[[float], None]) -> Read:
        parts = []
        for known in self._logs.known.values() if topic == FILES else ():
            first, after = (at - known.serial * SERIAL for at in ranges.get(known.partition, (0, 0)))
            if after <= 0 or first >= SERIAL or (descriptor := known.find(0, set())) is None:
                continue
            try:
                # An offset is a line's last character, so the first line begins somewhere before it.
                begin = max(known.head.start, first - MAX_LINE_CHARACTERS)
                size = min(after, os.fstat(descriptor).st_size) - begin
                content = os.pread(descriptor, max(0, size), begin)
            finally:
                os.close(descriptor)
            skipped = content.rfind(b"\n", 0, max(0, first - begin)) + 1
            parts.append((known, *split_lines(content[skipped:], begin + skipped)))
        return LinesRead.joined(parts)
