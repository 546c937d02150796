"""Delimited text: CSV with any usual separator, and Zeek's tab-separated logs."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import polars as pl

from flowweir.flows.layout import Layout, ReadOptions, recognise
from flowweir.flows.normalise import normalise
from flowweir.flows.table import Batch, Rejection
from flowweir.flows.times import TimeReader

SEPARATORS = ",\t;|"
ZEEK_FIELDS = r'(?i)^\W?"?#fields\b'
_TOTAL = r"(?i)^\W*((grand|sub)\W?)?(totals?|sum|summe|gesamt\w*|average|mean)(\W|$)"
_SPREADSHEET_ERROR = r'^"?#(N/A|NAME\?|[A-Z/0]+!|#+"?[,;\t|])'
_PLAIN_NUMBER = re.compile(rb"-?[\d.]*")
_RESEMBLANCE = 4
_REMARK = "it is a total or a row of units, not a record"
_SPACED = "   "  # IoT-23 appends its label columns with three spaces in place of a tab.


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    layout: Layout | None  # None for a sensor's log that holds no flows.
    line: str | None  # None when the file is published without a header.

    @property
    def is_zeek(self) -> bool:
        return bool(re.match(ZEEK_FIELDS, self.line or ""))

    @property
    def is_spaced(self) -> bool:
        return self.is_zeek and _SPACED in (self.line or "")

    @property
    def allows_decimal_comma(self) -> bool:
        return self.separator != ","

    @property
    def allows_quotes(self) -> bool:
        """Zeek quotes nothing, so a quote in its log is text, unless a spreadsheet has saved it since."""
        return not self.is_zeek or self.separator != "\t" or '"' in (self.line or "")

    def is_row(self, line: pl.Expr) -> pl.Expr:
        """Not a comment, nor the header again."""
        line = line.str.strip_prefix("\ufeff")
        is_comment = line.str.contains('^"?#') & ~line.str.contains(_SPREADSHEET_ERROR)
        return ~is_comment & (line != (self.line or ""))


def _splits(line: str) -> Iterator[tuple[str, tuple[str, ...], bool]]:
    """For each separator in the line: the separator, the names, and whether it is Zeek's header."""
    if len(line) > csv.field_size_limit():
        return
    zeek = bool(re.match(ZEEK_FIELDS, line))
    for separator in SEPARATORS:
        if separator in line:
            cells = next(
                csv.reader([line.replace(_SPACED, separator) if zeek else line], delimiter=separator)
            )
            yield separator, tuple(cells[1:] if zeek else cells), zeek


def read_header(line: str, options: ReadOptions) -> Header | None:
    """The header that this line is, or implies; None for a title or anything unknown."""
    for separator, names, zeek in _splits(line):
        layout = recognise(names, options)
        if isinstance(layout, Layout):
            return Header(names, separator, layout, line)
        if zeek:
            return Header(names, separator, None, line)
        for format in options.formats:
            implied = tuple(format.headerless(names) or ())
            if implied and isinstance(layout := recognise(implied, options), Layout):
                return Header(implied, separator, layout, None)
    return None


def nearest_format(line: str, options: ReadOptions) -> str | None:
    """What this line lacks to be the header of the format that it resembles most."""
    best: tuple[int, str | None] = (_RESEMBLANCE - 1, None)
    for _, names, _ in _splits(line):
        for format in options.formats:
            found = format.present(names)
            absent = [format.fields[name].spellings[0] for name in format.required if name not in found]
            likeness = len(found) + _RESEMBLANCE * len(set(format.hints) & set(names))
            if absent and likeness > best[0]:
                best = likeness, f"its columns are nearest to {format.name}'s, but lack {', '.join(absent)}"
    return best[1] and f"{best[1]}. A mapping in the config can name other columns"


def decode(lines: pl.Series, header: Header, times: TimeReader) -> Batch:
    """Read rows under a header. A row with the wrong number of cells is rejected, never shifted."""
    if header.layout is None:
        return Batch(skipped=Counter(not_a_flow=len(lines)))
    separator, width = header.separator, len(header.names)
    rows = lines
    if header.is_spaced:
        rows = rows.str.replace_all(_SPACED, separator, literal=True)
    if not header.allows_quotes and (is_quoted := rows.str.starts_with('"')).any():
        rows = rows.str.replace_all('"', "", literal=True).zip_with(is_quoted, rows)
    quoted = header.allows_quotes and bool(rows.str.contains('"', literal=True).any())
    bare = rows
    if quoted:
        rows = rows.str.replace_all(rf' *({re.escape(separator)}) +"', '$1"')
        bare = rows.str.replace_all(rf'(^|{re.escape(separator)})"(?:[^"]|"")*"', "$1\0")
    cells = bare.str.count_matches(separator, literal=True) + 1
    whole = cells == width
    if not whole.all():
        # Spreadsheets pad rows, and drop a header's trailing empty cells from them.
        named = max(at for at, name in enumerate(header.names) if name.strip()) + 1
        filled = bare.str.strip_chars_end(separator).str.count_matches(separator, literal=True) + 1
        whole = (cells >= named) & (filled <= width)
    stray = bare.str.contains('"|\0[^' + re.escape(separator) + "]") if quoted else cells < 0
    trailer = header.layout.format.trailer
    is_trailer = rows.str.contains(rf"(?i)^\W*(?:{trailer})") if trailer else cells < 0
    is_remark = rows.str.contains(_TOTAL) | ~rows.str.contains("[0-9]")

    def fault(row: int) -> str:
        if stray[row]:
            return "a quote is out of place"
        return _REMARK if whole[row] else f"{cells[row]} cells, not {width}"

    is_bad = (~whole | stray | is_remark) & ~is_trailer
    rejected = [Rejection(row, "bad_row", fault(row), lines[row]) for row in is_bad.arg_true()]
    kept = (~is_bad & ~is_trailer).arg_true()
    text = (rows if len(kept) == len(rows) else rows.gather(kept)).str.join("\n").cast(pl.Binary).item()
    batch = _read(text, kept, header, quoted, times, lambda row: lines[row])
    batch.rejected = sorted(batch.rejected + rejected, key=lambda rejection: rejection.row)
    batch.skipped += Counter(not_a_flow=int(is_trailer.sum()))
    return batch


