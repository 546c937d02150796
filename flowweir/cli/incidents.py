import json
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flowweir.cli import display, options
from flowweir.errors import FlowweirError

_SHOWN = 50


def incidents(
    id: Annotated[str | None, Argument(help="Show this incident. The start of its id is enough.")] = None,
    state: options.State = None,
    as_json: Annotated[bool, Option("--json", help="One JSON object per line, with no limit.")] = False,
    config_file: options.ConfigFile = None,
) -> None:
    """List the daemon's stored incidents, the worst first, or show one."""
    from flowweir.config import load_config
    from flowweir.daemon.store import stored_incidents

    folder: Path = load_config(config_file, state=state).state
    found = stored_incidents(folder, id)
    if id is not None:
        matches = list(islice(found, 2))
        if len(matches) != 1:
            raise FlowweirError(
                f"{'several incidents have' if matches else 'no incident has'} an id that starts with {id}"
            )
        found = iter(matches)
    if as_json:
        for incident in found:
            print(json.dumps(incident))
    elif id is not None:
        display.console().print(display.table([], _details(next(found))))
    elif shown := list(islice(found, _SHOWN)):
        display.console().print(display.incident_table(shown, with_status=True))
        if hidden := sum(1 for _ in found):
            print(f"and {hidden:,} more; --json prints them all")
    else:
        print("No incidents yet.")


def _details(incident: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (name.replace("_", " "), ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in incident.items()
        if value is not None
    ]
