"""confluent-kafka with nothing around it: the consumer of the bare loop."""

from collections.abc import Iterator, Mapping

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition


def from_the_start(address: str, topic: str, settings: Mapping[str, int]) -> Consumer:
    consumer = Consumer({"bootstrap.servers": address, "group.id": "bare", **settings})
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
    return consumer


def batches(address: str, topic: str) -> Iterator[list[bytes]]:
    """Message values from every partition, for ever. No batch is empty."""
    consumer = from_the_start(address, topic, {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10})
    while True:
        if values := list(map(Message.value, consumer.consume(20_000, 0.1))):
            yield values
