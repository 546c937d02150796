"""The limits that the daemon is compared with. Prints CPU seconds.

python -m benchmarks.bare_loop ADDRESS TOPIC COUNT consume|json|bare BUNDLE BOOSTER
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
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
SCHEMA = {
    **dict.fromkeys(("ts", "duration", "id.orig_p", *NAMES), pl.Float64),
    **dict.fromkeys(("uid", "id.orig_h", "id.resp_h", "proto", "conn_state"), pl.String),
}


def main(address: str, topic: str, count: str, work: str, bundle_path: str, booster_path: str) -> None:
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
        elif work == "bare" and values:
            table = pl.read_ndjson(b"\n".join(values), schema=SCHEMA).rename(NAMES)
            table = table.with_columns(proto=pl.when(pl.col("proto") == "tcp").then(6).otherwise(17))
            matrix = feature_matrix(table, bundle.features)
            booster.inplace_predict(
                (np.where(np.isnan(matrix), bundle.medians, matrix) - bundle.means) / bundle.scales
            )
    print(time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
