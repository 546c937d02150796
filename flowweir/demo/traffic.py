"""Seeded synthetic traffic, as labelled Zeek conn records. It shows the product; it measures no detection."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flowweir.arrays import Array


@dataclass(frozen=True)
class Service:
    """Sizes are medians of log-normal draws."""

    share: float
    proto: str
    port: int
    servers: int
    seconds: float
    sent: float
    received: float
    spread: float


class Shape(NamedTuple):
    """What flows look like. Each number is one value for all, or an array."""

    proto: str
    state: str
    duration: Any = 0.0
    sent: Any = 0
    received: Any = 0
    packets_sent: Any = 1
    packets_received: Any = 0


OFFICE = (
    Service(0.42, "udp", 53, 2, 0.02, 42, 110, 0.25),
    Service(0.46, "tcp", 443, 400, 4, 1800, 9000, 1.0),
    Service(0.07, "tcp", 80, 60, 0.4, 420, 2500, 0.8),
    Service(0.04, "udp", 123, 3, 0.03, 48, 48, 0.0),
    Service(0.01, "tcp", 993, 2, 30, 2500, 7000, 0.7),
)
STUDIO = (
    Service(0.08, "udp", 53, 2, 0.002, 60, 300, 0.25),
    Service(0.42, "udp", 443, 40, 45, 90_000, 4_000_000, 1.0),
    Service(0.30, "tcp", 8080, 6, 12, 400_000, 3000, 0.9),
    Service(0.10, "tcp", 445, 3, 20, 60_000, 900_000, 1.2),
    Service(0.10, "tcp", 3389, 4, 0.2, 40, 20, 0.8),
)
_SEGMENT = 1400


class Traffic:
    def __init__(self, seed: int, start: float = 1_700_000_000, hosts: int = 60) -> None:
        self._random = np.random.default_rng(seed)
        self._hosts = hosts
        self.start = start

    def benign(
        self, flows: int, begin: float, seconds: float, mix: tuple[Service, ...] = OFFICE
    ) -> pl.DataFrame:
        """`begin` is in seconds after the start. These flows end within the period."""
        counts = self._random.multinomial(flows, [service.share for service in mix])
        return pl.concat(
            self._sessions(service, count, begin, seconds) for service, count in zip(mix, counts, strict=True)
        )

    def port_scan(self, source: str, target: str, ports: int, begin: float, seconds: float) -> pl.DataFrame:
        port = self._random.permutation(ports) + 1
        shape = Shape("tcp", "REJ", duration=0.0002, packets_received=1)
        return self._records(self._ends(ports, begin, seconds), source, target, port, shape, "PortScan")

    def password_guessing(
        self, source: str, target: str, tries: int, begin: float, seconds: float
    ) -> pl.DataFrame:
        shape = Shape("tcp", "SF", self._random.normal(12, 1, tries), 2000, 2700, 22, 32)
        return self._records(self._ends(tries, begin, seconds), source, target, 22, shape, "PasswordGuessing")

    def flood(self, sources: int, target: str, flows: int, begin: float, seconds: float) -> pl.DataFrame:
        source = _addresses("100.64", self._random.integers(0, sources, flows))
        return self._records(
            self._ends(flows, begin, seconds), source, target, 80, Shape("tcp", "S0"), "SynFlood"
        )

    def _sessions(self, service: Service, count: int, begin: float, seconds: float) -> pl.DataFrame:
        def around(median: float, spread: float) -> Array:
            return median * self._random.lognormal(0, spread, count)

        sent, received = (around(size, service.spread).round() for size in (service.sent, service.received))
        extra = (received + sent) // (2 * _SEGMENT) + 5 * (service.proto == "tcp")
        packets_sent, packets_received = (np.ceil(size / _SEGMENT) + extra for size in (sent, received))
        clients = _addresses("10.20", self._random.integers(0, self._hosts, count) + 10)
        # A few servers get most of the visits.
        server = (self._random.random(count) ** 3 * service.servers).astype(int) + service.port * 16 % 50_000
        duration = around(service.seconds, max(0.3, service.spread))
        shape = Shape(service.proto, "SF", duration, sent, received, packets_sent, packets_received)
        return self._records(
            self._ends(count, begin, seconds), clients, _addresses("198.18", server), service.port, shape
        )

    def _ends(self, count: int, begin: float, seconds: float) -> Array:
        return self.start + begin + self._random.random(count) * seconds

    def _records(
        self, ends: Array, source: Any, target: Any, port: Any, shape: Shape, attack: str | None = None
    ) -> pl.DataFrame:
        proto, state, duration, sent, received, packets_sent, packets_received = shape
        count, header = len(ends), 52 if proto == "tcp" else 28

        def whole(value: Any) -> Array:
            return np.broadcast_to(value, count).astype(np.int64)

        columns = {
            "ts": (ends - duration).round(6),
            "uid": [f"C{number:017d}" for number in self._random.integers(0, 10**17, count).tolist()],
            "id.orig_h": source,
            "id.orig_p": self._random.integers(32768, 61000, count),
            "id.resp_h": target,
            "id.resp_p": whole(port),
            "proto": proto,
            "duration": np.broadcast_to(duration, count).round(6),
            "orig_bytes": whole(sent),
            "resp_bytes": whole(received),
            "conn_state": state,
            "missed_bytes": whole(0),
            "history": {"REJ": "Sr", "S0": "S"}.get(state, "ShADadFf" if proto == "tcp" else "Dd"),
            "orig_pkts": whole(packets_sent),
            "orig_ip_bytes": whole(sent + header * packets_sent),
            "resp_pkts": whole(packets_received),
            "resp_ip_bytes": whole(received + header * packets_received),
            "label": "Malicious" if attack else "Benign",
            "detailedlabel": attack or "-",
        }
        return pl.DataFrame(columns, schema_overrides={"uid": pl.String})


def in_order(*parts: pl.DataFrame) -> pl.DataFrame:
    """As a sensor writes them: when they end."""
    return pl.concat(parts).sort(pl.col("ts") + pl.col("duration"), maintain_order=True)


def _addresses(prefix: str, numbers: Array) -> pl.Series:
    return pl.Series(
        [f"{prefix}.{number >> 8 & 255}.{number & 255}" for number in numbers.tolist()], dtype=pl.String
    )
