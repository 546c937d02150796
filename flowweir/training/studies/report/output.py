"""Write all that a study reports."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import orjson
import polars as pl

from flowweir.training.studies.jobs import versions
from flowweir.training.studies.report.figures import Plot
from flowweir.training.studies.report.tables import Table, csv_text
from flowweir.training.studies.settings import StudySettings
from flowweir.training.studies.sources import Source
from flowweir.training.studies.workspace import Workspace

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True)
class Report:
    study: str
    summary: str
    sources: Sequence[Source]
    results: pl.DataFrame
    headline: Table  # Also printed.
    parts: Sequence[Table | Plot]
    bundles: Sequence[Path] = ()


def write_report(report: Report, settings: StudySettings, workspace: Workspace) -> None:
    write = workspace.write
    parts = [part for part in (report.headline, *report.parts, _files(report.sources)) if part.frame.height]
    pictures = {}
    for part in parts:
        if isinstance(part, Table):
            for suffix, text in ("csv", csv_text(part.frame)), ("md", part.markdown()), ("tex", part.latex()):
                write(f"tables/{part.name}.{suffix}", text)
            continue
        rendered = part.render()
        pictures[part.name] = base64.b64encode(rendered["png"]).decode()
        for suffix, picture in rendered.items():
            write(f"figures/{part.name}.{suffix}", picture)
    manifest = orjson.dumps(_manifest(report, settings, workspace), option=orjson.OPT_INDENT_2).decode()
    page = _PAGES.get_template("page.html")
    write("results.csv", csv_text(report.results))
    write("manifest.json", manifest + "\n")
    write(
        "report.html",
        page.render(report=report, parts=parts, pictures=pictures, notes=workspace.notes, manifest=manifest),
    )


def _files(sources: Sequence[Source]) -> Table:
    rows = [{"dataset": s.name, "coverage": s.coverage, **file} for s in sources for file in s.files]
    return Table("files", "Files", "Each hash is of the file as it was given.", pl.DataFrame(rows))


def _manifest(report: Report, settings: StudySettings, workspace: Workspace) -> dict[str, Any]:
    datasets = {
        s.name: {"coverage": s.coverage, "files": s.files, "settings": s.settings.model_dump()}
        for s in report.sources
    }
    return {
        "study": report.study,
        "datasets": datasets,
        "settings": settings.model_dump(mode="json", include={report.study, "learners"}),
        "versions": versions(),
        "bundles": [path.name for path in report.bundles],
        "notes": [note.encode(errors="replace").decode() for note in workspace.notes],
        "job_cpu_seconds": round(sum(workspace.job_seconds.values()), 1),
    }
