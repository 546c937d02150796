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
from flowweir.flows.files import read_all
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.flows.table import SCHEMA, SECOND, TIME, concat
from flowweir.kafka import Publisher
from flowweir.model.bundle import Bundle
from flowweir.replay import Pace, Replay

_RECORDINGS = Path(__file__).parents[1] / "testbed"
_SHIFTED_FLOWS, _SHIFTED_SECONDS = 6000, 600
_STORY_SECONDS = 1260  # Of flow time: a little more than the three acts, so that they end before now.
_WINDOW_FLOWS = 3000
_SCENE_FLOWS = 1000


@dataclass(frozen=True)
class Act:
    name: str
    flows: pl.DataFrame


def as_flows(records: pl.DataFrame) -> pl.DataFrame:
    return decode_messages([records.write_ndjson().encode()], ReadOptions()).batch.flows.drop("row")


def acts(seed: int, start: float) -> list[Act]:
    """Two acts recorded on the testbed, then a synthetic one. `start` is in seconds since 1970."""
    calm = _moved(_calm_run(seed)[1], start)
    run = _moved(read_all([_RECORDINGS / "recorded.jsonl.zst"]), _last_end(calm))
    is_before = pl.col("end") < pl.col("start").filter(pl.col("label") == 1).min()
    shifted = Traffic(seed, _last_end(run)).benign(_SHIFTED_FLOWS, 0, _SHIFTED_SECONDS, STUDIO)
    return [
        Act("normal traffic", concat([calm, run.filter(is_before)])),
        Act("attacks", run.filter(~is_before)),
        Act("a synthetic shift", as_flows(in_order(shifted))),
    ]


def bundle_for(seed: int) -> Bundle:
    """The shipped model, with benign testbed flows that are not replayed as its benign drift reference."""
    return Bundle.load(None).with_references(benign=_calm_run(seed)[0])


def _calm_run(seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The benign flows of a second run: a third for the reference, and the rest to replay."""
    flows = read_all([_RECORDINGS / "benign.jsonl.zst"]).sample(fraction=1, shuffle=True, seed=seed)
    return flows.head(flows.height // 3), flows.slice(flows.height // 3)


def _moved(flows: pl.DataFrame, start: float) -> pl.DataFrame:
    shift = pl.lit(round(start * SECOND)).cast(TIME) - pl.col("start").min()
    return flows.select(SCHEMA.names()).with_columns(pl.col("start", "end") + shift).sort("end", "flow_id")


def _last_end(flows: pl.DataFrame) -> float:
    return int(flows["end"].to_physical()[-1]) / SECOND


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

    def play(self, seconds: float, on_scene: Callable[[], object]) -> None:
        """`on_scene` is called a few times in each act, once the daemon has caught up."""
        script = acts(self._seed, time.time() // 60 * 60 - _STORY_SECONDS)
        pace = Pace(rate=sum(act.flows.height for act in script) / seconds)
        for act in script:
            self._perform(act, pace, on_scene)
        self.wait_until(lambda: self.daemon.status.is_idle)

    def _perform(self, act: Act, pace: Pace, on_scene: Callable[[], object]) -> None:
        self.act = act.name
        engine = self.daemon.status.pipeline.engine
        sent = shown = engine.flows
        last = sent + act.flows.height

        def on_sent(flows: int) -> None:
            nonlocal sent, shown
            sent += flows
            if sent - shown >= _SCENE_FLOWS or sent == last:
                self.wait_until(lambda: engine.flows == sent)
                shown = sent
                on_scene()

        Replay([act.flows], self.config, pace).send(on_sent)
