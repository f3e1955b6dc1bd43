"""Loading a whole table, or a weighted sample of a large one, into memory."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.errors import InputError
from costkit.io.cells.categories import compute_level_keys
from costkit.io.cells.column import DTYPE_BY_KIND, ColumnType, RawColumn
from costkit.io.cells.conversion import BatchConverter
from costkit.io.cells.strings import cast_to_text
from costkit.io.files import ensure_rereadable
from costkit.io.formats.header import build_column_names
from costkit.io.options import ReadOptions, parse_line_numbers
from costkit.io.raw import RawBatch, RawTable
from costkit.io.sources import Source, compute_source_digest, open_table
from costkit.io.subsample import StratifiedReservoir
from costkit.text import (
    convert_to_strings,
    find_column_index,
    format_quoted_list,
    resolve_column_name,
)

# An empty name, or one that pandas gives to a saved index.
_UNNAMED_COLUMN = re.compile(r"|unnamed: 0(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_FILE_SUFFIXES = re.compile(r"(\.[a-z][a-z0-9]{1,6})?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)
_EMPTY_CELL_PATTERN = r"^\s*$"
_ROW_NUMBER_PATTERN = r"^\s*\d+(\.0)?\s*$"


@dataclass
class LoadedTable:
    """The typed columns of a source, with a record of how they were read."""

    frame: pd.DataFrame
    types: dict[str, ColumnType]
    notes: list[str]
    name: str
    digest: str  # A SHA-256 of the source.
    index: pd.Index  # The labels of all rows of the source, including those not sampled.
    row_indices: np.ndarray  # For each row of `frame`, its position in `index`.
    weights: np.ndarray | None = None  # For a sample: the inverse sampling rate of each row.
    # With `keep_raw`: all source columns of these rows, unconverted.
    raw_cells: pa.Table | None = None
    # For each column of `frame`, its index among the source columns.
    column_indices: dict[str, int] = field(default_factory=dict)

    def resolve_column(self, name: str) -> str:
        """Return the name of the column that matches `name`, ignoring case and whitespace."""
        return resolve_column_name(name, list(self.frame.columns))


def read_table(
    source: Source,
    target: str | None = None,
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    header_line: int | None = None,
    no_header: bool = False,
    rename_repeats: bool = False,
    skip_lines: int | Sequence[int] = (),
    totals: Literal["skip", "keep"] | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    missing: str | float | Sequence[str | float] = (),
    categorical: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read a table into columns of numbers, dates, categories and text.

    Unset options are detected from the table. If the table is ambiguous or malformed, an
    `InputError` names the line, the column and the argument that resolves the problem.

    Parameters
    ----------
    source : str, Path or DataFrame
        Delimited text, Parquet, Feather, JSON Lines, ARFF or a workbook, optionally compressed, or
        a directory of such files. "-" is standard input.
    target : str, optional
        The label column. It is used to detect the sheet and the header, and is read as a category.
    encoding : str, optional
        The text encoding, by any name that Python accepts.
    sheet : str or int, optional
        The sheet of a workbook, by name or by number from 1.
    separator : str, optional
        One ASCII character, "tab" or "space".
    header_line : int, optional
        The line that has the column names, counted from 1.
    no_header : bool, default False
        The table has no header. The columns are named column1, column2 and so on.
    rename_repeats : bool, default False
        Rename a second column "amount" to "amount_2", instead of raising an error.
    skip_lines : int or sequence of int, default ()
        Lines to skip, counted from 1, such as a row of units or a footer.
    totals : {"skip", "keep"}, optional
        How to handle a last row whose only text is a label such as "Total".
    decimal : {".", ","}, optional
        The decimal mark of every column.
    date_order : {"dmy", "mdy"}, optional
        Whether the day or the month comes first.
    missing : str, number or sequence of them, default ()
        Additional values to read as missing, such as "refused" or -999.
    categorical : str or sequence of str, default ()
        Columns to read as categories, regardless of their content.

    Returns
    -------
    DataFrame
        Columns of `float64`, `datetime64[us]`, `category` and `str`. Its `attrs["notes"]` lists
        what was decoded, converted or skipped.

    Examples
    --------
    >>> import pandas as pd
    >>> from costkit import read_table
    >>> export = pd.DataFrame({"amount": ["1.234,5", "refused"], "fraud": ["no", "yes"]})
    >>> frame = read_table(export, "fraud", missing="refused")
    >>> frame
       amount fraud
    0  1234.5    no
    1     NaN   yes
    >>> frame.attrs["notes"]
    ["Read 'refused' as missing: 'amount'.", "Read with a decimal comma: 'amount'."]
    """
    options = ReadOptions(
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header_line=header_line,
        no_header=no_header,
        rename_repeats=rename_repeats,
        skip_lines=parse_line_numbers(skip_lines),
        totals=totals,
        decimal=decimal,
        date_order=date_order,
        missing=convert_to_strings(missing),
        categorical=categorical,
    )
    table = load_table(source, target=target, options=options)
    column_types = {name: asdict(column_type) for name, column_type in table.types.items()}
    table.frame.attrs.update(notes=table.notes, column_types=column_types)
    return table.frame


