"""Password guessing: many short sessions of one size to a port that takes logins."""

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
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import claim
from flowweir.detection.view import ANSWERED, OTHER_LOGIN, REMOTE_LOGIN, View
from flowweir.flows.protocols import TCP

SESSIONS, SUSTAINED = 15, 200
FORGIVEN_EVERY = 2 * MINUTE  # One session this often is somebody's scheduled job.
LONGEST, LARGEST = 2 * MINUTE, 20_000
SIZE_TOLERANCE = 0.3
SSH_PORTS, SSH_KEY_EXCHANGE = (22, 2222), 800  # A smaller SSH session only read the banner.

_WALK, _STEPPED_AT, _SIZE = range(OWN, OWN + 3)


@kernel
def _advance(table: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(view.src)):
        from_home, to_home = view.src_traits[flow] & HOME > 0, view.dst_traits[flow] & HOME > 0
        takes_logins = view.port_traits[flow] & (REMOTE_LOGIN if from_home else REMOTE_LOGIN | OTHER_LOGIN)
        if (
            not takes_logins
            or not context.is_watched[flow]
            or view.proto[flow] != TCP
            or view.outcome[flow] != ANSWERED
        ):
            continue
        if view.packets_fwd[flow] < 4 or (
            view.port[flow] in SSH_PORTS and view.bytes_fwd[flow] < SSH_KEY_EXCHANGE
        ):
            continue
        now, size = view.clock[flow], view.bytes_fwd[flow] + view.bytes_bwd[flow]
        if now - view.end[flow] > STALE:
            continue
        row, _ = claim(table, view.conversation[flow], now, HOUR)
        walk = max(0, table[row, _WALK] - (now - table[row, _STEPPED_AT]) // (FORGIVEN_EVERY // UNIT))
        if walk == 0:
            begin_again(table, row, view.start[flow])
            table[row, _SIZE] = size
        is_short = size <= LARGEST and view.end[flow] - view.start[flow] <= LONGEST
        is_attempt = is_short and abs(size - table[row, _SIZE]) <= SIZE_TOLERANCE * table[row, _SIZE]
        table[row, _WALK] = min(max(0, walk + (UNIT if is_attempt else -UNIT)), 2 * SESSIONS * UNIT)
        table[row, _STEPPED_AT] = now
        if is_attempt:
            table[row, COUNT] += 1
            table[row, _SIZE] += (size - table[row, _SIZE]) // 8
            if table[row, _WALK] >= SESSIONS * UNIT:
                # A build server that polls one repository looks the same, so outward it stays medium.
                is_grave = table[row, COUNT] >= SUSTAINED and to_home and not context.dst_is_busy[flow]
                tell(table, row, hits, flow, now, 0, HIGH if is_grave else MEDIUM, table[row, _SIZE])


class Guessing(LaterDetector):
    kinds = (
        Kind(
            "password_guessing",
            "credential access",
            "T1110.001",
            lambda src, dst, port, n, size: f"{src} made {n:,} login attempts on {dst} port {port}",
        ),
    )
    shapes: ClassVar = {"guessing": (1 / 8, _SIZE + 1)}
    kernel = staticmethod(_advance)
