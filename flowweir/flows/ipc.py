"""Tables as Arrow IPC streams, each small enough for one Kafka message."""

import io
from collections.abc import Iterator

import polars as pl

MAX_MESSAGE_BYTES = 900_000  # Brokers refuse over 1 MB by default.
_CONTINUATION = b"\xff\xff\xff\xff"  # No UTF-8 text starts like this.


class BadBatch(ValueError):
    pass


def is_batch(value: bytes) -> bool:
    return value.startswith(_CONTINUATION)


def write(table: pl.DataFrame) -> bytes:
    return table.rechunk().write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def pieces(table: pl.DataFrame) -> Iterator[bytes]:
    """The rows in order, in as many messages as they need."""
    value = write(table)
    if len(value) <= MAX_MESSAGE_BYTES or table.height <= 1:
        yield value
        return
    parts = len(value) // MAX_MESSAGE_BYTES + 1
    for part in table.iter_slices(-(-table.height // parts)):
        yield from pieces(part)


def read(value: bytes) -> pl.DataFrame:
    try:
        return pl.read_ipc_stream(io.BytesIO(value))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise BadBatch(str(error).splitlines()[0]) from error
