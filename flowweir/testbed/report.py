"""Labels from the schedule, and what the daemon made of each attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from flowweir.correlation.evidence import SEVERITIES
from flowweir.model.confusion import Confusion
from flowweir.testbed.observer import Record, Seen


@dataclass(frozen=True)
class Launched:
    """An attack as it ran. `began` is in seconds since 1970."""

    name: str
    source: str
    target: str
    began: float

    def aims_at(self, address: str) -> bool:
        return ip_address(address) in ip_network(self.target)


def labelled(flows: Sequence[Record], attacks: Sequence[Launched]) -> list[Record]:
    """A flow is an attack's if it goes from that attack's source to its target; nothing else does."""
    by_source = {attack.source: attack for attack in attacks}

    def label(flow: Record) -> Record:
        attack = by_source.get(flow["src_ip"])
        family = attack.name if attack and attack.aims_at(flow["dst_ip"]) else None
        return flow | {"label": int(family is not None), "family": family}

    return [label(flow) for flow in flows]


def report(seen: Seen, attacks: Sequence[Launched]) -> Record:
    flows = labelled(seen.flows, attacks)
    flagged = {alert["flow_id"] for alert in seen.alerts if alert["detector"] == "model"}
    benign = [flow for flow in flows if not flow["label"]]
    false_alarms = sum(flow["flow_id"] in flagged for flow in benign)
    busy = {flow["src_ip"] for flow in benign}
    standing = [e for e in {e["id"]: e for e in seen.incidents}.values() if e["status"] != "merged"]
    false = [e for e in standing if not any(_blames(e, attack, busy) for attack in attacks)]
    results = []
    for attack in attacks:
        own = [flow for flow in flows if flow["family"] == attack.name]
        in_kafka = min((flow["at"] for flow in own), default=float("inf"))
        events = [e for e in seen.incidents if e["at"] >= in_kafka and _blames(e, attack, busy)]
        worst = max(reversed(events), key=lambda event: SEVERITIES.index(event["severity"]), default={})
        results.append(
            {
                "attack": attack.name,
                "source": attack.source,
                "flows": len(own),
                "model_alerts": sum(flow["flow_id"] in flagged for flow in own),
                "severity": worst.get("severity"),
                "title": worst.get("title"),
                "first_incident": _delays(events, attack.began, in_kafka),
                "first_medium": _delays(
                    [e for e in events if e["severity"] != "low"], attack.began, in_kafka
                ),
            }
        )
    return {
        "flows": len(flows),
        "benign_flows": len(benign),
        "false_alarms": false_alarms,
        "far": Confusion(tn=len(benign) - false_alarms, fp=false_alarms, fn=0, tp=0).far,
        "false_incidents": {level: sum(e["severity"] == level for e in false) for level in SEVERITIES},
        "attacks": results,
    }


def _blames(event: Record, attack: Launched, busy: set[str]) -> bool:
    """A host with benign traffic too may be named for a false alarm, so its target must be named as well."""
    return attack.source in event["sources"] and (
        attack.source not in busy or any(map(attack.aims_at, event["targets"]))
    )


def _delays(events: list[Record], began: float, in_kafka: float) -> dict[str, float] | None:
    if not events:
        return None
    first = min(event["at"] for event in events)
    return {"after_start": round(first - began, 2), "after_kafka": round(first - in_kafka, 2)}
