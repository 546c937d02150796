"""Uploads that are unusual for the host: to a rare outside address, and far above its earlier ones."""

from typing import ClassVar

from flowweir.arrays import Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    DAY,
    HOUR,
    LOW,
    MEDIUM,
    OWN,
    TOLD_LEVEL,
    Context,
    Kind,
    LaterDetector,
    begin_again,
    faded,
    tell,
)
from flowweir.detection.hosts import HOME, mix
from flowweir.detection.slots import claim
from flowweir.detection.view import View

SMALLEST = 20_000_000  # Bytes to one address, fading over an hour.
LOPSIDED = 8  # Times what came back.
UNUSUAL = 4  # Times the host's largest earlier upload, which fades over a week.
NEGLIGIBLE = 100_000  # Bytes in one flow.

_SENT, _RECEIVED, _LAST, _USUAL = range(OWN, OWN + 4)
_PEAK, _PEAK_AT = 2, 3


@kernel
def _advance(table: Ints, hosts: Ints, view: View, context: Context, hits: Ints) -> None:
    for flow in range(len(view.src)):
        sent, received = min(view.bytes_fwd[flow], 1 << 48), min(view.bytes_bwd[flow], 1 << 48)
        if sent + received < NEGLIGIBLE or not context.is_watched[flow] or view.packets_bwd[flow] == 0:
            continue
        if not view.src_traits[flow] & HOME or view.dst_traits[flow] & HOME:
            continue
        now = view.clock[flow]
        host, _ = claim(hosts, view.src[flow], now, 7 * DAY)
        peak = faded(hosts[host, _PEAK], now - hosts[host, _PEAK_AT], 7 * DAY)
        row, is_fresh = claim(table, mix(view.src[flow], view.dst[flow]), now, HOUR)
        if is_fresh:
            begin_again(table, row, view.start[flow])
            table[row, _USUAL] = peak
        elapsed, table[row, _LAST] = now - table[row, _LAST], now
        table[row, _SENT] = faded(table[row, _SENT], elapsed, HOUR) + sent
        table[row, _RECEIVED] = faded(table[row, _RECEIVED], elapsed, HOUR) + received
        table[row, COUNT] += sent
        if table[row, _SENT] < LOPSIDED * table[row, _RECEIVED]:
            continue
        hosts[host, _PEAK], hosts[host, _PEAK_AT] = max(peak, table[row, _SENT]), now
        if table[row, TOLD_LEVEL] or table[row, _SENT] >= max(SMALLEST, UNUSUAL * table[row, _USUAL]):
            tell(
                table,
                row,
                hits,
                flow,
                now,
                0,
                LOW if context.dst_is_busy[flow] else MEDIUM,
                table[row, _USUAL],
            )


class Uploads(LaterDetector):
    kinds = (
        Kind(
            "upload",
            "exfiltration",
            "T1048",
            lambda src, dst, _, n, usual: (
                f"{src} uploaded {n / 1e6:,.0f} MB to {dst}, against at most {usual / 1e6:,.1f} MB before"
            ),
            has_port=False,
        ),
    )
    shapes: ClassVar = {
        "uploads": (1 / 8, _USUAL + 1),
        "upload_hosts": (1 / 4, _PEAK_AT + 1),
    }
    kernel = staticmethod(_advance)
