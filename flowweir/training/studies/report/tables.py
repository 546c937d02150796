"""One table as CSV, Markdown and LaTeX. Text from data stays text in each."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from flowweir.errors import printable

CI, PAPER = " ci95", " paper"
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # They would extend the `\\` before a row.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\u00b1": r"$\pm$"},
}


@dataclass(frozen=True)
class Table:
    """Columns `X ci95` and `X paper` are shown inside column `X`."""

    name: str
    title: str
    note: str
    frame: pl.DataFrame

    @property
    def headings(self) -> list[str]:
        columns = self.frame.columns
        return [
            c for c in columns if not any(c == f"{other}{end}" for other in columns for end in (CI, PAPER))
        ]

    @property
    def is_number(self) -> list[bool]:
        return [self.frame.schema[name].is_numeric() for name in self.headings]

    def cells(self) -> list[list[str]]:
        headings = self.headings
        return [[_cell(row, name) for name in headings] for row in self.frame.iter_rows(named=True)]

    def markdown(self) -> str:
        headings, *rows = ([_markdown(cell) for cell in row] for row in (self.headings, *self.cells()))
        rule = ["---:" if is_number else "---" for is_number in self.is_number]
        lines = "".join(f"| {' | '.join(row)} |\n" for row in (headings, rule, *rows))
        return f"## {_markdown(self.title)}\n\n{_markdown(self.note)}\n\n{lines}"

    def latex(self) -> str:
        headings, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.headings, *self.cells()))
        columns = "".join("r" if is_number else "l" for is_number in self.is_number)
        return "\n".join(
            [
                "% Needs the booktabs and longtable packages.",
                rf"\begin{{longtable}}{{{columns}}}",
                rf"\caption{{{_latex(self.title)}. {_latex(self.note)}}}\label{{tab:{self.name}}} \\",
                *(r"\toprule", headings, r"\midrule", r"\endhead", *rows, r"\bottomrule"),
                "\\end{longtable}\n",
            ]
        )


def csv_text(frame: pl.DataFrame) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe stops that."""
    return frame.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")).write_csv()


def _cell(row: dict[str, Any], name: str) -> str:
    text = _shown(row[name])
    if (interval := row.get(name + CI)) is not None:
        text += f" \u00b1 {_shown(interval)}"
    if (published := row.get(name + PAPER)) is not None:
        text += f" (paper {_shown(published)})"
    return text


def _shown(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return (
            f"{value:.2e}" if abs(value) >= 1e4 else f"{value:.1f}" if abs(value) >= 100 else f"{value:.4f}"
        )
    return _one_line(str(value))


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))
