"""flowweir beside the same job on Bytewax, on Quix Streams and by hand, on synthetic traffic.

python -m benchmarks.peers [--flows N] [--rounds N] [--only NAME...] [--broker mock|noida]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.peers.agreement import disagreements
from benchmarks.peers.contenders import FLOWWEIR, JOBS
from benchmarks.peers.noida import Noida
from benchmarks.peers.trial import PARTITIONS, Input, Trial, run_trial
from flowweir.model.bundle import Bundle
from tests.mock_kafka import MockKafka

BROKERS = {"mock": MockKafka, "noida": Noida}
WARM_UP_FLOWS = 20_000


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=positive, default=1_000_000, help="in the backlog")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, help="what to run beside flowweir")
    parser.add_argument("--rate", type=positive, default=20_000, help="flows a second, for latency")
    parser.add_argument("--seconds", type=positive, default=10, help="at that rate, in each round")
    parser.add_argument(
        "--broker",
        choices=BROKERS,
        default="mock",
        help="noida-db ignores a fetch's size and wait: clients hold more, and spin when they have caught up",
    )
    arguments = parser.parse_args()
    if arguments.flows < WARM_UP_FLOWS:
        parser.error(f"fewer than {WARM_UP_FLOWS:,} flows take too little CPU to measure")
    return arguments


def save_preprocessing(bundle: Bundle, folder: Path) -> None:
    """As plain JSON, since the peers' environments cannot load a bundle."""
    fitted = {name: getattr(bundle, name).tolist() for name in ("medians", "means", "scales")}
    fitted |= {"features": bundle.features, "threshold": bundle.threshold}
    (folder / "preprocessing.json").write_text(json.dumps(fitted))


def print_table(trials: dict[str, list[Trial]]) -> None:
    """Speeds are medians of the rounds, and a ratio is taken within each round. Delays are pooled."""
    print("| | Flows per CPU-second | Range | Of flowweir | Latency, median | p99 | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    speeds = {name: np.array([trial.flows_per_cpu_second for trial in own]) for name, own in trials.items()}
    for name in sorted(trials, key=lambda name: -np.median(speeds[name])):
        least, median, most = (f"{round(x, -3):,.0f}" for x in np.percentile(speeds[name], [0, 50, 100]))
        delays = np.concatenate([trial.delays for trial in trials[name]])
        cells = [
            JOBS[name].title if name in JOBS else "**`flowweir run`**",
            median,
            f"{least} to {most}",
            f"{np.median(speeds[name] / speeds[FLOWWEIR]):.2f}",
            *(f"{np.percentile(delays, share):.0f} ms" if delays.size else "" for share in (50, 99)),
            f"{max(trial.peak_megabytes for trial in trials[name]):.0f} MB",
        ]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    arguments = parse_arguments()
    jobs = {name: job for name, job in JOBS.items() if name in arguments.only}
    for job in jobs.values():
        job.python()  # So that an install fails before anything is measured.
    models, live_from = workload.models(), WARM_UP_FLOWS + arguments.flows
    lines = workload.records(live_from + arguments.rate * arguments.seconds)
    records = Input(lines[:WARM_UP_FLOWS], lines[WARM_UP_FLOWS:live_from], lines[live_from:], arguments.rate)
    trials: dict[str, list[Trial]] = {name: [] for name in (FLOWWEIR, *jobs)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models.save(folder)
        save_preprocessing(models.some_alerts, folder)
        for number in range(1, arguments.rounds + 1):
            for name, own in trials.items():
                print(f"round {number}: {name}", file=sys.stderr)
                job = jobs.get(name)
                own.append(run_trial(job, BROKERS[arguments.broker], folder, records))
                if job and not job.is_limit:
                    faults = list(disagreements(own[-1], trials[FLOWWEIR][-1], models.some_alerts.threshold))
                    if faults:
                        raise SystemExit(f"{name} did not do the same job: {'; '.join(faults)}")
    print(
        f"{workload.describe(records.backlog)}, in {PARTITIONS} partitions on the {arguments.broker} broker."
    )
    print(f"Rounds: {arguments.rounds}. Latency is at {arguments.rate:,} flows a second.")
    flows, alerts = trials[FLOWWEIR][-1].flows, len(trials[FLOWWEIR][-1].alerts)
    print(f"Every peer run agreed with flowweir on {flows:,} flows and {alerts:,} alerts.\n")
    print_table(trials)


if __name__ == "__main__":
    main()
