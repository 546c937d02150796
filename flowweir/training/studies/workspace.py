"""A study's folder, and the jobs that fill it: in parallel, each saved as it ends, so that a run resumes."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import orjson
import polars as pl
from pydantic import BaseModel

from flowweir.errors import FlowweirError
from flowweir.staging import staged
from flowweir.training.studies.jobs import Job, Outcome, perform, versions


@dataclass
class Workspace:
    folder: Path
    jobs: int = -1
    on_note: Callable[[str], object] = lambda note: None
    on_progress: Callable[[int, int, str], object] = lambda done, total, title: None
    backend: Any = None  # joblib's. Without one, jobs run in processes on this machine.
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
        # Dask would look into plain arguments, and scatter the large ones to workers that may be lost.
        calls = (
            joblib.delayed(partial(perform, place, job.title, job.work, job.arguments(), versions()))()
            for place, job in enumerate(waiting)
        )
        parallel = joblib.Parallel(
            self.jobs,
            self.backend,
            return_as="generator_unordered",
            pre_dispatch=self.jobs if self.jobs > 0 else "n_jobs",
            batch_size=1,
        )
        if skipped := len(jobs) - len(waiting):
            self.on_progress(skipped, len(jobs), "kept from an earlier run")
        try:
            for done, (place, content) in enumerate(parallel(calls) if waiting else (), skipped + 1):
                with staged(self._path(waiting[place])) as file:
                    file.write(content)
                self.on_progress(done, len(jobs), waiting[place].title)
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


def _plain(value: Any) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else asdict(value)