def decode_plain(text: bytes, header: Header, times: TimeReader) -> tuple[Batch, int] | None:
    """The batch and its count of rows, if no line needs the vetting of `decode`: as a sensor writes them."""
    if header.layout is None or not text[:1].isdigit() or (header.line or "")[:1].isdigit():
        return None
    if header.allows_quotes and b'"' in text:
        return None
    if header.is_spaced:
        text = text.replace(_SPACED.encode(), header.separator.encode())
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    # A comment, a total or a blank row would start with something else.
    if (codes[ends[:-1] + 1] - ord("0") > 9).any():
        return None
    separators = _counts_before(codes == ord(header.separator), ends)
    if (np.diff(separators, prepend=0) != len(header.names) - 1).any():
        return None

    def quote(row: int) -> str:
        return text[ends[row - 1] + 1 if row else 0 : ends[row]].decode()

    rows = pl.int_range(len(ends), dtype=pl.UInt32, eager=True)
    return _read(text, rows, header, False, times, quote), len(ends)


def _counts_before(marks: npt.NDArray[np.bool_], places: npt.NDArray[np.int64]) -> npt.NDArray[np.int64]:
    """A running count, worked out 64 marks at a time."""
    bits = np.packbits(marks, bitorder="little")
    words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<u8")
    through = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    later = np.bitwise_count(words[places // 64] >> (places % 64).astype(np.uint64))
    return through[places // 64] - np.asarray(later, np.int64)


def _read(
    text: bytes, rows: pl.Series, header: Header, quoted: bool, times: TimeReader, quote: Callable[[int], str]
) -> Batch:
    assert header.layout is not None
    raw = _cells(text, header, quoted).hstack([rows.alias("\0row")])
    sums: list[int] = []
    identity = _identifying(header.layout, header.names[0])
    if identity and all(raw.get_column(name).has_nulls() for name in identity):
        is_sum = raw.select(pl.all_horizontal(pl.selectors.by_name(identity).is_null())).to_series()
        sums, raw = rows.filter(is_sum).to_list(), raw.filter(~is_sum)
    batch = normalise(raw, header.layout, times, quote, header.allows_decimal_comma)
    rejected = batch.rejected + [Rejection(row, "bad_row", _REMARK, quote(row)) for row in sums]
    batch.rejected = sorted(rejected, key=lambda rejection: rejection.row)
    return batch


def _identifying(layout: Layout, first: str) -> list[str]:
    """Columns that a row of sums leaves empty, whatever its first cell says, and that a record never does."""
    columns = [c.written for c in layout.fields if c.kind in ("text", "time") and c.written != first]
    return columns if len(columns) > 2 and layout.format.name != "native" else []


def _cells(text: bytes, header: Header, quoted: bool) -> pl.DataFrame:
    """Numbers as numbers if all are plain, and otherwise everything as text."""
    assert header.layout is not None
    wanted = sorted({header.names.index(c.written) for c in header.layout.fields + header.layout.own})
    as_text = dict.fromkeys((f"c{at}" for at in range(len(header.names))), pl.String())
    content = header.separator.join(as_text).encode() + b"\n" + text

    def read(schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
        table = pl.scan_csv(
            content,
            separator=header.separator,
            quote_char='"' if quoted else None,
            schema=schema,
            null_values="-",
            truncate_ragged_lines=True,
        )
        return table.select(f"c{at}" for at in wanted).collect()

    try:
        table = read(as_text | _numeric(header, text[: text.find(b"\n")].split(header.separator.encode())))
    except pl.exceptions.ComputeError:
        table = read(as_text)
    table.columns = [header.names[at] for at in wanted]
    return table.rechunk()


def _numeric(header: Header, first_row: list[bytes]) -> dict[str, pl.DataType]:
    """The columns that are worth trying as numbers."""
    assert header.layout is not None
    format, types, as_text = header.layout.format, dict[str, pl.DataType](), set()
    for column in header.layout.fields + header.layout.own:
        at = header.names.index(column.written)
        cell = first_row[at] if at < len(first_row) else b""
        is_epoch = column.kind == "time" and not format.time_format and not format.writes_dates
        if not _PLAIN_NUMBER.fullmatch(cell) or not (is_epoch or column.kind in ("number", "whole")):
            as_text.add(f"c{at}")
        elif column.name in format.whole_fields and header.allows_decimal_comma:
            types[f"c{at}"] = pl.Int64()  # 1.390 is not a fraction here.
        else:
            types.setdefault(f"c{at}", pl.Float64())
    return {name: dtype for name, dtype in types.items() if name not in as_text}
