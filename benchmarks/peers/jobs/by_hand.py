"""The job by hand, with kafka-python and pandas."""

import time

import orjson
import pandas as pd
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks.peers.jobs import harness
from benchmarks.peers.jobs.model import FAILED_STATES, NUMBERS, TEXTS, Columns, Model
from benchmarks.peers.jobs.scoring import scored
from benchmarks.peers.jobs.site import Site

_API_VERSION = (2, 3)  # The mock broker does not answer kafka-python's probe.


def decode(values: list[bytes]) -> Columns:
    # Left as objects, the columns skip pandas' guessing of types.
    frame = pd.DataFrame(list(map(orjson.loads, values)), columns=[*NUMBERS, *TEXTS], dtype=object)
    numbers = frame[list(NUMBERS)].astype(float).fillna(0).to_numpy().T
    return dict(zip(NUMBERS, numbers, strict=True)) | {
        "host": frame["id.orig_h"].to_numpy(),
        "is_tcp": (frame["proto"] == "tcp").to_numpy(),
        "has_failed": frame["conn_state"].isin(FAILED_STATES).to_numpy(),
    }


def gather(consumer: KafkaConsumer) -> list[bytes]:
    values: list[bytes] = []
    deadline = time.monotonic() + harness.BATCH_SECONDS
    while len(values) < harness.BATCH_ROWS and (left := deadline - time.monotonic()) > 0:
        values += [message.value for messages in consumer.poll(1000 * left).values() for message in messages]
    return values


def main() -> None:
    address, folder = harness.arguments()
    model, site = Model(folder), Site()
    client = {"bootstrap_servers": address, "api_version": _API_VERSION, "metrics_enabled": False}
    producer = KafkaProducer(**client, linger_ms=20, batch_size=1 << 18, enable_idempotence=False)
    consumer = KafkaConsumer(
        **client,
        check_crcs=False,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=10,
        max_poll_records=harness.BATCH_ROWS,
    )
    consumer.assign(
        [TopicPartition(harness.FLOWS, at) for at in consumer.partitions_for_topic(harness.FLOWS)]
    )
    harness.stop_garbage_collector()
    while True:
        if values := gather(consumer):
            for alert in site.advance(scored(model, values, decode(values))):
                producer.send(harness.ALERTS, alert)
            producer.flush()
            harness.report(site.flows)


if __name__ == "__main__":
    main()
