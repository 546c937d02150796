"""Community ID, version 1 with seed 0: one name for a flow in every sensor's logs."""

import socket
from binascii import b2a_base64
from functools import lru_cache
from hashlib import sha1
from struct import Struct

import polars as pl

from flowweir.flows.protocols import ICMP_EXCHANGES, SCTP, TCP, UDP

_COUNTERPARTS = {
    proto: {**pairs, **{b: a for a, b in pairs.items()}} for proto, pairs in ICMP_EXCHANGES.items()
}
_PORTS = Struct("!BxHH").pack


def community_ids(table: pl.DataFrame) -> pl.Series:
    """The sensor's own value where it gave one. Null where an address, a port or the protocol is unknown."""
    # Row by row: alerts come a few at a time, and each step in columns has a fixed cost.
    columns = (
        table.get_column(name).to_list() for name in ("src_ip", "dst_ip", "src_port", "dst_port", "proto")
    )
    ids = pl.Series("community_id", list(map(_community_id, *columns)), pl.String)
    return table.get_column("community_id").cast(pl.String).fill_null(ids) if "community_id" in table else ids


def _community_id(
    src_ip: str | None, dst_ip: str | None, src_port: int | None, dst_port: int | None, proto: int | None
) -> str | None:
    if src_ip is None or dst_ip is None or proto is None:
        return None
    src, dst, is_one_way = _packed(src_ip), _packed(dst_ip), False
    if has_ports := proto in _COUNTERPARTS:
        counterpart = _COUNTERPARTS[proto].get(-1 if src_port is None else src_port)
        dst_port, is_one_way = (dst_port, True) if counterpart is None else (counterpart, False)
    elif not (has_ports := proto in (TCP, UDP, SCTP)):
        src_port = dst_port = 0
    if src_port is None or dst_port is None or len(src) != len(dst):
        return None
    if not is_one_way and (src, src_port) > (dst, dst_port):
        src, dst, src_port, dst_port = dst, src, dst_port, src_port
    rest = _PORTS(proto, src_port, dst_port)
    digest = sha1(b"\0\0" + src + dst + (rest if has_ports else rest[:2]), usedforsecurity=False).digest()
    return "1:" + b2a_base64(digest, newline=False).decode()


@lru_cache(maxsize=16_384)
def _packed(address: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
