"""A message on the scored topic: all that a stretch of one input partition became.

It is a mark, a version, two lengths and a checksum; then the tags as JSON, the records that are not flows as
JSON, and the flows as an Arrow stream. Checking the flows' values again would cost what decoding did, so the
checksum stands for that.
"""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeVar

import orjson
import polars as pl
from pydantic import BaseModel, Field, ValidationError

from flowweir.config import Config
from flowweir.daemon.intake import DeadLetter
from flowweir.daemon.source import Read
from flowweir.errors import FlowweirError
from flowweir.flows import ipc
from flowweir.flows.table import ONE_WAY, OPTIONAL, REJECTION_REASONS, SCHEMA

FORMAT_VERSION = 1
_MARK = b"\xffflowweir scored"
_HEAD = struct.Struct(f"<{len(_MARK)}sHIII")
_REQUIRED = {**SCHEMA, "offset": pl.Int64(), "line": pl.UInt32(), "score": pl.Float64()}
_KNOWN = {**_REQUIRED, **OPTIONAL, **ONE_WAY, "partition": pl.Int64()}

_Count = Annotated[int, Field(ge=0, lt=1 << 62)]
_Part = TypeVar("_Part", bound=BaseModel)
Place = tuple[_Count, _Count]  # A record's offset, and its line within the message.
Stamp = tuple[_Count, float]  # A message's offset and time stamp.


class Feed(NamedTuple):
    """Whose batches these are."""

    topic: str
    group: str

    @staticmethod
    def of(config: Config) -> "Feed":
        return Feed(config.topic or "", config.group)


class Tags(BaseModel):
    feed: Feed
    partition: _Count
    first: Place
    after: Place
    bundle: str = Field(max_length=64)
    # The first message of the scorer's step. A batch without one only reports how far its scorer is.
    stamp: Stamp | None = None


class _Letter(BaseModel):
    topic: str
    partition: _Count
    offset: _Count
    line: _Count
    reason: str = Field(pattern=f"^({'|'.join(REJECTION_REASONS)})$")
    detail: str
    record: str


class _Others(BaseModel):
    dead_letters: list[_Letter] = []
    # By reason, the records' offsets and their lines.
    skipped: dict[Annotated[str, Field(pattern=r"^[a-z_]{1,40}$")], tuple[list[_Count], list[_Count]]] = {}


@dataclass
class Contents:
    flows: pl.DataFrame | None
    dead_letters: list[DeadLetter]
    skipped: dict[str, tuple[list[int], list[int]]]


def pack(
    tags: Tags,
    flows: bytes = b"",
    dead_letters: Sequence[DeadLetter] = (),
    skipped: dict[str, Any] | None = None,
) -> bytes:
    head, others = tags.model_dump_json().encode(), b""
    if dead_letters or skipped:
        others = orjson.dumps({"dead_letters": dead_letters, "skipped": skipped or {}})
    checksum = zlib.crc32(flows, zlib.crc32(head + others))
    return b"".join(
        [_HEAD.pack(_MARK, FORMAT_VERSION, len(head), len(others), checksum), head, others, flows]
    )


def tags_of(value: bytes) -> Tags:
    """Raises BadBatch, as `contents_of` does."""
    tags = _parsed(Tags, value[_HEAD.size : _bounds(value)[0]])
    if tags.after < tags.first:
        raise ipc.BadBatch("it ends before it begins")
    return tags


def contents_of(value: bytes) -> Contents:
    others_at, flows_at = _bounds(value)
    if zlib.crc32(memoryview(value)[_HEAD.size :]) != _HEAD.unpack_from(value)[-1]:
        raise ipc.BadBatch("it is damaged: its checksum is wrong")
    others = _parsed(_Others, value[others_at:flows_at] or b"{}")
    flows = _checked(ipc.read(value[flows_at:])) if flows_at < len(value) else None
    return Contents(flows, [letter.model_dump() for letter in others.dead_letters], others.skipped)


def refuse_as_input(topic: str, read: Read) -> None:
    """For a topic's first read only: later, one stray batch must not be able to stop the work."""
    if read.values and read.values[0].startswith(_MARK):
        raise FlowweirError(
            f"{topic} holds scorers' batches; give --topic the topic of flow records, and this one as "
            "scored_topic to --role correlate"
        )


def _bounds(value: bytes) -> tuple[int, int]:
    if not value.startswith(_MARK) or len(value) < _HEAD.size:
        raise ipc.BadBatch("it is not a scorer's batch")
    _, version, tags, others, _ = _HEAD.unpack_from(value)
    if version != FORMAT_VERSION:
        raise ipc.BadBatch(f"it is in format {version}; run one version of flowweir in every role")
    if _HEAD.size + tags + others > len(value):
        raise ipc.BadBatch("it is cut short")
    return _HEAD.size + tags, _HEAD.size + tags + others


def _parsed(kind: type[_Part], text: bytes) -> _Part:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ipc.BadBatch(f"it is damaged at {fault['loc']}: {fault['msg']}"[:200]) from None


def _checked(flows: pl.DataFrame) -> pl.DataFrame:
    types = dict(zip(flows.columns, flows.dtypes, strict=True))
    if lacking := _REQUIRED.keys() - types.keys():
        raise ipc.BadBatch(f"its flows lack {min(lacking)}")
    if "one_way" in types and "partition" not in types:
        raise ipc.BadBatch("its one-way records lack their partition")
    for name, kind in types.items():
        if kind != _KNOWN.get(name) and not ("." in name and kind in (pl.Float64, pl.String)):
            raise ipc.BadBatch(f"its flows have a column {name[:80]} of {kind}"[:200])
    return flows
