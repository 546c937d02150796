"""From scorers' batches to flows, each record once. Recovery runs this again, so it uses no wall clock."""

from collections import Counter
from dataclasses import astuple
from typing import Any

import numpy as np
import polars as pl

from flowweir.daemon.intake import DeadLetter, Taken
from flowweir.daemon.scaling.batches import Contents, Feed, Place, Tags, contents_of, tags_of
from flowweir.daemon.scaling.progress import Progress
from flowweir.daemon.source import Read
from flowweir.flows.ipc import BadBatch
from flowweir.flows.table import SCHEMA, Rejection, json_lines, own_columns
from flowweir.logs import log, warn_rarely
from flowweir.model.bundle import Bundle

_QUOTED_BYTES = 400


class ScoredIntake:
    def __init__(self, topic: str, feed: Feed, bundle: Bundle) -> None:
        self._topic, self.feed, self._bundle = topic, feed, bundle
        self.progress: dict[int, Progress] = {}
        self.repeated = self.refused = self.missed = 0

    def take(self, read: Read) -> Taken:
        taken = Taken()
        places = zip(read.partitions.tolist(), read.offsets.tolist(), strict=True)
        for message, (partition, offset) in enumerate(places):
            value = read.values[message]
            try:
                tags = self._own_tags(value, partition)
                contents = contents_of(value)
            except BadBatch as error:
                quoted = value[:_QUOTED_BYTES].decode(errors="backslashreplace")
                why = Rejection(0, "bad_batch", f"a message of the scored topic is refused: {error}", quoted)
                taken.dead_letters.append(read.place(self._topic, message, 0) | why.described())
            else:
                self._take_batch(tags, contents, offset, taken)
        return taken

    def _own_tags(self, value: bytes, partition: int) -> Tags:
        tags = tags_of(value)
        if tags.feed != self.feed:
            raise BadBatch(
                f"it comes from topic {tags.feed.topic[:249]} and group {tags.feed.group[:249]}; "
                "give each site a scored_topic of its own"
            )
        if tags.partition != partition:
            raise BadBatch(f"it belongs in partition {tags.partition}")
        return tags

    def _take_batch(self, tags: Tags, contents: Contents, scored_offset: int, taken: Taken) -> None:
        since = self._advance(tags)
        letters = [each for each in contents.dead_letters if (each["offset"], each["line"]) >= since]
        for reason, (offsets, lines) in contents.skipped.items():
            taken.skipped += Counter(
                {reason: sum(place >= since for place in zip(offsets, lines, strict=False))}
            )
        if (flows := contents.flows) is not None and tags.first < since:
            offset, line = pl.col("offset"), pl.col("line")
            new = flows.filter((offset > since[0]) | ((offset == since[0]) & (line >= since[1])))
            self.repeated += flows.height - new.height
            flows = new
        if flows is not None and flows.height and tags.bundle != self._bundle.id:
            flows, unfit = self._refuse(tags, flows)
            letters += unfit
        if flows is not None and flows.height:
            # From here on, an offset says where in the scored topic reading would have to resume.
            flows.drop_in_place("line")
            offsets_column = pl.Series("offset", np.full(flows.height, scored_offset))
            flows.replace_column(flows.get_column_index("offset"), offsets_column)
            taken.lanes.append((tags.partition, flows))
        taken.dead_letters += letters

    def _advance(self, tags: Tags) -> Place:
        """Returns the place from which the batch's records are new."""
        progress = self.progress.get(tags.partition)
        if progress and progress.is_recreated(tags):
            log.warning(
                "topic %s was recreated; taking partition %d from its start", tags.feed.topic, tags.partition
            )
            progress = None
        self.progress[tags.partition] = progress = progress or Progress(tags.first)
        since = progress.next
        if missed := progress.advance(tags):
            self.missed += missed
            log.warning(
                "%d messages of partition %d never came from a scorer, from offset %d on; Kafka may have "
                "deleted them or their batches",
                *(missed, tags.partition, since[0]),
            )
        return since

    def _refuse(self, tags: Tags, flows: pl.DataFrame) -> tuple[pl.DataFrame, list[DeadLetter]]:
        """The flows without their scores, for the engine to score; or dead letters, if it cannot."""
        self.refused += flows.height
        warn_rarely(
            "another model",
            "refused the scores of partition %d: its scorer has model %s, and this correlator has %s",
            *(tags.partition, tags.bundle, self._bundle.id),
        )
        needed = self._bundle.own_columns
        if not (lacking := [name for name in needed if name not in flows]):
            return flows.drop("score", *(name for name in own_columns(flows) if name not in needed)), []
        detail = (
            f"its scorer has model {tags.bundle}, and left out {lacking[0]}, which {self._bundle.id} needs"
        )
        records = json_lines(flows.select(*SCHEMA)).split("\n")
        return flows.clear(), [
            {"topic": self.feed.topic, "partition": tags.partition, "offset": offset, "line": line}
            | Rejection(0, "missing_column", detail, record).described()
            for (offset, line), record in zip(flows["offset", "line"].iter_rows(), records, strict=False)
        ]

    def snapshot(self) -> dict[str, Any]:
        return {
            "feed": list(self.feed),
            "progress": [[partition, *astuple(progress)] for partition, progress in self.progress.items()],
            "counts": [self.repeated, self.refused, self.missed],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.repeated, self.refused, self.missed = state["counts"]
        if Feed(*state["feed"]).topic == self.feed.topic:
            self.progress = {
                partition: Progress(tuple(place), origin and tuple(origin), handed_over_at)
                for partition, place, origin, handed_over_at in state["progress"]
            }


def without_scores(state: Any) -> Any:
    """The timeline's snapshot for another model, which must score the waiting rows itself."""
    if isinstance(state, pl.DataFrame):
        return state.drop("score", strict=False)
    if isinstance(state, dict):
        return {key: without_scores(value) for key, value in state.items()}
    return [without_scores(value) for value in state] if isinstance(state, list) else state
