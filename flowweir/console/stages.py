"""An incident's stages on one time axis, with a bar for each piece of evidence."""

from dataclasses import dataclass

from flowweir.console.wording import seconds_between
from flowweir.correlation.incident import Event

_LEAST_WIDTH = 1.2  # Percent, so that an instant still shows.


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    severity: str
    text: str


@dataclass(frozen=True)
class Timeline:
    first_seen: str
    last_seen: str
    rows: list[tuple[Event, list[Bar]]]  # Each stage has the `text` of its strongest evidence.


def timeline_of(incident: Event) -> Timeline:
    evidence, stages = incident["evidence"], list(incident["stages"])
    # The model's alerts belong to no stage, and get the last row.
    staged = {stage["stage"] for stage in stages}
    stages += [item | {"techniques": []} for item in evidence if item["stage"] not in staged]
    first = min(item["first_seen"] for item in (incident, *evidence))
    last = max(item["last_seen"] for item in (incident, *evidence))
    whole = seconds_between(first, last) or 1

    def bar(item: Event) -> Bar:
        width = max(100 * seconds_between(item["first_seen"], item["last_seen"]) / whole, _LEAST_WIDTH)
        left = min(100 * seconds_between(first, item["first_seen"]) / whole, 100 - width)
        return Bar(round(left, 1), round(width, 1), item["severity"], item["text"])

    rows = []
    for stage in stages:
        own = [item for item in evidence if item["stage"] == stage["stage"]]
        bars = [bar(item) for item in sorted(own, key=lambda item: item["first_seen"])]
        rows.append((stage | {"text": own[0]["text"]}, bars))
    return Timeline(first, last, rows)
