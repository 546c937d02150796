"""The SQLite store: the authority for offsets, incidents and what is still to be delivered."""

import fcntl
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson

from flowweir.errors import FlowweirError

FORMAT_VERSION = 1
FILE_NAME = "store.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER NOT NULL, PRIMARY KEY (topic, partition));
CREATE TABLE journal (step INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE snapshot (part TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, revision INTEGER NOT NULL, status TEXT NOT NULL, severity TEXT NOT NULL,
    last_seen TEXT NOT NULL, stored_at INTEGER NOT NULL, event BLOB NOT NULL
);
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, event BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SAVE_INCIDENT = """
INSERT INTO incidents VALUES (?, ?, ?, ?, ?, strftime('%s'), ?)
ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, status = excluded.status,
    severity = excluded.severity, last_seen = excluded.last_seen,
    stored_at = excluded.stored_at, event = excluded.event
"""

Event = dict[str, Any]


@contextmanager
def _as_user_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise FlowweirError(f"the store in {folder} failed: {error}") from error


def _check_version(database: sqlite3.Connection, folder: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise FlowweirError(f"{folder} is in store format {version}; upgrade flowweir to open it")
    return version


class Store:
    """The daemon's side. Only one can be open on a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Incidents name hosts, so other users of the machine do not get to read them.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise FlowweirError(f"another flowweir is using the state folder {folder}") from None
        with _as_user_error(folder):
            self._database = sqlite3.connect(folder / FILE_NAME)
            version = _check_version(self._database, folder)
            self._database.execute("PRAGMA journal_mode = WAL")
            # A power cut may then undo the last steps, which run again; it cannot damage the file.
            self._database.execute("PRAGMA synchronous = NORMAL")
            if not version:
                self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()
        self._lock.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with _as_user_error(self._folder), self._database as database:
            yield database

    def offsets(self, topic: str) -> dict[int, int]:
        with self._transaction() as database:
            return dict(database.execute("SELECT partition, next FROM offsets WHERE topic = ?", [topic]))

    def commit(
        self, entry: Any, topic: str, offsets: Mapping[int, int], incidents: Sequence[Event], delivered: int
    ) -> None:
        """One step, all or nothing. Outbox rows up to `delivered` have reached every output."""
        with self._transaction() as database:
            if entry is not None:
                database.execute("INSERT INTO journal (entry) VALUES (?)", [orjson.dumps(entry)])
            database.executemany(
                "INSERT OR REPLACE INTO offsets VALUES (?, ?, ?)", [(topic, *at) for at in offsets.items()]
            )
            database.execute("DELETE FROM outbox WHERE number <= ?", [delivered])
            if incidents:
                self._save(incidents)

    def _save(self, incidents: Sequence[Event]) -> None:
        ids = orjson.dumps([event["id"] for event in incidents]).decode()
        query = "SELECT id, revision FROM incidents WHERE id IN (SELECT value FROM json_each(?))"
        revisions = dict(self._database.execute(query, [ids]))
        rows = []
        for event in incidents:
            # Flows that are replayed open the same incident again, and its revisions go on rising.
            revision = event["revision"] = revisions[event["id"]] = revisions.get(event["id"], 0) + 1
            rows.append(
                (
                    event["id"],
                    revision,
                    event["status"],
                    event["severity"],
                    event["last_seen"],
                    orjson.dumps(event),
                )
            )
        self._database.executemany(_SAVE_INCIDENT, rows)
        self._database.executemany(
            "INSERT INTO outbox (id, event) VALUES (?, ?)", [(row[0], row[-1]) for row in rows]
        )

    def outbox(self, after: int) -> list[tuple[int, str, bytes]]:
        with self._transaction() as database:
            return database.execute(
                "SELECT number, id, event FROM outbox WHERE number > ? ORDER BY 1", [after]
            ).fetchall()

    def open_incidents(self) -> list[Event]:
        with self._transaction() as database:
            return [
                orjson.loads(event)
                for (event,) in database.execute("SELECT event FROM incidents WHERE status = 'open'")
            ]

    def save_snapshot(self, parts: Mapping[str, bytes]) -> None:
        """A snapshot covers every step so far, so the journal starts again."""
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO snapshot VALUES (?, ?)", parts.items())
            database.execute("DELETE FROM journal")

    def snapshot(self) -> dict[str, bytes]:
        with self._transaction() as database:
            return dict(database.execute("SELECT part, content FROM snapshot"))

    def journal(self) -> list[Any]:
        with self._transaction() as database:
            return [
                orjson.loads(entry)
                for (entry,) in database.execute("SELECT entry FROM journal ORDER BY step")
            ]


def stored_incidents(folder: Path, id_prefix: str | None = None) -> Iterator[Event]:
    """The worst and latest first, while the daemon runs or not. Merged ones are found only by id."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise FlowweirError(f"{folder} holds no store; give the daemon's state folder with --state")
    with (
        _as_user_error(folder),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database,
    ):
        if not _check_version(database, folder):
            return
        query = """
            SELECT event FROM incidents
            WHERE iif(:id IS NULL, status != 'merged', substr(id, 1, length(:id)) = :id)
            ORDER BY severity != 'high', severity != 'medium', last_seen DESC, id
        """
        for (event,) in database.execute(query, {"id": id_prefix}):
            yield orjson.loads(event)
