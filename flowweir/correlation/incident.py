"""An incident: what it has gathered, and the event that reports it."""

from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any

import orjson

from flowweir.correlation.evidence import LOW, MEDIUM, SEVERITIES, Evidence, severity_of, stages_of
from flowweir.detection.alerts import MODEL, SENSORS, Finding
from flowweir.flows.table import rfc3339

MAX_HOSTS = 256
MAX_EVIDENCE = 24
MAX_SAMPLES, MODEL_SAMPLES = 8, 3
MISFIT = "model_misfit"

Event = dict[str, Any]
Sample = list[str]  # A flow as JSON, filled in once its batch is through.


@dataclass(slots=True, eq=False)
class Incident:
    id: str
    number: int  # The order of opening.
    first_seen: int
    last_seen: int
    opened_at: int
    closes_at: int
    # The target that a crowd gathers around, or MISFIT. Its sources have nothing else in common.
    crowd_at: str | None = None
    status: str = "open"
    revision: int = 0
    alerts: int = 0
    model: Evidence | None = None
    evidence: dict[str, Evidence] = field(default_factory=dict)
    sources: dict[str, int] = field(default_factory=dict)
    blamed: list[str] = field(default_factory=list)  # The sources with more than a false alarm against them.
    targets: dict[str, int] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    severity: int = LOW
    is_strong: bool = False  # It has more than low evidence or the model's word.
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

    def learn(self, finding: Finding, time: int) -> bool:
        """Returns whether the finding is about something new."""
        is_telling = finding.level or finding.detector in SENSORS
        if is_telling and self.crowd_at is None and finding.source and finding.source not in self.blamed:
            self.blamed.append(finding.source)
        item = self.evidence.get(key := finding.key)
        is_new = item is None
        if item is None:
            began = time if finding.began is None else min(finding.began, time)
            item = Evidence(*finding[:6], began, time, finding.level)
            if not self._admit(key, item):
                return False
        item.last_seen = max(item.last_seen, time)
        item.alerts += finding.is_loud
        if finding.amount is None:
            item.amount, item.text = item.alerts, item.text or finding.text
        elif finding.amount >= item.amount:  # Of several bouts, the largest speaks.
            item.amount, item.text = finding.amount, finding.text
        if is_new or (finding.is_loud and (finding.level > item.level or finding.amount)):
            item.level = max(item.level, finding.level)
            self._assess()
        return is_new

    def _admit(self, key: str, item: Evidence) -> bool:
        if len(self.evidence) >= MAX_EVIDENCE:
            if item.level == LOW and item.source is not None:
                return False
            weakest = min(self.evidence, key=lambda key: _worth(self.evidence[key]))
            is_new_kind = all(
                (kept.detector, kept.source) != (item.detector, item.source)
                for kept in self.evidence.values()
            )
            if self.evidence[weakest].level >= item.level + is_new_kind:
                return False
            del self.evidence[weakest]
        self.evidence[key] = item
        return True

    def _assess(self) -> None:
        severity = severity_of(self.evidence.values(), self.crowd_at is not None)
        self.is_strong |= severity > LOW
        self.severity = max(self.severity, severity)

    def absorb(self, other: "Incident") -> None:
        self.first_seen = min(self.first_seen, other.first_seen)
        self.last_seen = max(self.last_seen, other.last_seen)
        self.closes_at = max(self.closes_at, other.closes_at)
        self.alerts += other.alerts
        self.severity = max(self.severity, other.severity)
        self.reported_severity = max(self.reported_severity, other.reported_severity)
        self.blamed = list(dict.fromkeys(self.blamed + other.blamed))
        self.samples = (self.samples + other.samples)[:MAX_SAMPLES]
        if self.model and other.model:
            self.model.alerts += other.model.alerts
            self.model.first_seen = min(self.model.first_seen, other.model.first_seen)
            self.model.last_seen = max(self.model.last_seen, other.model.last_seen)
        self.model = self.model or other.model
        for key, item in other.evidence.items():
            if key not in self.evidence:
                self._admit(key, item)
        for mine, theirs in ((self.sources, other.sources), (self.targets, other.targets)):
            for host, count in theirs.items():
                if host in mine or len(mine) < MAX_HOSTS:
                    mine[host] = mine.get(host, 0) + count
        self._assess()
        other.status, other.merged_into = "merged", self

    def event(self) -> Event:
        """`samples` may still be empty; see `Lifecycle.drain`."""
        evidence = sorted(self.evidence.values(), key=_worth, reverse=True)
        sources, targets = _most_first(self.sources), _most_first(self.targets)
        if self.model:
            self.model.amount = self.model.alerts
            self.model.text = f"{self.model.alerts:,} suspicious flow{'s' * (self.model.alerts > 1)}"
        title = self._title(evidence, sources, targets)
        # A host whose false alarm met a real attack at one address is not to blame for the attack.
        if self.is_strong and self.crowd_at is None:
            sources = [source for source in sources if source in self.blamed]
        described = [*evidence, self.model] if self.model else evidence
        is_misfit = self.crowd_at == MISFIT
        return {
            "id": self.id,
            "revision": self.revision,
            "status": self.status,
            "severity": SEVERITIES[self.severity],
            "title": title,
            "first_seen": rfc3339(self.first_seen),
            "last_seen": rfc3339(self.last_seen),
            "alerts": self.alerts,
            "kinds": [MISFIT] if is_misfit else list(dict.fromkeys(item.detector for item in described)),
            "sources": [] if is_misfit else sources,
            "targets": [] if is_misfit else targets,
            "stages": stages_of(evidence) if evidence else [],
            "evidence": [item.described() for item in described],
            "samples": list(self.samples),
            "quiet": self.quiet,
            "merged_into": self.merged_into.id if self.merged_into else None,
        }

    def _title(self, evidence: list[Evidence], sources: list[str], targets: list[str]) -> str:
        if self.crowd_at == MISFIT:
            return f"The model does not fit this network: {self.alerts:,} flows alerted"
        if self.model and (not evidence or (self.severity > LOW and not self.is_strong)):
            return f"{self.model.text} from {_named(sources)}" + (f" to {_named(targets)}" if targets else "")
        more = sum(item.level >= MEDIUM for item in evidence[1:])
        return evidence[0].text + (f", and {more} more finding{'s' * (more > 1)}" if more else "")

    def saved(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _FIELDS}
        evidence = [[key, *_evidence_values(item)] for key, item in self.evidence.items()]
        return state | {"model": self.model and _evidence_values(self.model), "evidence": evidence}

    @staticmethod
    def restored(state: dict[str, Any]) -> "Incident":
        evidence = {key: Evidence(*values) for key, *values in state["evidence"]}
        model = Evidence(*state["model"]) if state["model"] else None
        return replace(Incident(**state), model=model, evidence=evidence)


_FIELDS = [member.name for member in fields(Incident)]
_evidence_values = attrgetter(*(member.name for member in fields(Evidence)))


def parsed(event: Event) -> Event:
    return event | {"samples": orjson.loads(orjson.dumps(event["samples"]))}


def model_evidence(time: int) -> Evidence:
    return Evidence(MODEL, "flow model", None, None, None, None, time, time)


def _worth(item: Evidence) -> tuple[int, bool, bool, int]:
    """Among equals, a crowd's own summary leads, then behaviour, then what was told most."""
    return item.level, item.source is None, item.detector not in SENSORS, item.alerts


def _most_first(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=counts.__getitem__, reverse=True)


def _named(hosts: list[str]) -> str:
    if len(hosts) <= 2:
        return " and ".join(hosts)
    return f"{len(hosts)} or more hosts" if len(hosts) == MAX_HOSTS else f"{len(hosts)} hosts"
