"""Addresses in one spelling, so that equal hosts compare equal."""

import socket

import polars as pl

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"^(?:{_OCTET}\.){{3}}{_OCTET}$"
_MAPPED_IPV4 = b"\0" * 10 + b"\xff\xff"


def canonical(addresses: pl.Series) -> pl.Series:
    """Dotted IPv4 or compressed lower-case IPv6, with null for anything that is not an address."""
    unusual = addresses.filter(~addresses.str.contains(_IPV4))
    if unusual.is_empty():
        return addresses
    respelled = {
        written: usual for written in unusual.unique().to_list() if (usual := _respell(written)) != written
    }
    return addresses.replace(respelled) if respelled else addresses


def _respell(address: str) -> str | None:
    address = address.strip().partition("%")[0]
    try:
        packed = socket.inet_pton(socket.AF_INET6, address if ":" in address else f"::ffff:{address}")
    except (OSError, ValueError):
        return None
    if packed.startswith(_MAPPED_IPV4):
        return socket.inet_ntop(socket.AF_INET, packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)
