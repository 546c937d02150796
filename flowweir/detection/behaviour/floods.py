"""Floods of one service: empty connections, a surge over its usual rate, or a one-way stream of packets."""

from typing import ClassVar

import numpy as np

from flowweir.arrays import Flags, Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    HIGH,
    HOUR,
    MEDIUM,
    MINUTE,
    OWN,
    SINCE,
    TOLD_LEVEL,
    UNIT,
    Detector,
    Kind,
    begin_again,
    counted,
    faded,
    no_hits,
    tell,
)
from flowweir.detection.hosts import HOME, mix
from flowweir.detection.slots import claim
from flowweir.detection.view import BARE_PACKET, FAILED, SERVICE, View
from flowweir.flows.protocols import TCP
from flowweir.flows.table import SECOND

WINDOW = 30 * SECOND
EMPTY_FLOWS = 500  # In the window.
SURGE_FLOWS, SURGE_FACTOR, LEARNING = 2000, 20, 10 * MINUTE
STREAM_PACKETS, STREAM_RATE = 20_000, 1000
SUSTAINED_FLOWS = 10_000

_LAST, _EMPTY, _RECENT, _USUAL, _LEADER, _LEAD = range(OWN, OWN + 6)
_ONE_SOURCE, _MANY_SOURCES, _STREAM = range(3)


class Floods(Detector):
    kinds = (
        Kind(
            "flood",
            "impact",
            "T1499",
            lambda src, dst, port, n, _: f"{src} flooded {dst} port {port} with {n:,} flows",
        ),
        Kind(
            "flood",
            "impact",
            "T1499",
            lambda _, dst, port, n, __: f"Many sources flooded {dst} port {port} with {n:,} flows",
            is_crowd=True,
        ),
        Kind(
            "flood",
            "impact",
            "T1498.001",
            lambda src, dst, _, n, __: f"{src} flooded {dst} with {counted(n, 'packet')} that got no reply",
            has_port=False,
        ),
    )
    shapes: ClassVar = {"floods": (1 / 4, _LEAD + 1), "floods_start": (0, 3)}

    def advance(self, view: View) -> tuple[Ints, Flags]:
        """Hits, and the flows that are part of a flood, whose sources other tables need not remember."""
        hits, in_flood = no_hits(len(view.src)), np.zeros(len(view.src), np.bool_)
        _advance(self.tables["floods"].table, self.tables["floods_start"].table, view, hits, in_flood)
        return hits, in_flood


@kernel
def _advance(table: Ints, watching: Ints, view: View, hits: Ints, in_flood: Flags) -> None:
    for flow in range(len(in_flood)):
        if not view.conversation[flow]:
            continue
        now, packets = view.clock[flow], view.packets_fwd[flow]
        from_home, to_home = view.src_traits[flow] & HOME > 0, view.dst_traits[flow] & HOME > 0
        watch, is_fresh = claim(watching, 1, now, HOUR)
        if is_fresh:
            watching[watch, 2] = now
        seconds = (view.end[flow] - view.start[flow]) / SECOND
        is_stream = packets >= STREAM_PACKETS and packets >= STREAM_RATE * seconds
        # Inside a network, logs and video go one way as a matter of course.
        if is_stream and view.outcome[flow] == FAILED and not (from_home and to_home):
            row, is_fresh = claim(table, mix(view.src[flow], view.dst[flow]), now, HOUR)
            if is_fresh:
                table[row, SINCE] = view.start[flow]
            table[row, COUNT] += min(packets, 1 << 40)
            tell(
                table,
                row,
                hits,
                flow,
                now,
                _STREAM,
                HIGH if table[row, COUNT] >= 50 * STREAM_PACKETS else MEDIUM,
                0,
            )
            continue
        if from_home and view.port_traits[flow] & SERVICE:
            continue

        row, is_fresh = claim(table, view.service[flow], now, HOUR)
        end = min(view.end[flow], now + MINUTE)
        elapsed = 0 if is_fresh else end - table[row, _LAST]
        table[row, _LAST] = max(end, table[row, _LAST])
        # A flow that is written late counts as it would have, had it come in time.
        weight = UNIT if elapsed >= 0 else faded(UNIT, -elapsed, WINDOW)
        is_bare = view.proto[flow] == TCP and packets <= 3 and view.bytes_fwd[flow] <= BARE_PACKET * packets
        is_empty = view.outcome[flow] == FAILED or (
            is_bare and view.bytes_bwd[flow] <= BARE_PACKET * view.packets_bwd[flow]
        )
        table[row, _EMPTY] = faded(table[row, _EMPTY], elapsed, WINDOW) + weight * is_empty
        table[row, _RECENT] = faded(table[row, _RECENT], elapsed, WINDOW) + weight
        table[row, _USUAL] = faded(table[row, _USUAL], elapsed, HOUR) + UNIT

        if table[row, _RECENT] < 10 * UNIT or is_fresh:
            begin_again(table, row, view.start[flow])
        # Boyer and Moore's vote finds the source of most flows, if there is one.
        if table[row, _LEAD] == 0:
            table[row, _LEADER] = view.src[flow]
        is_leader = table[row, _LEADER] == view.src[flow]
        table[row, _LEAD] = min(table[row, _LEAD] + (1 if is_leader else -1), 200)

        watched = min(now - watching[watch, 2], HOUR)
        usual = (table[row, _USUAL] - table[row, _RECENT]) * WINDOW / max(watched, 1)
        is_surge = watched >= LEARNING and table[row, _RECENT] >= max(
            SURGE_FLOWS * UNIT, SURGE_FACTOR * usual
        )
        is_swamped = is_empty and table[row, _EMPTY] >= EMPTY_FLOWS * UNIT
        if not table[row, TOLD_LEVEL] and not (is_swamped or is_surge):
            table[row, COUNT] += is_empty
            if table[row, _EMPTY] < 10 * UNIT:
                begin_again(table, row, view.start[flow])
        elif is_swamped or is_surge:
            table[row, COUNT] = max(
                table[row, COUNT] + 1, table[row, _EMPTY if is_swamped else _RECENT] // UNIT
            )
            in_flood[flow] = True
            is_alone = table[row, _LEAD] >= 50
            # Many home hosts that fail together are more likely a service that is down.
            is_grave = (
                table[row, COUNT] >= SUSTAINED_FLOWS
                and (from_home or to_home)
                and (is_alone or not from_home)
            )
            if is_leader or not is_alone:
                tell(
                    table,
                    row,
                    hits,
                    flow,
                    now,
                    _ONE_SOURCE if is_alone else _MANY_SOURCES,
                    HIGH if is_grave and is_swamped else MEDIUM,
                    0,
                )
