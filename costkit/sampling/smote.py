"""SMOTE and its variants for categorical columns (Chawla, Bowyer, Hall and Kegelmeyer 2002).

The base class `DataclassEstimator` makes each sampler a keyword-only dataclass. It also expands a
docstring line of bare parameter names into the numpydoc entries of the base classes.
"""

from abc import abstractmethod
from dataclasses import field, replace
from typing import Any

import numpy as np

from costkit.decision.arrays import Bools, Ints
from costkit.errors import InputError
from costkit.sampling import matrices
from costkit.sampling.base import BaseOverSampler
from costkit.sampling.data import SamplerData, Samples
from costkit.sampling.distance import MetricSpace, encode_categories
from costkit.sampling.input_table import InputTable
from costkit.sampling.interpolation import allocate_counts, find_neighborhoods, interpolate_samples


class BaseSMOTE(BaseOverSampler):
    """The SMOTE algorithm, with one method for each step that a variant can override."""

    def _generate_samples(self, data: SamplerData, class_code: int, sample_count: int) -> Samples:
        k = self._resolve_neighbor_count(data, class_code)
        parent_weights = self._compute_parent_weights(data, class_code)
        if not parent_weights.any():
            # Only variants get here: they weight the rows near another class, and may find none.
            reason = f"no borderline rows of {data.format_class(class_code)}"
            return self._fall_back_to_smote(data, class_code, sample_count, reason)

        sample_counts = allocate_counts(sample_count, parent_weights, data.rng)

        # Neighbours are searched in a `MetricSpace` of only the rows at `class_indices`. A position
        # is an index into that space, and so into `class_indices`.
        class_indices = data.find_class_indices(class_code)
        parent_positions = np.flatnonzero(sample_counts)
        neighborhood_positions = find_neighborhoods(
            self._build_class_space(data, class_indices), parent_positions, k
        )
        neighborhoods = class_indices[neighborhood_positions]

        return self._interpolate_samples(
            data, class_code, neighborhoods, sample_counts[parent_positions]
        )

    @abstractmethod
    def _get_neighbor_count(self) -> int:
        """Return the requested number of same-class neighbours to interpolate towards."""

    def _resolve_neighbor_count(self, data: SamplerData, class_code: int) -> int:
        """Return the requested neighbour count, reduced with a note if the class is too small."""
        requested_count = self._get_neighbor_count()
        class_size = int(data.class_sizes[class_code])
        if class_size < 2:
            raise InputError(
                f"Interpolation needs two rows of a class, but {data.format_class(class_code)} has "
                f"only {class_size} row. Add rows of that class, or use RandomOverSampler."
            )

        available_count = class_size - 1
        if available_count < requested_count:
            noun = "neighbour" if available_count == 1 else "neighbours"
            data.notes.append(
                f"There are only {class_size} rows of {data.format_class(class_code)}, so each has "
                f"{available_count} {noun} instead of {requested_count}."
            )
        return min(requested_count, available_count)

    def _fall_back_to_smote(
        self, data: SamplerData, class_code: int, sample_count: int, reason: str
    ) -> Samples:
        """Generate the rows with plain SMOTE, and add a note that the sampler found `reason`."""
        data.notes.append(f"{type(self).__name__} found {reason}, so it fell back to SMOTE.")
        smote = SMOTE(k_neighbors=self._get_neighbor_count())
        return smote._generate_samples(data, class_code, sample_count)

    def _compute_parent_weights(self, data: SamplerData, class_code: int) -> np.ndarray:
        """Compute the relative number of synthetic rows to generate from each row of the class."""
        return np.ones(data.class_sizes[class_code])

    def _build_class_space(self, data: SamplerData, class_indices: Ints) -> MetricSpace:
        """Build the space in which the rows at `class_indices` are searched for neighbours."""
        return data.select_rows(class_indices).space

    def _interpolate_samples(
        self, data: SamplerData, class_code: int, neighborhoods: Ints, sample_counts: Ints
    ) -> Samples:
        """Generate `sample_counts[i]` rows from `neighborhoods[i]`.

        `neighborhoods` holds row indices into `data`, with shape (n_parents, k + 1): each parent
        in column 0, followed by its k nearest neighbours.
        """
        return interpolate_samples(data, neighborhoods, sample_counts)


