"""Inference of the kind of a column: number, date, category or text."""

import re
from collections.abc import Callable

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.io.cells.column import SAMPLE_SIZE, ParsedColumn, RawColumn
from costkit.io.cells.dates import has_date_type, is_date, parse_dates
from costkit.io.cells.numbers import (
    DURATION_UNIT,
    find_common_unit,
    has_numeric_type,
    is_number,
    parse_numbers,
)
from costkit.text import quote_text, split_name

# Matches "V58" or "12A", but neither typos ("l2", "1O5") nor amounts ("5K", "500g").
_ALPHANUMERIC_CODE = re.compile(
    r"(?![OIol]\d{1,2}$)([A-Z][A-Z./ -]*|[A-Za-z]{1,3}[-.]?)\d[\w ./-]*"
    r"|\d+[-/]?[A-HJLNP-Z](\d\w*)?|\d{4,}[a-z]|\d+:\d+",
    re.ASCII,
)
_DATE_WORDS = (
    "date datetime timestamp datum fecha tarih дата تاریخ day time when at on dt ts dob since "
    "until born birth start end due signup created updated opened closed started ended ordered "
    "shipped delivered joined registered booked applied issued purchased admitted discharged"
)
_DATE_COLUMN_NAME = re.compile(
    rf"(?<!per )\b({'|'.join(_DATE_WORDS.split())})$|\b(date|epoch|unix)\b|date$|datum$|日$"
)
_MONTH_COLUMN_NAME = re.compile(r"month|period|yyyymm|\bym\b")
_MIN_SERIAL_DATE = 14_611  # The start of 1940.
_MAX_SERIAL_DATE = 54_789  # The start of 2050.
_MIN_UNIX_TIME = 7.9e8  # January 1995.
_MIN_COMPACT_DATE = 19_000_000
_MAX_COMPACT_DATE = 21_000_000
_MIN_COMPACT_MONTH = 195_000
_MAX_COMPACT_MONTH = 210_000
_MONTHS_PER_YEAR = 12
_MAX_EXACT_INTEGER = 2**53  # In float64.


def infer_kind(
    column: RawColumn, decimal_mark: str | None, *, allow_numbers: bool = True
) -> ParsedColumn:
    """Infer the kind of `column`, and parse its values if they are numbers or dates."""
    if pa.types.is_boolean(column.cells.type):
        return ParsedColumn("category")
    if has_date_type(column.cells):
        return parse_dates(column)

    notes = []
    is_numeric_type = has_numeric_type(column.cells)
    unit = "" if is_numeric_type else find_common_unit(column)
    if allow_numbers and (unit or is_numeric_type or _has_valid_sample(column, is_number)):
        numbers = parse_numbers(column, unit, decimal_mark)
        code = _find_alphanumeric_code(column, numbers)
        if code is not None:
            note = f"Read as codes, for cells such as {quote_text(code)}"
            return ParsedColumn("category", notes=[note])
        if _is_kind_plausible(column, numbers):
            return _refine_numeric_kind(column, numbers)
        notes += _format_mixed_kind_notes(column, numbers)

    if _has_valid_sample(column, is_date):
        dates = parse_dates(column)
        if _is_kind_plausible(column, dates):
            return dates
        notes += _format_mixed_kind_notes(column, dates)

    kind = "text" if _is_free_text(column) else "category"
    return ParsedColumn(kind, notes=notes)


def _has_valid_sample(column: RawColumn, is_valid: Callable[[str], bool]) -> bool:
    """Return whether some sampled cell is valid, or all are missing, as a cheap precondition."""
    if not column.sample or any(map(is_valid, set(column.sample))):
        return True
    # One frequent token can fill `column.sample`, so also test some distinct strings.
    unique_sample = column.dictionary_encoded.dictionary[:SAMPLE_SIZE].to_pylist()
    return any(map(is_valid, unique_sample))


def _compute_parsed_fraction(parsed: ParsedColumn) -> float:
    """Return the fraction of non-missing cells that are valid under some convention."""
    non_missing_count = (~parsed.missing_mask).sum()
    return 1 - parsed.unparsed_mask.sum() / max(1, non_missing_count)


def _format_mixed_kind_notes(column: RawColumn, parsed: ParsedColumn) -> list[str]:
    """Return a note if `column` is read as categories although most of its cells were parsed."""
    if _compute_parsed_fraction(parsed) <= 0.5:
        return []
    example = quote_text(column.get_text(int(parsed.unparsed_mask.argmax())))
    return [
        f"Read as categories for cells such as {example} among the {parsed.kind}s (see `missing`)"
    ]


def _is_kind_plausible(column: RawColumn, parsed: ParsedColumn) -> bool:
    """Return whether the unparsed cells, if any, are data errors and not levels such as "3+"."""
    unparsed_mask = parsed.unparsed_mask
    if not unparsed_mask.any():
        return True

    parsed_fraction = _compute_parsed_fraction(parsed)
    unique_parsed_count = len(np.unique(column.codes[~unparsed_mask & ~parsed.missing_mask]))
    unique_unparsed_count = len(np.unique(column.codes[unparsed_mask]))
    if unique_parsed_count > 12 and (parsed_fraction >= 0.9 or unique_unparsed_count <= 3):
        return True
    return parsed_fraction >= 0.995 or (unparsed_mask.sum() == 1 and parsed_fraction >= 0.75)


