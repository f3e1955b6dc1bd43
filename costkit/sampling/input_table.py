"""Encoding of the user's X as floats, and decoding of samples to its container and dtypes."""

from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from pandas.api.types import infer_dtype
lazy from scipy import sparse

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.errors import InputError, build_unknown_name_error
from costkit.frames import (
    convert_to_input_backend,
    convert_to_pandas,
    is_non_pandas_data,
    take_rows,
)
from costkit.sampling import matrices
from costkit.sampling.data import Samples
from costkit.sampling.matrices import Matrix
from costkit.sampling.validation import validate_features


class InputTable:
    """The user's X, with the state needed to encode it and to decode the samples.

    Datetime and timedelta columns are encoded as 0, so they do not affect distances. A synthetic
    row copies them from its parent.

    Attributes
    ----------
    original : array-like
        X as it was passed.
    X : DataFrame, CSR array or ndarray
        X after validation.
    column_names : list or None
        None unless X is a data frame.
    frame : DataFrame or None
        X as a DataFrame, or None if it is a numeric or boolean matrix.
    codes_by_column : dict of int to ndarray
        The category codes of the categorical columns of `frame`, which `encode` fills in.
    """

    def __init__(self, X: Any) -> None:
        self.original = X
        self.X = validate_features(convert_to_pandas(X))
        self.shape: tuple[int, int] = self.X.shape
        self.column_names: list[Any] | None = None
        self.frame: pd.DataFrame | None = None
        self.codes_by_column: dict[int, Ints] = {}

        if isinstance(self.X, pd.DataFrame):
            self.column_names = list(self.X.columns)
            self.frame = self.X
        elif isinstance(self.X, np.ndarray) and self.X.dtype.kind not in "biuf":
            self.frame = pd.DataFrame(self.X, dtype=object if self.X.dtype == object else None)

    def encode(self, declared_mask: Bools) -> tuple[Matrix, Bools]:
        """Return X as floats, and the mask of its categorical columns.

        A column is categorical if it is in `declared_mask`, or if its dtype makes it so.
        """
        if self.frame is None:
            is_float = self.X.dtype in (np.float32, np.float64)
            X = self.X if is_float else self.X.astype(np.float64)
            categorical_mask = declared_mask | (self.X.dtype == bool)
        else:
            X = self._encode_frame(self.frame, declared_mask)
            categorical_mask = np.isin(np.arange(X.shape[1]), list(self.codes_by_column))

        self._check_no_infinity(X)
        return X, categorical_mask

    def decode(self, samples: Samples, y: Any) -> tuple[Any, Any]:
        """Return the resampled X and y, in the containers and dtypes of the input."""
        if self.frame is None:
            X_resampled = self._decode_matrix(samples)
        else:
            X_resampled = self._decode_frame(self.frame, samples)

        if isinstance(self.original, list):
            X_resampled = X_resampled.tolist()
        X_resampled = convert_to_input_backend(self.original, X_resampled, preserve_types=True)
        y_resampled = _take_labels(y, samples.source_indices)

        # Once rows are added, the input's index does not identify them.
        if len(y_resampled) > self.shape[0] or samples.synthetic_count:
            return _reset_index(X_resampled), _reset_index(y_resampled)
        return X_resampled, y_resampled

    def build_column_mask(self, columns: Any) -> Bools:
        """Convert column names, column positions or a boolean mask to a boolean mask."""
        column_count = self.shape[1]
        selectors = list(np.atleast_1d(np.asarray(columns, dtype=object)))

        if selectors and all(isinstance(selector, bool | np.bool_) for selector in selectors):
            if len(selectors) != column_count:
                raise InputError(
                    f"The mask has {len(selectors)} entries. Give {column_count}, one per column."
                )
            return np.array(selectors)

        column_mask = np.zeros(column_count, bool)
        for selector in selectors:
            column_mask[self._find_column_index(selector)] = True
        return column_mask

    def _find_column_index(self, column: Any) -> int:
        """Return the index of a column that is given by position or by name."""
        column_count = self.shape[1]
        if isinstance(column, Integral) and -column_count <= int(column) < column_count:
            return int(column)
        if self.column_names is None:
            raise InputError(f"X has no column {column!r}. Give positions below {column_count}.")
        if column not in self.column_names:
            raise build_unknown_name_error("column", str(column), map(str, self.column_names))
        return self.column_names.index(column)

    def _encode_frame(self, frame: pd.DataFrame, declared_mask: Bools) -> Floats:
        X = np.zeros(self.shape, order="F")
        for column_index, (_, column) in enumerate(frame.items()):
            is_declared_categorical = declared_mask[column_index]
            is_temporal = column.dtype.kind in "mM"

            if _is_numeric(column) and not is_declared_categorical:
                X[:, column_index] = column.to_numpy(np.float64, na_value=np.nan)
            elif is_declared_categorical or not is_temporal:
                codes, _ = pd.factorize(column, use_na_sentinel=False)
                self.codes_by_column[column_index] = codes
                X[:, column_index] = codes
        return X

    def _check_no_infinity(self, X: Matrix) -> None:
        infinite_mask = np.isinf(matrices.get_stored_values(X))
        if not infinite_mask.any():
            return

        infinite_counts = matrices.sum_by_column(X, infinite_mask)
        column_index = int(np.flatnonzero(infinite_counts)[0])
        column = self.column_names[column_index] if self.column_names else column_index
        raise InputError(
            f"Column {column!r} holds infinity, so distances are undefined. "
            "Replace it with NaN or a finite number."
        )

    def _decode_matrix(self, samples: Samples) -> Matrix:
        dtype = self.X.dtype
        if samples.synthetic_count and samples.synthetic_rows.dtype != dtype:
            if dtype.kind in "iu":
                values = matrices.get_stored_values(samples.synthetic_rows)
                values[...] = _round_to_integer_range(values, dtype)
            samples = Samples(samples.source_indices, samples.synthetic_rows.astype(dtype))

        X_resampled = samples.build_matrix(self.X)
        if sparse.issparse(X_resampled):
            sparse_container = type(self.original)
            return sparse_container(X_resampled)
        return X_resampled

    def _decode_frame(self, frame: pd.DataFrame, samples: Samples) -> pd.DataFrame | np.ndarray:
        """Return the samples as a DataFrame, or as an array if the input had no column names."""
        if samples.synthetic_count:
            columns = {}
            for column_index, (_, column) in enumerate(frame.items()):
                columns[column_index] = self._decode_column(column_index, column, samples)
            resampled = pd.DataFrame(columns, copy=False).set_axis(frame.columns, axis=1)
        else:
            resampled = frame.take(samples.source_indices)

        if self.column_names is None:
            return resampled.to_numpy(self.X.dtype, copy=True)
        return resampled

    def _decode_column(self, column_index: int, column: pd.Series, samples: Samples) -> pd.Series:
        synthetic_values = samples.synthetic_rows[:, column_index]

        if column_index not in self.codes_by_column:
            resampled = _reset_index(column.take(samples.source_indices))
            if _is_numeric(column):
                return _replace_last_values(resampled, synthetic_values)
            return resampled

        # Taking each category from an input row that has it preserves any dtype.
        codes = self.codes_by_column[column_index]
        row_index_by_code = np.empty(codes.max() + 1, np.intp)
        row_index_by_code[codes] = np.arange(len(column))
        donor_indices = row_index_by_code[synthetic_values.astype(np.intp)]
        return _reset_index(column.take(np.append(samples.copied_indices, donor_indices)))


