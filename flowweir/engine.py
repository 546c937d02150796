"""A pure `score`, then a stateful `advance`. No I/O and no wall clock, so every caller gets one result."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import ceil
from typing import Any, Protocol

import numpy as np
import polars as pl

from flowweir.arrays import Flags, Ints
from flowweir.correlation import pairing
from flowweir.correlation.correlator import Candidates, Correlator
from flowweir.correlation.incident import Event
from flowweir.correlation.silences import Silences
from flowweir.detection import hosts
from flowweir.detection.alerts import MODEL, SENSORS, Finding, alert_table, in_order, sensor_findings
from flowweir.detection.behaviour import watch
from flowweir.detection.behaviour.detector import Context
from flowweir.detection.budget import Budget, Verdicts
from flowweir.detection.drift import DriftReport, DriftWindow, report_drift
from flowweir.detection.outcomes import Outcomes
from flowweir.detection.popularity import Popularity, Standing
from flowweir.detection.samples import describe_samples
from flowweir.detection.slots import Slots
from flowweir.detection.view import SERVICE, View, view_of
from flowweir.flows.community_id import community_ids
from flowweir.flows.table import SCHEMA, SECOND, count_alerts
from flowweir.model.bundle import Bundle
from flowweir.model.features import IS_EMPTY
from flowweir.settings import EngineSettings
from flowweir.timeline.merge import Timeline

DETECTORS = (MODEL, *watch.DETECTORS, *SENSORS)
# A budget alerts on 1% of conversations by design, so it takes more of its alerts to mean something.
_PERSISTENT_ALERTS = {False: 25, True: 250}
# Large pieces spread the fixed costs, but an alert takes ten times the memory of a flow.
_MAX_FLOWS, _MAX_ALERTS = 40_000, 8000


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
        self.outcomes, self.frozen_outcomes = Outcomes(settings.far_window), Outcomes(settings.far_window)
        self.drift = DriftWindow(settings.drift_window)
        self.watch = watch.Watch(settings.table_rows)
        self.budget = Budget(bundle.threshold, settings.table_rows)
        self.popularity = Popularity(settings.table_rows // 2)
        self.correlator = Correlator(
            round(settings.window * SECOND), _PERSISTENT_ALERTS[settings.threshold == "budget"]
        )
        self.silences = Silences()
        self.flows = 0
        self.alerts = Counter(dict.fromkeys(DETECTORS, 0))
        self._site = hosts.Site(settings.home_net, settings.shared_net)
        self._epoch = 0

    def step(self, unread: Collection[int] = ()) -> Iterator[Findings]:
        """Work through the rows added to `timeline` whose turn has come, a bounded piece at a time."""
        for released in self.timeline.release(unread):
            for scored in map(self.score, _pieces(released, released.height / _MAX_FLOWS)):
                likely = np.count_nonzero(scored.get_column("score").to_numpy() >= self.threshold)
                for piece in _pieces(scored, (likely + count_alerts(scored)) / _MAX_ALERTS):
                    yield Findings(self.advance(piece), self.correlator.incidents.drain())

    def score(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Rows that come with a score keep it."""
        if "score" not in flows:
            return flows.hstack([pl.Series("score", self.bundle.score(flows))])
        scores = flows.get_column("score")
        if scores.has_nulls():
            rows = scores.is_null().arg_true()
            return flows.with_columns(scores.scatter(rows, self.bundle.score(flows[rows])))
        return flows

    def advance(self, scored: pl.DataFrame) -> pl.DataFrame | None:
        """Take scored rows of one epoch, in the timeline's order. Returns their alerts, if any."""
        is_alert = np.zeros(scored.height, np.bool_)
        if "detector" in scored:
            is_alert[:] = scored.get_column("detector").is_not_null().to_numpy()
        is_judged = ~is_alert
        if self.bundle.ignores_empty_flows:
            is_judged &= ~scored.select(IS_EMPTY).to_series().to_numpy()
        scores = scored.get_column("score").to_numpy(writable=True)
        view = view_of(scored, is_alert, self._site)
        if (epoch := scored.item(0, "epoch")) != self._epoch:
            self._begin_epoch(epoch, int(view.clock[0]))

        hits, is_screened, by_scanner = self.watch.screen(view)
        # Otherwise one scan would teach the budget that scans are normal.
        verdicts = self._verdicts(self.budget.advance(view, scores, is_screened | by_scanner | ~is_judged))
        alerted = is_judged & (scores >= verdicts.threshold)
        standing = self.popularity.advance(view, alerted)
        is_watched = (view.conversation != 0) & ~is_screened
        hits += self.watch.advance(view, Context(is_watched, standing.dst_is_busy, standing.dst_is_exposed))
        self._measure(scored, ~is_alert, alerted, is_judged & (scores >= self.bundle.threshold))
        self.drift.advance(scored if is_judged.all() else scored.filter(is_judged), self.bundle)

        agreed = alerted & verdicts.is_learned & ~verdicts.is_misfit
        others = [
            *watch.findings(hits, scored, view, standing.dst_is_exposed, agreed),
            *sensor_findings(scored),
        ]
        rows, findings = in_order(np.flatnonzero(alerted), others)
        if len(rows) and self.silences.rules:
            is_heard = ~self.silences.advance(scored[rows], findings)
            rows, findings = rows[is_heard], list(compress(findings, is_heard))
        alerts = (
            self._correlate(scored[rows], rows, findings, view, verdicts, standing) if len(rows) else None
        )
        self.correlator.incidents.tick(int(view.clock[-1]), view.clock)
        return alerts

    def idle(self) -> Findings:
        """The source has nothing more for now: report what is pending, and mark open incidents quiet."""
        self.correlator.incidents.idle()
        return Findings(incidents=self.correlator.incidents.drain())

    def finish(self) -> Findings:
        """The source has ended for good."""
        self.correlator.incidents.close_all()
        return Findings(incidents=self.correlator.incidents.drain())

    def _verdicts(self, budget: Verdicts) -> Verdicts:
        """A frozen threshold is trusted until it collapses. The budget mends a collapse by itself."""
        if self.settings.threshold == "budget":
            budget.is_misfit[:] = False
        else:
            budget.threshold[:], budget.is_learned[:] = self.bundle.threshold, True
        return budget

    def _measure(self, scored: pl.DataFrame, is_flow: Flags, alerted: Flags, over_frozen: Flags) -> None:
        labels = scored.get_column("label")
        if not is_flow.all():
            labels, alerted, over_frozen = labels.filter(is_flow), alerted[is_flow], over_frozen[is_flow]
        self.flows += len(labels)
        self.outcomes.advance(labels, alerted)
        self.frozen_outcomes.advance(labels, over_frozen)

    def _correlate(
        self,
        flows: pl.DataFrame,
        rows: Ints,
        findings: Sequence[Finding | None],
        view: View,
        verdicts: Verdicts,
        standing: Standing,
    ) -> pl.DataFrame | None:
        alerts = alert_table(flows, verdicts.threshold[rows], self.bundle.families(flows), findings)
        known = _known(rows, view, verdicts, standing)
        placed = self.correlator.advance(
            Candidates(alerts, flows["dst_ip"], findings, known, view.clock[rows]), view.clock
        )
        self.alerts[MODEL] += findings.count(None)
        alerts, places = alerts.hstack(placed.links), np.array(list(placed.samples), np.int64)
        if any(findings):
            self.alerts.update(finding.detector for finding in findings if finding and finding.is_loud)
            loud = np.flatnonzero([not finding or finding.is_loud for finding in findings])
            flows, alerts, places = flows[loud], alerts[loud], loud.searchsorted(places)
        if not alerts.height:
            return None
        alerts.insert_column(alerts.get_column_index("pairs"), community_ids(flows).alias("community_id"))
        if len(places):
            samples, reasons = describe_samples(flows, alerts, places, self.bundle)
            for holder, sample in zip(placed.samples.values(), samples, strict=True):
                holder.append(sample)
            alerts.replace_column(alerts.get_column_index("reason"), reasons)
        return alerts

    def _begin_epoch(self, epoch: int, clock: int) -> None:
        self._epoch = epoch
        self.correlator.incidents.new_epoch(clock)
        for window in (
            self.outcomes,
            self.frozen_outcomes,
            self.drift,
            self.watch,
            self.budget,
            self.popularity,
        ):
            window.clear()

    @property
    def threshold(self) -> float:
        return self.budget.threshold if self.settings.threshold == "budget" else self.bundle.threshold

    def drift_report(self) -> DriftReport:
        return report_drift(
            self.drift.flows(), self.drift.baseline.blocks, self.bundle, self.settings.drift_min_flows
        )

    @property
    def _tables(self) -> dict[str, Slots]:
        watched = {
            name: slots for detector in self.watch.detectors for name, slots in detector.tables.items()
        }
        return {**watched, **self.budget.tables, "popularity": self.popularity}

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "incidents": len(self.correlator.incidents.open),
            "sources": len(self.correlator.pairing.sources.latest),
            "targets": len(self.correlator.pairing.targets.latest),
            "merge": sum(self.timeline.held().values()),
            **{name: slots.entries for name, slots in self._tables.items()},
        }

    @property
    def evictions(self) -> dict[str, int]:
        return {
            "incidents": self.correlator.incidents.evictions,
            "sources": self.correlator.pairing.sources.evictions,
            "targets": self.correlator.pairing.targets.evictions,
            **{name: slots.evictions for name, slots in self._tables.items()},
        }

    @property
    def parts(self) -> dict[str, Stateful]:
        names = (
            "timeline",
            "outcomes",
            "frozen_outcomes",
            "drift",
            "watch",
            "budget",
            "popularity",
            "silences",
            "correlator",
        )
        return {name: getattr(self, name) for name in names}

    def snapshot(self) -> dict[str, Any]:
        counts = {
            "flows": self.flows,
            "alerts": dict(self.alerts),
            "epoch": self._epoch,
            "model": self.bundle.id,
        }
        return counts | {name: part.snapshot() for name, part in self.parts.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.flows, self.alerts, self._epoch = state["flows"], Counter(state["alerts"]), state["epoch"]
        for name, part in self.parts.items():
            part.restore(state[name])
        if state["model"] != self.bundle.id:
            for about_scores in (self.budget, self.outcomes, self.frozen_outcomes):
                about_scores.clear()


def warm_up(bundle: Bundle) -> None:
    """Compile or load the kernels now, so that the first real flows do not wait for that."""
    flow = {"end": 0, "src_ip": "192.0.2.1", "dst_ip": "2001:db8::1", "bytes_fwd": 1, "flow_id": ""}
    engine = Engine(bundle, EngineSettings(table_rows=1024))
    engine.timeline.add(0, pl.DataFrame([flow] * 3, SCHEMA))
    list(engine.step())


def _pieces(rows: pl.DataFrame, count: float) -> Iterator[pl.DataFrame]:
    return rows.iter_slices(ceil(rows.height / max(1, ceil(count))))


def _known(rows: Ints, view: View, verdicts: Verdicts, standing: Standing) -> Ints:
    src, dst = view.src_traits[rows], view.dst_traits[rows]
    is_service = (view.port_traits[rows] & SERVICE > 0) | (dst & hosts.GROUP > 0)
    is_exposed = standing.dst_is_exposed[rows]
    facts = {
        pairing.SOURCE_IS_HOME: src & hosts.HOME > 0,
        pairing.SOURCE_IS_HUB: (src & (hosts.SHARED | hosts.GROUP) > 0) | standing.src_is_busy[rows],
        pairing.SOURCE_IS_MANY: src & hosts.SHARED > 0,
        pairing.TARGET_IS_HUB: (dst & hosts.SHARED > 0)
        | standing.dst_is_busy[rows]
        | is_service
        | is_exposed,
        pairing.TARGET_IS_SERVICE: is_service,
        pairing.TARGET_IS_EXPOSED: is_exposed,
        pairing.MODEL_IS_TRUSTED: verdicts.is_learned[rows],
        pairing.MODEL_IS_MISFIT: verdicts.is_misfit[rows],
    }
    known: Ints = np.array(list(facts)) @ np.array(list(facts.values()), np.int64)
    return known
