"""Packets into two-way flows, cut about where Zeek cuts them. Times are in milliseconds.

NFStream's own meter has one timeout for every flow, and expires nothing while a link is silent.
"""

from collections import OrderedDict
from dataclasses import dataclass
from socket import AF_INET, AF_INET6, IPPROTO_TCP, inet_ntop
from typing import NamedTuple

FIN, SYN, RST, ACK = 1, 2, 4, 16
MAX_FLOWS = 250_000
_LONGEST_FLOW = 1_800_000
_CLOCK_STEP_BACK = 3_600_000
# How long a flow may be silent, by what it is waiting for.
_CLOSED, _BRIEF, _DATAGRAMS, _CONNECTED = 1000, 5000, 30_000, 300_000
_ONE_EXCHANGE_PORTS = (53, 123)

Endpoint = tuple[bytes, int]
Key = tuple[Endpoint, Endpoint, int]


class Row(NamedTuple):
    start: int
    end: int
    src_ip: str
    src_port: int
    dst_ip: str
    dst_port: int
    proto: int
    bytes_fwd: int
    bytes_bwd: int
    packets_fwd: int
    packets_bwd: int
    state: str


@dataclass(slots=True)
class _Flow:
    client: Endpoint
    server: Endpoint
    proto: int
    start: int
    end: int
    patience: int = _BRIEF
    bytes_fwd: int = 0
    bytes_bwd: int = 0
    packets_fwd: int = 0
    packets_bwd: int = 0
    flags_fwd: int = 0
    flags_bwd: int = 0

    def count(self, time: int, sender: Endpoint, size: int, flags: int) -> None:
        self.start, self.end = min(self.start, time), max(self.end, time)
        if sender == self.client:
            self.bytes_fwd += size
            self.packets_fwd += 1
            self.flags_fwd |= flags
        else:
            self.bytes_bwd += size
            self.packets_bwd += 1
            self.flags_bwd |= flags

    def timeout(self) -> int:
        if self.proto != IPPROTO_TCP:
            return _BRIEF if self.server[1] in _ONE_EXCHANGE_PORTS else _DATAGRAMS
        if (self.flags_fwd | self.flags_bwd) & RST or self.flags_fwd & self.flags_bwd & FIN:
            return _CLOSED
        return _CONNECTED if self.flags_fwd & ACK else _BRIEF

    def is_over(self, now: int) -> bool:
        return not -_CLOCK_STEP_BACK < now - self.end < self.patience

    def state(self) -> str:
        if self.proto != IPPROTO_TCP:
            return "established" if self.packets_bwd else "unanswered"
        if not self.flags_fwd & SYN:
            return "other"
        if self.flags_bwd & SYN:
            return "established"
        if self.flags_bwd & RST:
            return "refused"
        # A client that acknowledges was answered, on a path that this sensor does not see.
        return "other" if self.packets_bwd or self.flags_fwd & ACK else "unanswered"

    def row(self) -> Row:
        ends = *_written(self.client), *_written(self.server)
        counts = self.bytes_fwd, self.bytes_bwd, self.packets_fwd, self.packets_bwd
        return Row(self.start, self.end, *ends, self.proto, *counts, self.state())


class Meter:
    """Finished flows gather in `finished`. When the table is full, some finish early, and are counted."""

    def __init__(self, capacity: int = MAX_FLOWS) -> None:
        self.finished: list[Row] = []
        self.evicted = 0
        self._capacity = capacity
        self._flows: dict[Key, _Flow] = {}
        # One queue for each timeout, with the longest silent first.
        self._queues: dict[int, OrderedDict[Key, _Flow]] = {
            patience: OrderedDict() for patience in (_CLOSED, _BRIEF, _DATAGRAMS, _CONNECTED)
        }

    def add(self, time: int, sender: Endpoint, receiver: Endpoint, proto: int, size: int, flags: int) -> None:
        key = (sender, receiver, proto) if sender < receiver else (receiver, sender, proto)
        flow = self._flows.get(key)
        if flow and (flow.is_over(time) or (flow.patience == _CLOSED and flags == SYN)):
            self._finish(key)
            flow = None
        if flow is None:
            self._make_room()
            ends = (receiver, sender) if _is_reply(sender, receiver, proto, flags) else (sender, receiver)
            flow = self._flows[key] = _Flow(*ends, proto, time, time)
        else:
            del self._queues[flow.patience][key]
            if time - flow.start >= _LONGEST_FLOW:
                self.finished.append(flow.row())
                flow.start, flow.bytes_fwd, flow.bytes_bwd = time, 0, 0
                flow.packets_fwd = flow.packets_bwd = 0
        flow.count(time, sender, size, flags)
        flow.patience = flow.timeout()
        self._queues[flow.patience][key] = flow

    def expire(self, now: int) -> None:
        for queue in self._queues.values():
            while queue and queue[key := next(iter(queue))].is_over(now):
                self._finish(key)

    def flush(self) -> None:
        for key in list(self._flows):
            self._finish(key)

    def _make_room(self) -> None:
        if len(self._flows) >= self._capacity:
            longest = max(self._queues.values(), key=len)
            self._finish(next(iter(longest)))
            self.evicted += 1

    def _finish(self, key: Key) -> None:
        flow = self._flows.pop(key)
        del self._queues[flow.patience][key]
        self.finished.append(flow.row())


def _is_reply(sender: Endpoint, receiver: Endpoint, proto: int, flags: int) -> bool:
    """Whether the first packet seen of a connection came from its server."""
    if flags & SYN:
        return bool(flags & ACK)
    return proto == IPPROTO_TCP and sender[1] < 1024 <= receiver[1]


def _written(endpoint: Endpoint) -> tuple[str, int]:
    address, port = endpoint
    return inet_ntop(AF_INET if len(address) == 4 else AF_INET6, address), port
