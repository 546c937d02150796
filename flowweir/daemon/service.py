"""The daemon's loop, and the order in which a step becomes durable."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from flowweir import archive
from flowweir.config import NEEDS_RESTART, Config
from flowweir.daemon.delivery import Delivery
from flowweir.daemon.file_source import FileSource
from flowweir.daemon.kafka_source import KafkaSource
from flowweir.daemon.pipeline import Outcome, Pipeline
from flowweir.daemon.recovery import journal_entry, recover
from flowweir.daemon.server import Server
from flowweir.daemon.source import Read, Source, Witness
from flowweir.daemon.status import Status
from flowweir.engine import warm_up
from flowweir.errors import FlowweirError
from flowweir.logs import log, warn_rarely
from flowweir.model.bundle import Bundle
from flowweir.store.checkpoint import Store
from flowweir.store.incidents import events
from flowweir.store.silences import active_silences

IDLE_SECONDS = 1
SNAPSHOT_FLOWS = 1_000_000  # Bounds the time that a restart spends on the journal.
_UPKEEP_SECONDS = 1
_DRAIN_SECONDS = 10


class Daemon:
    def __init__(self, config: Config, bundle: Bundle, reread: Callable[[], Config] | None = None) -> None:
        """`reread` gives the config anew, for a reload."""
        self._config, self._reread = config, reread or (lambda: config)
        self._source: Source = FileSource(config) if config.follow else KafkaSource(config)
        self.status = Status(self._source, self._pipeline(config, bundle))
        self.stopping = threading.Event()
        self.reloading = threading.Event()
        self.url = ""
        self._offsets: dict[int, int] = {}
        self._stop_began: float | None = None

    def run(self) -> None:
        """Until `stopping` is set."""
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
            bundle = self.status.pipeline.engine.bundle
            log.info(
                "reading %s with model %s (%s); metrics at %s/metrics",
                self._source.name,
                bundle.name,
                bundle.id,
                self.url,
            )
            self._loop()
            self._drain()
            log.info("stopped after %s flows in all", f"{self.status.pipeline.engine.flows:,}")

    def _pipeline(self, config: Config, bundle: Bundle) -> Pipeline:
        return Pipeline(bundle, config.engine, self._source.topic, config.format, config.formats)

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
        # Steps make few cycles, and looking for them every 700 objects is a tenth of the work.
        gc.freeze()
        gc.set_threshold(100_000)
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
            if read.values:
                last_read, status.last_record, status.is_idle = now, time.time(), False
            idle = not status.is_idle and source.is_up and not unread and now - last_read > IDLE_SECONDS
            timeline = status.pipeline.engine.timeline
            if read.values or idle or (unread != was_unread and timeline.held()):
                self._step(read, unread, idle)
                status.is_idle = idle
            source.throttle(timeline.held())
            was_unread = unread
            if now - last_upkeep > _UPKEEP_SECONDS:
                last_upkeep = now
                self._upkeep()

    def _step(self, read: Read, unread: set[int], idle: bool) -> None:
        pipeline, ranges = self.status.pipeline, read.ranges
        entry = journal_entry(ranges, unread, idle, len(read.values))
        with self._store.transaction() as database:
            if (silences := active_silences(database)) != pipeline.engine.silences.rules:
                entry["silences"] = silences
        offsets = {partition: after for partition, (_, after) in ranges.items()}
        self._commit(pipeline.step(read, unread, idle, entry.get("silences")), entry, offsets, read.witness)
        self._is_journalled = True
        if read.oldest_timestamp:
            self.status.latency.observe(max(0, time.time() - read.oldest_timestamp))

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
        with self.status.lock:
            return next(outcomes, None)

    def _upkeep(self) -> None:
        pipeline = self.status.pipeline
        self._source.commit(self._offsets | pipeline.first_unscored())
        self.status.upkeep.run(self._store, self._config, pipeline.engine.silences.hits)
        is_old = time.monotonic() - self._snapshot_time > self._config.snapshot_seconds
        if self._is_journalled and (is_old or pipeline.engine.flows - self._snapshot_flows > SNAPSHOT_FLOWS):
            self._snapshot(pipeline)

    def _snapshot(self, pipeline: Pipeline, **parts: bytes) -> None:
        self._store.commit(None, self._source.topic, {}, [], self._delivery.delivered)
        with self.status.timing("snapshot"):
            self._store.save_snapshot({"state": archive.pack(pipeline.snapshot()), **parts})
        self._snapshot_time, self._snapshot_flows = time.monotonic(), pipeline.engine.flows
        self._is_journalled = False

    def _drain(self) -> None:
        """Report what is pending. Rows that still wait for their turn go into the snapshot."""
        self._step(Read(), self._source.unread(), idle=True)
        self._snapshot(self.status.pipeline)
        self._upkeep()

    def _reload(self) -> None:
        """All of the new config and model, or none."""
        self.reloading.clear()
        try:
            config = self._reread()
            if fixed := [key for key in NEEDS_RESTART if getattr(config, key) != getattr(self._config, key)]:
                raise FlowweirError(f"a change of {' or '.join(fixed)} needs a restart")
            pipeline = self._pipeline(config, Bundle.load(config.model))
            warm_up(pipeline.engine.bundle)
            self._delivery.configure(config, self.url)
        except (FlowweirError, OSError, MemoryError) as error:
            self.status.reloads["refused"] += 1
            self.status.last_reload_succeeded = False
            log.error("refused to reload, and going on as before: %s", error)
            return
        pipeline.restore(self.status.pipeline.snapshot())
        self._config = config
        self._adopt(pipeline)
        self.status.reloads["applied"] += 1
        self.status.last_reload_succeeded = True
        log.info("reloaded; the model is %s (%s)", pipeline.engine.bundle.name, pipeline.engine.bundle.id)

    def _keep_waiting(self, waited: float) -> None:
        self.status.heartbeat = time.monotonic()
        if waited > 5:
            warn_rarely("waiting", "waiting for Kafka; nothing more is read until it answers")
        if self.stopping.is_set():
            self._stop_began = self._stop_began or time.monotonic()
            if time.monotonic() - self._stop_began > _DRAIN_SECONDS:
                raise FlowweirError(
                    "stopped while Kafka did not answer; the next start repeats the unfinished step"
                )
