import tempfile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flowweir.cli import display
from flowweir.cli.startup import use_one_thread

if TYPE_CHECKING:
    from flowweir.demo.story import Stage

_ROW = "{:<18} {:>7} {:>7} {:>10} {:>8} {:>8} {:>6}  {}"


def demo(
    seconds: Annotated[float, Option(min=1, max=3600, help="How long the replay takes.")] = 20,
    stay: Annotated[bool, Option("--stay", help="Keep serving after the replay, until Ctrl-C.")] = False,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve the console and metrics; 0 is any port.")
    ] = "127.0.0.1:0",
    seed: Annotated[int, Option(min=0, help="Seeds the drift reference and the synthetic act.")] = 1,
) -> None:
    """Watch a recorded testbed run go through an embedded broker and the daemon."""
    use_one_thread()
    print("Three acts through an embedded Kafka broker and the daemon: normal traffic and seven attacks,")
    print("both recorded on flowweir's testbed, then synthetic traffic from a different network.")
    from flowweir.demo.story import Stage
    from flowweir.store.incidents import stored_incidents

    with tempfile.TemporaryDirectory(prefix="flowweir-demo-") as state:
        stage = Stage(Path(state), listen, seed)
        with stage.running():
            print(f"Console: {stage.daemon.url}/incidents" + ("" if stay else " (--stay keeps it up)"))
            print(f"Metrics: {stage.daemon.url}/metrics\n")
            print(_ROW.format("act", "flows", "alerts", "incidents", "FAR", "recall", "drift", "").rstrip())
            stage.play(seconds, lambda: print(_row(stage), flush=True))
            print()
            worst = sorted(
                stored_incidents(Path(state)), key=lambda i: (i["severity"] == "low", -i["alerts"])
            )
            display.console().print(display.incident_table(islice(worst, 7)))
            print(
                "\nFAR (the false-alarm rate) and recall are the flow model's alone, over the latest flows."
            )
            print("Drift is the mean KS statistic against normal traffic.")
            print("Next: flowweir scan YOUR_CONN_LOG", flush=True)
            stage.wait_until(lambda: not stay)


def _row(stage: "Stage") -> str:
    from flowweir.detection.drift import measure_drift

    status = stage.daemon.status
    with status.lock:
        engine = status.pipeline.engine
        counts = engine.flows, engine.alerts.total(), engine.correlator.incidents.opened
        outcomes, window = engine.outcomes.rolling, engine.drift.flows()
    drift = measure_drift(window, engine.bundle, engine.settings.drift_min_flows).get("benign")
    mean = drift.mean if drift else None
    return _ROW.format(
        stage.act,
        *(f"{count:,}" for count in counts),
        *map(display.percent, (outcomes.far, outcomes.recall)),
        "n/a" if mean is None else f"{mean:.2f}",
        "#" * round(12 * (mean or 0)),
    ).rstrip()
