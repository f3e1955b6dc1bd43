"""A reader for Weka's ARFF, dense or sparse as OpenML publishes it, and for its KEEL dialect.

Neither of the two ARFF libraries reads KEEL, and SciPy's also lacks strings and sparse rows.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

lazy import pyarrow as pa

from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.limits import check_column_count
from costkit.io.lines import iter_numbered_lines
from costkit.io.options import ReadOptions
from costkit.io.raw import RawTable, build_batches
from costkit.text import format_noun_count

_QUOTED_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE_DECLARATION = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED_STRING}|[^\s{{]+)\s*(?P<type>.*)", re.IGNORECASE
)
# In a sparse row, the attribute index precedes the quoted string.
_FIELD = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED_STRING})|[^,]*)\s*(?=,|$)")
# Quoted strings are matched and substituted by themselves, so that a "%" in one is preserved.
_STRING_OR_COMMENT = re.compile(rf"({_QUOTED_STRING})|\s+%.*")
_ESCAPE_SEQUENCES = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING_TOKENS = ("?", "<null>")


class _Attribute(NamedTuple):
    """The declaration of one column."""

    name: str
    declared_type: ColumnType | None  # None for a numeric attribute, whose kind is inferred.
    sparse_default: str  # The value in a sparse row that omits this attribute.


def open_arff(
    stream: TextIO, requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open an ARFF file as a `RawTable`."""
    numbered_lines = _strip_comments(iter_numbered_lines(stream, options))
    attributes = _read_attributes(numbered_lines)
    names = [attribute.name for attribute in attributes]
    declared_types = {
        index: attribute.declared_type
        for index, attribute in enumerate(attributes)
        if attribute.declared_type is not None
    }

    numbered_rows = (
        (line_number, _parse_row(line, line_number, attributes))
        for line_number, line in numbered_lines
    )
    batches = build_batches(numbered_rows, names, _build_string_array)
    return RawTable(
        names, batches, location_unit="line", separator=",", declared_types=declared_types
    )


def _strip_comments(numbered_lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    for line_number, line in numbered_lines:
        if line.startswith("%"):
            continue
        if "%" in line:
            line = _STRING_OR_COMMENT.sub(r"\1", line)
        yield line_number, line


def _read_attributes(numbered_lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    """Consume `numbered_lines` up to and including "@data", and return the attributes."""
    attributes: list[_Attribute] = []
    for _, line in numbered_lines:
        if line.lower().startswith("@data"):
            return attributes
        if match := _ATTRIBUTE_DECLARATION.fullmatch(line):
            attributes.append(_parse_attribute(_unquote_string(match["name"]), match["type"]))
            check_column_count(len(attributes))
    raise InputError("The ARFF file has no line @data. Check the export that made it.")


def _parse_attribute(name: str, type_text: str) -> _Attribute:
    if type_text.startswith("{"):
        levels = _split_fields(type_text.strip("{} "))
        return _Attribute(name, ColumnType("category"), sparse_default=levels[0])

    lower_type = type_text.lower()
    if lower_type.startswith("date"):
        java_date_format = type_text[len("date") :]  # Such as "dd/MM/yyyy".
        date_order = "dmy" if re.match(r"[^Mdy]*d", java_date_format) else "mdy"
        return _Attribute(name, ColumnType("date", date_order), sparse_default="?")
    if lower_type.startswith("string"):
        return _Attribute(name, ColumnType("string"), sparse_default="?")
    if lower_type.startswith("relational"):
        raise InputError(
            f"The attribute {name!r} is relational, which is not supported. Save a flat table."
        )
    return _Attribute(name, None, sparse_default="0")


def _split_fields(line: str) -> list[str]:
    if "'" in line or '"' in line:
        return _FIELD.findall(line)
    return line.split("," if "," in line else "\t")


def _parse_row(line: str, line_number: int, attributes: list[_Attribute]) -> list[str]:
    """Return the field of each attribute in a dense or sparse row."""
    if line.startswith("{"):
        return _parse_sparse_row(line, line_number, attributes)

    fields = _split_fields(line)
    if len(fields) != len(attributes):
        actual = format_noun_count(len(fields), "value")
        expected = format_noun_count(len(attributes), "attribute")
        raise _build_row_error(line_number, f"{actual} for {expected}")
    return fields


def _parse_sparse_row(line: str, line_number: int, attributes: list[_Attribute]) -> list[str]:
    """Expand a row of the form "{index value, index value}"."""
    fields = [attribute.sparse_default for attribute in attributes]
    entries = _split_fields(line.removeprefix("{").removesuffix("}"))
    try:
        for entry in filter(str.strip, entries):
            index_text, value = entry.split(maxsplit=1)
            attribute_index = int(index_text)
            if not 0 <= attribute_index < len(fields):
                raise IndexError(f"attribute index {attribute_index} is out of range")
            fields[attribute_index] = value
    except (ValueError, IndexError) as error:
        raise _build_row_error(line_number, "a value without a valid attribute index") from error
    return fields


def _build_row_error(line_number: int, problem: str) -> InputError:
    return InputError(
        f"Line {line_number} has {problem}. Correct it, or skip it with `skip_lines={line_number}`."
    )


def _build_string_array(column_index: int, fields: Sequence[str]) -> pa.Array:
    return pa.array(map(_parse_field, fields), pa.string())


def _parse_field(field: str) -> str | None:
    field = field.strip()
    return None if field in _MISSING_TOKENS else _unquote_string(field)


def _unquote_string(text: str) -> str:
    """Remove the enclosing quotes of `text`, if it has any, and decode its backslash escapes."""
    is_quoted = len(text) >= 2 and text[0] in "'\"" and text[0] == text[-1]
    if not is_quoted:
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPE_SEQUENCES.get(match[1], match[1]), text[1:-1])
