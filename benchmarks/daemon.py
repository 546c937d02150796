"""The daemon beside the bare loop: flows per CPU-second, latency and memory, on synthetic traffic.

python -m benchmarks.daemon [--flows N] [--rounds N]
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks import workload
from tests.mock_kafka import MockKafka
from tests.program import COMMAND, Daemon, eventually

ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
MESSAGES_A_PARTITION = 12_500  # The mock broker keeps about 5 MiB in each.
LOOPS = {
    "consume": "consume only",
    "json": "consume and json.loads",
    "kafka-python": "kafka-python, consume only",
    "pandas": "bare loop with pandas",
    "bare": "bare loop",
}
# With no home hosts the model is never judged a misfit, so every alert is paired: the worst case.
NO_HOME = ("--home-net", "192.0.2.0/24")


def resident_megabytes(daemon: Daemon, measure: str = "VmRSS") -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(rf"{measure}:\s+(\d+)", status)[1]) * 1024 / 1e6


def usage(daemon: Daemon) -> tuple[float, float]:
    """CPU seconds of all threads, and peak resident megabytes."""
    ticks = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), resident_megabytes(daemon, "VmHWM")


def start(folder: Path, broker: MockKafka, topic: str, bundle: Path, *options: str) -> Daemon:
    state = Path(tempfile.mkdtemp(dir=folder))
    source = "--kafka", broker.address, "--topic", topic, "--group", state.name
    return Daemon(state, *source, "--model", bundle, *options).started()


def backlog(folder: Path, broker: MockKafka, flows: int, bundle: Path, *options: str) -> tuple[float, ...]:
    """CPU seconds from the end of start-up to the last flow, peak memory, and the shares of flows that alert
    and of CPU spent on the store."""
    daemon = start(folder, broker, "backlog", bundle, *options)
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
        broker.create_topic("flowweir.alerts", 4)
        daemon = start(folder, broker, "live", bundle)
        producer = Producer({"bootstrap.servers": broker.address})
        consumer = Consumer(
            {"bootstrap.servers": broker.address, "group.id": "latency", "fetch.wait.max.ms": 5}
        )
        consumer.assign(
            [TopicPartition("flowweir.alerts", partition, OFFSET_BEGINNING) for partition in range(4)]
        )
        producer.list_topics("live")
        eventually(lambda: daemon.get("/readyz")[0] == 200)
        time.sleep(2)
        sent_at, received, sent = np.zeros(len(lines)), [], 0
        began = time.monotonic()
        while (now := time.monotonic()) < began + len(lines) / rate + 1:
            due = min(len(lines), int((now - began) * rate))
            sent_at[sent:due] = now
            for line in lines[sent:due]:
                producer.produce("live", line)
            sent = due
            producer.poll(0)
            received += [(time.monotonic(), message.value()) for message in consumer.consume(1000, 0.002)]
        peak = usage(daemon)[1]
        daemon.stop()
        consumer.close()
    place = {orjson.loads(line)["uid"]: at for at, line in enumerate(lines)}
    return np.array(
        [1000 * (at - sent_at[place[orjson.loads(alert)["flow_id"]]]) for at, alert in received]
    ), peak


def help_seconds() -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run([*COMMAND, "--help"], capture_output=True, check=True)
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(9))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    flows = arguments.flows
    models, lines = workload.models(), workload.records(flows)
    print(
        f"{flows:,} synthetic Zeek JSON records of {sum(map(len, lines)) // flows} bytes, "
        f"{workload.HOSTS:,} hosts"
    )
    with tempfile.TemporaryDirectory() as scratch, closing(MockKafka()) as broker:
        folder = Path(scratch)
        some, every, booster = folder / "some.bundle", folder / "every.bundle", folder / "booster.ubj"
        models.some_alerts.save(some)
        models.all_alerts.save(every)
        booster.write_bytes(models.booster)
        partitions = -(-flows // MESSAGES_A_PARTITION)
        broker.create_topic("backlog", partitions)
        workload.fill(broker.address, "backlog", partitions, lines)
        seconds, extras = defaultdict(list), defaultdict(list)
        for _ in range(arguments.rounds):
            for work, name in LOOPS.items():
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.bare_loop",
                    broker.address,
                    "backlog",
                    str(flows),
                    work,
                    some,
                    booster,
                ]
                seconds[name].append(float(subprocess.check_output(command, env=os.environ | ONE_THREAD)))
            for note, *options in (("", some), (", as a misfit", every), (", all paired", every, *NO_HOME)):
                spent, peak, alerting, stored = backlog(folder, broker, flows, *options)
                name = f"flowweir run, {alerting:.0%} alerting{note}"
                seconds[name].append(spent)
                extras[name].append((peak, stored))
        print(
            f"\n| Median of {arguments.rounds} | Flows per CPU-second | Of the bare loop | Peak MB | Store |"
        )
        for name, spent in seconds.items():
            ratio = statistics.median(
                bare / own for bare, own in zip(seconds["bare loop"], spent, strict=True)
            )
            extra = "{:.0f} | {:.1%}".format(*np.max(extras[name], axis=0)) if extras[name] else "|"
            print(f"| {name} | {round(flows / statistics.median(spent), -3):,.0f} | {ratio:.0%} | {extra} |")
        delays, peak = latency(folder, lines[:800_000], some, 20_000)
    median, p99 = np.percentile(delays, [50, 99])
    print(
        f"\nproduce to alert at 20,000 flows/s: median {median:.0f} ms, p99 {p99:.0f} ms "
        f"({len(delays):,} alerts), peak {peak:.0f} MB"
    )
    print(f"flowweir --help: {help_seconds():.2f} s")


if __name__ == "__main__":
    main()