def load_table(
    source: Source,
    *,
    target: str | None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (frozen)
    max_rows: int | None = None,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
    keep_raw: bool = False,
    is_required: Callable[[str], bool] = lambda name: True,
) -> LoadedTable:
    """Read `source` and convert its columns.

    Above `max_rows`, keep every row of the minority classes of `target` and sample the other rows
    with `seed`. `progress` is called after each batch with the number of rows read so far. A
    column whose name fails `is_required` is optional: it produces neither notes nor errors.
    """
    notes: list[str] = []
    requested_columns = [] if target is None else [str(target)]
    with (
        ensure_rereadable(source) as readable_source,
        open_table(readable_source, requested_columns, options, notes) as raw_table,
    ):
        file_digest = None
        if isinstance(readable_source, str | Path):
            file_digest = compute_source_digest(readable_source)

        names = _build_unique_names(raw_table, options, notes)
        target_name = None if target is None else _resolve_target(str(target), names, raw_table)
        categorical_names = [resolve_column_name(name, names) for name in options.categorical]
        if target_name is not None:
            categorical_names.append(target_name)

        stratum_index = names.index(target_name) if target_name is not None and max_rows else None
        reservoir = StratifiedReservoir(max_rows, seed)
        for batch in raw_table.batches:
            class_names, class_codes = _encode_classes(batch, stratum_index, options)
            reservoir.add_batch(batch, class_names, class_codes)
            if progress:
                progress(reservoir.total_row_count)

    total_row_count = reservoir.total_row_count
    if not total_row_count:
        raise InputError("The table has a header but no rows. Check the export that made it.")
    sample, stream_indices, weights = reservoir.build_sample()
    if weights is not None:
        notes.append(
            f"Kept {len(sample):,} of {total_row_count:,} rows: the rare labels whole, and a "
            "weighted random sample of the common ones."
        )

    attached_types = _get_attached_types(source, categorical_names)
    known_types = {
        **{names[index]: column_type for index, column_type in raw_table.declared_types.items()},
        **dict.fromkeys(categorical_names, ColumnType("category")),
        **attached_types,
    }
    column_indices = _select_data_columns(sample.cells, names, categorical_names, notes)
    required_names = [name for name in column_indices if name == target_name or is_required(name)]
    frame, column_types, conversion_notes = _convert_columns(
        raw_table, options, known_types, sample, column_indices, required_names
    )

    # The rows of an in-memory table keep their positions when `skip_lines` removes some.
    is_file = isinstance(source, str | Path)
    return LoadedTable(
        frame=frame,
        types=column_types | attached_types,
        notes=[*dict.fromkeys(notes), *conversion_notes],
        name=get_source_name(source),
        digest=file_digest or _compute_frame_digest(frame),
        index=_build_source_index(source, total_row_count, options),
        row_indices=stream_indices if is_file else sample.line_numbers - 1,
        weights=weights,
        raw_cells=sample.cells if keep_raw else None,
        column_indices=column_indices,
    )


def get_source_name(source: Source) -> str:
    """Return the file name without its suffixes, "stdin", or "table" for a DataFrame."""
    if not isinstance(source, str | Path):
        return "table"
    if str(source) == "-":
        return "stdin"
    # Unlike `Path.resolve`, this keeps the name of a symbolic link.
    file_name = Path(os.path.abspath(source)).name  # noqa: PTH100
    return _FILE_SUFFIXES.sub("", file_name) or "table"


def _build_unique_names(raw_table: RawTable, options: ReadOptions, notes: list[str]) -> list[str]:
    """Return the column names, or raise `InputError` if one is duplicated."""
    names = build_column_names(raw_table.header, options)
    if len(set(names)) < len(names):
        duplicate, _ = Counter(names).most_common(1)[0]
        column_numbers = [number for number, name in enumerate(names, 1) if name == duplicate]
        location = ""
        if raw_table.header_line:
            location = f" in {raw_table.location_unit} {raw_table.header_line}"
        raise InputError(
            f"The header{location} has the name {duplicate!r} in columns {column_numbers[0]} and "
            f"{column_numbers[1]}. Rename one, or give `rename_repeats=True` to call the second "
            f"{duplicate + '_2'!r}."
        )

    renamed = [
        name
        for name, raw_name in zip(names, raw_table.header, strict=True)
        if raw_name.strip() not in ("", name)
    ]
    if renamed:
        notes.append(f"Numbered the repeated names: {format_quoted_list(renamed)}.")
    return names


def _resolve_target(target: str, names: list[str], raw_table: RawTable) -> str:
    """Return the name of the `target` column, or raise `InputError` with the likely cause."""
    is_delimited_text = bool(raw_table.header_line and raw_table.separator)
    if is_delimited_text and len(names) == 1 and find_column_index(target, names) is None:
        raise InputError(
            f"There is no column {target!r}: line {raw_table.header_line} was read as the single "
            f"name {format_quoted_list(names)}. If it has several names, give their `separator`."
        )
    return resolve_column_name(target, names)


