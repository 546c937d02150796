"""The config's `[outputs]`, `[[alertmanager]]` and `[[webhook]]` tables."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from flowweir.settings import Section


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("a topic's name has only letters, digits, dots, dashes and underscores")
    return name


def _url(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[^/@\s]+(/[!-~]*)?", url.get_secret_value()):
        raise ValueError("expected an http or https URL; a password goes in an Authorization header")
    return url


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(
            r"[ -~]*", value.get_secret_value()
        ):
            raise ValueError("a header is one line of ASCII")
    return headers


Topic = Annotated[str, AfterValidator(_topic)]
Name = Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,40}$")]
Encoding = Literal["native", "ecs"]


class Outputs(Section):
    alerts_topic: Topic = "flowweir.alerts"
    incidents_topic: Topic = "flowweir.incidents"
    rejected_topic: Topic = "flowweir.rejected"
    kafka: bool = True
    files: bool = True
    file_megabytes: float = Field(256, gt=0, le=1e6)
    encoding: Encoding = "native"


class Receiver(Section):
    # Its queue is kept under this name, so give each of several its own.
    name: Name
    url: Annotated[SecretStr, AfterValidator(_url)]
    headers: Annotated[dict[str, SecretStr], AfterValidator(_headers)] = Field(default_factory=dict)
    min_severity: Literal["low", "medium", "high"] = "high"


class WebhookSettings(Receiver):
    name: Name = "webhook"
    encoding: Encoding = "native"


class AlertmanagerSettings(Receiver):
    name: Name = "alertmanager"
    # An alert that resolves within Alertmanager's group_wait is never sent on.
    min_firing_seconds: float = Field(300, ge=0, le=86400)
