"""librdkafka's mock cluster: a Kafka broker on loopback, inside this process."""

from confluent_kafka import Producer


class EmbeddedBroker:
    """It lives as long as this object, and keeps about 5 MiB a partition."""

    def __init__(self) -> None:
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 2})
        (broker,) = self._owner.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
