"""Those who are told of incidents: a webhook, and Alertmanager."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, Protocol

from flowweir.outputs.ecs import incident_document
from flowweir.outputs.http import post
from flowweir.outputs.settings import AlertmanagerSettings, Receiver, WebhookSettings
from flowweir.store.database import SEVERITIES

Event = dict[str, Any]

_LISTED_HOSTS = 10
_BATCH = 100
# Alertmanager resolves an alert that is not repeated for this long.
_LEASE = timedelta(hours=1)


class Notifier(Protocol):
    @property
    def settings(self) -> Receiver: ...

    def notify(self, incident: Event, is_news: bool) -> None:
        """News is a new or escalated incident; otherwise one has ended. Raises Undelivered."""

    def remind(self, still_open: Iterable[Event]) -> None: ...


class Webhook:
    def __init__(self, settings: WebhookSettings, console_url: str) -> None:
        self.settings, self._console_url = settings, console_url

    def notify(self, incident: Event, is_news: bool) -> None:
        if is_news:
            incident = incident | {"url": _page(self._console_url, incident)}
            body = incident_document(incident) if self.settings.encoding == "ecs" else incident
            post(self.settings.url.get_secret_value(), self.settings.headers, body)

    def remind(self, still_open: Iterable[Event]) -> None:
        pass


class Alertmanager:
    """Severity is a label, so an escalation resolves one alert and fires another."""

    def __init__(self, settings: AlertmanagerSettings, console_url: str) -> None:
        self.settings, self._console_url = settings, console_url
        self._fired: dict[str, datetime] = {}

    def notify(self, incident: Event, is_news: bool) -> None:
        now = datetime.now(UTC)
        linger = timedelta(seconds=self.settings.min_firing_seconds)
        fired = now if is_news else self._fired.get(incident["id"], now - linger)
        least, level = SEVERITIES.index(self.settings.min_severity), SEVERITIES.index(incident["severity"])
        alerts = [self._alert(incident, severity, now) for severity in SEVERITIES[least:level] if is_news]
        end = now + _LEASE if incident["status"] == "open" else max(now, fired + linger)
        self._post([*alerts, self._alert(incident, incident["severity"], end)])
        self._fired[incident["id"]] = fired

    def remind(self, still_open: Iterable[Event]) -> None:
        """Alertmanager forgets its alerts when it restarts."""
        now = datetime.now(UTC)
        recent = now - timedelta(seconds=self.settings.min_firing_seconds)
        self._fired = {id: time for id, time in self._fired.items() if time > recent}
        alerts = (self._alert(incident, incident["severity"], now + _LEASE) for incident in still_open)
        while batch := list(islice(alerts, _BATCH)):
            self._post(batch)

    def _alert(self, incident: Event, severity: str, end: datetime) -> dict[str, Any]:
        return {
            "labels": {"alertname": "FlowweirIncident", "incident": incident["id"], "severity": severity},
            "annotations": {
                "summary": incident["title"],
                "description": "\n".join(item["text"] for item in incident["evidence"]),
                **{
                    name: ", ".join(incident[name][:_LISTED_HOSTS])
                    for name in ("sources", "targets", "kinds")
                },
                **{name: incident[name] for name in ("first_seen", "last_seen")},
            },
            "startsAt": min(datetime.now(UTC), end).isoformat(),
            "endsAt": end.isoformat(),
            "generatorURL": _page(self._console_url, incident),
        }

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        base = self.settings.url.get_secret_value().rstrip("/").removesuffix("/api/v2/alerts")
        post(f"{base}/api/v2/alerts", self.settings.headers, alerts)


def _page(console_url: str, incident: Event) -> str:
    return f"{console_url.rstrip('/')}/incidents/{incident['id']}"
