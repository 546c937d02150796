"""The one feature function, used in training and in scoring."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.flows.ports import EVERYDAY_PORTS, SERVICE_PORTS
from flowweir.flows.table import COUNTS


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64)


_bytes = _number("bytes_fwd") + _number("bytes_bwd")
_port = pl.col("dst_port")
_has_failed = pl.col("state").is_in(["refused", "unanswered"]).fill_null(pl.col("packets_bwd") == 0)

# A division by zero gives a value that is not finite, which counts as missing.
_DEFINITIONS: dict[str, tuple[str, pl.Expr]] = {
    "duration": ("s", _number("duration")),
    "bytes_fwd": ("IP bytes", _number("bytes_fwd")),
    "bytes_bwd": ("IP bytes", _number("bytes_bwd")),
    "bps": ("IP bytes/s", _bytes / _number("duration")),
    "packets_fwd": ("packets", _number("packets_fwd")),
    "packets_bwd": ("packets", _number("packets_bwd")),
    "pps": ("packets/s", (_number("packets_fwd") + _number("packets_bwd")) / _number("duration")),
    "packet_size_fwd": ("IP bytes", _number("bytes_fwd") / _number("packets_fwd").clip(1)),
    "packet_size_bwd": ("IP bytes", _number("bytes_bwd") / _number("packets_bwd").clip(1)),
    "share_fwd": ("share of bytes", _number("bytes_fwd") / _bytes),
    "proto": ("IANA number", _number("proto")),
    "dst_port": ("port", _number("dst_port")),
    # A port's number says little on another network, where its kind still does.
    "port_is_everyday": ("0 or 1", _port.is_in([*EVERYDAY_PORTS, *SERVICE_PORTS]).cast(pl.Float64)),
    "port_is_web": ("0 or 1", _port.is_in([80, 443]).cast(pl.Float64)),
    "port_is_system": ("0 or 1", (_port < 1024).cast(pl.Float64)),
    "failed": ("0 or 1", _has_failed.cast(pl.Float64)),
}
COMMON = ("duration", "bytes_fwd", "bytes_bwd", "bps")
FLOW = tuple(_DEFINITIONS)

# Zeek writes such rows when checksums are offloaded.
IS_EMPTY = pl.all_horizontal(pl.col(name) == 0 for name in COUNTS).fill_null(False)


def is_known(name: str) -> bool:
    """Any other feature is a format's own column, `format.column`, or a category, `format.column=value`."""
    return name in _DEFINITIONS or "." in name.partition("=")[0]


def unit(name: str) -> str:
    return _DEFINITIONS[name][0] if name in _DEFINITIONS else "0 or 1" if "=" in name else "as written"


def own_columns_of(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.partition("=")[0] for name in names if name not in _DEFINITIONS))


def feature_matrix(flows: pl.DataFrame, names: Sequence[str]) -> Floats:
    """One row per flow, with NaN for what is missing."""
    lacking = [name for name in own_columns_of(names) if name not in flows.columns]
    table = flows.with_columns(pl.lit(None).alias(name) for name in lacking) if lacking else flows
    matrix: Floats = table.select(_expressions(tuple(names))).to_numpy(order="fortran", writable=True)
    matrix[np.isinf(matrix)] = np.nan
    return matrix


@cache
def _expressions(names: tuple[str, ...]) -> list[pl.Expr]:
    def expression(name: str) -> pl.Expr:
        if name in _DEFINITIONS:
            return _DEFINITIONS[name][1]
        column, is_category, value = name.partition("=")
        return (pl.col(column).eq_missing(value) if is_category else pl.col(column)).cast(pl.Float64)

    return [expression(name).alias(str(at)) for at, name in enumerate(names)]
