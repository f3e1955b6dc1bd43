"""A fast path that parses one row from a mapping, if all of its values are unambiguous.

Each cell parser raises `ValueError` for a value that needs the full table reader. `isinstance`
takes tuples here, because building a union type takes longer than parsing the cell.
"""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from costkit.io.cells.categories import compute_level_key, map_boolean_token
from costkit.io.cells.column import ColumnType
from costkit.io.cells.strings import MISSING_TOKENS, format_cell

_INTEGER = re.compile(r"-?\d{1,15}", re.ASCII)
# At most two decimals, because a point before three digits may be a thousands separator.
_SHORT_DECIMAL = re.compile(r"-?\d{1,15}\.\d\d?", re.ASCII)
_ISO_DATETIME = re.compile(
    r"(19|2\d)\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_DAY = timedelta(days=1)


def parse_record(record: Mapping[Any, Any], column_types: Mapping[str, ColumnType]) -> dict | None:
    """Return the parsed value of each column, or None if `record` needs the full table reader.

    Numbers are floats, dates are days since the Unix epoch, and categories are level keys.
    """
    try:
        return {
            name: _PARSER_BY_KIND[column_type.kind](record[name], column_type)
            for name, column_type in column_types.items()
        }
    except KeyError, ValueError, OverflowError:
        return None


def _is_missing(cell: Any) -> bool:
    """Return whether `cell` is None, NaN or an empty string."""
    return cell is None or (isinstance(cell, (float, str)) and (cell != cell or cell == ""))


def _parse_number(cell: Any, column_type: ColumnType) -> float:
    if _is_missing(cell):
        return math.nan
    if column_type.missing or column_type.largest is not None:
        raise ValueError

    if not isinstance(cell, str):
        is_unambiguous = isinstance(cell, (float, int, Real, np.bool_))
    elif _INTEGER.fullmatch(cell):
        is_unambiguous = True
    else:
        is_unambiguous = column_type.convention != "," and bool(_SHORT_DECIMAL.fullmatch(cell))
    if not is_unambiguous:
        raise ValueError
    return float(cell)


def _parse_date(cell: Any, column_type: ColumnType) -> float:
    if _is_missing(cell):
        return math.nan
    is_iso = _ISO_DATETIME.fullmatch(cell) if isinstance(cell, str) else isinstance(cell, date)
    if not is_iso or column_type.missing:
        raise ValueError

    timestamp = datetime.fromisoformat(str(cell))
    if timestamp.tzinfo is None:
        timestamp = timestamp.replace(tzinfo=UTC)
    return (timestamp - _UNIX_EPOCH) / _ONE_DAY


def _parse_category(cell: Any, column_type: ColumnType) -> str:
    if _is_missing(cell):
        return ""
    if not isinstance(cell, (str, int, np.integer, np.bool_)):
        raise ValueError
    text = map_boolean_token(format_cell(cell), column_type.truth)
    return compute_level_key(text, column_type.missing)


def _parse_text(cell: Any, column_type: ColumnType) -> str:
    if _is_missing(cell):
        return ""
    if not isinstance(cell, str) or column_type.missing or "\r" in cell:
        raise ValueError
    text = cell.strip()
    return "" if text.lower() in MISSING_TOKENS else text


_PARSER_BY_KIND = {
    "number": _parse_number,
    "date": _parse_date,
    "category": _parse_category,
    "text": _parse_text,
}
