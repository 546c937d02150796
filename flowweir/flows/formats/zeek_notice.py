"""Zeek's notice log, whose records are alerts."""

import polars as pl

from flowweir.flows.format import Format, text, whole
from flowweir.flows.formats.zeek import TRANSPORT, ZEEK

# Zeek does not rank its notices. Most are about certificates, software versions and policy.
_COMPROMISE = r"(?i)^(TeamCymruMalwareHashRegistry::Match|Heartbleed::.*Success)"
_ATTACK = r"(?i)^(Scan|Intel|Signatures|Heartbleed)::|Guessing|Bruteforc|Injection|Attack"
_note = pl.col("note")
_source = pl.coalesce("src", "orig_h")

ZEEK_NOTICE = Format(
    name="zeek-notice",
    fields={
        **{name: ZEEK.fields[name] for name in ("ts", "proto", "community_id")},
        **{name: text(f"id.{name}") for name in ("orig_h", "resp_h")},
        **{name: whole(f"id.{name}") for name in ("orig_p", "resp_p")},
        **{name: text(name) for name in ("note", "src", "dst")},
        "p": whole("p"),
    },
    required=("ts", "note"),
    # A notice about the sensor itself, such as packet loss, names no host.
    not_a_flow=_source.is_null(),
    columns={
        "start": pl.col("ts"),
        "end": pl.col("ts"),
        "src_ip": _source,
        "src_port": pl.when(_source == pl.col("orig_h")).then("orig_p"),
        "dst_ip": pl.coalesce("dst", pl.when(_source != pl.col("resp_h")).then("resp_h")),
        "dst_port": pl.coalesce("p", "resp_p"),
        "proto": TRANSPORT,
        "sampled": pl.lit(False),
        "community_id": pl.col("community_id"),
        "detector": pl.lit("zeek"),
        "signature": _note.fill_null("unnamed notice"),
        "priority": pl.when(_note.str.contains(_COMPROMISE))
        .then(1)
        .when(_note.str.contains(_ATTACK))
        .then(2)
        .otherwise(3),
    },
)
