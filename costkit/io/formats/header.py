"""Detection of the header among the first rows of a table, and construction of column names."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from costkit.errors import InputError
from costkit.io.cells.dates import is_date
from costkit.io.cells.numbers import is_number
from costkit.io.cells.strings import NUMERIC_MISSING_TOKENS
from costkit.io.limits import check_column_count
from costkit.io.options import ReadOptions
from costkit.text import clean_text, format_noun_count, format_quoted_list, make_unique_name

_SAMPLE_LINE_COUNT = 200
_MAX_TWO_ROW_HEADER_OFFSET = 10  # In records from the start of the table.


class Record(NamedTuple):
    """The cells of one row, with the 1-based numbers of its first and last lines."""

    first_line: int
    last_line: int
    cells: list[str]


class Header(NamedTuple):
    """The column names as in the source, and the layout of the data rows."""

    names: list[str]
    line_number: int
    first_data_line: int
    # The cell counts that a data row may have, the most common first. They differ only in
    # trailing separators.
    valid_row_widths: tuple[int, ...]


class HeaderScore(NamedTuple):
    """Evidence that records form a table. Separators and sheets are ranked by tuple order."""

    matched_name_count: int = 0  # Requested columns that the header contains.
    has_matching_width: bool = False  # Whether the header is as wide as the data rows.
    regular_row_fraction: float = 0  # The fraction of records that have the most common width.


class HeaderSniffer:
    """Detects the header among the first `records` of a table.

    A record that contains `requested_columns` takes precedence over one that only looks like a
    header.
    """

    def __init__(
        self, records: list[Record], requested_columns: Sequence[str], options: ReadOptions
    ) -> None:
        self._requested_keys = {clean_text(name) for name in requested_columns}
        self._options = options
        self.records = [
            record
            for record in records
            if compute_used_width(record.cells) and record.first_line not in options.skip_lines
        ]
        if not options.no_header:
            self.records = _merge_two_row_header(self.records, options)

        # Reject an oversized table before the more expensive analysis of its cells.
        last_widths = [compute_used_width(record.cells) for record in self.records[-2:]]
        check_column_count(min(last_widths, default=0))

    def compute_score(self) -> HeaderScore:
        """Return how well the records form a table that has the requested columns."""
        if not self.records:
            return HeaderScore()

        # A separator that splits nothing is correct only for a single column of numbers.
        is_tabular = self._common_width > 1 or all(
            is_number(record.cells[0]) for record in self.records[1:]
        )
        widths = [len(record.cells) for record in self.records]
        regular_row_fraction = widths.count(self._common_width) / len(widths) if is_tabular else 0

        matched_record = self._matched_record
        if matched_record is None:
            return HeaderScore(regular_row_fraction=regular_row_fraction)
        return HeaderScore(
            matched_name_count=self._count_requested_names(matched_record),
            has_matching_width=len(matched_record.cells) == self._common_width,
            regular_row_fraction=regular_row_fraction,
        )

    @property
    def is_single_text_column(self) -> bool:
        """Whether the only requested name is the whole header, above mostly non-numeric cells.

        Such cells may contain any separator character without quotes.
        """
        if len(self._requested_keys) != 1 or not self.records or self._matched_record is None:
            return False
        number_count = sum(is_number(record.cells[0]) for record in self.records)
        data_row_count = len(self.records) - 1
        return len(self._matched_record.cells) == 1 and number_count < data_row_count / 2

    def detect_header(self, location_unit: str, notes: list[str]) -> Header:
        """Return the header. `location_unit` is "line" or "row", for notes and errors."""
        if not self.records:
            raise InputError("The table is empty. Check the export that made it.")
        first_record = self._find_first_record(location_unit)
        check_column_count(compute_used_width(first_record.cells))

        line_number = first_record.first_line
        skipped_count = self.records.index(first_record)
        if skipped_count:
            skipped = format_noun_count(skipped_count, location_unit)
            notes.append(f"Skipped {skipped} above {location_unit} {line_number}.")

        # Trailing separators add no column, but values under an empty name do.
        header_width = len(first_record.cells)
        column_count = max(
            compute_used_width(record.cells[:header_width])
            for record in self.records[skipped_count:]
        )
        valid_row_widths = (max(self._common_width, column_count), column_count, header_width)

        if self._options.no_header:
            notes.append(f"There is no header: the columns are column1 to column{column_count}.")
            names = [f"column{number}" for number in range(1, column_count + 1)]
            return Header(names, line_number, line_number, valid_row_widths)
        names = first_record.cells[:column_count]
        return Header(names, line_number, first_record.last_line + 1, valid_row_widths)

    def _find_first_record(self, location_unit: str) -> Record:
        """Return the header record or, with `no_header`, the first data row."""
        header_line = self._options.header_line
        if header_line:
            for record in self.records:
                if record.first_line == header_line:
                    return record
            raise InputError(
                f"There are no names in {location_unit} {header_line}. Check `header_line`."
            )
        if self._options.no_header:
            return next(
                record for record in self.records if len(record.cells) == self._common_width
            )

        record = self._matched_record or self._guess_header_record()
        has_duplicates = len(set(record.cells)) < len(record.cells)
        is_uncertain = has_duplicates or self._matched_record is None
        if is_uncertain and _is_data_row(record):
            raise self._build_missing_header_error(record, location_unit)
        return record

    def _build_missing_header_error(self, record: Record, location_unit: str) -> InputError:
        problem = f"{location_unit.capitalize()} {record.first_line} holds values, not names"
        if self._requested_keys:
            requested_names = format_quoted_list(sorted(self._requested_keys))
            problem += f", and no column is called {requested_names}"
        return InputError(
            f"{problem}. Give `no_header=True` to call the columns column1 to "
            f"column{compute_used_width(record.cells)}, or `header_line={record.first_line}` if "
            "these are the names."
        )

    @cached_property
    def _common_width(self) -> int:
        """The most common cell count in the second half of the records, which has no titles."""
        later_records = self.records[len(self.records) // 2 :]
        width_counts = Counter(len(record.cells) for record in later_records)
        width, _ = width_counts.most_common(1)[0]
        return width

    @cached_property
    def _matched_record(self) -> Record | None:
        """The record that has the most requested names, or None if no record has one.

        A title or a data row may also contain such a name, so ties go to the most text cells.
        """
        if not self._requested_keys or self._options.no_header:
            return None

        candidates: list[Record] = []
        max_match_count = 1
        for record in self.records:
            match_count = self._count_requested_names(record)
            if match_count > max_match_count:
                max_match_count = match_count
                candidates.clear()
            if match_count == max_match_count:
                candidates.append(record)
            if match_count == len(self._requested_keys) and self._has_all_cells(record):
                break
        return max(candidates, key=_count_text_cells, default=None)

    def _guess_header_record(self) -> Record:
        """Return the first record that spans the table, skipping one row of group labels."""
        max_filled_count = max(
            _count_filled_cells(record.cells[: self._common_width]) for record in self.records
        )
        min_filled_count = min(max_filled_count, max(2, max_filled_count * 0.6))
        wide_records = [
            record
            for record in self.records
            if _count_filled_cells(record.cells) >= min_filled_count
            and len(record.cells) >= max_filled_count - 1
        ]
        if len(wide_records) < 3:
            return wide_records[0]

        first, second, third = wide_records[:3]
        has_group_row = (
            not _has_only_unique_names(first)
            and _has_only_unique_names(second)
            and any(map(is_number, third.cells))
        )
        return second if has_group_row else first

    def _count_requested_names(self, record: Record) -> int:
        return len(self._requested_keys.intersection(map(clean_text, record.cells)))

    def _has_all_cells(self, record: Record) -> bool:
        """Return whether no cell is empty, except the first, which may head a saved index."""
        return _count_filled_cells(record.cells[1:]) >= self._common_width - 1


def compute_sample_line_count(options: ReadOptions) -> int:
    """Return how many lines from the start of a table `HeaderSniffer` needs."""
    return _SAMPLE_LINE_COUNT + (options.header_line or 0)


def compute_used_width(cells: Sequence[object]) -> int:
    """Return the number of `cells` up to and including the last non-empty one."""
    for width in range(len(cells), 0, -1):
        if str(cells[width - 1]).strip():
            return width
    return 0


def build_column_names(header: Sequence[str], options: ReadOptions) -> list[str]:
    """Return the stripped names of `header`, with "columnN" for an empty one.

    With `options.rename_repeats`, duplicates get a numeric suffix.
    """
    names = [name.strip() or f"column{number}" for number, name in enumerate(header, 1)]
    if not options.rename_repeats:
        return names

    used_names = set(names)
    seen_names = set()
    for index, name in enumerate(names):
        if name in seen_names:
            names[index] = make_unique_name(name, used_names)
            used_names.add(names[index])
        seen_names.add(name)
    return names


def _merge_two_row_header(records: list[Record], options: ReadOptions) -> list[Record]:
    """Replace a header of two rows with one record, if `records` have such a header.

    The upper row has group labels and the lower row has names. A name that is merged across both
    rows is stored only in the upper row, so it is copied down.
    """
    for index in range(min(_MAX_TWO_ROW_HEADER_OFFSET, len(records) - 2)):
        upper, lower, data_row = records[index : index + 3]
        if options.header_line not in (None, lower.first_line):
            continue
        columns = list(zip_longest(upper.cells, lower.cells, data_row.cells, fillvalue=""))
        if _is_two_row_header(upper, lower, columns):
            merged = lower._replace(cells=[name or group for group, name, _ in columns])
            return [*records[:index], merged, *records[index + 2 :]]
    return records


def _is_two_row_header(upper: Record, lower: Record, columns: list[tuple[str, str, str]]) -> bool:
    """Return whether `upper` and `lower` form one header.

    `columns` has the cells of `upper`, `lower` and the next row, by column.
    """
    upper_filled_count = _count_filled_cells(upper.cells)
    if upper_filled_count < 2 or _count_text_cells(upper) != upper_filled_count:
        return False
    if _count_text_cells(lower) != _count_filled_cells(lower.cells):
        return False

    # Text above a number or a date shows that `lower` is not itself a data row.
    has_name_above_value = any(
        clean_text(name) not in NUMERIC_MISSING_TOKENS and _is_number_or_date(value)
        for _, name, value in columns
    )
    has_vertical_merge = any(group and not name for group, name, _ in columns)
    # These two exclude the first column, which may be an unnamed index.
    has_horizontal_merge = any(name and value and not group for group, name, value in columns[1:])
    are_values_named = all(group or name for group, name, value in columns[1:] if value)
    return has_name_above_value and has_vertical_merge and has_horizontal_merge and are_values_named


def _count_filled_cells(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_number_or_date(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _count_text_cells(record: Record) -> int:
    """Return the number of non-empty cells that are neither numbers nor dates."""
    return _count_filled_cells(record.cells) - sum(map(_is_number_or_date, record.cells))


def _has_only_unique_names(record: Record) -> bool:
    """Return whether the cells, except trailing empty ones, are distinct non-empty text."""
    cells = record.cells[: compute_used_width(record.cells)]
    if len(set(cells)) < len(cells) or _count_filled_cells(cells) < len(cells):
        return False
    return not any(map(_is_number_or_date, cells))


def _is_data_row(record: Record) -> bool:
    """Return whether more than a third of the non-empty cells are numbers or dates."""
    return _count_text_cells(record) < _count_filled_cells(record.cells) * 2 / 3
