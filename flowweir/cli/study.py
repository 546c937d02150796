import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from flowweir.cli import display
from flowweir.errors import FlowweirError

_SECONDS_BETWEEN_LINES = 10

app = typer.Typer(
    no_args_is_help=True, help="Run the papers' protocols on labelled data.", rich_markup_mode=None
)

Datasets = Annotated[
    list[str], Option("--dataset", metavar="NAME=PATH", help="A file or a folder of them; repeatable.")
]
MoreDatasets = Annotated[list[str] | None, Argument(metavar="[NAME=PATH]...", hidden=True)]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write. A second run resumes in it.")]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="Settings, as in configs/studies.toml. Options override them.")
]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Jobs at a time. [default: one for each core]")]
Dask = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs on the Dask cluster that has this scheduler.")
]
Learners = Annotated[
    list[str] | None,
    Option("--learner", metavar="NAME", help="A learner in place of the usual ones; repeatable."),
]


@app.command()
def transfer(
    datasets: Datasets,
    out: Out,
    more: MoreDatasets = None,
    units: Annotated[
        list[str] | None, Option(metavar="MODE", help="published or harmonised. [default: both]")
    ] = None,
    learners: Learners = None,
    config: Config = None,
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Conditioning, scaling and transfer between data sets: cicids2017, unsw-nb15, doh-l1, doh-l2."""
    _run("transfer", datasets + (more or []), out, config, jobs, dask, units=units, learners=learners)


@app.command()
def stacking(
    datasets: Datasets,
    out: Out,
    more: MoreDatasets = None,
    max_rows: Annotated[
        int | None, Option(metavar="N", min=100, help="Cap the training rows, for a quick run.")
    ] = None,
    learners: Learners = None,
    config: Config = None,
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Five learners and their stack: cicids2017, unsw-nb15, ton-iot, nsl-kdd, nf-unsw-nb15-v3."""
    _run("stacking", datasets + (more or []), out, config, jobs, dask, max_rows=max_rows, learners=learners)


@app.command()
def correlation(
    datasets: Datasets,
    out: Out,
    more: MoreDatasets = None,
    learners: Learners = None,
    config: Config = None,
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Rules against learned models at pairing alerts, on data sets with addresses and times."""
    _run("correlation", datasets + (more or []), out, config, jobs, dask, learners=learners)


def _run(
    study: str,
    datasets: list[str],
    out: Path,
    config: Path | None,
    jobs: int | None,
    dask: str | None,
    **options: Any,
) -> None:
    from flowweir.training.studies.report.output import write_report
    from flowweir.training.studies.settings import load_settings
    from flowweir.training.studies.sources import named_paths
    from flowweir.training.studies.workspace import Workspace

    settings, paths = load_settings(config, study, **options), named_paths(datasets)
    if any(out.resolve().is_relative_to(path.resolve()) for given in paths.values() for path in given):
        raise FlowweirError(f"--out {out} is inside a data set, where the next run would read it as data")
    with _backend(dask) as backend, _progress() as on_progress:
        workspace = Workspace(out, jobs or -1, lambda note: display.warn([note]), on_progress, backend)
        workspace.claim(study)
        report = import_module(f"flowweir.training.studies.{study}.study").run(paths, settings, workspace)
        write_report(report, settings, workspace)
    table, console = report.headline, display.console()
    headings = [
        ">" * is_number + name for name, is_number in zip(table.headings, table.is_number, strict=True)
    ]
    console.print(display.table(headings, table.cells()))
    bundles = f"; {len(report.bundles)} bundles are in {out / 'bundles'}" if report.bundles else ""
    display.warn([f"the report is {out / 'report.html'}{bundles}"])


def _backend(dask: str | None) -> AbstractContextManager[Any]:
    if dask is None:
        return nullcontext()
    try:
        from flowweir.training.studies.cluster import dask_backend
    except ModuleNotFoundError as error:
        raise FlowweirError(
            "--dask needs the dask extra: run pip install '.[dask]' in flowweir's checkout"
        ) from error
    return dask_backend(dask)


@contextmanager
def _progress() -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    with display.progress(bar=True) as bar:
        task, next_line = bar.add_task("reading", total=None), 0.0

        def show(done: int, total: int, title: str) -> None:
            nonlocal next_line
            bar.update(task, description=title, completed=done, total=total)
            if bar.disable and (done == total or time.monotonic() >= next_line):
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                display.warn([f"{done} of {total}: {title}"])

        yield show
