"""Flows into Kafka, in the order that they ended."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.config import Config
from flowweir.errors import FlowweirError
from flowweir.flows.messages import Encoding, encode_messages
from flowweir.flows.table import SECOND, concat, own_columns
from flowweir.kafka import Publisher

_COMPRESSION: dict[Encoding, dict[str, Any]] = {
    "json": {"compression.type": "gzip", "compression.level": 1},  # The one codec that every client has.
    "arrow": {"compression.type": "lz4"},
}
_BLOCK = {"json": 2000, "arrow": 6000}
_SMALLEST_BLOCK = 32
_LONGEST_PAUSE = 600 * SECOND
_PATIENCE_SECONDS = 60
_PACING_SECONDS = {"json": 0.005, "arrow": 0.05}  # A batch has a header of 2 kB.


@dataclass(frozen=True)
class Pace:
    rate: float | None = None  # Flows a second.
    speed: float | None = None  # Seconds of flow time a second.


class Replay:
    """Sends blocks of flows to each partition in turn, and waits for one block before the next.

    Kafka keeps no order between partitions, so otherwise a live daemon could see later flows first.
    """

    def __init__(
        self, tables: Sequence[pl.DataFrame], config: Config, pace: Pace, encoding: Encoding = "json"
    ) -> None:
        self._encoding = encoding
        self._layouts = list(dict.fromkeys(tuple(own_columns(table)) for table in tables))
        flows = concat([t.with_columns(layout=self._layouts.index(tuple(own_columns(t)))) for t in tables])
        self._shared = [name for name in flows.columns if name not in ("layout", *own_columns(flows))]
        self._flows = flows.rechunk()
        self._order = flows.select(pl.arg_sort_by("end", nulls_last=True, maintain_order=True)).to_series()
        self._due = self._schedule(pace)
        if not config.topic:
            raise FlowweirError(
                "give --kafka HOST:PORT and --topic NAME, or set kafka and topic in the config"
            )
        self._topic = config.topic
        self._publisher = Publisher(config, _give_up_eventually, **_COMPRESSION[encoding])

    def __len__(self) -> int:
        return self._flows.height

    def send(self, on_sent: Callable[[int], object], lap: int = 0) -> None:
        """Later laps follow on in flow time, under flow ids of their own."""
        partitions = self._publisher.partitions(self._topic)
        # Every partition gets enough of a replay to follow its clock to another year.
        block = min(_BLOCK[self._encoding], max(_SMALLEST_BLOCK, len(self) // len(partitions)))
        began = time.monotonic()
        # A last block of a few rows could not move its partition's clock, and would be merged too early.
        cuts = np.linspace(0, len(self), max(1, len(self) // block) + 1, dtype=int).tolist()
        for (first, after), partition in zip(pairwise(cuts), cycle(partitions)):
            flows = self._shifted(self._flows[self._order[first:after]], lap)
            lines = self._lines(flows) if self._encoding == "json" else None
            for ready in self._when_due(self._due[first:after], began):
                messages = lines[ready] if lines else self._batches(flows[ready])
                self._publisher.send(self._topic, messages, partition=partition)
                self._publisher.flush()
                on_sent(ready.stop - ready.start)

    def _schedule(self, pace: Pace) -> Floats:
        if not pace.speed:
            return np.arange(len(self)) / (pace.rate or np.inf)
        ends = self._flows.get_column("end").gather(self._order)
        if ends.null_count() == len(ends):
            raise FlowweirError("--speed needs flows with times; use --rate for these")
        pauses = ends.to_physical().diff().fill_null(0).clip(0, _LONGEST_PAUSE)
        return np.cumsum(pauses.to_numpy(), dtype=np.float64) / SECOND / pace.speed

    def _when_due(self, due: Floats, began: float) -> Iterator[slice]:
        sent = 0
        while sent < len(due):
            if (wait := due[sent] - (time.monotonic() - began)) > 0:
                time.sleep(max(wait, _PACING_SECONDS[self._encoding]))
            ready = int(np.searchsorted(due, time.monotonic() - began, "right"))
            yield slice(sent, ready)
            sent = ready

    def _shifted(self, flows: pl.DataFrame, lap: int) -> pl.DataFrame:
        if not lap:
            return flows
        span = (
            self._flows.select((pl.col("end").max() - pl.col("end").min()).dt.total_microseconds()).item()
            or 0
        )
        shift = pl.duration(microseconds=lap * (span + SECOND))
        return flows.with_columns(pl.col("start", "end") + shift, pl.col("flow_id") + f"/{lap}")

    def _lines(self, flows: pl.DataFrame) -> list[bytes]:
        if len(self._layouts) == 1:
            return self._encoded(flows)
        lines = [b""] * flows.height
        for part in flows.with_row_index().partition_by("layout"):
            for row, line in zip(part["index"], self._encoded(part), strict=True):
                lines[row] = line
        return lines

    def _batches(self, flows: pl.DataFrame) -> list[bytes]:
        runs = flows.with_columns(run=pl.col("layout").rle_id()).partition_by("run")
        return [batch for run in runs for batch in self._encoded(run)]

    def _encoded(self, flows: pl.DataFrame) -> list[bytes]:
        """Flows of one layout carry their own format's columns, and no other's."""
        own = self._layouts[flows.item(0, "layout")]
        return encode_messages(flows[[*self._shared, *own]], self._encoding)


def _give_up_eventually(waited: float) -> None:
    if waited > _PATIENCE_SECONDS:
        raise FlowweirError(f"Kafka has accepted nothing for {_PATIENCE_SECONDS} s; the replay is incomplete")
