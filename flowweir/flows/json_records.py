"""JSON records, one per line, in any mix of formats."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson
import polars as pl

from flowweir.flows.layout import Column, Layout, ReadOptions, recognise
from flowweir.flows.normalise import normalise
from flowweir.flows.table import Batch, Rejection
from flowweir.flows.times import TimeReader

MAX_RECORD_BYTES = 1 << 20
# Longer lines could nest deeply enough to exhaust the columnar parser's stack, so orjson vets them first.
_MAX_UNVETTED_BYTES = 4096
_NOT_FINITE = re.compile(rb"(:\s*)(?:-?Infinity|NaN)(?=\s*[,}])")
_ROW = "\0row"

Shape = tuple[Layout, str | None]  # A layout, and the key that wraps it, as in {"conn": {...}}.


def decode(lines: Sequence[bytes], options: ReadOptions, times: TimeReader) -> Batch:
    """Read all lines as the first one is laid out, then sort out one by one those that differ."""
    parts: list[Batch] = []
    rest: Sequence[int] = range(len(lines))
    if lines and options.own != "all" and max(map(len, lines)) <= _MAX_UNVETTED_BYTES:
        record = _parse(lines[0])
        shape = _shape(record, options) if isinstance(record, dict) else None
        if isinstance(shape, tuple) and not shape[0].lacking:
            rest = _read_alike(lines, shape, record, times, parts)
    if rest or not parts:
        parts += _read_mixed(lines, rest, options, times)
    return Batch.join(parts)


def _read_alike(
    lines: Sequence[bytes], shape: Shape, first: Any, times: TimeReader, parts: list[Batch]
) -> Sequence[int]:
    layout, wrapper = _with_unseen_fields(shape[0]), shape[1]
    sample = first[wrapper] if wrapper else first
    typed = {
        column.written: pl.Float64
        if column.kind != "text" and not isinstance(sample.get(column.written), str)
        else pl.String
        for column in layout.fields + layout.own
    }
    raw = _table(lines, typed, wrapper)
    if raw is None:
        return range(len(lines))
    raw = raw.hstack([pl.int_range(raw.height, dtype=pl.UInt32, eager=True).alias(_ROW)])
    written = {column.name: column.written for column in layout.fields}
    signature = [written[name] for name in layout.format.required] + [c.written for c in layout.own]
    signature += [c.written for c in shape[0].fields if c.name in layout.format.any_of][:1]
    rest: list[int] = []
    if any(raw.get_column(name).has_nulls() for name in signature):
        alike = pl.all_horizontal(pl.col(signature).is_not_null())
        raw, rest = raw.filter(alike), raw.filter(~alike).get_column(_ROW).to_list()
    parts.append(normalise(raw, layout, times, lambda row: _text(lines[row])))
    return rest


def _read_mixed(
    lines: Sequence[bytes], rows: Sequence[int], options: ReadOptions, times: TimeReader
) -> list[Batch]:
    odd = Batch()
    groups: defaultdict[Shape, dict[int, bytes]] = defaultdict(dict)
    # Hashing a layout is slow next to hashing a record's keys.
    members: dict[tuple[str, ...], dict[int, bytes]] = {}

    def reject(row: int, reason: str, detail: str) -> None:
        odd.rejected.append(Rejection(row, reason, detail, _text(lines[row])))

    for row in rows:
        line = lines[row]
        if len(line) > MAX_RECORD_BYTES:
            reject(row, "too_long", f"the record is over {MAX_RECORD_BYTES:,} bytes")
            continue
        record = _parse(line)
        if record is None:
            line = _NOT_FINITE.sub(rb"\1null", line)
            record = _parse(line)
        if not isinstance(record, dict):
            reject(row, *(("bad_json", "not a JSON object") if line.strip() else ("empty", "no content")))
        elif len(record) > 1 and (group := members.get(tuple(record))) is not None:
            group[row] = line
        elif (shape := _shape(record, options)) is None:
            reject(row, "unknown_format", f"its keys fit none of {options.tried}")
        elif isinstance(shape, str):
            odd.skipped["not_a_flow"] += 1
        elif shape[0].lacking:
            reject(row, "missing_column", shape[0].refusal)
        else:
            group = members[tuple(record)] = groups[_with_unseen_fields(shape[0]), shape[1]]
            group[row] = line

    parts = [odd]
    pending = [(shape, list(group.items())) for shape, group in groups.items()]
    while pending:
        (layout, wrapper), items = pending.pop()
        as_text = dict.fromkeys((column.written for column in layout.fields + layout.own), pl.String)
        raw = _table([line for _, line in items], as_text, wrapper)
        if raw is not None:
            raw = raw.hstack([pl.Series(_ROW, [row for row, _ in items], pl.UInt32)])
            parts.append(normalise(raw, layout, times, lambda row: _text(lines[row])))
        elif len(items) == 1:
            reject(items[0][0], "bad_json", "a value cannot be read")
        else:
            # The two parsers disagree on a record; halve until it stands alone.
            half = len(items) // 2
            pending += [((layout, wrapper), items[:half]), ((layout, wrapper), items[half:])]
    return parts


def _parse(line: bytes) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return None


def _shape(record: dict[str, Any], options: ReadOptions) -> Shape | str | None:
    wrapper = None
    if len(record) == 1 and isinstance(inner := next(iter(record.values())), dict):
        wrapper, record = next(iter(record)), inner
    layout = recognise(tuple(record), options)
    return (layout, wrapper) if isinstance(layout, Layout) else layout


@lru_cache(maxsize=1024)
def _with_unseen_fields(layout: Layout) -> Layout:
    """JSON writers leave unset fields out, so other records may have what this one lacks."""
    seen = {column.name: column for column in layout.fields}
    fields = (
        seen.get(name) or Column(name, field.spellings[0], field.kind)
        for name, field in layout.format.fields.items()
    )
    return replace(layout, fields=tuple(fields))


def _table(lines: Sequence[bytes], schema: dict[str, Any], wrapper: str | None) -> pl.DataFrame | None:
    try:
        table = pl.read_ndjson(
            b"\n".join(lines), schema=schema if wrapper is None else {wrapper: pl.Struct(schema)}
        )
    except pl.exceptions.PolarsError:
        return None
    if table.height != len(lines):
        return None
    return (table if wrapper is None else table.to_series().struct.unnest()).rechunk()


def _text(line: bytes) -> str:
    return line.decode(errors="backslashreplace")