def _encode_classes(
    batch: RawBatch, column_index: int | None, options: ReadOptions
) -> tuple[list[str], np.ndarray]:
    """Return the class names in `batch`, and each row's index into them.

    If `column_index` is None, all rows have one class.
    """
    if column_index is None:
        return [""], np.zeros(len(batch), dtype=np.int32)
    cells = batch.cells[column_index].combine_chunks()
    column = RawColumn("", cells, batch.line_numbers, missing_tokens=options.missing)
    return compute_level_keys(column), column.codes


def _get_attached_types(source: Source, categorical_names: list[str]) -> dict[str, ColumnType]:
    """Return the types that `read_table` stored in a DataFrame's `attrs` and that still apply."""
    if not isinstance(source, pd.DataFrame):
        return {}

    dtypes = {name: str(dtype) for name, dtype in source.dtypes.items()}
    attached_types = {}
    for name, type_fields in source.attrs.get("column_types", {}).items():
        kind = type_fields["kind"]
        is_overridden = name in categorical_names and kind != "category"
        if dtypes.get(name) == DTYPE_BY_KIND[kind] and not is_overridden:
            attached_types[name] = ColumnType(**type_fields)
    return attached_types


def _select_data_columns(
    cells: pa.Table, names: list[str], protected_names: list[str], notes: list[str]
) -> dict[str, int]:
    """Return the index of each column by name, omitting saved indexes and unnamed empty columns.

    A column in `protected_names` is never omitted.
    """
    column_indices = {}
    for index, (name, raw_name) in enumerate(zip(names, cells.column_names, strict=True)):
        stripped_name = raw_name.strip()
        if _UNNAMED_COLUMN.fullmatch(stripped_name) and name not in protected_names:
            if _are_all_cells_matching(cells[index], _EMPTY_CELL_PATTERN):
                notes.append(f"Left out column {index + 1}, which has no name and no values.")
                continue
            may_be_index = index == 0 or stripped_name != ""
            if may_be_index and _are_all_cells_matching(cells[index], _ROW_NUMBER_PATTERN):
                notes.append(f"Left out column {index + 1}, a saved row index.")
                continue

        column_indices[name] = index
        if not stripped_name:
            notes.append(f"Column {index + 1} has no name, so it is called {name!r}.")
    return column_indices


def _are_all_cells_matching(cells: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cast_to_text(cells), pattern)).as_py()


def _convert_columns(
    raw_table: RawTable,
    options: ReadOptions,
    known_types: dict[str, ColumnType],
    batch: RawBatch,
    column_indices: dict[str, int],
    required_names: list[str],
) -> tuple[pd.DataFrame, dict[str, ColumnType], list[str]]:
    """Return the converted columns, their types, and the notes on the required columns."""
    required_indices = {name: column_indices[name] for name in required_names}
    converter = BatchConverter(raw_table, options, known_types)
    frame = converter.convert_batch(batch, required_indices)
    column_types = dict(converter.column_types)

    optional_columns = {}
    for name, column_index in column_indices.items():
        if name not in required_indices:
            optional_columns[name], column_types[name] = _convert_optional_column(
                raw_table, options, known_types, batch, name, column_index
            )
    if optional_columns:
        frame = pd.concat([frame, pd.DataFrame(optional_columns)], axis=1)
        frame = frame[list(column_indices)]

    ordered_types = {name: column_types[name] for name in column_indices}
    return frame, ordered_types, converter.format_notes()


def _convert_optional_column(
    raw_table: RawTable,
    options: ReadOptions,
    known_types: dict[str, ColumnType],
    batch: RawBatch,
    name: str,
    column_index: int,
) -> tuple[pd.Series, ColumnType]:
    """Return the column and its type, without raising `InputError`.

    A malformed column is read as categories, because it may still identify groups. If that also
    fails, all of its values are missing.
    """
    for column_types in (known_types, {name: ColumnType("category")}):
        converter = BatchConverter(raw_table, options, column_types)
        with suppress(InputError):
            frame = converter.convert_batch(batch, {name: column_index})
            return frame[name], converter.column_types[name]
    return pd.Series(np.full(len(batch), np.nan)), ColumnType("number")


def _build_source_index(source: Source, row_count: int, options: ReadOptions) -> pd.Index:
    """Return the row labels of `source`, of which `row_count` rows were read."""
    if isinstance(source, pd.DataFrame):
        return source.index
    if isinstance(source, str | Path):
        return pd.RangeIndex(row_count)
    return pd.RangeIndex(row_count + len(options.skip_lines))


def _compute_frame_digest(frame: pd.DataFrame) -> str:
    """Return a SHA-256 of the column names and the values of `frame`."""
    header_bytes = repr(list(frame.columns)).encode()
    row_hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return hashlib.sha256(header_bytes + row_hashes.tobytes()).hexdigest()
