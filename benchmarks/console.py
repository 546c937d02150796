"""The console on synthetic data: how fast pages answer, what browsing costs scoring, and a report's size.

python -m benchmarks.console [--incidents N] [--flows N] [--rounds N] [--only pages|browsing|report]
"""

import argparse
import random
import shutil
import statistics
import tempfile
import threading
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

import orjson

from benchmarks import workload
from benchmarks.measure import usage
from flowweir.flows.table import SECOND, rfc3339
from flowweir.store.checkpoint import Store
from flowweir.store.database import connect
from tests.mock_kafka import MockKafka
from tests.program import Daemon, eventually, flowweir
from tests.records import Run, T, conn

PATHS = (
    "/incidents",
    "/incidents?page=100",
    "/incidents?severity=high&kind=port_scan",
    "/incidents?host=10.1.2.3",
    "/incidents?q=suspicious+10.1.",
    "/incidents?q=suspicious",
    "/incidents?q=nothing+matches",
    f"/incidents/{0:020x}",
    "/health",
)


def fill_store(folder: Path, count: int) -> None:
    """One incident in 50 is a high one that lists 256 targets; the rest are low, with two hosts."""
    (small,) = Run().feed([conn(n) for n in range(4)]).finish()
    draw = random.Random(1)

    def incident(number: int) -> dict:
        is_large = number % 50 == 0
        source, *targets = (
            f"10.{draw.randrange(4)}.{draw.randrange(256)}.{draw.randrange(256)}"
            for _ in range(257 if is_large else 2)
        )
        began = (T + 20 * number) * SECOND
        return small | {
            "id": f"{draw.getrandbits(80) if number else 0:020x}",
            "severity": "high" if is_large else "low",
            "title": f"4 suspicious flows from {source} to {targets[0]}",
            "first_seen": rfc3339(began),
            "last_seen": rfc3339(began + draw.randrange(3600) * SECOND),
            "kinds": ["port_scan", "model"] if is_large else ["model"],
            "sources": [source],
            "targets": targets,
        }

    with closing(Store(folder)) as store, store.transaction() as database:
        for first in range(0, count, 5000):
            store.commit(None, "", {}, [incident(n) for n in range(first, min(count, first + 5000))], 0)
            database.execute("DELETE FROM outbox")


def start(folder: Path, broker: MockKafka, topic: str) -> Daemon:
    state = folder / "state"
    shutil.rmtree(state, ignore_errors=True)
    shutil.copytree(folder / "stored", state)
    group = f"console-{time.time_ns()}"
    model = folder / "some.bundle"
    return Daemon(
        state, "--kafka", broker.address, "--topic", topic, "--model", model, "--group", group
    ).started()


def fetch_seconds(daemon: Daemon, path: str) -> float:
    began = time.perf_counter()
    code, text = daemon.get(path)
    assert code == 200, text
    return time.perf_counter() - began


def pages(folder: Path, broker: MockKafka, lines: list[bytes]) -> None:
    broker.create_topic("few", 2)
    workload.fill(broker.address, "few", 2, lines[:20_000])
    daemon = start(folder, broker, "few")
    try:
        daemon.wait_for_flows(20_000)
        print(f"\n{'milliseconds, of 9 requests':44} median  slowest  mean CPU")
        for path in PATHS:
            seconds, before = [], thread_seconds(daemon)[1]
            for _ in range(9):
                time.sleep(2 if path == "/health" else 0)  # Past its cache.
                seconds.append(fetch_seconds(daemon, path))
            figures = statistics.median(seconds), max(seconds), (thread_seconds(daemon)[1] - before) / 9
            print(f"{path:42}", *(f"{1000 * figure:8.0f}" for figure in figures))
    finally:
        daemon.stop()


def thread_seconds(daemon: Daemon) -> tuple[float, float]:
    """CPU time of the scoring loop's thread, and of the threads that have ended: those served requests."""
    pid = daemon.process.pid
    living = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            living[int(task.name)] = int((task / "schedstat").read_text().split()[0]) / 1e9
        except OSError:
            continue
    return living[pid], usage(daemon)[0] - sum(living.values())


def backlog(folder: Path, broker: MockKafka, flows: int, readers: int) -> tuple[float, float, float, int]:
    """Wall seconds, CPU seconds of the loop and of requests, and how many pages the readers got."""
    daemon, done, fetched = start(folder, broker, "backlog"), threading.Event(), []

    def browse(first: int) -> None:
        for path in cycle(PATHS[first:] + PATHS[:first]):
            fetch_seconds(daemon, path)
            if done.is_set():
                return
            fetched.append(path)

    def read() -> float:
        with closing(connect(daemon.state, "ro")) as database:
            return database.execute("SELECT total(next) FROM offsets").fetchone()[0]

    threads = [threading.Thread(target=browse, args=[2 * n]) for n in range(readers)]
    try:
        eventually(read)  # Until then the loop only waits for the broker.
        began, before = time.monotonic(), thread_seconds(daemon)
        for thread in threads:
            thread.start()
        eventually(lambda: read() >= flows, 900)
        done.set()
        wall, after = time.monotonic() - began, thread_seconds(daemon)
        for thread in threads:
            thread.join()
    finally:
        done.set()
        daemon.stop()
    return wall, after[0] - before[0], after[1] - before[1], len(fetched)


def browsing(folder: Path, broker: MockKafka, lines: list[bytes], rounds: int) -> None:
    partitions = -(-len(lines) // workload.MESSAGES_A_PARTITION)
    broker.create_topic("backlog", partitions)
    workload.fill(broker.address, "backlog", partitions, lines)
    print(f"\na backlog of {len(lines):,} flows, with readers who never pause")
    print("readers  wall s  loop CPU s  request CPU s  of loop  pages")
    for readers in (0, 4) * rounds:
        wall, loop, requests, fetched = backlog(folder, broker, len(lines), readers)
        print(f"{readers:7} {wall:7.1f} {loop:11.2f} {requests:14.2f} {requests / loop:8.1%} {fetched:6}")


def report(folder: Path, lines: list[bytes]) -> None:
    (log := folder / "conn.json").write_bytes(b"\n".join(lines))
    flowweir("scan", log, "--model", folder / "some.bundle", "--out", folder / "out")
    summary = orjson.loads((folder / "out/summary.json").read_bytes())
    size = (folder / "out/report.html").stat().st_size
    print(
        f"\nreport of {summary['flows']:,} flows and {summary['incidents']:,} incidents: {size / 1e6:.2f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--flows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("pages", "browsing", "report"))
    arguments = parser.parse_args()
    lines = workload.records(arguments.flows)
    with tempfile.TemporaryDirectory() as scratch, closing(MockKafka()) as broker:
        folder = Path(scratch)
        workload.models().some_alerts.save(folder / "some.bundle")
        fill_store(folder / "stored", arguments.incidents)
        print(f"{arguments.incidents:,} stored synthetic incidents")
        if arguments.only in (None, "pages"):
            pages(folder, broker, lines)
        if arguments.only in (None, "browsing"):
            browsing(folder, broker, lines, arguments.rounds)
        if arguments.only in (None, "report"):
            report(folder, lines)


if __name__ == "__main__":
    main()
