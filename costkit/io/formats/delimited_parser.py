"""Parsing of the data rows of delimited text with pyarrow, tracking each row's line number."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, read_csv
lazy from pyarrow.csv import ReadOptions as ArrowReadOptions

from costkit.errors import InputError
from costkit.io.formats.header import Header
from costkit.io.limits import MAX_LINE_LENGTH
from costkit.io.options import ReadOptions
from costkit.io.raw import RawBatch, compute_empty_row_mask, concatenate_batches
from costkit.text import format_noun_count

_LINE_BREAK_RUN_PATTERN = r"[\r\n]+"
_ARROW_BLOCK_BYTES = 1 << 30  # Larger than any text block, so that pyarrow does not split one.


class _ParsedBlock(NamedTuple):
    """A parsed block of text.

    Row indices count regular and ragged rows, but not empty lines. Row `i` occupies the 0-based
    lines from `start_lines[i]` up to but excluding `stop_lines[i]`.
    """

    content: bytes
    line_offsets: np.ndarray  # The byte offset of each line, followed by the length of `content`.
    start_lines: np.ndarray
    stop_lines: np.ndarray
    cells: pa.Table  # The regular rows, which have the most common number of cells.
    ragged_rows: dict[int, InvalidRow]  # The other rows, by row index.

    @property
    def line_count(self) -> int:
        return len(self.line_offsets) - 1

    def get_row_bytes(self, row_index: int) -> bytes:
        start_offset = self.line_offsets[self.start_lines[row_index]]
        stop_offset = self.line_offsets[self.stop_lines[row_index]]
        return self.content[start_offset:stop_offset]


@dataclass
class DelimitedParser:
    """Parses the rows below `header`, one block of whole lines at a time."""

    header: Header
    separator: str
    skip_initial_space: bool  # A space follows each separator, even before an opening quote.
    options: ReadOptions

    def iter_batches(self, text_blocks: Iterable[str]) -> Iterator[RawBatch]:
        """Yield a batch for each of `text_blocks`, which start at the first data line."""
        line_number = self.header.first_data_line
        incomplete_row = b""  # A row whose quoted cell continues in the next block.
        for text in chain(text_blocks, [""]):  # The final empty block flushes `incomplete_row`.
            content = self._strip_initial_spaces(incomplete_row + text.encode())
            block = self._parse_block(content)
            incomplete_row = b""
            if text and self._has_incomplete_last_row(block):
                last_row_offset = block.line_offsets[block.start_lines[-1]]
                incomplete_row = content[last_row_offset:]
                block = self._parse_block(content[:last_row_offset])

            yield self._build_batch(block, line_number)
            line_number += block.line_count
            if len(incomplete_row) > MAX_LINE_LENGTH:
                raise _build_unclosed_quote_error(line_number)
        self.options.check_skip_lines(line_number - 1)

    def check_quotes(self, row_bytes: bytes, line_number: int) -> None:
        """Raise `InputError` if a multi-line row is invalid, which indicates a stray quote."""
        if len(row_bytes.splitlines()) > 1 and not self._has_closed_quotes(row_bytes):
            raise _build_unclosed_quote_error(line_number)

    def _has_incomplete_last_row(self, block: _ParsedBlock) -> bool:
        return len(block.start_lines) > 0 and not self._has_closed_quotes(block.get_row_bytes(-1))

    def _has_closed_quotes(self, row_bytes: bytes) -> bool:
        """Return whether each quoted cell ends with a quote, which pyarrow does not enforce."""
        reader = csv.reader(
            map(bytes.decode, row_bytes.splitlines()),
            delimiter=self.separator,
            skipinitialspace=self.skip_initial_space,
            strict=True,
        )
        try:
            next(reader)
        except csv.Error:
            return False
        return True

    def _strip_initial_spaces(self, content: bytes) -> bytes:
        """Remove leading spaces, because pyarrow recognises a quote only at the start of a cell."""
        if not self.skip_initial_space or b'"' not in content:
            return content
        cell_start = rf"(?<![^{re.escape(self.separator)}\r\n])"
        # Quoted cells are matched whole, so that the spaces inside them are preserved.
        pattern = rf'{cell_start}(?: *((?:"[^"]*"?)+)| +)'
        return re.sub(pattern.encode(), rb"\1", content)

    def _read_cells(self, content: bytes, width: int) -> tuple[pa.Table, dict[int, InvalidRow]]:
        """Return the rows with `width` cells, and the others by row index. Skip empty lines."""
        ragged_rows = {}

        def collect_ragged_row(row: InvalidRow) -> str:
            ragged_rows[row.number - 1] = row
            return "skip"

        names = [str(index) for index in range(width)]
        cells = read_csv(
            pa.py_buffer(content or b"\n"),
            ArrowReadOptions(column_names=names, block_size=_ARROW_BLOCK_BYTES, use_threads=False),
            ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                invalid_row_handler=collect_ragged_row,
            ),
            ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return cells, ragged_rows

    def _parse_block(self, content: bytes) -> _ParsedBlock:
        cells, ragged_rows = self._read_cells(content, self.header.valid_row_widths[0])
        line_offsets = _find_line_offsets(content)
        line_count = len(line_offsets) - 1

        has_one_row_per_line = line_count == len(cells) + len(ragged_rows)
        if has_one_row_per_line:
            start_lines = np.arange(line_count)
            stop_lines = start_lines + 1
        else:
            lines_per_row = _count_non_empty_lines_per_row(content, cells, ragged_rows)
            start_lines, stop_lines = _locate_rows(content, line_offsets, lines_per_row)
        return _ParsedBlock(content, line_offsets, start_lines, stop_lines, cells, ragged_rows)

    def _build_batch(self, block: _ParsedBlock, first_line_number: int) -> RawBatch:
        """Validate the rows of `block`, and return them in order with the header's columns."""
        line_numbers = first_line_number + block.start_lines
        lines_per_row = block.stop_lines - block.start_lines
        for row_index in np.flatnonzero(lines_per_row > 1).tolist():
            self.check_quotes(block.get_row_bytes(row_index), line_numbers[row_index])

        regular_line_numbers = np.delete(line_numbers, list(block.ragged_rows))
        batches = [self._trim_batch(RawBatch(block.cells, regular_line_numbers))]

        ragged_by_width, empty_ragged_count = self._group_ragged_rows(block, line_numbers)
        for width, text_by_line in ragged_by_width.items():
            cells, _ = self._read_cells("\n".join(text_by_line.values()).encode(), width)
            batches.append(self._trim_batch(RawBatch(cells, np.array(list(text_by_line)))))

        batch = concatenate_batches(batches)
        if ragged_by_width:
            row_order = batch.line_numbers.argsort()
            batch = RawBatch(batch.cells.take(row_order), batch.line_numbers[row_order])

        empty_line_count = block.line_count - int(lines_per_row.sum()) + empty_ragged_count
        return RawBatch(batch.cells, batch.line_numbers, empty_line_count)

    def _group_ragged_rows(
        self, block: _ParsedBlock, line_numbers: np.ndarray
    ) -> tuple[dict[int, dict[int, str]], int]:
        """Return the text of valid ragged rows by width and line number, and the empty row count.

        A valid ragged row differs from the regular rows only in trailing separators. Any other
        raises `InputError`, unless it is in `skip_lines`.
        """
        ragged_by_width: dict[int, dict[int, str]] = {}
        empty_row_count = 0
        for row_index, row in block.ragged_rows.items():
            line_number = line_numbers[row_index]
            if all(cell.strip() in ("", '""') for cell in row.text.split(self.separator)):
                empty_row_count += 1
            elif row.actual_columns in self.header.valid_row_widths:
                ragged_by_width.setdefault(row.actual_columns, {})[line_number] = row.text
            elif line_number not in self.options.skip_lines:
                raise self._build_width_error(line_number, row.actual_columns)
        return ragged_by_width, empty_row_count

    def _trim_batch(self, batch: RawBatch) -> RawBatch:
        """Drop `skip_lines` and the columns beyond the header, which must be empty."""
        batch = batch.drop_lines(self.options.skip_lines)
        column_count = len(self.header.names)
        actual_width = batch.cells.num_columns

        extra_cells = batch.cells.select(range(column_count, actual_width))
        too_wide_lines = batch.line_numbers[~compute_empty_row_mask(extra_cells)]
        if len(too_wide_lines):
            raise self._build_width_error(too_wide_lines[0], actual_width)

        cells = batch.cells.select(range(column_count)).rename_columns(self.header.names)
        return RawBatch(cells, batch.line_numbers)

    def _build_width_error(self, line_number: int, width: int) -> InputError:
        names = self.header.names
        if width < len(names):
            problem = f"it ends before column {names[width]!r}"
        else:
            problem = f"it continues after the last column, {names[-1]!r}"
        return InputError(
            f"Line {line_number} has {format_noun_count(width, 'cell')} but the table has "
            f"{format_noun_count(len(names), 'column')}: {problem}. Correct the line (a cell "
            f"that contains {self.separator!r} needs quotes), or skip it with "
            f"`skip_lines={line_number}`."
        )


