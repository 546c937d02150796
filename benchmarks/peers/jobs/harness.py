"""What a job is told by the benchmark, and how it reports back."""

import gc
import sys
from pathlib import Path

FLOWS, ALERTS = "flows", "flowweir.alerts"
BATCH_ROWS = 10_000
# How long a job may gather a batch. Backlog and latency are measured with the same settings.
BATCH_SECONDS = 0.05
LIBRDKAFKA = {
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 10,  # The default idles for a second whenever the queue fills.
    "queued.min.messages": 20_000,
}


def arguments() -> tuple[str, Path]:
    """The broker's address, and the folder that holds the model."""
    return sys.argv[1], Path(sys.argv[2])


def stop_garbage_collector() -> None:
    """Each batch of message objects would start collections, and reference counts free them anyway."""
    gc.disable()


def report(flows: int) -> None:
    """How many flows are done, in all."""
    print(flows, flush=True)
