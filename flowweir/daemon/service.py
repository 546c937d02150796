"""The daemon's loop, and the order in which a step becomes durable."""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import orjson

from flowweir import archive
from flowweir.config import Config
from flowweir.daemon.file_source import FileSource
from flowweir.daemon.outputs import Output, open_outputs
from flowweir.daemon.pipeline import Outcome, Pipeline
from flowweir.daemon.recovery import journal_entry, recover
from flowweir.daemon.server import Server
from flowweir.daemon.source import KafkaSource, Read, Source
from flowweir.daemon.status import Status
from flowweir.engine import warm_up
from flowweir.errors import FlowweirError
from flowweir.flows.table import json_lines
from flowweir.logs import log, warn_rarely
from flowweir.model.bundle import Bundle
from flowweir.store.checkpoint import Store
from flowweir.store.incidents import events

IDLE_SECONDS = 1
SNAPSHOT_FLOWS = 1_000_000  # Bounds the time that a restart spends on the journal.
_REPORT_SECONDS = 1
_DRAIN_SECONDS = 10


class Daemon:
    def __init__(self, config: Config, bundle: Bundle) -> None:
        self._config = config
        self._source: Source = FileSource(config) if config.follow else KafkaSource(config)
        pipeline = Pipeline(bundle, config.engine, self._source.topic, config.format, config.formats)
        self.status = Status(self._source, pipeline)
        self.stopping = threading.Event()
        self.url: str | None = None
        self._outputs: list[Output] = []
        self._offsets: dict[int, int] = {}
        self._delivered = 0
        self._stop_began: float | None = None

    def run(self) -> None:
        """Until `stopping` is set."""
        with ExitStack() as stack:
            stack.callback(self._source.close)
            self._store = stack.enter_context(closing(Store(self._config.state)))
            self._outputs = [
                stack.enter_context(closing(o)) for o in open_outputs(self._config, self._keep_waiting)
            ]
            server = Server(self._config.listen, self.status)
            server.start()
            stack.callback(server.stop)
            self.url = server.url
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

    def _start(self) -> None:
        pipeline = self.status.pipeline
        self._offsets = self._store.offsets(pipeline.topic)
        self._source.open(self._offsets)
        warm_up(pipeline.engine.bundle)
        self._deliver_incidents()
        if earlier := recover(self._store, self._source, self._keep_waiting):
            if earlier.topic != pipeline.topic:
                self._commit(earlier.step(Read(), (), idle=False), journal_entry({}, set(), False), {})
                earlier.engine.timeline.lanes.clear()
            pipeline.restore(earlier.snapshot())
        self._store.save_snapshot(
            {"bundle": pipeline.engine.bundle.packed, "state": archive.pack(pipeline.snapshot())}
        )
        # If Kafka deleted journalled records, the engine may have forgotten some open incidents.
        with self._store.transaction() as database:
            stored_open = list(events(database, "status = 'open'"))
        known = {incident.id for incident in pipeline.engine.correlator.incidents.open.values()}
        orphans = [event | {"status": "closed"} for event in stored_open if event["id"] not in known]
        self._commit(iter([Outcome(incidents=orphans)]), None, {})
        # Steps make few cycles, and looking for them every 700 objects is a tenth of the work.
        gc.freeze()
        gc.set_threshold(100_000)
        self.status.recovered = True

    def _loop(self) -> None:
        status, source = self.status, self._source
        pipeline = status.pipeline
        last_read = last_report = last_snapshot = time.monotonic()
        snapshot_flows, is_journalled = pipeline.engine.flows, False
        was_unread: set[int] | None = None
        while not self.stopping.is_set():
            read = source.poll()
            unread = source.unread()
            now = status.heartbeat = time.monotonic()
            if read.values:
                last_read, status.last_record, status.is_idle = now, time.time(), False
            idle = not status.is_idle and source.is_up and not unread and now - last_read > IDLE_SECONDS
            if read.values or idle or (unread != was_unread and pipeline.engine.timeline.held()):
                ranges = read.ranges()
                self._commit(
                    pipeline.step(read, unread, idle),
                    journal_entry(ranges, unread, idle, len(read.values)),
                    {p: after for p, (_, after) in ranges.items()},
                )
                if read.oldest_timestamp:
                    status.latency.observe(max(0, time.time() - read.oldest_timestamp))
                status.is_idle, is_journalled = idle, True
            source.throttle(pipeline.engine.timeline.held())
            was_unread = unread
            if now - last_report > _REPORT_SECONDS:
                last_report = now
                self._report_offsets()
            is_long = pipeline.engine.flows - snapshot_flows > SNAPSHOT_FLOWS
            if is_journalled and (is_long or now - last_snapshot > self._config.snapshot_seconds):
                self._snapshot()
                last_snapshot, snapshot_flows, is_journalled = now, pipeline.engine.flows, False

    def _drain(self) -> None:
        """Report what is pending. Rows that still wait for their turn go into the snapshot."""
        unread = self._source.unread()
        self._commit(self.status.pipeline.step(Read(), unread, True), journal_entry({}, unread, True), {})
        self._snapshot()
        self._report_offsets()

    def _commit(self, outcomes: Iterator[Outcome], entry: Any, offsets: dict[int, int]) -> None:
        """A crash before the transaction repeats alerts, and one after it repeats incident events."""
        incidents = []
        while outcome := self._next(outcomes):
            self._write(outcome)
            incidents += outcome.incidents
        self._flush()
        self._store.commit(entry, self._source.topic, offsets, incidents, self._delivered)
        self._offsets |= offsets
        if incidents:
            self._deliver_incidents()

    def _next(self, outcomes: Iterator[Outcome]) -> Outcome | None:
        with self.status.lock:
            return next(outcomes, None)

    def _write(self, outcome: Outcome) -> None:
        alerts = b"" if outcome.alerts is None else json_lines(outcome.alerts).encode()
        letters = b"".join(orjson.dumps(letter) + b"\n" for letter in outcome.dead_letters)
        for output in self._outputs:
            if alerts:
                output.write("alerts", alerts)
            if letters:
                output.write("rejected", letters)
        for letter in outcome.dead_letters:
            where = (
                letter.get("file") or f"partition {letter['partition']}",
                letter["offset"],
                letter["detail"],
            )
            warn_rarely(letter["reason"], "rejected a record at %s, offset %d: %s", *where)

    def _flush(self) -> None:
        for output in self._outputs:
            output.flush()

    def _deliver_incidents(self) -> None:
        if rows := self._store.outbox(self._delivered):
            for output in self._outputs:
                for _, incident_id, event in rows:
                    output.write("incidents", event + b"\n", incident_id)
            self._flush()
            self._delivered = rows[-1][0]

    def _snapshot(self) -> None:
        self._store.commit(None, self._source.topic, {}, [], self._delivered)
        self._store.save_snapshot({"state": archive.pack(self.status.pipeline.snapshot())})

    def _report_offsets(self) -> None:
        self._source.commit(self._offsets | self.status.pipeline.first_unscored())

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
