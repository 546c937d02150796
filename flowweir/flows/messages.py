"""Kafka message values: one JSON record each, many lines of them, or an Arrow batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
import numpy.typing as npt
import orjson
import polars as pl

from flowweir.flows import ipc, json_records, typed
from flowweir.flows.layout import ReadOptions
from flowweir.flows.packed import Packed
from flowweir.flows.table import Batch, Rejection, json_lines
from flowweir.flows.times import TimeReader

Encoding = Literal["json", "arrow"]
_Part = tuple[Batch, list[int], list[int]]  # What some messages became, which they are, and their records.


@dataclass(frozen=True)
class Decoded:
    """A batch, and for each of its records the message and the line within it."""

    batch: Batch
    message: npt.NDArray[np.int64]
    line: npt.NDArray[np.int64]


def encode_messages(flows: pl.DataFrame, encoding: Encoding) -> list[bytes]:
    return list(ipc.pieces(flows)) if encoding == "arrow" else json_lines(flows).encode().splitlines()


def decode_messages(values: Sequence[bytes | None], options: ReadOptions) -> Decoded:
    # No reader state outlives a message, or a record's meaning would depend on its batch.
    times = TimeReader(options.timezone, in_order=False)
    if values and not ipc.is_batch(values[0] or b""):
        packed = Packed.of(values)
        breaks = np.count_nonzero(np.frombuffer(packed.text, np.uint8) == ord("\n"))
        if breaks < len(packed) and ipc.START[:1] not in packed.text:
            each = np.arange(len(packed))
            return Decoded(json_records.decode(packed, options, times), each, np.zeros_like(each))

    messages = [value or b"" for value in values]
    texts = {at: _records(value) for at, value in enumerate(messages) if not ipc.is_batch(value)}
    parts = list(
        _batches({at: value for at, value in enumerate(messages) if at not in texts}, options, times)
    )
    if texts or not parts:
        lines = [record for records in texts.values() for record in records]
        parts.append(
            (json_records.decode(lines, options, times), list(texts), list(map(len, texts.values())))
        )
    counts = np.zeros(len(messages), np.int64)
    for _, places, sizes in parts:
        counts[places] = sizes
    message = np.repeat(np.arange(len(messages)), counts)
    firsts = np.cumsum(counts) - counts
    line = np.arange(len(message)) - firsts[message]
    if len(parts) == 1:
        return Decoded(parts[0][0], message, line)
    batches = [batch.renumbered(_rows(firsts[places], sizes)) for batch, places, sizes in parts]
    return Decoded(Batch.join(batches), message, line)


def _rows(firsts: npt.NDArray[np.int64], sizes: list[int]) -> pl.Series:
    runs = [np.arange(first, first + size) for first, size in zip(firsts.tolist(), sizes, strict=True)]
    return pl.Series(np.concatenate(runs), dtype=pl.UInt32)


def _batches(values: dict[int, bytes], options: ReadOptions, times: TimeReader) -> Iterator[_Part]:
    tables = {}
    for at, value in values.items():
        try:
            tables[at] = ipc.read(value)
        except ipc.BadBatch as error:
            yield _refused(at, "bad_batch", f"not a usable Arrow stream: {error}")
    for _, alike in groupby(tables.items(), lambda item: (item[1].columns, item[1].dtypes)):
        yield from _alike(dict(alike), options, times)


def _alike(tables: dict[int, pl.DataFrame], options: ReadOptions, times: TimeReader) -> Iterator[_Part]:
    try:
        layout = typed.layout_of(next(iter(tables.values())).schema, options)
        if layout is None:
            yield from (
                _refused(at, "unknown_format", f"its columns fit none of {options.tried}") for at in tables
            )
        elif layout.lacking:
            yield from (_refused(at, "missing_column", layout.refusal) for at in tables)
        else:
            table = pl.concat(tables.values())[typed.written_columns(layout)]
            yield typed.decode(table, layout, times), list(tables), [each.height for each in tables.values()]
    except ipc.FAULTS as error:
        for at, table in tables.items():
            if len(tables) > 1:
                yield from _alike({at: table}, options, times)
            else:
                yield _refused(at, "bad_batch", "a column cannot be read: " + str(error).partition("\n")[0])


def _refused(message: int, reason: str, detail: str) -> _Part:
    """A whole batch counts as one record, and its dead letter says where it is."""
    return Batch(rejected=[Rejection(0, reason, detail[:500])]), [message], [1]


def _records(value: bytes) -> list[bytes]:
    if value.startswith((b"{\n", b"{\r\n")):
        try:
            return [orjson.dumps(orjson.loads(value))]
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            pass
    return list(filter(bytes.strip, value.split(b"\n"))) or [b""]
