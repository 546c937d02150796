"""Numbers as sensors and spreadsheets write them."""

import polars as pl

from flowweir.flows.table import SECOND

_MARKS = "[ '\u2019\u00a0\u202f]"
# By the mark between the thousands: what a number looks like when that mark cannot be its decimal one.
_BY_COMMAS = r"^-?[1-9]\d{0,2}((,\d{2,3})+,\d{3}(\.\d+)?|,\d{3}\.\d+)$"
_BY_POINTS = r"^-?[1-9]\d{0,2}((\.\d{3}){2,}(,\d+)?|\.\d{3},\d+)$"
_ONE_GROUP = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def parse(written: pl.Series, is_whole: bool, comma: bool) -> pl.Series:
    """Null where a cell is unreadable or ambiguous. `comma` allows a decimal comma."""
    if written.dtype.is_numeric():
        return written.cast(pl.Float64)
    if isinstance(written.dtype, pl.Duration):
        return written.dt.total_microseconds() / SECOND
    text = written.cast(pl.String)
    is_whole &= comma  # Where a comma cannot be the decimal mark, a point always is.
    values = text.cast(pl.Int64 if is_whole else pl.Float64, strict=False).cast(pl.Float64)
    if values.null_count() == text.null_count():
        return values
    if is_whole:
        values = text.cast(pl.Float64, strict=False).set(text.str.contains(_ONE_GROUP), None)
        if values.null_count() == text.null_count():
            return values
    unread = (values.is_null() & text.is_not_null()).arg_true()
    odd = text.gather(unread).alias("cell").to_frame()
    return values.scatter(unread, odd.select(_unusual(is_whole, comma)).to_series())


def _unusual(is_whole: bool, comma: bool) -> pl.Expr:
    cell = pl.col("cell").str.strip_chars().str.replace_all(rf"(\d){_MARKS}(\d\d\d)", "$1$2")
    cell = cell.str.replace_all(rf"(\d){_MARKS}(\d\d\d)", "$1$2")
    one_group = cell.str.replace(",", "." if comma else "", literal=True)
    if is_whole:
        one_group = pl.when(~cell.str.ends_with("000")).then(cell.str.replace("[.,]", ""))
    plain = (
        pl.when(cell.str.contains(_ONE_GROUP))
        .then(one_group)
        .when(cell.str.contains(_BY_COMMAS))
        .then(cell.str.replace_all(",", "", literal=True))
        .when(cell.str.contains(_BY_POINTS))
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .otherwise(cell.str.replace(",", ".", literal=True) if comma else cell)
    )
    hexadecimal = cell.str.extract(r"^0[xX]([0-9a-fA-F]{1,15})$").str.to_integer(base=16)
    return plain.cast(pl.Float64, strict=False).fill_null(hexadecimal.cast(pl.Float64))


def why_unreadable(value: str) -> str:
    if pl.Series([value]).str.contains(_ONE_GROUP).item():
        return f"may be {value[:-4]} or {value[:-4]}000; save it without thousands separators or decimals"
    return "is not a number"
