import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from flowweir.cli import options, startup


def run(
    kafka: options.Kafka = None,
    topic: options.Topic = None,
    follow: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH", help="Read a growing log, or a folder of them, in place of a topic; repeatable."
        ),
    ] = None,
    model: options.Model = None,
    state: options.State = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Where to serve the console and metrics. [default: 127.0.0.1:9471]"),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="NAME", help="The consumer group. [default: flowweir]")
    ] = None,
    role: Annotated[
        str | None,
        Option(
            metavar="both|score|correlate",
            help="Any number of scorers share the topic and feed one correlator. [default: both]",
        ),
    ] = None,
    threshold: options.Threshold = None,
    home_net: options.HomeNet = None,
    shared_net: options.SharedNet = None,
    window: options.Window = None,
    format: options.Format = None,
    timezone: options.Timezone = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Score a Kafka topic or growing logs until stopped, and publish alerts, incidents and metrics."""
    given = {name: value for name, value in locals().items() if name != "config_file"}
    startup.use_one_thread()
    startup.keep_memory_small()
    startup.hide_scipy()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A reload during start-up has nothing to do.
    from flowweir.config import load_config
    from flowweir.daemon.scaling.scorer import Scorer
    from flowweir.daemon.service import Daemon
    from flowweir.logs import start_logging
    from flowweir.model.bundle import Bundle

    start_logging()
    config = load_config(config_file, **given)
    config.check_for_run()
    bundle = Bundle.load(config.model)
    kind = Scorer if config.role == "score" else Daemon
    daemon = kind(config, bundle, lambda: load_config(config_file, **given))
    daemon.warm_up(bundle)
    startup.shed_compiler()
    signal.signal(signal.SIGHUP, lambda *_: daemon.reloading.set())
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: daemon.stopping.set())
    daemon.run()
