"""Port scans and host sweeps, by a sequential test on first contacts.

After Jung and others' threshold random walk: a failed first contact steps up and an answered one steps down.
The walk stops at zero, so that a history of benign traffic hides nothing, and it sinks by one an hour.
"""

from typing import ClassVar

import numpy as np

from flowweir.arrays import Flags, Ints, kernel
from flowweir.detection.behaviour.detector import (
    COUNT,
    DAY,
    HIGH,
    HOUR,
    MEDIUM,
    OWN,
    TOLD_LEVEL,
    UNIT,
    Detector,
    Kind,
    begin_again,
    no_hits,
    tell,
)
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import claim, expect, find
from flowweir.detection.view import ANSWERED, COMMON, FAILED, SERVICE, UNCLEAR, View, mix_all
from flowweir.flows.protocols import ICMP, ICMPV6, TCP, UDP

STEPS = 15
# Outward, dead peers are ordinary, and an outage fails every contact with the web or with UDP peers.
OUTWARD_STEPS, OUTWARD_ORDINARY_STEPS = 50, 200
EXTENSIVE = 200
LARGEST_UDP_PROBE = 300
DISCOVERY_PORTS = (1900, 3702, 5353, 5355)  # SSDP, WS-Discovery, mDNS and LLMNR.
TRACEROUTE_PORTS = (33434, 33600)

_WALK, _STEPPED_AT = OWN, OWN + 1
_PORT_SCAN, _HOST_SWEEP, _PING_SWEEP = range(3)


class Scans(Detector):
    kinds = (
        Kind(
            "port_scan",
            "discovery",
            "T1046",
            lambda src, dst, _, n, __: f"{src} scanned {n:,} ports on {dst}",
            has_port=False,
        ),
        Kind(
            "host_sweep",
            "discovery",
            "T1046",
            lambda src, _, port, n, __: f"{src} swept {n:,} hosts on port {port}",
            has_target=False,
        ),
        Kind(
            "host_sweep",
            "discovery",
            "T1018",
            lambda src, _, __, n, ___: f"{src} pinged {n:,} hosts",
            has_target=False,
            has_port=False,
        ),
    )
    shapes: ClassVar = {
        "contacts": (2, 2),
        "scans": (1 / 2, _STEPPED_AT + 1),
        "scanners": (1 / 32, 2),
    }

    def advance(self, view: View, passed_over: Flags) -> tuple[Ints, Flags, Flags]:
        """Hits, the flows that are failed probes of a known scan, and those of a host that is scanning."""
        hits = no_hits(len(view.src))
        in_scan, by_scanner = np.zeros((2, len(view.src)), np.bool_)
        contacts, walks, scanners = (slots.table for slots in self.tables.values())
        _advance(contacts, walks, scanners, view, passed_over, hits, in_scan, by_scanner)
        return hits, in_scan, by_scanner


@kernel
def _is_probe(proto: int, src_port: int, port: int, is_fragment: int) -> bool:
    if proto == ICMP:
        return src_port == 8 or (src_port == 0 and port in (0, 8, 8 << 8))  # Sensors put the type in a port.
    if proto == ICMPV6:
        return src_port == 128
    if proto == UDP and TRACEROUTE_PORTS[0] <= port < TRACEROUTE_PORTS[1]:
        return False
    # A server's reply that the sensor saw without its request.
    return not ((proto != TCP or is_fragment > 0) and 0 < src_port < 1024 <= port)


@kernel
def _step(table: Ints, key: int, now: int, start: int, outcome: int, steps: int) -> int:
    """The row, if the walk stands at or over `steps`; else -1."""
    if outcome == ANSWERED and find(table, key, now - DAY) < 0:
        return -1
    row, _ = claim(table, key, now, DAY)
    walk = max(0, table[row, _WALK] - (now - table[row, _STEPPED_AT]) // (HOUR // UNIT))
    if walk == 0 or (table[row, TOLD_LEVEL] and now - table[row, _STEPPED_AT] > HOUR):
        walk = 0
        begin_again(table, row, start)
    table[row, _WALK] = min(max(0, walk - outcome * UNIT), 2 * steps * UNIT)
    table[row, _STEPPED_AT] = now
    table[row, COUNT] += 1
    return row if table[row, _WALK] > (steps - 1) * UNIT else -1


@kernel
def _advance(
    contacts: Ints,
    table: Ints,
    scanners: Ints,
    view: View,
    passed_over: Flags,
    hits: Ints,
    in_scan: Flags,
    by_scanner: Flags,
) -> None:
    services, pairs = mix_all(view.src, view.port << 8 | view.proto), mix_all(view.src, view.dst)
    for flow in range(len(in_scan)):
        expect(contacts, view.conversation, flow)
        expect(table, services, flow)
        expect(table, pairs, flow)
        src, proto, outcome, now = view.src[flow], view.proto[flow], view.outcome[flow], view.clock[flow]
        by_scanner[flow] = src != 0 and find(scanners, src, now - HOUR // 6) >= 0
        if not view.conversation[flow] or passed_over[flow] or outcome == UNCLEAR:
            continue
        if not _is_probe(proto, view.src_port[flow], view.port[flow], view.is_fragment[flow]):
            continue
        # Answers to a multicast search come alone, to a new port each time, and carry more than a probe does.
        is_large = view.bytes_fwd[flow] > LARGEST_UDP_PROBE * min(view.packets_fwd[flow], 1 << 40)
        if proto == UDP and (is_large or view.src_port[flow] in DISCOVERY_PORTS):
            continue
        if not claim(contacts, view.conversation[flow], now, HOUR)[1]:
            continue
        from_home, is_ping = view.src_traits[flow] & HOME > 0, proto in (ICMP, ICMPV6)
        steps = STEPS
        if from_home and not view.dst_traits[flow] & HOME:
            is_ordinary = proto == UDP or view.port_traits[flow] & (SERVICE | COMMON)
            steps = OUTWARD_ORDINARY_STEPS if is_ordinary else OUTWARD_STEPS
        across = _step(table, services[flow], now, view.start[flow], outcome, steps)
        down = -1 if is_ping else _step(table, pairs[flow], now, view.start[flow], outcome, STEPS)
        # The second step may have taken the first one's row.
        row = down if down >= 0 else across if across >= 0 and table[across, COUNT] >= steps else -1
        if row >= 0:
            in_scan[flow] = outcome == FAILED
            claim(scanners, src, now, HOUR // 6)
            is_extensive = table[row, COUNT] >= max(EXTENSIVE, 0 if down >= 0 else 5 * steps)
            kind = _PORT_SCAN if down >= 0 else _PING_SWEEP if is_ping else _HOST_SWEEP
            tell(table, row, hits, flow, now, kind, HIGH if from_home and is_extensive else MEDIUM, 0)
