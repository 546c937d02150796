"""Community ID, version 1 with seed 0: one name for a flow in every sensor's logs."""

import socket
from hashlib import sha1

import polars as pl

from flowweir.flows.protocols import ICMP, ICMPV6, SCTP, TCP, UDP, icmp_counterpart, is_icmp

_HEX_BYTES = pl.Series([f"{byte:02x}" for byte in range(256)])


def _hex(byte: pl.Expr) -> pl.Expr:
    return pl.lit(_HEX_BYTES).gather(byte)


def _hex_port(port: pl.Expr) -> pl.Expr:
    return _hex(port // 256) + _hex(port % 256)


_proto, _src, _dst = pl.col("proto"), pl.col("src_ip"), pl.col("dst_ip")
_counterpart = icmp_counterpart(_proto, pl.col("src_port"))
_has_ports = _proto.is_in([ICMP, TCP, UDP, ICMPV6, SCTP])
_PARTS = {
    "src_port": pl.when(_has_ports).then(_hex_port(pl.col("src_port"))).otherwise(pl.lit("")),
    "dst_port": pl.when(_has_ports)
    .then(_hex_port(_counterpart.fill_null(pl.col("dst_port"))))
    .otherwise(pl.lit("")),
    "is_one_way": is_icmp(_proto) & _counterpart.is_null(),
}


def _tuple(first: str, second: str) -> pl.Expr:
    seed, padding = pl.lit("0000"), pl.lit("00")
    return pl.concat_str(
        seed, f"{first}_ip", f"{second}_ip", _hex(_proto), padding, f"{first}_port", f"{second}_port"
    )


_in_order = pl.col("is_one_way") | (_src + pl.col("src_port") <= _dst + pl.col("dst_port"))
_HASHED = pl.when(_src.str.len_bytes() == _dst.str.len_bytes()).then(
    pl.when(_in_order).then(_tuple("src", "dst")).otherwise(_tuple("dst", "src")).str.decode("hex")
)


def community_ids(table: pl.DataFrame) -> pl.Series:
    """The sensor's own value where it gave one. Null where an address, a port or the protocol is unknown."""
    flows = table.select(
        *(_packed(table.get_column(name).cast(pl.String)) for name in ("src_ip", "dst_ip")),
        pl.col("src_port", "dst_port", "proto").cast(pl.Int64),
    )
    hashed = flows.lazy().with_columns(**_PARTS).select(_HASHED).collect(engine="in-memory").to_series()
    digests = [key and sha1(key, usedforsecurity=False).digest() for key in hashed.to_list()]
    ids = "1:" + pl.Series(digests, dtype=pl.Binary).bin.encode("base64")
    if "community_id" in table.columns:
        ids = table.get_column("community_id").cast(pl.String).fill_null(ids)
    return ids.alias("community_id")


def _packed(addresses: pl.Series) -> pl.Series:
    distinct = addresses.drop_nulls().unique()
    packed = [
        socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address).hex()
        for address in distinct.to_list()
    ]
    return addresses.replace(distinct, pl.Series(packed, dtype=pl.String))
