"""Parsing of dates and times. A value with a UTC offset is converted to UTC."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.io.cells.column import CONVENTIONS_BY_KIND, ParsedColumn, RawColumn
from costkit.text import clean_text

SECONDS_PER_DAY = 86_400

_DATE_ORDERS = CONVENTIONS_BY_KIND["date"]
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
# Each month by its full name and by its abbreviations of three and four letters.
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_WEEKDAY_PREFIX = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME_SUFFIX = re.compile(
    r"(?:t|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<meridiem>[ap])?(?(meridiem)\.?m\.?) ?(?:z|utc|gmt)?"
    r"(?:(?P<offset_sign>[+-])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?$"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_AMBIGUOUS_DATE = re.compile(rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}")
_UNAMBIGUOUS_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"{_DAY}[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
        rf"{_MONTH_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
        r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        r"(?P<month>\d\d)/(?P<year>(?:19|20)\d\d)",
        rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
    )
]
_QUARTER = re.compile(r"(?P<year>(?:19|20)\d\d)[- ]?q(?P<quarter>[1-4])")
_ISO_DATE_PREFIX = re.compile(r"(19|2\d)\d\d-\d\d-")
# YYYYMMDD, optionally followed by hhmm or hhmmss.
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(?:\.0)?")
_COMPACT_MONTH = re.compile(r"((?:19|20)\d\d)(\d\d)(?:\.0)?")
# Days since `_SPREADSHEET_EPOCH`. 2958465 is 9999-12-31, a common sentinel for "no end date".
_SERIAL_DATE = re.compile(r"(\d{5}|2958465)([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_UNIX_TIME = re.compile(r"(\d{9,10}|\d{12,13})(\.\d+)?")  # In seconds or milliseconds.
_UNIX_EPOCH = datetime(1970, 1, 1)
_MAX_UNIX_SECONDS = 1e11  # Larger values are milliseconds.
_SOLAR_HIJRI_YEARS = range(1300, 1430)
_SOLAR_HIJRI_1300_START = datetime(1921, 3, 21)
_SOLAR_HIJRI_PREFIX = re.compile(r"1[34]\d\d[-/.]")

# The values of a string with the day first and with the month first; None where invalid.
type _DatetimePair = tuple[datetime | None, datetime | None]


def is_date(text: str, *, allow_numeric: bool = False) -> bool:
    """Return whether `text` is a valid date in either order. See `parse_dates`."""
    parse_text = _parse_numeric_or_text_date if allow_numeric else _parse_text_date
    return parse_text(clean_text(text)) != (None, None)


def has_date_type(cells: pa.Array) -> bool:
    """Return whether the Arrow type of `cells` is a timestamp, a date or a pandas period."""
    is_timestamp_or_date = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    return is_timestamp_or_date or _has_period_type(cells)


def parse_dates(column: RawColumn, *, allow_numeric: bool = False) -> ParsedColumn:
    """Parse `column` as dates.

    With `allow_numeric`, also accept compact dates (20240131) and months (202401), spreadsheet
    serial dates (45322) and Unix time.
    """
    if _has_period_type(column.cells):
        period_starts = column.cells.to_pandas().dt.to_timestamp()
        column = replace(column, cells=pa.array(period_starts))
    if has_date_type(column.cells) and not column.missing_tokens:
        return ParsedColumn.from_values("date", _cast_to_datetimes(column.cells), _DATE_ORDERS)

    iso_values = _parse_iso_dates(column)
    if iso_values is not None:
        return ParsedColumn.from_values("date", iso_values, _DATE_ORDERS)

    parse_text = _parse_numeric_or_text_date if allow_numeric else _parse_text_date
    parsed = ParsedColumn.from_text("date", column, parse_text)

    sample = [clean_text(text) for text in column.sample]
    if any(map(_SERIAL_DATE.fullmatch, sample)):
        parsed.notes.append("Read numbers as a spreadsheet's dates (45292 is 2024-01-01)")
    if any(map(_UNIX_TIME.fullmatch, sample)):
        parsed.notes.append("Read numbers as Unix time")
    if any(map(_SOLAR_HIJRI_PREFIX.match, sample)):
        parsed.notes.append("Read dates in the Solar Hijri calendar")
    return parsed


def _has_period_type(cells: pa.Array) -> bool:
    return getattr(cells.type, "extension_name", "") == "pandas.period"


def _cast_to_datetimes(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)


def _parse_iso_dates(column: RawColumn) -> np.ndarray | None:
    """Parse `column` with a vectorised cast, or return None unless every cell is ISO 8601."""
    if column.missing_tokens or not all(map(_ISO_DATE_PREFIX.match, column.sample)):
        return None

    cells = pc.if_else(pc.equal(column.text, ""), None, column.text)
    for time_zone in (None, "UTC"):
        timestamp_type = pa.timestamp("us", time_zone)
        with suppress(pa.ArrowInvalid):
            # A failing Arrow cast of a whole column is slow, so test a few cells first.
            cells[:10].cast(timestamp_type)
            return _cast_to_datetimes(cells.cast(timestamp_type))
    return None


def _parse_text_date(text: str) -> _DatetimePair:
    """Parse one cleaned string that has an optional weekday, a date and an optional time."""
    text = _WEEKDAY_PREFIX.sub("", text)
    time_match = _TIME_SUFFIX.search(text)
    date_text = text[: time_match.start()] if time_match else text

    if match := _AMBIGUOUS_DATE.fullmatch(date_text):
        year, first, second = match.group("year", "first", "second")
        day_first = _build_datetime(year, month=second, day=first, time_match=time_match)
        month_first = _build_datetime(year, month=first, day=second, time_match=time_match)
        return day_first, month_first

    if match := _QUARTER.fullmatch(date_text):
        first_month = 3 * int(match["quarter"]) - 2
        date_text = f"{match['year']}-{first_month:02}"

    for pattern in _UNAMBIGUOUS_DATES:
        if match := pattern.fullmatch(date_text):
            day = match.groupdict().get("day", "1")
            value = _build_datetime(match["year"], match["month"], day, time_match)
            return value, value
    return None, None


def _parse_numeric_or_text_date(text: str) -> _DatetimePair:
    """Parse one cleaned string as a compact date, a serial date, Unix time or a text date."""
    if match := _COMPACT_DATE.fullmatch(text):
        iso_text = "{}-{}-{} {}:{}:{}".format(*match.groups("00"))
        value, _ = _parse_text_date(iso_text)
    elif match := _COMPACT_MONTH.fullmatch(text):
        value, _ = _parse_text_date("-".join(match.groups()))
    elif _SERIAL_DATE.fullmatch(text):
        days = float(text.replace(",", "."))
        rounded_seconds = int(days * SECONDS_PER_DAY + 0.5)
        value = _SPREADSHEET_EPOCH + timedelta(seconds=rounded_seconds)
    elif _UNIX_TIME.fullmatch(text):
        seconds = float(text)
        if seconds > _MAX_UNIX_SECONDS:
            seconds /= 1000
        value = _UNIX_EPOCH + timedelta(seconds=seconds)
    else:
        return _parse_text_date(text)
    return value, value


def _build_datetime(
    year: str, month: str, day: str, time_match: re.Match[str] | None
) -> datetime | None:
    """Return the datetime with these components, or None if it does not exist.

    `month` is a number or a name. A two-digit `year` is in the range 1969 to 2068, as in POSIX.
    """
    full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    build_date = _convert_solar_hijri_date if full_year in _SOLAR_HIJRI_YEARS else datetime
    try:
        month_number = _MONTH_NUMBERS.get(month) or int(month)
        midnight = build_date(full_year, month_number, int(day))
        if time_match is None:
            return midnight
        return midnight + _compute_time_since_midnight(time_match)
    except ValueError, OverflowError:
        return None


def _convert_solar_hijri_date(year: int, month: int, day: int) -> datetime:
    """Convert a date of the Iranian calendar, which has 8 leap years in 33, to a Gregorian date."""
    max_day = 31 if month <= 6 else 30
    if not (1 <= month <= 12 and 1 <= day <= max_day):
        raise ValueError(f"invalid Solar Hijri date: {month=}, {day=}")

    leap_days = (8 * year + 21) // 33 - (8 * 1300 + 21) // 33
    days_before_year = 365 * (year - 1300) + leap_days
    days_before_month = 30 * (month - 1) + min(month - 1, 6)
    return _SOLAR_HIJRI_1300_START + timedelta(days=days_before_year + days_before_month + day - 1)


def _compute_time_since_midnight(time_match: re.Match[str]) -> timedelta:
    """Return the time in a match of `_TIME_SUFFIX`, minus its UTC offset."""
    hour = int(time_match["hour"])
    minute = int(time_match["minute"])
    second = float((time_match["second"] or "0").replace(",", "."))
    if hour > 24 or minute > 59 or second > 60:
        raise ValueError(f"invalid time: {hour=}, {minute=}, {second=}")

    if time_match["meridiem"]:
        hour %= 12
    if time_match["meridiem"] == "p":
        hour += 12

    offset_minutes = 60 * int(time_match["offset_hours"] or 0)
    offset_minutes += int(time_match["offset_minutes"] or 0)
    if time_match["offset_sign"] == "-":
        offset_minutes = -offset_minutes
    return timedelta(hours=hour, minutes=minute - offset_minutes, seconds=second)
