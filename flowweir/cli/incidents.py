import getpass
import json
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option

from flowweir.cli import display, options
from flowweir.errors import FlowweirError, printable

_SHOWN, _SHOWN_HOSTS = 50, 12


class Verdict(StrEnum):
    true = "true"
    false = "false"


def incidents(
    id: Annotated[str | None, Argument(help="Show this incident. The start of its id is enough.")] = None,
    state: options.State = None,
    as_json: Annotated[bool, Option("--json", help="One JSON object per line, with no limit.")] = False,
    ack: Annotated[bool, Option("--ack", help="Acknowledge the incident.")] = False,
    verdict: Annotated[Verdict | None, Option(help="Say whether it was a real attack.")] = None,
    export: Annotated[bool, Option("--export", help="Print the flows that verdicts have labelled.")] = False,
    config_file: options.ConfigFile = None,
) -> None:
    """List the daemon's stored incidents, the worst first; show one; or record a verdict."""
    from flowweir.config import load_config
    from flowweir.store import incidents as store
    from flowweir.store.database import opened

    folder = load_config(config_file, state=state).state
    if id is None and (ack or verdict):
        raise FlowweirError("give the incident's id")
    if export:
        found = store.labelled_flows(folder)
    elif id is None:
        found = store.stored_incidents(folder)
    elif ack or verdict:
        found = iter([store.review(folder, printable(id), getpass.getuser(), verdict)])
    else:
        with opened(folder) as database:
            found = iter([store.find_incident(database, printable(id))])

    if as_json or export:
        for record in found:
            print(json.dumps(record))
    elif id is not None:
        display.console().print(display.table([], _details(next(found))))
    elif shown := list(islice(found, _SHOWN)):
        listed = (incident | {"status": _status(incident)} for incident in shown)
        display.console().print(display.incident_table(listed, with_status=True))
        if next(found, None):
            print(f"These are the first {_SHOWN}; --json prints them all.")
    else:
        print("No incidents yet.")


def _status(incident: dict[str, Any]) -> str:
    review = incident.get("review")
    return str(incident["status"]) + (f", {review['verdict'] or 'acked'}" if review else "")


def _details(incident: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield incident["severity"], incident["title"]
    yield "id", incident["id"]
    yield (
        "status",
        _status(incident) + (f" into {incident['merged_into']}" if incident["merged_into"] else ""),
    )
    yield (
        "seen",
        f"{incident['first_seen'][:19]}Z to {incident['last_seen'][:19]}Z, {incident['alerts']:,} alerts",
    )
    for name in ("sources", "targets"):
        hosts = incident[name]
        yield name, ", ".join(hosts[:_SHOWN_HOSTS]) + (" and more" if len(hosts) > _SHOWN_HOSTS else "")
    for item in sorted(incident["evidence"], key=lambda item: item["first_seen"]):
        stage = " ".join(filter(None, (item["stage"], item["technique"])))
        yield item["first_seen"][11:19], f"{item['text']} ({stage}; {item['severity']})"
    yield "sample flows", ", ".join(dict.fromkeys(flow["flow_id"] for flow in incident["samples"]))
