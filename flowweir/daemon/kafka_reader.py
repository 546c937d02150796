"""Consuming one topic: batches, the position in each partition, commits, and whether the broker answers."""

import threading
import time
from collections.abc import Mapping
from itertools import filterfalse
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from flowweir import kafka
from flowweir.config import Config
from flowweir.daemon.source import Read
from flowweir.errors import FlowweirError
from flowweir.logs import log, warn_rarely

# Messages cost half as much when they are taken and dropped while they are still in the processor's cache.
_SIP_MESSAGES, _SIP_BYTES = 512, 2 << 20
_STEP_MESSAGES, _STEP_BYTES = 40_000, 6 << 20
_BACKLOG_BYTES = 4 << 20
_BACKLOG_POLL_SECONDS = 0.1
_QUIET_POLL_SECONDS = 0.2
_PROBE_SECONDS = 1
_PROBE_TIMEOUT = 4
_CLOSE_SECONDS = 5


class KafkaReader:
    """Subclasses decide which partitions are read, and from where."""

    poll_seconds = 0.015

    def __init__(self, config: Config, topic: str, **defaults: Any) -> None:
        self._consumer = kafka.consumer(config, self._on_commit, **defaults)
        # A client serves one thread at a time, and a busy `consume` would starve the probe.
        self._admin = kafka.admin(config)
        self.topic = self.name = topic
        self.is_up = False
        self.deleted = 0
        self.failed_commits = 0
        self.lag = 0
        self._sip = self._message_bytes = 1
        self._is_quiet = False
        self._partitions: frozenset[int] = frozenset()
        self._positions: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._closing = threading.Event()
        self._prober = threading.Thread(target=self._probe, name="kafka-probe", daemon=True)

    def close(self) -> None:
        """Closing sends the last commit and waits for the broker, which may never answer."""
        self._closing.set()
        closer = threading.Thread(target=self._consumer.close, name="kafka-close", daemon=True)
        closer.start()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in (closer, self._prober):
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))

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

    def _consume(self) -> tuple[Read, dict[int, int]]:
        """Messages, and the offset of each partition whose last event was reaching its end."""
        # In a backlog nobody waits for a quick answer, and full steps cost less.
        is_backlog = self.lag * self._message_bytes > _BACKLOG_BYTES
        # `poll` returns with the first message, so it can wait long at no cost in latency.
        first = self._consumer.poll(_QUIET_POLL_SECONDS) if self._is_quiet else None
        if self._is_quiet and first is None:
            return Read(), {}
        ends: dict[int, int] = {}
        reads = [] if first is None else [self._read_of([first], ends)]
        deadline = time.monotonic() + (_BACKLOG_POLL_SECONDS if is_backlog else self.poll_seconds)
        count = size = 0
        while count < _STEP_MESSAGES and size < _STEP_BYTES and (left := deadline - time.monotonic()) > 0:
            sip = self._read_of(self._consumer.consume(self._sip, min(left, self.poll_seconds)), ends)
            if not sip.values:
                break
            reads.append(sip)
            count, size = count + len(sip.values), size + sip.size
            # A message can hold thousands of records, so size the next sip in bytes.
            self._message_bytes = max(1, sip.size // len(sip.values))
            self._sip = min(max(1, _SIP_BYTES // self._message_bytes), 4 * self._sip, _SIP_MESSAGES)
        read = Read.together(reads)
        self._is_quiet = not read.values and not ends and not self.lag
        return read, {p: offset for p, offset in ends.items() if offset >= read.ranges.get(p, (0, 0))[1]}

    def _read_of(self, messages: list[Message], ends: dict[int, int]) -> Read:
        events = list(filter(Message.error, messages))
        for event in events:
            error, partition, offset = event.error(), event.partition(), event.offset()
            assert error is not None
            if error.fatal():
                raise FlowweirError(f"Kafka: {error.str()}")
            if error.code() != KafkaError._PARTITION_EOF:
                warn_rarely(f"consume {error.code()}", "Kafka: %s", error.str())
            elif partition is not None and offset is not None:
                ends[partition] = offset
        return self._taken(list(filterfalse(Message.error, messages)) if events else messages)

    def _taken(self, messages: list[Message]) -> Read:
        return Read.of(messages)

    def _advance(self, partition: int, offset: int, after: int) -> int:
        """Note a run of messages. Returns the offset from which none was missed."""
        expected = self._positions.get(partition, offset)
        self._positions[partition] = after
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
            return expected + gone
        return min(expected, offset)

    def _watermarks(self, partition: int) -> tuple[int, int]:
        low, high = self._consumer.get_watermark_offsets(TopicPartition(self.topic, partition), cached=True)
        return low, high

    def _behind(self, partitions: set[int]) -> set[int]:
        """Those that are not known to be at their end. This measures the lag too."""
        behind, lag = set(), 0
        for partition in partitions:
            high = self._watermarks(partition)[1]
            position = self._positions.get(partition)
            if high < 0 or position is None or position != high:
                behind.add(partition)
                lag += max(0, high - (position or 0))
        self.lag = lag
        return behind

    def commit(self, offsets: Mapping[int, int]) -> None:
        """A commit that fails can only cause repeats, so it is counted and no more."""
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
