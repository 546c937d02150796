"""What every case gets, and what it gives back."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks import workload
from benchmarks.daemon import NO_HOME
from benchmarks.interfaces import stopwatch
from benchmarks.interfaces.inputs import ALL_ALERTING, Log
from tests.mock_kafka import MockKafka
from tests.program import COMMAND


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Bench:
    folder: Path  # Lasts for the whole run.
    broker: MockKafka

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def path(self, log: Log) -> Path:
        return log.written(self.folder)

    def engine_options(self, log: Log) -> tuple[object, ...]:
        """The shipped model, unless every flow is to alert and every alert to be paired."""
        return ("--model", self._always_alerting, *NO_HOME) if log.shape == ALL_ALERTING else ()

    @cached_property
    def _always_alerting(self) -> Path:
        workload.models().all_alerts.save(path := self.folder / "all.bundle")
        return path

    def timed(self, *arguments: object) -> Cost:
        """flowweir from the shell, in a folder that is removed afterwards."""
        command = [sys.executable, stopwatch.__file__, *COMMAND, *map(str, arguments)]
        with tempfile.TemporaryDirectory(dir=self.folder) as own:
            result = subprocess.run(command, cwd=own, capture_output=True, text=True)
        if result.returncode:
            raise Failed((result.stderr.strip() or "it was killed").splitlines()[-1])
        return Cost(*map(float, result.stdout.split()))
