"""The flow table itself, as `convert` and `replay` write it."""

import polars as pl

from flowweir.flows.format import Format, number, text, time
from flowweir.flows.labels import label_of
from flowweir.flows.protocols import protocol_number
from flowweir.flows.table import COUNTS, SCHEMA, SENSOR_DETECTORS

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_is_alert = pl.col("detector").is_in(SENSOR_DETECTORS)

NATIVE = Format(
    name="native",
    units="seconds and IP bytes",
    fields={
        **{name: time(name) for name in ("start", "end")},
        **{name: number(name) for name in ("duration", "src_port", "dst_port", *COUNTS)},
        **{name: text(name) for name in ("flow_id", "src_ip", "dst_ip", "proto", "state", "sampled")},
        **{name: text(name) for name in ("label", "family", "community_id", "detector", "signature")},
        "priority": number("priority"),
    },
    any_of=COUNTS,
    columns={
        **{name: pl.col(name) for name in SCHEMA},
        "proto": protocol_number(pl.col("proto")),
        "state": pl.col("state").str.to_lowercase(),
        "sampled": pl.col("sampled").str.to_lowercase().replace_strict(_BOOLEANS, default=None),
        "label": label_of(pl.col("label")),
        "community_id": pl.col("community_id"),
        "detector": pl.when(_is_alert).then("detector"),
        "signature": pl.when(_is_alert).then(pl.col("signature").fill_null("unnamed")),
        "priority": pl.when(_is_alert).then(pl.col("priority").fill_nan(None).fill_null(3)),
    },
)
