"""The console's paths: each page, and under `/api` the same data as JSON."""

import re
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

import orjson

from flowweir.console.health import Health
from flowweir.console.listing import list_incidents
from flowweir.console.pages import POLICY, live_page, templates
from flowweir.console.query import BadQuery, Query
from flowweir.daemon.access import Access, Refusal
from flowweir.daemon.allowance import Allowance
from flowweir.daemon.rates import Rates
from flowweir.daemon.status import Status
from flowweir.errors import FlowweirError
from flowweir.store.database import opened
from flowweir.store.incidents import find_incident

HEALTH_SECONDS = 2  # How long one measurement serves.
_INCIDENT_PATH = re.compile(r"/incidents/([0-9a-fA-F]{1,40})")
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": 'Basic realm="flowweir", charset="UTF-8"'},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "5"},
}


@dataclass(frozen=True)
class _Answer:
    view: str
    title: str
    data: dict[str, Any]
    values: dict[str, Any]  # For the template.
    code: HTTPStatus = HTTPStatus.OK
    headers: dict[str, str] = field(default_factory=dict)


Reply = tuple[HTTPStatus, bytes, dict[str, str]]


class Console:
    def __init__(self, status: Status, state: Path, access: Access) -> None:
        self._status, self._state, self._access = status, state, access
        self._allowance = Allowance(is_free=lambda: not status.source.lag)
        self._rates = Rates()
        self._measured: tuple[float, dict[str, Any]] | None = None
        templates(True)

    def note_totals(self) -> None:
        if self._status.recovered:
            engine = self._status.pipeline.engine
            self._rates.note(time.monotonic(), engine.flows, sum(list(engine.alerts.values())))

    def reply(self, target: str, host: str, authorization: str) -> Reply:
        path, _, query = target.partition("?")
        root = "/api" if path.startswith("/api/") else ""
        try:
            self._access.check(host, authorization)
            with self._allowance.turn():
                answer = self._answer(root, path.removeprefix(root).rstrip("/"), query)
                return _rendered(answer, root, as_json=f"/api{path}?{query}".rstrip("?"))
        except Refusal as refusal:
            code, message = refusal.code, refusal.message
        except BadQuery as error:
            code, message = HTTPStatus.BAD_REQUEST, f"The filter is not valid: {error}."
        except FlowweirError as error:
            code, message = HTTPStatus.SERVICE_UNAVAILABLE, f"The incidents cannot be read: {error}."
        return _rendered(_message(code, message, _REFUSAL_HEADERS.get(code, {})), root)

    def _answer(self, root: str, path: str, query: str) -> _Answer:
        if path in ("", "/incidents"):
            return self._incidents(Query.parse(query))
        if named := _INCIDENT_PATH.fullmatch(path):
            return self._incident(root, named[1])
        if path == "/health":
            health = self._health()
            return _Answer("health", "Health", health, {"health": health})
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            "flowweir serves /incidents, /incidents/ID and /health, the same under /api as JSON, "
            "and /metrics, /healthz and /readyz.",
        )

    def _incidents(self, query: Query) -> _Answer:
        with opened(self._state) as database:
            listing = list_incidents(database, query)
        values = {"listing": listing, "query": query, "flows": self._status.pipeline.engine.flows}
        return _Answer("incidents", "Incidents", vars(listing) | {"page": query.page}, values)

    def _incident(self, root: str, id: str) -> _Answer:
        with opened(self._state) as database:
            try:
                incident = find_incident(database, id)
            except FlowweirError as error:
                message = f"{str(error).capitalize()}. Old incidents are dropped in time."
                raise Refusal(HTTPStatus.NOT_FOUND, message) from None
        if survivor := incident["merged_into"]:
            moved = {"Location": f"{root}/incidents/{survivor}"}
            return _message(HTTPStatus.FOUND, f"It was merged into {survivor}.", moved)
        return _Answer("incident", incident["title"], incident, {"incident": incident, "state": self._state})

    def _health(self) -> dict[str, Any]:
        status = self._status
        if not status.recovered:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The daemon is starting. Try again shortly.")
        if self._measured is None or time.monotonic() - self._measured[0] >= HEALTH_SECONDS:
            with status.lock:
                pipeline = status.pipeline
                health = Health(pipeline.engine, pipeline.rejected, pipeline.skipped.total())
            self._measured = time.monotonic(), health.described()
        source = {
            "is_up": bool(status.source.is_up),
            "lag": status.source.lag,
            "quiet_seconds": status.last_record and max(0, time.time() - status.last_record),
        }
        return self._measured[1] | {"rates": self._rates.described(), "source": source}


def _message(code: HTTPStatus, message: str, headers: dict[str, str]) -> _Answer:
    values = {"message": message, "leads_back": code in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND)}
    return _Answer("message", code.phrase, {"message": message}, values, code, headers)


def _rendered(answer: _Answer, root: str, **values: str) -> Reply:
    if root:
        kind, body = "application/json", orjson.dumps(answer.data, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n"
    else:
        kind, body = (
            "text/html; charset=utf-8",
            live_page(answer.view, answer.title, **answer.values, **values),
        )
    return answer.code, body, {"Content-Type": kind, **_HEADERS, **answer.headers}
