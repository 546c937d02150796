"""Many byte strings in one, since a Python object for each record costs more than a copy of its bytes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl


class Packed(Sequence[bytes]):
    """`text` is the values with a line break between each two."""

    def __init__(self, text: bytes, lengths: npt.NDArray[np.int64]) -> None:
        self.text, self.lengths = text, lengths

    @staticmethod
    def of(values: Sequence[bytes | None]) -> "Packed":
        """None becomes empty."""
        if isinstance(values, Packed):
            return values
        present: Any = values if all(values) else [value or b"" for value in values]
        return Packed(b"\n".join(present), np.fromiter(map(len, present), np.int64, len(present)))

    @staticmethod
    def of_texts(texts: pl.Series) -> "Packed":
        return Packed(
            texts.str.join("\n").cast(pl.Binary).item(), texts.str.len_bytes().cast(pl.Int64).to_numpy()
        )

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        """Each part holds at least one value."""
        return Packed(
            b"\n".join([part.text for part in parts]), np.concatenate([part.lengths for part in parts])
        )

    @cached_property
    def _starts(self) -> npt.NDArray[np.int64]:
        return np.cumsum(self.lengths + 1) - self.lengths - 1

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[bytes]:
        yield from self[:]

    def __getitem__(self, at: Any) -> Any:
        """A slice, or an array of places, gives a list."""
        starts, ends = self._starts[at], self._starts[at] + self.lengths[at]
        if isinstance(starts, np.ndarray):
            return list(map(self.text.__getitem__, map(slice, starts.tolist(), ends.tolist())))
        return self.text[starts:ends]
