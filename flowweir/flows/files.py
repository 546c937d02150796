"""Files of flows: plain, gzip or zstd text, Parquet and packet captures, read a chunk at a time."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows import typed
from flowweir.flows.layout import ReadOptions
from flowweir.flows.stitching import stitch_file
from flowweir.flows.table import Batch, concat
from flowweir.flows.tally import Tally as Tally
from flowweir.flows.text import Numbered, UnknownFormat, read_text
from flowweir.flows.times import TimeReader

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_CHARACTERS = 8 << 20
MAX_FILES = 100_000
STANDARD_INPUT = Path("-")
PACKETS = "pcap"
_PARQUET_ROWS = 100_000
_PARQUET = b"PAR1"
# pcap in both byte orders, with micro- or nanoseconds, and pcapng.
_CAPTURES = tuple(map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")))


@dataclass(frozen=True)
class FlowFile:
    path: Path
    name: str  # Names the file in flow ids.
    options: ReadOptions
    in_folder: bool = False  # Nobody named it, so it may hold something else.

    @property
    def can_be_read_twice(self) -> bool:
        return self.path != STANDARD_INPUT and self.path.is_file()

    @property
    def _shown(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    def read(self, tally: Tally, chunk: int = CHUNK_CHARACTERS) -> Iterator[pl.DataFrame]:
        """Flow tables in about file order, with one-way records stitched."""
        try:
            for flows in stitch_file(self._records(tally, chunk), tally):
                tally.count(flows)
                yield flows
        except UnknownFormat:
            if not self.in_folder:
                raise
            tally.passed_over.append(self.name)
        except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
            raise FlowweirError(
                f"cannot read {self._shown}: {getattr(error, 'strerror', None) or error}"
            ) from error

    def _records(self, tally: Tally, chunk: int) -> Iterator[pl.DataFrame]:
        rows = kept = 0
        first_fault = None
        for batch, numbers in self._batches(chunk):
            is_foreign = not batch.flows.height and not batch.skipped and batch.rejected
            if self.in_folder and not rows and is_foreign and batch.rejected[0].reason == "unknown_format":
                raise UnknownFormat
            for rejection in batch.rejected:
                line = numbers[rejection.row]
                first_fault = first_fault or f"{self._shown} line {line}: {rejection.detail}"
                tally.reject(rejection, f"{self._shown} line {line}")
                tally.on_rejection({"file": self._shown, "line": line, **rejection.described()})
            tally.skipped += batch.skipped
            tally.formats += batch.formats
            kept += batch.flows.height
            yield self._identified(batch.flows, rows)
            rows += len(numbers)
        if first_fault and not kept and not self.in_folder:
            raise FlowweirError(f"no record can be read as a flow; {first_fault}")

    def _identified(self, flows: pl.DataFrame, rows_before: int) -> pl.DataFrame:
        if flows.get_column("flow_id").has_nulls():
            row = (pl.col("row").cast(pl.Int64) + rows_before + 1).cast(pl.String)
            flows = flows.with_columns(pl.col("flow_id").fill_null(pl.lit(f"{self.name}:") + row))
        return flows.drop("row")

    def _batches(self, chunk: int) -> Iterator[Numbered]:
        with open(0, "rb", closefd=False) if self.path == STANDARD_INPUT else self.path.open("rb") as file:
            content = decompressed(file)
            magic = content.peek(512)
            if not magic.startswith((_PARQUET, *_CAPTURES)):
                if b"\0" in magic.partition(b"\n")[0]:
                    raise UnknownFormat(f"{self._shown}: unknown format, it is not UTF-8 text")
                text = io.TextIOWrapper(content, "utf-8-sig", "replace")
                yield from read_text(text, self._shown, self.options, chunk)
                return
            with _on_disk(content, self.path if content is file and self.can_be_read_twice else None) as path:
                yield from self._parquet(path) if magic.startswith(_PARQUET) else self._packets(path)

    def _packets(self, path: Path) -> Iterator[Numbered]:
        from flowweir.flows.packets import read_pcap

        if self.options.own and self.options.own != "all":
            raise FlowweirError(f"{self._shown}: the model needs {self.options.own[0]}, which packets lack")
        for flows in read_pcap(path):
            rows = flows.with_row_index("row")
            yield Batch(rows, formats=Counter({PACKETS: flows.height})), rows.get_column("row")

    def _parquet(self, path: Path) -> Iterator[Numbered]:
        times = TimeReader(self.options.timezone)
        try:
            table = pl.scan_parquet(path, glob=False)
            if (layout := typed.layout_of(table.collect_schema(), self.options)) is None:
                raise UnknownFormat(f"{self._shown}: its columns fit none of {self.options.tried}")
            layout.require_columns(self._shown)
            wanted = pl.selectors.by_name(typed.written_columns(layout))
            first = 1
            for raw in table.select(wanted).collect_batches(chunk_size=_PARQUET_ROWS):
                yield typed.decode(raw, layout, times), pl.int_range(first, first + raw.height, eager=True)
                first += raw.height
        except pl.exceptions.PolarsError as error:
            raise FlowweirError(
                f"cannot read {self._shown} as Parquet: {str(error).splitlines()[0]}"
            ) from error


def decompressed(file: io.BufferedReader) -> Any:
    magic = file.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    return zstd.ZstdFile(file) if magic.startswith(b"\x28\xb5\x2f\xfd") else file


@contextmanager
def _on_disk(content: Any, path: Path | None) -> Iterator[Path]:
    """Parquet and packets are read by path, so a pipe or a compressed file is copied first."""
    if path:
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="flowweir-") as copy:
        shutil.copyfileobj(content, copy)
        copy.flush()
        yield Path(copy.name)


def _files_under(folder: Path) -> list[Path]:
    found: list[Path] = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            found.append(entry)
        elif entry.is_dir() and not entry.is_symlink():
            found += _files_under(entry)
        if len(found) > MAX_FILES:
            raise FlowweirError(f"{folder} holds over {MAX_FILES:,} files; name its parts one at a time")
    return found


def open_files(paths: Sequence[Path], options: ReadOptions) -> list[FlowFile]:
    """A file is named by its base name or its path in a folder, and by its place too where two share one."""
    found: list[tuple[Path, str, bool]] = []
    for path in paths:
        if path == STANDARD_INPUT:
            found.append((path, "stdin", False))
        elif path.is_dir():
            found += [(file, str(file.relative_to(path)), True) for file in _files_under(path)]
        else:
            found.append((path, path.name, False))
    names = [re.sub(r"\.(gz|zst|zstd)$", "", name).encode(errors="replace").decode() for _, name, _ in found]
    uses = Counter(names)
    return [
        FlowFile(path, name if uses[name] == 1 else f"{name}#{at}", options, in_folder)
        for at, ((path, _, in_folder), name) in enumerate(zip(found, names, strict=True), 1)
    ]


def read_all(
    paths: Sequence[Path], options: ReadOptions | None = None, tally: Tally | None = None
) -> pl.DataFrame:
    """Whole files as one flow table, other sensors' alerts included."""
    tally = tally or Tally()
    tables = [flows for file in open_files(paths, options or ReadOptions()) for flows in file.read(tally)]
    tally.require_flows(paths)
    return concat(tables).rechunk()
