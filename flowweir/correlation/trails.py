"""The latest alert at each address, which is all that a new alert needs to find its pairs."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from flowweir.correlation.incident import Incident
from flowweir.timeline.clock import DISTANT

MAX_ADDRESSES = 100_000
CROWD = 3
CLOSED = Incident("", -1, 0, 0, 0, 0, status="closed")  # Stands for any incident that is gone.


@dataclass(slots=True, eq=False)
class Trail:
    """An unbroken run of alerts at one address, in one role."""

    first: int
    last: int
    alert: str
    touched: int
    incident: Incident
    peers: list[str]  # The first few addresses at the other end.
    crowd: Incident | None = None
    until: int = 0  # It goes on at least this long, even with no alerts.
    # A run at another time, kept so that one stray time stamp does not break the current run.
    other: "Trail | None" = None


class Trails:
    def __init__(self, window: int) -> None:
        self._window = window
        self.latest: dict[str, Trail] = {}
        self.evictions = 0

    def near(self, address: str, time: int) -> Trail | None:
        """The address's trail in an open incident, if an alert at this time continues it."""
        trail = self.latest.get(address)
        while trail is not None:
            if trail.first - self._window <= time and (
                time <= trail.last + self._window or time <= trail.until
            ):
                if trail.incident.status == "merged":
                    trail.incident = trail.incident.survivor()
                if trail.incident.status == "open":
                    return trail
            trail = trail.other
        return None

    def with_crowd(self, address: str, time: int) -> Trail | None:
        """The address's trail that has an open crowd, unless this time belongs to another epoch."""
        trail = self.latest.get(address)
        while trail is not None:
            if trail.crowd and trail.crowd.status == "open" and abs(time - trail.last) <= DISTANT:
                return trail
            trail = trail.other
        return None

    def begin(self, address: str, trail: Trail) -> None:
        if (before := self.latest.get(address)) is not None:
            # Of two earlier runs, keep the one that is nearer to the clock.
            runs = [run for run in (before, before.other) if run and run.incident.survivor().status == "open"]
            if runs:
                trail.other = min(runs, key=lambda run: abs(run.last - trail.touched))
                trail.other.other = None
        elif len(self.latest) >= MAX_ADDRESSES:
            self._evict()
        self.latest[address] = trail

    def sweep(self, clock: int) -> None:
        def is_live(trail: Trail | None) -> bool:
            return (
                trail is not None
                and (
                    min(clock - trail.touched, abs(clock - trail.last)) <= 2 * self._window
                    or clock <= trail.until
                )
                and trail.incident.survivor().status == "open"
            )

        self.latest = {address: t for address, t in self.latest.items() if is_live(t) or is_live(t.other)}

    def _evict(self) -> None:
        """Drop the stalest fifth. Closed incidents' trails go first, and are no loss."""
        live = [item for item in self.latest.items() if item[1].incident.survivor().status == "open"]
        live.sort(key=lambda item: (item[1].touched, item[0]))
        excess = max(0, len(live) - MAX_ADDRESSES * 4 // 5)
        self.evictions += excess
        self.latest = dict(live[excess:])

    def snapshot(self) -> dict[str, Any]:
        rows = [
            (
                address,
                run.first,
                run.last,
                run.alert,
                run.touched,
                _number(run.incident),
                " ".join(run.peers),
                _number(run.crowd),
                run.until,
            )
            for address, trail in self.latest.items()
            for run in (trail.other, trail)
            if run is not None
        ]
        columns = ("address", "first", "last", "alert", "touched", "incident", "peers", "crowd", "until")
        return {"trails": pl.DataFrame(rows, schema=columns, orient="row"), "evictions": self.evictions}

    def restore(self, state: dict[str, Any], incidents: dict[int, Incident]) -> None:
        self.latest, self.evictions = {}, state["evictions"]
        # Trails of closed incidents stay until the next sweep, as they would have without a restart.
        for address, first, last, alert, touched, incident, peers, crowd, until in state[
            "trails"
        ].iter_rows():
            self.latest[address] = Trail(
                first,
                last,
                alert,
                touched,
                incidents.get(incident, CLOSED),
                peers.split(),
                incidents.get(crowd),
                until,
                self.latest.get(address),
            )


def _number(incident: Incident | None) -> int:
    return incident.survivor().number if incident else -1
