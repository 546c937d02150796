"""The schema, and connections to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from flowweir.errors import FlowweirError

FORMAT_VERSION = 1
FILE_NAME = "store.sqlite"
SEVERITIES = ("low", "medium", "high")  # The `severity` columns hold a place in this.
_BUSY_SECONDS = 30

# `incidents` has what lists filter on, in rows small enough to scan; `details` has the whole latest event.
# `kinds` and `hosts` are separated and surrounded by spaces. Times named `..._at` are wall-clock seconds.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER NOT NULL, PRIMARY KEY (topic, partition));
CREATE TABLE witnesses (topic TEXT PRIMARY KEY, partition INTEGER, offset INTEGER, timestamp REAL);
CREATE TABLE journal (step INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE snapshot (part TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE incidents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, status TEXT NOT NULL,
    severity INTEGER NOT NULL, first_seen TEXT NOT NULL, last_seen TEXT NOT NULL, stored_at REAL NOT NULL,
    alerts INTEGER NOT NULL, title TEXT NOT NULL, kinds TEXT NOT NULL, hosts TEXT NOT NULL
);
CREATE TABLE details (number INTEGER PRIMARY KEY, event BLOB NOT NULL);
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, event BLOB NOT NULL);
CREATE TABLE notifications (
    number INTEGER PRIMARY KEY AUTOINCREMENT, output TEXT NOT NULL, queued_at REAL NOT NULL,
    event BLOB NOT NULL
);
CREATE INDEX notifications_by_output ON notifications (output, number);
CREATE TABLE silences (
    id INTEGER PRIMARY KEY AUTOINCREMENT, network TEXT, port INTEGER, detector TEXT, owner TEXT NOT NULL,
    reason TEXT NOT NULL, created_at REAL NOT NULL, expires_at REAL NOT NULL, hits INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE reviews (id TEXT PRIMARY KEY, verdict TEXT, reviewer TEXT NOT NULL, reviewed_at REAL NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@contextmanager
def as_user_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise FlowweirError(f"the store in {folder} failed: {error}") from error


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    """`mode` is SQLite's: "ro", "rw", or "rwc" to create the store."""
    path = folder / FILE_NAME
    absent = FlowweirError(f"{folder} holds no store; give the daemon's state folder with --state")
    if mode != "rwc" and not path.is_file():
        raise absent
    with as_user_error(folder):
        database = sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", _BUSY_SECONDS, uri=True)
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION or not (version or mode == "rwc"):
            database.close()
            raise (
                FlowweirError(f"{folder} is in store format {version}; upgrade flowweir")
                if version
                else absent
            )
        if not version:
            database.executescript(_SCHEMA)
        return database


@contextmanager
def opened(folder: Path, mode: str = "ro") -> Iterator[sqlite3.Connection]:
    """One transaction, while the daemon runs or not."""
    with closing(connect(folder, mode)) as database, as_user_error(folder), database:
        yield database
