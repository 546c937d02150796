"""Endless retries to one outside endpoint, as malware makes when its controller is gone or overloaded."""

from typing import ClassVar

from flowweir.arrays import Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    HIGH,
    HOUR,
    LOW,
    MEDIUM,
    MINUTE,
    OWN,
    SINCE,
    UNIT,
    Context,
    Kind,
    LaterDetector,
    begin_again,
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import SEEN, claim, find
from flowweir.detection.view import COMMON, FAILED, SERVICE, View
from flowweir.flows.protocols import TCP

# Net failures and the time that they must span, for medium and for high. Benign programs back off.
FAILURES, SPAN = 25, MINUTE
GRAVE_FAILURES, GRAVE_SPAN = 60, 4 * MINUTE
COMMON_FAILURES, COMMON_SPAN = 100, 10 * MINUTE
FORGIVEN_EVERY = 20 * MINUTE

_WALK, _STEPPED_AT = OWN, OWN + 1


@kernel
def _advance(table: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(view.src)):
        if not context.is_watched[flow] or view.dst_traits[flow] & HOME or view.port_traits[flow] & SERVICE:
            continue
        if view.proto[flow] != TCP or view.is_fragment[flow]:
            continue
        now, has_failed = view.clock[flow], view.outcome[flow] == FAILED
        if not has_failed and find(table, view.conversation[flow], now - HOUR) < 0:
            continue
        row, _ = claim(table, view.conversation[flow], now, HOUR)
        walk = max(0, table[row, _WALK] - (now - table[row, _STEPPED_AT]) // (FORGIVEN_EVERY // UNIT))
        if walk == 0:
            begin_again(table, row, view.start[flow])
        walk = min(max(0, walk + (UNIT if has_failed else -UNIT)), 2 * COMMON_FAILURES * UNIT)
        table[row, _WALK], table[row, _STEPPED_AT] = walk, now
        table[row, SEEN] += min(walk // UNIT, 5) * MINUTE
        table[row, COUNT] += has_failed
        span = now - table[row, SINCE]
        if not has_failed or walk < FAILURES * UNIT or span < SPAN:
            continue
        if context.dst_is_busy[flow]:
            level = LOW  # A service that others use is down.
        elif view.port_traits[flow] & COMMON:
            level = MEDIUM if walk >= COMMON_FAILURES * UNIT and span >= COMMON_SPAN else LOW
        else:
            is_grave = walk >= GRAVE_FAILURES * UNIT and span >= GRAVE_SPAN and view.src_traits[flow] & HOME
            level = HIGH if is_grave else MEDIUM
        tell(table, row, hits, flow, now, 0, level, 0)


class Retries(LaterDetector):
    kinds = (
        Kind(
            "retries",
            "command and control",
            "T1571",
            lambda src, dst, port, n, _: f"{src} kept trying {dst} port {port}, and failed {n:,} times",
        ),
    )
    shapes: ClassVar = {"retries": (1 / 4, _STEPPED_AT + 1)}
    kernel = staticmethod(_advance)
