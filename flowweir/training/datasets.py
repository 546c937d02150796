"""Labelled flows from files, with a record of where they came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from flowweir.flows.files import Tally, open_files
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import concat

NEVER_FEATURES = ("flow_id", "start", "end", "src_ip", "src_port", "dst_ip")


@dataclass(frozen=True)
class Labelled:
    flows: pl.DataFrame
    files: list[dict[str, Any]]


def read_labelled(
    paths: Sequence[Path], options: ReadOptions, tally: Tally, unused: Sequence[str] = ()
) -> Labelled:
    """Flows without a label are counted per file and left out. `unused` columns go, to save memory."""
    tables, files = [], []
    for file in open_files(paths, options):
        before = tally.flows
        labelled = [flows.drop(unused).drop_nulls("label") for flows in file.read(tally)]
        tables += labelled
        files.append(described(file.path, tally.flows - before, sum(table.height for table in labelled)))
    tally.require_flows(paths)
    return Labelled(concat(tables).rechunk(), files)


def described(path: Path, flows: int, labelled: int) -> dict[str, Any]:
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    name = path.name.encode(errors="replace").decode()
    return {"name": name, "sha256": digest, "flows": flows, "labelled": labelled}
