"""Time stamps as sensors and spreadsheets write them."""

import re

import numpy as np
import polars as pl

from flowweir.flows.table import SECOND, TIME

LAST_TIME = 253_402_214_400 * SECOND  # The last day of year 9999, where RFC 3339 ends.
_HOUR = 3600 * SECOND
_FEW = 500

_ZONED = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f %#z")
_MERIDIEM = ("%I:%M:%S%.f %p", "%I:%M %p")
_PLAIN = ("%H:%M:%S%.f", "%H:%M")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y")
_LOCAL = (
    *(f"{date} {clock}" for clock in _PLAIN + _MERIDIEM for date in _DATES),
    *(f"%Y-%m-%dT{clock}" for clock in _PLAIN),
)
SERIAL_DATE = r"^[1-9]\d{4}([.,]\d+)?$"
_NUMERIC_DATE = r"^\d{1,2}[/-]\d{1,2}[/-]\d{2,4}\b"


def from_epoch(values: pl.Series) -> pl.Series:
    """Epoch seconds, or milli-, micro- or nanoseconds: their ranges do not overlap before year 5000."""
    raw = values.to_numpy()
    scale: float | np.ndarray = 1e6
    if (raw >= 1e11).any():
        scale = np.select([raw < 1e11, raw < 1e14, raw < 1e17], [1e6, 1e3, 1.0], 1e-3)
    with np.errstate(over="ignore"):
        microseconds = np.round(raw * scale)
    microseconds[(microseconds < 0) | (microseconds > LAST_TIME)] = np.nan
    return pl.Series(values.name, microseconds).cast(pl.Int64, strict=False).cast(TIME)


def why_unreadable(value: str, day_first: bool) -> str:
    if re.match(SERIAL_DATE, value):
        return "looks like a spreadsheet's count of days; save dates as ISO 8601"
    if not pl.Series([value]).str.contains(_NUMERIC_DATE).item():
        return "is not a time; use epoch seconds or ISO 8601"
    if day_first:
        return "is not day/month/year with a four-digit year, as this format writes dates; use ISO 8601"
    return "is ambiguous (day or month first); write dates year first, as in ISO 8601"


def parse_with(values: pl.Series, pattern: str) -> pl.Series:
    zone = "UTC" if re.search("%[:#]*z|%s|%[+]", pattern) else None
    return values.str.to_datetime(pattern, time_unit="us", time_zone=zone, strict=False, cache=False)


class TimeReader:
    """Parses one source's time stamps. `in_order` lets earlier rows settle a 12-hour clock."""

    def __init__(self, timezone: str = "UTC", in_order: bool = True) -> None:
        self._timezone = timezone
        self._in_order = in_order
        self._previous: int | None = None
        self._has_24_hours = False

    def localise(self, naive: pl.Series) -> pl.Series:
        local = naive.dt.cast_time_unit("us").dt.replace_time_zone(
            self._timezone, ambiguous="earliest", non_existent="null"
        )
        return local.dt.convert_time_zone("UTC")

    def parse(self, values: pl.Series, day_first: bool) -> pl.Series:
        """Times in UTC, with null where no spelling fits."""
        times = from_epoch(values.cast(pl.Float64, strict=False))
        unread = (times.is_null() & values.is_not_null()).arg_true()
        day_first_patterns = [f"%d/%m/%Y {clock}" for clock in _PLAIN + _MERIDIEM] if day_first else []
        patterns = [*day_first_patterns, *_ZONED, *_LOCAL]
        if len(unread) > _FEW:
            # A pattern that fails costs as much as one that fits, so try first what fits the first row.
            first = values.gather(unread.head(1))
            fitting = next((pattern for pattern in patterns if parse_with(first, pattern).count()), None)
            patterns.sort(key=lambda pattern: pattern != fitting)
        for pattern in patterns:
            if unread.is_empty():
                break
            found = self.parse_as(values.gather(unread), pattern, pattern.startswith("%d/%m/%Y %H"))
            if found.null_count() == len(values):
                continue
            times = found if len(unread) == len(values) else times.scatter(unread, found)
            unread = unread.filter(found.is_null())
        return times.alias(values.name)

    def parse_as(self, values: pl.Series, pattern: str, may_lack_meridiem: bool = False) -> pl.Series:
        found = parse_with(values, pattern)
        if found.null_count() == len(found):
            return found.cast(TIME)
        # A two-digit year parses as the first century; leave it unread.
        found = found.set(found.dt.year() < 1000, None)
        if may_lack_meridiem:
            found = self._settle_meridiem(found)
        return found if found.dtype == TIME else self.localise(found)

    def _settle_meridiem(self, naive: pl.Series) -> pl.Series:
        """Read hours without AM or PM as 08:00 to 19:59, unless the other half continues the row before."""
        known = naive.is_not_null().arg_true()
        written = naive.gather(known).to_physical().to_numpy()
        if not len(written):
            return naive
        hours = written // _HOUR
        self._has_24_hours |= self._in_order and bool(((hours % 24 == 0) | (hours % 24 > 12)).any())
        if self._has_24_hours:
            return naive
        starts = np.flatnonzero(np.diff(hours, prepend=hours[0] - 1))
        runs = hours[starts].tolist()
        # With no row before it, the first hour is whichever half of the day leaves fewer breaks.
        openings = _halves(runs[0]) if self._previous is None else (self._previous,)
        readings = [_follow(runs, opening if self._in_order else None) for opening in openings]
        reading = min(readings, key=lambda read: np.count_nonzero(np.abs(np.diff(read)) > 1))
        self._previous = reading[-1]
        shifts = (np.array(reading) - runs) * _HOUR
        settled = written + np.repeat(shifts, np.diff(starts, append=len(hours)))
        return naive.scatter(known, pl.Series(settled).cast(naive.dtype))


def _halves(hour: int) -> tuple[int, int]:
    """The usual reading of an hour on a 12-hour clock, and the other one."""
    usual = hour + 12 if 1 <= hour % 24 < 8 else hour
    return usual, usual - 12 if usual % 24 >= 12 else usual + 12


def _follow(hours: list[int], previous: int | None) -> list[int]:
    reading = []
    for hour in hours:
        usual, other = _halves(hour)
        reading.append(other if previous is not None and abs(other - previous) <= 1 else usual)
        previous = None if previous is None else reading[-1]
    return reading
