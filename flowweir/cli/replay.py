from itertools import count
from typing import Annotated

from typer import Option

from flowweir.cli import display, options
from flowweir.errors import FlowweirError


def replay(
    files: options.Files,
    kafka: options.Kafka = None,
    topic: options.Topic = None,
    rate: Annotated[float | None, Option(metavar="N", help="Flows a second. [default: full speed]")] = None,
    speed: Annotated[
        float | None, Option(metavar="X", help="Keep the flows' own rhythm, X times as fast.")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Repeat until stopped, moving the times forward.")] = False,
    own_columns: Annotated[
        bool, Option(help="Carry a data set's own columns, which some models need.")
    ] = True,
    encoding: options.Encoding = "json",
    format: options.Format = None,
    timezone: options.Timezone = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Send files into Kafka in time order, labels included."""
    from flowweir.config import load_config
    from flowweir.flows.files import Tally, open_files
    from flowweir.logs import start_logging
    from flowweir.replay import Pace, Replay

    if rate is not None and speed is not None:
        raise FlowweirError("give --rate or --speed, not both")
    if not all(value is None or value >= 0.001 for value in (rate, speed)):
        raise FlowweirError("--rate and --speed must be at least 0.001")
    start_logging()
    config = load_config(config_file, kafka=kafka, topic=topic, timezone=timezone)
    tally = Tally()
    # The config's `format` is the topic's, which need not be that of these files.
    reading = config.model_copy(update={"format": format}).reading("all" if own_columns else ())
    tables = [flows for file in open_files(files, reading) for flows in file.read(tally)]
    tally.require_flows(files)
    display.warn(tally.notes())
    sender = Replay(tables, config, Pace(rate, speed), encoding)
    del tables
    with display.progress(bar=True) as progress:
        task = progress.add_task("Replaying", total=len(sender))
        for lap in count() if loop else [0]:
            progress.reset(task)
            sender.send(lambda sent: progress.advance(task, sent), lap)
    alerts = f" and {tally.alerts:,} sensor alerts" if tally.alerts else ""
    display.warn([f"sent {tally.flows:,} flows{alerts} to {config.topic}"])
