"""Reads the daemon's input and outputs from Kafka, and notes when each record was there."""

import time
from dataclasses import dataclass, field
from typing import Any

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from flowweir.config import Config
from flowweir.kafka import Publisher

Record = dict[str, Any]


@dataclass
class Seen:
    """Every record has an added `at`, in seconds since 1970."""

    flows: list[Record] = field(default_factory=list)
    alerts: list[Record] = field(default_factory=list)
    incidents: list[Record] = field(default_factory=list)


class Observer:
    def __init__(self, config: Config) -> None:
        self.seen = Seen()
        self._streams = {
            config.topic or "": self.seen.flows,
            config.outputs.alerts_topic: self.seen.alerts,
            config.outputs.incidents_topic: self.seen.incidents,
        }
        creator = Publisher(config, lambda waited: None)
        self._partitions = [
            TopicPartition(topic, partition, OFFSET_BEGINNING)
            for topic in self._streams
            for partition in creator.partitions(topic)
        ]
        self._consumer = Consumer(
            {"bootstrap.servers": config.kafka, "group.id": "testbed", "fetch.wait.max.ms": 50}
        )
        self._consumer.assign(self._partitions)

    def poll(self, seconds: float = 0.05) -> None:
        for message in self._consumer.consume(5000, seconds):
            if not message.error():
                stream = self._streams[message.topic() or ""]
                # A flow counts from when it was sent, an incident from when it was read: no delay is missed.
                at = message.timestamp()[1] / 1000 if stream is self.seen.flows else time.time()
                stream.append(orjson.loads(message.value() or b"{}") | {"at": at})

    def is_at_end(self) -> bool:
        written = sum(self._consumer.get_watermark_offsets(part, 10)[1] for part in self._partitions)
        return sum(map(len, self._streams.values())) >= written
