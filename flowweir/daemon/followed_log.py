"""One growing log, known by its first record and not by its name, so that it can be found after rotation."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.errors import FlowweirError
from flowweir.flows import json_records
from flowweir.flows.layout import ReadOptions
from flowweir.flows.lines import MAX_LINE_CHARACTERS
from flowweir.flows.text import MAX_TITLE_LINES, find_opening, why_unknown
from flowweir.flows.times import TimeReader

HEAD_BYTES = 1 << 20
_BOM = b"\xef\xbb\xbf"

Inode = tuple[int, int]


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


@dataclass(frozen=True)
class Head:
    """A log up to the end of its first record."""

    size: int
    digest: str
    start: int  # Where the records begin.
    header: str | None  # None for JSON.

    def is_in(self, descriptor: int) -> bool:
        return sha256(os.pread(descriptor, self.size, 0)).hexdigest() == self.digest


def read_head(descriptor: int, options: ReadOptions, in_folder: bool) -> Head | None:
    """None until the first record is whole. Raises the reason if the file cannot be followed."""
    content = os.pread(descriptor, HEAD_BYTES, 0)
    if b"\0" in content[:512]:
        raise FlowweirError("it is not plain UTF-8 text; read a compressed or binary file with scan")
    raw = content.split(b"\n", 2 * MAX_TITLE_LINES)[:-1]
    lines = [line.decode("utf-8-sig", "replace").rstrip("\r") for line in raw]
    if (found := find_opening(lines, options)) is None:
        if len(content) == HEAD_BYTES or any(line and not line.startswith("#") for line in lines):
            raise FlowweirError(why_unknown(lines, options))
        return None
    at, opening = found
    ends = [0, *accumulate(len(line) + 1 for line in raw)]
    if opening == "document":
        raise FlowweirError("it is one JSON document, not a record on each line")
    if opening == "json":
        first = json_records.decode([lines[at].encode()], options, TimeReader())
        if in_folder and [rejection.reason for rejection in first.rejected] == ["unknown_format"]:
            raise FlowweirError(first.rejected[0].detail)
        start, header = len(_BOM) * content.startswith(_BOM), None
    else:
        if opening.layout is None:
            raise FlowweirError("this log holds no flows or alerts")
        opening.layout.require_columns("it")
        is_row = opening.is_row(pl.col("line")) & (pl.col("line") != "")
        rows = pl.DataFrame({"line": lines[at:]}).select(is_row).to_series().arg_true()
        if rows.is_empty():
            return None
        start, header, at = ends[at + rows[0]], lines[at], at + rows[0]
    return Head(ends[at + 1], sha256(content[: ends[at + 1]]).hexdigest(), start, header)


@dataclass
class KnownLog:
    """What is kept of a log between runs."""

    serial: int
    partition: int
    path: str  # Its name when it was first seen.
    inode: int
    head: Head
    is_done: bool = False

    def find(self, least_size: int, taken: set[Inode]) -> int | None:
        """Open the file, or its copy, in the folder where it was."""
        for path in self._candidates(least_size, taken):
            try:
                descriptor = os.open(path, os.O_RDONLY)
            except OSError:
                continue
            if self.head.is_in(descriptor):
                return descriptor
            os.close(descriptor)
        return None

    def _candidates(self, least_size: int, taken: set[Inode]) -> Iterator[Path]:
        first = Path(self.path)
        ranked = []
        for path in {first, *first.parent.glob("*")}:
            try:
                status = path.stat()
            except OSError:
                continue
            if path.is_file() and status.st_size >= least_size and inode_of(status) not in taken:
                ranked.append((status.st_ino != self.inode, path != first, -status.st_size, path))
        return (path for *_, path in sorted(ranked))


def split_lines(content: bytes, position: int) -> tuple[list[bytes], Ints]:
    """The lines that are not blank, and the place in the file of each one's last character."""
    lines = content.split(b"\n")
    sizes = np.fromiter(map(len, lines), np.int64, len(lines))
    starts = position + np.cumsum(sizes + 1) - sizes - 1
    if b"\r" in content:
        lines = [line.rstrip(b"\r") for line in lines]
        sizes = np.fromiter(map(len, lines), np.int64, len(lines))
    return list(filter(None, lines)), (starts + sizes - 1)[sizes > 0]


class OpenLog:
    def __init__(self, known: KnownLog, descriptor: int, position: int) -> None:
        self.known = known
        self.descriptor = descriptor
        self.position = position
        self.status = os.fstat(descriptor)
        self.last_growth = time.monotonic()
        self.has_ended = False  # A last line without its line end then counts as whole.
        self._searched = position  # There is no line end between the position and here.

    @property
    def has_more(self) -> bool:
        return self.status.st_size > (self.position if self.has_ended else self._searched)

    def refresh(self) -> bool:
        """Whether this is still the same log."""
        before, self.status = self.status, os.fstat(self.descriptor)
        if (before.st_size, before.st_mtime_ns) == (self.status.st_size, self.status.st_mtime_ns):
            return True
        self.last_growth, self.has_ended = time.monotonic(), False
        return self.status.st_size >= self._searched and self.known.head.is_in(self.descriptor)

    def read(self, budget: int) -> tuple[list[bytes], Ints]:
        """Whole lines from about `budget` bytes."""
        content = os.pread(self.descriptor, budget, self.position)
        if len(content) == budget and b"\n" not in content:
            content = os.pread(self.descriptor, budget := MAX_LINE_CHARACTERS, self.position)
        if not self.known.head.is_in(self.descriptor):
            content = b""  # It was truncated just now, and these bytes are the next log's.
        whole = content.rfind(b"\n") + 1
        if not whole and (self.has_ended or len(content) == budget):
            whole = len(content)
        position, self.position = self.position, self.position + whole
        self._searched = self.position if self.has_ended else position + len(content)
        return split_lines(content[:whole], position)
