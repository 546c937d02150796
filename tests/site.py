"""One test's topics and daemons, with kafka-python as an independent producer and consumer."""

import json
from functools import cached_property

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from tests.program import Daemon, eventually, flowweir

API_VERSION = (2, 3)  # The mock broker does not answer kafka-python's probe for the version.


class Site:
    def __init__(self, broker, topic, folder):
        self.broker, self.topic, self.folder = broker, topic, folder
        self.config = folder / "flowweir.toml"
        self._daemons = []
        self.configure()

    def configure(self, top="", tables=""):
        topics = "".join(
            f'{name}_topic = "{self.topic}.{name}"\n' for name in ("alerts", "incidents", "rejected")
        )
        source = f'kafka = "{self.broker}"\ntopic = "{self.topic}"\ngroup = "{self.topic}"'
        source += f'\nscored_topic = "{self.topic}.scored"'
        self.config.write_text(f"{source}\n{top}\n[outputs]\n{topics}{tables}")

    def launch(self, *arguments, state="state"):
        self._daemons.append(Daemon(self.folder / state, "--config", self.config, *arguments))
        return self._daemons[-1]

    def start(self, *arguments, state="state"):
        return self.launch(*arguments, state=state).started()

    def scorer(self, *arguments):
        """Launched, and not waited for."""
        return self.launch("--role", "score", *arguments, state=f"scorer{len(self._daemons)}")

    def replay(self, *arguments):
        return flowweir("replay", "--config", self.config, *arguments)

    @cached_property
    def _producer(self):
        return KafkaProducer(
            bootstrap_servers=self.broker,
            api_version=API_VERSION,
            linger_ms=50,
            batch_size=200_000,
            enable_idempotence=False,
        )

    @cached_property
    def partitions(self):
        return sorted(self._producer.partitions_for(self.topic))

    def send(self, records, partition=0, topic=None):
        """`partition` may be a function of a record's place."""
        sent = [
            self._producer.send(
                topic or self.topic,
                json.dumps(record).encode() if isinstance(record, dict) else record,
                key=b"" if record is None else None,
                partition=self.partitions[
                    (partition(at) if callable(partition) else partition) % len(self.partitions)
                ],
            )
            for at, record in enumerate(records)
        ]
        self._producer.flush()
        assert all(future.succeeded() for future in sent)

    def consumed(self, stream, at_least, topic=None):
        topic = topic or f"{self.topic}.{stream}"
        consumer = KafkaConsumer(
            bootstrap_servers=self.broker,
            api_version=API_VERSION,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
        )
        consumer.assign([TopicPartition(topic, p) for p in self._producer.partitions_for(topic)])
        records = []

        def enough():
            for messages in consumer.poll(200).values():
                records.extend(json.loads(message.value) for message in messages)
            return len(records) >= at_least

        try:
            eventually(enough, pause=0)
        finally:
            consumer.close()
        return records

    def committed(self):
        consumer = KafkaConsumer(
            bootstrap_servers=self.broker,
            api_version=API_VERSION,
            group_id=self.topic,
            enable_auto_commit=False,
        )
        try:
            return sum(consumer.committed(TopicPartition(self.topic, p)) or 0 for p in self.partitions)
        finally:
            consumer.close()

    def close(self):
        for daemon in self._daemons:
            daemon.kill()
        if "_producer" in vars(self):
            self._producer.close(timeout=1)
