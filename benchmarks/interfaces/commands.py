"""The commands that end by themselves."""

import time

from benchmarks.interfaces.bench import Bench, Cost
from benchmarks.interfaces.inputs import Log

# One of each repeated experiment, with the usual learners.
_STUDY_CONFIG = """
transfer = { seeds = [42], units = ["harmonised"] }
stacking = { tasks = ["multiclass"], splits = ["primary"], folds = 2 }
datasets.synthetic.split = "host"
"""


def scan(bench: Bench, log: Log) -> Cost:
    return bench.timed("scan", bench.path(log), "--out=results", *bench.engine_options(log))


def convert(bench: Bench, log: Log) -> Cost:
    return bench.timed("convert", bench.path(log))


def replay(bench: Bench, log: Log, *options: str) -> Cost:
    bench.broker.create_topic(topic := f"replay-{time.time_ns()}", 4)
    return bench.timed("replay", bench.path(log), "--kafka", bench.broker.address, "--topic", topic, *options)


def replay_arrow(bench: Bench, log: Log) -> Cost:
    return replay(bench, log, "--encoding=arrow")


def train(bench: Bench, log: Log) -> Cost:
    return bench.timed("train", bench.path(log), "--out=trained.bundle")


def calibrate(bench: Bench, log: Log) -> Cost:
    return bench.timed("calibrate", bench.path(log), "--out=calibrated.bundle")


def study(name: str, bench: Bench, log: Log) -> Cost:
    (config := bench.folder / "studies.toml").write_text(_STUDY_CONFIG)
    dataset = f"--dataset=synthetic={bench.path(log)}"
    return bench.timed("study", name, dataset, "--config", config, "--jobs=1", "--out=study")
