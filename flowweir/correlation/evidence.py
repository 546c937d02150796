"""One thing that an incident knows, and the severity that such things add up to."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from flowweir.detection.alerts import SENSORS
from flowweir.flows.table import rfc3339

SEVERITIES = ("low", "medium", "high")
LOW, MEDIUM, HIGH = range(3)
VARIED_SIGNATURES = 5
EXTENSIVE_PROBES = 200
# Ordinary programs both call home and upload, so these two agree only about one address.
_EVERYDAY_STAGES = {"command and control", "exfiltration"}


@dataclass(slots=True)
class Evidence:
    detector: str
    stage: str
    technique: str | None
    source: str | None
    target: str | None
    port: int | None
    first_seen: int
    last_seen: int
    level: int = LOW
    text: str = ""
    amount: int = 0
    alerts: int = 0

    def described(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "severity": SEVERITIES[self.level],
            "text": self.text,
            "stage": self.stage,
            "technique": self.technique,
            "source": self.source,
            "target": self.target,
            "port": self.port,
            "amount": self.amount,
            "alerts": self.alerts,
            "first_seen": rfc3339(self.first_seen),
            "last_seen": rfc3339(self.last_seen),
        }


def severity_of(evidence: Collection[Evidence], is_crowd: bool) -> int:
    """The strongest evidence, or high where separate kinds of it agree."""
    severity = max((item.level for item in evidence), default=LOW)
    if is_crowd or len(evidence) < 2:
        return severity
    by_source = defaultdict(list)
    for item in evidence:
        by_source[item.source].append(item)
    strong = [item for item in evidence if item.level]
    for source, items in by_source.items():
        if sum(item.detector in SENSORS for item in items) >= VARIED_SIGNATURES:
            severity = max(severity, MEDIUM)
        own = [item for item in items if item.level]
        was_attacked = any(item.target == source != item.source for item in strong)
        probes = sum(item.amount for item in own if item.stage == "discovery")
        if own and (was_attacked or _agree(own) or (len(own) > 1 and probes >= EXTENSIVE_PROBES)):
            return HIGH
    return severity


def _agree(items: list[Evidence]) -> bool:
    stages = {item.stage.replace("reconnaissance", "discovery") for item in items}
    if stages == _EVERYDAY_STAGES:
        first, second = ({item.target for item in items if item.stage == stage} for stage in stages)
        return bool(first & second)
    return len(stages) > 1 or sum(item.detector in SENSORS for item in items) >= 3


def stages_of(evidence: Collection[Evidence]) -> list[dict[str, Any]]:
    """The timeline: each stage once, in the order that they began."""
    by_stage = defaultdict(list)
    for item in sorted(evidence, key=lambda item: item.first_seen):
        by_stage[item.stage].append(item)
    return [
        {
            "stage": stage,
            "techniques": list(dict.fromkeys(item.technique for item in items if item.technique)),
            "first_seen": rfc3339(items[0].first_seen),
            "last_seen": rfc3339(max(item.last_seen for item in items)),
        }
        for stage, items in by_stage.items()
    ]
