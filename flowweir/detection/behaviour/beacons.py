"""Beacons: short outward connections at a regular interval and of a regular size.

A sequential test: an interval and size near the conversation's typical ones step up by one, and any other
steps down by two. Random arrivals almost never climb far, and jitter of up to half the period does.
"""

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
    TOLD_LEVEL,
    Context,
    Kind,
    LaterDetector,
    begin_again,
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import SEEN, claim
from flowweir.detection.view import COMMON, FAILED, SERVICE, View
from flowweir.flows.protocols import TCP, UDP
from flowweir.flows.table import SECOND

STEPS = 14
ORDINARY_STEPS = 24  # For slow rhythms on common ports, where update checks live.
SLOW = 2 * MINUTE
SHORTEST, LONGEST = SECOND * 3 // 4, 6 * HOUR
INTERVAL_FACTOR, SIZE_FACTOR = 1.7, 1.4
LARGEST = 50_000  # Bytes either way.

_WALK, _LAST_START, _PERIOD, _SIZE = range(OWN, OWN + 4)


def _every(microseconds: int) -> str:
    seconds = microseconds / SECOND
    return (
        f"{seconds:.1f} s"
        if seconds < 10
        else f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
    )


@kernel
def _rest(period: int) -> int:
    """Time for one call to be missed."""
    return min(period * 5 // 2, 2 * HOUR)


@kernel
def _is_near(value: int, typical: int, factor: float) -> bool:
    return typical / factor <= value <= typical * factor


@kernel
def _advance(table: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(view.src)):
        if not context.is_watched[flow] or view.dst_traits[flow] & HOME or context.dst_is_busy[flow]:
            continue
        proto = view.proto[flow]
        if view.port_traits[flow] & SERVICE or view.is_fragment[flow] or (proto != TCP and proto != UDP):
            continue
        if proto == TCP and view.outcome[flow] == FAILED:
            continue  # Retries have a detector of their own.
        now, start, size = view.clock[flow], view.start[flow], view.bytes_fwd[flow]
        row, is_fresh = claim(table, view.conversation[flow], now, LONGEST)
        interval = start - table[row, _LAST_START]
        table[row, _LAST_START] = max(start, table[row, _LAST_START]) if start <= now + MINUTE else now
        if is_fresh or interval < 0:
            continue
        # A long poll is always connected, where a beacon calls and hangs up.
        is_brief = view.end[flow] - start <= max(5 * SECOND, min(interval // 8, 30 * SECOND))
        is_small = max(size, view.bytes_bwd[flow]) <= LARGEST
        is_regular = _is_near(interval, table[row, _PERIOD], INTERVAL_FACTOR) and _is_near(
            size, table[row, _SIZE], SIZE_FACTOR
        )
        is_beat = is_regular and is_brief and is_small and table[row, _PERIOD] >= SHORTEST
        table[row, _WALK] = min(max(0, table[row, _WALK] + (1 if is_beat else -2)), 2 * ORDINARY_STEPS)
        if table[row, _WALK] == 0:
            table[row, _PERIOD], table[row, _SIZE] = interval, size
            if not table[row, TOLD_LEVEL]:
                begin_again(table, row, start - interval)
                table[row, COUNT] = 1
        table[row, COUNT] += 1
        table[row, SEEN] += min(table[row, _WALK], 4) * table[row, _PERIOD]
        if not is_beat:
            continue
        share = min(table[row, _WALK] + 1, 16)
        table[row, _PERIOD] += (interval - table[row, _PERIOD]) // share
        table[row, _SIZE] += (size - table[row, _SIZE]) // share
        is_common = view.port_traits[flow] & COMMON > 0
        if table[row, _WALK] >= STEPS:
            is_ordinary = is_common and table[row, _PERIOD] > SLOW and table[row, _WALK] < ORDINARY_STEPS
            is_lasting = table[row, COUNT] >= 50 and start - table[row, SINCE] >= HOUR
            is_grave = is_lasting and not is_common and proto == TCP and view.src_traits[flow] & HOME
            level = LOW if is_ordinary else HIGH if is_grave else MEDIUM
            tell(table, row, hits, flow, now, 0, level, table[row, _PERIOD], _rest(table[row, _PERIOD]))


class Beacons(LaterDetector):
    kinds = (
        Kind(
            "beacon",
            "command and control",
            "T1071",
            lambda src, dst, port, n, period: (
                f"{src} called {dst} port {port} every {_every(period)}, {n:,} times"
            ),
            rest=_rest,
        ),
    )
    shapes: ClassVar = {"beacons": (1, _SIZE + 1)}
    kernel = staticmethod(_advance)
