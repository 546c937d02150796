import getpass
import json
import re
import time
from ipaddress import ip_network
from typing import Annotated

import typer
from typer import Option

from flowweir.cli import display, options
from flowweir.errors import FlowweirError, printable

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MAX_TEXT = 1000

app = typer.Typer(no_args_is_help=True, help="Mute alerts in a running daemon.", rich_markup_mode=None)


@app.command()
def add(
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for whoever finds it later.")],
    address: Annotated[str | None, Option(metavar="IP|CIDR", help="Either end of the alert.")] = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="The destination port.")] = None,
    detector: Annotated[str | None, Option(metavar="NAME", help="Such as model or port_scan.")] = None,
    duration: Annotated[str, Option("--for", metavar="DURATION", help="Such as 90m, 12h or 30d.")] = "24h",
    owner: Annotated[str | None, Option(metavar="NAME", help="[default: your login]")] = None,
    state: options.State = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Mute the alerts that match all that is given."""
    from flowweir.config import load_config
    from flowweir.store.silences import add_silence

    if address is None and port is None and detector is None:
        raise FlowweirError("give at least one of --address, --port and --detector")
    if not (length := re.fullmatch(r"([1-9]\d{0,5})([smhdw])", duration.lower())):
        raise FlowweirError("--for takes a number and s, m, h, d or w, such as 12h")
    if not reason.strip() or len(reason) + len(owner or "") > _MAX_TEXT:
        raise FlowweirError(f"--reason cannot be empty, nor with --owner over {_MAX_TEXT:,} characters")
    if detector is not None:
        from flowweir.engine import DETECTORS

        if detector not in DETECTORS:
            raise FlowweirError(f"unknown detector {detector!r}; the detectors are {', '.join(DETECTORS)}")
    try:
        network = None if address is None else str(ip_network(address.strip(), strict=False))
    except ValueError as error:
        raise FlowweirError(f"--address: {error}") from None
    id = add_silence(
        load_config(config_file, state=state).state,
        int(length[1]) * _UNITS[length[2]],
        network=network,
        port=port,
        detector=detector,
        owner=printable(owner or getpass.getuser()),
        reason=printable(reason),
    )
    print(f"Silence {id} is in force for {duration}.")


@app.command("list")
def list_(
    state: options.State = None,
    as_json: Annotated[bool, Option("--json", help="One JSON object per line.")] = False,
    config_file: options.ConfigFile = None,
) -> None:
    """Show silences, with how many alerts each has muted."""
    from flowweir.config import load_config
    from flowweir.store.silences import all_silences

    silences = all_silences(load_config(config_file, state=state).state)
    if as_json:
        print("".join(json.dumps(silence) + "\n" for silence in silences), end="")
        return
    rows = [
        (
            str(silence["id"]),
            *(
                "any" if silence[name] is None else str(silence[name])
                for name in ("network", "port", "detector")
            ),
            f"{silence['hits']:,}",
            time.strftime("%Y-%m-%d %H:%M", time.gmtime(silence["expires_at"]))
            if silence["expires_at"] > time.time()
            else "expired",
            silence["owner"],
            silence["reason"],
        )
        for silence in silences
    ]
    headings = ["id", "address", "port", "detector", ">hits", "until (UTC)", "owner", "reason"]
    display.console().print(display.table(headings, rows) if rows else "No silences.")


@app.command()
def expire(
    id: Annotated[int, typer.Argument(min=0, max=2**62)],
    state: options.State = None,
    config_file: options.ConfigFile = None,
) -> None:
    """End a silence now."""
    from flowweir.config import load_config
    from flowweir.store.silences import expire_silence

    expire_silence(load_config(config_file, state=state).state, id)
