"""`run --role score`: it keeps nothing, and commits only what the scored topic has."""

import time
from collections.abc import Callable
from contextlib import ExitStack

import polars as pl

from flowweir import kafka
from flowweir.config import Config
from flowweir.daemon.process import Process, collect_garbage_rarely
from flowweir.daemon.scaling import batches, scored_topic
from flowweir.daemon.scaling.group_source import GroupSource
from flowweir.daemon.scaling.packing import Packer, Stretch
from flowweir.daemon.scaling.scorer_status import ScorerStatus
from flowweir.daemon.server import Server
from flowweir.daemon.source import Read
from flowweir.flows.table import SCHEMA
from flowweir.logs import log
from flowweir.model.bundle import Bundle

# If a batch could overtake one that failed, the correlator would take that one's next try for a repeat.
_IN_ORDER = {"enable.gapless.guarantee": True}


class Scorer(Process):
    status: ScorerStatus

    def __init__(self, config: Config, bundle: Bundle, reread: Callable[[], Config] | None = None) -> None:
        super().__init__(config, reread)
        self._source = GroupSource(config)
        self.status = ScorerStatus(self._source, bundle, config.scored_topic)
        self._provided = 0
        self._has_read = False
        self._prepare(config, bundle)()

    def warm_up(self, bundle: Bundle) -> None:
        bundle.score(pl.DataFrame([{"bytes_fwd": 1}] * 3, SCHEMA))

    def run(self) -> None:
        status, source = self.status, self._source
        with ExitStack() as stack:
            stack.callback(source.close)  # Leaving the group commits, and hands the partitions on at once.
            server = Server(self._config.listen, status)
            server.start()
            stack.callback(server.stop)
            self.url = server.url
            source.open()
            collect_garbage_rarely()
            status.recovered = True
            self._announce(f"scoring {source.name} into {status.scored_topic}", status.bundle)
            while not self.stopping.is_set():
                if self.reloading.is_set():
                    self._reload()
                status.heartbeat = time.monotonic()
                self._step()
        log.info("stopped after %s flows", f"{status.flows:,}")

    def _step(self) -> None:
        if not self._provided:
            # Joining moves other scorers' partitions, so it waits until this one can work.
            self._provide_topic()
            if self._provided:
                self._source.join()
            time.sleep(self._source.poll_seconds)
            return
        read, stretches = self._source.poll()
        self._provide_topic()
        if stretches:
            self._send(read, stretches)
        self._source.sent(stretches)

    def _provide_topic(self) -> None:
        if (wanted := self._source.partition_count) > self._provided:
            topic = self.status.scored_topic
            scored_topic.provide(kafka.admin(self._config), topic, wanted, self._keep_waiting)
            self._publisher.partitions(topic)  # The producer refuses partitions that it has not heard of.
            self._provided = wanted

    def _send(self, read: Read, stretches: list[Stretch]) -> None:
        if read.values and not self._has_read and read.offsets[0] == 0:
            batches.refuse_as_input(self._source.topic, read)
        self._has_read |= read.has_records
        values, flows = self._packer.batches(read, stretches)
        for partition, value in values:
            self._publisher.send(self.status.scored_topic, [value], partition=partition)
        self._publisher.flush()
        self.status.flows += flows

    def _prepare(self, config: Config, bundle: Bundle) -> Callable[[], None]:
        packer, publisher = Packer(config, bundle), kafka.Publisher(config, self._keep_waiting, **_IN_ORDER)

        def switch() -> None:
            self._packer, self._publisher, self.status.bundle = packer, publisher, bundle

        return switch