def _find_alphanumeric_code(column: RawColumn, numbers: ParsedColumn) -> str | None:
    """Return an example if the unparsed cells among `numbers` are codes such as "V58"."""
    unparsed_mask = numbers.unparsed_mask
    if not unparsed_mask.any() or numbers.unit not in ("", DURATION_UNIT):
        return None
    if not _is_kind_plausible(column, numbers):
        return None

    # Codes repeat. Among mostly unique values, such as amounts, a few unparsed cells are errors.
    row_count = len(column.codes)
    has_few_unparsed_cells = unparsed_mask.sum() < max(2, row_count / 200)
    is_mostly_unique = len(column.unique_texts) > row_count / 2
    if has_few_unparsed_cells and is_mostly_unique:
        return None

    text_indices = np.unique(column.codes[unparsed_mask])
    unparsed_texts = [column.unique_texts[index].strip() for index in text_indices]
    code_texts = [text for text in unparsed_texts if _ALPHANUMERIC_CODE.fullmatch(text)]
    return code_texts[0] if len(code_texts) >= len(unparsed_texts) / 2 else None


def _refine_numeric_kind(column: RawColumn, numbers: ParsedColumn) -> ParsedColumn:
    """Return `numbers`, or reinterpret them as long identifiers or as numeric dates."""
    values = numbers.best_values
    if _has_float_collisions(column, values):
        return ParsedColumn("category", notes=["Read as codes, too long to be exact numbers"])

    if not numbers.unit and _is_probably_numeric_date(column, values):
        dates = parse_dates(column, allow_numeric=True)
        if not dates.unparsed_mask.any():
            return dates

    if any(map(_is_zero_padded, column.sample)):
        numbers.notes.append("Dropped leading zeros (give `categorical` if these are codes)")
    return numbers


def _is_zero_padded(text: str) -> bool:
    return len(text) > 2 and text.isdigit() and text[0] == "0"


def _is_probably_numeric_date(column: RawColumn, values: np.ndarray) -> bool:
    """Return whether `values` look like compact dates, serial dates or Unix time."""
    if not column.sample or not all(is_date(text, allow_numeric=True) for text in column.sample):
        return False

    minimum, median, percentile_90 = np.nanquantile(values, [0, 0.5, 0.9], method="nearest")
    if _MIN_COMPACT_DATE < median < _MAX_COMPACT_DATE:
        return True

    spaced_name = split_name(column.name)
    has_date_name = _DATE_COLUMN_NAME.search(spaced_name) is not None
    if _MIN_COMPACT_MONTH < minimum <= percentile_90 < _MAX_COMPACT_MONTH:
        # A few consecutive codes, such as 200101 to 200106, can look like months by chance.
        has_month_name = has_date_name or _MONTH_COLUMN_NAME.search(spaced_name) is not None
        return has_month_name or len(np.unique(values)) > _MONTHS_PER_YEAR

    # Amounts have the same ranges as these two encodings, so the name must also indicate a date.
    is_in_serial_range = _MIN_SERIAL_DATE < median <= percentile_90 < _MAX_SERIAL_DATE
    is_in_unix_range = minimum > _MIN_UNIX_TIME
    return has_date_name and bool(is_in_serial_range or is_in_unix_range)


def _has_float_collisions(column: RawColumn, values: np.ndarray) -> bool:
    """Return whether distinct integers, such as long account numbers, round to the same float."""
    large_mask = np.abs(values) >= _MAX_EXACT_INTEGER
    if not large_mask.any():
        return False
    large_cells = column.text.filter(large_mask)
    are_integers = pc.all(pc.match_substring_regex(large_cells, r"^\s*[+-]?\d+\s*$")).as_py()
    return are_integers and len(large_cells.unique()) > len(np.unique(values[large_mask]))


def _is_free_text(column: RawColumn) -> bool:
    """Return whether `column` has mostly unique phrases, or hundreds of distinct sentences."""
    unique_texts = column.dictionary_encoded.dictionary
    unique_count = len(unique_texts)
    sample = unique_texts[:: unique_count // 200 + 1].to_pylist()
    word_counts = [_count_words(text) for text in sample if text.strip()]
    mean_word_count = np.mean(word_counts or [0])

    is_mostly_unique = unique_count > max(20, len(column.cells) / 2)
    if mean_word_count >= 3 and is_mostly_unique:
        return True
    return bool(mean_word_count >= 5 and unique_count > 200)


def _count_words(text: str) -> float:
    """Estimate the word count, with two characters per word for Chinese and Japanese."""
    if text.isascii():
        return len(text.split())
    cjk_count = sum("\u3040" <= character <= "\u9fff" for character in text)
    return max(len(text.split()), cjk_count / 2)
