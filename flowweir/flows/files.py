"""Files of flows: plain, gzip or zstd text, and Parquet, read a chunk at a time."""

import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

import orjson
import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows import delimited, json_records
from flowweir.flows.layout import Layout, ReadOptions, recognise
from flowweir.flows.normalise import normalise
from flowweir.flows.table import Batch, concat, count_alerts
from flowweir.flows.times import TimeReader

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_CHARACTERS = 8 << 20
MAX_LINE_CHARACTERS = 4 << 20
MAX_TITLE_LINES = 100
MAX_DOCUMENT_CHARACTERS = 256 << 20
_PARQUET_ROWS = 100_000
_BLANK = rf'^[\s"{delimited.SEPARATORS}]*$'

Lines = pl.DataFrame  # `line` is the text and `number` its place in the file.


@dataclass
class Tally:
    """What became of every record read. `on_rejection` gets each dead letter."""

    on_rejection: Callable[[dict[str, Any]], object] = lambda letter: None
    flows: int = 0
    alerts: int = 0  # Other sensors' alerts, which are rows of the table but not flows.
    rejected: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def require_flows(self, paths: Sequence[Path]) -> None:
        if not self.flows and not self.alerts:
            other = f" ({self.skipped.total():,} records of other kinds)" if self.skipped else ""
            raise FlowweirError(f"no flows in {', '.join(map(str, paths))}{other}")

    def notes(self) -> list[str]:
        return [
            f"{count:,} rejected as {reason}, first at {self.examples[reason]}"
            for reason, count in self.rejected.most_common()
        ]


