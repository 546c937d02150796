"""Synthetic Zeek JSON and a bundle for the speed benchmarks."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import Producer

from flowweir.demo.story import as_flows
from flowweir.demo.traffic import Traffic, in_order
from flowweir.flows import ipc
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.flows.table import SCHEMA
from flowweir.model.bundle import Bundle
from flowweir.training.fit import fit

HOSTS = 5000
FLOWS_A_SECOND = 2000  # Of flow time.
# The mock broker keeps about 5 MiB in each partition.
MESSAGES_A_PARTITION, BYTES_A_PARTITION = 12_500, 4_500_000
FLOWS_A_BATCH = 5000


def records(flows: int, seed: int = 7) -> list[bytes]:
    """Unlabelled, as a sensor writes them."""
    table = in_order(Traffic(seed, hosts=HOSTS).benign(flows, 0, flows / FLOWS_A_SECOND))
    table = table.drop("label", "detailedlabel").with_columns(local_orig=True, local_resp=False)
    return table.write_ndjson().encode().splitlines()


def describe(lines: list[bytes]) -> str:
    size = sum(map(len, lines)) // len(lines)
    return f"{len(lines):,} synthetic Zeek JSON records of {size} bytes, {HOSTS:,} hosts"


def write_tsv(path: Path, lines: list[bytes]) -> None:
    """The same flows as Zeek's tab-separated log."""
    table = pl.read_ndjson(b"\n".join(lines), infer_schema_length=10_000)
    with path.open("wb") as log:
        log.write("\t".join(["#separator \\x09\n#fields", *table.columns]).encode() + b"\n")
        table.write_csv(log, separator="\t", include_header=False, null_value="-", float_precision=6)
        log.write(b"#close\n")


def arrow_batches(lines: list[bytes]) -> list[bytes]:
    """The same flows as Arrow messages."""
    flows = decode_messages([b"\n".join(lines)], ReadOptions()).batch.flows.select(SCHEMA.names())
    return [piece for table in flows.iter_slices(FLOWS_A_BATCH) for piece in ipc.pieces(table)]


@dataclass(frozen=True)
class Models:
    booster: bytes  # The same trees in XGBoost's own format, for the bare loop.
    some_alerts: Bundle
    all_alerts: Bundle

    def save(self, folder: Path) -> None:
        (folder / "booster.ubj").write_bytes(self.booster)
        self.some_alerts.save(folder / "some.bundle")
        self.all_alerts.save(folder / "every.bundle")


def models() -> Models:
    """100 trees of depth 6, fitted to random labels so that the trees are full and alerts hit every host."""
    flows = as_flows(Traffic(1, hosts=HOSTS).benign(50_000, 0, 60))
    flows = flows.with_columns(
        label=pl.Series(np.random.default_rng(1).integers(0, 2, flows.height), dtype=pl.Int8)
    )
    fitted = fit(flows, "benchmark")
    threshold = float(np.quantile(fitted.bundle.score(as_flows(Traffic(2).benign(50_000, 0, 60))), 0.99))
    booster = bytes(fitted.pipeline[-1].get_booster().save_raw("ubj"))
    return Models(booster, replace(fitted.bundle, threshold=threshold), replace(fitted.bundle, threshold=0.0))


def fill(address: str, topic: str, partitions: int, lines: list[bytes]) -> None:
    """Round robin, so that the daemon has to merge every partition, and uncompressed."""
    producer = Producer(
        {
            "bootstrap.servers": address,
            "linger.ms": 1000,
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": (1 << 31) - 1,
            "batch.size": 250_000,
        }
    )
    producer.list_topics(topic)
    for at, line in enumerate(lines):
        producer.produce(topic, line, partition=at % partitions)
    producer.flush()
