"""The University of Queensland's NetFlow data sets, v2 and v3, under nProbe's field names."""

import polars as pl

from flowweir.flows.format import Format, number, text, time
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import TCP

_RST = 4
_WRAP_MS = 2**32 // 1000
_ACTIVE_TIMEOUT_MS = 120_000
_NUMBERS = {
    "src_port": "L4_SRC_PORT",
    "dst_port": "L4_DST_PORT",
    "proto": "PROTOCOL",
    "bytes_fwd": "IN_BYTES",
    "bytes_bwd": "OUT_BYTES",
    "packets_fwd": "IN_PKTS",
    "packets_bwd": "OUT_PKTS",
}

# Version 2, which has no times, holds many durations negated in 32 bits of microseconds.
_written = pl.col("milliseconds")
_wrapped = pl.col("start").is_null() & _written.is_between(_WRAP_MS - _ACTIVE_TIMEOUT_MS, _WRAP_MS)
_was_reset = (pl.col("proto") == TCP) & (pl.col("flags") // _RST % 2 == 1)
_label = label_of(pl.col("label")).fill_null(label_of(pl.col("attack")))

NF = Format(
    name="nf",
    fields={
        "start": time("FLOW_START_MILLISECONDS"),
        "milliseconds": number("FLOW_DURATION_MILLISECONDS"),
        "src_ip": text("IPV4_SRC_ADDR"),
        "dst_ip": text("IPV4_DST_ADDR"),
        **{name: number(written) for name, written in _NUMBERS.items()},
        "flags": number("TCP_FLAGS"),
        "label": text("Label"),
        "attack": text("Attack"),
    },
    required=("milliseconds", "bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd"),
    namespace="nf",
    not_own=frozenset(
        {"id", "unnamed0", "ipv4srcaddr", "ipv4dstaddr", "l4srcport", "dnsqueryid"}
        | {"flowstartmilliseconds", "flowendmilliseconds", "label", "attack", "dataset"}
    ),
    columns={
        **{name: pl.col(name) for name in ("start", "src_ip", "dst_ip", *_NUMBERS)},
        "duration": pl.when(_wrapped).then(_WRAP_MS - _written).otherwise(_written) / 1000,
        "state": pl.when(pl.col("packets_bwd") == 0)
        .then(pl.lit("unanswered"))
        .when(_was_reset & (pl.col("packets_fwd") <= 2) & (pl.col("packets_fwd") <= pl.col("packets_bwd")))
        .then(pl.lit("refused"))
        .otherwise(pl.lit("established")),
        "sampled": pl.lit(False),
        "label": _label,
        "family": family_of(pl.col("attack"), _label),
    },
)
