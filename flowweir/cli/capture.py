import signal
from typing import Annotated

from typer import Argument, Option

from flowweir.cli import options
from flowweir.cli.startup import use_one_thread


def capture(
    interface: Annotated[str, Argument(metavar="INTERFACE", help="The interface to listen on.")],
    kafka: options.Kafka = None,
    topic: options.Topic = None,
    packet_filter: Annotated[
        str, Option("--filter", metavar="BPF", help="Read only these packets, in tcpdump's syntax.")
    ] = "",
    seconds: Annotated[float | None, Option(min=0.1, help="Stop after this long. [default: never]")] = None,
    encoding: options.Encoding = "json",
    config_file: options.ConfigFile = None,
) -> None:
    """Turn an interface's packets into flows, for Kafka or standard output."""
    use_one_thread()
    from flowweir.capture import Capture
    from flowweir.config import load_config
    from flowweir.logs import start_logging

    start_logging()
    sensor = Capture(interface, packet_filter, load_config(config_file, kafka=kafka, topic=topic), encoding)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sensor.stop())
    sensor.run(seconds)
