"""The flow table itself, as `convert` and `replay` write it."""

import polars as pl

from flowweir.flows.format import Format, number, text, time
from flowweir.flows.labels import label_of
from flowweir.flows.protocols import protocol_number
from flowweir.flows.table import COUNTS, SCHEMA

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}

NATIVE = Format(
    name="native",
    fields={
        **{name: time(name) for name in ("start", "end")},
        **{name: number(name) for name in ("duration", "src_port", "dst_port", *COUNTS)},
        **{name: text(name) for name in ("flow_id", "src_ip", "dst_ip", "proto", "state", "sampled")},
        **{name: text(name) for name in ("label", "family")},
    },
    any_of=COUNTS,
    columns={
        **{name: pl.col(name) for name in SCHEMA},
        "proto": protocol_number(pl.col("proto")),
        "state": pl.col("state").str.to_lowercase(),
        "sampled": pl.col("sampled").str.to_lowercase().replace_strict(_BOOLEANS, default=None),
        "label": label_of(pl.col("label")),
    },
)
