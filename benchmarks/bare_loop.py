"""The limits that the daemon is compared with. Prints CPU seconds.

python -m benchmarks.bare_loop ADDRESS TOPIC COUNT consume|json|bare|pandas|kafka-python BUNDLE BOOSTER
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import xgboost

from benchmarks.peers.consuming import batches
from flowweir.model.bundle import Bundle
from flowweir.model.features import feature_matrix

Work = Callable[[list[bytes]], object]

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
    import kafka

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
    import pandas as pd

    frame = pd.DataFrame.from_records(list(map(orjson.loads, values)), columns=list(SCHEMA))
    numbers = {name: frame[name].to_numpy(float) for name in ("duration", *NAMES)}
    flags = {"is_tcp": frame["proto"] == "tcp", "has_failed": frame["conn_state"].isin(FAILED)}
    return pl.DataFrame(numbers | {name: flag.to_numpy() for name, flag in flags.items()})


def with_polars(values: list[bytes]) -> pl.DataFrame:
    table = pl.read_ndjson(b"\n".join(values), schema=SCHEMA)
    return table.with_columns(is_tcp=pl.col("proto") == "tcp", has_failed=pl.col("conn_state").is_in(FAILED))


def scorer(decode: Callable[[list[bytes]], pl.DataFrame], bundle_path: Path, booster_path: Path) -> Work:
    bundle = Bundle.load(bundle_path)
    booster = xgboost.Booster({"nthread": 1}, model_file=booster_path)
    booster.set_param("nthread", 1)

    def score(values: list[bytes]) -> None:
        table = decode(values).rename(NAMES)
        state = pl.when("has_failed").then(pl.lit("refused")).otherwise(pl.lit("established"))
        table = table.with_columns(proto=pl.when("is_tcp").then(6).otherwise(17), state=state)
        table = table.cast({"dst_port": pl.UInt16})
        matrix = feature_matrix(table, bundle.features)
        booster.inplace_predict(
            (np.where(np.isnan(matrix), bundle.medians, matrix) - bundle.means) / bundle.scales
        )

    return score


def load_json(values: list[bytes]) -> None:
    for value in values:
        json.loads(value)


def main(address: str, topic: str, count: str, work: str, bundle_path: str, booster_path: str) -> None:
    if work == "kafka-python":
        print(kafka_python(address, topic, int(count)))
        return
    files = Path(bundle_path), Path(booster_path)
    works: dict[str, Work] = {
        "consume": len,
        "json": load_json,
        "bare": scorer(with_polars, *files),
        "pandas": scorer(with_pandas, *files),
    }
    works[work]([b'{"id.resp_p": 0, "proto": "", "conn_state": ""}'])  # Imports and first calls are start-up.
    stream = batches(address, topic)
    began, seen = time.process_time(), 0
    while seen < int(count):
        values = next(stream)
        works[work](values)
        seen += len(values)
    print(time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
