"""Readers for sources with typed columns: DataFrames, Parquet and Feather."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow.parquet import FileMetaData, ParquetFile, read_metadata

from costkit.errors import InputError
from costkit.frames import convert_to_arrow, is_non_pandas_data
from costkit.io.cells.column import ColumnType
from costkit.io.cells.strings import format_cell
from costkit.io.files import has_signature
from costkit.io.limits import (
    DICTIONARY_ALLOWANCE_BYTES,
    check_column_count,
    check_decompressed_size,
    compute_batch_size,
)
from costkit.io.options import ReadOptions
from costkit.io.raw import RawBatch, RawTable

_PARQUET_BUFFER_BYTES = 1 << 16


def open_frame(
    frame: Any, requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open a DataFrame of any supported library as a `RawTable`."""
    table = convert_to_arrow(frame) if is_non_pandas_data(frame) else _convert_pandas_frame(frame)
    check_column_count(table.num_columns)
    if not table.num_columns:
        raise InputError("The DataFrame has no columns.")
    record_batches = table.to_batches(compute_batch_size(table.num_columns))
    return _build_raw_table(table.schema, record_batches, options)


def open_parquet(
    file: IO[bytes], requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open a Parquet file as a `RawTable`."""
    _register_pandas_extension_types()
    metadata = read_metadata(file)
    file_size = file.seek(0, io.SEEK_END)
    check_column_count(metadata.num_columns)
    column_chunks = _list_column_chunks(metadata)
    check_decompressed_size(_estimate_decompressed_size(metadata, column_chunks), file_size)

    reader_options = {
        "metadata": metadata,
        # Spark's INT96 holds dates such as 9999-12-31, which overflow nanoseconds.
        "coerce_int96_timestamp_unit": "us",
        "pre_buffer": False,
    }
    schema = ParquetFile(file, **reader_options).schema_arrow
    # These columns stay dictionary-encoded until their expanded size has been checked.
    parquet_file = ParquetFile(
        file,
        read_dictionary=_find_dictionary_encoded_columns(column_chunks),
        buffer_size=_PARQUET_BUFFER_BYTES,
        **reader_options,
    )
    batch_size = compute_batch_size(metadata.num_columns)
    record_batches = parquet_file.iter_batches(batch_size, use_threads=False)
    return _build_raw_table(schema, _limit_expanded_size(record_batches, file_size), options)


def open_feather(
    file: IO[bytes], requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open an Arrow IPC file (Feather version 2) or stream as a `RawTable`."""
    _register_pandas_extension_types()
    file_size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if has_signature(file, b"ARROW1"):
        reader = pa.ipc.open_file(file)
        stored_batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = pa.ipc.open_stream(file)
        stored_batches = reader
    check_column_count(len(reader.schema))

    record_batches = _split_batches(stored_batches, compute_batch_size(len(reader.schema)))
    return _build_raw_table(reader.schema, _limit_expanded_size(record_batches, file_size), options)


def _convert_pandas_frame(frame: pd.DataFrame) -> pa.Table:
    """Convert `frame` to Arrow. Each named index level becomes a column."""
    index_names = [
        name for name in frame.index.names if name is not None and name not in frame.columns
    ]
    if index_names:
        frame = frame.reset_index(index_names)
    arrays = [_convert_pandas_series(series) for _, series in frame.items()]
    return pa.table(arrays, names=[str(name) for name in frame.columns])


def _convert_pandas_series(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = _convert_pandas_series(series.cat.categories.to_series())
        codes = series.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), levels)
    try:
        cells = pa.array(series, from_pandas=True)
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    except pa.ArrowException, OverflowError, TypeError:
        # Values of mixed types, or of a type that Arrow lacks, are read as text.
        texts = [format_cell(value) for value in series]
        return pa.array(texts, pa.string(), mask=np.asarray(series.isna()))


def _register_pandas_extension_types() -> None:
    """Make pandas register its Arrow types, without which a stored period is read as an integer."""
    pa.array(pd.array([], "period[M]"))


def _list_column_chunks(metadata: FileMetaData) -> list[Any]:
    """Return the metadata of every column in every row group."""
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [group.column(index) for group in row_groups for index in range(metadata.num_columns)]


def _estimate_decompressed_size(metadata: FileMetaData, column_chunks: list[Any]) -> int:
    """Return the declared size in bytes, or the minimum size of all values if that is larger."""
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    declared_bytes = sum(group.total_byte_size for group in row_groups)

    # `length` is positive only for fixed-length byte arrays. Other values count as one byte.
    value_size_by_path = {column.path: max(column.length, 1) for column in metadata.schema}
    min_value_bytes = sum(
        chunk.num_values * value_size_by_path[chunk.path_in_schema] for chunk in column_chunks
    )
    return max(min_value_bytes, declared_bytes)


