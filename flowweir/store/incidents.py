"""Stored incidents, and what analysts say of them."""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from flowweir.errors import FlowweirError
from flowweir.store.database import opened

Event = dict[str, Any]

# Sorting the small rows first keeps the events themselves out of the sorter.
_EVENTS = """
SELECT (SELECT event FROM details WHERE number = chosen.number), verdict, reviewer
FROM (SELECT number, id FROM incidents WHERE {where} ORDER BY severity DESC, last_seen DESC, id LIMIT -1)
AS chosen LEFT JOIN reviews USING (id)
"""


def events(database: sqlite3.Connection, where: str, *values: object) -> Iterator[Event]:
    """The worst and latest first, with `review` where an analyst has given one. `where` is trusted SQL."""
    for event, verdict, reviewer in database.execute(_EVENTS.format(where=where), values):
        review = {"review": {"by": reviewer, "verdict": verdict}} if reviewer is not None else {}
        yield orjson.loads(event) | review


def stored_incidents(folder: Path) -> Iterator[Event]:
    with opened(folder) as database:
        yield from events(database, "status != 'merged'")


def find_incident(database: sqlite3.Connection, id_prefix: str) -> Event:
    """Merged ones too."""
    found = events(database, "id >= ?1 AND id < ?1 || 'z'", id_prefix.lower())
    if (incident := next(found, None)) is None or next(found, None):
        raise FlowweirError(
            f"{'more than one' if incident else 'no'} incident has an id that starts with {id_prefix}"
        )
    return incident


def review(folder: Path, id_prefix: str, reviewer: str, verdict: str | None) -> Event:
    """Acknowledge an incident, and with a verdict say if it was "true" or "false". Merges are followed."""
    with opened(folder, "rw") as database:
        incident = find_incident(database, id_prefix)
        while incident["merged_into"]:
            incident = find_incident(database, incident["merged_into"])
        verdict = verdict or incident.get("review", {}).get("verdict")
        database.execute(
            "INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?)",
            [incident["id"], verdict, reviewer, time.time()],
        )
        return find_incident(database, incident["id"])


def verdict_counts(database: sqlite3.Connection) -> dict[str, int]:
    counts = database.execute("SELECT verdict, count(*) FROM reviews WHERE verdict NOT NULL GROUP BY 1")
    return {"true": 0, "false": 0, **dict(counts)}


def labelled_flows(folder: Path) -> Iterator[dict[str, Any]]:
    """The sample flows of incidents that have a verdict, as native records labelled by it."""
    with opened(folder) as database:
        for incident in events(database, "id IN (SELECT id FROM reviews WHERE verdict NOT NULL)"):
            is_attack = incident["review"]["verdict"] == "true"
            for flow in {flow["flow_id"]: flow for flow in incident["samples"]}.values():
                # Other sensors' alerts have no flow to learn from, and a bystander's flow is no attack.
                if flow["bytes_fwd"] is not None and (not is_attack or flow["src_ip"] in incident["sources"]):
                    record = {
                        name: value
                        for name, value in flow.items()
                        if name not in ("score", "raised_by", "drivers")
                    }
                    yield record | {
                        "label": int(is_attack),
                        "family": incident["kinds"][0] if is_attack else None,
                    }
