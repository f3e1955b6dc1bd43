"""Supervised encoders for high-cardinality categories: one at a time, or all of them jointly."""

from typing import ClassVar, Self

import numpy as np
from msgspec import Struct
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.features.cross_fitting import CrossFittingLabels, cross_fit_logistic
from costkit.features.hashing import LookupTable, select_frequent_keys

_TARGET_FOLD_COUNT = 10
# A pseudo-count added to a level's observed and expected positives, which shrinks its ratio to 1.
_PRIOR_POSITIVE_COUNT = 2.0
_COEFFICIENT_PRIOR_SCALE = 0.5


class TargetEncoder(Struct, frozen=True, eq=False, tag="target"):
    """Maps a level to its log ratio of observed to expected positives, and to its log count.

    Both are scaled to roughly unit variance, and are 0 for a level that is not in `lookup`.
    """

    lookup: LookupTable

    @classmethod
    def fit_transform(
        cls, keys: Ints, labels: CrossFittingLabels, max_keys: int, min_count: int
    ) -> tuple[Self, list[Floats]]:
        """Return the encoder and the out-of-fold features of the training rows.

        The encoder stores at most `max_keys` levels, each with at least `min_count` rows. A row
        that no inner split tests has NaN.
        """
        level_indices, level_keys = pd.factorize(keys, sort=True)
        counts = np.bincount(level_indices)
        is_stored = select_frequent_keys(counts, max_keys, min_count)

        def compute_log_ratios(train_mask: Bools) -> Floats:
            train_counts = np.bincount(level_indices, train_mask)
            observed = np.bincount(level_indices, train_mask & labels.is_positive)
            expected = train_counts * observed.sum() / max(int(train_mask.sum()), 1)
            ratios = (observed + _PRIOR_POSITIVE_COUNT) / (expected + _PRIOR_POSITIVE_COUNT)
            return 2 * np.log(ratios) * (is_stored & (train_counts >= min_count))

        def compute_log_counts(row_counts: Floats | Ints, scale: float = 1) -> Floats:
            return np.log1p(scale * row_counts * (is_stored & (row_counts >= min_count))) / 2

        def compute_level_values(train_mask: Bools) -> Floats:
            # Counts are scaled to all rows, so that they do not grow from one period to the next.
            scale = len(keys) / max(int(train_mask.sum()), 1)
            log_counts = compute_log_counts(np.bincount(level_indices, train_mask), scale)
            return np.stack([compute_log_ratios(train_mask), log_counts], axis=1)

        out_of_fold = np.full((len(keys), 2), np.nan)
        for train_mask, test_indices in labels.iter_splits(_TARGET_FOLD_COUNT):
            out_of_fold[test_indices] = compute_level_values(train_mask)[
                level_indices[test_indices]
            ]
        log_ratios, log_counts = out_of_fold.T
        if not labels.splitter.is_forward:
            # Without a time order, a count reveals nothing. Only the row itself is excluded, as a
            # new row is not part of its level's count either.
            log_counts = compute_log_counts(counts - 1)[level_indices]

        level_values = compute_level_values(np.ones(len(keys), bool))
        return cls(_build_lookup(level_keys, level_values, is_stored)), [log_ratios, log_counts]

    @property
    def level_counts(self) -> tuple[int, ...]:
        feature_count = self.lookup.values.shape[1]
        return (0,) * feature_count

    def transform(self, keys: Ints) -> list[Floats]:
        return list(self.lookup(keys).T)


class OneHotRegression(Struct, frozen=True, eq=False, tag="one-hot"):
    """Maps several categories to the log-odds of a logistic regression on their one-hot encoding.

    Unlike separate target encoders, the joint fit does not count twice what correlated categories
    have in common. `lookups` holds the coefficients of each category.
    """

    lookups: list[LookupTable]
    level_counts: ClassVar = (0,)

    @classmethod
    def fit_transform(
        cls, keys: Ints, labels: CrossFittingLabels, max_keys: int, min_counts: list[int]
    ) -> tuple[Self, list[Floats]]:
        """Return the encoder and the out-of-fold log-odds of the training rows.

        `keys` has shape (categories, rows). The encoder stores at most `max_keys` levels in total,
        and a level needs as many rows as its category's entry in `min_counts`.
        """
        one_hot, keys_by_category = _encode_one_hot(keys)
        level_counts = [len(level_keys) for level_keys in keys_by_category]
        term_min_counts = np.repeat(min_counts, level_counts)
        is_stored = select_frequent_keys(np.bincount(one_hot.indices), max_keys, term_min_counts)
        design = one_hot[:, is_stored]

        def compute_prior_scales(train_mask: Bools) -> Floats:
            has_enough_rows = design.T @ train_mask >= term_min_counts[is_stored]
            return _COEFFICIENT_PRIOR_SCALE * has_enough_rows

        stored_coefficients, out_of_fold = cross_fit_logistic(design, labels, compute_prior_scales)
        coefficients = np.zeros(len(is_stored))
        coefficients[is_stored] = stored_coefficients

        lookups = []
        start = 0
        for level_keys in keys_by_category:
            terms = slice(start, start + len(level_keys))
            lookups.append(_build_lookup(level_keys, coefficients[terms], is_stored[terms]))
            start = terms.stop
        return cls(lookups), [out_of_fold]

    def transform(self, keys: Ints) -> list[Floats]:
        coefficients = [
            lookup(category_keys) for lookup, category_keys in zip(self.lookups, keys, strict=True)
        ]
        return [np.sum(coefficients, axis=0)]


def _encode_one_hot(keys: Ints) -> tuple[csr_array, list[Ints]]:
    """Return the one-hot matrix of `keys`, and the sorted distinct keys of each category.

    `keys` has shape (categories, rows). The matrix has one column per distinct key, in order.
    """
    category_count, row_count = keys.shape
    term_indices = np.empty((row_count, category_count), np.intp)
    keys_by_category = []
    term_count = 0
    for category_index, category_keys in enumerate(keys):
        level_indices, level_keys = pd.factorize(category_keys, sort=True)
        term_indices[:, category_index] = term_count + level_indices
        keys_by_category.append(level_keys)
        term_count += len(level_keys)

    row_starts = np.arange(0, keys.size + 1, category_count)
    one_hot = csr_array((np.ones(keys.size), term_indices.ravel(), row_starts))
    return one_hot, keys_by_category


def _build_lookup(keys: Ints, values: Floats, is_stored: Bools) -> LookupTable:
    """Return a table of the stored keys that maps every other key to 0."""
    default_value = np.zeros_like(values[:1])
    return LookupTable(keys[is_stored], np.concatenate([values[is_stored].round(4), default_value]))
