"""A table of fixed size for per-host state in kernels."""

from typing import Any

import numpy as np

from flowweir.arrays import Ints, kernel

KEY, SEEN = 0, 1  # The first two columns of every table.
_WAYS = 4


class Slots:
    """One row of integers per key. A new key takes the stalest of four rows, which may evict a live one."""

    def __init__(self, rows_log2: int, columns: int) -> None:
        self.table: Ints = np.zeros((1 << rows_log2, columns), np.int64)
        self.evictions: Ints = np.zeros(1, np.int64)

    def clear(self) -> None:
        self.table = np.zeros(self.table.shape, np.int64)

    def snapshot(self) -> dict[str, Any]:
        used = np.flatnonzero(self.table[:, KEY])
        return {"used": used, "rows": self.table[used], "evictions": self.evictions.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self.clear()
        self.table[state["used"]] = state["rows"]
        self.evictions = state["evictions"]


@kernel
def find(table: Ints, key: int, oldest: int) -> int:
    """The key's row, or -1 if it has none that was seen since `oldest`."""
    first = (key >> 32) & (len(table) - _WAYS)
    for row in range(first, first + _WAYS):
        if table[row, KEY] == key:
            return row if table[row, SEEN] >= oldest else -1
    return -1


@kernel
def claim(table: Ints, evictions: Ints, key: int, now: int, lifetime: int) -> int:
    """The key's row, marked as seen now. It is all zero if the key is new or has outlived `lifetime`."""
    first = (key >> 32) & (len(table) - _WAYS)
    chosen = first
    for row in range(first, first + _WAYS):
        if table[row, KEY] == key or table[row, KEY] == 0:
            chosen = row
            break
        if table[row, SEEN] < table[chosen, SEEN]:
            chosen = row
    is_live = table[chosen, KEY] != 0 and table[chosen, SEEN] >= now - lifetime
    if table[chosen, KEY] != key or not is_live:
        evictions[0] += is_live
        for column in range(table.shape[1]):
            table[chosen, column] = 0
        table[chosen, KEY] = key
    table[chosen, SEEN] = now
    return chosen
