import sys
from typing import Annotated

from typer import Option

from flowweir.cli import display, options


def convert(
    files: options.Files,
    format: options.Format = None,
    timezone: options.Timezone = None,
    own_columns: Annotated[bool, Option("--own-columns", help="Add a data set's own columns.")] = False,
    config_file: options.ConfigFile = None,
) -> None:
    """Print the flow table as JSON lines, which is also the native input format."""
    from flowweir.config import load_config
    from flowweir.flows.files import Tally, open_files
    from flowweir.flows.table import json_lines

    config = load_config(config_file, format=format, timezone=timezone)
    tally = Tally()
    for file in open_files(files, config.reading("all" if own_columns else ())):
        for flows in file.read(tally):
            sys.stdout.buffer.write(json_lines(flows).encode())
    sys.stdout.flush()
    tally.require_flows(files)
    display.warn(tally.notes())
