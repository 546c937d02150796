"""From messages to findings. Live steps and a restart's replay of the journal both come through here."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from flowweir import archive
from flowweir.daemon.intake import Intake
from flowweir.daemon.scaling.batches import Feed
from flowweir.daemon.scaling.scored_intake import ScoredIntake, without_scores
from flowweir.daemon.source import Read
from flowweir.daemon.stitching import StitchingTimeline
from flowweir.engine import Engine, Findings
from flowweir.errors import FlowweirError
from flowweir.flows import mapping
from flowweir.flows.layout import ReadOptions
from flowweir.model.bundle import Bundle
from flowweir.settings import EngineSettings

SNAPSHOT_VERSION = 1


@dataclass
class Outcome(Findings):
    dead_letters: list[dict[str, Any]] = field(default_factory=list)


class Pipeline:
    def __init__(
        self,
        bundle: Bundle,
        settings: EngineSettings,
        topic: str,
        format: str | None,
        mappings: Mapping[str, mapping.Mapping] | None = None,
        feed: Feed | None = None,
    ) -> None:
        """With a `feed`, `topic` holds what that feed's scorers have made of it."""
        self.engine = Engine(bundle, settings)
        self.engine.timeline = self.timeline = StitchingTimeline()
        self.topic = topic
        self.saved_at = time.time()  # When the snapshot that it was loaded from was taken.
        self.rejected: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self._options = ReadOptions(
            format, bundle.own_columns, settings.timezone, tuple((mappings or {}).items())
        )
        self._intake = Intake(topic, self._options)
        self.scored = feed and ScoredIntake(topic, feed, bundle)

    def step(
        self, read: Read, unread: Collection[int], idle: bool, silences: list[list[Any]] | None = None
    ) -> Iterator[Outcome]:
        if silences is not None:
            self.engine.silences.replace(silences)
        if read.values:
            yield Outcome(dead_letters=self._take_in(read))
        # A stop in the middle of a backlog is idle too, but the other halves are still to come.
        self.timeline.gives_up = idle and not unread
        for findings in self.engine.step(unread):
            yield Outcome(findings.alerts, findings.incidents)
        if idle:
            yield Outcome(incidents=self.engine.idle().incidents)

    def _take_in(self, read: Read) -> list[dict[str, Any]]:
        taken = (self.scored or self._intake).take(read)
        for lane, flows in taken.lanes:
            self.engine.timeline.add(lane, flows)
        self.skipped += taken.skipped
        self.rejected.update(letter["reason"] for letter in taken.dead_letters)
        return taken.dead_letters

    def first_held(self) -> dict[int, int]:
        """The offset of the first row that waits for the merge, for each partition that has one."""
        return {
            number: self.timeline.lanes[number].pieces[0].item(0, "offset") for number in self.timeline.held()
        }

    def first_unscored(self) -> dict[int, int]:
        """The same, with the rows that wait for their other direction."""
        firsts = self.first_held()
        if (halves := self.timeline.stitcher.waiting).height:
            firsts.update(halves.group_by("partition").agg(pl.col("offset").min()).iter_rows())
        return firsts

    def snapshot(self) -> dict[str, Any]:
        return {
            "version": SNAPSHOT_VERSION,
            "topic": self.topic,
            "format": self._options.format,
            "mappings": {name: mapped.model_dump() for name, mapped in self._options.mappings},
            "settings": self.engine.settings.model_dump(),
            "rejected": dict(self.rejected),
            "skipped": dict(self.skipped),
            "engine": self.engine.snapshot(),
            "scored": self.scored and self.scored.snapshot(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take over another pipeline's state, whatever its bundle and settings were."""
        self.rejected, self.skipped = Counter(state["rejected"]), Counter(state["skipped"])
        engine = state["engine"]
        if state.get("scored") and engine["model"] != self.engine.bundle.id:
            engine = engine | {"timeline": without_scores(engine["timeline"])}
        self.engine.restore(engine)
        if self.scored and state.get("scored"):
            self.scored.restore(state["scored"])

    @staticmethod
    def as_saved(parts: dict[str, bytes]) -> "Pipeline":
        """With the bundle and settings of the run that saved it, under which its journal was written."""
        try:
            state = archive.unpack(parts["state"])
        except archive.DamagedArchive as error:
            raise FlowweirError(f"the snapshot in the store is damaged: {error}") from error
        if state["version"] > SNAPSHOT_VERSION:
            raise FlowweirError(f"the snapshot is in format {state['version']}; upgrade flowweir to open it")
        bundle = Bundle.unpack(parts["bundle"], "the model in the store")
        mappings = {name: mapping.Mapping(**mapped) for name, mapped in state.get("mappings", {}).items()}
        feed = Feed(*state["scored"]["feed"]) if state.get("scored") else None
        pipeline = Pipeline(
            bundle, EngineSettings(**state["settings"]), state["topic"], state["format"], mappings, feed
        )
        pipeline.restore(state)
        pipeline.saved_at = state.get("saved_at", pipeline.saved_at)
        return pipeline
