"""Terminal output. Text from records is never read as markup or as control codes."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from flowweir.errors import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress
    from rich.table import Table

_SEVERITY_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if is_terminal else 160
    )


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"flowweir: {printable(note)}", file=sys.stderr)


def progress(bar: bool) -> "Progress":
    from rich import progress as rich

    done = [rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn()]
    counting = [rich.SpinnerColumn(), rich.TextColumn("{task.completed:,.0f} flows")]
    columns = done if bar else counting
    return rich.Progress(
        "{task.description}",
        *columns,
        console=console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> "Table":
    """A heading that starts with ">" aligns its column to the right; no headings makes a plain grid."""
    from rich.table import Table

    result = Table(box=None, show_header=bool(headings), pad_edge=False, header_style="bold")
    for heading in headings:
        is_last = heading == headings[-1]
        result.add_column(
            heading.lstrip(">"),
            justify="right" if heading[0] == ">" else "left",
            no_wrap=not is_last,
            overflow="fold",
        )
    for row in rows:
        result.add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in row))
    return result


def incident_table(incidents: Iterable[dict[str, Any]], with_status: bool = False) -> "Table":
    from rich.text import Text

    status = ["status"] if with_status else []
    rows = (
        (
            incident["id"][:8],
            Text(incident["severity"], _SEVERITY_STYLES[incident["severity"]]),
            *(incident[name] for name in status),
            incident["first_seen"][:16].replace("T", " "),
            incident["title"],
        )
        for incident in incidents
    )
    return table(["id", "severity", *status, "first seen (UTC)", "what"], rows)


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.2%}"
