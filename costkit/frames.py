"""Conversion between pandas and the other DataFrame libraries that narwhals supports.

costkit computes in pandas, and returns results in the library of its input, such as polars or
pyarrow.
"""

import sys
from typing import Any

import numpy as np
lazy import narwhals
lazy import pandas as pd
lazy import pyarrow as pa

from costkit.errors import InputError


def is_non_pandas_data(data: object) -> bool:
    """Return whether `data` is a table or column of a library other than pandas.

    Raise `InputError` for a polars LazyFrame.
    """
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | str):
        return False
    if "polars" in sys.modules and isinstance(data, sys.modules["polars"].LazyFrame):
        raise InputError("A LazyFrame is not supported. Pass the result of its collect().")
    return hasattr(data, "__arrow_c_stream__")


def convert_to_arrow(table: Any) -> pa.Table:
    """Convert a table of any supported library to an Arrow table."""
    return _wrap_in_narwhals(table).to_arrow()


def convert_to_pandas(data: Any) -> Any:
    """Convert a table or column of another library to pandas, and return other `data` unchanged.

    A table's integer columns with nulls keep an integer dtype instead of becoming floats.
    """
    if not is_non_pandas_data(data):
        return data

    wrapped = _wrap_in_narwhals(data)
    is_series = not hasattr(wrapped, "columns")
    if is_series:
        return wrapped.to_pandas()

    table = _cast_dictionary_indices_to_signed(wrapped.to_arrow())
    nullable_integer_dtypes = {
        column.type: pd.ArrowDtype(column.type)
        for column in table.columns
        if column.null_count and pa.types.is_integer(column.type)
    }
    return table.to_pandas(types_mapper=nullable_integer_dtypes.get)


def convert_to_input_backend(
    original: Any, frame: pd.DataFrame, *, preserve_types: bool = False
) -> Any:
    """Convert `frame` to the library of `original`, and optionally to its column types."""
    if not is_non_pandas_data(original):
        return frame

    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    if preserve_types:
        table = table.cast(convert_to_arrow(original).schema)
    backend = _wrap_in_narwhals(original).implementation
    return narwhals.from_arrow(table, backend=backend).to_native()


def take_rows(data: Any, row_indices: np.ndarray) -> Any:
    """Return the rows at `row_indices` from any container that scikit-learn accepts as `X`."""
    if is_non_pandas_data(data):
        return _wrap_in_narwhals(data)[row_indices].to_native()
    if hasattr(data, "iloc"):
        return data.iloc[row_indices]
    if isinstance(data, np.ndarray) and data.flags.c_contiguous:
        # `take` is faster than indexing, but first copies an array that is not C-contiguous.
        return data.take(row_indices, axis=0)
    if hasattr(data, "shape"):
        return data[row_indices]
    return [data[row_index] for row_index in row_indices]


def select_frame_columns(frame: Any, columns: list[Any]) -> Any:
    """Return the `columns` of `frame`, in the library of `frame`."""
    if is_non_pandas_data(frame):
        return _wrap_in_narwhals(frame).select(columns).to_native()
    return frame[columns]


def find_frame_column(frame: Any, name: str | None) -> pd.Series | None:
    """Return the first column whose stripped label is `name` as a pandas Series, or None."""
    matching_labels = [label for label in get_column_labels(frame) if str(label).strip() == name]
    if not matching_labels:
        return None
    return convert_to_pandas(select_frame_columns(frame, matching_labels)).iloc[:, 0]


def get_column_labels(frame: Any) -> list[Any]:
    """Return the column labels of a table of any supported library."""
    if is_non_pandas_data(frame):
        return list(_wrap_in_narwhals(frame).columns)
    return list(frame.columns)


def _cast_dictionary_indices_to_signed(table: pa.Table) -> pa.Table:
    """Cast dictionary indices to int32, because pandas rejects the unsigned ones of polars."""
    for column_index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            signed_type = pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
            column = table[column_index].cast(signed_type)
            table = table.set_column(column_index, field.name, column)
    return table


def _wrap_in_narwhals(data: Any) -> Any:
    """Wrap `data` in narwhals, through the Arrow stream interface if its library is unknown."""
    wrapped = narwhals.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if wrapped is data:
        return narwhals.from_native(pa.table(data))
    return wrapped
