"""Removal of the empty rows, units row and totals row that sheets and delimited text may have."""

import re
from collections.abc import Iterable, Iterator

lazy import pyarrow.compute as pc

from costkit.errors import InputError
from costkit.io.cells.numbers import is_number
from costkit.io.cells.strings import NUMERIC_MISSING_TOKENS, cast_to_text
from costkit.io.options import ReadOptions
from costkit.io.raw import RawBatch, compute_empty_row_mask
from costkit.text import clean_text, format_noun_count, quote_text

_TOTALS_LABEL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|total général|toplam"
    r"|итого|всего|合计|合計|总计|합계|جمع|جمع کل|مجموع|المجموع)( ?:)?"
)


def drop_non_data_rows(
    batches: Iterable[RawBatch], location_unit: str, options: ReadOptions, notes: list[str]
) -> Iterator[RawBatch]:
    """Yield `batches` without empty rows, a leading units row and a trailing totals row.

    A table of one column keeps its empty rows, because there they are missing values.
    """
    empty_row_count = 0
    # Each batch is withheld until the next non-empty one, because the last may end in totals.
    pending_batch: RawBatch | None = None
    for batch in batches:
        data_batch = batch
        if batch.cells.num_columns > 1:
            data_batch = batch.filter_rows(~compute_empty_row_mask(batch.cells))
        empty_row_count += batch.empty_line_count + len(batch) - len(data_batch)

        has_earlier_rows = pending_batch is not None and len(pending_batch) > 0
        if not has_earlier_rows and _has_units_row(data_batch):
            units_line = data_batch.line_numbers[0]
            notes.append(f"Left out the units in {location_unit} {units_line}.")
            data_batch = data_batch.drop_lines([units_line])

        if pending_batch is None:
            pending_batch = data_batch
        elif len(data_batch):
            if has_earlier_rows:
                yield pending_batch
            pending_batch = data_batch

    if empty_row_count:
        notes.append(f"Left out {format_noun_count(empty_row_count, 'empty row')}.")
    if pending_batch is not None:
        yield _drop_totals_row(pending_batch, location_unit, options, notes)


def _has_units_row(batch: RawBatch) -> bool:
    """Return whether each non-empty cell of the first row is a non-number above numbers."""
    if len(batch) < 3 or batch.cells.num_columns < 2:
        return False

    for cells in batch.cells.columns:
        first_cell, *next_cells = (cell.strip() for cell in cast_to_text(cells[:3]).to_pylist())
        if not first_cell:
            continue
        if first_cell[0].isdigit() or is_number(first_cell) or not any(map(is_number, next_cells)):
            return False
    return True


def _drop_totals_row(
    batch: RawBatch, location_unit: str, options: ReadOptions, notes: list[str]
) -> RawBatch:
    """Apply `options.totals` to the last row. If it is unset, a totals row raises `InputError`."""
    if len(batch) <= 1 or options.totals == "keep":
        return batch
    column_index = _find_totals_label_column(batch)
    if column_index is None:
        return batch

    totals_line = batch.line_numbers[-1]
    location = f"{location_unit} {totals_line}"
    if options.totals is None:
        label = batch.cells[column_index][-1].as_py()
        column_name = batch.cells.column_names[column_index]
        raise InputError(
            f"{location.capitalize()} looks like a totals row: it has {quote_text(label)} in "
            f"column {column_name!r}. Give `totals='skip'` or `totals='keep'`."
        )
    notes.append(f"Left out the totals in {location}.")
    return batch.drop_lines([totals_line])


def _find_totals_label_column(batch: RawBatch) -> int | None:
    """Return the index of the column in which the last row has a label such as "Total".

    The label must be the only text in that row, and must not occur earlier in its column.
    """
    last_row = [clean_text(cast_to_text(cells[-1:])[0].as_py()) for cells in batch.cells.columns]
    text_indices = [
        index
        for index, cell in enumerate(last_row)
        if cell not in NUMERIC_MISSING_TOKENS and not is_number(cell)
    ]
    if len(text_indices) != 1:
        return None
    column_index = text_indices[0]
    if not _TOTALS_LABEL.fullmatch(last_row[column_index]):
        return None

    cells = cast_to_text(batch.cells[column_index])
    first_occurrence = pc.index(cells, cells[-1]).as_py()
    return column_index if first_occurrence == len(batch) - 1 else None
