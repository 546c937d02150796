"""A batch of flows as plain integer arrays, which is what kernels take."""

from typing import NamedTuple

import numpy as np
import polars as pl

from flowweir.arrays import Flags, Ints, kernel
from flowweir.detection.hosts import GROUP, Site, mix
from flowweir.flows.ports import COMMON_PORTS, OTHER_LOGIN_PORTS, REMOTE_LOGIN_PORTS, SERVICE_PORTS
from flowweir.flows.protocols import TCP
from flowweir.flows.table import COUNTS, STATE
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


_GIVEN = ("clock", "start", "end", "src_port", "dst_port", "proto", *COUNTS, "state")
_UNKNOWN = np.iinfo(np.int64).min
_ESTABLISHED, _REFUSED, _UNANSWERED, _OTHER = range(len(STATE.categories))


def view_of(flows: pl.DataFrame, is_alert: Flags, site: Site) -> View:
    """`flows` has the timeline's `clock`. `is_alert` marks the rows that are other sensors' alerts."""
    given = np.empty((len(_GIVEN), flows.height), np.int64)
    for at, name in enumerate(_GIVEN):
        column = flows.get_column(name)
        column = column.to_physical() if name == "state" else column
        given[at] = (column.cast(pl.Int64).fill_null(_UNKNOWN) if column.has_nulls() else column).to_numpy()
    src, dst = (site.hosts(flows.get_column(name)) for name in ("src_ip", "dst_ip"))
    outcome, is_fragment, *keys = np.empty((5, flows.height), np.int64)
    view = View._make([*given[:-1], outcome, is_fragment, src.key, dst.key, src.traits, dst.traits, *keys])
    _complete(view, given[-1], is_alert, PORT_TRAITS)
    for values in given[:-1]:
        _settle_unknown(values)
    return view


@kernel
def _complete(view: View, states: Ints, is_alert: Flags, port_traits: Ints) -> None:
    for flow in range(len(states)):
        state, proto, sent, back = (
            states[flow],
            view.proto[flow],
            view.packets_fwd[flow],
            view.packets_bwd[flow],
        )
        has_data_back = back >= 0 and view.bytes_bwd[flow] > BARE_PACKET * min(back, 1 << 56)
        if state in (_REFUSED, _UNANSWERED) or back == 0:
            view.outcome[flow] = FAILED
        elif state == _ESTABLISHED or has_data_back or (back > 0 and proto >= 0 and proto != TCP):
            view.outcome[flow] = ANSWERED
        else:
            # A lone reset to a probe whose own packet the sensor did not count.
            view.outcome[flow] = FAILED if back == 1 and sent == 0 else UNCLEAR
        view.is_fragment[flow] = state == _OTHER and sent > 0

        src, dst, port = view.src[flow], view.dst[flow], max(view.port[flow], 0)
        view.port_traits[flow] = port_traits[port]
        view.service[flow] = mix(dst, port << 8 | max(proto, 0))
        # Sensors often get the direction of loopback traffic wrong.
        is_unicast = (
            src != 0 and dst not in (0, src) and not (view.src_traits[flow] | view.dst_traits[flow]) & GROUP
        )
        is_timed = view.end[flow] != _UNKNOWN and view.clock[flow] != NO_TIME
        view.conversation[flow] = mix(src, view.service[flow]) * (
            is_unicast and is_timed and not is_alert[flow]
        )


@kernel
def _settle_unknown(values: Ints) -> None:
    for at in range(len(values)):
        values[at] = 0 if values[at] == _UNKNOWN else min(values[at], 1 << 60)


@kernel
def mix_all(first: Ints, second: Ints) -> Ints:
    keys = np.empty(len(first), np.int64)
    for at in range(len(first)):
        keys[at] = mix(first[at], second[at])
    return keys
