"""Make a two-way flow, with the client as its source, from the records of one direction or both."""

import polars as pl

from flowweir.flows.protocols import TCP, UDP, icmp_counterpart, is_icmp_request
from flowweir.flows.states import ACK, SYN, has, state, state_of
from flowweir.flows.table import SECOND

_WELL_KNOWN, _EPHEMERAL = 1024, 32768
_OTHER = "other "
_FROM_OTHER = ("flow_id", "start", "end", "duration", "bytes_fwd", "packets_fwd", "tcp_flags")
_proto, _src_port, _dst_port = pl.col("proto"), pl.col("src_port"), pl.col("dst_port")
_flags, _other_flags = pl.col("tcp_flags"), pl.col(_OTHER + "tcp_flags")


def _other(name: str) -> pl.Expr:
    return pl.col(_OTHER + name)


def _verdict(first_is_server: pl.Expr, other_is_server: pl.Expr, applies: pl.Expr | bool = True) -> pl.Expr:
    """Null where a rule does not tell the two apart."""
    return pl.when((first_is_server != other_is_server) & applies).then(first_is_server)


def _only_asks(flags: pl.Expr, port: pl.Expr) -> pl.Expr:
    return (has(flags, SYN) & ~has(flags, ACK)) | is_icmp_request(_proto, port).fill_null(False)


_started_later = pl.col("start") > _other("start"), _other("start") > pl.col("start")
_has_handshake = has(_flags, SYN) & has(_other_flags, SYN)
# The surest rule first. In the middle of a TCP connection, either side may speak first.
_FIRST_IS_SERVER = pl.coalesce(
    _verdict(_only_asks(_other_flags, _dst_port), _only_asks(_flags, _src_port)),
    _verdict(*_started_later, _has_handshake),
    _verdict(_src_port < _WELL_KNOWN, _dst_port < _WELL_KNOWN),
    _verdict(*_started_later, _proto != TCP),
    _verdict(_src_port < _dst_port, _dst_port < _src_port),
    False,
)
_LONE_IS_SERVER = (
    pl.when(_only_asks(_flags, _src_port))
    .then(False)
    .when(_proto.is_in([TCP, UDP]) & (_src_port < _WELL_KNOWN))
    .then(_dst_port >= _WELL_KNOWN)
    .when((_proto == TCP) & has(_flags, ACK))
    .then((_src_port < _EPHEMERAL) & (_dst_port >= _EPHEMERAL))
    .otherwise(icmp_counterpart(_proto, _src_port).is_not_null())
    .fill_null(False)
)


def _sides(client: str, server: str) -> list[pl.Expr]:
    is_server = pl.col("is_server")
    return [
        pl.when(is_server).then(server).otherwise(client).alias(client),
        pl.when(is_server).then(client).otherwise(server).alias(server),
    ]


_TURNED = [
    *_sides("src_ip", "dst_ip"),
    *_sides("src_port", "dst_port"),
    *_sides("bytes_fwd", "bytes_bwd"),
    *_sides("packets_fwd", "packets_bwd"),
    *_sides("tcp_flags", _OTHER + "tcp_flags"),
]
_STATE = (
    pl.when(pl.col("packets_fwd") == 0)
    .then(state("other"))
    .otherwise(state_of(_proto, (pl.col("packets_bwd") > 0).fill_null(True), _flags, _other_flags))
)

_start, _end = pl.min_horizontal("start", _other("start")), pl.max_horizontal("end", _other("end"))
# Where starts are cut to whole seconds, two that are a second apart may be a millisecond apart.
_is_coarse = (
    (pl.col("start").dt.microsecond() == 0)
    & (_other("start").dt.microsecond() == 0)
    & ((pl.col("start") - _other("start")).dt.total_microseconds().abs() <= SECOND)
)
_duration = (
    pl.when(_is_coarse)
    .then(pl.max_horizontal("duration", _other("duration")))
    .otherwise((_end - _start).dt.total_microseconds() / SECOND)
)


def joined(first: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """Row by row, two records of opposite directions as one flow. It takes the id of the client's."""
    both = first.hstack(other.select(pl.col(*_FROM_OTHER, "sampled", "label", "family").name.prefix(_OTHER)))
    query = both.lazy().with_columns(
        is_server=_FIRST_IS_SERVER,
        start=_start,
        end=pl.coalesce(_start + pl.duration(microseconds=(_duration * SECOND).round()), _end),
        duration=_duration,
        bytes_bwd=_other("bytes_fwd"),
        packets_bwd=_other("packets_fwd"),
        sampled=pl.col("sampled") | _other("sampled"),
        label=pl.max_horizontal("label", _other("label")),
        family=pl.coalesce("family", _other("family")),
    )
    return _finished(query.with_columns(_sides("flow_id", _OTHER + "flow_id")), first.columns)


def alone(records: pl.DataFrame) -> pl.DataFrame:
    """A reply whose request was not seen is turned round, or a resolver would seem to scan its clients."""
    query = records.lazy().with_columns(
        pl.lit(None, pl.Int64).alias(_OTHER + "tcp_flags"),
        is_server=_LONE_IS_SERVER,
        bytes_bwd=pl.lit(0, pl.Int64),
        packets_bwd=pl.lit(0, pl.Int64),
    )
    return _finished(query, records.columns)


def _finished(query: pl.LazyFrame, columns: list[str]) -> pl.DataFrame:
    return query.with_columns(_TURNED).with_columns(state=_STATE).select(columns).collect(engine="in-memory")
