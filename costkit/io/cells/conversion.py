"""Conversion of raw batches to DataFrames, with resolution of decimal marks and date orders."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.errors import InputError
from costkit.io.cells.categories import map_boolean_column, parse_categories, parse_free_text
from costkit.io.cells.column import ColumnType, ParsedColumn, RawColumn, format_missing_notes
from costkit.io.cells.dates import SECONDS_PER_DAY, parse_dates
from costkit.io.cells.inference import infer_kind
from costkit.io.cells.numbers import (
    DURATION_UNIT,
    find_common_unit,
    has_numeric_type,
    parse_numbers,
)
from costkit.io.limits import MAX_CELL_LENGTH
from costkit.io.options import ReadOptions
from costkit.io.raw import LINES_PER_PART, RawBatch, RawTable
from costkit.text import format_noun_count, format_quoted_list, quote_text

_OPTION_HINT_BY_KIND = {
    "number": "`decimal='.'` or `decimal=','`",
    "date": "`date_order='dmy'` or `date_order='mdy'`",
}
_DECIMAL_MARK_BY_SEPARATOR = {",": ".", ";": ","}
_CONVENTION_DESCRIPTIONS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
}
_AMBIGUITY_BY_KIND = {
    "number": "where the mark could be a decimal mark or a thousands separator",
    "date": "where the order of day and month is ambiguous",
}


class BatchConverter:
    """Converts the batches of one table to typed columns.

    Once a column's values have depended on a convention (a decimal mark or a date order), later
    batches use the same one.

    Parameters
    ----------
    raw_table : RawTable
        The table that the batches come from.
    options : ReadOptions
    known_types : mapping of str to ColumnType
        Types from the training file, the source or the user. Other columns are inferred.

    Attributes
    ----------
    column_types : dict of str to ColumnType
        The type of each column in the most recent batch.
    """

    def __init__(
        self, raw_table: RawTable, options: ReadOptions, known_types: Mapping[str, ColumnType]
    ) -> None:
        self.column_types: dict[str, ColumnType] = {}
        self._raw_table = raw_table
        self._options = options
        self._known_types = known_types
        self._convention_by_column: dict[str, str] = {}
        self._inferred_conventions_by_kind: dict[str, set[str]] = defaultdict(set)
        # The inner dicts are insertion-ordered sets of column names.
        self._columns_by_note: dict[str, dict[str, None]] = defaultdict(dict)

    def convert_batch(self, batch: RawBatch, column_indices: Mapping[str, int]) -> pd.DataFrame:
        """Convert the columns of `batch` at `column_indices`, whose keys name the results."""
        columns = [self._build_column(batch, name, index) for name, index in column_indices.items()]
        parsed_columns = [self._parse_column(column) for column in columns]

        # Collect these first, because any column can resolve an ambiguous one.
        for parsed in parsed_columns:
            if parsed.inferred_convention:
                self._inferred_conventions_by_kind[parsed.kind].add(parsed.inferred_convention)

        values_by_name = {
            column.name: self._resolve_values(column, parsed)
            for column, parsed in zip(columns, parsed_columns, strict=True)
        }
        return pd.DataFrame(values_by_name, index=pd.RangeIndex(len(batch)))

    def format_notes(self) -> list[str]:
        """Return each note from the batches so far, with the columns that it applies to."""
        return [
            f"{note}: {format_quoted_list(list(names))}."
            for note, names in self._columns_by_note.items()
        ]

    def _build_column(self, batch: RawBatch, name: str, column_index: int) -> RawColumn:
        known_type = self._known_types.get(name, ColumnType("string"))
        missing_tokens = tuple(dict.fromkeys([*known_type.missing, *self._options.missing]))
        cells = batch.cells.column(column_index).combine_chunks()
        column = RawColumn(
            name, cells, batch.line_numbers, self._raw_table.format_location, missing_tokens
        )
        _check_cell_length(column)
        if known_type.truth:
            return map_boolean_column(column, known_type.truth)
        return column

    def _parse_column(self, column: RawColumn) -> ParsedColumn:
        known_type = self._known_types.get(column.name)
        if known_type is None or known_type.kind == "string":
            return infer_kind(column, self._options.decimal, allow_numbers=known_type is None)
        if known_type.kind == "date":
            return parse_dates(column, allow_numeric=True)
        if known_type.kind == "number":
            return self._parse_known_numbers(column, known_type)
        return ParsedColumn(known_type.kind)

    def _parse_known_numbers(self, column: RawColumn, known_type: ColumnType) -> ParsedColumn:
        """Parse `column` as numbers, and reconcile its unit with that of `known_type`."""
        unit = known_type.unit
        if not unit and not has_numeric_type(column.cells):
            unit = find_common_unit(column)
        numbers = parse_numbers(column, unit, self._get_fixed_convention(column, "number"))

        if known_type.unit and numbers.unit == known_type.unit:
            # The notes on this unit were already reported for the training file.
            numbers.notes = [note for note in numbers.notes if note.endswith("missing")]
        elif known_type.largest is not None and not numbers.unit:
            if known_type.unit == "%":
                _check_percentage_scale(column, numbers, known_type.largest)
            else:
                _rescale_fractional_days(numbers, known_type.largest)

        mismatch_notes = _format_unit_mismatch_notes(known_type.unit, numbers.unit)
        if mismatch_notes and column.sample:
            numbers.notes += mismatch_notes
        return numbers

    def _resolve_values(self, column: RawColumn, parsed: ParsedColumn) -> Any:
        """Return the final values of `column`, and record its notes and its type."""
        convention = None
        if parsed.values_by_convention:
            convention = self._resolve_convention(column, parsed)
            values = _get_valid_values(column, parsed, convention or parsed.best_conventions[0])
        else:
            parse_strings = parse_free_text if parsed.kind == "text" else parse_categories
            values, notes = parse_strings(column)
            parsed.notes += notes

        self._record_notes(column.name, parsed.notes)
        has_scaled_unit = parsed.unit in ("%", DURATION_UNIT)
        self.column_types[column.name] = ColumnType(
            kind=parsed.kind,
            convention=convention,
            unit=parsed.unit,
            separator=self._raw_table.separator if parsed.kind == "number" else None,
            missing=tuple(column.missing_tokens),
            code_page=self._raw_table.code_page,
            largest=_compute_max_magnitude(values) if has_scaled_unit else None,
        )
        return values

    def _record_notes(self, column_name: str, notes: list[str]) -> None:
        """Record `notes`, except those on missing tokens that the known type already lists."""
        known_type = self._known_types.get(column_name)
        redundant_notes = format_missing_notes(known_type.missing) if known_type else []
        for note in notes:
            if note not in redundant_notes:
                self._columns_by_note[note][column_name] = None

    def _resolve_convention(self, column: RawColumn, parsed: ParsedColumn) -> str | None:
        """Return the convention of `column`, or None if it is unknown and affects no value.

        In order of precedence, it comes from the options, an earlier batch, the cells of this
        column, the other columns, the training file and the separator.
        """
        ambiguous_row = parsed.find_first_ambiguous_row()
        convention = (
            self._get_fixed_convention(column, parsed.kind)
            or parsed.inferred_convention
            or self._get_table_convention(parsed.kind)
            or self._get_training_convention(column, ambiguous_row)
        )
        if ambiguous_row is not None:
            if not convention:
                convention = self._get_default_convention(column, parsed.kind, ambiguous_row)
            self._check_parts_are_consistent(column, convention, ambiguous_row)

        affects_values = ambiguous_row is not None or parsed.inferred_convention is not None
        if convention and affects_values:
            self._convention_by_column[column.name] = convention
            if self._is_convention_unexpected(column, convention, ambiguous_row):
                parsed.notes.append(f"Read with {_CONVENTION_DESCRIPTIONS[convention]}")
        return convention

    def _get_fixed_convention(self, column: RawColumn, kind: str) -> str | None:
        """Return the convention from the options, or else from an earlier batch."""
        option_value = self._options.decimal if kind == "number" else self._options.date_order
        return option_value or self._convention_by_column.get(column.name)

    def _get_table_convention(self, kind: str) -> str | None:
        """Return the convention inferred from the columns of this `kind`, if they all agree."""
        conventions = self._inferred_conventions_by_kind[kind]
        return next(iter(conventions)) if len(conventions) == 1 else None

    def _get_training_convention(self, column: RawColumn, ambiguous_row: int | None) -> str | None:
        """Return the convention of the training file.

        If the field separator has changed and the ambiguous cell contains the decimal mark that the
        new separator implies, return that mark instead.
        """
        known_type = self._known_types.get(column.name)
        if known_type is None:
            return None

        separator = self._raw_table.separator
        has_new_separator = known_type.kind == "number" and separator != known_type.separator
        if ambiguous_row is not None and has_new_separator:
            decimal_mark = _DECIMAL_MARK_BY_SEPARATOR.get(separator or "")
            if decimal_mark and decimal_mark in column.get_text(ambiguous_row):
                return decimal_mark
        return known_type.convention

    def _get_default_convention(self, column: RawColumn, kind: str, ambiguous_row: int) -> str:
        """Return "." if it is a safe default for the ambiguous cell, or else raise `InputError`."""
        if kind == "number":
            is_comma_separated = self._raw_table.separator == ","
            if is_comma_separated or not self._is_decimal_comma_likely(column, ambiguous_row):
                return "."
        raise InputError(
            f"{column.describe_cell(ambiguous_row)}, {_AMBIGUITY_BY_KIND[kind]}. "
            f"Give {_OPTION_HINT_BY_KIND[kind]}."
        )

    def _is_decimal_comma_likely(self, column: RawColumn, row_index: int) -> bool:
        return "," in column.get_text(row_index) or self._raw_table.separator == ";"

    def _is_convention_unexpected(
        self, column: RawColumn, convention: str, ambiguous_row: int | None
    ) -> bool:
        """Return whether the user needs a note that `column` is read with `convention`."""
        known_type = self._known_types.get(column.name)
        if known_type is not None and known_type.convention == convention:
            return False
        if convention != ".":
            return True
        return ambiguous_row is not None and self._is_decimal_comma_likely(column, ambiguous_row)

    def _check_parts_are_consistent(
        self, column: RawColumn, convention: str, ambiguous_row: int
    ) -> None:
        """Raise `InputError` if `convention` may come from a part with another separator."""
        if len(self._raw_table.part_separators) <= 1 or self._options.decimal:
            return
        if convention == "," or (convention == "." and "," in column.get_text(ambiguous_row)):
            raise InputError(
                f"{column.describe_cell(ambiguous_row)}, {_AMBIGUITY_BY_KIND['number']}, and the "
                "parts differ in format or separator. Save all parts in the same format."
            )


def _get_valid_values(column: RawColumn, parsed: ParsedColumn, convention: str) -> np.ndarray:
    """Return the values under `convention`, or raise `InputError` for the first invalid cell."""
    invalid_indices = np.flatnonzero(parsed.compute_invalid_mask(convention))
    if not len(invalid_indices):
        return parsed.values_by_convention[convention]

    row_index = int(invalid_indices[0])
    line_number = column.line_numbers[row_index]
    is_in_part = line_number >= LINES_PER_PART  # `skip_lines` cannot address a single part.
    skip_hint = "remove the row" if is_in_part else f"skip the row with `skip_lines={line_number}`"

    is_valid_under_other_convention = not parsed.unparsed_mask[row_index]
    if is_valid_under_other_convention:
        raise InputError(
            f"{column.describe_cell(row_index)}, which does not match the column's {parsed.kind}s "
            f"with {_CONVENTION_DESCRIPTIONS[convention]}. Use one format in the column, "
            f"{skip_hint}, or give {_OPTION_HINT_BY_KIND[parsed.kind]}."
        )

    problem = f"which is not a {parsed.kind}"
    if len(invalid_indices) > 1:
        problem += f" ({format_noun_count(len(invalid_indices), 'such cell')})"
    token = quote_text(column.get_text(row_index).strip())
    raise InputError(
        f"{column.describe_cell(row_index)}, {problem}. Correct it, read it as missing with "
        f"`missing={token}`, {skip_hint}, or fit with `categorical={column.name!r}`."
    )


def _compute_magnitudes(values: np.ndarray) -> np.ndarray:
    """Return the absolute values of the finite, non-zero `values`."""
    return np.abs(values[np.isfinite(values) & (values != 0)])


def _compute_max_magnitude(values: np.ndarray) -> float:
    """Return the maximum finite absolute value, rounded to one significant digit."""
    max_magnitude = _compute_magnitudes(values).max(initial=0)
    return float(f"{max_magnitude:.1g}")


def _rescale_fractional_days(numbers: ParsedColumn, training_max_seconds: float) -> None:
    """Convert unitless durations from days, as spreadsheets store them, to seconds in place.

    They are left as seconds if all are integers, or if their median in days would be at least twice
    `training_max_seconds`.
    """
    magnitudes = _compute_magnitudes(numbers.best_values)
    has_fractions = (magnitudes % 1).any()
    if has_fractions and np.median(magnitudes) * SECONDS_PER_DAY < 2 * training_max_seconds:
        numbers.values_by_convention = {
            decimal_mark: (days * SECONDS_PER_DAY).round(3)
            for decimal_mark, days in numbers.values_by_convention.items()
        }
        numbers.notes.append("Took numbers for a spreadsheet's fractions of a day")


def _check_percentage_scale(column: RawColumn, numbers: ParsedColumn, training_max: float) -> None:
    """Raise `InputError` if unitless `numbers` are too large to be fractions.

    Spreadsheets store percentages as fractions, so a number without a percent sign is read as one.
    """
    values = numbers.best_values
    magnitudes = _compute_magnitudes(values)
    max_plausible = 2 * training_max
    if len(magnitudes) and np.median(magnitudes) > max_plausible:
        row_index = int((np.abs(values) > max_plausible).argmax())
        raise InputError(
            f"{column.describe_cell(row_index)}, which held percentages up to about "
            f"{100 * training_max:g}% in training. Without a percent sign a number is a fraction, "
            "so write 5% or 0.05, not 5."
        )


def _format_unit_mismatch_notes(training_unit: str, observed_unit: str) -> list[str]:
    if training_unit == "%" and observed_unit != "%":
        return ["Took numbers without the percent sign of the training file as fractions"]
    if training_unit and observed_unit and observed_unit != training_unit:
        return [f"Did not convert {observed_unit!r} to the training file's {training_unit!r}"]
    return []


def _check_cell_length(column: RawColumn) -> None:
    """Raise `InputError` if a cell has more than `MAX_CELL_LENGTH` characters."""
    if column.cells.type not in (pa.string(), pa.large_string()):
        return
    # The byte length is an upper bound on the character length, and is faster to compute.
    max_byte_length = pc.max(pc.binary_length(column.cells)).as_py() or 0
    if max_byte_length <= MAX_CELL_LENGTH:
        return

    too_long_mask = pc.greater(pc.utf8_length(column.cells), MAX_CELL_LENGTH)
    row_index = pc.index(too_long_mask, True).as_py()
    if row_index >= 0:
        location = column.format_location(column.line_numbers[row_index])
        raise InputError(
            f"A cell in {location}, column {column.name!r}, is longer than the limit of "
            f"{MAX_CELL_LENGTH:,} characters. Shorten it, or check it for an unclosed quote."
        )
