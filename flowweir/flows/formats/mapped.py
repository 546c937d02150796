"""A user's own layout, as a mapping in the config describes it."""

from functools import cache

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows.format import Field, Format
from flowweir.flows.formats.native import NATIVE
from flowweir.flows.labels import family_of
from flowweir.flows.mapping import Mapping
from flowweir.flows.protocols import without_ethernet
from flowweir.flows.states import state_of
from flowweir.flows.times import parse_with

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@cache
def mapped_format(name: str, mapping: Mapping) -> Format:
    written = {key: column for key, column in mapping if key in NATIVE.fields and column}
    columns = {key: NATIVE.columns[key] for key in written}
    if mapping.duration:
        columns["duration"] /= _PER_SECOND[mapping.duration_unit]
    for side in ("fwd", "bwd"):
        if mapping.byte_layer == "frame" and f"bytes_{side}" in columns:
            columns[f"bytes_{side}"] = without_ethernet(pl.col(f"bytes_{side}"), pl.col(f"packets_{side}"))
    if not mapping.state and (reply := columns.get("packets_bwd", columns.get("bytes_bwd"))) is not None:
        columns["state"] = state_of(pl.lit(0), reply > 0, pl.lit(0), pl.lit(0))
    if mapping.label and not mapping.family:
        columns["family"] = family_of(pl.col("label").replace(["1", "true"], None), columns["label"])
    if mapping.one_way:
        columns["one_way"] = pl.lit(True)
    if mapping.time_format:
        try:
            parse_with(pl.Series(["0"]), mapping.time_format)
        except pl.exceptions.PolarsError as error:
            raise FlowweirError(f"formats.{name}.time_format: {str(error).splitlines()[0]}") from error
    return Format(
        name=name,
        units=f"as mapped: durations in {mapping.duration_unit}, {mapping.byte_layer} bytes",
        fields={key: Field(NATIVE.fields[key].kind, (column,)) for key, column in written.items()},
        columns=columns | {"sampled": pl.lit(False)},
        required=("src_ip", "dst_ip", "start" if mapping.start else "end"),
        nested=True,
        is_mapped=True,
        time_format=mapping.time_format,
    )
