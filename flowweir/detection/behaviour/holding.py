"""Slow floods: many connections to one service that are held open and never get an answer."""

from typing import ClassVar

from flowweir.arrays import Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    HIGH,
    HOUR,
    MEDIUM,
    MINUTE,
    OWN,
    STALE,
    UNIT,
    Context,
    Kind,
    LaterDetector,
    begin_again,
    faded,
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import claim
from flowweir.detection.view import BARE_PACKET, View
from flowweir.flows.protocols import TCP
from flowweir.flows.table import SECOND

CONNECTIONS, SUSTAINED = 40, 2000
HELD = 8 * SECOND
ERROR_PAGE = 600  # Bytes.

_RECENT, _LAST = OWN, OWN + 1


@kernel
def _advance(table: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(view.src)):
        if not context.is_watched[flow] or view.proto[flow] != TCP or not view.packets_bwd[flow]:
            continue
        is_starved = view.bytes_bwd[flow] <= BARE_PACKET * min(view.packets_bwd[flow], 1 << 40) + ERROR_PAGE
        is_trickle = view.bytes_fwd[flow] <= 200 * min(view.packets_fwd[flow], 1 << 40)
        if (
            view.end[flow] - view.start[flow] < HELD
            or not is_starved
            or not is_trickle
            or view.is_fragment[flow]
        ):
            continue
        now = view.clock[flow]
        if now - view.end[flow] > STALE:
            continue
        row, _ = claim(table, view.conversation[flow], now, HOUR)
        recent = faded(table[row, _RECENT], now - table[row, _LAST], MINUTE)
        if recent < UNIT // 2:
            begin_again(table, row, view.start[flow])
        table[row, _RECENT], table[row, _LAST] = recent + UNIT, now
        table[row, COUNT] += 1
        if table[row, _RECENT] >= CONNECTIONS * UNIT:
            is_grave = table[row, COUNT] >= SUSTAINED and view.dst_traits[flow] & HOME
            tell(table, row, hits, flow, now, 0, HIGH if is_grave else MEDIUM, 0)


class Holding(LaterDetector):
    kinds = (
        Kind(
            "flood",
            "impact",
            "T1499.002",
            lambda src, dst, port, n, _: f"{src} held {n:,} connections to {dst} port {port} open",
        ),
    )
    shapes: ClassVar = {"holding": (1 / 8, _LAST + 1)}
    kernel = staticmethod(_advance)
