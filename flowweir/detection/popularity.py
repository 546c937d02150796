"""Which addresses many hosts use without alerting: resolvers, proxies, popular servers."""

import numpy as np

from flowweir.arrays import Flags, Ints, kernel
from flowweir.detection.slots import Slots, claim, find
from flowweir.flows.table import SECOND

BUSY_CLIENTS = 5
_MEMORY = 86400 * SECOND
_CLIENTS, _FIRST_CLIENT = 2, 3


class Popularity(Slots):
    def __init__(self) -> None:
        super().__init__(17, _FIRST_CLIENT + BUSY_CLIENTS)

    def advance(self, src: Ints, dst: Ints, clock: Ints, alerted: Flags) -> tuple[Flags, Flags]:
        """For each alerting flow, whether its source and its destination were busy at that moment."""
        busy = np.zeros((2, len(src)), np.bool_)
        _advance(self.table, self.evictions, src, dst, clock, alerted, busy)
        return busy[0], busy[1]


@kernel
def _advance(
    table: Ints, evictions: Ints, src: Ints, dst: Ints, clock: Ints, alerted: Flags, busy: Flags
) -> None:
    for flow in range(len(src)):
        if src[flow] == 0 or dst[flow] == 0:
            continue
        if alerted[flow]:
            for side, address in enumerate((src[flow], dst[flow])):
                row = find(table, address, clock[flow] - _MEMORY)
                busy[side, flow] = row >= 0 and table[row, _CLIENTS] >= BUSY_CLIENTS
            continue
        row = claim(table, evictions, dst[flow], clock[flow], _MEMORY)
        for place in range(_FIRST_CLIENT, _FIRST_CLIENT + BUSY_CLIENTS):
            if table[row, place] == 0:
                table[row, place] = src[flow]
                table[row, _CLIENTS] += 1
            if table[row, place] == src[flow]:
                break
