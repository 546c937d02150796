"""A Dask cluster as joblib's backend."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

import dask
import distributed
from joblib._dask import DaskDistributedBackend

from flowweir.errors import FlowweirError


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    """joblib's own, mended where it would wait forever or leave the cluster unused."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        try:
            threads: int = super().effective_n_jobs(n_jobs)
        except TimeoutError:
            raise FlowweirError("the Dask cluster has no workers") from None
        except (OSError, RuntimeError, CancelledError) as error:
            raise _failure(error) from error
        return max(threads, 2)  # With one, joblib would do the work in this process.

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Any:
        def report_failure(done: Future[Any]) -> None:
            """joblib drops the callback when Dask itself fails a task, as when it kills its workers."""
            if error := done.exception():
                callback(error)

        future = super().submit(func, callback)
        future.add_done_callback(report_failure)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, BaseException):
            raise _failure(out) from out
        return super().retrieve_result_callback(out)


def _failure(error: BaseException) -> FlowweirError:
    if isinstance(error, distributed.KilledWorker):
        reason = "a job killed its workers, perhaps for lack of memory"
    elif isinstance(error, CancelledError | OSError):
        reason = "the scheduler is gone, or it cancelled a job"
    else:
        reason = f"{type(error).__name__}: {error}"
    return FlowweirError(f"the Dask cluster failed: {reason}; run again to resume")


@contextmanager
def dask_backend(address: str) -> Iterator[Any]:
    if not address:  # Dask would start a cluster of its own.
        raise FlowweirError("--dask needs a scheduler's address, such as tcp://host:8786")
    for name in ("distributed", "distributed.client"):  # They log what they raise, with tracebacks.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise FlowweirError(f"no Dask scheduler answers at {address}: {error}") from error
    # A job carries its rows, so that the scheduler can give it to another worker when one is lost.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        yield _Backend(client=client)
