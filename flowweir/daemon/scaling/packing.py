"""A scorer's work on one read: decode, score, and cut the result into batches that Kafka accepts."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flowweir.arrays import Ints
from flowweir.config import Config
from flowweir.daemon.intake import Intake, Records
from flowweir.daemon.scaling.batches import Feed, Place, Stamp, Tags, pack
from flowweir.daemon.source import Read
from flowweir.flows import ipc
from flowweir.flows.table import Rejection
from flowweir.model.bundle import Bundle

_USUAL_RECORDS = 4000  # This many plain flows fit a message, so that few are written twice.
_MAX_BYTES = ipc.MAX_MESSAGE_BYTES + 10_000


class Stretch(NamedTuple):
    """The offsets of one partition that some of a read's messages cover. It may have no message."""

    partition: int
    first: int
    after: int
    messages: range = range(0)
    stamp: Stamp | None = None


class Packer:
    def __init__(self, config: Config, bundle: Bundle) -> None:
        self._feed, self._bundle = Feed.of(config), bundle
        self._intake = Intake(self._feed.topic, config.reading(bundle.own_columns))

    def batches(self, read: Read, stretches: Sequence[Stretch]) -> tuple[list[tuple[int, bytes]], int]:
        """Each with its partition, in the order to send them; and how many flows they hold."""
        scored = _Scored(read, self._intake.records(read), self._bundle) if read.values else None
        batches = []
        for stretch in stretches:
            tags = Tags(
                feed=self._feed,
                partition=stretch.partition,
                first=(stretch.first, 0),
                after=(stretch.after, 0),
                bundle=self._bundle.id,
                stamp=stretch.stamp,
            )
            values = scored.packed(tags, stretch.messages) if scored and stretch.messages else [pack(tags)]
            batches += [(stretch.partition, value) for value in values]
        return batches, scored.flows.height if scored else 0


class _Scored:
    """A read's records. Any run of them can be packed, so a cut may fall within a message."""

    def __init__(self, read: Read, records: Records, bundle: Bundle) -> None:
        self._read, self._decoded, self._rows = read, records.decoded, records.rows.astype(np.int64)
        lines = pl.Series("line", self._decoded.line[self._rows].astype(np.uint32))
        self.flows = records.flows.hstack([lines, _scores(records.flows, bundle)])
        self._letters, self._rejected = records.dead_letters, sorted(records.dead_letters)
        self._skipped = _skipped(records)

    def packed(self, tags: Tags, messages: range) -> Iterator[bytes]:
        first, after = np.searchsorted(self._decoded.message, [messages.start, messages.stop]).tolist()
        return self._in_parts(tags, first, after, (after - first) // (_USUAL_RECORDS + 1) + 1)

    def _in_parts(self, tags: Tags, first: int, after: int, parts: int) -> Iterator[bytes]:
        cuts = [first + (after - first) * part // parts for part in range(parts + 1)]
        places = [tags.first, *map(self._place, cuts[1:-1]), tags.after]
        for (begin, end), (since, until) in zip(pairwise(cuts), pairwise(places), strict=True):
            yield from self._fitted(tags.model_copy(update={"first": since, "after": until}), begin, end)

    def _fitted(self, tags: Tags, first: int, after: int) -> Iterator[bytes]:
        begin, end = np.searchsorted(self._rows, [first, after]).tolist()
        table, *more = ipc.pieces(self.flows.slice(begin, end - begin)) if begin < end else [b""]
        rejected = self._rejected[bisect_left(self._rejected, first) : bisect_left(self._rejected, after)]
        value = pack(tags, table, [self._letters[row] for row in rejected], self._skips(first, after))
        if not more and len(value) <= _MAX_BYTES:
            yield value
        elif after - first > 1:
            parts = len(more) + len(value) // _MAX_BYTES + 1
            yield from self._in_parts(tags, first, after, min(parts, after - first))
        else:
            place = self._read.place(tags.feed.topic, self._decoded.message[first], self._place(first)[1])
            why = Rejection(first, "too_long", "the flow does not fit a message of the scored topic")
            yield pack(tags, dead_letters=[place | why.described()])

    def _skips(self, first: int, after: int) -> dict[str, Any]:
        places = {}
        for reason, rows in self._skipped.items():
            if len(rows := rows[(rows >= first) & (rows < after)]):
                offsets = self._read.offsets[self._decoded.message[rows]]
                places[reason] = offsets.tolist(), self._decoded.line[rows].tolist()
        return places

    def _place(self, record: int) -> Place:
        return int(self._read.offsets[self._decoded.message[record]]), int(self._decoded.line[record])


def _scores(flows: pl.DataFrame, bundle: Bundle) -> pl.Series:
    """A one-way record has none: the correlator stitches it first, and then scores the flow."""
    if "one_way" not in flows and flows.height:
        return pl.Series("score", bundle.score(flows), pl.Float64)
    scores = pl.Series("score", [], pl.Float64).extend_constant(None, flows.height)
    if flows.height and len(whole := flows.get_column("one_way").is_null().arg_true()):
        scores.scatter(whole, bundle.score(flows[whole]))
    return scores


def _skipped(records: Records) -> dict[str, Ints]:
    """Decoding only counts them, but they are the records that became nothing else."""
    if not (counts := records.decoded.batch.skipped):
        return {}
    is_skipped = np.ones(len(records.decoded.message), bool)
    is_skipped[records.rows] = is_skipped[list(records.dead_letters)] = False
    shares = np.split(np.flatnonzero(is_skipped), np.cumsum(list(counts.values()))[:-1])
    return dict(zip(counts, shares, strict=True))