def _find_dictionary_encoded_columns(column_chunks: list[Any]) -> list[str]:
    """Return the paths of columns with dictionary encoding in some chunk and delta in none."""
    dictionary_paths = set()
    delta_paths = set()
    for chunk in column_chunks:
        if any("DICTIONARY" in encoding for encoding in chunk.encodings):
            dictionary_paths.add(chunk.path_in_schema)
        if any("DELTA" in encoding for encoding in chunk.encodings):
            delta_paths.add(chunk.path_in_schema)
    return list(dictionary_paths - delta_paths)


def _split_batches(batches: Iterable[pa.RecordBatch], batch_size: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, len(batch), batch_size):
            yield batch.slice(start, batch_size)


def _limit_expanded_size(
    batches: Iterable[pa.RecordBatch], file_size: int
) -> Iterator[pa.RecordBatch]:
    """Yield `batches`, and raise `InputError` once their expanded size exceeds the limit."""
    total_bytes = 0
    for batch in batches:
        total_bytes += sum(map(_compute_expanded_size, batch.columns))
        check_decompressed_size(total_bytes, file_size, DICTIONARY_ALLOWANCE_BYTES)
        yield batch


def _compute_expanded_size(cells: pa.Array) -> int:
    """Return the bytes of text in `cells`, counting each use of a dictionary value.

    A cell that is neither text nor binary counts as one byte.
    """
    if pa.types.is_nested(cells.type) and hasattr(cells, "values"):
        return _compute_expanded_size(cells.values)
    if pa.types.is_struct(cells.type):
        return sum(map(_compute_expanded_size, cells.flatten()))

    is_dictionary = pa.types.is_dictionary(cells.type)
    try:
        byte_lengths = pc.binary_length(cells.dictionary if is_dictionary else cells)
    except pa.ArrowNotImplementedError:
        return len(cells)
    if is_dictionary:
        byte_lengths = byte_lengths.take(cells.indices)
    return pc.sum(byte_lengths).as_py() or 0


def _build_raw_table(
    source_schema: pa.Schema, record_batches: Iterable[pa.RecordBatch], options: ReadOptions
) -> RawTable:
    range_indexes = _find_named_range_indexes(source_schema)
    schema = _replace_view_types(source_schema)

    def build_batch(cells: pa.Table, first_row_index: int) -> RawBatch:
        row_indices = np.arange(first_row_index, first_row_index + len(cells))
        cells = _cast_columns(cells.replace_schema_metadata(), schema)
        for range_index in range_indexes:
            labels = range_index["start"] + range_index["step"] * row_indices
            cells = cells.append_column(str(range_index["name"]), pa.array(labels))
        return RawBatch(cells, row_indices + 1).drop_lines(options.skip_lines)

    def iter_batches() -> Iterator[RawBatch]:
        row_count = 0
        for record_batch in record_batches:
            yield build_batch(pa.Table.from_batches([record_batch]), row_count)
            row_count += len(record_batch)
        options.check_skip_lines(row_count)
        if not row_count:
            yield build_batch(schema.empty_table(), 0)

    names = schema.names + [str(range_index["name"]) for range_index in range_indexes]
    declared_types = {
        index: ColumnType("category")
        for index, field in enumerate(schema)
        if pa.types.is_dictionary(field.type)
    }
    return RawTable(names, iter_batches(), declared_types=declared_types)


def _find_named_range_indexes(schema: pa.Schema) -> list[dict[str, Any]]:
    """Return the named RangeIndex levels, which pandas stores as metadata and not as columns."""
    descriptors = (schema.pandas_metadata or {}).get("index_columns", [])
    return [
        descriptor
        for descriptor in descriptors
        if isinstance(descriptor, dict)
        and descriptor["name"] is not None
        and str(descriptor["name"]) not in schema.names
    ]


def _replace_view_types(schema: pa.Schema) -> pa.Schema:
    """Replace the view types that polars writes, which few Arrow functions accept."""
    replacements = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return pa.schema(field.with_type(replacements.get(field.type, field.type)) for field in schema)


def _cast_columns(cells: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast only those columns whose type differs from that in `schema`."""
    for index, (field, actual_field) in enumerate(zip(schema, cells.schema, strict=True)):
        if field.type != actual_field.type:
            cells = cells.set_column(index, field, cells[index].cast(field.type))
    return cells
