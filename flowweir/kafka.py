"""Kafka clients, with the user's librdkafka settings over flowweir's defaults."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from flowweir.config import Config
from flowweir.errors import FlowweirError
from flowweir.logs import warn_rarely

_Client = TypeVar("_Client")
_CONSUMER = {
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 10,  # The default idles for a second whenever the queue fills.
    "fetch.max.bytes": 4 << 20,
    "queued.min.messages": 20_000,
    "queued.max.messages.kbytes": 8 << 10,
}
_SAMPLE_BYTES = 64 << 20
_PRODUCER = {
    "enable.idempotence": True,
    "linger.ms": 20,  # Every step ends in a flush, which does not linger.
    "message.timeout.ms": 0,
    "queue.buffering.max.kbytes": 8 << 10,
    "queue.buffering.max.messages": 20_000,
}


def _on_error(error: KafkaError) -> None:
    warn_rarely(f"kafka {error.code()}", "Kafka: %s", error.str())


def _client(
    kind: Callable[..., _Client], config: Config, defaults: dict[str, Any], own: Any, fixed: dict[str, Any]
) -> _Client:
    if not config.kafka or not (config.topic or config.follow):
        raise FlowweirError("give --kafka HOST:PORT and --topic NAME, or set kafka and topic in the config")
    given = {key: value.get_secret_value() for key, value in (config.librdkafka | own).items()}
    # Errors reach the log through the callback, where they are rate-limited.
    base = {
        "bootstrap.servers": config.kafka,
        "client.id": "flowweir",
        "reconnect.backoff.max.ms": 2000,
        "log_level": 7 if "debug" in given else 2,
    }
    try:
        return kind(
            base
            | defaults
            | given
            | fixed
            | {"error_cb": _on_error, "logger": logging.getLogger("librdkafka")}
        )
    except KafkaException as error:
        raise FlowweirError(f"bad librdkafka setting: {error.args[0].str()}") from None
    except (TypeError, ValueError) as error:
        raise FlowweirError(f"bad librdkafka setting: {error}") from None


def consumer(config: Config, on_commit: Callable[..., None], **defaults: Any) -> Consumer:
    fixed = {
        "on_commit": on_commit,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
    }
    defaults = {**_CONSUMER, "group.id": config.group, **defaults}
    return _client(Consumer, config, defaults, config.librdkafka_consumer, fixed)


def admin(config: Config) -> AdminClient:
    return _client(AdminClient, config, {}, config.librdkafka_consumer, {})


def latest_messages(config: Config, count: int, seconds: float = 10) -> list[Message]:
    """About `count` from the ends of the topic's partitions. No offset is committed."""
    topic = config.topic or ""
    with closing(consumer(config, lambda *_: None)) as client:
        try:
            metadata = client.list_topics(topic, timeout=seconds).topics[topic]
            if metadata.error:
                raise FlowweirError(f"cannot read topic {topic}: {metadata.error.str()}")
            share, starts = count // len(metadata.partitions) + 1, []
            for partition in metadata.partitions:
                low, high = client.get_watermark_offsets(TopicPartition(topic, partition), timeout=seconds)
                starts += [TopicPartition(topic, partition, max(low, high - share))] if high > low else []
        except KafkaException as error:
            raise FlowweirError(f"cannot reach Kafka: {error.args[0].str()}") from None
        client.assign(starts)
        messages: list[Message] = []
        unread = {start.partition for start in starts}
        deadline, size = time.monotonic() + seconds, 0
        while unread and len(messages) < 2 * count and size < _SAMPLE_BYTES and time.monotonic() < deadline:
            for message in client.consume(100, 0.05):
                if (fault := message.error()) is None:
                    messages.append(message)
                    size += len(message)
                elif fault.code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition() or 0)
                else:
                    raise FlowweirError(f"cannot read topic {topic}: {fault.str()}")
        if unread and not messages:
            raise FlowweirError(f"topic {topic} has messages, but none arrived within {seconds} s")
        return messages


class Publisher:
    """A producer that waits when its queue is full, and never loses a failure.

    `keep_waiting` is called while the broker holds things up, with the seconds waited; it raises to give up.
    """

    def __init__(self, config: Config, keep_waiting: Callable[[float], None], **defaults: Any) -> None:
        self._keep_waiting = keep_waiting
        self._failure: str | None = None
        fixed = {"delivery.report.only.error": True, "on_delivery": self._on_failure}
        self._producer = _client(Producer, config, _PRODUCER | defaults, config.librdkafka_producer, fixed)

    def partitions(self, topic: str, seconds: float = 10) -> list[int]:
        """Asking creates the topic where the broker allows that."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                metadata = self._producer.list_topics(topic, timeout=seconds).topics[topic]
            except KafkaException as error:
                self._producer.poll(0)
                raise FlowweirError(f"cannot reach Kafka: {error.args[0].str()}") from None
            if metadata.partitions:
                return sorted(metadata.partitions)
            if time.monotonic() > deadline:
                raise FlowweirError(f"cannot write to topic {topic}: {metadata.error}")
            time.sleep(0.2)

    def send(self, topic: str, values: Iterable[bytes], key: str | None = None, partition: int = -1) -> None:
        produce = self._producer.produce
        try:
            for value in values:
                try:
                    produce(topic, value, key, partition)
                except BufferError:
                    self.flush()
                    produce(topic, value, key, partition)
        except KafkaException as error:
            raise FlowweirError(f"cannot write to topic {topic}: {error.args[0].str()}") from None

    def flush(self) -> None:
        """Return once the broker has acknowledged everything sent."""
        began = time.monotonic()
        try:
            while self._producer.flush(0.5):
                self._keep_waiting(time.monotonic() - began)
        except KafkaException as error:
            raise FlowweirError(self._failure or f"cannot write to Kafka: {error.args[0].str()}") from None
        if self._failure:
            raise FlowweirError(self._failure)

    def _on_failure(self, error: KafkaError | None, message: Any) -> None:
        if error:
            self._failure = f"cannot write to topic {message.topic()}: {error.str()}"
