"""One page of the stored incidents that match a query."""

import re
import sqlite3
from dataclasses import dataclass

import orjson

from flowweir.console.query import PAGE_ROWS, Query
from flowweir.correlation.incident import Event
from flowweir.store.database import SEVERITIES

# The page comes back as one value, since each row fetched would wait for the scoring loop to free the GIL.
_PAGE = """
WITH matches AS {kept} (SELECT number, severity, last_seen FROM incidents WHERE {where})
SELECT (SELECT count(*) FROM matches), json_group_array(json_object(
    'id', id, 'status', status, 'severity', severity, 'title', title, 'first_seen', first_seen,
    'last_seen', last_seen, 'alerts', alerts, 'kinds', kinds, 'number', number,
    'review', json((SELECT json_object('by', reviewer, 'verdict', verdict) FROM reviews WHERE id = page.id))
)) FROM incidents AS page WHERE number IN (
    SELECT number FROM (SELECT * FROM matches {newest_first})
    ORDER BY severity DESC, last_seen DESC, number DESC LIMIT :rows OFFSET :skipped
)
"""
_CONDITIONS = {
    "severity": "severity = :level",
    "status": "status = :status",
    "since": "last_seen >= :since",
    "until": "first_seen <= :until || 'Z'",
    "kind": "instr(kinds, ' ' || :kind || ' ')",
    "host": "instr(hosts, ' ' || :host || ' ')",
}
_SEARCHED = ("title", "hosts", "kinds", "id")


@dataclass(frozen=True)
class Listing:
    incidents: list[Event]
    matches: int


def list_incidents(database: sqlite3.Connection, query: Query) -> Listing:
    words = {f"word{at}": re.sub(r"[%_\\]", r"\\\g<0>", word) for at, word in enumerate(query.q.split())}
    conditions = [sql for name, sql in _CONDITIONS.items() if getattr(query, name)]
    for name in words:
        conditions.append(" OR ".join(f"{column} LIKE :{name} ESCAPE '\\'" for column in _SEARCHED))
    sql = _PAGE.format(
        # Searching text once and keeping the matches beats searching twice; for the rest it is the reverse.
        kept="MATERIALIZED" if query.q or query.host else "NOT MATERIALIZED",
        # A sorter that holds many rows fills up with the right ones sooner this way.
        newest_first="ORDER BY number DESC LIMIT -1"
        if query.page > 1 and not (query.q or query.host)
        else "",
        where=" AND ".join(f"({condition})" for condition in [*conditions, "status != 'merged'"]),
    )
    values = {
        **vars(query),
        **{name: f"%{word}%" for name, word in words.items()},
        "level": SEVERITIES.index(query.severity) if query.severity else None,
        "rows": PAGE_ROWS,
        "skipped": (query.page - 1) * PAGE_ROWS,
    }
    matches, page = database.execute(sql, values).fetchone()
    rows = orjson.loads(page)
    rows.sort(key=lambda row: (row["severity"], row["last_seen"], row.pop("number")), reverse=True)
    for row in rows:
        row["severity"], row["kinds"] = SEVERITIES[row["severity"]], row["kinds"].split()
    return Listing(rows, matches)
