"""One job of a study, and what a worker does with it. A worker needs no disk in common with the study."""

import io
import platform
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import joblib
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from flowweir import __version__
from flowweir.errors import FlowweirError
from flowweir.training.splits import tolerating_rare_classes

_LIBRARIES = ("numpy", "scipy", "polars", "scikit-learn", "imbalanced-learn", "lightgbm", "catboost")
# Thread limits, caught warnings and CPU time are the whole process's, and a Dask worker may have threads.
_ONE_AT_A_TIME = threading.Lock()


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


def perform(
    place: int, title: str, work: Callable[..., Any], arguments: tuple[Any, ...], expected: dict[str, str]
) -> tuple[int, bytes]:
    """The job's place in its list, and its Outcome as a checkpoint's content."""
    _require_versions(expected)
    with (
        _ONE_AT_A_TIME,
        threadpool_limits(1),
        # On Dask, a forest would spread over the cluster and add its votes in any order.
        joblib.parallel_config("sequential", n_jobs=1),
        warnings.catch_warnings(record=True) as caught,
        tolerating_rare_classes(),
    ):
        started = time.process_time()
        try:
            value = work(*arguments)
        except FlowweirError:
            raise
        except Exception as error:  # A config may name any estimator, with any settings.
            raise FlowweirError(f"{title} failed: {type(error).__name__}: {error}") from error
        seconds = time.process_time() - started
    said = sorted({str(warning.message).strip().partition("\n")[0] for warning in caught})
    joblib.dump(Outcome(value, seconds, said), content := io.BytesIO(), compress=1)
    return place, content.getvalue()


def _require_versions(expected: dict[str, str]) -> None:
    """The manifest and the checkpoints' names state these, whichever machine did the work."""
    for name, own in versions().items():
        if own != expected.get(name):
            raise FlowweirError(f"a worker has {name} {own}, but this study runs on {expected.get(name)}")
