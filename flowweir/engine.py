"""A pure `score`, then a stateful `advance`. No I/O and no wall clock, so every caller gets one result."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import polars as pl

from flowweir.arrays import Array, Flags, Ints
from flowweir.correlation import correlator
from flowweir.correlation.incident import Event
from flowweir.detection import hosts
from flowweir.detection.alerts import DETECTORS, MODEL, model_alerts
from flowweir.detection.drift import DriftWindow
from flowweir.detection.outcomes import Outcomes
from flowweir.detection.popularity import Popularity
from flowweir.flows.table import SCHEMA, SECOND
from flowweir.model.bundle import Bundle
from flowweir.model.features import IS_EMPTY
from flowweir.settings import EngineSettings
from flowweir.timeline.merge import Timeline

# DNS, DHCP, NTP, NetBIOS names, SSDP, mDNS and LLMNR: every host uses the same few servers.
_SERVICE_PORTS = (53, 67, 68, 123, 137, 138, 546, 547, 853, 1900, 5353, 5355)
_MAX_BATCH = 10_000


class Stateful(Protocol):
    def snapshot(self) -> dict[str, Any]:
        """Plain data, arrays and tables. Pack it before the part advances again."""

    def restore(self, state: dict[str, Any]) -> None: ...


@dataclass
class Findings:
    alerts: pl.DataFrame | None = None
    incidents: list[Event] = field(default_factory=list)


class Engine:
    def __init__(self, bundle: Bundle, settings: EngineSettings) -> None:
        self.bundle = bundle
        self.settings = settings
        self.timeline = Timeline()
        self.outcomes = Outcomes(settings.far_window)
        self.drift = DriftWindow(settings.drift_window)
        self.popularity = Popularity()
        # The shipped model has never seen this network, so its word alone stays low.
        self.correlator = correlator.Correlator(round(settings.window * SECOND), bundle.name != "shipped")
        self.flows = 0
        self.alerts = Counter(dict.fromkeys(DETECTORS, 0))
        self._site = hosts.Site(settings.home_net, settings.shared_net)
        self._epoch = 0

    def step(self, unread: Collection[int] = ()) -> Iterator[Findings]:
        """Work through the rows added to `timeline` whose turn has come, a bounded piece at a time."""
        for released in self.timeline.release(unread):
            for flows in released.iter_slices(_MAX_BATCH):
                yield Findings(self.advance(self.score(flows)), self.correlator.incidents.drain())

    def score(self, flows: pl.DataFrame) -> pl.DataFrame:
        return flows.hstack([pl.Series("score", self.bundle.score(flows))])

    def advance(self, scored: pl.DataFrame) -> pl.DataFrame | None:
        """Take scored flows of one epoch, in the timeline's order. Returns their alerts, if any."""
        clocks: Ints = scored.get_column("clock").to_numpy()
        if (epoch := scored.item(0, "epoch")) != self._epoch:
            self._begin_epoch(epoch, int(clocks[0]))
        alerted: Flags = scored.get_column("score").to_numpy() >= self.bundle.threshold
        if self.bundle.ignores_empty_flows:
            alerted &= ~scored.select(IS_EMPTY).to_series().to_numpy()
        self.flows += scored.height
        self.outcomes.advance(scored.get_column("label"), alerted)
        self.drift.advance(scored, self.bundle)
        src, dst = (self._site.hosts(scored.get_column(name)) for name in ("src_ip", "dst_ip"))
        busy_src, busy_dst = self.popularity.advance(src.key, dst.key, clocks, alerted)
        rows = np.flatnonzero(alerted)
        if not len(rows):
            self.correlator.incidents.tick(int(clocks[-1]), clocks)
            return None
        alerts = model_alerts(scored[rows], self.bundle.threshold)
        self.alerts[MODEL] += len(rows)
        is_service = alerts.get_column("dst_port").is_in(_SERVICE_PORTS).fill_null(False).to_numpy()
        traits = _traits(src.traits[rows], dst.traits[rows], busy_src[rows], busy_dst[rows], is_service)
        return self.correlator.advance(alerts, traits, clocks[rows], clocks)

    def idle(self) -> Findings:
        """The source has nothing more for now: report what is pending, and mark open incidents quiet."""
        self.correlator.incidents.idle()
        return Findings(incidents=self.correlator.incidents.drain())

    def finish(self) -> Findings:
        """The source has ended for good."""
        self.correlator.incidents.close_all()
        return Findings(incidents=self.correlator.incidents.drain())

    def _begin_epoch(self, epoch: int, clock: int) -> None:
        self._epoch = epoch
        self.correlator.incidents.new_epoch(clock)
        for window in (self.outcomes, self.drift, self.popularity):
            window.clear()

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "incidents": len(self.correlator.incidents.open),
            "sources": len(self.correlator.sources.latest),
            "targets": len(self.correlator.targets.latest),
            "merge": sum(self.timeline.held().values()),
        }

    @property
    def evictions(self) -> dict[str, int]:
        return {
            "incidents": self.correlator.incidents.evictions,
            "sources": self.correlator.sources.evictions,
            "targets": self.correlator.targets.evictions,
            "popularity": int(self.popularity.evictions[0]),
        }

    @property
    def parts(self) -> dict[str, Stateful]:
        return {
            "timeline": self.timeline,
            "outcomes": self.outcomes,
            "drift": self.drift,
            "popularity": self.popularity,
            "correlator": self.correlator,
        }

    def snapshot(self) -> dict[str, Any]:
        counts = {"flows": self.flows, "alerts": dict(self.alerts), "epoch": self._epoch}
        return counts | {name: part.snapshot() for name, part in self.parts.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.flows, self.alerts, self._epoch = state["flows"], Counter(state["alerts"]), state["epoch"]
        for name, part in self.parts.items():
            part.restore(state[name])


def warm_up(bundle: Bundle) -> None:
    """Compile or load the kernels now, so that the first real flows do not wait for that."""
    flow = {"end": 0, "src_ip": "192.0.2.1", "dst_ip": "2001:db8::1", "bytes_fwd": 1, "flow_id": ""}
    engine = Engine(bundle, EngineSettings())
    engine.timeline.add(0, pl.DataFrame([flow] * 3, SCHEMA))
    list(engine.step())


def _traits(src: Array, dst: Array, busy_src: Flags, busy_dst: Flags, is_service: Flags) -> Array:
    stands_for_many = hosts.SHARED | hosts.GROUP
    is_service = is_service | (dst & hosts.GROUP > 0)
    traits: Array = (
        (src & hosts.HOME > 0) * correlator.SOURCE_IS_HOME
        + ((src & stands_for_many > 0) | busy_src) * correlator.SOURCE_IS_HUB
        + (src & hosts.SHARED > 0) * correlator.SOURCE_IS_MANY
        + ((dst & hosts.SHARED > 0) | busy_dst | is_service) * correlator.TARGET_IS_HUB
        + is_service * correlator.TARGET_IS_SERVICE
    )
    return traits
