"""Parsing and formatting of numbers with decimal marks, thousands separators, signs and units."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.io.cells.column import (
    CONVENTIONS_BY_KIND,
    ColumnType,
    ParsedColumn,
    RawColumn,
    format_missing_notes,
)
from costkit.io.cells.strings import AMBIGUOUS_NUMBER_PATTERN, NUMERIC_MISSING_TOKENS, cast_to_text
from costkit.text import clean_text, format_quoted_list

DURATION_UNIT = "h:mm:ss"  # The unit of durations and times of day, whose values are seconds.

_DECIMAL_MARKS = CONVENTIONS_BY_KIND["number"]
# Includes "ł", because "£" decodes as "Ł" when a cp1252 file is detected as cp1250.
_CURRENCY = (
    r"(?:us|[acr])?\$|[¢£ł¥֏฿₠-₿]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|brl|sek|nok|dkk|pln|rub"
    r"|irr|aed|kr\.?|zł|kč|руб\.?|元|円|ریال|تومان"
)
# An alphabetic currency prefix must be followed by a space, because "USD100" may be a product code.
_NUMBER = re.compile(
    rf"(?P<leading_minus>-?)\+? ?(?:(?P<prefix>%|{_CURRENCY})(?: |(?<![a-z])))?(?P<inner_minus>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ٬]*[\d.])?)(?P<exponent>e[+-]?\d+)?"
    rf" ?(?P<suffix>%|{_CURRENCY})?(?P<trailing_minus>-?)"
)
# The integer part is ungrouped, in groups of three (1,234,567) or in Indian groups (12,34,567).
_DIGITS_BY_DECIMAL_MARK = {
    decimal_mark: re.compile(
        rf"(?P<integer>\d*|[1-9]\d{{0,2}}(?P<separator>[{thousands_mark}' ٬])"
        r"(?:\d{3}(?:(?P=separator)\d{3})*|(?:\d\d(?P=separator))+\d{3}))"
        rf"(?:[{decimal_mark}](?P<fraction>\d*))?"
    )
    for decimal_mark, thousands_mark in (".,", ",.")
}
_CLOCK_TIME = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?: ?(?P<meridiem>[ap])\.?m\.?)?"
)
# The groups are the sign, days, hours, minutes and seconds.
_ISO_DURATION = re.compile(r"(-?)p(?:(\d+)d)?t(?=\d)(?:(\d+)h)?(?:(\d+)m)?(?:(\d+\.?\d*)s)?")
_SECONDS_PER_ISO_COMPONENT = (86_400, 3600, 60, 1)
_INFINITY = re.compile(r"(?P<sign>[+-]?)(inf|infinity|∞)")
# A single letter directly after the digits, as in "3B", indicates a code and not a unit.
_NUMBER_WITH_UNIT = re.compile(r"[^a-z]*\d(?: |(?=\D\D))(?P<unit>(?:[^\W\d_]|°)[^\d\s]{0,11})")
_DURATION_NOTE = "Read durations and times of day as seconds"


class _ParsedNumber(NamedTuple):
    """The value of a string under each decimal mark (None if invalid), and its unit."""

    point_value: float | None = None
    comma_value: float | None = None
    unit: str = ""


_INVALID_NUMBER = _ParsedNumber()


def is_number(text: str) -> bool:
    """Return whether `text` is a valid number under either decimal mark."""
    number = _parse_number(clean_text(text))
    return number.point_value is not None or number.comma_value is not None


def has_numeric_type(cells: pa.Array) -> bool:
    """Return whether the Arrow type of `cells` is numeric, a duration or a time of day."""
    return (
        pa.types.is_integer(cells.type)
        or pa.types.is_floating(cells.type)
        or pa.types.is_decimal(cells.type)
        or pa.types.is_duration(cells.type)
        or pa.types.is_time(cells.type)
    )


def find_common_unit(column: RawColumn) -> str:
    """Return the unit, such as "kg", that follows the number in every non-missing cell, or ""."""
    if not column.sample:
        return ""
    match = _NUMBER_WITH_UNIT.fullmatch(clean_text(column.sample[0]))
    if match is None or is_number(match[0]):
        return ""

    unit = match["unit"]
    texts = (clean_text(text) for text in column.unique_texts if not column.is_missing(text))
    is_common = all(text.endswith(unit) and is_number(text.removesuffix(unit)) for text in texts)
    return unit if is_common else ""


def parse_numbers(
    column: RawColumn, unit: str = "", required_mark: str | None = None
) -> ParsedColumn:
    """Parse `column` as numbers, each optionally followed by `unit`.

    The result may omit a decimal mark that the cells exclude, but never omits `required_mark`.
    """
    if has_numeric_type(column.cells) or pa.types.is_boolean(column.cells.type):
        parsed = _convert_typed_numbers(column.cells)
    else:
        plain_numbers = _parse_plain_numbers(column, required_mark)
        parsed = plain_numbers or _parse_formatted_numbers(column, unit)

    for token in filter(is_number, column.missing_tokens):
        _mask_sentinel_value(parsed, token, column.cells.type)
    return parsed


def format_number_cells(values: np.ndarray, column_type: ColumnType) -> pa.Array:
    """Format `values` with the decimal mark and unit of `column_type`. NaN becomes ""."""
    values = np.asarray(values, dtype=float)
    unit = column_type.unit
    if unit == DURATION_UNIT:
        return cast_to_text(pa.array(pd.to_timedelta(values, "s").as_unit("us")))
    if unit == "%":
        # Rounding to 15 significant digits removes the error of the multiplication.
        values = np.array([float(f"{value * 100:.15g}") for value in values])

    text = cast_to_text(pa.array(values, from_pandas=True))
    if column_type.convention == ",":
        text = pc.replace_substring(text, ".", ",")
    if not unit:
        return text

    operands = (unit, text) if unit in "$£¥" else (text, unit)
    separator = "" if unit in "$£¥%" else " "
    text_with_unit = pc.binary_join_element_wise(*operands, separator)
    return pc.if_else(np.isfinite(values), text_with_unit, text)


def _parse_number(text: str) -> _ParsedNumber:
    """Parse one cleaned string as a number or a duration."""
    # The substring tests avoid running the duration patterns on most cells.
    if ":" in text or "p" in text[:2]:
        seconds = _parse_duration(text)
        if seconds is not None:
            return _ParsedNumber(seconds, seconds, DURATION_UNIT)

    is_parenthesized = text.startswith("(") and text.endswith(")")
    match = _NUMBER.fullmatch(text[1:-1] if is_parenthesized else text)
    if match is None:
        return _parse_infinity(text)

    minus_signs = match["leading_minus"] + match["inner_minus"] + match["trailing_minus"]
    if is_parenthesized:  # Accounting notation for a negative amount.
        minus_signs += "-"
    if len(minus_signs) > 1 or (match["prefix"] and match["suffix"]):
        return _INVALID_NUMBER

    unit = match["prefix"] or match["suffix"] or ""
    exponent = int(match["exponent"][1:9]) if match["exponent"] else 0
    if unit == "%":
        exponent -= 2  # Keeps 7.3% exactly equal to 0.073, which division by 100 would not.
    return _ParsedNumber(
        _parse_digits(minus_signs, match["digits"], ".", exponent),
        _parse_digits(minus_signs, match["digits"], ",", exponent),
        unit,
    )


def _parse_infinity(text: str) -> _ParsedNumber:
    match = _INFINITY.fullmatch(text)
    if match is None:
        return _INVALID_NUMBER
    value = float(match["sign"] + "inf")
    return _ParsedNumber(value, value)


def _parse_duration(text: str) -> float | None:
    """Return the seconds in a clock time or an ISO 8601 duration, or None if `text` is neither."""
    if match := _CLOCK_TIME.fullmatch(text):
        return _compute_clock_seconds(match)
    if match := _ISO_DURATION.fullmatch(text):
        sign, *components = match.groups("0")
        signed_components = [float(sign + component) for component in components]
        return float(np.dot(signed_components, _SECONDS_PER_ISO_COMPONENT))
    return None


def _compute_clock_seconds(match: re.Match[str]) -> float:
    """Return the total seconds in a match of `_CLOCK_TIME`."""
    hours = int(match["hours"])
    if match["meridiem"]:
        hours %= 12
    if match["meridiem"] == "p":
        hours += 12

    total_hours = int(match["days"] or 0) * 24 + hours
    total_minutes = total_hours * 60 + int(match["minutes"])
    total_seconds = total_minutes * 60 + float((match["seconds"] or "0").replace(",", "."))
    return -total_seconds if match["minus"] else total_seconds


def _parse_digits(sign: str, digits: str, decimal_mark: str, exponent: int) -> float | None:
    """Return the value of `digits` under `decimal_mark`, or None if their grouping is invalid."""
    match = _DIGITS_BY_DECIMAL_MARK[decimal_mark].fullmatch(digits)
    if match is None:
        return None
    integer_part = match["integer"]
    if match["separator"]:
        integer_part = integer_part.replace(match["separator"], "")
    fraction_part = match["fraction"] or ""
    return float(f"{sign}{integer_part}.{fraction_part}e{exponent}")


def _convert_typed_numbers(cells: pa.Array) -> ParsedColumn:
    """Convert numeric, boolean, duration or time-of-day `cells` to floats."""
    if pa.types.is_temporal(cells.type):
        ticks = _cast_to_floats(cells.view(f"int{cells.type.bit_width}"))
        ticks_per_second = np.timedelta64(1, "s") / np.timedelta64(1, cells.type.unit)
        parsed = ParsedColumn.from_values("number", ticks / ticks_per_second, _DECIMAL_MARKS)
        return replace(parsed, unit=DURATION_UNIT, notes=[_DURATION_NOTE])
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # Parsing gives the nearest float; a direct cast may not.
    return ParsedColumn.from_values("number", _cast_to_floats(cells), _DECIMAL_MARKS)


def _cast_to_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parse_plain_numbers(column: RawColumn, required_mark: str | None) -> ParsedColumn | None:
    """Parse `column` with a vectorised cast, or return None if this fast path does not apply.

    It applies to numbers without units whose mark cannot be a thousands separator.
    """
    decimal_mark = "," if any("," in text for text in column.sample) else "."
    try:
        # A failing Arrow cast of a whole column is slow, so test the sample first.
        for text in column.sample:
            float(text.replace(",", "."))
        cells, values, missing_texts = _cast_plain_numbers(column.text, decimal_mark)
    except ValueError:
        return None

    possible_marks = _find_possible_marks(cells, column.sample, decimal_mark)
    if not possible_marks:
        return None
    if required_mark is not None and required_mark not in possible_marks:
        return None

    parsed = ParsedColumn.from_values("number", values, possible_marks)
    parsed.notes += format_missing_notes(missing_texts)
    return parsed


def _cast_plain_numbers(
    cells: pa.Array, decimal_mark: str
) -> tuple[pa.Array, np.ndarray, list[str]]:
    """Return the strings rewritten with a decimal point, their values and the missing tokens.

    Raise `ValueError` if a cell is neither a plain number nor missing.
    """
    if decimal_mark == ",":
        if _may_contain(cells, "."):
            raise ValueError("the column contains both ',' and '.'")
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return cells, _cast_to_floats(cells), []

    cells = pc.ascii_trim_whitespace(cells)
    missing_mask = pc.is_in(pc.ascii_lower(cells), pa.array(NUMERIC_MISSING_TOKENS))
    missing_texts = cells.filter(missing_mask).unique().to_pylist()
    cells = pc.if_else(missing_mask, None, cells)
    return cells, _cast_to_floats(cells), missing_texts


def _may_contain(cells: pa.Array, character: str) -> bool:
    """Return whether `character` is in the data buffer, which for a slice has other cells too."""
    data_buffer = cells.buffers()[2]
    return character.encode() in bytes(data_buffer or b"")


def _find_possible_marks(cells: pa.Array, sample: list[str], decimal_mark: str) -> tuple[str, ...]:
    """Return the decimal marks under which the cast of `cells` is correct.

    These are both marks if all cells are integers, `decimal_mark` if some cell is unambiguous, and
    none if every mark may be a thousands separator. `cells` has been rewritten with a decimal
    point, and `sample` has not.
    """
    for text in sample:
        if decimal_mark in text and not re.match(AMBIGUOUS_NUMBER_PATTERN, text.strip()):
            return (decimal_mark,)

    if not _may_contain(cells, "."):
        return _DECIMAL_MARKS
    cells_with_mark = cells.filter(pc.match_substring(cells, "."))
    if not len(cells_with_mark):
        return _DECIMAL_MARKS
    if pc.all(pc.match_substring_regex(cells_with_mark, AMBIGUOUS_NUMBER_PATTERN)).as_py():
        return ()
    return (decimal_mark,)


def _parse_formatted_numbers(column: RawColumn, unit: str) -> ParsedColumn:
    """Parse each distinct string of `column` with the full number syntax."""
    observed_units = set()  # Of the non-zero numbers; "" stands for no unit.

    def parse_text(text: str) -> tuple[float | None, float | None]:
        number = _parse_number(text)
        if number == _INVALID_NUMBER:
            number = _parse_number_with_unit(text, unit)
        if number.point_value or number.comma_value:
            observed_units.add(number.unit)
        return number.point_value, number.comma_value

    parsed = ParsedColumn.from_text("number", column, parse_text)
    named_units = observed_units - {""}
    if len(named_units) == 1:
        parsed.unit = named_units.pop()
    parsed.notes += _format_unit_notes(observed_units)
    return parsed


def _parse_number_with_unit(text: str, unit: str) -> _ParsedNumber:
    """Parse a cleaned string that is valid only because the column is known to have `unit`."""
    if unit == DURATION_UNIT:
        return _parse_number(f"{text} 0:00")  # pandas writes whole days as "5 days".
    if unit and text.endswith(unit):
        return _parse_number(text.removesuffix(unit).rstrip())._replace(unit=unit)
    return _INVALID_NUMBER


def _format_unit_notes(observed_units: set[str]) -> list[str]:
    notes = []
    if "%" in observed_units:
        note = "Read percentages as fractions (5% is 0.05)"
        if len(observed_units) > 1:
            note += ", but took the numbers without a percent sign as they are"
        notes.append(note)

    if DURATION_UNIT in observed_units:
        notes.append(_DURATION_NOTE)

    other_units = sorted(observed_units - {"", "%", DURATION_UNIT})
    if other_units:
        note = f"Read the numbers beside {format_quoted_list(other_units)}"
        if len(other_units) > 1:
            note += ", converting none of them"
        notes.append(note)
    return notes


def _mask_sentinel_value(parsed: ParsedColumn, token: str, source_type: pa.DataType) -> None:
    """Mark the values that equal the numeric missing `token`, such as "-999", in place."""
    number = _parse_number(clean_text(token))
    sentinel = number.comma_value if number.point_value is None else number.point_value
    if pa.types.is_floating(source_type):
        # Round to the precision of the source: 99.9 in float32 differs from 99.9 in float64.
        sentinel = pa.scalar(sentinel).cast(source_type).cast(pa.float64()).as_py()

    masks = [values == sentinel for values in parsed.values_by_convention.values()]
    sentinel_mask = np.logical_or.reduce(masks)
    if not sentinel_mask.any():
        return

    parsed.values_by_convention = {
        decimal_mark: np.where(sentinel_mask, np.nan, values)
        for decimal_mark, values in parsed.values_by_convention.items()
    }
    parsed.missing_mask = parsed.missing_mask | sentinel_mask
    parsed.notes += [note for note in format_missing_notes([token]) if note not in parsed.notes]
