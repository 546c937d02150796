"""Addresses as numbers, for kernels, with what the site's settings say about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_network

import numpy as np
import polars as pl

from flowweir.arrays import Array, Ints, kernel

HOME, SHARED, GROUP = 1, 2, 4
_GROUP_NETWORKS = ("224.0.0.0/4", "255.255.255.255/32", "0.0.0.0/32", "ff00::/8", "::/128")
_MAPPED_IPV4 = 0xFFFF << 32


@dataclass(frozen=True)
class Hosts:
    key: Ints  # 0 where the address is missing.
    traits: Ints  # HOME, SHARED and GROUP bits.


class Site:
    def __init__(self, home: Sequence[str], shared: Sequence[str]) -> None:
        ranges = []
        for trait, networks in ((HOME, home), (SHARED, shared), (GROUP, _GROUP_NETWORKS)):
            for network in map(ip_network, networks):
                base = int(network.network_address) | (_MAPPED_IPV4 if network.version == 4 else 0)
                mask = (1 << 128) - network.num_addresses
                ranges.append((*divmod(base, 1 << 64), *divmod(mask, 1 << 64), trait, network.version == 6))
        self._ranges = np.array(ranges, np.uint64).view(np.int64)

    def hosts(self, addresses: pl.Series) -> Hosts:
        """`addresses` are in the flow table's canonical spelling."""
        written = addresses.fill_null("") if addresses.has_nulls() else addresses
        text = written.str.join(" ").cast(pl.Binary).item()
        hosts = Hosts(np.zeros(len(addresses), np.int64), np.zeros(len(addresses), np.int64))
        _parse(np.frombuffer(text, np.uint8), self._ranges, hosts.key, hosts.traits)
        return hosts


@kernel
def mix(first: int, second: int) -> int:
    """A fixed hash of two numbers, never 0."""
    value = (first * 0x2545F4914F6CDD1D + second) * 0x5851F42D4C957F2D
    return ((value ^ (value >> 29)) * 0x2545F4914F6CDD1D) | 1


@kernel
def _parse(text: Array, ranges: Ints, keys: Ints, traits: Ints) -> None:
    at = 0
    groups = np.zeros(8, np.int64)
    for row in range(len(keys)):
        first, low, number, is_ipv6 = at, 0, 0, False
        while at < len(text) and text[at] != ord(" "):
            if text[at] == ord("."):
                low, number = (low | number) << 8, 0
            else:
                number = number * 10 + text[at] - ord("0")
                is_ipv6 |= text[at] == ord(":")
            at += 1
        if at > first:
            high, low = _parse_ipv6(text[first:at], groups) if is_ipv6 else (0, _MAPPED_IPV4 | low | number)
            keys[row] = mix(high, low)
            for network in range(len(ranges)):
                if (
                    low & ranges[network, 3] == ranges[network, 1]
                    and high & ranges[network, 2] == ranges[network, 0]
                ):
                    traits[row] |= ranges[network, 4] * (ranges[network, 5] == is_ipv6)
        at += 1


@kernel
def _parse_ipv6(text: Array, groups: Ints) -> tuple[int, int]:
    groups[:] = 0
    group, gap = 0, -1
    for at in range(len(text)):
        if text[at] != ord(":"):
            groups[group] = (groups[group] << 4 | (text[at] & 15) + 9 * (text[at] >> 6)) & 0xFFFF
        elif at and text[at - 1] == ord(":"):
            gap = group
        else:
            group = min(group + 1, 7)
    high = low = 0
    for at in range(group + 1):
        place = at + 7 - group if 0 <= gap <= at else at
        if place < 4:
            high |= groups[at] << (48 - 16 * place)
        else:
            low |= groups[at] << (112 - 16 * place)
    return high, low
