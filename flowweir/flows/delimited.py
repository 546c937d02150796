"""Delimited text: CSV with any usual separator, and Zeek's tab-separated logs."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from flowweir.flows.layout import Layout, ReadOptions, recognise
from flowweir.flows.normalise import normalise
from flowweir.flows.table import Batch, Rejection
from flowweir.flows.times import TimeReader

SEPARATORS = ",\t;|"
ZEEK_FIELDS = "#fields"
_SPACED = "   "  # IoT-23 appends its label columns with three spaces in place of a tab.


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    layout: Layout | None  # None for a sensor's log that holds no flows.
    line: str | None  # None when the file is published without a header.

    @property
    def is_zeek(self) -> bool:
        return self.line is not None and self.line.startswith(ZEEK_FIELDS)


def read_header(line: str, options: ReadOptions) -> Header | None:
    """The header that this line is, or implies; None for a title or anything unknown."""
    if len(line) > csv.field_size_limit():
        return None
    for separator in SEPARATORS:
        if separator not in line:
            continue
        zeek = line.startswith(ZEEK_FIELDS + separator)
        cells = next(csv.reader([line.replace(_SPACED, separator) if zeek else line], delimiter=separator))
        names = tuple(cells[1:] if zeek else cells)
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


def decode(lines: pl.Series, header: Header, times: TimeReader) -> Batch:
    """Read rows under a header. A row with the wrong number of cells is rejected, never shifted."""
    if header.layout is None:
        return Batch(skipped=Counter(not_a_flow=len(lines)))
    separator, width = header.separator, len(header.names)
    rows = lines
    if header.is_zeek and _SPACED in (header.line or ""):
        rows = rows.str.replace_all(_SPACED, separator, literal=True)
    quoted = not header.is_zeek and bool(rows.str.contains('"', literal=True).any())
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
    rejected = [
        Rejection(
            row,
            "bad_row",
            "a quote is out of place" if stray[row] else f"{cells[row]} cells, not {width}",
            lines[row],
        )
        for row in (~whole | stray).arg_true()
    ]
    kept = (whole & ~stray).arg_true()
    raw = _cells(rows.gather(kept) if rejected else rows, header, quoted).hstack([kept.alias("\0row")])
    batch = normalise(raw, header.layout, times, lambda row: lines[row], comma=separator != ",")
    batch.rejected = sorted(batch.rejected + rejected, key=lambda rejection: rejection.row)
    return batch


def _cells(rows: pl.Series, header: Header, quoted: bool) -> pl.DataFrame:
    assert header.layout is not None
    wanted: Sequence[int] = sorted(
        {header.names.index(c.written) for c in header.layout.fields + header.layout.own}
    )
    numbered = header.separator.join(f"c{at}" for at in range(len(header.names)))
    text = pl.concat([pl.Series([numbered]), rows]).str.join("\n").cast(pl.Binary).item()
    table = pl.read_csv(
        text,
        separator=header.separator,
        quote_char='"' if quoted else None,
        columns=[f"c{at}" for at in wanted],
        infer_schema=False,
        null_values="-",
        truncate_ragged_lines=True,
    )
    return table.rename({f"c{at}": header.names[at] for at in wanted}).rechunk()
