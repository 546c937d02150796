"""Open incidents: when each is reported and when it closes, on whole seconds of the flow clock."""

from collections import Counter
from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np
import orjson

from flowweir.arrays import Ints
from flowweir.correlation.evidence import SEVERITIES
from flowweir.correlation.incident import Event, Incident
from flowweir.flows.table import SECOND
from flowweir.timeline.clock import BEHIND

MAX_OPEN = 20_000
UPDATE_STEP = 60 * SECOND
MAX_UPDATE_STEPS = 10
NEVER = 1 << 62
_REPORT, _CLOSE = 0, 1


def next_tick(time: int) -> int:
    return (time // SECOND + 1) * SECOND


class Lifecycle:
    def __init__(self, window: int) -> None:
        self._window = window
        self.open: dict[int, Incident] = {}
        self.reports_open = True  # A caller that keeps only final states can do without the others.
        self.opened = 0
        self.reached = Counter(dict.fromkeys(SEVERITIES, 0))
        self.evictions = 0
        self.next_due = NEVER
        self._due: list[tuple[int, int, int]] = []
        self._events: list[Event] = []

    def begin(self, alert_id: str, time: int, clock: int) -> Incident:
        if len(self.open) >= MAX_OPEN:
            self._evict()
        incident = Incident(alert_id, self.opened, time, time, clock, clock + self._window)
        self.opened += 1
        self.open[incident.number] = incident
        self._plan(next_tick(incident.closes_at), incident, _CLOSE)
        return incident

    def changed(self, incident: Incident, clock: int, urgent: bool = False) -> None:
        """Report an urgent change at the next tick, and mere growth after 1, 2, 6, then 10 minutes."""
        due = next_tick(clock)
        if not urgent and incident.reported_at is not None:
            age = 2 * (incident.reported_at - incident.opened_at)
            due = max(due, incident.reported_at + min(max(age, UPDATE_STEP), MAX_UPDATE_STEPS * UPDATE_STEP))
        if incident.report_at is None or due < incident.report_at:
            incident.report_at = due
            self._plan(due, incident, _REPORT)

    def merge(self, first: Incident, second: Incident, clock: int) -> Incident:
        older, newer = (first, second) if first.number < second.number else (second, first)
        older.absorb(newer)
        del self.open[newer.number]
        self._report(newer)
        self.changed(older, clock, urgent=True)
        return older

    def tick(self, clock: int, clocks: Ints) -> None:
        """Do what is due by `clock`. `clocks` are the values that the clock took on the way there."""
        while self._due and self._due[0][0] <= clock:
            due, number, action = heappop(self._due)
            if (incident := self.open.get(number)) is None:
                continue
            if action == _REPORT:
                if incident.report_at == due:
                    incident.reported_at = due
                    self._report(incident)
            elif incident.closes_at >= due or self._is_recent(
                incident, int(clocks[np.searchsorted(clocks, due)])
            ):
                self._plan(next_tick(incident.closes_at), incident, _CLOSE)
            else:
                self._close(incident)
        self.next_due = self._due[0][0] if self._due else NEVER

    def new_epoch(self, clock: int) -> None:
        """Close all but the incidents that the new epoch's first flows opened before the jump was sure."""
        for incident in list(self.open.values()):
            if self._is_recent(incident, clock):
                incident.reported_at = None
                incident.report_at = None if incident.report_at is None else next_tick(clock)
            else:
                self._close(incident)
        self._plan_all()

    def idle(self) -> None:
        for incident in self.open.values():
            if not incident.quiet:
                incident.quiet = True
                self._report(incident)

    def close_all(self) -> None:
        for incident in list(self.open.values()):
            self._close(incident)

    def open_by_severity(self) -> dict[str, int]:
        counts = Counter(incident.severity for incident in self.open.values())
        return {name: counts[level] for level, name in enumerate(SEVERITIES)}

    def drain(self) -> list[Event]:
        """Samples stay JSON text, since most events are only written out. `incident.parsed` reads them."""
        events, self._events = self._events, []
        for event in events:
            event["samples"] = [orjson.Fragment(flow) for (flow,) in event["samples"]]
        return events

    def _is_recent(self, incident: Incident, now: int) -> bool:
        """Whether its alerts ran ahead of a clock that has now caught up; if so, it gets a new deadline."""
        if is_recent := now - self._window <= incident.last_seen <= now + BEHIND:
            incident.closes_at = incident.last_seen + self._window
        return is_recent

    def _evict(self) -> None:
        by_worth = sorted(self.open.values(), key=lambda incident: (incident.severity, incident.closes_at))
        for incident in by_worth[: MAX_OPEN // 10]:
            self._close(incident)
            self.evictions += 1
        self._plan_all()

    def _close(self, incident: Incident) -> None:
        incident.status = "closed"
        del self.open[incident.number]
        self._report(incident)

    def _report(self, incident: Incident) -> None:
        incident.revision += 1
        incident.report_at = None
        if incident.status != "merged" and incident.severity > incident.reported_severity:
            incident.reported_severity = incident.severity
            self.reached[SEVERITIES[incident.severity]] += 1
        if self.reports_open or incident.status != "open":
            self._events.append(incident.event())

    def _plan(self, due: int, incident: Incident, action: int) -> None:
        heappush(self._due, (due, incident.number, action))
        self.next_due = self._due[0][0]

    def _plan_all(self) -> None:
        self._due = [
            (next_tick(incident.closes_at), number, _CLOSE) for number, incident in self.open.items()
        ]
        self._due += [
            (i.report_at, number, _REPORT) for number, i in self.open.items() if i.report_at is not None
        ]
        heapify(self._due)
        self.next_due = self._due[0][0] if self._due else NEVER

    def snapshot(self) -> dict[str, Any]:
        return {
            "open": [incident.saved() for incident in self.open.values()],
            "opened": self.opened,
            "reached": dict(self.reached),
            "evictions": self.evictions,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.open = {saved["number"]: Incident.restored(saved) for saved in state["open"]}
        self.opened, self.evictions = state["opened"], state["evictions"]
        self.reached = Counter(state["reached"])
        self._plan_all()
