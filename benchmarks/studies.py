"""The studies' time and memory: `python -m benchmarks.studies sharing|transfer|memory DATA`."""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from imblearn.pipeline import Pipeline
from sklearn.ensemble import StackingClassifier
from threadpoolctl import threadpool_limits

from benchmarks.measure import family
from flowweir.arrays import Floats
from flowweir.flows.files import zstd
from flowweir.training.learners.partial import PresentClasses
from flowweir.training.learners.stack import meta_learner
from flowweir.training.studies.catalogue import dataset_settings
from flowweir.training.studies.estimators import recipes
from flowweir.training.studies.settings import load_settings
from flowweir.training.studies.sources import read_source
from flowweir.training.studies.stacking.ensemble import STACK, out_of_fold
from flowweir.training.studies.stacking.experiments import Experiment, experiments, finish
from flowweir.training.studies.stacking.steps import preparation

_CHUNK_ROWS = 100_000
# The learners see a bounded number of rows, so one of them is enough to show what grows.
_ONE_EXPERIMENT = """[stacking]
learners = ["xgboost"]
tasks = ["binary"]
splits = ["random"]
folds = 2
ranking_trees = 5
"""
_JITTERED = (" Flow Duration", "Total Length of Fwd Packets", " Total Length of Bwd Packets")


def shared_way(experiment: Experiment) -> Floats:
    rows, folds = experiment.rows, [job.work(*job.arguments()) for job in experiment.fold_jobs()]
    opinions = out_of_fold(rows.folds, folds)
    return finish(rows.training, experiment.classes, opinions, rows.test, experiment.design).test[STACK]


def plain_way(experiment: Experiment) -> Floats:
    """scikit-learn's StackingClassifier over one imbalanced-learn pipeline for each learner."""
    rows, settings = experiment.rows, experiment.settings
    learners = {
        recipe.name: PresentClasses(recipe.classifier(settings.seed)) for recipe in experiment.recipes
    }
    pipelines = [
        (name, Pipeline([*preparation(rows.columns, settings), ("learner", learner)]))
        for name, learner in learners.items()
    ]
    folds = [(np.setdiff1d(np.arange(rows.training.height), held), held) for held in rows.folds]
    stack = StackingClassifier(pipelines, meta_learner(settings.seed), cv=folds)
    return stack.fit(rows.training, experiment.classes).predict_proba(rows.test)


def sharing(data: Path, rows: int | None) -> None:
    settings = load_settings(None, "stacking", max_rows=rows)
    source = read_source(
        "nsl-kdd", [data / "datasets/nsl_kdd"], dataset_settings("nsl-kdd", "stacking", settings), print
    )
    experiment = next(
        experiments(source, recipes(settings.stacking.learners, settings), settings.stacking, print)
    )
    results = []
    for way in (shared_way, plain_way):
        wall, cpu = time.perf_counter(), time.process_time()
        with threadpool_limits(1):
            results.append(way(experiment))
        print(f"{way.__name__}: {time.process_time() - cpu:.0f} CPU s, {time.perf_counter() - wall:.0f} s")
    gap = np.abs(np.subtract(*results)).max()
    print(f"{experiment.rows.training.height:,} rows; largest difference {gap:.1e}")


def generate(data: Path, path: Path, rows: int) -> None:
    """Synthetic rows: the CICIDS2017 sample drawn again and again, with its durations and bytes jittered."""
    with zstd.open(data / "datasets/cicids2017_mlcve/random_12k.csv.zst") as file:
        sample = pl.read_csv(file.read(), infer_schema=False)
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, _CHUNK_ROWS):
            drawn = sample[random.integers(0, sample.height, min(_CHUNK_ROWS, rows - first))]
            drawn.with_columns(
                (pl.col(name).cast(pl.Float64) * random.lognormal(0, 0.1, drawn.height))
                .round()
                .cast(pl.Int64)
                for name in _JITTERED
            ).write_csv(file, include_header=not first)


def measure(data: Path, rows: int, arguments: Sequence[str], config: str = "") -> None:
    with TemporaryDirectory() as folder:
        generate(data, flows := Path(folder, "flows.csv"), rows)
        Path(folder, "config").write_text(config)
        command = [sys.executable, "-m", "flowweir", "study", *arguments, f"--config={folder}/config"]
        started, peak, seconds = time.perf_counter(), 0, {}
        process = subprocess.Popen([*command, f"--dataset=cicids2017={flows}", f"--out={folder}/out"])
        while process.poll() is None:
            with suppress(OSError, IndexError):  # A process may end while it is read.
                usage = {pid: _usage(pid) for pid in family(process.pid)}
                peak = max(peak, sum(memory for memory, _ in usage.values()))
                seconds |= {pid: cpu for pid, (_, cpu) in usage.items()}
            time.sleep(0.5)
        if process.returncode:
            sys.exit("the study failed")
        wall = time.perf_counter() - started
        print(
            f"{rows:,} rows: {wall:.0f} s, {sum(seconds.values()):.0f} CPU s, {peak / 1e9:.2f} GB at the peak"
        )


def _usage(pid: int) -> tuple[int, float]:
    """Bytes, with shared pages counted once among the processes, and CPU seconds. Linux only."""
    memory = Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(memory) * 1024, sum(map(int, ticks)) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["sharing", "transfer", "memory"])
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    if options.benchmark == "sharing":
        sharing(options.data, options.rows)
    elif options.benchmark == "transfer":
        measure(
            options.data, options.rows or 2_800_000, ["transfer", "--units=published", "--learner=logistic"]
        )
    else:
        for multiple in (1, 2, 4):
            measure(
                options.data, multiple * (options.rows or 50_000), ["stacking", "--jobs=1"], _ONE_EXPERIMENT
            )


if __name__ == "__main__":
    main()
