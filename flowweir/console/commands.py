"""Commands for a reader to copy, each with what it does. The console runs none of them."""

import shlex
from pathlib import Path

from flowweir.console.wording import spaced
from flowweir.correlation.incident import Event
from flowweir.detection.alerts import MODEL, SENSORS

MOST_SILENCES = 3
_REVIEWS = {
    "It was a real attack": ("--verdict", "true"),
    "It was a false alarm": ("--verdict", "false"),
    "Acknowledge it, with no verdict yet": ("--ack",),
}


def review_commands(incident: Event, state: Path) -> dict[str, str]:
    return {does: _command(state, "incidents", incident["id"], *words) for does, words in _REVIEWS.items()}


def silence_commands(incident: Event, state: Path | None) -> dict[str, str]:
    """The narrowest silence for each of the leading findings."""
    commands: dict[str, str] = {}
    for item in incident["evidence"]:
        detector = item["detector"]
        address = (
            next(iter(incident["sources"]), None) if detector == MODEL else item["source"] or item["target"]
        )
        if address is None or len(commands) == MOST_SILENCES:
            continue
        does = f"Mute {spaced(detector)} alerts that name {address}"
        words = ["--address", address, "--detector", detector]
        # A signature's evidence gathers every port, and names only the first.
        if item["port"] is not None and detector not in SENSORS:
            does += f" on port {item['port']}"
            words += ["--port", str(item["port"])]
        words += ["--for", "24h", "--reason", f"incident {incident['id'][:8]}"]
        commands[does] = _command(state, "silence", "add", *words)
    return commands


def _command(state: Path | None, *words: str) -> str:
    return shlex.join(["flowweir", *words, *(["--state", str(state.absolute())] if state else [])])
