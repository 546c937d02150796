"""Where in a JSON record its fields are: at the top, in nested objects, or inside a shipper's wrapper."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from flowweir.flows.format import NESTING, folded
from flowweir.flows.layout import Column, Layout, ReadOptions, recognise

SHIPPER_MARK = "@timestamp"  # Filebeat and Logstash add it to every event.
SHIPPED_LINE = "message"
_MAX_DEPTH = 4

Record = dict[str, Any]


def shape(record: Record, options: ReadOptions) -> Layout | str | None:
    """The record's layout with paths for names, "skip" for a sensor's other records, or None."""
    found = recognise(tuple(paths(record)), options)
    if found is not None or (len(record) > 1 and SHIPPER_MARK not in record):
        return found
    for wrapper, inner in record.items():
        if isinstance(inner, dict) and NESTING not in wrapper:
            found = recognise(tuple(paths(inner)), options)
            if isinstance(found, Layout):
                return _inside(wrapper, found)
            # zeek-kafka names the wrapper after the log, and any script can add a log.
            if found or (len(record) == 1 and "ts" in inner and not wrapper.startswith("conn")):
                return "skip"
    return None


def shipped_line(record: Record) -> str | None:
    """The log line that a shipper's event carries as text."""
    line = record.get(SHIPPED_LINE) if SHIPPER_MARK in record else None
    return line if isinstance(line, str) else None


def value_at(record: Any, path: str) -> Any:
    for key in path.split(NESTING):
        record = record.get(key) if isinstance(record, dict) else None
    return record


def paths(record: Record, depth: int = 1) -> Iterator[str]:
    for key, value in record.items():
        if NESTING in key or not folded(key):
            continue
        if not isinstance(value, dict):
            yield key
        elif depth < _MAX_DEPTH:
            yield from (key + NESTING + path for path in paths(value, depth + 1))


@lru_cache(maxsize=1024)
def _inside(wrapper: str, layout: Layout) -> Layout:
    def moved(columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return tuple(replace(column, written=wrapper + NESTING + column.written) for column in columns)

    return replace(layout, fields=moved(layout.fields), own=moved(layout.own), wrapper=wrapper + NESTING)


@lru_cache(maxsize=1024)
def signature(seen: Layout) -> list[str]:
    """A record is laid out alike if it has these: what marks the format, and each unusual spelling."""
    format = seen.format
    usual = {column.name: column for column in with_unseen_fields(replace(seen, fields=())).fields}
    marks = [*format.required, *[column.name for column in seen.fields if column.name in format.any_of][:1]]
    fields = [column for column in seen.fields if column.name in marks or column != usual[column.name]]
    return list({column.written for column in (*fields, *seen.own)})


@lru_cache(maxsize=1024)
def with_unseen_fields(layout: Layout) -> Layout:
    """JSON writers leave unset fields out, so other records may have what this one lacks."""
    seen = {column.name: column for column in layout.fields}
    is_flattened = any("." in column.written for column in layout.fields)
    dot = NESTING if layout.format.nested and not is_flattened else "."
    fields = (
        seen.get(name) or Column(name, layout.wrapper + field.spellings[0].replace(".", dot), field.kind)
        for name, field in layout.format.fields.items()
    )
    return replace(layout, fields=tuple(fields))
