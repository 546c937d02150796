"""Tables whose columns have types, from Parquet files and Arrow batches."""

from dataclasses import replace
from functools import lru_cache

import polars as pl

from flowweir.flows.format import Field
from flowweir.flows.formats.native import NATIVE
from flowweir.flows.layout import Layout, ReadOptions, recognise
from flowweir.flows.normalise import normalise
from flowweir.flows.table import SCHEMA, Batch
from flowweir.flows.times import TimeReader

# The flow table as it is needs its ranges checked, but nothing parsed.
_READY = replace(
    NATIVE,
    fields={**NATIVE.fields, **dict.fromkeys(SCHEMA, Field("ready", ()))},
    columns={**NATIVE.columns, **{name: pl.col(name) for name in SCHEMA}, "label": pl.col("label") != 0},
)


def layout_of(schema: pl.Schema, options: ReadOptions) -> Layout | None:
    layout = recognise(tuple(schema), options)
    if not isinstance(layout, Layout):
        return None
    is_ready = layout.format is NATIVE and all(schema.get(name) == dtype for name, dtype in SCHEMA.items())
    return _ready(layout) if is_ready else layout


@lru_cache(maxsize=64)
def _ready(layout: Layout) -> Layout:
    fields = (replace(column, kind=_READY.fields[column.name].kind) for column in layout.fields)
    return replace(layout, format=_READY, fields=tuple(fields))


def written_columns(layout: Layout) -> list[str]:
    return list(dict.fromkeys(column.written for column in layout.fields + layout.own))


def decode(table: pl.DataFrame, layout: Layout, times: TimeReader) -> Batch:
    def quote(row: int) -> str:
        return table.slice(row, 1).cast(pl.String, strict=False).write_json()[1:-1]

    rows = pl.int_range(table.height, dtype=pl.UInt32, eager=True)
    return normalise(table.hstack([rows.alias("\0row")]), layout, times, quote)
