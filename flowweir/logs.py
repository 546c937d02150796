"""Logs go to standard error, in UTC, with no control characters."""

import logging
import time

from flowweir.errors import printable

log = logging.getLogger("flowweir")
_QUIET_SECONDS = 60
_last_warned: dict[str, float] = {}


class _Formatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record).replace("\n", "\\n"))


def start_logging(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(level=level, handlers=[handler])
    logging.getLogger("librdkafka").setLevel(logging.DEBUG)


def warn_rarely(kind: str, message: str, *arguments: object) -> None:
    """At most one warning of a kind a minute. `kind` comes from a small fixed set."""
    now = time.monotonic()
    if now - _last_warned.get(kind, -_QUIET_SECONDS) >= _QUIET_SECONDS:
        _last_warned[kind] = now
        log.warning(message, *arguments)
