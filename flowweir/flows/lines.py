"""A text stream as numbered lines, and a JSON document as one line for each record."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO

import numpy as np
import orjson
import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.delimited import SEPARATORS

MAX_LINE_CHARACTERS = 4 << 20
MAX_DOCUMENT_CHARACTERS = 256 << 20
BLANK = rf'^[\s"{SEPARATORS}]*$'
_DOCUMENT_ROWS = 50_000
_INDENTED_RECORD = re.compile(r"(?:\s*\[[ \t]*\n)?([ \t]*)\{[ \t]*\n\1[ \t]+\S")

Lines = pl.DataFrame  # `line` is the text and `number` its place in the file.


@dataclass(frozen=True)
class Chunk:
    """Whole lines, each with its line break."""

    text: str
    first: int  # The number of its first line.

    def part(self, start: int, end: int | None = None) -> "Chunk":
        return Chunk(self.text[start:end], self.first + self.text.count("\n", 0, start))

    def lines(self) -> Lines:
        """Blank lines are left out."""
        lines = pl.Series("line", [self.text]).str.split("\n").explode()
        numbered = lines.to_frame().with_columns(number=pl.int_range(self.first, self.first + len(lines)))
        return numbered.filter(~pl.col("line").str.contains(BLANK))


def chunks(stream: IO[str], size: int, name: str) -> Iterator[Chunk]:
    first = 1
    while text := stream.read(size):
        rest = stream.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS and first == 1 and text.lstrip().startswith("["):
            rest += stream.readline(MAX_DOCUMENT_CHARACTERS)
        text += rest if (rest or text).endswith("\n") else rest + "\n"
        after = first + np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))
        if len(rest) == MAX_LINE_CHARACTERS:
            raise FlowweirError(f"{name} line {after - 1} is longer than 4 MiB")
        yield Chunk(text, first)
        first = int(after)


def filled_lines(parts: Iterable[Chunk]) -> Iterator[Lines]:
    return (lines for part in parts if (lines := part.lines()).height)


def document_records(parts: Iterator[Lines], name: str) -> Iterator[Lines]:
    """The objects of a JSON array, or indented ones that follow each other."""
    head = next(parts)
    while head.height < 3 and (more := next(parts, None)) is not None:
        head = pl.concat([head, more])
    if opening := _INDENTED_RECORD.match("\n".join(head.get_column("line").head(3))):
        return _indented(chain([head], parts), opening[1] + "{", name)
    return _in_one_piece(chain([head], parts), name)


def _indented(parts: Iterator[Lines], opening: str, name: str) -> Iterator[Lines]:
    """The indentation shows where each record starts, so one at a time is in memory and may be broken."""
    held = None
    for lines in parts:
        lines = lines if held is None else pl.concat([held, lines])
        starts = (lines.get_column("line").str.strip_chars_end() == opening).arg_true()
        if starts.is_empty():
            continue
        held = lines.slice(starts[-1])
        if held.get_column("line").str.len_bytes().sum() > MAX_LINE_CHARACTERS:
            raise FlowweirError(f"{name}: the record at line {held.item(0, 'number')} is longer than 4 MiB")
        if len(starts) > 1:
            yield _joined(lines.slice(starts[0], starts[-1] - starts[0]), opening)
    if held is not None:
        yield _joined(held, opening)


def _joined(lines: Lines, opening: str) -> Lines:
    is_start = lines.get_column("line").str.strip_chars_end() == opening
    records = lines.get_column("line").set(is_start, "\n{").str.join("").str.split("\n").explode().slice(1)
    return pl.DataFrame([records.str.strip_chars_end(",][ \t"), lines.get_column("number").filter(is_start)])


def _in_one_piece(parts: Iterator[Lines], name: str) -> Iterator[Lines]:
    """These records are numbered by their place in the array."""
    texts, size = [], 0
    for lines in parts:
        texts.append(lines.get_column("line").str.join("\n").item())
        if (size := size + len(texts[-1])) > MAX_DOCUMENT_CHARACTERS:
            raise FlowweirError(f"{name} is over 256 MiB of JSON in one piece; write one record per line")
    text = "\n".join(texts).strip()
    try:
        records = orjson.loads(text if text[0] == "[" else "[" + re.sub(r"\}\s*\{(?=\n)", "},{", text) + "]")
        compact = pl.Series("line", [orjson.dumps(record).decode() for record in records], pl.String)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise FlowweirError(f"{name} is not valid JSON: {error}") from error
    yield from compact.to_frame().with_row_index("number", 1).iter_slices(_DOCUMENT_ROWS)
