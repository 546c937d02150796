"""Kills, an outage, and a long run with a spoofed flood, on synthetic traffic.

python -m benchmarks.survival kills|soak
"""

import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import polars as pl
from confluent_kafka import Producer

from benchmarks import workload
from benchmarks.measure import resident_megabytes, usage
from flowweir.demo.traffic import Traffic, in_order
from tests.mock_kafka import MockKafka
from tests.program import eventually
from tests.records import T, conn
from tests.site import Site
from tests.test_recovery import settled

KILLS, OUTAGE_SECONDS, BACKLOG = 50, 30, 1_000_000
SOAK_FLOWS, SPOOFED, CHUNK, LINES_A_MESSAGE = 50_000_000, 5_000_000, 100_000, 500


def kills(broker: MockKafka, site: Site, bundle: Path) -> None:
    traffic = Traffic(3, hosts=workload.HOSTS)
    attacks = (
        traffic.port_scan("10.9.0.1", "10.9.0.2", 3000, 100, 900),
        traffic.password_guessing("10.9.0.3", "10.9.0.4", 900, 1500, 1800),
        traffic.flood(5000, "10.9.0.5", 20_000, 3000, 200),
    )
    lines = in_order(traffic.benign(BACKLOG, 0, 4000), *attacks).write_ndjson().encode().splitlines()
    broker.create_topic(site.topic, 100)
    workload.fill(broker.address, site.topic, 100, lines)
    options = "--model", bundle, "--threshold", "budget"
    clean = settled(site.start(*options, "--group", "clean", state="clean"), len(lines))
    draw, restarts, inside = random.Random(1), [], 0
    site.configure("snapshot_seconds = 1")
    for point in sorted(draw.uniform(0, 0.8 * len(lines)) for _ in range(KILLS)):
        began = time.monotonic()
        daemon = site.launch(*options)
        if draw.random() < 0.2:  # During start-up and recovery.
            time.sleep(draw.uniform(0.5, 3))
        else:
            before = daemon.started().metrics()["flows_total"]
            daemon.wait_for_flows(min(len(lines), before + 1), pause=0.02)
            restarts.append(time.monotonic() - began)
            inside += daemon.wait_for_flows(point, pause=0.02)["flows_total"] < len(lines)
        daemon.kill()
    daemon = site.start(*options)
    before = daemon.wait_for_flows(0.8 * len(lines), pause=0.02)["flows_total"]
    broker.set_up(False)
    time.sleep(OUTAGE_SECONDS)
    broker.set_up(True)
    flows, alerts, incidents = settled(daemon, len(lines))
    print(
        f"{KILLS} kills ({KILLS - len(restarts)} during start-up, {inside} inside the backlog) and a "
        f"{OUTAGE_SECONDS} s outage at flow {before:,.0f} of {flows:,.0f}: "
        f"{len(clean[1].keys() - alerts.keys())} of {len(clean[1]):,} alerts lost, "
        f"{len(daemon.output('alerts')) - len(alerts):,} repeated; same alerts: {alerts == clean[1]}; "
        f"same {len(incidents):,} incidents: {incidents == clean[2]}; slowest restart {max(restarts):.1f} s"
    )


def soak_chunk(background: pl.DataFrame, number: int) -> pl.DataFrame:
    """50 s of flow time. The flood is half the flows of a hundred chunks, and a beacon calls in each."""
    seconds, row = CHUNK / workload.FLOWS_A_SECOND, pl.int_range(pl.len())
    chunk = background.with_columns(pl.col("ts") + number * seconds, pl.col("uid") + f"{number}")
    flood_number = number - SOAK_FLOWS // CHUNK // 2
    if not 0 <= flood_number < 2 * SPOOFED // CHUNK:
        return chunk
    source = (row + flood_number * CHUNK) // 2
    address = pl.format(
        "{}.{}.{}.{}", 11 + source // 2**24, source // 2**16 % 256, source // 256 % 256, source % 256
    )
    syn = {"id.orig_h": address, "id.resp_h": pl.lit("10.9.0.5"), "id.resp_p": 80, "proto": pl.lit("tcp")}
    syn |= {
        "conn_state": pl.lit("S0"),
        "orig_pkts": 1,
        "orig_ip_bytes": 40,
        "resp_pkts": 0,
        "resp_ip_bytes": 0,
    }
    syn |= {"ts": pl.col("ts") + pl.col("duration"), "duration": 0.0}
    flooded = chunk.with_columns(
        pl.when(row % 2 == 0).then(value).otherwise(name).alias(name) for name, value in syn.items()
    )
    call = pl.DataFrame([conn(number * seconds + seconds, "10.9.0.7", "203.0.113.9", 443, alerts=False)])
    return pl.concat([flooded, call], how="diagonal_relaxed")


def soak(broker: MockKafka, site: Site, bundle: Path) -> None:
    background = in_order(Traffic(4, T, workload.HOSTS).benign(CHUNK, 0, CHUNK / workload.FLOWS_A_SECOND))
    background = background.drop(
        "label", "detailedlabel", "history", "missed_bytes", "orig_bytes", "resp_bytes"
    )
    broker.create_topic(site.topic, 32)
    producer = Producer({"bootstrap.servers": broker.address, "linger.ms": 100})
    daemon, sent, memory = site.start("--model", bundle, "--threshold", "budget"), 0, []
    for number in range(SOAK_FLOWS // CHUNK):
        chunk = soak_chunk(background, number)
        for at, part in enumerate(chunk.iter_slices(LINES_A_MESSAGE)):
            producer.produce(site.topic, part.write_ndjson(), partition=at % 32)
        producer.flush()
        daemon.wait_for_flows(sent, 600, pause=0.4)  # One chunk behind, which the mock broker can hold.
        sent += chunk.height
        if number % 50 == 49:
            memory.append(resident_megabytes(daemon))
    metrics = daemon.wait_for_flows(sent)
    peak = usage(daemon)[1]
    eventually(lambda: daemon.metrics()["source_lag_messages"] == 0)
    daemon.stop()
    print(
        f"{metrics['flows_total']:,.0f} flows; "
        f"resident MB after each 5 million: {[round(size) for size in memory]}; peak {peak:.0f}"
    )
    for incident in daemon.incidents():
        if {"10.9.0.5", "10.9.0.7"} & {*incident["sources"], *incident["targets"]} and incident[
            "severity"
        ] != "low":
            print(incident["severity"], incident["title"])


def main(run: str) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(MockKafka()) as broker,
        closing(Site(broker.address, "flows", Path(folder))) as site,
    ):
        workload.models().some_alerts.save(Path(folder) / "bundle")
        {"kills": kills, "soak": soak}[run](broker, site, Path(folder) / "bundle")


if __name__ == "__main__":
    main(sys.argv[1])
