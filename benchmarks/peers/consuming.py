"""confluent-kafka with nothing around it: the consumer of the bare loop."""

from collections.abc import Iterator

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition


def batches(address: str, topic: str) -> Iterator[list[bytes]]:
    """Message values from the start of every partition, for ever. No batch is empty."""
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "group.id": "bare",
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 10,
        }
    )
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
    while True:
        if values := list(map(Message.value, consumer.consume(20_000, 0.1))):
            yield values
