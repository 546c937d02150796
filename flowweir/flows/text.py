"""Text in any format: find out from its first lines what it is, then read it a chunk at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import IO, Literal

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows import delimited, json_records
from flowweir.flows.layout import ReadOptions
from flowweir.flows.lines import BLANK, Chunk, Lines, chunks, document_records, filled_lines
from flowweir.flows.packed import Packed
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
    head, starts = Chunk("", 1), list[re.Match[str]]()
    for part in parts:
        head = Chunk(head.text + part.text, head.first) if starts else part
        lines = (line for line in re.finditer(".+", head.text) if not re.match(BLANK, line[0]))
        starts = list(islice(lines, MAX_TITLE_LINES))
        if len(starts) == MAX_TITLE_LINES or (starts and len(head.text) > 1 << 20):
            break
    if not starts:
        raise UnknownFormat(f"{name} is empty")
    if (found := find_opening((line[0] for line in starts), options)) is None:
        raise UnknownFormat(f"{name}: unknown format, {why_unknown((line[0] for line in starts), options)}")
    at, opening = found
    if opening == "json":
        # Lines above the first whole record are rejected, since a log may start mid-line.
        return _json(filled_lines(chain([head], parts)), name, options)
    if opening == "document":
        lines_of_document = filled_lines(chain([head.part(starts[at].start())], parts))
        return _json(document_records(lines_of_document, name), name, options)
    if opening.layout:
        opening.layout.require_columns(name)
    below = starts[at].start() if opening.line is None else starts[at].end() + 1
    return _rows(chain([head.part(below)], parts), opening, name, options)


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
        batch = json_records.decode(Packed.of_texts(lines.get_column("line")), options, times)
        for rejection in batch.rejected:
            if rejection.reason == "missing_column":
                raise FlowweirError(f"{name}: {rejection.detail}")
        yield batch, lines.get_column("number")


def _rows(
    parts: Iterator[Chunk], header: delimited.Header, name: str, options: ReadOptions
) -> Iterator[Numbered]:
    times = TimeReader(options.timezone)
    for part in chain.from_iterable(map(_outer_comments_apart, parts)):
        if plain := delimited.decode_plain(part.text.encode(), header, times):
            yield plain[0], pl.int_range(part.first, part.first + plain[1], eager=True)
            continue
        lines = part.lines()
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


def _outer_comments_apart(part: Chunk) -> Iterator[Chunk]:
    """Zeek opens and closes a log with comments, and the rows between them can take the quick way."""
    text, start, end = part.text, 0, len(part.text)
    while text.startswith("#", start):
        start = text.index("\n", start) + 1
    while end > start and text.startswith("#", last := text.rfind("\n", 0, end - 1) + 1):
        end = last
    return (part.part(*bounds) for bounds in pairwise(sorted({0, start, end, len(text)})))
