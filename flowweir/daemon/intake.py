"""From a sensor's messages to flows that know where they came from. The daemon and scorers share this."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.daemon.source import Read
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import Decoded
from flowweir.flows.tally import SAMPLING_WARNING
from flowweir.logs import log

DeadLetter = dict[str, Any]


@dataclass
class Taken:
    """What a read adds to the pipeline."""

    lanes: list[tuple[int, pl.DataFrame]] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


@dataclass
class Records:
    decoded: Decoded
    flows: pl.DataFrame  # Each has a `flow_id` and an `offset`.
    rows: Ints  # Each flow's index among the records.
    partitions: Ints  # Each flow's.
    dead_letters: dict[int, DeadLetter]  # By index among the records.


class Intake:
    def __init__(self, topic: str, options: ReadOptions) -> None:
        self._topic, self._options = topic, options
        self._has_seen_sampling = False

    def records(self, read: Read) -> Records:
        decoded = read.decode(self._options)
        batch = decoded.batch
        rows = batch.flows.get_column("row").to_numpy()
        messages = decoded.message[rows]
        partitions = read.partitions[messages]
        flows = batch.flows.drop("row").hstack([pl.Series("offset", read.offsets[messages])])
        if flows.get_column("flow_id").has_nulls():
            place = pl.lit(self._topic), pl.Series(partitions), "offset", pl.Series(decoded.line[rows])
            flows = flows.with_columns(pl.col("flow_id").fill_null(pl.format("{}:{}:{}:{}", *place)))
        if "one_way" in flows:
            flows = flows.hstack([pl.Series("partition", partitions)])
        if not self._has_seen_sampling and flows.get_column("sampled").any():
            self._has_seen_sampling = True
            log.warning("some flows come from sampled packets; %s", SAMPLING_WARNING)
        letters = {
            r.row: read.place(self._topic, int(decoded.message[r.row]), int(decoded.line[r.row]))
            | r.described()
            for r in batch.rejected
        }
        return Records(decoded, flows, rows, partitions, letters)

    def take(self, read: Read) -> Taken:
        records = self.records(read)
        flows, lanes = records.flows, records.partitions
        firsts = np.flatnonzero(np.diff(lanes, prepend=-1))
        if len(firsts) > 2 * len(set(lanes[firsts].tolist())):
            order = np.argsort(lanes, kind="stable")
            flows, lanes = flows[order], lanes[order]
            firsts = np.flatnonzero(np.diff(lanes, prepend=-1))
        runs = zip(firsts.tolist(), np.diff(firsts, append=len(lanes)).tolist(), strict=True)
        return Taken(
            [(int(lanes[first]), flows.slice(first, count)) for first, count in runs],
            list(records.dead_letters.values()),
            records.decoded.batch.skipped,
        )
