"""Recognise a format from column names, and plan which columns to read."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from flowweir.errors import FlowweirError
from flowweir.flows.format import Format, Kind, folded, snake
from flowweir.flows.formats import FORMATS
from flowweir.flows.formats.mapped import mapped_format
from flowweir.flows.mapping import Mapping

MAX_COLUMNS = 2000


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    # A format's own columns to carry along: the ones a bundle needs, or all there are.
    own: tuple[str, ...] | Literal["all"] = ()
    timezone: str = "UTC"
    mappings: tuple[tuple[str, Mapping], ...] = ()

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in self._known:
            raise FlowweirError(f"unknown format {self.format!r}; the formats are {', '.join(self._known)}")

    @property
    def _known(self) -> dict[str, Format]:
        """A user's own come first, and replace a built-in one of the same name."""
        mapped = {name: mapped_format(name, mapping) for name, mapping in self.mappings}
        return mapped | {name: format for name, format in FORMATS.items() if name not in mapped}

    @property
    def formats(self) -> list[Format]:
        return [self._known[self.format]] if self.format else list(self._known.values())

    @property
    def tried(self) -> str:
        return ", ".join(format.name for format in self.formats)


@dataclass(frozen=True)
class Column:
    name: str
    written: str
    kind: Kind


@dataclass(frozen=True)
class Layout:
    """A format as one source spells it."""

    format: Format
    fields: tuple[Column, ...]
    own: tuple[Column, ...]
    lacking: tuple[str, ...]
    wrapper: str = ""  # The path of the JSON object that holds the record, as in {"conn": {...}}.

    @property
    def refusal(self) -> str:
        more = f" and {len(self.lacking) - 8} more" if len(self.lacking) > 8 else ""
        return (
            f"the model needs {', '.join(self.lacking[:8])}{more}, "
            f"which these {self.format.name} records lack"
        )

    def require_columns(self, name: str) -> None:
        """For a table, whose rows all have the same columns."""
        if self.lacking:
            raise FlowweirError(f"{name}: {self.refusal}")
        absent = self.format.fields.keys() - {column.name for column in self.fields}
        if self.format.is_mapped and absent:
            key = min(absent)
            column = self.format.fields[key].spellings[0]
            raise FlowweirError(
                f"{name} has no column {column!r}, which formats.{self.format.name}.{key} names"
            )


@lru_cache(maxsize=1024)
def recognise(names: tuple[str, ...], options: ReadOptions) -> Layout | Literal["skip"] | None:
    """The layout that has these columns, "skip" for a sensor's other records, or None."""
    if len(names) > MAX_COLUMNS:
        return None
    for format in options.formats:
        if (found := format.locate(names)) is not None:
            fields = tuple(Column(name, found[name], format.fields[name].kind) for name in found)
            own = _own_columns(format, names) if options.own else {}
            wanted = tuple(own) if options.own == "all" else options.own
            return Layout(
                format,
                fields,
                tuple(own[name] for name in wanted if name in own),
                tuple(name for name in wanted if name not in own),
            )
    return "skip" if any(format.skips(names) for format in options.formats) else None


def _own_columns(format: Format, names: tuple[str, ...]) -> dict[str, Column]:
    owners = {other.namespace: other for other in FORMATS.values() if other.namespace}
    own: dict[str, Column] = {}
    for written in names:
        # Native records carry other formats' columns under their full names.
        namespace, _, bare = (format.namespace, "", written) if format.namespace else written.partition(".")
        owner = owners.get(namespace)
        if owner and snake(bare) and folded(bare) not in owner.not_own:
            name = f"{namespace}.{snake(bare)}"
            own.setdefault(name, Column(name, written, "text" if snake(bare) in owner.own_text else "number"))
    return own
