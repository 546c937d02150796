"""JSON records, one per line, in any mix of formats."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson
import polars as pl

from flowweir.flows.format import NESTING
from flowweir.flows.formats import FORMATS
from flowweir.flows.json_shapes import (
    SHIPPED_LINE,
    SHIPPER_MARK,
    paths,
    shape,
    shipped_line,
    signature,
    value_at,
    with_unseen_fields,
)
from flowweir.flows.layout import Layout, ReadOptions
from flowweir.flows.normalise import normalise
from flowweir.flows.packed import Packed
from flowweir.flows.table import Batch, Rejection
from flowweir.flows.times import TimeReader

MAX_RECORD_BYTES = 1 << 20
# Longer lines could nest deeply enough to exhaust the columnar parser's stack, so orjson vets them first.
_MAX_UNVETTED_BYTES = 4096
_MAX_PROBES = 8
_NOT_FINITE = re.compile(rb"(:\s*)(?:-?Infinity|NaN)(?=\s*[,}])")
_OWN_MARKS = {f'"{format.namespace}.'.encode() for format in FORMATS.values() if format.namespace}
_ROW = "\0row"


def decode(lines: Sequence[bytes], options: ReadOptions, times: TimeReader) -> Batch:
    """Read all lines as an early one is laid out, then sort out one by one those that differ."""
    parts: list[Batch] = []
    rest: Sequence[int] = range(len(lines))
    record, layout = _probe(lines, options)
    if layout is None and record and shipped_line(record):
        lines = _unwrapped(lines)
        record, layout = _probe(lines, options)
    if layout and not layout.lacking and not (options.own == "all" and _may_differ(lines, layout)):
        rest = _read_alike(lines, layout, record, times, parts)
    if rest or not parts:
        parts += _read_mixed(list(lines) if len(rest) > len(lines) // 8 else lines, rest, options, times)
    return Batch.join(parts)


def _may_differ(lines: Sequence[bytes], layout: Layout) -> bool:
    """Whether records may have own columns that the first one lacks."""
    text = Packed.of(lines).text
    return bool(layout.format.namespace) or any(mark in text for mark in _OWN_MARKS)


def _probe(lines: Sequence[bytes], options: ReadOptions) -> tuple[Any, Layout | None]:
    record = None
    for line in lines[:_MAX_PROBES]:
        if isinstance(parsed := _parse(line), dict):
            record = parsed
            if isinstance(layout := shape(record, options), Layout):
                return record, layout
    return record, None


def _unwrapped(lines: Sequence[bytes]) -> Sequence[bytes]:
    """Each shipper's event replaced by the JSON record that it carries."""
    if (events := _sound_rows(lines, {SHIPPER_MARK: pl.String, SHIPPED_LINE: pl.String})) is None:
        return lines
    inner = pl.col(SHIPPED_LINE)
    events = events.filter(pl.col(SHIPPER_MARK).is_not_null() & inner.str.contains(r"^\{[^\n]*$"))
    records = list(lines)
    for row, line in events.select(_ROW, inner.cast(pl.Binary)).iter_rows():
        records[row] = line
    return records


def _read_alike(
    lines: Sequence[bytes], seen: Layout, sample: Any, times: TimeReader, parts: list[Batch]
) -> Sequence[int]:
    layout = with_unseen_fields(seen)
    typed: dict[str, Any] = {}
    for column in layout.fields + layout.own:
        value = value_at(sample, column.written)
        is_text = column.kind == "text" or isinstance(value, str) or (column.kind == "time" and value is None)
        typed[column.written] = pl.String if is_text else pl.Float64
    if (raw := _sound_rows(lines, typed)) is None:
        return range(len(lines))
    if any(raw.get_column(name).has_nulls() for name in signature(seen)):
        raw = raw.filter(pl.all_horizontal(pl.selectors.by_name(signature(seen)).is_not_null()))
    parts.append(normalise(raw, layout, times, lambda row: _text(lines[row])))
    if raw.height == len(lines):
        return []
    return (~_numbered(len(lines)).is_in(raw.get_column(_ROW).implode())).arg_true().to_list()


def _sound_rows(lines: Sequence[bytes], schema: dict[str, Any]) -> pl.DataFrame | None:
    """The lines that the columnar parser can take, each with its index. One bad line fails it for all."""
    # The parser would take a first line that starts like a compressed file for one.
    packed = Packed.of(lines)
    is_safe = packed.text.startswith(b"{") and packed.lengths.max() <= _MAX_UNVETTED_BYTES
    if is_safe and (raw := _table(packed, schema)) is not None:
        return raw.hstack([_numbered(raw.height)])
    lines = list(lines)
    # Most broken records are cut short, which shows without parsing them.
    rows = [
        row
        for row, line in enumerate(lines)
        if line[-1:] == b"}" and line[:1] == b"{" and len(line) <= _MAX_UNVETTED_BYTES
    ]
    if not 0 < len(rows) < len(lines) or (raw := _table([lines[row] for row in rows], schema)) is None:
        rows = [row for row in rows if _parse(lines[row]) is not None]
        raw = _table([lines[row] for row in rows], schema) if rows else None
    return None if raw is None else raw.hstack([pl.Series(_ROW, rows, pl.UInt32)])


