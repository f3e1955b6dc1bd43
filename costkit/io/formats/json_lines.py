"""A reader for JSON Lines, in which each line is an object whose keys are the columns."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any, TextIO

lazy import pyarrow as pa

from costkit.errors import InputError
from costkit.io.cells.strings import format_cell
from costkit.io.limits import check_column_count
from costkit.io.lines import iter_numbered_lines
from costkit.io.options import ReadOptions
from costkit.io.raw import RawTable, build_batches


def open_json_lines(
    stream: TextIO, requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open a JSON Lines file as a `RawTable`."""
    # Any line may add a key or a value of another type, so the schema needs a pass of its own.
    type_by_name = _infer_schema(stream, options)
    names = list(type_by_name)

    def build_array(column_index: int, values: Sequence[Any]) -> pa.Array:
        return _convert_values(values, type_by_name[names[column_index]])

    numbered_rows = (
        (line_number, list(map(record.get, names)))
        for line_number, record in _iter_records(stream, options)
    )
    return RawTable(names, build_batches(numbered_rows, names, build_array), location_unit="line")


def _infer_schema(stream: TextIO, options: ReadOptions) -> dict[str, pa.DataType]:
    """Return the Arrow type of each key, in order of first occurrence."""
    python_types_by_name: dict[str, set[type]] = defaultdict(set)
    for _, record in _iter_records(stream, options):
        for name, value in record.items():
            python_types_by_name[name].add(type(value))
        check_column_count(len(python_types_by_name))

    return {
        name: _select_arrow_type(python_types - {NoneType})
        for name, python_types in python_types_by_name.items()
    }


def _select_arrow_type(python_types: set[type]) -> pa.DataType:
    if python_types == {bool}:
        return pa.bool_()
    if python_types == {int}:
        return pa.int64()
    if python_types in ({float}, {int, float}):
        return pa.float64()
    return pa.string()


def _iter_records(stream: TextIO, options: ReadOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the flattened object of each line."""
    for line_number, line in iter_numbered_lines(stream, options):
        try:
            record = _flatten_object(json.loads(line))
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(
                f"Line {line_number} is not a JSON object, as JSON Lines requires. Correct it, or "
                f"skip it with `skip_lines={line_number}`."
            ) from error
        yield line_number, record


def _flatten_object(record: dict[str, Any]) -> dict[str, Any]:
    """Join nested keys with dots, so that {"card": {"type": 1}} becomes {"card.type": 1}."""
    if dict not in map(type, record.values()):
        return record

    flat_record: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            for nested_name, nested_value in _flatten_object(value).items():
                flat_record[f"{name}.{nested_name}"] = nested_value
        else:
            flat_record[name] = value
    return flat_record


def _convert_values(values: Sequence[Any], arrow_type: pa.DataType) -> pa.Array:
    """Return `values` as an array of `arrow_type`, or as text if that type cannot hold them."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        return pa.array(values, arrow_type)
    texts = [None if value is None else _encode_value(value) for value in values]
    return pa.array(texts, pa.string())


def _encode_value(value: Any) -> bytes:
    """Return `value` as UTF-8 text, escaping the lone surrogates that JSON allows."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else format_cell(value)
    return text.encode(errors="backslashreplace")
