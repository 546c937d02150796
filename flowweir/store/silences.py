"""Silences as the store keeps them."""

import sqlite3
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowweir.errors import FlowweirError
from flowweir.store.database import opened

MAX_ACTIVE = 1000


def add_silence(folder: Path, seconds: float, **columns: Any) -> int:
    now = time.time()
    with opened(folder, "rw") as database:
        if len(active_silences(database)) >= MAX_ACTIVE:
            raise FlowweirError(f"there are already {MAX_ACTIVE:,} active silences; expire some")
        cursor = database.execute(
            "INSERT INTO silences (network, port, detector, owner, reason, created_at, expires_at) "
            "VALUES (:network, :port, :detector, :owner, :reason, :now, :end)",
            columns | {"now": now, "end": now + seconds},
        )
        return cursor.lastrowid or 0


def expire_silence(folder: Path, id: int) -> None:
    with opened(folder, "rw") as database:
        if not database.execute(
            "UPDATE silences SET expires_at = min(expires_at, ?) WHERE id = ?", [time.time(), id]
        ).rowcount:
            raise FlowweirError(f"there is no silence {id}")


def all_silences(folder: Path) -> list[dict[str, Any]]:
    with opened(folder) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute("SELECT * FROM silences ORDER BY id")]


def active_silences(database: sqlite3.Connection) -> list[list[Any]]:
    """Each one's id, network, port and detector."""
    query = "SELECT id, network, port, detector FROM silences WHERE expires_at > ? ORDER BY id"
    return [list(row) for row in database.execute(query, [time.time()])]


def record_hits(database: sqlite3.Connection, hits: Mapping[int, int]) -> None:
    database.executemany("UPDATE silences SET hits = ?2 WHERE id = ?1 AND hits != ?2", hits.items())
