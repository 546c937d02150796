"""What the daemon asks of a source, and what a source gives it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from confluent_kafka import Message

from flowweir.arrays import Ints
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import Decoded, decode_messages
from flowweir.flows.packed import Packed

FILES = "(files)"  # Stands for the topic of followed logs. No Kafka topic can have this name.
MAX_HELD_ROWS = 100_000
_LARGEST_PACKED = 4096  # Copying larger messages costs more than keeping each as an object.

Ranges = dict[int, tuple[int, int]]  # By partition, the first offset and the one after the last.
Witness = tuple[int, int, float]  # A message's partition, offset and time stamp.


@dataclass
class Read:
    """Messages, in order within each partition."""

    values: Sequence[bytes] = ()
    partitions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    offsets: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    oldest_timestamp: float | None = None

    @staticmethod
    def of(messages: list[Message]) -> "Read":
        if not messages:
            return Read()
        stamp, values = messages[0].timestamp()[1], list(map(Message.value, messages))
        is_large = len(messages[0]) > _LARGEST_PACKED
        return Read(
            [value or b"" for value in values] if is_large else Packed.of(values),
            np.fromiter(map(Message.partition, messages), np.int64, len(messages)),
            np.fromiter(map(Message.offset, messages), np.int64, len(messages)),
            stamp / 1000 if stamp > 0 else None,
        )

    @staticmethod
    def together(reads: Sequence["Read"]) -> "Read":
        reads = [read for read in reads if read.values]
        if len(reads) < 2:
            return reads[0] if reads else Read()
        packed = [read.values for read in reads if isinstance(read.values, Packed)]
        return Read(
            Packed.joined(packed)
            if len(packed) == len(reads)
            else [v for read in reads for v in read.values],
            np.concatenate([read.partitions for read in reads]),
            np.concatenate([read.offsets for read in reads]),
            reads[0].oldest_timestamp,
        )

    @property
    def size(self) -> int:
        return len(self.values.text) if isinstance(self.values, Packed) else sum(map(len, self.values))

    @property
    def has_records(self) -> bool:
        return bool(self.values)

    @property
    def waiting_since(self) -> float | None:
        """When the sensor's side sent the first record."""
        return self.oldest_timestamp

    @property
    def witness(self) -> Witness | None:
        if self.oldest_timestamp is None:
            return None
        return int(self.partitions[0]), int(self.offsets[0]), self.oldest_timestamp

    @cached_property
    def ranges(self) -> Ranges:
        firsts = np.flatnonzero(np.diff(self.partitions, prepend=-1))
        lasts = np.append(firsts[1:], len(self.partitions))[: len(firsts)] - 1
        ranges: Ranges = {}
        runs = self.partitions[firsts], self.offsets[firsts], self.offsets[lasts]
        for partition, first, last in zip(*(run.tolist() for run in runs), strict=True):
            ranges[partition] = (ranges.get(partition, (first,))[0], last + 1)
        return ranges

    def within(self, ranges: Ranges) -> "Read":
        first, after = np.zeros((2, max([*ranges, self.partitions.max(initial=0)]) + 1), np.int64)
        for partition, bounds in ranges.items():
            first[partition], after[partition] = bounds
        rows = np.flatnonzero(
            (self.offsets >= first[self.partitions]) & (self.offsets < after[self.partitions])
        )
        return self.only(rows)

    def only(self, rows: Ints) -> "Read":
        given = self.values
        values = given[rows] if isinstance(given, Packed) else [given[row] for row in rows.tolist()]
        return replace(self, values=values, partitions=self.partitions[rows], offsets=self.offsets[rows])

    def decode(self, options: ReadOptions) -> Decoded:
        return decode_messages(self.values, options)

    def place(self, topic: str, message: int, line: int) -> dict[str, Any]:
        """Where a record is, for its dead letter."""
        partition, offset = int(self.partitions[message]), int(self.offsets[message])
        return {"topic": topic, "partition": partition, "offset": offset, "line": line}


class Source(Protocol):
    topic: str  # Its key in the store.
    name: str
    is_up: bool
    lag: int
    deleted: int
    failed_commits: int

    def open(self, offsets: Mapping[int, int]) -> None: ...

    def close(self) -> None: ...

    def has_another_at(self, witness: Witness, keep_waiting: Callable[[float], None]) -> bool: ...

    def rewind(self) -> dict[int, int]:
        """Start again at the beginning, and give those offsets."""

    def poll(self) -> Read:
        """Waits briefly when there is nothing."""

    def unread(self) -> set[int]: ...

    def throttle(self, held: Mapping[int, int]) -> None: ...

    def commit(self, offsets: Mapping[int, int]) -> None: ...

    def fetch(self, topic: str, ranges: Ranges, keep_waiting: Callable[[float], None]) -> Read: ...
