"""One page of the stored incidents that match a query."""

import re
import sqlite3
from dataclasses import dataclass

import orjson

from flowweir.console.query import PAGE_ROWS, Query
from flowweir.correlation.incident import Event
from flowweir.store.database import SEVERITIES

MOST_COUNTED = 5000

# The newest rows go into the sorter first, so that it can turn most of the others away at once. The page
# comes back as one value, since each row fetched would wait for the scoring loop to let go of the GIL.
_PAGE = """
SELECT json_group_array(json_object(
    'id', id, 'status', status, 'severity', severity, 'title', title, 'first_seen', first_seen,
    'last_seen', last_seen, 'alerts', alerts, 'kinds', kinds,
    'review', json((SELECT json_object('by', reviewer, 'verdict', verdict) FROM reviews WHERE id = page.id))
)) FROM incidents AS page WHERE number IN (
    SELECT number FROM (
        SELECT number, severity, last_seen, id FROM incidents WHERE {where} ORDER BY number DESC LIMIT -1
    ) ORDER BY severity DESC, last_seen DESC, id LIMIT :rows OFFSET :skipped
)
"""
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM incidents WHERE {where} LIMIT :most)"
_CONDITIONS = {
    "severity": "severity = :level",
    "status": "status = :status",
    "since": "last_seen >= :since",
    "until": "first_seen <= :until || 'Z'",
    "kind": "instr(kinds, ' ' || :kind || ' ')",
    "host": "instr(hosts, ' ' || :host || ' ')",
}


@dataclass(frozen=True)
class Listing:
    incidents: list[Event]
    matches: int
    has_more_matches: bool = False  # Counting stopped at `matches`.


def list_incidents(database: sqlite3.Connection, query: Query) -> Listing:
    skipped = (query.page - 1) * PAGE_ROWS
    words = {f"word{at}": re.sub(r"[%_\\]", r"\\\g<0>", word) for at, word in enumerate(query.q.split())}
    conditions = [sql for name, sql in _CONDITIONS.items() if getattr(query, name)]
    conditions += [f"(id || ' ' || title || kinds || hosts) LIKE :{name} ESCAPE '\\'" for name in words]
    where = " AND ".join([*conditions, "status != 'merged'"])
    values = {
        **vars(query),
        **{name: f"%{word}%" for name, word in words.items()},
        "level": SEVERITIES.index(query.severity) if query.severity else None,
        "rows": PAGE_ROWS,
        "skipped": skipped,
        "most": MOST_COUNTED + 1,
    }
    rows = orjson.loads(database.execute(_PAGE.format(where=where), values).fetchone()[0])
    rows.sort(key=lambda row: row["id"])
    rows.sort(key=lambda row: (row["severity"], row["last_seen"]), reverse=True)
    is_last_page = len(rows) < PAGE_ROWS and (rows or not skipped)
    matches = (
        skipped + len(rows)
        if is_last_page
        else database.execute(_COUNT.format(where=where), values).fetchone()[0]
    )
    incidents = [
        row | {"severity": SEVERITIES[row["severity"]], "kinds": row["kinds"].split()} for row in rows
    ]
    return Listing(incidents, min(matches, MOST_COUNTED), matches > MOST_COUNTED)
