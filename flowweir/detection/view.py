"""A batch of flows as plain integer arrays, which is what kernels take."""

from typing import NamedTuple

import numpy as np
import polars as pl

from flowweir.arrays import Ints, kernel
from flowweir.detection.hosts import GROUP, Site, mix
from flowweir.flows.ports import COMMON_PORTS, OTHER_LOGIN_PORTS, REMOTE_LOGIN_PORTS, SERVICE_PORTS
from flowweir.flows.protocols import TCP
from flowweir.timeline.clock import NO_TIME

SERVICE, COMMON, REMOTE_LOGIN, OTHER_LOGIN = 1, 2, 4, 8
FAILED, UNCLEAR, ANSWERED = -1, 0, 1
BARE_PACKET = 64  # The most IP bytes in a TCP packet that has options and no data.

PORT_TRAITS = np.zeros(1 << 16, np.int64)
for _trait, _ports in (
    (SERVICE, SERVICE_PORTS),
    (COMMON, COMMON_PORTS),
    (REMOTE_LOGIN, REMOTE_LOGIN_PORTS),
    (OTHER_LOGIN, OTHER_LOGIN_PORTS),
):
    PORT_TRAITS[list(_ports)] |= _trait


class View(NamedTuple):
    """What a flow lacks is 0. Times are microseconds."""

    clock: Ints
    start: Ints
    end: Ints
    src_port: Ints
    port: Ints
    proto: Ints
    bytes_fwd: Ints
    bytes_bwd: Ints
    packets_fwd: Ints
    packets_bwd: Ints
    outcome: Ints
    is_fragment: Ints  # Part of a connection whose start the sensor did not see.
    src: Ints
    dst: Ints
    src_traits: Ints
    dst_traits: Ints
    port_traits: Ints
    service: Ints  # A key for the destination, port and protocol.
    conversation: Ints  # A key for the source and the service; 0 if detectors are to pass over the flow.


_state, _packets_bwd = pl.col("state"), pl.col("packets_bwd")
_has_data_back = pl.col("bytes_bwd") > BARE_PACKET * _packets_bwd
_OUTCOME = (
    pl.when(_state.is_in(["refused", "unanswered"]) | (_packets_bwd == 0))
    .then(FAILED)
    .when((_state == "established") | _has_data_back | ((_packets_bwd > 0) & (pl.col("proto") != TCP)))
    .then(ANSWERED)
    # A lone reset to a probe whose own packet the sensor did not count.
    .when((_packets_bwd == 1) & (pl.col("packets_fwd") == 0))
    .then(FAILED)
    .otherwise(UNCLEAR)
)
_COLUMNS = [
    expression.cast(pl.Int64).fill_null(0).clip(upper_bound=1 << 60).alias(name)
    for name, expression in {
        **{name: pl.col(name) for name in ("clock", "start", "end", "src_port")},
        "port": pl.col("dst_port"),
        **{name: pl.col(name) for name in ("proto", "bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd")},
        "outcome": _OUTCOME,
        "is_fragment": (_state == "other") & (pl.col("packets_fwd") > 0),
        "is_usable": pl.col("end").is_not_null() & (pl.col("clock") != NO_TIME) & ~pl.col("is_alert"),
    }.items()
]


def view_of(flows: pl.DataFrame, site: Site) -> View:
    """`flows` has the timeline's `clock`, and `is_alert` for rows that are other sensors' alerts."""
    *columns, is_usable = flows.select(_COLUMNS).to_numpy(order="fortran", writable=True).T
    port, proto = columns[4], columns[5]
    src, dst = (site.hosts(flows.get_column(name)) for name in ("src_ip", "dst_ip"))
    service = mix_all(dst.key, port << 8 | proto)
    is_unicast = (src.key != 0) & (dst.key != 0) & ((src.traits | dst.traits) & GROUP == 0)
    is_unicast &= src.key != dst.key  # Loopback traffic, whose direction sensors often get wrong.
    conversation = mix_all(src.key, service) * (is_unicast & (is_usable > 0))
    return View._make(
        [*columns, src.key, dst.key, src.traits, dst.traits, PORT_TRAITS[port], service, conversation]
    )


@kernel
def mix_all(first: Ints, second: Ints) -> Ints:
    keys = np.empty(len(first), np.int64)
    for at in range(len(first)):
        keys[at] = mix(first[at], second[at])
    return keys
