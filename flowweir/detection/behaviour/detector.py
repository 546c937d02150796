"""What behaviour detectors share: the kinds of finding, and how often one is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from flowweir.arrays import Flags, Ints, kernel
from flowweir.detection.slots import Slots
from flowweir.detection.view import View
from flowweir.flows.table import SECOND

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
LOW, MEDIUM, HIGH = 0, 1, 2
# Flows written later than this, as when a sensor empties its table, say nothing about a rate now.
STALE = 15 * MINUTE
UNIT = 1000  # Counts that fade are held in thousandths.

# Columns that follow the key and the time last seen in a detector's table.
TOLD_LEVEL, TOLD_COUNT, TOLD_AT, NOTED_COUNT, COUNT, SINCE, OWN = range(2, 9)
# Rows of `hits`, which has a column for each flow. A hit that is not loud only updates an incident's figures.
KIND, LEVEL, IS_LOUD, AMOUNT, MEASURE, BEGAN = range(6)

_REMIND_EVERY = 10 * MINUTE


@dataclass(frozen=True)
class Kind:
    """One sort of finding. `says` takes the source, target, port, amount and measure."""

    detector: str
    stage: str
    technique: str  # MITRE ATT&CK
    says: Callable[[str, str, int, int, int], str]
    has_target: bool = True
    has_port: bool = True
    rest: Callable[[int], int] = lambda measure: 0  # How long its incident should wait for more.
    is_crowd: bool = False  # Many sources, of which an alert names one.


class Context(NamedTuple):
    """For each flow, at that moment."""

    is_watched: Flags  # It has addresses and times, and is no part of a known flood or scan.
    dst_is_busy: Flags
    dst_is_exposed: Flags


class Detector:
    """A kernel over tables of fixed size. A hit's KIND is 1 more than its place in `kinds`."""

    kinds: ClassVar[tuple[Kind, ...]]
    shapes: ClassVar[Mapping[str, tuple[float, int]]]  # Each table's share of the rows, and its columns.

    def __init__(self, rows: int) -> None:
        self.tables = {
            name: Slots(int(rows * share), columns) for name, (share, columns) in self.shapes.items()
        }

    def clear(self) -> None:
        for slots in self.tables.values():
            slots.clear()

    def snapshot(self) -> dict[str, Any]:
        return {name: slots.snapshot() for name, slots in self.tables.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, slots in self.tables.items():
            slots.restore(state[name])


class LaterDetector(Detector):
    """One that runs once floods and scans are known. Its kernel fills in `hits`."""

    kernel: Callable[..., None]

    def advance(self, view: View, context: Context) -> Ints:
        hits = no_hits(len(view.src))
        self.kernel(*(slots.table for slots in self.tables.values()), view, context, hits)
        return hits


def no_hits(flows: int) -> Ints:
    hits = np.empty((BEGAN + 1, flows), np.int64)
    hits[KIND] = 0
    return hits


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" if amount == 1 else f"{amount:,} {noun}s"


@kernel
def faded(count: int, elapsed: int, lifetime: int) -> int:
    """What is left of a count that fades by a factor of e in `lifetime`."""
    return int(count * np.exp(-max(elapsed, 0) / lifetime) + 0.5) if count else 0


@kernel
def tell(
    table: Ints, row: int, hits: Ints, flow: int, now: int, kind: int, level: int, measure: int, rest: int = 0
) -> None:
    """Alert when a finding begins, rises a level, doubles, or has gone on for ten more minutes.

    `rest` is how long such a thing may pause by its nature.
    """
    count = table[row, COUNT]
    waited = now - table[row, TOLD_AT]
    # A reminder after a long pause would only open another incident for the same thing.
    is_due = _REMIND_EVERY <= waited < 3 * _REMIND_EVERY + rest
    is_loud = level >= table[row, TOLD_LEVEL] or count >= 2 * table[row, TOLD_COUNT] or is_due
    if is_loud:
        table[row, TOLD_LEVEL] = max(table[row, TOLD_LEVEL], level + 1)
        table[row, TOLD_COUNT], table[row, TOLD_AT] = count, now
    elif 2000 * (count - table[row, NOTED_COUNT]) < count * (1 if count < 4000 else 20):
        return
    table[row, NOTED_COUNT] = count
    hits[KIND, flow], hits[LEVEL, flow], hits[IS_LOUD, flow] = kind + 1, level, is_loud
    hits[AMOUNT, flow], hits[MEASURE, flow], hits[BEGAN, flow] = count, measure, table[row, SINCE]


@kernel
def begin_again(table: Ints, row: int, since: int) -> None:
    for column in range(TOLD_LEVEL, OWN):
        table[row, column] = 0
    table[row, SINCE] = since
