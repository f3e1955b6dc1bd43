"""The distance metric for rows that mix numbers, categories and missing values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.frames import take_rows
from costkit.parallel import resolve_thread_count
from costkit.sampling import matrices
from costkit.sampling.matrices import Matrix

# A sparse matrix with at most this many columns is faster to search in dense form.
_MAX_DENSIFIED_COLUMNS = 256

# The work of a search is its number of row pairs times (columns + _PAIR_OVERHEAD_COLUMNS).
_MAX_SINGLE_THREAD_WORK = 2**28
_PAIR_OVERHEAD_COLUMNS = 16

# Limits on the input to the singular value decomposition that estimates the effective dimension.
_MAX_SVD_COLUMNS = 64
_MAX_SVD_ROWS = 300


class Neighbors(NamedTuple):
    """The result of a search: two arrays of shape (n_queries, k), with the best match first.

    `distances` are squared. Where fewer than k rows match, the distance is infinite and the
    index is -1.
    """

    distances: Floats
    indices: Ints

    @classmethod
    def from_shape(cls, shape: tuple[int, int]) -> Self:
        """Return a result without any matches."""
        return cls(np.full(shape, np.inf), np.full(shape, -1))


@dataclass(frozen=True)
class MetricSpace:
    """The rows of a table as points.

    The squared distance between two rows is the squared Euclidean distance over the numeric
    columns, plus 1 for each categorical column in which they differ.

    Attributes
    ----------
    numeric_values : matrix of shape (n_samples, n_numeric_columns)
        float64, without missing values.
    category_codes : ndarray of shape (n_categorical_columns, n_samples)
        Small unsigned integers.
    n_jobs : int or None
        The number of threads for a large search in this space.
    """

    numeric_values: Matrix
    category_codes: np.ndarray
    n_jobs: int | None

    @classmethod
    def from_matrix(
        cls,
        X: Matrix,
        categorical_mask: Bools,
        column_scales: Floats | None = None,
        n_jobs: int | None = 1,
    ) -> Self:
        """Build the space of `X`, with each numeric column divided by its `column_scales` entry.

        A missing number is imputed with its column's mean, and a missing category is a separate
        category. A category mismatch counts as the median standard deviation of the numeric
        columns, as in SMOTE-NC (Chawla et al. 2002).
        """
        if not categorical_mask.any():
            no_codes = np.empty((0, X.shape[0]), np.uint8)
            return cls(_impute_and_scale(X, column_scales), no_codes, n_jobs)

        numeric_mask = ~categorical_mask
        numeric_scales = None if column_scales is None else column_scales[numeric_mask]
        numeric_values = _impute_and_scale(X[:, numeric_mask], numeric_scales)

        stds = matrices.compute_column_stds(numeric_values)
        if stds.any():
            median_std = np.median(stds[stds > 0])
            numeric_values = numeric_values / median_std

        category_codes = encode_categories(matrices.to_dense(X[:, categorical_mask]))
        return cls(numeric_values, category_codes, n_jobs)

    @property
    def has_categories(self) -> bool:
        return len(self.category_codes) > 0

    @cached_property
    def approximation_dtype(self) -> type:
        """The dtype for approximate distances: float32, unless squares would exceed its range."""
        values = matrices.get_stored_values(self.numeric_values)
        max_magnitude = max(values.max(initial=0), -values.min(initial=0))
        fits_float32 = max_magnitude == 0 or 1e-9 < max_magnitude < 1e15
        return np.float32 if fits_float32 else np.float64

    @cached_property
    def effective_dimension(self) -> float:
        """The participation ratio of the singular values, or infinity if no k-d tree applies.

        Columns that are correlated, or have a small variance, add little to it.
        """
        if self.has_categories or sparse.issparse(self.numeric_values):
            return np.inf
        row_count, column_count = self.numeric_values.shape
        if not 0 < column_count <= _MAX_SVD_COLUMNS:
            return np.inf

        stride = row_count // _MAX_SVD_ROWS + 1
        sample = self.numeric_values[::stride]

        # Winsorise 2% of each tail, or outliers would dominate the singular values.
        tail_size = len(sample) // 50
        sorted_sample = np.sort(sample, axis=0)
        sample = sample.clip(sorted_sample[tail_size], sorted_sample[-1 - tail_size])

        singular_values = np.linalg.svdvals(sample - sample.mean(axis=0))
        if self.approximation_dtype is not np.float32 or not singular_values.any():
            return np.inf
        return singular_values.sum() ** 2 / (singular_values @ singular_values)

    def select_rows(self, row_indices: Ints) -> Self:
        """Return the space of the rows at `row_indices`, with unchanged distances."""
        return replace(
            self,
            numeric_values=take_rows(self.numeric_values, row_indices),
            category_codes=self.category_codes[:, row_indices],
        )

    def choose_thread_count(self, query_indices: Ints, reference_indices: Ints) -> int:
        """Return the number of threads for a search, which is 1 unless the search is large."""
        column_count = self.numeric_values.shape[1] + len(self.category_codes)
        pair_count = len(query_indices) * len(reference_indices)
        work = pair_count * (column_count + _PAIR_OVERHEAD_COLUMNS)
        return resolve_thread_count(self.n_jobs) if work > _MAX_SINGLE_THREAD_WORK else 1

    def compute_paired_distances(self, first_indices: Ints, second_indices: Ints) -> Floats:
        """Compute the squared distance between rows `first_indices[i]` and `second_indices[i]`."""
        distances = np.empty(len(first_indices))
        for batch in matrices.iter_cache_sized_batches(len(first_indices), self.numeric_values):
            differences = take_rows(self.numeric_values, first_indices[batch])
            differences -= take_rows(self.numeric_values, second_indices[batch])
            distances[batch] = matrices.compute_squared_norms(differences)

        for column_codes in self.category_codes:
            distances += column_codes[first_indices] != column_codes[second_indices]
        return distances

    def drop_duplicates(self, row_indices: Ints, max_copies: int) -> Ints:
        """Return `row_indices`, in order, with at most `max_copies` rows at any one point."""
        hashes = self._row_hashes[row_indices]
        sorted_hashes = np.sort(hashes)
        if not (sorted_hashes[max_copies:] == sorted_hashes[:-max_copies]).any():
            return row_indices

        order = np.argsort(hashes, kind="stable")
        sorted_indices = row_indices[order]

        # Hashes can collide, so equality is decided by the exact distance.
        is_new_point = self.compute_paired_distances(sorted_indices[1:], sorted_indices[:-1]) > 0
        point_ids = np.cumsum(np.r_[0, is_new_point])

        is_excess_copy = point_ids[max_copies:] == point_ids[:-max_copies]
        excess_positions = order[max_copies:][is_excess_copy]
        return np.delete(row_indices, excess_positions)

    def to_euclidean(self) -> Matrix:
        """Return a numeric matrix with the same distances, for scikit-learn's estimators."""
        if not self.has_categories:
            return self.numeric_values

        blocks = [sparse.csr_array(self.numeric_values)]
        for column_codes in self.category_codes:
            identity = sparse.eye_array(int(column_codes.max()) + 1, format="csr")
            # Two one-hot rows differ in two columns, which must add up to a squared distance of 1.
            blocks.append(identity[column_codes] / np.sqrt(2))

        points = sparse.hstack(blocks, "csr")
        if points.shape[1] <= _MAX_DENSIFIED_COLUMNS:
            return points.toarray()

        # scikit-learn's trees and support vector machines accept only 32-bit indices.
        points.indices = points.indices.astype(np.int32)
        points.indptr = points.indptr.astype(np.int32)
        return points

    @cached_property
    def _row_hashes(self) -> Floats:
        """A weighted sum of each row's values, which is equal for equal rows."""
        numeric_count = self.numeric_values.shape[1]
        weights = np.sqrt(np.arange(numeric_count + len(self.category_codes)) + np.pi)
        numeric_weights = weights[:numeric_count]
        category_weights = weights[numeric_count:]

        if sparse.issparse(self.numeric_values):
            hashes = self.numeric_values @ numeric_weights
        else:
            # BLAS would round equal rows differently, depending on row position and thread count.
            hashes = np.einsum("ij,j->i", self.numeric_values, numeric_weights)

        for column_codes, weight in zip(self.category_codes, category_weights, strict=True):
            hashes += weight * column_codes
        return hashes


