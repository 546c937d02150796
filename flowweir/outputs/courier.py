"""A thread that works off one receiver's queue in the store, so that a slow receiver delays nothing else."""

import threading
import time
from collections import Counter
from pathlib import Path

import orjson

from flowweir.errors import FlowweirError
from flowweir.logs import log, warn_rarely
from flowweir.outputs.http import Undelivered
from flowweir.outputs.receivers import Notifier
from flowweir.store.database import SEVERITIES, opened
from flowweir.store.incidents import events

RESULTS = ("sent", "failed", "refused")
_POLL_SECONDS, _LONGEST_PAUSE, _REMIND_SECONDS = 0.25, 30, 60


class Courier:
    def __init__(self, notifier: Notifier, folder: Path) -> None:
        self._notifier, self._folder = notifier, folder
        self.name = notifier.settings.name
        self.least = SEVERITIES.index(notifier.settings.min_severity)
        self.results = Counter(dict.fromkeys(RESULTS, 0))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"notify-{self.name}", daemon=True)

    def start(self, after: "Courier | None" = None) -> None:
        """`after` had this queue before a reload, and may be in the middle of a request."""
        self._after = after
        self.results = after.results if after else self.results
        self._thread.start()

    def stop(self, seconds: float = 0) -> None:
        """What is still queued stays in the store."""
        self._stopping.set()
        self._thread.join(seconds)

    def _run(self) -> None:
        if self._after:
            self._after._thread.join()
            self._after = None
        pause, reminded = _POLL_SECONDS, time.monotonic() - _REMIND_SECONDS
        while not self._stopping.is_set():
            try:
                while not self._stopping.is_set() and self._deliver_next():
                    pass
                if time.monotonic() - reminded >= _REMIND_SECONDS:
                    with opened(self._folder) as database:
                        still_open = list(events(database, "status = 'open' AND severity >= ?", self.least))
                    self._notifier.remind(still_open)
                    reminded = time.monotonic()
                pause = _POLL_SECONDS
            except (Undelivered, FlowweirError) as error:
                self.results["failed"] += 1
                warn_rarely(
                    f"notify {self.name}", "cannot notify %s, and will keep trying: %s", self.name, error
                )
                pause = min(2 * pause, _LONGEST_PAUSE)
            self._stopping.wait(pause)

    def _deliver_next(self) -> bool:
        with opened(self._folder) as database:
            query = "SELECT number, event FROM notifications WHERE output = ? ORDER BY number LIMIT 1"
            if not (row := database.execute(query, [self.name]).fetchone()):
                return False
        notice = orjson.loads(row[1])
        try:
            self._notifier.notify(**notice)
            self.results["sent"] += notice["is_news"]
        except Undelivered as error:
            if not error.is_final:
                raise
            self.results["refused"] += 1
            log.error("%s refused incident %s with %s", self.name, notice["incident"]["id"], error)
        with opened(self._folder, "rw") as database:
            database.execute("DELETE FROM notifications WHERE number = ?", [row[0]])
        return True
