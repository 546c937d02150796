"""Kafka as a source: every partition of the topic, at offsets that the store decides."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import OFFSET_STORED, TopicPartition

from flowweir.config import Config
from flowweir.daemon.kafka_reader import KafkaReader
from flowweir.daemon.source import FILES, MAX_HELD_ROWS, Ranges, Read, Witness


class KafkaSource(KafkaReader):
    def __init__(self, config: Config, topic: str, **defaults: Any) -> None:
        super().__init__(config, topic, **defaults)
        self._reading: set[int] = set()
        self._paused: set[int] = set()

    def open(self, offsets: Mapping[int, int]) -> None:
        """Partitions without an offset start at the group's commit, or else at the earliest record."""
        self._positions = dict(offsets)
        if not self._prober.is_alive():
            self._prober.start()

    def has_another_at(self, witness: Witness, keep_waiting: Callable[[float], None]) -> bool:
        """Whether the topic was recreated since it held this message. Call before `poll`."""
        partition, offset, timestamp = witness
        began = time.monotonic()
        while not self.is_up:
            keep_waiting(time.monotonic() - began)
            time.sleep(self.poll_seconds)
        found = self.fetch(self.topic, {partition: (offset, offset + 1)}, keep_waiting)
        if found.values:
            return found.oldest_timestamp != timestamp
        # Retention and compaction remove messages too, but never lower the end.
        return partition not in self._partitions or self._watermarks(partition)[1] in range(offset + 1)

    def rewind(self) -> dict[int, int]:
        self._positions = dict.fromkeys({*self._positions, *self._partitions}, 0)
        return dict(self._positions)

    def poll(self) -> Read:
        if added := sorted(self._partitions - self._reading - self._paused):
            starts = [TopicPartition(self.topic, p, self._positions.get(p, OFFSET_STORED)) for p in added]
            self._consumer.incremental_assign(starts)
            self._reading.update(added)
        read, ends = self._consume()
        for partition, (first, after) in read.ranges.items():
            self._advance(partition, first, after)
        for partition, offset in ends.items():
            self._advance(partition, offset, offset)
        return read

    def unread(self) -> set[int]:
        """The partitions that are not known to be at their end."""
        return self._behind(self._reading | self._paused) | self._paused

    def throttle(self, held: Mapping[int, int]) -> None:
        """Stop reading partitions that are far ahead of the merge, until their rows have had their turn."""
        share = max(100, MAX_HELD_ROWS // max(1, len(self._partitions)))
        self._paused -= {partition for partition in self._paused if held.get(partition, 0) <= share // 2}
        if sum(held.values()) > MAX_HELD_ROWS and (
            ahead := {p for p in self._reading if held.get(p, 0) > share}
        ):
            self._consumer.incremental_unassign([TopicPartition(self.topic, p) for p in ahead])
            self._reading -= ahead
            self._paused |= ahead

    def fetch(self, topic: str, ranges: Ranges, keep_waiting: Callable[[float], None]) -> Read:
        """Read again what the journal names, before `poll` is first called. Deleted records are left out."""
        if topic == FILES:
            return Read()
        self._consumer.incremental_assign(
            [TopicPartition(topic, p, first) for p, (first, _) in ranges.items()]
        )
        pending, reads, began = set(ranges), [], time.monotonic()
        while pending:
            read, ends = self._consume()
            reads.append(read.within(ranges))
            done = {p for p, (_, after) in read.ranges.items() if after >= ranges[p][1]} | set(ends)
            if self.is_up and topic == self.topic:
                done |= pending - self._partitions
            if done & pending:
                self._consumer.incremental_unassign([TopicPartition(topic, p) for p in done & pending])
                pending -= done
            keep_waiting(time.monotonic() - began)
        return Read.together(reads)
