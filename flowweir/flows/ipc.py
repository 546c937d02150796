"""Tables as Arrow IPC streams, each small enough for one Kafka message."""

from collections.abc import Iterator
from struct import error as OutOfBounds
from struct import unpack_from

import polars as pl

MAX_MESSAGE_BYTES = 900_000  # Brokers refuse over 1 MB by default.
MAX_EXPANSION = 100  # Of text, over the size of its message.
START = b"\xff\xff\xff\xff"  # Of every Arrow message. No UTF-8 text holds this byte.
FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_DICTIONARY, _RECORDS = 2, 3


class BadBatch(ValueError):
    pass


def is_batch(value: bytes) -> bool:
    return value.startswith(START)


def write(table: pl.DataFrame) -> bytes:
    """Plain strings, since the views of a slice would bring all of their table's text along."""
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
        may_expand = _check_sizes(value)
        table = pl.read_ipc_stream(value)
    except OutOfBounds:
        raise BadBatch("it is cut short or damaged") from None
    except (*FAULTS, OSError) as error:
        raise BadBatch(str(error).partition("\n")[0]) from error
    if may_expand and sum(map(_text_bytes, table)) > MAX_EXPANSION * len(value):
        raise BadBatch(f"its text is over {MAX_EXPANSION} times its size")
    return table


def _text_bytes(column: pl.Series) -> int:
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return int(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum()) if is_text else 0


def _check_sizes(value: bytes) -> bool:
    """Polars allocates whatever a stream declares, and the process ends if it cannot.

    Returns whether it has views or a long dictionary, which can repeat one text in every row.
    """
    at = rows = 0
    may_expand = False
    while at < len(value) and (size := unpack_from("<I", value, at + 4)[0]):
        message = _target(value, at + 8)
        kind, body = _number(value, message, 1, "<B"), _number(value, message, 3, "<Q")
        if (at := at + 8 + size + body) > len(value):
            raise OutOfBounds
        if kind not in (_DICTIONARY, _RECORDS):
            continue
        records = _child(value, message, 2)
        records = _child(value, records, 1) if kind == _DICTIONARY else records
        if _field(value, records, 3):
            raise BadBatch("its buffers are compressed; leave compression to the Kafka client")
        lengths, buffers = (_pairs(value, _child(value, records, field)) for field in (1, 2))
        rows += max((_number(value, records, 0, "<Q"), *lengths[::2]))
        if rows > len(value):
            raise BadBatch("it declares more rows than it has bytes")
        if sum(buffers[1::2]) > body:
            raise OutOfBounds
        has_views = _field(value, records, 4) and unpack_from("<I", value, _child(value, records, 4))[0]
        may_expand |= bool(has_views) or (
            kind == _DICTIONARY and max(buffers[1::2], default=0) > MAX_EXPANSION
        )
    return may_expand


def _target(value: bytes, at: int) -> int:
    """Arrow's headers are FlatBuffers, in which an offset counts from its own place."""
    return at + int(unpack_from("<I", value, at)[0])


def _field(value: bytes, table: int, index: int) -> int:
    """Where a table's field is, or 0 if it has none."""
    fields = table - unpack_from("<i", value, table)[0]
    if 4 + 2 * index >= unpack_from("<H", value, fields)[0]:
        return 0
    offset: int = unpack_from("<H", value, fields + 4 + 2 * index)[0]
    return offset and table + offset


def _number(value: bytes, table: int, index: int, code: str) -> int:
    return (at := _field(value, table, index)) and int(unpack_from(code, value, at)[0])


def _child(value: bytes, table: int, index: int) -> int:
    if not (at := _field(value, table, index)):
        raise OutOfBounds
    return _target(value, at)


def _pairs(value: bytes, vector: int) -> tuple[int, ...]:
    return unpack_from(f"<{2 * unpack_from('<I', value, vector)[0]}Q", value, vector + 4)
