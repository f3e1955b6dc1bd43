"""The encoded training data that every learner and treatment takes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.splitters import Splitter
from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.seeds import create_row_rng

_MIN_GROUPS_PER_CLASS = 5


class TrainingSet(NamedTuple):
    """Encoded training rows. Numeric features are on a standard normal scale and may be NaN."""

    X: Floats
    y: Ints
    weights: Floats
    # The cost of a wrong decision on each row.
    misclassification_costs: Floats
    # The index of the table row that each row is, or was synthesised from.
    source_indices: Ints
    # Draws all inner folds.
    splitter: Splitter
    # The number of category codes of each feature, and 0 for a numeric feature.
    level_counts: Ints
    # The fraction of a model's size budget for one fit. Classes and bags divide the budget.
    size_fraction: float = 1.0
    # The candidate bin edges, by index, of the features that a scorecard can use.
    scorecard_bin_edges: Mapping[int, Floats] = {}
    # By feature index: 1 if the risk may only rise with the feature, and -1 if it may only fall.
    monotone_directions: Mapping[int, int] = {}

    @property
    def minority_count(self) -> int:
        """The number of distinct table rows in the smaller of class 0 and all other classes.

        It determines the size of a model, and oversampling does not increase it.
        """
        return self._count_distinct_in_minority(self.source_indices)

    def can_hold_out(self, min_minority_count: int) -> bool:
        """Return whether there are enough minority rows and groups for a validation split."""
        if self.minority_count < min_minority_count:
            return False
        return self._count_distinct_in_minority(self.splitter.groups) >= _MIN_GROUPS_PER_CLASS

    def take(self, row_selector: Ints | Bools) -> TrainingSet:
        """Return the rows that `row_selector` selects, as indices or as a mask."""
        return self._replace(
            X=self.X[row_selector],
            y=self.y[row_selector],
            weights=self.weights[row_selector],
            misclassification_costs=self.misclassification_costs[row_selector],
            source_indices=self.source_indices[row_selector],
            splitter=self.splitter.take(row_selector),
        )

    def mask_monotone_features(self) -> Floats:
        """Return `X` with 0 in the monotone features, for a learner that cannot constrain them."""
        if not self.monotone_directions:
            return self.X
        is_monotone = np.isin(np.arange(len(self.level_counts)), list(self.monotone_directions))
        return np.where(is_monotone, np.float32(0), self.X)

    def subsample(self, max_rows_per_class: int, seed: int) -> TrainingSet:
        """Return a sample with about `max_rows_per_class` rows of each larger class.

        The weights are divided by the sampling rate, which preserves each class's total weight.
        """
        class_counts = np.bincount(self.y).clip(min=1)
        sampling_rates = np.minimum(1, max_rows_per_class / class_counts)
        if sampling_rates.min() == 1:
            return self
        is_sampled = create_row_rng(seed).random(len(self.y)) < sampling_rates[self.y]
        sample = self.take(is_sampled)
        return sample._replace(weights=sample.weights / sampling_rates[sample.y])

    def compute_univariate_scores(self) -> Floats:
        """Return each feature's chi-square against `y > 0`, minus its degrees of freedom."""
        is_positive = self.y > 0
        standardized_labels = is_positive - np.mean(is_positive)
        standardized_labels /= standardized_labels.std()

        X = np.nan_to_num(self.X)
        covariances = standardized_labels.astype(X.dtype) @ X
        scores = safe_divide(covariances**2, len(X) * X.var(axis=0)) - 1

        for feature in np.flatnonzero(self.level_counts):
            codes = X[:, feature].astype(np.intp)
            counts = np.bincount(codes)
            label_sums = np.bincount(codes, standardized_labels)
            degrees_of_freedom = np.count_nonzero(counts) - 1
            scores[feature] = safe_divide(label_sums**2, counts).sum() - degrees_of_freedom
        return scores

    def _count_distinct_in_minority(self, values: Ints) -> int:
        positive_count = len(pd.unique(values[self.y > 0]))
        negative_count = len(pd.unique(values[self.y == 0]))
        return min(positive_count, negative_count)
