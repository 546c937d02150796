"""A CSV in no known format, read through a config's column names."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.files import Tally
from flowweir.flows.format import snake
from flowweir.flows.formats.native import NATIVE
from flowweir.flows.layout import Column, Layout
from flowweir.flows.normalise import normalise
from flowweir.flows.times import TimeReader

NAMESPACE = "csv"


def read_mapped(path: Path, columns: Mapping[str, str], tally: Tally) -> Iterator[pl.DataFrame]:
    """The columns that are not mapped become the data set's own, as `csv.NAME`."""
    if unknown := [name for name in columns if name not in NATIVE.fields]:
        raise FlowweirError(f"{unknown[0]!r} is no flow column; they are {', '.join(NATIVE.fields)}")
    try:
        raw = pl.read_csv(path, infer_schema_length=None, null_values=["-", "NA"], glob=False)
    except pl.exceptions.PolarsError as error:
        raise FlowweirError(f"cannot read {path} as CSV: {str(error).splitlines()[0]}") from error
    if lacking := [written for written in columns.values() if written not in raw.columns]:
        raise FlowweirError(f"{path} has no column {lacking[0]!r}; its first line is {','.join(raw.columns)}")
    fields = tuple(Column(name, written, NATIVE.fields[name].kind) for name, written in columns.items())
    own = tuple(
        Column(f"{NAMESPACE}.{snake(written) or at}", written, "number" if dtype.is_numeric() else "text")
        for at, (written, dtype) in enumerate(raw.schema.items())
        if written not in columns.values()
    )
    if len({column.name for column in own}) < len(own):
        raise FlowweirError(f"{path} has columns whose names differ only in case or punctuation")
    numbered = raw.with_columns(pl.int_range(pl.len(), dtype=pl.UInt32).alias("\0row"))
    batch = normalise(numbered, Layout(NATIVE, fields, own, ()), TimeReader(), lambda row: "")
    for rejection in batch.rejected:
        tally.rejected[rejection.reason] += 1
        tally.examples.setdefault(rejection.reason, f"{path} line {rejection.row + 2}: {rejection.detail}")
    tally.flows += batch.flows.height
    place = pl.lit(f"{path.name}:") + (pl.col("row") + 1).cast(pl.String)
    yield batch.flows.with_columns(pl.col("flow_id").fill_null(place)).drop("row")
