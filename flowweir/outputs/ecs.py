"""Alerts and incidents in the Elastic Common Schema. The native record stays whole under `flowweir`."""

from typing import Any

import orjson

from flowweir import __version__

Record = dict[str, Any]

_SEVERITY = {"low": 21, "medium": 47, "high": 73}  # Elastic Security's scale.
_TRANSPORT = {1: "icmp", 6: "tcp", 17: "udp", 58: "ipv6-icmp"}


def _document(kind: str, time: str, message: str, record: Record, event: Record, **fields: Any) -> Record:
    return _without_nulls(
        {
            "@timestamp": time,
            "ecs": {"version": "8.11.0"},
            "message": message,
            "event": {
                "kind": "alert",
                "category": ["intrusion_detection", "network"],
                "type": ["info"],
                "module": "flowweir",
                "dataset": f"flowweir.{kind}",
                "id": record["id"],
                **event,
            },
            "observer": {"product": "flowweir", "type": "ids", "version": __version__},
            **fields,
        }
    ) | {"flowweir": {kind: record}}


def alert_document(alert: Record) -> Record:
    proto = alert["proto"]
    return _document(
        "alert",
        alert["time"],
        alert["reason"],
        alert,
        {"risk_score": alert["score"] and 100 * alert["score"]},
        rule={"name": alert["detector"]},
        source={"ip": alert["src_ip"], "port": alert["src_port"]},
        destination={"ip": alert["dst_ip"], "port": alert["dst_port"]},
        network={
            "iana_number": None if proto is None else str(proto),
            "transport": _TRANSPORT.get(proto),
            "community_id": alert["community_id"],
        },
        related={"ip": [address for address in (alert["src_ip"], alert["dst_ip"]) if address]},
    )


def incident_document(incident: Record) -> Record:
    techniques = sorted({technique for stage in incident["stages"] for technique in stage["techniques"]})
    subtechniques = [technique for technique in techniques if "." in technique]
    technique = {
        "id": sorted({name.partition(".")[0] for name in techniques}),
        "subtechnique": {"id": subtechniques},
    }
    return _document(
        "incident",
        incident["last_seen"],
        incident["title"],
        incident,
        {
            "start": incident["first_seen"],
            "end": incident["last_seen"],
            "severity": _SEVERITY[incident["severity"]],
            "sequence": incident["revision"],
            "action": incident["status"],
        },
        rule={"name": incident["kinds"]},
        source={"ip": incident["sources"]},
        destination={"ip": incident["targets"]},
        related={"ip": list(dict.fromkeys(incident["sources"] + incident["targets"]))},
        threat={"framework": "MITRE ATT&CK", "technique": technique} if techniques else None,
    )


def encoded(stream: str, lines: bytes) -> bytes:
    """Dead letters have no ECS form and stay as they are."""
    if not (convert := {"alerts": alert_document, "incidents": incident_document}.get(stream)):
        return lines
    return b"".join(orjson.dumps(convert(orjson.loads(line))) + b"\n" for line in lines.split(b"\n")[:-1])


def _without_nulls(fields: Record) -> Record:
    kept = {
        name: _without_nulls(value) if isinstance(value, dict) else value for name, value in fields.items()
    }
    return {name: value for name, value in kept.items() if value not in (None, {}, [])}
