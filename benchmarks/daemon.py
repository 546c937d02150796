"""The daemon beside the bare loop: flows per CPU-second, latency and memory, on synthetic traffic.

python -m benchmarks.daemon [--flows N] [--rounds N] [--only PART...]
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.measure import ALERTS, ONE_THREAD, alert_delays, usage
from benchmarks.workload import MESSAGES_A_PARTITION
from tests.mock_kafka import MockKafka
from tests.program import COMMAND, Daemon, eventually, flowweir

LOOPS = {
    "consume": "consume only",
    "json": "consume and json.loads",
    "kafka-python": "kafka-python, consume only",
    "pandas": "bare loop with pandas",
    "bare": "bare loop",
}
# With no home hosts the model is never judged a misfit, so every alert is paired: the worst case.
NO_HOME = ("--home-net", "192.0.2.0/24")
# Each part's note, topic, bundle and options.
RUNS = {
    "json": ("", "backlog", "some.bundle", ()),
    "arrow": (", Arrow batches", "batches", "some.bundle", ()),
    "misfit": (", as a misfit", "backlog", "every.bundle", ()),
    "paired": (", all paired", "backlog", "every.bundle", NO_HOME),
}
PARTS = ("loops", *RUNS, "scan", "latency", "help")


def start(folder: Path, broker: MockKafka, topic: str, bundle: Path, *options: str) -> Daemon:
    state = Path(tempfile.mkdtemp(dir=folder))
    source = "--kafka", broker.address, "--topic", topic, "--group", state.name
    return Daemon(state, *source, "--model", bundle, *options).started()


def backlog(
    folder: Path, broker: MockKafka, topic: str, flows: int, bundle: Path, *options: str
) -> tuple[float, ...]:
    """CPU seconds from the end of start-up to the last flow, peak memory, and the shares of flows that alert
    and of CPU spent on the store."""
    daemon = start(folder, broker, topic, bundle, *options)
    try:
        before, _ = usage(daemon)
        metrics = daemon.wait_for_flows(flows, 600, pause=1)
        after, peak = usage(daemon)
    finally:
        daemon.stop()

    def total(prefix: str) -> float:
        return sum(value for name, value in metrics.items() if name.startswith(prefix))

    return after - before, peak, total("alerts_total") / flows, total("checkpoint_cpu") / (after - before)


def latency(folder: Path, lines: list[bytes], bundle: Path, rate: int) -> tuple[np.ndarray, float]:
    """Milliseconds from `produce` of a flow until a consumer has its alert, and peak memory."""
    with closing(MockKafka()) as broker:
        broker.create_topic("live", 4)
        broker.create_topic(ALERTS, 4)
        daemon = start(folder, broker, "live", bundle)
        try:
            eventually(lambda: daemon.get("/readyz")[0] == 200)
            time.sleep(1)
            return alert_delays(broker.address, "live", lines, rate), usage(daemon)[1]
        finally:
            daemon.stop()


def scan_seconds(folder: Path, log: str, *options: str | Path) -> float:
    """CPU seconds of the whole command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    flowweir("scan", folder / log, "--model", folder / "some.bundle", *options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def help_seconds() -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run([*COMMAND, "--help"], capture_output=True, check=True)
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(9))


def print_throughput(folder: Path, lines: list[bytes], rounds: int, parts: list[str]) -> None:
    flows, seconds, extras = len(lines), defaultdict(list), defaultdict(list)
    loops = LOOPS if "loops" in parts else {"bare": LOOPS["bare"]}
    with closing(MockKafka()) as broker:
        partitions = -(-flows // MESSAGES_A_PARTITION)
        broker.create_topic("backlog", partitions)
        workload.fill(broker.address, "backlog", partitions, lines)
        if "arrow" in parts:
            batches = workload.arrow_batches(lines)
            partitions = -(-len(batches) // (workload.BYTES_A_PARTITION // max(map(len, batches))))
            broker.create_topic("batches", partitions)
            workload.fill(broker.address, "batches", partitions, batches)
        if "scan" in parts:
            workload.write_tsv(folder / "conn.log", lines)
            workload.write_tsv(folder / "short.log", lines[:10])
            scan_seconds(folder, "short.log")  # The first run may compile.
        for _ in range(rounds):
            for work, name in loops.items():
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.bare_loop",
                    broker.address,
                    "backlog",
                    str(flows),
                ]
                command += [work, folder / "some.bundle", folder / "booster.ubj"]
                seconds[name].append(float(subprocess.check_output(command, env=os.environ | ONE_THREAD)))
            for note, topic, bundle, options in (RUNS[part] for part in RUNS if part in parts):
                spent, peak, alerting, stored = backlog(
                    folder, broker, topic, flows, folder / bundle, *options
                )
                name = f"flowweir run, {alerting:.0%} alerting{note}"
                seconds[name].append(spent)
                extras[name].append((peak, stored))
            if "scan" in parts:
                whole, start_up = (scan_seconds(folder, log) for log in ("conn.log", "short.log"))
                seconds["flowweir scan, Zeek TSV"].append(whole - start_up)
                with_report = scan_seconds(folder, "conn.log", "--out", folder / "scanned")
                seconds["flowweir scan --out, Zeek TSV, start-up included"].append(with_report)
    print(f"\n| Median of {rounds} | Flows per CPU-second | Of the bare loop | Peak MB | Store |")
    for name, spent in seconds.items():
        ratio = statistics.median(bare / own for bare, own in zip(seconds["bare loop"], spent, strict=True))
        extra = "{:.0f} | {:.1%}".format(*np.max(extras[name], axis=0)) if extras[name] else "|"
        print(f"| {name} | {round(flows / statistics.median(spent), -3):,.0f} | {ratio:.0%} | {extra} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    arguments = parser.parse_args()
    parts = arguments.only
    models, lines = workload.models(), workload.records(arguments.flows)
    print(workload.describe(lines))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models.save(folder)
        if not {"loops", "scan", *RUNS}.isdisjoint(parts):
            print_throughput(folder, lines, arguments.rounds, parts)
        if "latency" in parts:
            delays, peak = latency(folder, lines[:800_000], folder / "some.bundle", 20_000)
            median, p99 = np.percentile(delays, [50, 99])
            print(
                f"\nproduce to alert at 20,000 flows/s: median {median:.0f} ms, p99 {p99:.0f} ms "
                f"({len(delays):,} alerts), peak {peak:.0f} MB"
            )
    if "help" in parts:
        print(f"flowweir --help: {help_seconds():.2f} s")


if __name__ == "__main__":
    main()
