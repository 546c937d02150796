"""An incident: what it has gathered, and the event that reports it."""

from dataclasses import dataclass, field
from typing import Any

from flowweir.flows.table import rfc3339

SEVERITIES = ("low", "medium", "high")
MAX_HOSTS = 256
MAX_SAMPLES = 10
PERSISTENT_ALERTS = 25

Event = dict[str, Any]


@dataclass(slots=True, eq=False)
class Incident:
    id: str
    number: int  # The order of opening.
    first_seen: int
    last_seen: int
    opened_at: int
    closes_at: int
    # The target that a crowd gathers around. Its sources have nothing else in common.
    crowd_at: str | None = None
    status: str = "open"
    revision: int = 0
    alerts: int = 0
    kinds: dict[str, int] = field(default_factory=dict)
    sources: dict[str, int] = field(default_factory=dict)
    targets: dict[str, int] = field(default_factory=dict)
    flow_ids: list[str] = field(default_factory=list)
    severity: int = 0
    reported_severity: int = -1
    reported_at: int | None = None
    report_at: int | None = None
    quiet: bool = False
    merged_into: "Incident | None" = None

    def survivor(self) -> "Incident":
        incident = self
        while incident.merged_into is not None:
            incident = incident.merged_into
        return incident

    def absorb(self, other: "Incident") -> None:
        self.first_seen = min(self.first_seen, other.first_seen)
        self.last_seen = max(self.last_seen, other.last_seen)
        self.closes_at = max(self.closes_at, other.closes_at)
        self.alerts += other.alerts
        self.severity = max(self.severity, other.severity)
        self.reported_severity = max(self.reported_severity, other.reported_severity)
        self.flow_ids = (self.flow_ids + other.flow_ids)[:MAX_SAMPLES]
        for mine, theirs in (
            (self.kinds, other.kinds),
            (self.sources, other.sources),
            (self.targets, other.targets),
        ):
            for name, count in theirs.items():
                if name in mine or len(mine) < MAX_HOSTS:
                    mine[name] = mine.get(name, 0) + count
        other.status, other.merged_into = "merged", self

    def event(self) -> Event:
        sources, targets = _most_first(self.sources), _most_first(self.targets)
        flows = "1 suspicious flow" if self.alerts == 1 else f"{self.alerts:,} suspicious flows"
        return {
            "id": self.id,
            "revision": self.revision,
            "status": self.status,
            "severity": SEVERITIES[self.severity],
            "title": f"{flows} from {_named(sources)}" + (f" to {_named(targets)}" if targets else ""),
            "first_seen": rfc3339(self.first_seen),
            "last_seen": rfc3339(self.last_seen),
            "alerts": self.alerts,
            "kinds": _most_first(self.kinds),
            "sources": sources,
            "targets": targets,
            "flow_ids": list(self.flow_ids),
            "quiet": self.quiet,
            "merged_into": self.merged_into.id if self.merged_into else None,
        }


def _most_first(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=counts.__getitem__, reverse=True)


def _named(hosts: list[str]) -> str:
    if len(hosts) <= 2:
        return " and ".join(hosts)
    return f"{len(hosts)} or more hosts" if len(hosts) == MAX_HOSTS else f"{len(hosts)} hosts"
