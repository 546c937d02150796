"""A study's folder, and the jobs that fill it: in parallel, each saved as it ends, so that a run resumes."""

import hashlib
import platform
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import orjson
import polars as pl
from pydantic import BaseModel
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from flowweir import __version__
from flowweir.errors import FlowweirError
from flowweir.staging import staged
from flowweir.training.splits import tolerating_rare_classes

_LIBRARIES = ("numpy", "scipy", "polars", "scikit-learn", "imbalanced-learn", "lightgbm", "catboost")


@dataclass(frozen=True)
class Job:
    title: str
    identity: Any  # All that the result depends on, as JSON.
    work: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]]  # Made only when the job is about to start.


@dataclass(frozen=True)
class Outcome:
    value: Any
    cpu_seconds: float
    warnings: list[str]


@dataclass
class Workspace:
    folder: Path
    jobs: int = -1
    on_note: Callable[[str], object] = lambda note: None
    on_progress: Callable[[int, int, str], object] = lambda done, total, title: None
    notes: list[str] = field(default_factory=list)
    job_seconds: dict[Path, float] = field(default_factory=dict)

    def claim(self, study: str) -> None:
        """Each study names its outputs alike, so two cannot share a folder."""
        manifest = self.folder / "manifest.json"
        if manifest.exists() and f'"study": "{study}"'.encode() not in manifest.read_bytes():
            raise FlowweirError(f"{self.folder} holds other results, which this study would overwrite")
        self.folder.mkdir(parents=True, exist_ok=True)

    def warn(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            self.on_note(note)

    def run(self, jobs: Sequence[Job]) -> None:
        waiting = [job for job in jobs if not self._path(job).exists()]
        calls = (
            joblib.delayed(_perform)(job.title, job.work, job.arguments(), self._path(job)) for job in waiting
        )
        parallel = joblib.Parallel(
            self.jobs, return_as="generator_unordered", pre_dispatch="n_jobs", batch_size=1
        )
        if skipped := len(jobs) - len(waiting):
            self.on_progress(skipped, len(jobs), "kept from an earlier run")
        try:
            for done, title in enumerate(parallel(calls) if waiting else (), skipped + 1):
                self.on_progress(done, len(jobs), title)
        except BrokenExecutor as error:
            raise FlowweirError(
                "a worker was killed, perhaps for lack of memory; run again with fewer --jobs to resume"
            ) from error

    def result(self, job: Job) -> Any:
        path = self._path(job)
        try:
            outcome: Outcome = joblib.load(path)
        except Exception as error:  # Unpickling a damaged file can raise anything.
            raise FlowweirError(f"the checkpoint {path} is damaged; delete it and run again") from error
        self.job_seconds[path] = outcome.cpu_seconds
        for warning in outcome.warnings:
            self.warn(f"{job.title.partition(',')[0]}: {warning}")
        return outcome.value

    def write(self, name: str, content: str | bytes) -> None:
        with staged(self.folder / name) as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)

    def save_predictions(self, name: str, table: pl.DataFrame) -> pl.DataFrame:
        """Returns the table as read back, so that what is reported is what was saved."""
        path = self.folder / "predictions" / f"{name}.parquet"
        with staged(path) as file:
            table.write_parquet(file)
        return pl.read_parquet(path, glob=False)

    def save_pipeline(self, name: str, pipeline: Any) -> None:
        with staged(self.folder / "pipelines" / f"{name}.joblib") as file:
            joblib.dump(pipeline, file, compress=1)

    def _path(self, job: Job) -> Path:
        identity = orjson.dumps([job.title, job.identity, versions()], default=_plain)
        return self.folder / "checkpoints" / f"{hashlib.sha256(identity).hexdigest()[:24]}.joblib"


@cache
def versions() -> dict[str, str]:
    import xgboost  # Its package has two names.

    found = {name: version(name) for name in _LIBRARIES}
    return {
        "flowweir": __version__,
        "python": platform.python_version(),
        **found,
        "xgboost": xgboost.__version__,
    }


def _plain(value: Any) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else asdict(value)


def _perform(title: str, work: Callable[..., Any], arguments: tuple[Any, ...], path: Path) -> str:
    started = time.process_time()
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught, tolerating_rare_classes():
        try:
            value = work(*arguments)
        except FlowweirError:
            raise
        except Exception as error:  # A config may name any estimator, with any settings.
            raise FlowweirError(f"{title} failed: {type(error).__name__}: {error}") from error
    said = sorted({str(warning.message).strip().partition("\n")[0] for warning in caught})
    with staged(path) as file:
        joblib.dump(Outcome(value, time.process_time() - started, said), file, compress=1)
    return title