def _find_line_offsets(content: bytes) -> np.ndarray:
    """Return the offset of each line, then `len(content)`. Lines end in LF, CRLF or CR."""
    byte_values = np.frombuffer(content, np.uint8)
    line_end_mask = byte_values == ord("\n")
    if b"\r" in content:
        lone_return_mask = (byte_values[:-1] == ord("\r")) & ~line_end_mask[1:]
        line_end_mask[:-1] |= lone_return_mask
    line_end_mask[-1:] = True  # A slice, because `content` may be empty.
    return np.append(0, np.flatnonzero(line_end_mask) + 1)


def _count_non_empty_lines_per_row(
    content: bytes, cells: pa.Table, ragged_rows: dict[int, InvalidRow]
) -> np.ndarray:
    """Return, for each row, one plus the number of runs of line breaks in its cells."""
    break_counts = np.zeros(len(cells), dtype=int)
    if b'"' in content:  # Only a quoted cell can contain a line break.
        for column in cells.columns:
            break_counts += pc.count_substring_regex(column, _LINE_BREAK_RUN_PATTERN).to_numpy()

    ragged_break_counts = [
        len(re.findall(_LINE_BREAK_RUN_PATTERN, row.text)) for row in ragged_rows.values()
    ]
    # `np.insert` takes positions among the regular rows alone.
    insert_positions = [row_index - rank for rank, row_index in enumerate(ragged_rows)]
    return 1 + np.insert(break_counts, insert_positions, ragged_break_counts)


def _locate_rows(
    content: bytes, line_offsets: np.ndarray, non_empty_lines_per_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the 0-based first line and the exclusive last line of each row."""
    line_count = len(line_offsets) - 1
    first_bytes = np.frombuffer(content, np.uint8)[line_offsets[:-1]]
    non_empty_lines = np.flatnonzero(~np.isin(first_bytes, list(b"\r\n")))

    cumulative_counts = np.cumsum(non_empty_lines_per_row)
    start_lines = non_empty_lines[cumulative_counts - non_empty_lines_per_row]
    # An unclosed quote also includes the final line break, so its row counts one line too many.
    stop_candidates = np.append(non_empty_lines + 1, line_count)
    return start_lines, stop_candidates[cumulative_counts - 1]


def _build_unclosed_quote_error(line_number: int) -> InputError:
    return InputError(
        f"A quote opens in line {line_number} and is not closed, so the following lines would be "
        'read as one cell. Remove it, or write it as "" inside a quoted cell.'
    )
