"""The limits that the daemon is compared with. Prints CPU seconds.

python -m benchmarks.bare_loop ADDRESS TOPIC COUNT consume|json|bare|pandas|kafka-python BUNDLE BOOSTER
"""

import json
import sys
import time
from pathlib import Path

import kafka
import numpy as np
import orjson
import pandas as pd
import polars as pl
import xgboost
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from flowweir.model.bundle import Bundle
from flowweir.model.features import feature_matrix

NAMES = {
    "id.resp_p": "dst_port",
    "orig_ip_bytes": "bytes_fwd",
    "resp_ip_bytes": "bytes_bwd",
    "orig_pkts": "packets_fwd",
    "resp_pkts": "packets_bwd",
}
FAILED = ["S0", "REJ"]
SCHEMA = {
    **dict.fromkeys(("ts", "duration", "id.orig_p", *NAMES), pl.Float64),
    **dict.fromkeys(("uid", "id.orig_h", "id.resp_h", "proto", "conn_state"), pl.String),
}


def kafka_python(address: str, topic: str, count: int) -> float:
    """Consuming only, and at its best: without checksums."""
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=address,
        api_version=(2, 3),
        check_crcs=False,
        auto_offset_reset="earliest",
        max_poll_records=20_000,
    )
    partitions = [
        kafka.TopicPartition(topic, partition) for partition in consumer.partitions_for_topic(topic)
    ]
    began = time.process_time()
    consumer.assign(partitions)
    while count > 0:
        count -= len([message.value for messages in consumer.poll(100).values() for message in messages])
    return time.process_time() - began


def with_pandas(values: list[bytes]) -> pl.DataFrame:
    frame = pd.DataFrame.from_records(list(map(orjson.loads, values)), columns=list(SCHEMA))
    numbers = {name: frame[name].to_numpy(float) for name in ("duration", *NAMES)}
    flags = {"is_tcp": frame["proto"] == "tcp", "has_failed": frame["conn_state"].isin(FAILED)}
    return pl.DataFrame(numbers | {name: flag.to_numpy() for name, flag in flags.items()})


def with_polars(values: list[bytes]) -> pl.DataFrame:
    table = pl.read_ndjson(b"\n".join(values), schema=SCHEMA)
    return table.with_columns(is_tcp=pl.col("proto") == "tcp", has_failed=pl.col("conn_state").is_in(FAILED))


def main(address: str, topic: str, count: str, work: str, bundle_path: str, booster_path: str) -> None:
    if work == "kafka-python":
        print(kafka_python(address, topic, int(count)))
        return
    bundle = Bundle.load(Path(bundle_path))
    booster = xgboost.Booster({"nthread": 1}, model_file=booster_path)
    booster.set_param("nthread", 1)
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "group.id": "bare",
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 10,
        }
    )
    partitions = consumer.list_topics(topic).topics[topic].partitions
    began = time.process_time()
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
    seen = 0
    while seen < int(count):
        values = list(map(Message.value, consumer.consume(20_000, 0.1)))
        seen += len(values)
        if work == "json":
            for value in values:
                json.loads(value)
        elif work != "consume" and values:
            table = (with_pandas if work == "pandas" else with_polars)(values).rename(NAMES)
            state = pl.when("has_failed").then(pl.lit("refused")).otherwise(pl.lit("established"))
            table = table.with_columns(proto=pl.when("is_tcp").then(6).otherwise(17), state=state)
            table = table.cast({"dst_port": pl.UInt16})
            matrix = feature_matrix(table, bundle.features)
            booster.inplace_predict(
                (np.where(np.isnan(matrix), bundle.medians, matrix) - bundle.means) / bundle.scales
            )
    print(time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
