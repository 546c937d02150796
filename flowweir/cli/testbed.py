import signal
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from flowweir.cli import display, options
from flowweir.cli.startup import use_one_thread

_HEADINGS = ("attack", "source", ">flows", ">model alerts", "severity", ">incident", ">medium", "title")


def testbed(
    seconds: Annotated[int, Option(min=20, max=1800, help="How long the traffic runs.")] = 300,
    seed: Annotated[int, Option(min=0, help="Seeds the traffic.")] = 1,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the labelled flows, the schedule and the report here.")
    ] = None,
    model: options.Model = None,
) -> None:
    """Attack an isolated network of namespaces, and report what the daemon detected. Needs root."""
    use_one_thread()
    from flowweir.testbed.launch import run_testbed

    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    result = run_testbed(seed, seconds, out, ["--model", str(model.resolve())] if model else [])
    display.console().print(display.table(_HEADINGS, map(_row, result["attacks"])))
    print("\nTimes are seconds after the attack began / after its first flows reached Kafka.")
    print(
        f"FAR {display.percent(result['far'])}: the model alerted on {result['false_alarms']:,} "
        f"of {result['benign_flows']:,} benign flows."
    )
    print("False incidents:", ", ".join(f"{n} {level}" for level, n in result["false_incidents"].items()))
    if result["dropped_packets"]:
        display.warn([f"capture dropped {result['dropped_packets']:,} packets, so some flows are incomplete"])


def _row(attack: dict[str, Any]) -> list[str]:
    delays = attack["first_incident"], attack["first_medium"]
    return [
        attack["attack"],
        attack["source"],
        f"{attack['flows']:,}",
        f"{attack['model_alerts']:,}",
        attack["severity"] or "missed",
        *(f"{d['after_start']:.1f} / {d['after_kafka']:.1f}" if d else "-" for d in delays),
        attack["title"] or "",
    ]