class SMOTE(BaseSMOTE):
    """Adds rows at random points between a row and one of its nearest neighbours in its class.

    Each categorical column takes the most frequent value among the row and those neighbours.
    `fit_resample` rounds the new values of an integer column.

    Parameters
    ----------
    k_neighbors : int, default=5
        The number of nearest neighbours to interpolate towards. It is reduced for a small class.
    sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import SMOTE
    >>> X, y = [[0], [1], [2], [3], [10], [20]], [0, 0, 0, 0, 1, 1]
    >>> SMOTE(k_neighbors=1, random_state=3).fit_resample(X, y)
    ([[0], [1], [2], [3], [10], [20], [18], [14]], [0, 0, 0, 0, 1, 1, 1, 1])
    """

    k_neighbors: int = 5

    def _get_neighbor_count(self) -> int:
        return self.k_neighbors


class SMOTENC(SMOTE):
    """SMOTE that also treats selected numeric columns as categorical.

    Parameters
    ----------
    categorical_features : "auto" or array-like, default="auto"
        Column names, positions or a mask. Text, category and bool columns are always categorical.
    k_neighbors, sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import SMOTENC
    >>> X, y = [[0, 1], [1, 1], [2, 1], [10, 100], [20, 900]], [0, 0, 0, 1, 1]
    >>> SMOTENC([1], k_neighbors=1, random_state=5).fit_resample(X, y)[0][-1]  # 100 or 900
    [15, 900]
    """

    # Unlike the other parameters, it may be passed by position, as in imbalanced-learn.
    categorical_features: Any = field(default="auto", kw_only=False)

    def _build_categorical_mask(self, table: InputTable) -> Bools:
        columns = self.categorical_features
        if isinstance(columns, str) and columns == "auto":
            return super()._build_categorical_mask(table)
        return table.build_column_mask(columns)


class SMOTEN(SMOTE):
    """SMOTE that treats every column as categorical.

    Two categories are close if their class distributions are similar (the value difference metric).

    Parameters
    ----------
    k_neighbors, sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import SMOTEN
    >>> X = [["red", "S"], ["red", "L"], ["blue", "L"]] + [["grey", "M"]] * 4
    >>> SMOTEN(k_neighbors=2).fit_resample(X, [1, 1, 1, 0, 0, 0, 0])[0][-1]
    ['red', 'L']
    """

    def _build_categorical_mask(self, table: InputTable) -> Bools:
        return np.ones(table.shape[1], bool)

    def _resample(self, data: SamplerData) -> Samples:
        # Both `fit_resample` and the array-only `resample` call this method, but only the former
        # calls `_build_categorical_mask`. The latter passes its caller's mask.
        all_columns_mask = np.ones_like(data.categorical_mask)
        return super()._resample(replace(data, categorical_mask=all_columns_mask))

    def _build_class_space(self, data: SamplerData, class_indices: Ints) -> MetricSpace:
        """Replace each category with its class distribution over the whole training set."""
        class_count = len(data.classes)
        blocks = []
        # The shape is (n_columns, n_samples).
        codes_by_column = encode_categories(matrices.to_dense(data.X)).astype(np.intp)
        for category_codes in codes_by_column:
            cell_count = (category_codes.max() + 1) * class_count
            cell_sizes = np.bincount(category_codes * class_count + data.y, minlength=cell_count)
            contingency_table = cell_sizes.reshape(-1, class_count)
            distributions = contingency_table / contingency_table.sum(axis=1, keepdims=True)
            blocks.append(distributions[category_codes[class_indices]])

        points = np.hstack(blocks)
        return MetricSpace.from_matrix(points, categorical_mask=np.zeros(points.shape[1], bool))
