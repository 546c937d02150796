"""The console as one file. It lists and details the worst incidents until its room is used up."""

from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

from flowweir.console.health import Health
from flowweir.console.listing import Listing
from flowweir.console.pages import templates
from flowweir.console.query import Query
from flowweir.correlation.incident import Event, parsed
from flowweir.engine import Engine

MOST_DETAILED, DETAIL_BYTES = 500, 2_800_000
MOST_LISTED, LIST_BYTES = 2000, 1_600_000


def report(engine: Engine, summary: dict[str, Any], incidents: Sequence[Event]) -> bytes:
    """`summary` and `incidents`, the worst first, are a finished scan's."""
    page, row, whole = map(templates(False).get_template, ("incident.html", "row.html", "report.html"))
    details = _within(
        DETAIL_BYTES, (page.render(incident=parsed(i), state=None) for i in incidents[:MOST_DETAILED])
    )
    rows = _within(
        LIST_BYTES,
        (row.render(incident=i, has_page=at < len(details)) for at, i in enumerate(incidents[:MOST_LISTED])),
    )
    health = Health(engine, summary["rejected_by_reason"], summary["skipped"], is_whole_run=True)
    return whole.render(
        title="Report",
        view="incidents",
        summary=summary,
        health=health.described(),
        query=Query(),
        listing=Listing([], len(rows)),
        rows=rows,
        details=list(zip(incidents, details[: len(rows)], strict=False)),
    ).encode()


def _within(room: int, pieces: Iterable[str]) -> list[Markup]:
    kept = []
    for piece in pieces:
        if (room := room - len(piece.encode())) < 0:
            break
        kept.append(Markup(piece))
    return kept
