"""What a format module declares, and how a set of column names is matched against it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import polars as pl

from flowweir.flows.table import COUNTS

Kind = Literal["number", "whole", "text", "time", "ready"]  # A ready column has the flow table's own type.
NESTING = "\x1f"  # Joins the keys of nested JSON objects, since a key may itself hold a dot.


@dataclass(frozen=True)
class Field:
    """An input column. The first spelling is the usual one; case and punctuation never matter."""

    kind: Kind
    spellings: tuple[str, ...]


def number(*spellings: str) -> Field:
    return Field("number", spellings)


def whole(*spellings: str) -> Field:
    """A port or a count, in which 1.390 can only mean 1390."""
    return Field("whole", spellings)


def text(*spellings: str) -> Field:
    return Field("text", spellings)


def time(*spellings: str) -> Field:
    return Field("time", spellings)


def snake(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


@lru_cache(maxsize=8192)
def folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@dataclass(frozen=True, eq=False)
class Format:
    """One sensor or data set.

    `columns` gives flow-table columns as expressions over `fields`, which arrive parsed, or null when the
    source lacks them. Columns left out are null. Range checks happen afterwards, once, for all formats.
    """

    name: str
    fields: Mapping[str, Field]
    columns: Mapping[str, pl.Expr]
    units: str = ""  # What the source counts in, as `check` reports it.
    required: tuple[str, ...] = ()
    any_of: tuple[str, ...] = ()
    # A further test on the column names as written, for formats that share a signature.
    accepts: Callable[[Sequence[str]], bool] = lambda names: True
    # Recognises the same sensor's records that are not flows.
    skips: Callable[[Sequence[str]], bool] = lambda names: False
    # The same, for records that differ from flows only in their values.
    not_a_flow: pl.Expr | None = None
    # Values that several columns share. They are computed first, in order, and hide a field of the same name.
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)
    # A dot in a field's usual spelling stands for a nested JSON object.
    nested: bool = False
    # How the lines start that the tool prints under its rows, as a regular expression.
    trailer: str | None = None
    # Columns that give a file away as this tool's, though they are not enough to make a flow.
    hints: tuple[str, ...] = ()
    # A user named every field, so a table that lacks one has a misspelt mapping.
    is_mapped: bool = False
    time_format: str | None = None
    # Column names for files that are published without a header, given their first row.
    headerless: Callable[[Sequence[str]], Sequence[str] | None] = lambda cells: None
    # Dates such as 04/07/2017 are day first, on a 12-hour clock that may lack AM and PM.
    day_first: bool = False
    # The tool writes dates, so a small number is a spreadsheet's count of days and not a time in 1970.
    writes_dates: bool = False
    # The prefix of the format's own columns, if a bundle may use them.
    namespace: str | None = None
    not_own: frozenset[str] = field(default_factory=frozenset)
    own_text: frozenset[str] = field(default_factory=frozenset)

    @cached_property
    def whole_fields(self) -> frozenset[str]:
        """Those declared so, and those that become a port or a count without another field's help."""
        counted = [self.columns[name] for name in ("src_port", "dst_port", *COUNTS) if name in self.columns]
        alone = {names[0] for column in counted if len(set(names := column.meta.root_names())) == 1}
        return frozenset(alone | {name for name, spec in self.fields.items() if spec.kind == "whole"})

    def present(self, names: Sequence[str]) -> dict[str, str]:
        """Map each field that is present to its column."""
        written = {folded(name): name for name in reversed(names)}
        found = {}
        for name, spec in self.fields.items():
            for spelling in spec.spellings:
                if folded(spelling) in written:
                    # A shipper's `@timestamp` must not hide the sensor's `timestamp`.
                    found[name] = spelling if spelling in names else written[folded(spelling)]
                    break
        return found

    def locate(self, names: Sequence[str]) -> dict[str, str] | None:
        """The fields that are present, or None if the names are not this format's."""
        found = self.present(names)
        matches = all(name in found for name in self.required) and (
            not self.any_of or any(name in found for name in self.any_of)
        )
        return found if matches and self.accepts(names) else None
