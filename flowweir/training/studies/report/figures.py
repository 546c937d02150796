"""Two kinds of plot, each a grid of panels drawn from a long table."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.figure import Figure

from flowweir.errors import printable

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#222222", "#d55e00", "#999999")
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}

Draw = Callable[[Any, pl.DataFrame], None]


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    frame: pl.DataFrame
    panels: Sequence[str]  # One panel for each combination of these columns.
    draw: Draw
    across: int = 2
    height: float = 3.0

    def render(self) -> dict[str, bytes]:
        """The picture by its file's suffix."""
        groups = self.frame.partition_by(self.panels, as_dict=True, maintain_order=True)
        across = min(self.across, len(groups))
        down = math.ceil(len(groups) / across)
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure((max(7, min(12, 5.5 * across)), 0.6 + self.height * down), layout="constrained")
            figure.suptitle(self.title, fontweight="bold")
            legend: dict[str, Any] = {}
            for at, (key, part) in enumerate(groups.items(), 1):
                axes = figure.add_subplot(down, across, at)
                axes.set_title(_label(", ".join(map(str, key)), 70), fontsize=10)
                self.draw(axes, part)
                handles, labels = axes.get_legend_handles_labels()
                legend |= dict(zip(labels, handles, strict=True))
            if legend:
                figure.legend(legend.values(), legend, loc="outside lower center", ncols=6, frameon=False)
            return {"png": _saved(figure, "png", {}), "pdf": _saved(figure, "pdf", {"CreationDate": None})}


def bars(category: str, series: str, value: str, axis: str, is_rate: bool = True) -> Draw:
    def draw(axes: Any, part: pl.DataFrame) -> None:
        categories, kinds = _values(part, category), _values(part, series)
        width = 0.8 / len(kinds)
        for at, kind in enumerate(kinds):
            rows = part.filter(pl.col(series) == kind).drop_nulls(value)
            places = [categories.index(name) - 0.4 + (at + 0.5) * width for name in rows.get_column(category)]
            colour = _COLOURS[at % len(_COLOURS)]
            axes.bar(places, rows.get_column(value).to_list(), width, label=_label(kind), color=colour)
        axes.set_xticks(range(len(categories)), [_label(name, 14) for name in categories])
        axes.set(ylabel=axis, ylim=(0, 1 if is_rate else None), axisbelow=True)
        axes.grid(axis="y", color="#e5e5e5")

    return draw


def heatmap(row: str, column: str, value: str) -> Draw:
    """Of values from 0 to 1."""

    def draw(axes: Any, part: pl.DataFrame) -> None:
        rows, columns = _values(part, row), _values(part, column)
        cells = np.full((len(rows), len(columns)), np.nan)
        for down, across, number in part.select(row, column, value).drop_nulls().iter_rows():
            y, x = rows.index(down), columns.index(across)
            cells[y, x] = number
            axes.text(
                x, y, f"{number:.2f}", ha="center", va="center", color="white" if number > 0.55 else "black"
            )
        axes.imshow(cells, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(columns)), [_label(name.replace("_", " "), 11) for name in columns])
        axes.set_yticks(range(len(rows)), [_label(name, 40) for name in rows])
        axes.set(xlabel=column, ylabel=row)

    return draw


def _values(part: pl.DataFrame, name: str) -> list[str]:
    return part.get_column(name).unique(maintain_order=True).to_list()


def _label(text: str, width: int = 30) -> str:
    return textwrap.fill(printable(text), width, max_lines=3)


def _saved(figure: Figure, kind: str, metadata: dict[str, Any]) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, dpi=110, metadata=metadata)
    return picture.getvalue()
