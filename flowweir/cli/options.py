"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from flowweir.errors import FlowweirError

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="Flow logs, pcaps or folders of them; - is standard input.")
]
Format = Annotated[
    str | None, Option(metavar="NAME", help="The input format, if it should not be recognised.")
]
Timezone = Annotated[
    str | None, Option(metavar="ZONE", help="The zone of times written without one. [default: UTC]")
]
Model = Annotated[Path | None, Option(metavar="BUNDLE", help="The model bundle. [default: the shipped one]")]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A TOML config. Options override it.")
]
Kafka = Annotated[str | None, Option(metavar="HOST:PORT", help="Bootstrap servers, separated by commas.")]
Topic = Annotated[str | None, Option(metavar="NAME", help="The topic of flow records.")]
Encoding = Annotated[
    Literal["json", "arrow"],
    Option(help="A JSON record in each message, or Arrow batches, which the daemon reads much faster."),
]
State = Annotated[
    Path | None, Option(metavar="DIR", help="The daemon's state folder. [default: flowweir-state]")
]
HomeNet = Annotated[
    list[str] | None,
    Option(
        metavar="CIDR", help="A network of your own; repeatable. [default: private and link-local ranges]"
    ),
]
SharedNet = Annotated[
    list[str] | None,
    Option(metavar="CIDR", help="A NAT gateway or proxy that stands for many hosts; repeatable."),
]
Threshold = Annotated[
    str | None,
    Option(metavar="frozen|budget", help="[default: frozen with --model, else the alert budget]"),
]
Window = Annotated[
    float | None, Option(metavar="SECONDS", help="How far apart two alerts may pair. [default: 1800]")
]


def require_new_bundle(out: Path, inputs: list[Path]) -> None:
    if out.is_dir() or out.resolve() in {path.resolve() for path in inputs}:
        raise FlowweirError(f"--out {out} is a folder or an input; name a new file, such as site.bundle")
