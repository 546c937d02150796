"""What the site knows about each address: how many hosts use it, and whether the Internet probes it."""

from typing import NamedTuple

import numpy as np

from flowweir.arrays import Flags, Ints, kernel
from flowweir.detection.behaviour.detector import DAY, MINUTE
from flowweir.detection.hosts import HOME
from flowweir.detection.slots import Slots, claim, find
from flowweir.detection.view import FAILED, View

BUSY_CLIENTS = 5
# Counting at most one prober a minute keeps a short flood from passing for background noise.
EXPOSED_MINUTES = 8
_CLIENTS, _PROBED_MINUTES, _PROBED_AT, _PROBER, _FIRST_CLIENT = range(2, 7)


class Standing(NamedTuple):
    """For each flow, at that moment. A busy address has several clients whose flows did not alert."""

    src_is_busy: Flags
    dst_is_busy: Flags
    dst_is_exposed: Flags


class Popularity(Slots):
    def __init__(self, rows: int) -> None:
        super().__init__(rows, _FIRST_CLIENT + BUSY_CLIENTS - 1)

    def advance(self, view: View, alerted: Flags) -> Standing:
        standing = Standing(*np.zeros((3, len(alerted)), np.bool_))
        _advance(self.table, view, alerted, standing)
        return standing


@kernel
def _advance(table: Ints, view: View, alerted: Flags, standing: Standing) -> None:
    for flow in range(len(alerted)):
        src, now = view.src[flow], view.clock[flow]
        if src == 0 or view.dst[flow] == 0:
            continue
        row, _ = claim(table, view.dst[flow], now, DAY)
        if view.outcome[flow] == FAILED:
            is_inbound = view.dst_traits[flow] & HOME and not view.src_traits[flow] & HOME
            if is_inbound and src != table[row, _PROBER] and now - table[row, _PROBED_AT] >= MINUTE:
                table[row, _PROBER], table[row, _PROBED_AT] = src, now
                table[row, _PROBED_MINUTES] += 1
        elif not alerted[flow] and table[row, _CLIENTS] < BUSY_CLIENTS:
            is_known = False
            for place in range(_FIRST_CLIENT, _FIRST_CLIENT + table[row, _CLIENTS]):
                is_known |= table[row, place] == src
            if not is_known:
                if table[row, _CLIENTS] < BUSY_CLIENTS - 1:
                    table[row, _FIRST_CLIENT + table[row, _CLIENTS]] = src
                table[row, _CLIENTS] += 1
        if now - table[row, _PROBED_AT] > DAY:
            table[row, _PROBED_MINUTES] = 0
        standing.dst_is_busy[flow] = table[row, _CLIENTS] >= BUSY_CLIENTS
        standing.dst_is_exposed[flow] = table[row, _PROBED_MINUTES] >= EXPOSED_MINUTES
        row = find(table, src, now - DAY) if alerted[flow] else -1
        if row >= 0:
            is_exposed = table[row, _PROBED_MINUTES] >= EXPOSED_MINUTES
            standing.src_is_busy[flow] = is_exposed or table[row, _CLIENTS] >= BUSY_CLIENTS
