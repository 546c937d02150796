"""The daemon's side of the store. Only one can be open on a folder."""

import fcntl
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from flowweir.errors import FlowweirError
from flowweir.store.database import SEVERITIES, as_user_error, connect, opened

Event = dict[str, Any]

_COLUMNS = (
    "revision",
    "status",
    "severity",
    "first_seen",
    "last_seen",
    "stored_at",
    "alerts",
    "title",
    "kinds",
    "hosts",
)
_SAVE_INCIDENT = f"""
INSERT INTO incidents (id, {", ".join(_COLUMNS)}) VALUES (?{", ?" * len(_COLUMNS)})
ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS)}
"""
_STORED = "SELECT id, revision, status, severity FROM incidents WHERE id IN (SELECT value FROM json_each(?))"
_SAVE_DETAILS = "INSERT OR REPLACE INTO details SELECT number, ? FROM incidents WHERE id = ?"
# The oldest first; an analyst's verdict keeps its incident.
_EXPIRED = """
SELECT number FROM incidents WHERE status != 'open'
AND id NOT IN (SELECT id FROM reviews WHERE verdict NOT NULL)
AND (stored_at < ? OR (severity = 0 AND number <= (SELECT max(number) FROM incidents) - ?))
ORDER BY number LIMIT ?
"""
_PRUNE_ROWS = 5000


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The least severity that each notifier wants to hear of.
        self.subscribers: Mapping[str, int] = {}
        # Incidents name hosts, so other users of the machine do not get to read them.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise FlowweirError(f"another flowweir is using the state folder {folder}") from None
        self._database = connect(folder, "rwc")
        with self.transaction() as database:
            # A power cut may then undo the last steps, which run again; it cannot damage the file.
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA journal_size_limit = 67108864")
            database.execute("PRAGMA secure_delete = FAST")  # Some builds write every freed page again.
        self._tidier: threading.Thread | None = None

    def close(self) -> None:
        if self._tidier:
            self._tidier.join()
        self._database.close()
        self._lock.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with as_user_error(self._folder), self._database as database:
            yield database

    def offsets(self, topic: str) -> dict[int, int]:
        with self.transaction() as database:
            return dict(database.execute("SELECT partition, next FROM offsets WHERE topic = ?", [topic]))

    def witness(self, topic: str) -> tuple[int, int, float] | None:
        """A message that was read lately, by which to tell the topic from a later one of its name."""
        with self.transaction() as database:
            query = "SELECT partition, offset, timestamp FROM witnesses WHERE topic = ?"
            return next(database.execute(query, [topic]), None)

    def commit(
        self,
        entry: Any,
        topic: str,
        offsets: Mapping[int, int],
        incidents: Sequence[Event],
        delivered: int,
        witness: tuple[int, int, float] | None = None,
    ) -> None:
        """One step, all or nothing. Outbox rows up to `delivered` have reached every output."""
        with self.transaction() as database:
            if witness:
                database.execute("INSERT OR REPLACE INTO witnesses VALUES (?, ?, ?, ?)", [topic, *witness])
            if entry is not None:
                database.execute("INSERT INTO journal (entry) VALUES (?)", [orjson.dumps(entry)])
            database.executemany(
                "INSERT OR REPLACE INTO offsets VALUES (?, ?, ?)", [(topic, *at) for at in offsets.items()]
            )
            database.execute("DELETE FROM outbox WHERE number <= ?", [delivered])
            if incidents:
                self._save(incidents)

    def _save(self, incidents: Sequence[Event]) -> None:
        database, now = self._database, time.time()
        ids = orjson.dumps([event["id"] for event in incidents]).decode()
        before = {row[0]: row[1:] for row in database.execute(_STORED, [ids])}
        latest, outbox, notifications = {}, [], []
        for event in incidents:
            id, status, severity = event["id"], event["status"], SEVERITIES.index(event["severity"])
            revision, was_status, was_severity = before.get(id, (0, "closed", 0))
            # Flows that are replayed open the same incident again, and its revisions go on rising.
            event["revision"] = revision + 1
            before[id] = revision + 1, status, severity
            text = orjson.dumps(event)
            latest[id] = event, severity, text
            outbox.append((id, text))
            is_news = status != "merged" and (was_status != "open" or severity > was_severity)
            if is_news or status != "open":
                notice = b'{"is_news":%s,"incident":%s}' % (orjson.dumps(is_news), text)
                notifications += [
                    (name, now, notice) for name, least in self.subscribers.items() if severity >= least
                ]
        database.executemany(
            _SAVE_INCIDENT, (_row(event, severity, now) for event, severity, _ in latest.values())
        )
        database.executemany(_SAVE_DETAILS, ((text, id) for id, (_, _, text) in latest.items()))
        database.executemany("INSERT INTO outbox (id, event) VALUES (?, ?)", outbox)
        database.executemany(
            "INSERT INTO notifications (output, queued_at, event) VALUES (?, ?, ?)", notifications
        )

    def outbox(self, after: int) -> list[tuple[int, str, bytes]]:
        with self.transaction() as database:
            return database.execute(
                "SELECT number, id, event FROM outbox WHERE number > ? ORDER BY 1", [after]
            ).fetchall()

    def prune(self, before: float, most_low: int) -> tuple[int, int]:
        """Drop some old finished incidents, and old undelivered notifications, and count each."""
        with self.transaction() as database:
            expired = database.execute(_EXPIRED, [before, most_low, _PRUNE_ROWS]).fetchall()
            database.executemany(
                "DELETE FROM reviews WHERE id = (SELECT id FROM incidents WHERE number = ?)", expired
            )
            for table in ("incidents", "details"):
                database.executemany(f"DELETE FROM {table} WHERE number = ?", expired)
            database.execute("DELETE FROM silences WHERE expires_at < ?", [before])
            return len(expired), database.execute(
                "DELETE FROM notifications WHERE queued_at < ?", [before]
            ).rowcount

    def save_snapshot(self, parts: Mapping[str, bytes]) -> None:
        """A snapshot covers every step so far, so the journal starts again."""
        with self._tidied_later(), self.transaction() as database:
            for part, content in parts.items():
                # Binding it as a value would have SQLite make two copies.
                row = database.execute(
                    "INSERT OR REPLACE INTO snapshot VALUES (?, zeroblob(?))", [part, len(content)]
                )
                with database.blobopen("snapshot", "content", row.lastrowid or 0) as blob:
                    blob.write(content)
            database.execute("DELETE FROM journal")

    @contextmanager
    def _tidied_later(self) -> Iterator[None]:
        """Moving a snapshot out of SQLite's log would hold alerts up for longer than writing it does."""

        def tidy() -> None:
            # After a failure, the next step's commit tries again, and reports it.
            with suppress(FlowweirError), opened(self._folder, "rw") as database:
                database.execute("PRAGMA wal_checkpoint(PASSIVE)")

        if self._tidier:
            self._tidier.join()
        (usual,) = self._database.execute("PRAGMA wal_autocheckpoint").fetchone()
        self._database.execute("PRAGMA wal_autocheckpoint = 0")
        try:
            yield
        finally:
            self._database.execute(f"PRAGMA wal_autocheckpoint = {usual}")
        self._tidier = threading.Thread(target=tidy, name="store-tidy", daemon=True)
        self._tidier.start()

    def snapshot(self) -> dict[str, bytes]:
        with self.transaction() as database:
            return dict(database.execute("SELECT part, content FROM snapshot"))

    def journal(self) -> list[Any]:
        with self.transaction() as database:
            return [
                orjson.loads(entry)
                for (entry,) in database.execute("SELECT entry FROM journal ORDER BY step")
            ]


def _row(event: Event, severity: int, now: float) -> tuple[Any, ...]:
    return (
        *(
            event["id"],
            event["revision"],
            event["status"],
            severity,
            event["first_seen"],
            event["last_seen"],
            now,
        ),
        *(event["alerts"], event["title"], f" {' '.join(event['kinds'])} "),
        f" {' '.join(event['sources'] + event['targets'])} ",
    )
