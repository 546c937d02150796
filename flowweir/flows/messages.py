"""Kafka message values: one JSON record each, or many lines of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import contains

import numpy as np
import numpy.typing as npt
import orjson

from flowweir.flows import json_records
from flowweir.flows.layout import ReadOptions
from flowweir.flows.table import Batch
from flowweir.flows.times import TimeReader


@dataclass(frozen=True)
class Decoded:
    """A batch, and for each of its records the message and the line within it."""

    batch: Batch
    message: npt.NDArray[np.int64]
    line: npt.NDArray[np.int64]


def decode_messages(values: Sequence[bytes | None], options: ReadOptions) -> Decoded:
    lines: list[bytes] = values if all(values) else [value or b"" for value in values]  # type: ignore[assignment]
    message = np.arange(len(lines))
    line = np.zeros_like(message)
    if any(map(contains, lines, repeat(ord("\n")))):
        split = [_records(value) for value in lines]
        counts = np.fromiter(map(len, split), np.int64, len(split))
        message = np.repeat(message, counts)
        line = np.arange(len(message)) - np.repeat(np.cumsum(counts) - counts, counts)
        lines = [record for records in split for record in records]
    # No reader state outlives a message, or a record's meaning would depend on its batch.
    return Decoded(
        json_records.decode(lines, options, TimeReader(options.timezone, in_order=False)), message, line
    )


def _records(value: bytes) -> list[bytes]:
    if value.startswith((b"{\n", b"{\r\n")):
        try:
            return [orjson.dumps(orjson.loads(value))]
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            pass
    return list(filter(bytes.strip, value.split(b"\n"))) or [b""]
