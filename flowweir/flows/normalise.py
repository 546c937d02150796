"""From a source's columns to the flow table: parse, map, and check ranges, once for every format."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import polars as pl

from flowweir.flows import addresses, numbers
from flowweir.flows.format import Format, Kind
from flowweir.flows.layout import Column, Layout
from flowweir.flows.table import COUNTS, ONE_WAY, OPTIONAL, SCHEMA, SECOND, TIME, Batch, Rejection
from flowweir.flows.times import LAST_TIME, SERIAL_DATE, TimeReader, from_epoch, why_unreadable

_MISSING = ["", "-", "(empty)", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaN", "nan", "\\N"]
_DTYPES: dict[Kind, pl.DataType] = {
    "number": pl.Float64(),
    "whole": pl.Float64(),
    "text": pl.String(),
    "time": TIME,
}
_LONGEST_FLOW = 10 * 365 * 86400
_MAX_TEXT = 256
_SKIPPED = "not_a_flow"


def normalise(
    raw: pl.DataFrame, layout: Layout, times: TimeReader, quote: Callable[[int], str], comma: bool = False
) -> Batch:
    """`raw` has the source's columns and, last, each record's index. `comma` allows a decimal comma."""
    rows = raw.to_series(-1).alias("row")
    faults: dict[int, tuple[str, str]] = {}
    fields = {}
    for column in layout.fields:
        written = raw.get_column(column.written)
        if written.null_count() == len(written):
            continue
        fields[column.name] = values = _parse(written, column, times, layout.format, comma)
        if column.kind != "text" and values.null_count() > written.null_count():
            for at, value in _unread(
                written, values, column.kind == "time" and not layout.format.time_format
            ):
                reason, why = "bad_number", numbers.why_unreadable(value)
                if column.kind == "time":
                    reason, why = "bad_time", why_unreadable(value, layout.format.day_first)
                    why = f"does not fit {pattern}" if (pattern := layout.format.time_format) else why
                faults.setdefault(at, (reason, f"{column.written.strip()} {value!r} {why}"))

    *additions, mapped, checked = _plan(layout.format, tuple(fields))
    query = pl.DataFrame({"row": rows, **fields}).lazy()
    for columns in filter(None, additions):
        query = query.with_columns(columns)
    flows = (
        query.select("row", *mapped)
        .select("row", *checked)
        .collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())
    )
    for name in ("src_ip", "dst_ip"):
        written = flows.get_column(name)
        if (usual := addresses.canonical(written)) is not written:
            flows.replace_column(flows.get_column_index(name), usual)
            for at in (usual.is_null() & written.is_not_null()).arg_true():
                faults.setdefault(at, ("bad_address", f"{name} {written[at]!r} is not an IP address"))
    if layout.own:
        flows = flows.hstack([_own(raw.get_column(c.written), c, comma) for c in layout.own])
    skipped: Counter[str] = Counter()
    if layout.format.not_a_flow is not None:
        unwanted = flows.drop_in_place(_SKIPPED)
        faults = {at: fault for at, fault in faults.items() if not unwanted[at]}
        skipped += Counter({_SKIPPED: int(unwanted.sum())})
        flows = flows.filter(~unwanted) if skipped else flows
    rejected = [Rejection(rows[at], *faults[at], quote(rows[at])) for at in sorted(faults)]
    if rejected:
        flows = flows.filter(~pl.col("row").is_in([rejection.row for rejection in rejected]))
    for name in OPTIONAL:
        if name in flows and not flows.get_column(name).count():
            flows.drop_in_place(name)
    if "one_way" in flows and not flows.get_column("one_way").count():
        flows = flows.drop(ONE_WAY, strict=False)
    return Batch(flows, rejected, skipped, Counter({layout.format.name: flows.height}))


def _parse(written: pl.Series, column: Column, times: TimeReader, format: Format, comma: bool) -> pl.Series:
    if column.kind == "ready":
        return written
    if column.kind == "text":
        return _cleaned(written)
    if column.kind != "time":
        return numbers.parse(written, column.name in format.whole_fields, comma)
    if isinstance(written.dtype, pl.Datetime):
        return (
            written.dt.convert_time_zone("UTC").cast(TIME)
            if written.dtype.time_zone
            else times.localise(written)
        )
    if written.dtype.is_numeric() and not format.time_format:
        return from_epoch(written.cast(pl.Float64))
    text = _cleaned(written)
    if format.time_format:
        return times.parse_as(text, format.time_format)
    if format.writes_dates:
        text = text.set(text.str.contains(SERIAL_DATE), None)
    return times.parse(text.str.replace(r"^(\d+),(\d+)$", "$1.$2") if comma else text, format.day_first)


def _own(written: pl.Series, column: Column, comma: bool) -> pl.Series:
    if column.kind == "text":
        return _cleaned(written).alias(column.name)
    values = numbers.parse(written, False, comma).alias(column.name)
    return values.set(~values.is_finite(), None)


def _cleaned(written: pl.Series) -> pl.Series:
    text = written.cast(pl.String).str.strip_chars()
    missing = text.is_in(_MISSING)
    return text.set(missing, None) if missing.any() else text


def _unread(written: pl.Series, values: pl.Series, is_epoch: bool) -> list[tuple[int, str]]:
    """Cells that held something unreadable, as opposed to nothing or an impossible number."""
    at = (values.is_null() & written.is_not_null()).arg_true()
    text = _cleaned(written.gather(at))
    faulty = text.is_not_null()
    if is_epoch:
        faulty &= text.cast(pl.Float64, strict=False).is_null() | text.str.contains(SERIAL_DATE)
    return list(zip(at.filter(faulty), text.filter(faulty).str.head(80), strict=True))


def _within(value: pl.Expr, highest: float) -> pl.Expr:
    return pl.when(value.is_between(0, highest)).then(value)


@cache
def _plan(format: Format, present: tuple[str, ...]) -> tuple[list[pl.Expr], ...]:
    """The steps: add the fields that are absent, then each derived one, then map, then check."""

    def has_no_source(column: pl.Expr) -> bool:
        sources = column.meta.root_names()
        return bool(sources) and all(name in format.fields and name not in present for name in sources)

    schema = dict(SCHEMA)
    for name, dtype in {**OPTIONAL, **ONE_WAY}.items():
        if name in format.columns and (name in ONE_WAY or not has_no_source(format.columns[name])):
            schema[name] = dtype
    lacking = [
        pl.lit(None, SCHEMA[name] if field.kind == "ready" else _DTYPES[field.kind]).alias(name)
        for name, field in format.fields.items()
        if name not in present
    ]
    given = {name: format.columns.get(name, pl.lit(None, dtype)) for name, dtype in schema.items()}
    # Most sensors write no labels, and matching words against nulls still takes time.
    given |= {name: pl.lit(None, SCHEMA[name]) for name in ("label", "family") if has_no_source(given[name])}
    given["duration"] = _within(given["duration"], _LONGEST_FLOW)
    for name in ("start", "end"):
        given[name] = given[name].cast(pl.Int64, strict=False)

    start, end, duration = pl.col("start"), pl.col("end"), pl.col("duration")
    span = (duration * SECOND).round().cast(pl.Int64).fill_null(0)
    checked = {name: pl.col(name) for name in schema}
    if "end" in format.columns:
        checked["start"] = _within(start.fill_null(end - span), LAST_TIME)
        checked["end"] = _within(
            pl.when(end >= start.fill_null(0)).then(end).otherwise(start + span), LAST_TIME
        )
        checked["duration"] = duration.fill_null(_within((end - start) / SECOND, _LONGEST_FLOW))
    else:
        checked["start"], checked["end"] = _within(start, LAST_TIME), _within(start + span, LAST_TIME)
    for name in COUNTS:
        checked[name] = _within(pl.col(name), 1 << 62)
    for name in {"flow_id", "family", "signature", "community_id"} & set(schema):
        checked[name] = pl.col(name).str.head(_MAX_TEXT)
    if "priority" in schema:
        checked["priority"] = pl.col("priority").clip(1, 3)
    if format.not_a_flow is not None:
        schema[_SKIPPED] = pl.Boolean()
        given[_SKIPPED], checked[_SKIPPED] = format.not_a_flow.fill_null(False), pl.col(_SKIPPED)
    # A cast that is not strict turns a port or protocol outside its range into null.
    return (
        lacking,
        *([value.alias(name)] for name, value in format.derived.items()),
        [given[name].alias(name) for name in schema],
        [checked[name].cast(dtype, strict=False).alias(name) for name, dtype in schema.items()],
    )
