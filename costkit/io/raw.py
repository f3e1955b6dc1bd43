"""A table before type conversion: its header, and its cells in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.io.cells.column import ColumnType
from costkit.io.cells.strings import cast_to_text, cast_to_unambiguous_text
from costkit.io.limits import compute_batch_size

# In a directory of parts, a row's line number is `part_number * LINES_PER_PART + line_in_part`,
# with parts numbered from 1.
LINES_PER_PART = 2**40


@dataclass(frozen=True)
class RawBatch:
    """Unconverted cells, with the 1-based line or row number of each row in the source."""

    cells: pa.Table
    line_numbers: np.ndarray
    # Empty lines that the parser omitted, to avoid allocating a cell per column for each.
    empty_line_count: int = 0

    def __len__(self) -> int:
        return len(self.line_numbers)

    def filter_rows(self, row_mask: np.ndarray) -> RawBatch:
        """Return the rows where `row_mask` is true."""
        if row_mask.all():
            return self
        return RawBatch(self.cells.filter(row_mask), self.line_numbers[row_mask])

    def drop_lines(self, line_numbers: Sequence[int]) -> RawBatch:
        """Return the rows whose line number is not in `line_numbers`."""
        if not line_numbers:
            return self
        return self.filter_rows(~np.isin(self.line_numbers, line_numbers))


@dataclass
class RawTable:
    """An open source of any format.

    Attributes
    ----------
    header : list of str
        The column names as in the source, which may be empty or duplicated.
    batches : iterator of RawBatch
        At least one batch, which may be empty.
    location_unit : {"row", "line"}
        What messages call a line number of this source.
    header_line : int or None
        The line number of the header, for delimited text and sheets.
    separator : str or None
        The field separator of a text source.
    code_page : str or None
        The encoding of a text source, unless it is Unicode.
    declared_types : dict of int to ColumnType
        The types that the source declares, by column index.
    part_names : sequence of str
        For a directory, the relative paths of its parts.
    part_separators : set of str or None
        For a directory, the separators of the parts that have been read so far.
    """

    header: list[str]
    batches: Iterator[RawBatch]
    location_unit: str = "row"
    header_line: int | None = None
    separator: str | None = None
    code_page: str | None = None
    declared_types: dict[int, ColumnType] = field(default_factory=dict)
    part_names: Sequence[str] = ()
    part_separators: set[str | None] = field(default_factory=set)

    def format_location(self, line_number: int) -> str:
        """Return the location of a row for a message, such as "line 3 of 'a.csv'"."""
        part_number, line_in_part = divmod(int(line_number), LINES_PER_PART)
        location = f"{self.location_unit} {line_in_part}"
        if part_number:
            location += f" of {self.part_names[part_number - 1]!r}"
        return location


def concatenate_batches(batches: Sequence[RawBatch]) -> RawBatch:
    """Concatenate `batches`. A column whose type differs between them becomes text."""
    tables = [batch.cells for batch in batches]
    if any(table.schema != tables[0].schema for table in tables):
        segments_by_column = zip(*(table.columns for table in tables), strict=True)
        columns = [_concatenate_column(segments) for segments in segments_by_column]
        tables = [pa.table(columns, names=tables[0].column_names)]
    line_numbers = np.concatenate([batch.line_numbers for batch in batches])
    return RawBatch(pa.concat_tables(tables), line_numbers)


def _concatenate_column(segments: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({segment.type for segment in segments}) > 1:
        return pa.chunked_array([cast_to_unambiguous_text(segment) for segment in segments])
    chunks = [chunk for segment in segments for chunk in segment.chunks]
    return pa.chunked_array(chunks, segments[0].type)


def build_batches(
    numbered_rows: Iterator[tuple[int, Sequence[Any]]],
    column_names: list[str],
    build_array: Callable[[int, Sequence[Any]], pa.Array],
) -> Iterator[RawBatch]:
    """Group rows of Python objects into batches, of which the last may be empty.

    `numbered_rows` yields a line number and the cells of a row. `build_array` takes a column index
    and the cells of that column.
    """
    # Python objects need far more memory than Arrow cells, so these batches are smaller.
    batch_size = compute_batch_size(len(column_names)) // 10
    while True:
        batch_rows = list(islice(numbered_rows, batch_size))
        if batch_rows:
            columns = list(zip(*(cells for _, cells in batch_rows), strict=True))
        else:
            columns = [()] * len(column_names)
        arrays = [build_array(index, cells) for index, cells in enumerate(columns)]
        line_numbers = np.array([line_number for line_number, _ in batch_rows], int)
        yield RawBatch(pa.table(arrays, names=column_names), line_numbers)
        if len(batch_rows) < batch_size:
            return


def compute_empty_row_mask(table: pa.Table) -> np.ndarray:
    """Return the mask of rows in which every cell is null, empty or whitespace."""
    empty_row_mask = np.ones(len(table), dtype=bool)
    for cells in table.columns:
        if not empty_row_mask.any():
            break
        empty_cell_mask = pc.equal(pc.utf8_trim_whitespace(cast_to_text(cells)), "")
        empty_row_mask &= empty_cell_mask.to_numpy(zero_copy_only=False)
    return empty_row_mask
