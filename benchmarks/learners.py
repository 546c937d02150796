"""Every learner's bundle, trained on real flows: scoring alone beside its own library, and in the daemon.

python -m benchmarks.learners DATA [--only scoring|daemon] [--learner NAME]... [--flows N] [--keep DIR]

The models learn UNSW-NB15's official test file, and scoring alone is timed on its held-out rows. The daemon
reads synthetic traffic, with each threshold moved so that about 1% of it alerts. The gap is the largest
difference from the library's probabilities.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import workload
from benchmarks.daemon import backlog
from benchmarks.formats import cpu_seconds
from flowweir.flows.files import read_all
from flowweir.model.bundle import Bundle
from flowweir.model.features import feature_matrix
from flowweir.training.fit import fit
from flowweir.training.learners import LEARNERS
from flowweir.training.splits import stratified_split
from tests.mock_kafka import MockKafka

TRAINING_FILE = "datasets/unsw_nb15_official/UNSW_NB15_testing-set.csv.zst"
SEED = 42
SMALL_BATCH = 10
_SECONDS_A_FIGURE = 0.5


@dataclass(frozen=True)
class Model:
    name: str
    bundle: Bundle
    pipeline: Any


def trained(flows: pl.DataFrame, learners: Sequence[str], folder: Path) -> Iterator[Model]:
    for task in ("binary", "multiclass"):
        for learner in learners:
            bundle, pipeline = (folder / f"{learner}_{task}.{suffix}" for suffix in ("bundle", "joblib"))
            if not bundle.exists():
                fitted = fit(flows, learner, learner, seed=SEED, multiclass=task == "multiclass")
                joblib.dump(fitted.pipeline, pipeline)
                fitted.bundle.save(bundle)
            yield Model(f"`{learner}`, {task}", Bundle.load(bundle), joblib.load(pipeline))


def scoring(models: Sequence[Model], flows: pl.DataFrame) -> None:
    print(f"\n| Flows per CPU-second | flowweir | Its library | Ratio | In batches of {SMALL_BATCH} | Gap |")
    print("|---|--:|--:|--:|--:|--:|")
    for model in models:
        rows = model.pipeline[:-1].transform(feature_matrix(flows, model.bundle.features))
        own, library = model.bundle.predictor.probabilities, model.pipeline[-1].predict_proba
        gap = np.abs(own(rows) - library(rows)).max()
        ours, theirs = (_flows_a_second(score, [rows]) for score in (own, library))
        small = _flows_a_second(own, np.split(rows[: 100 * SMALL_BATCH], 100))
        cells = _rate(ours), _rate(theirs), f"{ours / theirs:.1f}", _rate(small), f"{gap:.0e}"
        print(f"| {model.name} | {' | '.join(cells)} |", flush=True)


def daemon(models: Sequence[Model], flows: int, folder: Path) -> None:
    lines, partitions = workload.records(flows), -(-flows // workload.MESSAGES_A_PARTITION)
    (log := folder / "conn.json").write_bytes(b"\n".join(lines[:20_000]))
    sample = read_all([log])
    print(f"\n| In the daemon, {flows:,} synthetic flows | Flows per CPU-second | Alerting | Peak MB |")
    print("|---|--:|--:|--:|")
    with closing(MockKafka()) as broker:
        broker.create_topic("backlog", partitions)
        workload.fill(broker.address, "backlog", partitions, lines)
        for model in models:
            # Just above the quantile, since trees give many flows the same score.
            threshold = min(1.0, float(np.nextafter(np.quantile(model.bundle.score(sample), 0.99), 2)))
            replace(model.bundle, threshold=threshold).save(path := folder / "timed.bundle")
            seconds, peak, alerting, _ = backlog(folder, broker, "backlog", flows, path)
            print(f"| {model.name} | {_rate(flows / seconds)} | {alerting:.1%} | {peak:.0f} |", flush=True)


def _flows_a_second(score: Callable[[np.ndarray], object], batches: Sequence[np.ndarray]) -> float:
    """The best of at least three passes, and of more where one takes only milliseconds."""
    best, until = math.inf, time.process_time() + _SECONDS_A_FIGURE
    while best == math.inf or time.process_time() < until:
        best = min(best, cpu_seconds(lambda: [score(batch) for batch in batches]))
    return sum(map(len, batches)) / best


def _rate(flows: float) -> str:
    return f"{float(f'{flows:.3g}'):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", choices=("scoring", "daemon"))
    parser.add_argument("--learner", action="append", choices=LEARNERS)
    parser.add_argument("--flows", type=int, default=300_000, help="for the daemon")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the fitted models for the next run")
    options = parser.parse_args()
    flows = read_all([options.data / TRAINING_FILE])
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        (kept := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        models = list(trained(flows, options.learner or LEARNERS, kept))
        if options.only != "daemon":
            scoring(models, flows[stratified_split(flows["label"].to_numpy(), SEED).test])
        if options.only != "scoring":
            daemon(models, options.flows, Path(scratch))


if __name__ == "__main__":
    main()
