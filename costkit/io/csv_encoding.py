"""Vectorised CSV encoding, with minimal quoting and protection against formula injection."""

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.io.cells.strings import cast_to_text

_FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
# Signed amounts and dashes start like formulas, but contain nothing that a spreadsheet can run.
_SIGNED_AMOUNT_PATTERN = (
    r"^ *[+-](-*|(?i:inf|infinity)| ?\p{Sc}? ?[\p{Nd}.,'’٫٬\p{Zs}]+([eE][+-]?\d+)?"
    r"(\p{Zs}?[%٪\p{Sc}]|\p{Zs}\pL{1,12})?) *$"
)
# A lookup table, indexed by the first byte of a cell.
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n"))


def encode_csv_rows(columns: list[pa.Array], separator: str, verbatim: bool) -> bytes:
    """Encode `columns` as UTF-8 lines. Unless `verbatim`, prefix formulas with an apostrophe."""
    fields = [_encode_fields(column, separator, verbatim) for column in columns]
    if len(fields) == 1:
        # Quote empty cells, because readers skip empty lines.
        fields[0] = pc.if_else(pc.equal(fields[0], ""), '""', fields[0])

    # The last argument of `binary_join_element_wise` is the separator.
    fields[-1] = pc.binary_join_element_wise(fields[-1], "\n", "")
    lines = pc.binary_join_element_wise(*fields, separator)
    content, _ = _get_string_buffer(lines)
    return content


def _encode_fields(column: pa.Array, separator: str, verbatim: bool) -> pa.Array:
    """Return the cells of `column` as strings, escaped and quoted where necessary."""
    text = cast_to_text(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text

    # Scanning the raw buffer avoids the regular expressions for most columns.
    content, cell_offsets = _get_string_buffer(text)
    if not verbatim and content:
        first_bytes = np.frombuffer(content, np.uint8).take(cell_offsets, mode="clip")
        text = _escape_formulas(text, _MAY_START_FORMULA[first_bytes])

    if any(character.encode() in content for character in (separator, '"', "\n", "\r")):
        quoted_text = pc.binary_join_element_wise(
            '"', pc.replace_substring(text, '"', '""'), '"', ""
        )
        needs_quotes = pc.match_substring_regex(text, f'[{separator}"\n\r]')
        text = pc.if_else(needs_quotes, quoted_text, text)
    return text


def _get_string_buffer(text: pa.Array) -> tuple[bytes, np.ndarray]:
    """Return the concatenated bytes of all cells, and the offset of each cell in them."""
    if not len(text):
        return b"", np.zeros(0, dtype=np.int32)
    _, offset_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(
        offset_buffer,
        np.int32,
        count=len(text) + 1,
        offset=text.offset * np.dtype(np.int32).itemsize,
    )
    return bytes(data_buffer[offsets[0] : offsets[-1]]), offsets[:-1] - offsets[0]


def _escape_formulas(text: pa.Array, candidate_mask: np.ndarray) -> pa.Array:
    """Prefix an apostrophe to each formula. No cell outside `candidate_mask` can be one."""
    # Most candidates are negative numbers, which a cast recognises faster than the patterns.
    if not candidate_mask.any() or _is_numeric_text(text.filter(candidate_mask)):
        return text

    formula_mask = pc.and_not(
        pc.match_substring_regex(text, _FORMULA_PATTERN),
        pc.match_substring_regex(text, _SIGNED_AMOUNT_PATTERN),
    )
    return pc.if_else(formula_mask, pc.binary_join_element_wise("'", text, ""), text)


def _is_numeric_text(text: pa.Array) -> bool:
    """Return True only if every non-empty cell is a float. False negatives are possible."""
    try:
        # A failing Arrow cast of a whole column is slow, so test a few cells first.
        text[:20].cast(pa.float64())
        text.filter(pc.not_equal(text, "")).cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True
