"""Text in any format: find out from its first lines what it is, then read it a chunk at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Literal

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows import delimited, json_records
from flowweir.flows.layout import ReadOptions
from flowweir.flows.lines import Lines, chunks, document_records
from flowweir.flows.table import Batch
from flowweir.flows.times import TimeReader

MAX_TITLE_LINES = 100

Numbered = tuple[Batch, pl.Series]  # A batch, and the line of each of its records.
Opening = delimited.Header | Literal["json", "document"]


class UnknownFormat(FlowweirError):
    pass


def find_opening(lines: Iterable[str], options: ReadOptions) -> tuple[int, Opening] | None:
    """The first line that is a header or starts JSON, and what it opens."""
    for at, line in zip(range(MAX_TITLE_LINES), lines, strict=False):
        if re.match(r"\s*(\[\s*($|\{)|\{\s*$)", line):
            return at, "document"
        if re.match(r'\s*\{\s*"', line):
            return at, "json"
        if header := delimited.read_header(line, options):
            return at, header
    return None


def read_text(stream: IO[str], name: str, options: ReadOptions, chunk: int) -> Iterator[Numbered]:
    parts = chunks(stream, chunk, name)
    if (head := next(parts, None)) is None:
        raise UnknownFormat(f"{name} is empty")
    while head.height < MAX_TITLE_LINES and (more := next(parts, None)) is not None:
        head = pl.concat([head, more])
        if head.estimated_size() > 1 << 20:
            break
    if (found := find_opening(head.get_column("line"), options)) is None:
        raise UnknownFormat(f"{name}: unknown format, {why_unknown(head.get_column('line'), options)}")
    at, opening = found
    if opening == "json":
        # Lines above the first whole record are rejected, since a log may start mid-line.
        return _json(chain([head], parts), name, options)
    parts = chain([head.slice(at)], parts)
    if opening == "document":
        return _json(document_records(parts, name), name, options)
    return _rows(parts, opening, name, options)


def why_unknown(lines: Iterable[str], options: ReadOptions) -> str:
    for _, line in zip(range(MAX_TITLE_LINES), lines, strict=False):
        if nearest := delimited.nearest_format(line, options):
            return nearest
        if re.match(r"#types\t|\d{9,10}\.\d{6}\tC\w+\t", line):
            return "it looks like a Zeek log that has lost its #fields header"
    return f"found no header or JSON record. Tried {options.tried}; for other columns, map them in the config"


def _json(parts: Iterator[Lines], name: str, options: ReadOptions) -> Iterator[Numbered]:
    times = TimeReader(options.timezone)
    for lines in parts:
        batch = json_records.decode(lines.get_column("line").cast(pl.Binary).to_list(), options, times)
        for rejection in batch.rejected:
            if rejection.reason == "missing_column":
                raise FlowweirError(f"{name}: {rejection.detail}")
        yield batch, lines.get_column("number")


def _rows(
    parts: Iterator[Lines], header: delimited.Header, name: str, options: ReadOptions
) -> Iterator[Numbered]:
    times = TimeReader(options.timezone)
    for lines in parts:
        # Logs joined end to end change their columns at each new header.
        changes = lines.get_column("line").str.contains(delimited.ZEEK_FIELDS).arg_true().to_list()
        for first, last in zip([0, *changes], [*changes, lines.height], strict=True):
            section = lines.slice(first, last - first)
            if first in changes and first < last:
                header = delimited.read_header(section.item(0, "line"), options) or header
            if header.layout:
                header.layout.require_columns(name)
            if not (section := section.filter(header.is_row(pl.col("line")))).is_empty():
                yield (
                    delimited.decode(section.get_column("line"), header, times),
                    section.get_column("number"),
                )
