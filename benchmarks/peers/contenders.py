"""The programs that are compared, and how to start each and follow its progress."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import ONE_THREAD
from benchmarks.peers.environments import python_with
from benchmarks.peers.jobs.harness import FLOWS
from flowweir.store.database import opened
from tests.program import Daemon

FLOWWEIR = "flowweir"
_SCRAPE_SECONDS = 5
_ROOT = Path(__file__).parents[2]
_SHARED = ("numpy==2.4.6", "orjson==3.13.0", "xgboost-cpu==3.2.0")
_POLARS = "polars==2.2.0"
_REQUIREMENTS = {
    "bytewax": ("bytewax[kafka]==0.21.1", "confluent-kafka==2.16.2", _POLARS, *_SHARED),
    "quix": ("quixstreams==3.28.1", "confluent-kafka==2.12.2", _POLARS, *_SHARED),
    "hand": ("kafka-python==3.0.13", "crc32c==2.9.post0", "pandas==3.1.2", *_SHARED),
}


@dataclass(frozen=True)
class Job:
    title: str
    module: str
    environment: str | None = None  # With none, it runs in the project's own.
    is_limit: bool = False  # A limit does less than the job, and writes no alerts.

    def python(self) -> Path:
        name = self.environment
        return python_with(name, _REQUIREMENTS[name]) if name else Path(sys.executable)


JOBS = {
    "consume": Job("Limit: confluent-kafka, consuming only", "consume_only", is_limit=True),
    "bare": Job("Limit: the bare loop", "bare", is_limit=True),
    "bytewax": Job("Bytewax", "on_bytewax", "bytewax"),
    "bytewax-own-source": Job("Bytewax, with a hand-written source", "on_bytewax_own_source", "bytewax"),
    "quix": Job("Quix Streams", "on_quix", "quix"),
    "hand": Job("By hand, with kafka-python and pandas", "by_hand", "hand"),
}


class RunningJob:
    def __init__(self, job: Job, address: str, models: Path, scratch: Path) -> None:
        self._title, self._progress, self._log = job.title, scratch / "progress", scratch / "log"
        command = [job.python(), "-m", f"benchmarks.peers.jobs.{job.module}", address, models]
        settings = os.environ | ONE_THREAD | {"PYTHONPATH": str(_ROOT)}
        with self._progress.open("w") as progress, self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=progress, stderr=log, cwd=scratch, env=settings)

    def flows(self) -> int:
        if self.process.poll() is not None:
            raise SystemExit(
                f"{self._log.read_text()}{self._title} ended with status {self.process.returncode}"
            )
        whole_lines = self._progress.read_text().split("\n")[:-1]
        return int(whole_lines[-1]) if whole_lines else 0

    scored_flows = flows


class RunningFlowweir:
    """`flowweir run` with its defaults: every detector, the store, and outputs to Kafka and files."""

    def __init__(self, address: str, models: Path, scratch: Path) -> None:
        options = "--kafka", address, "--topic", FLOWS, "--model", models / "some.bundle"
        self._daemon = Daemon(scratch / "state", *options).started()
        self.process = self._daemon.process
        self._scraped_at = time.monotonic()

    def flows(self) -> int:
        """From its store, which costs it nothing. It is also scraped as often as in the Compose stack."""
        if time.monotonic() - self._scraped_at > _SCRAPE_SECONDS:
            self._scraped_at = time.monotonic()
            self._daemon.metrics()
        with opened(self._daemon.state) as store:
            return int(store.execute("SELECT total(next) FROM offsets").fetchone()[0])

    def scored_flows(self) -> int:
        return int(self._daemon.metrics()["flows_total"])


Running = RunningJob | RunningFlowweir
