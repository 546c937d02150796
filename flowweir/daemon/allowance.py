"""The console's share of the processor, which it has in common with the scoring loop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

from flowweir.daemon.access import Refusal

SHARE = 0.015  # Of the CPU time that the daemon gets, which on a crowded machine is less than wall time.
BURST_SECONDS = 0.02
MAX_WAITING = 16  # Well under the server's connections, so that health checks still get one.
_LEAST_PACE = 0.25  # CPU seconds a second, so that the console still answers while the loop is blocked.
_PAUSE_SECONDS = 0.05


class Allowance:
    """Requests take turns. One that finds the saved CPU time spent waits until it has built up again."""

    def __init__(self, is_free: Callable[[], bool]) -> None:
        """Time `is_free` while the loop has nothing waiting for it."""
        self._is_free = is_free
        self._places = threading.Semaphore(MAX_WAITING)
        self._turn = threading.Lock()
        self._saved = BURST_SECONDS
        self._wall, self._cpu = time.monotonic(), time.process_time()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Charges all that the calling thread has used, since each request has a thread of its own."""
        if not self._places.acquire(blocking=False):
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests are waiting. Try again shortly.")
        try:
            with self._turn:
                while self._add(0) < 0 and not self._is_free():
                    time.sleep(_PAUSE_SECONDS)
                try:
                    yield
                finally:
                    self._add(0 if self._is_free() else -time.thread_time())
        finally:
            self._places.release()

    def _add(self, seconds: float) -> float:
        wall, cpu = time.monotonic(), time.process_time()
        earned = SHARE * max(cpu - self._cpu, _LEAST_PACE * (wall - self._wall))
        self._saved = min(BURST_SECONDS, self._saved + earned + seconds)
        self._wall, self._cpu = wall, cpu
        return self._saved