def encode_categories(X: np.ndarray) -> np.ndarray:
    """Encode each column of `X` as codes from 0, in the smallest dtype that holds them.

    The result is transposed: its shape is (n_columns, n_samples).
    """
    codes = np.array([pd.factorize(column, sort=True, use_na_sentinel=False)[0] for column in X.T])
    return codes.astype(np.min_scalar_type(codes.max()))


def add_tie_tolerance(distances: Floats) -> Floats:
    """Return slightly more than `distances`, so that rounding error cannot break a tie."""
    return distances * (1 + 1e-10) + np.finfo(float).tiny


def _impute_and_scale(X: Matrix, column_scales: Floats | None) -> Matrix:
    """Return `X` as float64, with column means in place of NaN, divided by `column_scales`."""
    if sparse.issparse(X) and X.shape[1] > _MAX_DENSIFIED_COLUMNS:
        X = X.astype(np.float64)
    else:
        X = np.ascontiguousarray(matrices.to_dense(X), dtype=np.float64)

    # The sum detects NaN without allocating a mask.
    if column_scales is None and not np.isnan(matrices.get_stored_values(X).sum()):
        return X

    X = X.copy()
    values = matrices.get_stored_values(X)

    missing_mask = np.isnan(values)
    if missing_mask.any():
        means = matrices.compute_column_means(X)
        np.copyto(values, matrices.broadcast_columns(X, means), where=missing_mask)

    if column_scales is not None:
        values /= matrices.broadcast_columns(X, column_scales)
    return X
