"""Zeek JSON to columns with Polars, which is the fastest way found for the frameworks."""

import polars as pl

from benchmarks.peers.jobs.model import FAILED_STATES, NUMBERS, TEXTS, Columns

_SCHEMA = dict.fromkeys(NUMBERS, pl.Float64) | dict.fromkeys(TEXTS, pl.String)


def decode(values: list[bytes]) -> Columns:
    table = pl.read_ndjson(b"\n".join(values), schema=_SCHEMA).select(
        pl.col(NUMBERS).fill_null(0),
        host="id.orig_h",
        is_tcp=pl.col("proto") == "tcp",
        has_failed=pl.col("conn_state").is_in(FAILED_STATES),
    )
    return {column.name: column.to_numpy() for column in table}
