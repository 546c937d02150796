"""Kafka as a source: every partition of the topic, at offsets that the store decides."""

import threading
import time
from collections.abc import Callable, Mapping
from itertools import filterfalse

import numpy as np
from confluent_kafka import (
    OFFSET_STORED,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from flowweir import kafka
from flowweir.config import Config
from flowweir.daemon.source import FILES, MAX_HELD_ROWS, Ranges, Read, Witness
from flowweir.errors import FlowweirError
from flowweir.logs import log, warn_rarely

MAX_MESSAGES = 10_000
MAX_BYTES = 4 << 20
POLL_SECONDS = 0.015
_BACKLOG_POLL_SECONDS = 0.1
_PROBE_SECONDS = 1
_PROBE_TIMEOUT = 4
_CLOSE_SECONDS = 5


class KafkaSource:
    def __init__(self, config: Config) -> None:
        self._consumer = kafka.consumer(config, self._on_commit)
        # A client serves one thread at a time, and a busy `consume` would starve the probe.
        self._admin = kafka.admin(config)
        self.topic = self.name = config.topic or ""
        self.is_up = False
        self.deleted = 0
        self.failed_commits = 0
        self.lag = 0
        self._batch = 16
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

    def has_another_at(self, witness: Witness, keep_waiting: Callable[[float], None]) -> bool:
        """Whether the topic was recreated since it held this message. Call before `poll`."""
        partition, offset, timestamp = witness
        began = time.monotonic()
        while not self.is_up:
            keep_waiting(time.monotonic() - began)
            time.sleep(POLL_SECONDS)
        found = self.fetch(self.topic, {partition: (offset, offset + 1)}, keep_waiting)
        if found.values:
            return found.oldest_timestamp != timestamp
        # Retention and compaction remove messages too, but never lower the end.
        return partition not in self._partitions or self._watermarks(partition)[1] in range(offset + 1)

    def rewind(self) -> dict[int, int]:
        self._positions = dict.fromkeys({*self._positions, *self._partitions}, 0)
        return dict(self._positions)

    def _probe(self) -> None:
        """An outage looks like a quiet topic to `consume`, so ask the broker for the partitions."""
        while not self._closing.is_set():
            self._admin.poll(0)
            try:
                topic = self._admin.list_topics(self.topic, timeout=_PROBE_TIMEOUT).topics[self.topic]
            except KafkaException as error:
                self.is_up = False
                warn_rarely("source down", "cannot reach Kafka: %s", error.args[0].str())
            else:
                self._partitions = frozenset(topic.partitions)
                self.is_up = not topic.error or topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
                if topic.error:
                    warn_rarely("no topic", "waiting for topic %s: %s", self.topic, topic.error.str())
            self._closing.wait(_PROBE_SECONDS if self._partitions else _PROBE_SECONDS / 5)

    def poll(self) -> Read:
        if added := sorted(self._partitions - self._reading - self._paused):
            starts = [TopicPartition(self.topic, p, self._positions.get(p, OFFSET_STORED)) for p in added]
            self._consumer.incremental_assign(starts)
            self._reading.update(added)
        messages, ends = self._consume()
        read = Read.of(messages)
        for partition, (first, after) in read.ranges.items():
            self._check_continuity(partition, first)
            self._positions[partition] = after
        for partition, offset in ends.items():
            self._check_continuity(partition, offset)
            self._positions[partition] = offset
        return read

    def _consume(self) -> tuple[list[Message], dict[int, int]]:
        """Messages, and the offset of each partition whose last event was reaching its end."""
        # In a backlog nobody waits for a quick answer, and full batches cost less.
        seconds = _BACKLOG_POLL_SECONDS if self.lag > 2 * MAX_MESSAGES else POLL_SECONDS
        messages = self._consumer.consume(self._batch, seconds)
        if messages:
            # A message can hold thousands of records, so size the next batch in bytes.
            sample = messages[:: len(messages) // 16 + 1]
            size = max(1, sum(map(len, sample)) // len(sample))
            self._batch = min(max(1, MAX_BYTES // size), 4 * self._batch, MAX_MESSAGES)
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
            done = {p for p, (_, after) in read.ranges.items() if after >= ranges[p][1]} | set(ends)
            if self.is_up and topic == self.topic:
                done |= pending - self._partitions
            if done & pending:
                self._consumer.incremental_unassign([TopicPartition(topic, p) for p in done & pending])
                pending -= done
            keep_waiting(time.monotonic() - began)
        values = [value for read in reads for value in read.values]
        partitions, offsets = np.concatenate([[r.partitions, r.offsets] for r in reads], axis=1)
        return Read(values, partitions, offsets, next((r.oldest_timestamp for r in reads if r.values), None))
