"""Conversion of cells to strings, and the tokens for missing and boolean values."""

import re
from contextlib import suppress

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

_SPREADSHEET_ERRORS = (
    "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! "
    "#getting_data #blocked! #unknown! #field! #connect! #busy! #python! "
    "#nv #wert! #zahl! #bezug! #valeur! #¡valor! #¡div/0! #n/d #н/д #дел/0! #знач!"
)
# Tokens that mean a missing value in a column of any kind.
MISSING_TOKENS = frozenset(
    ["", "?", "n/a", "nan", "null", "<na>", "\\n", *_SPREADSHEET_ERRORS.split()]
)
# Tokens that mean a missing value among numbers or dates. Among categories, "NA" may be a region
# and "None" an answer.
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {
    "na",
    "n.a.",
    "none",
    "nil",
    "nat",
    "-",
    "--",
    ".",
    "0000-00-00",
}

TRUE_TOKENS = {"1", "yes", "y", "true", "t", "positive", "pos"}
FALSE_TOKENS = {"0", "-1", "no", "n", "false", "f", "negative", "neg"}

# A number such as 1.008, whose mark is either a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER_PATTERN = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def cast_to_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert `cells` of any type to strings as in a CSV file. Nulls become empty strings."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()

    if pa.types.is_dictionary(cells.type):
        cells = cast_to_text(cells.dictionary).take(cells.indices)
    elif pa.types.is_boolean(cells.type):
        cells = pc.if_else(cells, "True", "False")
    elif pa.types.is_timestamp(cells.type):
        cells = _format_timestamps(cells)
    elif pa.types.is_duration(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        cells = _format_with_python(cells)  # A cast would return the underlying integer.

    try:
        cells = cells.cast(pa.string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:
        cells = _format_with_python(cells)
    return cells.fill_null("") if cells.null_count else cells


def cast_to_unambiguous_text(cells: pa.ChunkedArray) -> pa.Array:
    """Convert `cells` to strings in which a decimal point cannot be a thousands separator.

    The float 1.008 becomes "1.0080".
    """
    text = cast_to_text(cells)
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        # The replacement is the whole match (\0) followed by a zero.
        return pc.replace_substring_regex(text, AMBIGUOUS_NUMBER_PATTERN, r"\00")
    return text


def format_cell(cell: object) -> str:
    """Convert one value to a string in which a decimal point cannot be a thousands separator."""
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    if re.match(AMBIGUOUS_NUMBER_PATTERN, text):
        return text + "0"
    return text


def _format_with_python(cells: pa.Array) -> pa.Array:
    """Convert each cell with `str`, preserving nulls."""
    is_pandas_extension = getattr(cells.type, "extension_name", "").startswith("pandas.")
    values = cells.to_pandas() if is_pandas_extension else cells.to_pylist()
    texts = [str(value) for value in values]
    return pa.array(texts, pa.string(), mask=np.asarray(cells.is_null()))


def _format_timestamps(timestamps: pa.Array) -> pa.Array:
    """Format `timestamps`, omitting a time of midnight and fractional seconds that are all zero."""
    with suppress(pa.ArrowInvalid):  # Raised if the cast would lose a fraction of a second.
        timestamps = timestamps.cast(pa.timestamp("s", timestamps.type.tz))
    return pc.replace_substring_regex(timestamps.cast(pa.string()), r" 00:00:00(\.0+)?$", "")
