"""The demo's three acts, replayed through a real daemon."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from flowweir.config import Config
from flowweir.daemon.service import Daemon
from flowweir.demo.broker import EmbeddedBroker
from flowweir.demo.traffic import STUDIO, Traffic, in_order
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.kafka import Publisher
from flowweir.model.bundle import Bundle
from flowweir.replay import Pace, Replay

_ACT_SECONDS = 1200  # Of flow time.
_ACT_FLOWS = 6000
_WINDOW_FLOWS = 3000


@dataclass(frozen=True)
class Act:
    name: str
    flows: pl.DataFrame


def as_flows(records: pl.DataFrame) -> pl.DataFrame:
    return decode_messages([records.write_ndjson().encode()], ReadOptions()).batch.flows.drop("row")


def acts(seed: int, start: float) -> list[Act]:
    traffic = Traffic(seed, start)
    second, third = _ACT_SECONDS, 2 * _ACT_SECONDS
    attacked = in_order(
        traffic.benign(_ACT_FLOWS, second, _ACT_SECONDS),
        traffic.port_scan("10.20.0.200", "10.20.1.9", 1000, second + 100, 120),
        traffic.password_guessing("10.20.0.200", "10.20.1.9", 200, second + 300, 500),
        traffic.flood(400, "10.20.1.80", 1500, second + 800, 60),
    )
    return [
        Act("normal traffic", as_flows(in_order(traffic.benign(_ACT_FLOWS, 0, _ACT_SECONDS)))),
        Act("attacks", as_flows(attacked)),
        Act("a shifted network", as_flows(in_order(traffic.benign(_ACT_FLOWS, third, _ACT_SECONDS, STUDIO)))),
    ]


def bundle_for(seed: int) -> Bundle:
    """The shipped model, with other draws of the normal traffic as its benign drift reference."""
    return Bundle.load(None).with_references(
        benign=as_flows(Traffic(seed + 1).benign(_ACT_FLOWS, 0, _ACT_SECONDS))
    )


class Stage:
    """A broker and a daemon in this process."""

    def __init__(self, state: Path, listen: str, seed: int) -> None:
        self._broker = EmbeddedBroker()
        self._seed = seed
        self.config = Config(
            kafka=self._broker.address,
            topic="flows",
            state=state,
            listen=listen,
            drift_window=_WINDOW_FLOWS,
            far_window=_WINDOW_FLOWS,
        )
        Publisher(self.config, lambda waited: None).partitions("flows")
        self.daemon = Daemon(self.config, bundle_for(seed))
        self.act = "starting"

    @contextmanager
    def running(self) -> Iterator[None]:
        with ThreadPoolExecutor(1) as pool:
            self._run = pool.submit(self.daemon.run)
            try:
                self.wait_until(lambda: self.daemon.status.is_idle)
                yield
            finally:
                self.daemon.stopping.set()
            self._run.result()

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._run.done():
                self._run.result()
            time.sleep(0.05)

    def play(self, seconds: float, on_progress: Callable[[], object]) -> None:
        script = acts(self._seed, time.time() // 60 * 60 - 3 * _ACT_SECONDS)
        total = sum(act.flows.height for act in script)
        for act in script:
            self.act = act.name
            Replay([act.flows], self.config, Pace(rate=total / seconds)).send(lambda sent: on_progress())
        self.wait_until(
            lambda: self.daemon.status.is_idle and self.daemon.status.pipeline.engine.flows == total
        )