@dataclass(frozen=True)
class FlowFile:
    path: Path
    name: str  # Names the file in flow ids.
    options: ReadOptions

    def read(self, tally: Tally, chunk: int = CHUNK_CHARACTERS) -> Iterator[pl.DataFrame]:
        """Flow tables in file order."""
        rows = flows = 0
        first_fault = None
        try:
            for batch, numbers in self._batches(chunk):
                for rejection in batch.rejected:
                    line = numbers[rejection.row]
                    fault = f"{self.path} line {line}: {rejection.detail}"
                    first_fault = first_fault or fault
                    tally.rejected[rejection.reason] += 1
                    tally.examples.setdefault(rejection.reason, fault)
                    tally.on_rejection({"file": str(self.path), "line": line, **rejection.described()})
                tally.skipped += batch.skipped
                tally.alerts += (alerts := count_alerts(batch.flows))
                tally.flows += batch.flows.height - alerts
                flows += batch.flows.height
                yield self._identified(batch.flows, rows)
                rows += len(numbers)
        except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
            raise FlowweirError(
                f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}"
            ) from error
        if first_fault and not flows:
            raise FlowweirError(f"no record can be read as a flow; {first_fault}")

    def _identified(self, flows: pl.DataFrame, rows_before: int) -> pl.DataFrame:
        if flows.get_column("flow_id").has_nulls():
            row = (pl.col("row").cast(pl.Int64) + rows_before + 1).cast(pl.String)
            flows = flows.with_columns(pl.col("flow_id").fill_null(pl.lit(f"{self.name}:") + row))
        return flows.drop("row")

    def _batches(self, chunk: int) -> Iterator[tuple[Batch, pl.Series]]:
        with self.path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1"):
                yield from self._parquet()
            else:
                yield from self._text(io.TextIOWrapper(_decompressed(file), "utf-8-sig", "replace"), chunk)

    def _parquet(self) -> Iterator[tuple[Batch, pl.Series]]:
        times = TimeReader(self.options.timezone)
        try:
            table = pl.scan_parquet(self.path, glob=False)
            layout = recognise(tuple(table.collect_schema().names()), self.options)
            if not isinstance(layout, Layout):
                raise FlowweirError(f"{self.path}: its columns fit none of {self.options.tried}")
            self._require_columns(layout)
            wanted = list({column.written for column in layout.fields + layout.own})
            before = 0
            for raw in table.select(pl.selectors.by_name(wanted)).collect_batches(chunk_size=_PARQUET_ROWS):
                rows = pl.int_range(raw.height, dtype=pl.UInt32, eager=True)
                batch = normalise(raw.hstack([rows.alias("\0row")]), layout, times, lambda row: "")
                yield batch, rows.cast(pl.Int64) + before + 1
                before += raw.height
        except pl.exceptions.PolarsError as error:
            raise FlowweirError(
                f"cannot read {self.path} as Parquet: {str(error).splitlines()[0]}"
            ) from error

    def _text(self, stream: IO[str], chunk: int) -> Iterator[tuple[Batch, pl.Series]]:
        chunks = self._chunks(stream, chunk)
        head = next(chunks, None)
        if head is None:
            raise FlowweirError(f"{self.path} is empty")
        if "\0" in head.item(0, "line"):
            raise FlowweirError(f"{self.path}: unknown format, it is not UTF-8 text")
        times = TimeReader(self.options.timezone)
        for at, line in enumerate(head.get_column("line").head(MAX_TITLE_LINES)):
            if re.match(r"\s*(\[\s*($|\{)|\{\s*$)", line):
                return self._json(self._document(chain([head.slice(at)], chunks)), times)
            if line.lstrip().startswith('{"') or re.match(r'\s*\{\s+"', line):
                # Lines above the first whole record are rejected, since a log may start mid-line.
                return self._json(chain([head], chunks), times)
            if header := delimited.read_header(line, self.options):
                return self._rows(chain([head.slice(at)], chunks), header, times)
        raise FlowweirError(
            f"{self.path}: unknown format, found no header or JSON record. Tried {self.options.tried}"
        )

    def _chunks(self, stream: IO[str], size: int) -> Iterator[Lines]:
        before = 0
        while text := stream.read(size):
            rest = stream.readline(MAX_LINE_CHARACTERS)
            lines = pl.Series("line", [(text + rest).removesuffix("\n")]).str.split("\n").explode()
            if len(rest) == MAX_LINE_CHARACTERS and not (before == 0 and text.lstrip().startswith("[")):
                raise FlowweirError(f"{self.path} line {before + len(lines)} is longer than 4 MiB")
            numbered = lines.to_frame().with_columns(number=pl.int_range(before + 1, before + 1 + len(lines)))
            before += len(lines)
            if not (filled := numbered.filter(~pl.col("line").str.contains(_BLANK))).is_empty():
                yield filled

    def _document(self, chunks: Iterator[Lines]) -> Iterator[Lines]:
        """One JSON array, or indented objects one after another, as lines numbered by record."""
        parts, size = [], 0
        for lines in chunks:
            parts.append(lines.get_column("line").str.join("\n").item())
            if (size := size + len(parts[-1])) > MAX_DOCUMENT_CHARACTERS:
                raise FlowweirError(
                    f"{self.path} is over 256 MiB of JSON in one piece; write one record per line"
                )
        text = "".join(parts).strip()
        try:
            records = orjson.loads(
                text if text[0] == "[" else "[" + re.sub(r"\}\s*\{(?=\n)", "},{", text) + "]"
            )
            compact = pl.Series("line", [orjson.dumps(record).decode() for record in records], pl.String)
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            raise FlowweirError(f"{self.path} is not valid JSON: {error}") from error
        yield from compact.to_frame().with_row_index("number", 1).iter_slices(_PARQUET_ROWS)

    def _json(self, chunks: Iterator[Lines], times: TimeReader) -> Iterator[tuple[Batch, pl.Series]]:
        for lines in chunks:
            batch = json_records.decode(
                lines.get_column("line").cast(pl.Binary).to_list(), self.options, times
            )
            for rejection in batch.rejected:
                if rejection.reason == "missing_column":
                    raise FlowweirError(f"{self.path}: {rejection.detail}")
            yield batch, lines.get_column("number")

    def _rows(
        self, chunks: Iterator[Lines], header: delimited.Header, times: TimeReader
    ) -> Iterator[tuple[Batch, pl.Series]]:
        for lines in chunks:
            # Logs joined end to end change their columns at each new header.
            changes = lines.get_column("line").str.starts_with(delimited.ZEEK_FIELDS).arg_true().to_list()
            for first, last in zip([0, *changes], [*changes, lines.height], strict=True):
                section = lines.slice(first, last - first)
                if first in changes and first < last:
                    header = delimited.read_header(section.item(0, "line"), self.options) or header
                if header.layout:
                    self._require_columns(header.layout)
                line = pl.col("line").str.strip_prefix("\ufeff")
                section = section.filter(~line.str.starts_with("#") & (line != (header.line or "")))
                if not section.is_empty():
                    yield (
                        delimited.decode(section.get_column("line"), header, times),
                        section.get_column("number"),
                    )

    def _require_columns(self, layout: Layout) -> None:
        if layout.lacking:
            raise FlowweirError(f"{self.path}: {layout.refusal}")


def _decompressed(file: io.BufferedReader) -> Any:
    magic = file.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    return zstd.ZstdFile(file) if magic.startswith(b"\x28\xb5\x2f\xfd") else file


def open_files(paths: Sequence[Path], options: ReadOptions) -> list[FlowFile]:
    """Name each file by its base name, or by its place among the arguments too where two share one."""
    names = [re.sub(r"\.(gz|zst|zstd)$", "", path.name).encode(errors="replace").decode() for path in paths]
    uses = Counter(names)
    return [
        FlowFile(path, name if uses[name] == 1 else f"{name}#{at}", options)
        for at, (path, name) in enumerate(zip(paths, names, strict=True), 1)
    ]


def read_all(
    paths: Sequence[Path], options: ReadOptions | None = None, tally: Tally | None = None
) -> pl.DataFrame:
    """Whole files as one flow table."""
    tally = tally or Tally()
    tables = [flows for file in open_files(paths, options or ReadOptions()) for flows in file.read(tally)]
    tally.require_flows(paths)
    return concat(tables).rechunk()
