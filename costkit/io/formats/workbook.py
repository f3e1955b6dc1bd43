"""A reader for one sheet of a spreadsheet workbook."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import IO, Any, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook

from costkit.errors import InputError, build_unknown_name_error
from costkit.io.cells.strings import format_cell
from costkit.io.files import has_signature
from costkit.io.formats.header import (
    Header,
    HeaderSniffer,
    Record,
    compute_sample_line_count,
    compute_used_width,
)
from costkit.io.formats.non_data_rows import drop_non_data_rows
from costkit.io.formats.xlsx import XLSX_WORKBOOK_MEMBER, CellReference, scan_sheet
from costkit.io.limits import (
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
    check_decompressed_size,
    check_sheet_size,
)
from costkit.io.options import ReadOptions
from costkit.io.raw import RawBatch, RawTable
from costkit.text import clean_text, format_quoted_list

_ZIP_SIGNATURE = rb"PK\x03\x04"
_XLS_SIGNATURE = rb"\xd0\xcf\x11\xe0"
_XLSB_WORKBOOK_MEMBER = "xl/workbook.bin"
_ODS_CONTENT_MEMBER = "content.xml"
_WORKBOOK_MEMBERS = {XLSX_WORKBOOK_MEMBER, _XLSB_WORKBOOK_MEMBER, _ODS_CONTENT_MEMBER}
_ODS_ROW_SPAN = re.compile(rb'number-rows-spanned="(?!1")')
_MERGED_CELLS_NOTE = "Gave the value of merged cells to each of them."

# The 0-based (row, column) of the top left and the bottom right cell, both inclusive.
type _CellRange = tuple[tuple[int, int], tuple[int, int]]


class _Sheet(NamedTuple):
    """The content of one sheet. All `rows` have the same length, and start at cell A1."""

    name: str
    rows: list[list[Any]]
    sniffer: HeaderSniffer
    merged_ranges: list[_CellRange]
    unevaluated_formulas: list[CellReference]


def is_workbook(file: IO[bytes]) -> bool:
    """Return whether `file` is an xls, xlsx, xlsb or ods workbook."""
    if not has_signature(file, _ZIP_SIGNATURE):
        return has_signature(file, _XLS_SIGNATURE)
    with zipfile.ZipFile(file) as archive:
        file.seek(0)
        return not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())


def open_workbook(
    file: IO[bytes], requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open `options.sheet`, or else the sheet with the most `requested_columns`."""
    is_zip_archive = has_signature(file, b"PK")
    with zipfile.ZipFile(file) if is_zip_archive else nullcontext() as archive:
        if archive is not None:
            _validate_archive(archive)
        sheet = _select_sheet(_read_sheets(file, archive, requested_columns, options))
    notes.append(f"Read sheet {sheet.name!r}.")
    options.check_skip_lines(len(sheet.rows))

    header = sheet.sniffer.detect_header("row", notes)
    _check_formulas_are_evaluated(sheet, header, options)
    _fill_merged_cells(sheet, header, notes)

    batch = _build_batch(sheet.rows, header, options)
    return RawTable(
        batch.cells.column_names,
        drop_non_data_rows([batch], "row", options, notes),
        location_unit="row",
        header_line=header.line_number,
    )


def _validate_archive(archive: zipfile.ZipFile) -> None:
    """Raise `InputError` if the workbook is too large, or is ods with cells merged over rows."""
    members = {member.filename: member for member in archive.infolist()}
    decompressed_bytes = sum(member.file_size for member in members.values())
    compressed_bytes = sum(member.compress_size for member in members.values())
    check_decompressed_size(decompressed_bytes, compressed_bytes)
    if decompressed_bytes > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"The workbook decompresses to more than {MAX_WORKBOOK_BYTES // 10**9} GB, which is "
            "the limit. Save the sheet as CSV."
        )

    if _ODS_CONTENT_MEMBER in members and _ODS_ROW_SPAN.search(archive.read(_ODS_CONTENT_MEMBER)):
        raise InputError(
            "Cells that are merged over rows are not supported in ods. Save the workbook as xlsx."
        )


def _read_sheets(
    file: IO[bytes],
    archive: zipfile.ZipFile | None,
    requested_columns: Sequence[str],
    options: ReadOptions,
) -> list[_Sheet]:
    """Return the non-empty sheets, or only `options.sheet` if it is set."""
    try:
        sheets = _iter_sheets(file, archive, requested_columns, options)
        return [sheet for sheet in sheets if sheet.sniffer.records]
    except (CalamineError, KeyError, SyntaxError) as error:
        if "limit exceeded" in str(error):
            # calamine's own limit is twice `MAX_SHEET_CELLS`, and applies before it allocates.
            check_sheet_size(MAX_SHEET_CELLS + 1)
        raise InputError(
            f"Cannot read the workbook ({error}). Save it again, without a password."
        ) from error


