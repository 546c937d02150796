"""The daemon's loop, and the order in which a step becomes durable."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from flowweir import archive
from flowweir.config import Config
from flowweir.daemon.delivery import Delivery
from flowweir.daemon.file_source import FileSource
from flowweir.daemon.kafka_source import KafkaSource
from flowweir.daemon.pipeline import Outcome, Pipeline
from flowweir.daemon.process import Process, collect_garbage_rarely
from flowweir.daemon.recovery import journal_entry, recover
from flowweir.daemon.scaling import batches
from flowweir.daemon.scaling.handover import hand_over
from flowweir.daemon.scaling.scored_source import ScoredSource
from flowweir.daemon.server import Server
from flowweir.daemon.source import Read, Source, Witness
from flowweir.daemon.status import Status
from flowweir.engine import warm_up
from flowweir.logs import log
from flowweir.model.bundle import Bundle
from flowweir.store.checkpoint import Store
from flowweir.store.incidents import events
from flowweir.store.silences import active_silences

IDLE_SECONDS = 1
_MOST_JOURNALLED_SECONDS = 5  # Of CPU time, which a restart would spend again.
_UPKEEP_SECONDS = 1


class Daemon(Process):
    """With the role `correlate`, it reads the scored topic in place of the input."""

    status: Status

    def __init__(self, config: Config, bundle: Bundle, reread: Callable[[], Config] | None = None) -> None:
        super().__init__(config, reread)
        self._source: Source
        if config.role == "correlate":
            self._source = ScoredSource(config, lambda: self.status.pipeline)
        else:
            self._source = FileSource(config) if config.follow else KafkaSource(config, config.topic or "")
        self.status = Status(self._source, self._pipeline(config, bundle))
        self._offsets: dict[int, int] = {}
        self._journalled_seconds = 0.0

    def warm_up(self, bundle: Bundle) -> None:
        warm_up(bundle)

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._source.close)
            self._store = stack.enter_context(closing(Store(self._config.state)))
            server = Server(self._config.listen, self.status, self._config.state, self._config.console_token)
            server.start()
            stack.callback(server.stop)
            self.url = server.url
            self._delivery = stack.enter_context(closing(Delivery(self._store, self._keep_waiting)))
            self._delivery.configure(self._config, self.url)
            self._start()
            self._announce(f"reading {self._source.name}", self.status.pipeline.engine.bundle)
            self._loop()
            self._drain()
            log.info("stopped after %s flows in all", f"{self.status.pipeline.engine.flows:,}")

    def _pipeline(self, config: Config, bundle: Bundle) -> Pipeline:
        feed = batches.Feed.of(config) if config.role == "correlate" else None
        return Pipeline(bundle, config.engine, self._source.topic, config.format, config.formats, feed)

    def _start(self) -> None:
        pipeline = self.status.pipeline
        self._offsets = self._store.offsets(pipeline.topic)
        self._source.open(self._offsets)
        warm_up(pipeline.engine.bundle)
        self._delivery.empty_outbox()
        witness = self._store.witness(pipeline.topic)
        is_recreated = witness is not None and self._source.has_another_at(witness, self._keep_waiting)
        if earlier := recover(self._store, self._source, is_recreated, self._keep_waiting):
            if earlier.topic != pipeline.topic or is_recreated:
                self._commit(earlier.step(Read(), (), idle=False), journal_entry({}, set(), False), {})
                earlier.engine.timeline.lanes.clear()
            pipeline.restore(earlier.snapshot())
            if hand_over(earlier, pipeline, self._store):
                self._offsets = self._store.offsets(pipeline.topic)
                self._source.open(self._offsets)
        self._adopt(pipeline)
        if is_recreated:
            # The old topic's offsets would skip the first records of the one that took its name.
            log.warning("topic %s was recreated; reading it from its start", pipeline.topic)
            self._commit(iter(()), None, self._source.rewind())
        # If Kafka deleted journalled records, the engine may have forgotten some open incidents.
        known = {incident.id for incident in pipeline.engine.correlator.incidents.open.values()}
        with self._store.transaction() as database:
            orphans = [event for event in events(database, "status = 'open'") if event["id"] not in known]
        self._commit(iter([Outcome(incidents=[event | {"status": "closed"} for event in orphans])]), None, {})
        self._upkeep()
        collect_garbage_rarely()
        self.status.recovered = True

    def _adopt(self, pipeline: Pipeline) -> None:
        """The journal is only good under the bundle and settings that wrote it, so they start a new one."""
        self._snapshot(pipeline, bundle=pipeline.engine.bundle.packed)
        with self.status.lock:
            self.status.pipeline, self.status.couriers = pipeline, self._delivery.couriers

    def _loop(self) -> None:
        status, source = self.status, self._source
        last_read = last_upkeep = time.monotonic()
        was_unread: set[int] | None = None
        while not self.stopping.is_set():
            if self.reloading.is_set():
                self._reload()
            read = source.poll()
            unread = source.unread()
            now = status.heartbeat = time.monotonic()
            if read.has_records:
                last_read, status.last_record, status.is_idle = now, time.time(), False
            idle = not status.is_idle and source.is_up and not unread and now - last_read > IDLE_SECONDS
            timeline = status.pipeline.engine.timeline
            if read.values or idle or (unread != was_unread and timeline.held()):
                self._step(read, unread, idle)
                status.is_idle |= idle
            source.throttle(timeline.held())
            was_unread = unread
            if now - last_upkeep > _UPKEEP_SECONDS:
                last_upkeep = now
                self._upkeep()

    def _step(self, read: Read, unread: set[int], idle: bool) -> None:
        pipeline, ranges = self.status.pipeline, read.ranges
        if not self._offsets and not pipeline.scored:
            batches.refuse_as_input(pipeline.topic, read)
        entry = journal_entry(ranges, unread, idle, len(read.values), read.size)
        with self._store.transaction() as database:
            if (silences := active_silences(database)) != pipeline.engine.silences.rules:
                entry["silences"] = silences
        offsets = {partition: after for partition, (_, after) in ranges.items()}
        self._commit(pipeline.step(read, unread, idle, entry.get("silences")), entry, offsets, read.witness)
        self._is_journalled = True
        if since := read.waiting_since:
            self.status.latency.observe(max(0, time.time() - since))

    def _commit(
        self, outcomes: Iterator[Outcome], entry: Any, offsets: dict[int, int], witness: Witness | None = None
    ) -> None:
        """A crash before the transaction repeats alerts, and one after it repeats incident events."""
        incidents = []
        while outcome := self._next(outcomes):
            self._delivery.write(outcome)
            incidents += outcome.incidents
        self._delivery.flush()
        with self.status.timing("commit"):
            self._store.commit(
                entry, self._source.topic, offsets, incidents, self._delivery.delivered, witness
            )
        self._offsets |= offsets
        if incidents:
            self._delivery.empty_outbox()

    def _next(self, outcomes: Iterator[Outcome]) -> Outcome | None:
        began = time.process_time()
        with self.status.lock:
            outcome = next(outcomes, None)
        self._journalled_seconds += time.process_time() - began
        return outcome

    def _upkeep(self) -> None:
        pipeline = self.status.pipeline
        self._source.commit(self._offsets | pipeline.first_unscored())
        self.status.upkeep.run(self._store, self._config, pipeline.engine.silences.hits)
        is_old = time.monotonic() - self._snapshot_time > self._config.snapshot_seconds
        if self._is_journalled and (is_old or self._journalled_seconds > _MOST_JOURNALLED_SECONDS):
            self._snapshot(pipeline)

    def _snapshot(self, pipeline: Pipeline, **parts: bytes) -> None:
        self._store.commit(None, self._source.topic, {}, [], self._delivery.delivered)
        with self.status.timing("snapshot"):
            state = pipeline.snapshot() | {"saved_at": time.time()}
            self._store.save_snapshot({"state": archive.pack(state), **parts})
        self._snapshot_time, self._journalled_seconds = time.monotonic(), 0.0
        self._is_journalled = False

    def _drain(self) -> None:
        """Report what is pending. Rows that still wait for their turn go into the snapshot."""
        self._step(Read(), self._source.unread(), idle=True)
        self._snapshot(self.status.pipeline)
        self._upkeep()

    def _prepare(self, config: Config, bundle: Bundle) -> Callable[[], None]:
        pipeline = self._pipeline(config, bundle)
        self._delivery.configure(config, self.url)

        def switch() -> None:
            pipeline.restore(self.status.pipeline.snapshot())
            self._adopt(pipeline)

        return switch
