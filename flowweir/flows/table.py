"""The flow table: seconds, UTC and IP-layer bytes, whatever the sensor wrote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import polars as pl

SECOND = 1_000_000  # Times held as integers are microseconds since 1970.
TIME = pl.Datetime("us", "UTC")
STATE = pl.Enum(["established", "refused", "unanswered", "other"])

SCHEMA = pl.Schema(
    {
        "flow_id": pl.String(),
        "start": TIME,
        "end": TIME,
        "duration": pl.Float64(),
        "src_ip": pl.String(),
        "src_port": pl.UInt16(),
        "dst_ip": pl.String(),
        "dst_port": pl.UInt16(),
        "proto": pl.UInt8(),
        "bytes_fwd": pl.Int64(),
        "bytes_bwd": pl.Int64(),
        "packets_fwd": pl.Int64(),
        "packets_bwd": pl.Int64(),
        "state": STATE,
        "sampled": pl.Boolean(),
        "label": pl.Int8(),
        "family": pl.String(),
    }
)
# A table has these only when one of its rows does. A row with a `detector` is another sensor's alert.
OPTIONAL = pl.Schema(
    {"community_id": pl.String(), "detector": pl.String(), "signature": pl.String(), "priority": pl.Int8()}
)
# Only stitching sees these. `one_way` is true or null.
ONE_WAY = pl.Schema({"one_way": pl.Boolean(), "tcp_flags": pl.Int64()})
SENSOR_DETECTORS = ("suricata", "zeek")
COUNTS = ("bytes_fwd", "bytes_bwd", "packets_fwd", "packets_bwd")
REJECTION_REASONS = (
    *("empty", "too_long", "bad_json", "bad_batch", "bad_row", "unknown_format"),
    *("missing_column", "bad_number", "bad_time", "bad_address"),
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_QUOTED = 4096
_FEW_LINES = 1000
_WRITTEN_TIMES = pl.col(TIME).dt.replace_time_zone(None).dt.to_string("iso:strict") + "Z"


@dataclass(frozen=True, slots=True)
class Rejection:
    """A record that could not become a flow. `reason` is one of REJECTION_REASONS."""

    row: int
    reason: str
    detail: str
    record: str = ""

    def described(self) -> dict[str, str]:
        return {"reason": self.reason, "detail": self.detail, "record": self.record[:_MAX_QUOTED]}


@dataclass(slots=True)
class Batch:
    """What some records became. Each is a flow, rejected or skipped; `row` is its index among them."""

    flows: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"row": pl.UInt32, **SCHEMA}))
    rejected: list[Rejection] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)  # How many rows each format gave.

    def renumbered(self, rows: pl.Series) -> "Batch":
        """With each record's index in a larger run of records."""
        return replace(
            self,
            flows=self.flows.with_columns(row=rows.gather(self.flows.get_column("row"))),
            rejected=[replace(rejection, row=rows[rejection.row]) for rejection in self.rejected],
        )

    @staticmethod
    def join(parts: Sequence["Batch"]) -> "Batch":
        """Put parts of one run of records back in their order."""
        if len(parts) == 1:
            return parts[0]
        return Batch(
            concat([part.flows for part in parts]).sort("row"),
            sorted((r for part in parts for r in part.rejected), key=lambda r: r.row),
            sum((part.skipped for part in parts), Counter()),
            sum((part.formats for part in parts), Counter()),
        )


def concat(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack flow tables, which may carry different formats' own columns."""
    if len(tables) == 1:
        return tables[0]
    columns = tables[0].columns
    same = all(table.columns == columns for table in tables[1:])
    return pl.concat(tables, how="vertical" if same else "diagonal", rechunk=False)


def count_alerts(table: pl.DataFrame) -> int:
    return table.get_column("detector").count() if "detector" in table else 0


def own_columns(flows: pl.DataFrame) -> list[str]:
    """A format's own columns are named `format.column`."""
    return [name for name in flows.columns if "." in name]


def json_lines(table: pl.DataFrame) -> str:
    """A table without nested objects as JSON lines, with its times in RFC 3339."""
    table = table.with_columns(_WRITTEN_TIMES)
    if not 0 < table.height < _FEW_LINES:
        return table.write_ndjson()
    # That writer takes up to a millisecond to start. A bare quote cannot be part of a value.
    opening = f'{{"{table.columns[0]}":'
    return table.write_json()[1:-1].replace("," + opening, "\n" + opening) + "\n"


def rfc3339(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, SECOND)
    return f"{_whole_seconds(seconds)}.{fraction:06}Z"


@lru_cache(maxsize=4096)
def _whole_seconds(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat()[:-6]