def _iter_sheets(
    file: IO[bytes],
    archive: zipfile.ZipFile | None,
    requested_columns: Sequence[str],
    options: ReadOptions,
) -> Iterator[_Sheet]:
    member_names = archive.namelist() if archive is not None else []
    # calamine does not report the merged ranges of an ods workbook.
    has_merged_ranges = _ODS_CONTENT_MEMBER not in member_names

    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    sheet_names = workbook.sheet_names
    if options.sheet is not None:
        sheet_names = [_resolve_sheet_name(str(options.sheet), sheet_names)]

    for name in sheet_names:
        unevaluated_formulas = []
        if archive is not None and XLSX_WORKBOOK_MEMBER in member_names:
            unevaluated_formulas = scan_sheet(archive, name)

        sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
        last_row_index, last_column_index = sheet.end or (0, 0)
        check_sheet_size((last_row_index + 1) * (last_column_index + 1))

        rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        sniffer = _build_sniffer(rows, requested_columns, options)
        merged_ranges = sheet.merged_cell_ranges if has_merged_ranges and sniffer.records else []
        yield _Sheet(name, rows, sniffer, merged_ranges, unevaluated_formulas)


def _build_sniffer(
    rows: list[list[Any]], requested_columns: Sequence[str], options: ReadOptions
) -> HeaderSniffer:
    sample_rows = rows[: compute_sample_line_count(options)]
    records = [
        Record(row_number, row_number, list(map(_format_sheet_cell, row)))
        for row_number, row in enumerate(sample_rows, 1)
    ]
    return HeaderSniffer(records, requested_columns, options)


def _resolve_sheet_name(requested: str, sheet_names: list[str]) -> str:
    """Return the sheet with the `requested` name, ignoring case, or else that 1-based number."""
    name_by_key = {str(number): name for number, name in enumerate(sheet_names, 1)}
    name_by_key |= {clean_text(name): name for name in sheet_names}
    key = clean_text(requested)
    if key not in name_by_key:
        raise build_unknown_name_error("sheet", requested, sheet_names)
    return name_by_key[key]


def _select_sheet(sheets: list[_Sheet]) -> _Sheet:
    """Return the sheet with the most requested columns, or raise `InputError` for a tie."""
    if not sheets:
        raise InputError("The sheet is empty. Check the file, and `sheet` if you gave it.")

    match_counts = [sheet.sniffer.compute_score().matched_name_count for sheet in sheets]
    max_count = max(match_counts)
    best_sheets = [
        sheet for sheet, count in zip(sheets, match_counts, strict=True) if count == max_count
    ]
    if len(best_sheets) > 1:
        names = format_quoted_list([sheet.name for sheet in best_sheets])
        raise InputError(f"The workbook has the sheets {names}. Choose one with `sheet`.")
    return best_sheets[0]


def _check_formulas_are_evaluated(sheet: _Sheet, header: Header, options: ReadOptions) -> None:
    """Raise `InputError` if a formula inside the table has no cached value."""
    skipped_rows = set(options.skip_lines)
    if options.totals == "skip":
        skipped_rows.add(len(sheet.rows))

    for cell in sheet.unevaluated_formulas:
        is_in_rows = cell.row_number >= header.line_number and cell.row_number not in skipped_rows
        is_in_columns = cell.column_number <= len(header.names)
        if is_in_rows and is_in_columns:
            raise InputError(
                f"Cell {cell.address} has a formula with no stored value, as in a workbook that a "
                "program wrote. Open and save it in a spreadsheet application to evaluate the "
                "formulas."
            )


def _fill_merged_cells(sheet: _Sheet, header: Header, notes: list[str]) -> None:
    """Copy the value of each merged range among the data rows to all of its cells, in place.

    A range across the whole sheet is a caption, and is not filled.
    """
    rows = sheet.rows
    sheet_width = len(rows[0])
    for (top, left), (bottom, right) in sheet.merged_ranges:
        width = min(right + 1, sheet_width) - left
        starts_in_data = header.first_data_line - 1 <= top < len(rows) and width > 0
        is_caption = width > 1 and width == sheet_width
        if not starts_in_data or is_caption:
            continue

        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [rows[top][left]] * width
        if _MERGED_CELLS_NOTE not in notes:
            notes.append(_MERGED_CELLS_NOTE)


def _build_batch(rows: list[list[Any]], header: Header, options: ReadOptions) -> RawBatch:
    """Return all data rows. Cells to the right of the header become unnamed columns."""
    data_width = max(map(compute_used_width, rows[header.first_data_line - 1 :]), default=0)
    names = header.names + [""] * (data_width - len(header.names))

    row_numbers = np.arange(header.first_data_line, len(rows) + 1)
    row_numbers = row_numbers[~np.isin(row_numbers, options.skip_lines)]
    data_rows = [rows[row_number - 1] for row_number in row_numbers]
    arrays = [_build_array([row[index] for row in data_rows]) for index in range(len(names))]
    return RawBatch(pa.table(arrays, names=names), row_numbers)


def _build_array(cells: list[Any]) -> pa.Array:
    """Return floats if all cells are numbers or empty, so that no decimal mark is inferred."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_format_sheet_cell, cells), pa.string())


def _format_sheet_cell(cell: Any) -> str:
    # An error cell is an object whose `value` is a string such as "#DIV/0!".
    return format_cell(getattr(cell, "value", cell))
