"""Reading a table of any length in batches, with the column types of a training table."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

lazy import pandas as pd
lazy import pyarrow as pa

from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.cells.conversion import BatchConverter
from costkit.io.directories import PartFile
from costkit.io.formats.header import build_column_names
from costkit.io.options import ReadOptions
from costkit.io.sources import Source, open_table
from costkit.text import find_column_index, format_quoted_list


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a source, before and after type conversion."""

    raw_cells: pa.Table  # All source columns, unconverted.
    frame: pd.DataFrame  # The requested columns, converted.
    # For each column of `frame`, its index among the source columns.
    column_indices: Mapping[str, int]


def stream_table(
    source: Source | PartFile,
    column_types: Mapping[str, ColumnType],
    options: ReadOptions = ReadOptions(),  # noqa: B008 (frozen)
    notes: list[str] | None = None,
    missing_column_hints: Mapping[str, str] | None = None,
    optional_columns: Collection[str] = (),
) -> Iterator[Batch]:
    """Yield `source` in batches, converting the columns in `column_types`.

    A source without rows yields one empty batch. `notes` is complete only once the iterator is
    exhausted. `missing_column_hints` maps a column name to the advice in the error for its absence.
    Only `optional_columns` may be absent.
    """
    if notes is None:
        notes = []
    requested_columns = list(column_types)
    # All training columns come from one file, so they have the same code page.
    code_page = next((column_type.code_page for column_type in column_types.values()), None)

    with open_table(source, requested_columns, options, notes, code_page) as raw_table:
        names = build_column_names(raw_table.header, options)
        column_indices = _find_column_indices(requested_columns, names)
        required_columns = [name for name in requested_columns if name not in optional_columns]
        _check_columns_exist(required_columns, names, column_indices, missing_column_hints or {})

        converter = BatchConverter(raw_table, options, column_types)
        for raw_batch in raw_table.batches:
            yield Batch(
                raw_cells=raw_batch.cells,
                frame=converter.convert_batch(raw_batch, column_indices),
                column_indices=column_indices,
            )
        notes += converter.format_notes()


def _find_column_indices(requested_columns: list[str], names: list[str]) -> dict[str, int]:
    """Return the index in `names` of each of the `requested_columns` that is present.

    A column that matches one request exactly is excluded from inexact matching, so "B" is not also
    used for "b" if both are requested.
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    name_counts = Counter(names)
    exact_matches = {name for name in requested_columns if name_counts[name] == 1}
    unmatched_names = ["" if name in exact_matches else name for name in names]

    column_indices = {}
    for name in requested_columns:
        if name in exact_matches:
            column_indices[name] = index_by_name[name]
            continue
        index = find_column_index(name, unmatched_names)
        if index is not None:
            column_indices[name] = index
    return column_indices


def _check_columns_exist(
    requested_columns: list[str],
    names: list[str],
    column_indices: Mapping[str, int],
    hints: Mapping[str, str],
) -> None:
    """Raise `InputError` if one of the `requested_columns` is not in `column_indices`."""
    missing_columns = [name for name in requested_columns if name not in column_indices]
    if not missing_columns:
        return

    first_missing = missing_columns[0]
    used_indices = set(column_indices.values())
    unused_names = [name for index, name in enumerate(names) if index not in used_indices]
    similar_names = get_close_matches(first_missing, unused_names, n=1)
    if first_missing in hints:
        hint = hints[first_missing]
    elif similar_names:
        hint = f"Is {similar_names[0]!r} meant to be {first_missing!r}?"
    else:
        hint = "Add what is missing."

    noun = "columns" if len(missing_columns) > 1 else "column"
    raise InputError(
        f"The table lacks the {noun} {format_quoted_list(missing_columns)}. "
        f"It has {format_quoted_list(names)}. {hint}"
    )
