"""One thin module per command. Each imports what it needs only when it runs, so that help is quick."""

import os
import pkgutil
import sys
from importlib import import_module

import typer

from flowweir import __version__
from flowweir.errors import FlowweirError, printable

_EXTRAS = {
    **dict.fromkeys(("sklearn", "xgboost", "lightgbm", "catboost", "imblearn"), "train"),
    **dict.fromkeys(("scipy", "pandas", "joblib", "matplotlib", "threadpoolctl"), "train"),
    "nfstream": "capture",
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# A module named after a command holds a function of that name, or a Typer `app` of subcommands.
for name in sorted(module.name for module in pkgutil.iter_modules(__path__)):
    module = import_module(f"{__name__}.{name}")
    if hasattr(module, "app"):
        app.add_typer(module.app, name=name)
    elif hasattr(module, name):
        app.command()(getattr(module, name))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"flowweir {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Score network flows, join the alerts into incidents, and watch the model for drift."""


def main() -> None:
    try:
        app()
    except FlowweirError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        _fail(f"this command needs the {extra} extra: run pip install '.[{extra}]' in flowweir's checkout")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    sys.exit(f"flowweir: {printable(message)}")
