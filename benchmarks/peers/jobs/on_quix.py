"""The job on Quix Streams. Its operators take one record at a time, so a sink gathers batches to score."""

from typing import Any

from quixstreams import Application
from quixstreams.kafka import Producer
from quixstreams.models import TopicAdmin, TopicConfig, TopicManager
from quixstreams.sinks import BaseSink

from benchmarks.peers.jobs import harness
from benchmarks.peers.jobs.model import Model
from benchmarks.peers.jobs.polars_decoder import decode
from benchmarks.peers.jobs.scoring import scored
from benchmarks.peers.jobs.site import Site

_GROUP = "quix"


class ScoringSink(BaseSink):
    """Quix flushes it at each checkpoint. `BatchingSink` would make a small batch of each partition."""

    def __init__(self, model: Model, producer: Producer) -> None:
        super().__init__()
        self._model, self._producer, self._site = model, producer, Site()
        self._values: list[bytes] = []

    def add(
        self, value: bytes, key: Any, timestamp: int, headers: Any, topic: str, partition: int, offset: int
    ) -> None:
        self._values.append(value)

    def flush(self) -> None:
        values, self._values = self._values, []
        if values:
            for alert in self._site.advance(scored(self._model, values, decode(values))):
                self._producer.produce(harness.ALERTS, alert)
            self._producer.flush()
            harness.report(self._site.flows)


class MetadataAdmin(TopicAdmin):
    """At start-up Quix asks for each topic's settings, which is the one request that the mock lacks."""

    def inspect_topics(self, topic_names: list[str], timeout: float = 30) -> dict[str, TopicConfig | None]:
        topics = self.list_topics(timeout)
        return {name: TopicConfig(len(topics[name].partitions), 1) for name in topic_names}


def main() -> None:
    address, folder = harness.arguments()
    app = Application(
        address,
        consumer_group=_GROUP,
        auto_offset_reset="earliest",
        commit_interval=2 * harness.BATCH_SECONDS,  # It reads too few records in less to fill a batch.
        consumer_poll_timeout=harness.BATCH_SECONDS,
        consumer_extra_config=dict(harness.LIBRDKAFKA),
        broker_availability_timeout=0,  # Otherwise checked after every message.
        topic_manager=TopicManager(MetadataAdmin(address), _GROUP),
        loglevel="WARNING",
    )
    flows = app.dataframe(app.topic(harness.FLOWS, value_deserializer="bytes"))
    flows.sink(ScoringSink(Model(folder), app.get_producer()))
    harness.stop_garbage_collector()
    app.run()


if __name__ == "__main__":
    main()
