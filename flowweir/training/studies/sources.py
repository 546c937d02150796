"""A named data set, read from the files as they were downloaded."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from flowweir.arrays import Flags
from flowweir.errors import FlowweirError
from flowweir.flows.files import Tally, open_files
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import concat
from flowweir.training.datasets import described
from flowweir.training.splits import require_both_classes
from flowweir.training.studies.mapped_csv import read_mapped
from flowweir.training.studies.settings import NAME, DatasetSettings

_NOT_DATA = (".md", ".html", ".pdf", ".jpg", ".png", ".arff", ".md5", ".sha256", ".zip", ".xlsx", ".docx")
_GLIMPSE = 1 << 16
_NEARLY_ALL = 0.999  # Copies of a full set differ by a few broken rows.

Warn = Callable[[str], object]


@dataclass(frozen=True)
class Source:
    name: str
    settings: DatasetSettings
    flows: pl.DataFrame  # The labelled ones. `file` is a position in `files`.
    files: list[dict[str, Any]]
    coverage: str

    def official_test(self) -> Flags | None:
        """The published test rows. Copies swap the halves' names, so the smaller file is the test."""
        if pattern := self.settings.test_file:
            tests = [at for at, file in enumerate(self.files) if matches(pattern, file["name"])]
            if not 0 < len(tests) < len(self.files):
                raise FlowweirError(f"{self.name}: test_file must match some of its files, and not all")
        elif len(self.files) == 2:
            tests = [min((1, 0), key=lambda at: self.files[at]["flows"])]
        else:
            return None
        return self.flows.get_column("file").is_in(tests).to_numpy()


def matches(pattern: str | None, name: str) -> bool:
    return pattern is not None and re.search(pattern, name, re.IGNORECASE) is not None


def named_paths(arguments: Sequence[str]) -> dict[str, list[Path]]:
    """A name that is given twice gets both paths."""
    named: dict[str, list[Path]] = {}
    for argument in arguments:
        name, _, written = argument.partition("=")
        if not written or not re.fullmatch(NAME, name):
            raise FlowweirError(f"{argument!r} is not NAME=PATH, with a name of letters, digits and dashes")
        if not (path := Path(written).expanduser()).exists():
            raise FlowweirError(f"{name}: there is no file or folder {path}")
        named.setdefault(name, []).append(path)
    return named


def read_source(
    name: str,
    paths: Sequence[Path],
    settings: DatasetSettings,
    warn: Warn,
    narrow: Callable[[pl.DataFrame], pl.DataFrame] = lambda flows: flows,
) -> Source:
    """`narrow` shrinks each chunk as it is read, to save memory."""
    chosen = list(dict.fromkeys(file for path in paths for file in _data_files(name, path, settings, warn)))
    label = pl.col("family") == settings.positive_family if settings.positive_family else pl.col("label")
    tally, tables, files = Tally(), [], list[dict[str, Any]]()
    for file in open_files(chosen, ReadOptions(own="all")):
        before, labelled = tally.flows, 0
        for chunk in (
            read_mapped(file.path, settings.columns, tally) if settings.columns else file.read(tally)
        ):
            flows = chunk.with_columns(label=label.cast(pl.Int8)).drop_nulls("label")
            tables.append(narrow(flows).with_columns(file=pl.lit(len(files), pl.UInt32)))
            labelled += flows.height
        files.append(described(file.path, tally.flows - before, labelled))
    tally.require_flows(chosen)
    flows = concat(tables).rechunk()
    for note in tally.notes():
        warn(f"{name}: {note}")
    require_both_classes(flows.get_column("label").to_numpy(), f"{name} has")
    if unlabelled := tally.flows - flows.height:
        warn(f"{name}: {unlabelled:,} flows have no label and are left out")
    return Source(name, settings, flows, files, _coverage(settings, chosen, tally.flows))


def _data_files(name: str, path: Path, settings: DatasetSettings, warn: Warn) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not file.name.startswith(".") and file.suffix.lower() not in _NOT_DATA
    ]
    wanted = [file for file in found if matches(settings.files, file.name)] or found
    chosen = [file for file in wanted if settings.columns or _is_known_format(file)]
    if not chosen:
        raise FlowweirError(f"{name}: {path} holds no flow files in a known format")
    if others := [file.name for file in found if file not in chosen]:
        warn(f"{name}: not part of this data set, and left out: {', '.join(others)}")
    return chosen


def _is_known_format(path: Path) -> bool:
    """A download holds notes and lists beside its data. A data file that is damaged is still an error."""
    try:
        next(open_files([path], ReadOptions())[0].read(Tally(), _GLIMPSE), None)
    except FlowweirError as error:
        return "unknown format" not in str(error)
    return True


def _coverage(settings: DatasetSettings, files: Sequence[Path], rows: int) -> str:
    if any(matches(settings.stand_in, "/".join(file.parts[-2:])) for file in files):
        return "stand-in"
    if settings.full_rows is None or rows * _NEARLY_ALL > settings.full_rows:
        return "as given"
    return "full" if rows >= _NEARLY_ALL * settings.full_rows else "sample"