def _take_labels(y: Any, row_indices: Ints) -> Any:
    """Return the labels at `row_indices`, in the container of `y`."""
    if isinstance(y, list) or is_non_pandas_data(y):
        return take_rows(y, row_indices)
    if isinstance(y, pd.Series | pd.DataFrame | pd.Categorical):
        return y.take(row_indices)
    return np.asarray(y)[row_indices]


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return infer_dtype(column) in ("integer", "floating", "mixed-integer-float")
    return column.dtype.kind in "iuf"


def _reset_index(container: Any) -> Any:
    """Return a pandas object with a default index, and any other container unchanged."""
    if isinstance(container, pd.Series | pd.DataFrame):
        return container.reset_index(drop=True)
    return container


def _replace_last_values(column: pd.Series, values: np.ndarray) -> pd.Series:
    """Return `column` with `values` at its end, in the same dtype. `column` may be overwritten."""
    if isinstance(column.dtype, pd.SparseDtype):
        return _replace_last_values(column.sparse.to_dense(), values).astype(column.dtype)

    start = len(column) - len(values)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":
        column.iloc[start:] = values.astype(column.dtype)
        return column

    # Writing only the changed values preserves missing ones, and integers beyond float precision.
    current_values = column.iloc[start:].to_numpy(float, na_value=np.nan)
    changed_positions = np.flatnonzero(abs(values - current_values) > 0)
    values = values[changed_positions]

    if infer_dtype(column) == "integer":
        # The NumPy equivalent of a nullable, Arrow or object dtype.
        dtype_kind = "i" if column.dtype.kind == "O" else column.dtype.kind
        integer_dtype = np.dtype(f"{dtype_kind}{column.dtype.itemsize}")
        values = _round_to_integer_range(values, integer_dtype).astype(integer_dtype)

    column.iloc[start + changed_positions] = pd.array(values).astype(column.dtype)
    return column


def _round_to_integer_range(values: Floats, dtype: np.dtype) -> Floats:
    """Round to the nearest integer that `dtype` can hold. A cast alone would truncate."""
    integer_info = np.iinfo(dtype)
    # The maximum of a 64-bit dtype rounds up as a float, and would overflow.
    upper_bound = np.nextafter(float(integer_info.max), 0)
    return np.rint(np.clip(values, integer_info.min, upper_bound))
