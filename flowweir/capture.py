"""An interface's flows, to Kafka or standard output."""

import secrets
import socket
import sys
import time
from collections import Counter
from contextlib import closing

import polars as pl

from flowweir.config import Config
from flowweir.errors import FlowweirError
from flowweir.flows.messages import Encoding, encode_messages
from flowweir.flows.packets import PacketSource
from flowweir.flows.table import json_lines
from flowweir.kafka import Publisher
from flowweir.logs import log, warn_rarely

_DRAIN_SECONDS = 10
_LOSSES = {
    "dropped": "the kernel has dropped %d packets that were not read in time; --filter lightens the load",
    "evicted": "the table of open flows is full; %d flows were cut short",
}


class Capture:
    def __init__(
        self, interface: str, packet_filter: str, config: Config, encoding: Encoding = "json"
    ) -> None:
        if encoding != "json" and not (config.kafka or config.topic):
            raise FlowweirError("--encoding arrow is for Kafka; give --kafka HOST:PORT and --topic NAME")
        self._encoding = encoding
        self._interface, self._filter, self._topic = interface, packet_filter, config.topic or ""
        self._publisher = Publisher(config, self._keep_waiting) if config.kafka or config.topic else None
        self._run_id = secrets.token_hex(6)  # Keeps ids apart across restarts and sensors.
        self._flows = 0
        self._stopped_at: float | None = None

    def stop(self) -> None:
        """Safe in a signal handler. `run` then writes the flows that are still open."""
        self._stopped_at = self._stopped_at or time.monotonic()

    def run(self, seconds: float | None = None) -> None:
        _check_access(self._interface)
        if self._publisher:
            self._publisher.partitions(self._topic)
        began: float | None = None
        counts: Counter[str] = Counter()
        with closing(PacketSource("interface", self._interface, self._filter)) as source:
            for flows in source:
                if began is None:
                    began = time.monotonic()
                    log.info("capturing on %s to %s", self._interface, self._topic or "standard output")
                if seconds and time.monotonic() - began >= seconds:
                    self.stop()
                if self._stopped_at:
                    source.finish()
                if flows.height:
                    self._write(flows)
                for loss in _LOSSES.keys() & (source.counts - counts):
                    warn_rarely(loss, _LOSSES[loss], source.counts[loss])
                counts = source.counts
        log.info(
            "stopped after %d flows from %d packets; %d packets dropped",
            *(self._flows, counts["packets"], counts["dropped"]),
        )

    def _write(self, flows: pl.DataFrame) -> None:
        numbers = pl.int_range(self._flows, self._flows + flows.height).cast(pl.String)
        flows = flows.with_columns(flow_id=f"{self._run_id}-" + numbers)
        self._flows += flows.height
        if self._publisher:
            # One key, and so one partition: a sensor's flows stay in their order.
            self._publisher.send(self._topic, encode_messages(flows, self._encoding), self._run_id)
            self._publisher.flush()
        else:
            sys.stdout.buffer.write(json_lines(flows).encode())
            sys.stdout.buffer.flush()

    def _keep_waiting(self, waited: float) -> None:
        if waited > 5:
            warn_rarely("waiting", "waiting for Kafka; packets are lost once the capture buffer is full")
        if self._stopped_at and min(waited, time.monotonic() - self._stopped_at) > _DRAIN_SECONDS:
            raise FlowweirError("stopped while Kafka did not answer; the last flows are lost")


def _check_access(interface: str) -> None:
    """NFStream gives one message for every cause."""
    names = [name for _, name in socket.if_nameindex()]
    if interface not in names:
        raise FlowweirError(f"there is no interface {interface}; this machine has {', '.join(names)}")
    if sys.platform == "linux":
        try:
            socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
        except PermissionError:
            raise FlowweirError("capturing needs root, or the CAP_NET_RAW capability") from None
