"""Matrix operations that accept both dense arrays and sparse CSR arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy from scipy import sparse

from costkit.decision.arrays import Bools, Floats

# A 2-D NumPy array or a SciPy CSR array. They have no common type for a type checker to use.
type Matrix = Any

# The number of stored values in a batch that fits in the CPU cache.
_DENSE_BATCH_VALUE_COUNT = 2**15
_SPARSE_BATCH_VALUE_COUNT = 2**20


def stack_rows(blocks: Sequence[Matrix]) -> Matrix:
    """Concatenate `blocks` vertically. A single block is returned without a copy."""
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, "csr")
    return np.concatenate(blocks)


def to_dense(X: Matrix) -> np.ndarray:
    """Return `X` as a NumPy array, without a copy if it is already one."""
    return X.toarray() if sparse.issparse(X) else X


def get_stored_values(X: Matrix) -> np.ndarray:
    """Return a writable view of the values that `X` stores: all of them, unless it is sparse."""
    return X.data if sparse.issparse(X) else X


def broadcast_columns(X: Matrix, column_values: np.ndarray) -> np.ndarray:
    """Return one value per column of `X`, arranged to broadcast against its stored values."""
    return column_values[X.indices] if sparse.issparse(X) else column_values


def scale_rows(X: Matrix, factors: Floats) -> None:
    """Multiply each row of `X` by its entry in `factors`, in place."""
    if sparse.issparse(X):
        X.data *= np.repeat(factors, np.diff(X.indptr))
    else:
        X *= factors[:, None]


def fill_missing_with_zero(X: Matrix) -> Matrix:
    """Replace NaN with 0 in place, and return `X`."""
    values = get_stored_values(X)
    np.copyto(values, 0, where=np.isnan(values))
    return X


def replace_columns(X: Matrix, column_mask: Bools, values: np.ndarray) -> Matrix:
    """Return `X` with `values` in the columns of `column_mask`. A dense `X` is overwritten."""
    if not sparse.issparse(X):
        X[:, column_mask] = values
        return X

    stacked = sparse.hstack([X[:, ~column_mask], sparse.csr_array(values)], "csr", dtype=X.dtype)
    stacked_order = np.argsort(column_mask, kind="stable")
    return stacked[:, np.argsort(stacked_order)]


def clip_to_column_ranges(X: Matrix, reference: Matrix) -> None:
    """Clip each column of `X` to the range of the same column of `reference`, in place."""
    if sparse.issparse(reference):
        minima = reference.nanmin(0).toarray().ravel()
        maxima = reference.nanmax(0).toarray().ravel()
    else:
        minima = np.fmin.reduce(reference)
        maxima = np.fmax.reduce(reference)

    values = get_stored_values(X)
    np.clip(values, broadcast_columns(X, minima), broadcast_columns(X, maxima), out=values)


def compute_squared_norms(X: Matrix) -> Floats:
    """Compute the squared Euclidean norm of each row."""
    if sparse.issparse(X):
        return X.multiply(X).sum(axis=1)
    return np.einsum("ij,ij->i", X, X)


def sum_by_column(X: Matrix, values: np.ndarray) -> np.ndarray:
    """Sum `values`, which holds one element per stored value of `X`, over each column."""
    if sparse.issparse(X):
        return np.bincount(X.indices, weights=values, minlength=X.shape[1])
    return values.sum(axis=0)


def compute_column_means(X: Matrix) -> Floats:
    """Compute each column's mean, ignoring NaN. It is 0 if the whole column is NaN."""
    sums = sum_by_column(X, fill_missing_with_zero(get_stored_values(X).astype(np.float64)))
    return sums / _count_non_missing(X)


def compute_column_stds(X: Matrix) -> Floats:
    """Compute each column's standard deviation, ignoring NaN. It is 0 if the column is all NaN."""
    means = compute_column_means(X)
    squared_errors = fill_missing_with_zero(get_stored_values(X) - broadcast_columns(X, means)) ** 2
    sums_of_squares = sum_by_column(X, squared_errors)

    if sparse.issparse(X):
        implicit_zero_counts = X.shape[0] - sum_by_column(X, np.ones(X.nnz))
        sums_of_squares = sums_of_squares + implicit_zero_counts * means**2

    stds = np.sqrt(sums_of_squares / _count_non_missing(X))
    # Rounding error in `means` gives a constant column a tiny nonzero standard deviation.
    return np.where(stds > 1e-10 * abs(means), stds, 0.0)


def _count_non_missing(X: Matrix) -> np.ndarray:
    """Count the values that are not NaN in each column. Use 1 for none, to be a safe divisor."""
    missing_counts = sum_by_column(X, np.isnan(get_stored_values(X)))
    return np.maximum(X.shape[0] - missing_counts, 1)


def iter_batches(row_count: int, batch_size: int) -> Iterator[slice]:
    """Yield consecutive slices of `batch_size` rows, at least 1, that cover `row_count` rows."""
    batch_size = max(batch_size, 1)
    for start in range(0, row_count, batch_size):
        yield slice(start, start + batch_size)


def iter_cache_sized_batches(row_count: int, X: Matrix) -> Iterator[slice]:
    """Split `row_count` rows, as wide as those of `X`, into slices that fit in the CPU cache."""
    if sparse.issparse(X):
        batch_size = _SPARSE_BATCH_VALUE_COUNT * X.shape[0] // (X.nnz + X.shape[0])
    else:
        batch_size = _DENSE_BATCH_VALUE_COUNT // max(X.shape[1], 1)
    return iter_batches(row_count, batch_size)
