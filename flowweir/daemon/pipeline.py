"""From messages to findings. Live steps and a restart's replay of the journal both come through here."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from flowweir import archive
from flowweir.daemon.source import Read
from flowweir.daemon.stitching import StitchingTimeline
from flowweir.engine import Engine, Findings
from flowweir.errors import FlowweirError
from flowweir.flows import mapping
from flowweir.flows.layout import ReadOptions
from flowweir.flows.tally import SAMPLING_WARNING
from flowweir.logs import log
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
    ) -> None:
        self.engine = Engine(bundle, settings)
        self.engine.timeline = self.timeline = StitchingTimeline()
        self.topic = topic
        self.rejected: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self._options = ReadOptions(
            format, bundle.own_columns, settings.timezone, tuple((mappings or {}).items())
        )
        self._has_seen_sampling = False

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
        decoded = read.decode(self._options)
        batch = decoded.batch
        rows = batch.flows.get_column("row").to_numpy()
        partitions, offsets = read.partitions[decoded.message], read.offsets[decoded.message]
        lanes = partitions[rows]
        flows = batch.flows.drop("row").hstack([pl.Series("offset", offsets[rows])])
        if flows.get_column("flow_id").has_nulls():
            position = pl.format(
                "{}:{}:{}:{}", pl.lit(self.topic), pl.Series(lanes), "offset", pl.Series(decoded.line[rows])
            )
            flows = flows.with_columns(pl.col("flow_id").fill_null(position))
        if "one_way" in flows:
            flows = flows.hstack([pl.Series("partition", lanes)])
        if not self._has_seen_sampling and flows.get_column("sampled").any():
            self._has_seen_sampling = True
            log.warning("some flows come from sampled packets; %s", SAMPLING_WARNING)
        firsts = np.flatnonzero(np.diff(lanes, prepend=-1))
        if len(firsts) > 2 * len(set(lanes[firsts].tolist())):
            order = np.argsort(lanes, kind="stable")
            flows, lanes = flows[order], lanes[order]
            firsts = np.flatnonzero(np.diff(lanes, prepend=-1))
        for first, count in zip(firsts.tolist(), np.diff(firsts, append=len(lanes)).tolist(), strict=True):
            self.engine.timeline.add(int(lanes[first]), flows.slice(first, count))
        self.skipped += batch.skipped
        self.rejected.update(rejection.reason for rejection in batch.rejected)
        return [
            read.place(self.topic, int(decoded.message[r.row]), int(decoded.line[r.row])) | r.described()
            for r in batch.rejected
        ]

    def first_unscored(self) -> dict[int, int]:
        """The offset of the first row that still waits, for each partition that has one."""
        firsts = {
            number: self.timeline.lanes[number].pieces[0].item(0, "offset") for number in self.timeline.held()
        }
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
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take over another pipeline's state, whatever its bundle and settings were."""
        self.rejected, self.skipped = Counter(state["rejected"]), Counter(state["skipped"])
        self.engine.restore(state["engine"])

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
        pipeline = Pipeline(
            bundle, EngineSettings(**state["settings"]), state["topic"], state["format"], mappings
        )
        pipeline.restore(state)
        return pipeline
