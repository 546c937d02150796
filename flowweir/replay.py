"""Flows into Kafka, in the order that they ended."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import polars as pl

from flowweir.arrays import Floats
from flowweir.config import Config
from flowweir.errors import FlowweirError
from flowweir.flows.table import SECOND, concat, json_lines
from flowweir.kafka import Publisher

_COMPRESSION = {"compression.type": "gzip", "compression.level": 1}  # The one codec that every client has.
_BLOCK = 2000
_SMALLEST_BLOCK = 32
_LONGEST_PAUSE = 600 * SECOND
_PATIENCE_SECONDS = 60
_PACING_SECONDS = 0.005


@dataclass(frozen=True)
class Pace:
    rate: float | None = None  # Flows a second.
    speed: float | None = None  # Seconds of flow time a second.


class Replay:
    """Sends blocks of flows to each partition in turn, and waits for one block before the next.

    Kafka keeps no order between partitions, so otherwise a live daemon could see later flows first.
    """

    def __init__(self, tables: Sequence[pl.DataFrame], config: Config, pace: Pace) -> None:
        self._layouts = list(dict.fromkeys(tuple(table.columns) for table in tables))
        flows = concat([t.with_columns(layout=self._layouts.index(tuple(t.columns))) for t in tables])
        self._flows = flows.rechunk()
        self._order = flows.select(pl.arg_sort_by("end", nulls_last=True, maintain_order=True)).to_series()
        self._due = self._schedule(pace)
        if not config.topic:
            raise FlowweirError(
                "give --kafka HOST:PORT and --topic NAME, or set kafka and topic in the config"
            )
        self._topic = config.topic
        self._publisher = Publisher(config, _give_up_eventually, **_COMPRESSION)

    def __len__(self) -> int:
        return self._flows.height

    def send(self, on_sent: Callable[[int], object], lap: int = 0) -> None:
        """Later laps follow on in flow time, under flow ids of their own."""
        partitions = self._publisher.partitions(self._topic)
        # Every partition gets enough of a replay to follow its clock to another year.
        block = min(_BLOCK, max(_SMALLEST_BLOCK, len(self) // len(partitions)))
        began = time.monotonic()
        for first, partition in zip(range(0, len(self), block), cycle(partitions)):
            lines = self._lines(self._shifted(self._flows[self._order.slice(first, block)], lap))
            for ready in self._when_due(self._due[first : first + block], began):
                self._publisher.send(self._topic, lines[ready], partition=partition)
                self._publisher.flush()
                on_sent(len(lines[ready]))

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
                time.sleep(max(wait, _PACING_SECONDS))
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
        """Each flow carries its own format's columns, and no other's."""
        if len(self._layouts) == 1:
            return json_lines(flows.drop("layout")).encode().splitlines()
        lines = [b""] * flows.height
        for (layout,), part in flows.with_row_index().group_by("layout"):
            for row, line in zip(
                part["index"],
                json_lines(part[list(self._layouts[layout])]).encode().splitlines(),
                strict=True,
            ):
                lines[row] = line
        return lines


def _give_up_eventually(waited: float) -> None:
    if waited > _PATIENCE_SECONDS:
        raise FlowweirError(f"Kafka has accepted nothing for {_PATIENCE_SECONDS} s; the replay is incomplete")
