"""A table of fixed size for per-host state in kernels."""

from typing import Any

import numpy as np

from flowweir.arrays import Ints, kernel, prefetch

# The first two columns of every table. A kernel may push SEEN ahead to keep a row that has proved its worth.
KEY, SEEN = 0, 1
_WAYS = 4
_LOOK_AHEAD = 12
_WORDS_A_LINE = 8


class Slots:
    """One row of integers per key. A new key takes the stalest of four rows, which may evict a live one."""

    def __init__(self, rows: int, columns: int) -> None:
        # The row after the last holds the counts of entries and of evictions.
        self.table: Ints = np.zeros(((1 << (max(rows, _WAYS) - 1).bit_length()) + 1, columns), np.int64)

    @property
    def entries(self) -> int:
        return int(self.table[-1, 0])

    @property
    def evictions(self) -> int:
        return int(self.table[-1, 1])

    def clear(self) -> None:
        evictions = self.evictions
        if self.entries:
            self.table = np.zeros(self.table.shape, np.int64)
        self.table[-1, 1] = evictions

    def snapshot(self) -> dict[str, Any]:
        return {"rows": self.table[np.flatnonzero(self.table[:-1, KEY])], "evictions": self.evictions}

    def restore(self, state: dict[str, Any]) -> None:
        """The table may have had another size."""
        self.clear()
        self.table[-1, 1] = state["evictions"]
        _refill(self.table, np.array(state["rows"]))


@kernel
def expect(table: Ints, keys: Ints, flow: int) -> None:
    """Fetch the rows of a flow that comes soon. Waiting for memory is most of what a large table costs."""
    key = keys[min(flow + _LOOK_AHEAD, len(keys) - 1)]
    first = ((key >> 32) & (len(table) - 1 - _WAYS)) * table.shape[1]
    for place in range(first, first + _WAYS * table.shape[1], _WORDS_A_LINE):
        prefetch(table, place)
    prefetch(table, first + _WAYS * table.shape[1] - 1)


@kernel
def find(table: Ints, key: int, oldest: int) -> int:
    """The key's row, or -1 if it has none that was seen since `oldest`."""
    first = (key >> 32) & (len(table) - 1 - _WAYS)
    for row in range(first, first + _WAYS):
        if table[row, KEY] == key:
            return row if table[row, SEEN] >= oldest else -1
    return -1


@kernel
def claim(table: Ints, key: int, now: int, lifetime: int) -> tuple[int, bool]:
    """The key's row, marked as seen now, and whether it is fresh: all zero, being new or past `lifetime`."""
    first = (key >> 32) & (len(table) - 1 - _WAYS)
    chosen = first
    for row in range(first, first + _WAYS):
        if table[row, KEY] == key or table[row, KEY] == 0:
            chosen = row
            break
        if table[row, SEEN] < table[chosen, SEEN]:
            chosen = row
    is_live = table[chosen, KEY] != 0 and table[chosen, SEEN] >= now - lifetime
    is_fresh = table[chosen, KEY] != key or not is_live
    if is_fresh:
        table[-1, 0] += table[chosen, KEY] == 0
        table[-1, 1] += is_live
        for column in range(table.shape[1]):
            table[chosen, column] = 0
        table[chosen, KEY] = key
    table[chosen, SEEN] = now
    return chosen, is_fresh


@kernel
def _refill(table: Ints, rows: Ints) -> None:
    for saved in range(len(rows)):
        row, _ = claim(table, rows[saved, KEY], rows[saved, SEEN], 1 << 60)
        for column in range(table.shape[1]):
            table[row, column] = rows[saved, column]
