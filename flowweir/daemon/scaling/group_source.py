"""A scorer's share of the input: the partitions that the consumer group gives it."""

import time
from contextlib import suppress
from itertools import pairwise

import numpy as np
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from flowweir.config import Config
from flowweir.daemon.kafka_reader import KafkaReader
from flowweir.daemon.scaling.packing import Stretch
from flowweir.daemon.source import Read
from flowweir.logs import log

_MEMBER = {
    "fetch.wait.max.ms": 100,
    "topic.metadata.refresh.interval.ms": 5000,  # The merge waits for a new partition until it has a scorer.
}
# In the newer protocol the broker decides these, and the client refuses them.
_CLASSIC_MEMBER = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6000,  # The least that Kafka allows by default.
    "heartbeat.interval.ms": 1000,
}
_COMMIT_SECONDS = 1
_REPORT_SECONDS = 10
_ASK_SECONDS = 5


class GroupSource(KafkaReader):
    # Each partition in a step makes a batch, which has a fixed cost here and again in the correlator.
    poll_seconds = 0.05

    def __init__(self, config: Config) -> None:
        protocol = (config.librdkafka | config.librdkafka_consumer).get("group.protocol")
        is_classic = protocol is None or protocol.get_secret_value() == "classic"
        super().__init__(config, config.topic or "", **_MEMBER, **(_CLASSIC_MEMBER if is_classic else {}))
        self.owned: frozenset[int] = frozenset()
        self._sent: dict[int, int] = {}
        self._stamps: dict[tuple[int, int], float] = {}  # Of each message that may begin a stretch.
        self._committed_at = self._reported_at = time.monotonic()

    @property
    def partition_count(self) -> int:
        return max(self._partitions | self.owned, default=-1) + 1

    def open(self) -> None:
        self._prober.start()

    def join(self) -> None:
        self._consumer.subscribe(
            [self.topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    def poll(self) -> tuple[Read, list[Stretch]]:
        """Call `sent` before polling again."""
        self._stamps.clear()
        read, ends = self._consume()
        read, stretches = self._in_stretches(read)
        reached = self._sent | {stretch.partition: stretch.after for stretch in stretches}
        # Transaction markers may follow the last message, and the correlator would wait for them.
        stretches += [
            Stretch(partition, self._advance(partition, end, end), end)
            for partition, end in ends.items()
            if partition in self.owned and end != reached.get(partition)
        ]
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            # A correlator with an empty state folder has not seen the earlier reports.
            self._reported_at = time.monotonic()
            quiet = self._sent.keys() - {stretch.partition for stretch in stretches}
            stretches += [Stretch(partition, reached[partition], reached[partition]) for partition in quiet]
        return read, stretches

    def sent(self, stretches: list[Stretch]) -> None:
        """The broker has acknowledged their batches, so their offsets may be committed."""
        self._sent |= {stretch.partition: stretch.after for stretch in stretches}
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self._committed_at = time.monotonic()
            self.commit(self._sent)
        elif not stretches:
            return
        self._behind(set(self.owned))

    def _taken(self, messages: list[Message]) -> Read:
        read = Read.of(messages)
        for first in _firsts(read):
            place = int(read.partitions[first]), int(read.offsets[first])
            self._stamps[place] = messages[first].timestamp()[1] / 1000
        return read

    def _in_stretches(self, read: Read) -> tuple[Read, list[Stretch]]:
        runs = read.partitions[np.flatnonzero(np.diff(read.partitions, prepend=-1))].tolist()
        # A rebalance within `consume` can take a partition away, or start it again at its commit.
        if len(runs) > len(set(runs)) or not self.owned.issuperset(runs):
            order = np.argsort(read.partitions, kind="stable")
            order = order[np.isin(read.partitions[order], list(self.owned))]
            read = read.only(order)
        stretches = []
        for first, after in pairwise([*_firsts(read), len(read.values)]):
            partition, offset = int(read.partitions[first]), int(read.offsets[first])
            end = int(read.offsets[after - 1]) + 1
            stamp = offset, self._stamps[partition, offset]
            since = self._advance(partition, offset, end)
            stretches.append(Stretch(partition, since, end, range(first, after), stamp))
        return read, stretches

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if not partitions:
            return
        # Without the commit, a transaction marker before the first message would look like a gap.
        with suppress(KafkaException):
            commits = consumer.committed(partitions, timeout=_ASK_SECONDS)
            self._positions |= {commit.partition: commit.offset for commit in commits if commit.offset >= 0}
        self._own(self.owned | {partition.partition for partition in partitions})

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """A commit now spares the next owner some repeats."""
        numbers = {partition.partition for partition in partitions}
        if self.is_up and (
            sent := [TopicPartition(self.topic, *at) for at in self._sent.items() if at[0] in numbers]
        ):
            with suppress(KafkaException):
                consumer.commit(offsets=sent, asynchronous=False)
        self._on_lost(consumer, partitions)

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            for known in (self._positions, self._sent, self._committed):
                known.pop(partition.partition, None)
        self._own(self.owned - {partition.partition for partition in partitions})

    def _own(self, partitions: frozenset[int]) -> None:
        self.owned = partitions
        log.info("scoring partitions: %s", ", ".join(map(str, sorted(partitions))) or "none")


def _firsts(read: Read) -> list[int]:
    """Where the partition changes, or its offsets go back."""
    partitions, offsets = read.partitions, read.offsets
    breaks = np.flatnonzero((partitions[1:] != partitions[:-1]) | (offsets[1:] <= offsets[:-1])) + 1
    return [0, *breaks.tolist()] if read.values else []