def _numbered(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True).alias(_ROW)


def _read_mixed(
    lines: Sequence[bytes], rows: Sequence[int], options: ReadOptions, times: TimeReader
) -> list[Batch]:
    odd = Batch()
    groups: defaultdict[Layout, dict[int, bytes]] = defaultdict(dict)
    skipped: dict[int, bytes] = {}
    # Finding a layout is slow next to hashing a record's keys.
    members: dict[tuple[Any, ...], dict[int, bytes]] = {}

    def reject(row: int, reason: str, detail: str) -> None:
        odd.rejected.append(Rejection(row, reason, detail, _text(lines[row])))

    for row in rows:
        line = lines[row]
        if len(line) > MAX_RECORD_BYTES:
            reject(row, "too_long", f"the record is over {MAX_RECORD_BYTES:,} bytes")
            continue
        line, record = _record(line)
        inner = shipped_line(record) if record else None
        if inner is not None and inner.startswith("{"):
            line, record = _record(inner.replace("\n", " ").encode())
        if record is None:
            reject(row, *(("bad_json", "not a JSON object") if line.strip() else ("empty", "no content")))
        elif (group := members.get(keys := _keys(record, line))) is not None:
            group[row] = line
        elif (layout := shape(record, options)) is None:
            is_text = inner is not None and not inner.startswith("{")
            why = "its message is not JSON; ship JSON logs" if is_text else None
            reject(row, "unknown_format", why or f"its keys fit none of {options.tried}")
        elif isinstance(layout, Layout) and layout.lacking:
            reject(row, "missing_column", layout.refusal)
        else:
            group = members[keys] = skipped if isinstance(layout, str) else groups[with_unseen_fields(layout)]
            group[row] = line
    if skipped:
        odd.skipped["not_a_flow"] = len(skipped)

    parts = [odd]
    pending = [(layout, list(group.items())) for layout, group in groups.items()]
    while pending:
        layout, items = pending.pop()
        as_text = dict.fromkeys((column.written for column in layout.fields + layout.own), pl.String)
        raw = _table([line for _, line in items], as_text)
        if raw is not None:
            raw = raw.hstack([pl.Series(_ROW, [row for row, _ in items], pl.UInt32)])
            parts.append(normalise(raw, layout, times, lambda row: _text(lines[row])))
        elif len(items) == 1:
            reject(items[0][0], "bad_json", "a value cannot be read")
        else:
            # The two parsers disagree on a record; halve until it stands alone.
            half = len(items) // 2
            pending += [(layout, items[:half]), (layout, items[half:])]
    return parts


def _keys(record: dict[str, Any], line: bytes) -> tuple[Any, ...]:
    return tuple(record if line.count(b"{") == 1 else paths(record))


def _record(line: bytes) -> tuple[bytes, dict[str, Any] | None]:
    if (record := _parse(line)) is None:
        line = _NOT_FINITE.sub(rb"\1null", line)
        record = _parse(line)
    return line, record if isinstance(record, dict) else None


def _parse(line: bytes) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return None


def _table(lines: Sequence[bytes], types: dict[str, Any]) -> pl.DataFrame | None:
    """One column for each path in `types`."""
    try:
        table = pl.read_ndjson(Packed.of(lines).text, schema=_nested(types))
    except pl.exceptions.PolarsError:
        return None
    if table.height != len(lines):
        return None
    for _ in range(max(path.count(NESTING) for path in types)):
        table = table.unnest(pl.selectors.struct(), separator=NESTING)
    # A key that is an object here has no plain value.
    hidden = [pl.lit(None, pl.String).alias(path) for path in types if path not in table]
    return (table.with_columns(hidden) if hidden else table).rechunk()


def _nested(types: dict[str, Any]) -> dict[str, Any]:
    schema: dict[str, Any] = {}
    inner: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for path, dtype in types.items():
        key, is_nested, rest = path.partition(NESTING)
        if is_nested:
            inner[key][rest] = dtype
        else:
            schema[key] = dtype
    return schema | {key: pl.Struct(_nested(paths)) for key, paths in inner.items()}


def _text(line: bytes) -> str:
    return line.decode(errors="backslashreplace")
