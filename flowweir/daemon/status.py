"""What the daemon shares with the threads that serve HTTP."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from prometheus_client import Histogram

from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.process import Vitals
from flowweir.daemon.source import Source
from flowweir.daemon.upkeep import Upkeep
from flowweir.outputs.courier import Courier


def _latency_histogram() -> Histogram:
    return Histogram(
        "flowweir_latency_seconds",
        "From the Kafka time stamp of each step's first message to the step's commit.",
        buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
        registry=None,
    )


@dataclass
class Status(Vitals):
    source: Source
    pipeline: Pipeline
    # Held while the pipeline changes.
    lock: threading.Lock = field(default_factory=threading.Lock)
    latency: Histogram = field(default_factory=_latency_histogram)
    upkeep: Upkeep = field(default_factory=Upkeep)
    couriers: dict[str, Courier] = field(default_factory=dict)
    checkpoint_seconds: dict[str, float] = field(default_factory=lambda: {"commit": 0, "snapshot": 0})
    is_idle: bool = False
    last_record: float | None = None

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.checkpoint_seconds[part] += time.thread_time() - began
