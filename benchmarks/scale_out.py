"""Three scorers and a correlator beside one daemon, on a synthetic backlog with attacks in it.

python -m benchmarks.scale_out [--flows N] [--rounds N]

In one run nothing goes wrong. In another, a scorer is killed midway, and a new one joins.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from benchmarks import workload
from benchmarks.measure import usage
from benchmarks.workload import MESSAGES_A_PARTITION
from flowweir.demo.traffic import Traffic, in_order
from tests.mock_kafka import MockKafka
from tests.program import Daemon, eventually

SCORERS = 3
TOPIC = "backlog"
IDLE_SECONDS = 5


@dataclass
class Result:
    flows: int
    alerts: Counter[str]
    incidents: list[dict]
    repeats: int
    # CPU seconds.
    start_up: float
    head: float  # Of the daemon or the correlator, after start-up.
    scorers: float
    idle_share: float


def records(flows: int) -> list[bytes]:
    traffic, seconds = Traffic(7, hosts=workload.HOSTS), flows / workload.FLOWS_A_SECOND
    attacks = (
        traffic.port_scan("10.20.0.5", "10.20.0.9", 1000, 0.1 * seconds, 0.4 * seconds),
        traffic.password_guessing("203.0.113.7", "10.20.0.8", 300, 0.2 * seconds, 0.6 * seconds),
        traffic.flood(500, "10.20.0.7", flows // 50, 0.6 * seconds, 0.1 * seconds),
    )
    table = in_order(traffic.benign(flows - sum(map(len, attacks)), 0, seconds), *attacks)
    table = table.drop("label", "detailedlabel").with_columns(local_orig=True, local_resp=False)
    return table.write_ndjson().encode().splitlines()


def is_midway(scorer: Daemon) -> bool:
    metrics = scorer.metrics()
    return 0 < metrics["scorer_lag_messages"] < 4 * metrics["scorer_flows_total"]


def wait_for_commits(broker: MockKafka, partitions: int, messages: int) -> None:
    every = [TopicPartition(TOPIC, partition) for partition in range(partitions)]
    with closing(Consumer({"bootstrap.servers": broker.address, "group.id": "flowweir"})) as client:
        eventually(lambda: sum(commit.offset for commit in client.committed(every)) == messages, 600, 0.2)


def run(folder: Path, bundle: Path, lines: list[bytes], scorers: int, has_fault: bool = False) -> Result:
    """With no scorers, one daemon does it all."""
    partitions = max(2 * SCORERS, -(-len(lines) // MESSAGES_A_PARTITION))
    with closing(MockKafka()) as broker, ExitStack() as stack:
        for topic in (TOPIC, "flowweir.scored"):
            broker.create_topic(topic, partitions)
        source = "--kafka", broker.address, "--topic", TOPIC, "--model", bundle

        def launch(role: str) -> Daemon:
            process = Daemon(Path(tempfile.mkdtemp(dir=folder)), *source, "--role", role)
            stack.callback(process.kill)
            return process

        workload.fill(broker.address, TOPIC, partitions, lines)
        head = launch("correlate" if scorers else "both").started()
        start_up = [usage(head)[0]]
        team = [launch("score") for _ in range(scorers)]
        with ThreadPoolExecutor() as pool:  # Each is measured as soon as it is up, before it has work.
            start_up += pool.map(lambda scorer: usage(scorer.started())[0], team)
        killed = []
        if has_fault:
            victim = eventually(lambda: next(filter(is_midway, team), None), 600)
            killed.append(usage(victim)[0])
            victim.kill()
            team.remove(victim)
            team.append(launch("score").started())
            start_up.append(usage(team[-1])[0])
        everyone = [head, *team]
        # A scrape costs the daemon CPU, so those wait until the work is nearly done.
        wait_for_commits(broker, partitions, len(lines))
        eventually(lambda: not head.metrics()["source_lag_messages"], 600, pause=1)
        spent = [usage(process)[0] for process in everyone]
        time.sleep(3)
        before = sum(usage(process)[0] for process in everyone)
        time.sleep(IDLE_SECONDS)
        idle = (sum(usage(process)[0] for process in everyone) - before) / IDLE_SECONDS
        metrics = head.metrics()
        head.stop()
        return Result(
            int(metrics["flows_total"]),
            Counter(alert["id"] for alert in head.output("alerts")),
            head.settled_incidents(),
            int(metrics.get("repeated_flows_total", 0)),
            sum(start_up),
            spent[0] - start_up[0],
            sum(spent[1:] + killed) - sum(start_up[1:]),
            idle,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    lines = records(arguments.flows)
    flows = len(lines)
    setups = {
        "one daemon": (0, False),
        f"{SCORERS} scorers and a correlator": (SCORERS, False),
        "the same; one is killed, one joins": (SCORERS, True),
    }
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / "some.bundle"
        workload.models().some_alerts.save(bundle)
        for _ in range(arguments.rounds):
            for name, setup in setups.items():
                results[name].append(run(Path(scratch), bundle, lines, *setup))
    alone, calm, _ = results.values()
    attacks = sorted({kind for i in alone[0].incidents if i["severity"] != "low" for kind in i["kinds"]})
    print(
        f"{flows:,} synthetic flows; one daemon raises {len(alone[0].alerts):,} alerts in "
        f"{len(alone[0].incidents):,} incidents; above low: {', '.join(attacks)}"
    )
    print(
        f"\n| Worst of {arguments.rounds} | Flows lost | Counted twice | Repeats dropped | Same alerts | "
        "Same incidents |"
    )
    for name, runs in results.items():
        counts = [result.flows for result in runs]
        print(
            f"| {name} | {max(0, flows - min(counts)):,} | {max(0, max(counts) - flows):,} "
            f"| {max(r.repeats for r in runs):,} | {all(r.alerts == alone[0].alerts for r in runs)} "
            f"| {all(result.incidents == alone[0].incidents for result in runs)} |"
        )
    median = statistics.median
    print(
        f"\n| Median of {arguments.rounds} | CPU s | Of one daemon | With start-up | Of one daemon | Idle |"
    )
    for name, runs in results.items():
        row = f"| {name} "
        for cost in (lambda r: r.head + r.scorers, lambda r: r.head + r.scorers + r.start_up):
            ratio = median(cost(own) / cost(other) for own, other in zip(runs, alone, strict=True))
            row += f"| {median(map(cost, runs)):.1f} | {ratio:.2f} "
        print(f"{row}| {median(result.idle_share for result in runs):.1%} of a core |")
    seconds = {
        "one daemon": median(result.head for result in alone),
        "the correlator": median(result.head for result in calm),
        "a scorer": median(result.scorers for result in calm),
    }
    speeds = (f"{name} {round(flows / spent, -3):,.0f}" for name, spent in seconds.items())
    print(f"\nflows per CPU-second: {', '.join(speeds)}")


if __name__ == "__main__":
    main()
