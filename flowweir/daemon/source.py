"""What the daemon asks of a source, and Kafka as one: every partition, at offsets that the store decides."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import Any, Protocol

import numpy as np
from confluent_kafka import (
    OFFSET_STORED,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)

from flowweir import kafka
from flowweir.arrays import Ints
from flowweir.config import Config
from flowweir.errors import FlowweirError
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import Decoded, decode_messages
from flowweir.logs import log, warn_rarely

FILES = "(files)"  # Stands for the topic of followed logs. No Kafka topic can have this name.
MAX_MESSAGES = 10_000
POLL_SECONDS = 0.02
MAX_HELD_ROWS = 80_000
_PROBE_SECONDS = 1
_PROBE_TIMEOUT = 4
_CLOSE_SECONDS = 5

Ranges = dict[int, tuple[int, int]]  # By partition, the first offset and the one after the last.


@dataclass
class Read:
    """Messages, in order within each partition."""

    values: list[bytes | None] = field(default_factory=list)
    partitions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    offsets: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    oldest_timestamp: float | None = None

    @staticmethod
    def of(messages: list[Message]) -> "Read":
        if not messages:
            return Read()
        stamp = messages[0].timestamp()[1]
        return Read(
            list(map(Message.value, messages)),
            np.fromiter(map(Message.partition, messages), np.int64, len(messages)),
            np.fromiter(map(Message.offset, messages), np.int64, len(messages)),
            stamp / 1000 if stamp > 0 else None,
        )

    def ranges(self) -> Ranges:
        firsts = np.flatnonzero(np.diff(self.partitions, prepend=-1))
        lasts = np.flatnonzero(np.diff(self.partitions, append=-1))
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
        values = [self.values[row] for row in rows.tolist()]
        return replace(self, values=values, partitions=self.partitions[rows], offsets=self.offsets[rows])

    def decode(self, options: ReadOptions) -> Decoded:
        return decode_messages(self.values, options)

    def place(self, topic: str, message: int, line: int) -> dict[str, Any]:
        """Where a record is, for its dead letter."""
        partition, offset = int(self.partitions[message]), int(self.offsets[message])
        return {"topic": topic, "partition": partition, "offset": offset, "line": line}


class Source(Protocol):
    topic: str  # Its key in the store.
    topic_id: str | None  # What tells it from an earlier topic of that name, where the broker says.
    name: str
    is_up: bool
    lag: int
    deleted: int
    failed_commits: int

    def open(self, offsets: Mapping[int, int]) -> None: ...

    def close(self) -> None: ...

    def rewind(self) -> dict[int, int]:
        """Start again at the beginning, and give those offsets."""

    def poll(self) -> Read:
        """Waits briefly when there is nothing."""

    def unread(self) -> set[int]: ...

    def throttle(self, held: Mapping[int, int]) -> None: ...

    def commit(self, offsets: Mapping[int, int]) -> None: ...

    def fetch(self, topic: str, ranges: Ranges, keep_waiting: Callable[[float], None]) -> Read: ...


class KafkaSource:
    def __init__(self, config: Config) -> None:
        self._consumer = kafka.consumer(config, self._on_commit)
        # A client serves one thread at a time, and a busy `consume` would starve the probe.
        self._admin = kafka.admin(config)
        self.topic = self.name = config.topic or ""
        self.topic_id: str | None = None
        self.is_up = False
        self.deleted = 0
        self.failed_commits = 0
        self.lag = 0
        self._partitions: frozenset[int] = frozenset()
        self._reading: set[int] = set()
        self._paused: set[int] = set()
        self._positions: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._closing = threading.Event()
        self._prober = threading.Thread(target=self._probe, name="kafka-probe", daemon=True)

    def open(self, offsets: Mapping[int, int]) -> None:
        """Partitions without an offset start at the group's commit, or else at the earliest record."""
        self._positions = dict(offsets)
        self._prober.start()

    def close(self) -> None:
        """Closing sends the last commit and waits for the broker, which may never answer."""
        self._closing.set()
        closer = threading.Thread(target=self._consumer.close, name="kafka-close", daemon=True)
        closer.start()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in (closer, self._prober):
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))

    def rewind(self) -> dict[int, int]:
        self._consumer.incremental_unassign([TopicPartition(self.topic, p) for p in self._reading])
        self._reading, self._paused, self._committed = set(), set(), {}
        self._positions = dict.fromkeys({*self._positions, *self._partitions}, 0)
        return dict(self._positions)

    def _probe(self) -> None:
        """An outage looks like a quiet topic to `consume`, so ask the broker for the partitions."""
        while not self._closing.is_set():
            self._admin.poll(0)
            try:
                self._look()
            except KafkaException as error:
                self.is_up = False
                warn_rarely("source down", "cannot reach Kafka: %s", error.args[0].str())
            self._closing.wait(_PROBE_SECONDS if self._partitions else _PROBE_SECONDS / 5)

    def _look(self) -> None:
        cluster = self._admin.list_topics(self.topic, timeout=_PROBE_TIMEOUT)
        topic = cluster.topics[self.topic]
        if topic.error:
            warn_rarely("no topic", "waiting for topic %s: %s", self.topic, topic.error.str())
        elif cluster.controller_id in cluster.brokers:  # The embedded broker has no controller to ask.
            answer = self._admin.describe_topics(
                TopicCollection([self.topic]), request_timeout=_PROBE_TIMEOUT
            )
            id = answer[self.topic].result().topic_id
            self.topic_id = str(id) if id.get_least_significant_bits() else None
        self._partitions = frozenset(topic.partitions)
        self.is_up = not topic.error or topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART

    def poll(self) -> Read:
        if added := sorted(self._partitions - self._reading - self._paused):
            starts = [TopicPartition(self.topic, p, self._positions.get(p, OFFSET_STORED)) for p in added]
            self._consumer.incremental_assign(starts)
            self._reading.update(added)
        messages, ends = self._consume()
        read = Read.of(messages)
        for partition, (first, after) in read.ranges().items():
            self._check_continuity(partition, first)
            self._positions[partition] = after
        for partition, offset in ends.items():
            self._check_continuity(partition, offset)
            self._positions[partition] = offset
        return read

    def _consume(self) -> tuple[list[Message], dict[int, int]]:
        """Messages, and the offset of each partition whose last event was reaching its end."""
        messages = self._consumer.consume(MAX_MESSAGES, POLL_SECONDS)
        ends: dict[int, int] = {}
        events = list(filter(Message.error, messages))
        for event in reversed(events):
            error, partition, offset = event.error(), event.partition(), event.offset()
            assert error is not None
            if error.fatal():
                raise FlowweirError(f"Kafka: {error.str()}")
            if error.code() != KafkaError._PARTITION_EOF:
                warn_rarely(f"consume {error.code()}", "Kafka: %s", error.str())
            elif partition is not None and offset is not None:
                ends.setdefault(partition, offset)
        if events:
            messages = list(filterfalse(Message.error, messages))
            latest = dict(zip(map(Message.partition, messages), map(Message.offset, messages), strict=True))
            ends = {p: offset for p, offset in ends.items() if offset > (latest.get(p) or -1)}
        return messages, ends

    def _check_continuity(self, partition: int, offset: int) -> None:
        expected = self._positions.get(partition, offset)
        if offset < expected:
            log.warning(
                "partition %d went back from offset %d to %d; was the topic recreated?",
                partition,
                expected,
                offset,
            )
        # Compaction and transaction markers leave gaps too, but above the oldest offset that is kept.
        elif offset > expected and (gone := min(offset, self._watermarks(partition)[0]) - expected) > 0:
            self.deleted += gone
            log.warning("Kafka deleted %d records of partition %d before they were read", gone, partition)

    def _watermarks(self, partition: int) -> tuple[int, int]:
        low, high = self._consumer.get_watermark_offsets(TopicPartition(self.topic, partition), cached=True)
        return low, high

    def unread(self) -> set[int]:
        """The partitions that are not known to be at their end."""
        unread, lag = set(self._paused), 0
        for partition in self._reading | self._paused:
            high = self._watermarks(partition)[1]
            position = self._positions.get(partition)
            if high < 0 or position is None or position != high:
                unread.add(partition)
                lag += max(0, high - (position or 0))
        self.lag = lag
        return unread

    def throttle(self, held: Mapping[int, int]) -> None:
        """Stop reading partitions that are far ahead of the merge, until their rows have had their turn."""
        share = max(100, MAX_HELD_ROWS // max(1, len(self._partitions)) // 2)
        self._paused -= {partition for partition in self._paused if held.get(partition, 0) <= share // 2}
        if sum(held.values()) > MAX_HELD_ROWS and (
            ahead := {p for p in self._reading if held.get(p, 0) > share}
        ):
            self._consumer.incremental_unassign([TopicPartition(self.topic, p) for p in ahead])
            self._reading -= ahead
            self._paused |= ahead

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Commits only report lag and seed an empty store, so a failure is counted and no more."""
        changed = [
            TopicPartition(self.topic, p, at) for p, at in offsets.items() if self._committed.get(p) != at
        ]
        if changed and self.is_up:
            self._committed = dict(offsets)
            self._consumer.commit(offsets=changed, asynchronous=True)

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        if error := error or next((partition.error for partition in partitions if partition.error), None):
            self.failed_commits += 1
            self._committed = {}
            warn_rarely("commit", "a commit to Kafka failed, and will be tried again: %s", error.str())

    def fetch(self, topic: str, ranges: Ranges, keep_waiting: Callable[[float], None]) -> Read:
        """Read again what the journal names, before `poll` is first called. Deleted records are left out."""
        if topic == FILES:
            return Read()
        self._consumer.incremental_assign(
            [TopicPartition(topic, p, first) for p, (first, _) in ranges.items()]
        )
        pending, reads, began = set(ranges), [], time.monotonic()
        while pending:
            messages, ends = self._consume()
            read = Read.of(messages)
            reads.append(read.within(ranges))
            done = {p for p, (_, after) in read.ranges().items() if after >= ranges[p][1]} | set(ends)
            if self.is_up and topic == self.topic:
                done |= pending - self._partitions
            if done & pending:
                self._consumer.incremental_unassign([TopicPartition(topic, p) for p in done & pending])
                pending -= done
            keep_waiting(time.monotonic() - began)
        values = [value for read in reads for value in read.values]
        return Read(
            values, np.concatenate([r.partitions for r in reads]), np.concatenate([r.offsets for r in reads])
        )
