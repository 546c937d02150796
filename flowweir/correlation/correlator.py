"""Alerts into incidents, one at a time and in the timeline's order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from sys import intern
from typing import Any

import polars as pl

from flowweir.arrays import Ints
from flowweir.correlation import pairing
from flowweir.correlation.evidence import MEDIUM
from flowweir.correlation.incident import (
    MAX_HOSTS,
    MAX_SAMPLES,
    MISFIT,
    MODEL_SAMPLES,
    Incident,
    Sample,
    model_evidence,
)
from flowweir.correlation.lifecycle import Lifecycle
from flowweir.detection.alerts import Finding
from flowweir.flows.table import SECOND

_HOUR = 3600 * SECOND
_PAIRS = ("same_source", "same_target", "chained")
_LISTED = pl.concat_list(_PAIRS).list.drop_nulls().alias("pairs")
_UNLINKED = (None, None, None, None)


@dataclass(frozen=True)
class Candidates:
    """A batch's alerts, each with its flow's destination, its finding, `pairing`'s bits and the clock."""

    alerts: pl.DataFrame
    targets: pl.Series
    findings: Sequence[Finding | None]
    known: Ints
    clocks: Ints


@dataclass
class Placed:
    links: list[pl.Series]  # `pairs` and `incident`.
    samples: dict[int, Sample] = field(default_factory=dict)  # By alert; the caller fills them in.


class Correlator:
    def __init__(self, window: int, persistent_alerts: int) -> None:
        """So many alerts an hour from a trusted model raise an incident to medium."""
        self._persistent_alerts = persistent_alerts
        self._window = window
        self.incidents = Lifecycle(window)
        self.pairing = pairing.Pairing(window, self.incidents)
        self.uncorrelated = Counter(no_address=0, no_time=0)
        self._misfit: Incident | None = None

    def advance(self, batch: Candidates, clocks: Ints) -> Placed:
        """`clocks` is the clock at every flow of the batch."""
        column = batch.alerts.get_column
        rows = zip(
            column("id").to_list(),
            column("time").cast(pl.Int64).to_list(),
            column("src_ip").to_list(),
            batch.targets.to_list(),
            batch.findings,
            batch.known.tolist(),
            batch.clocks.tolist(),
            strict=True,
        )
        links: pairing.Links = []
        samples: dict[int, Sample] = {}
        incidents, place = self.incidents, self.pairing.place
        for at, (alert, time, source, target, finding, known, clock) in enumerate(rows):
            if clock >= incidents.next_due:
                incidents.tick(clock, clocks)
            if source is None or time is None:
                self.uncorrelated["no_address" if source is None else "no_time"] += 1
                links += _UNLINKED
                continue
            if finding:
                if not finding.is_loud:
                    self._update(finding, time, source, target, known, clock)
                    links += _UNLINKED
                    continue
                known |= pairing.IS_STRONG * (finding.level > 0) | pairing.IS_CROWD * (finding.source is None)
                incident = place(alert, time, source, target, known, clock, links)
                self._stretch(incident, finding, time, source, clock)
            elif known & pairing.MODEL_IS_MISFIT:
                incident = self._misfit_incident(alert, time, clock)
                links += (None, None, None, incident.id)
            else:
                incident = place(alert, time, source, target, known, clock, links)
            if self._count(incident, time, source, target, finding, known, clock):
                incident.samples.append(samples.setdefault(at, []))
        paired = [pl.Series(name, links[at::4], pl.String) for at, name in enumerate(_PAIRS)]
        pairs = pl.DataFrame(paired).select(_LISTED).to_series()
        return Placed([pairs, pl.Series("incident", links[3::4], pl.String)], samples)

    def _count(
        self,
        incident: Incident,
        time: int,
        source: str,
        target: str | None,
        finding: Finding | None,
        known: int,
        clock: int,
    ) -> bool:
        """Add an alert to its incident. Returns whether its flow should be kept as a sample."""
        incident.alerts += 1
        for hosts, host in ((incident.sources, source), (incident.targets, target)):
            if host in hosts:
                hosts[host] += 1
            elif host and len(hosts) < MAX_HOSTS:
                hosts[intern(host)] = 1
        severity = incident.severity
        if finding:
            is_sample = incident.learn(finding, time)
        else:
            model = incident.model = incident.model or model_evidence(time)
            model.alerts += 1
            if time > model.last_seen:
                model.last_seen = time
            is_sample = model.alerts <= MODEL_SAMPLES
            is_persistent = not severity and model.alerts >= self._persistent_alerts and not incident.crowd_at
            # A story can stay open for weeks, so it is the rate that counts.
            is_persistent = is_persistent and model.alerts * _HOUR >= self._persistent_alerts * (
                time - model.first_seen
            )
            if is_persistent and known & pairing.MODEL_IS_TRUSTED:
                incident.severity = model.level = MEDIUM
        self._touch(incident, time, clock, incident.severity > severity)
        return is_sample and len(incident.samples) < MAX_SAMPLES

    def _stretch(self, incident: Incident, finding: Finding, time: int, source: str, clock: int) -> None:
        """Reach back to where the behaviour began, by one window at most, and wait out its natural pauses."""
        if finding.began is not None:
            incident.first_seen = min(incident.first_seen, max(finding.began, time - self._window))
        if finding.rest > self._window and (trail := self.pairing.sources.near(source, time)):
            incident.closes_at = max(incident.closes_at, clock + finding.rest)
            trail.until = max(trail.until, time + finding.rest)

    def _update(
        self, finding: Finding, time: int, source: str, target: str | None, known: int, clock: int
    ) -> None:
        if incident := self.pairing.holder(finding.key, time, source, target, known):
            incident.learn(finding, time)
            self._touch(incident, time, clock, urgent=False)

    def _touch(self, incident: Incident, time: int, clock: int, urgent: bool) -> None:
        incident.quiet = False
        if clock + self._window > incident.closes_at:
            incident.closes_at = clock + self._window
        if time > incident.last_seen:
            incident.last_seen = time
        elif time < incident.first_seen:
            incident.first_seen = time
        if urgent or incident.report_at is None:
            self.incidents.changed(incident, clock, urgent)

    def _misfit_incident(self, alert: str, time: int, clock: int) -> Incident:
        """One incident for a collapsed threshold. It absorbs those with only the model's word."""
        if self._misfit is None or self._misfit.status != "open":
            hearsay = [incident for incident in self.incidents.open.values() if not incident.evidence]
            self._misfit = hearsay[0] if hearsay else self.incidents.begin(alert, time, clock)
            self._misfit.crowd_at, self._misfit.severity = MISFIT, MEDIUM
            for incident in hearsay[1:]:
                self.incidents.merge(self._misfit, incident, clock)
            self.incidents.changed(self._misfit, clock, urgent=True)
        return self._misfit

    def snapshot(self) -> dict[str, Any]:
        return {
            "incidents": self.incidents.snapshot(),
            "pairing": self.pairing.snapshot(),
            "uncorrelated": dict(self.uncorrelated),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.incidents.restore(state["incidents"])
        self.pairing.restore(state["pairing"])
        self.uncorrelated = Counter(state["uncorrelated"])
        self._misfit = next((i for i in self.incidents.open.values() if i.crowd_at == MISFIT), None)
