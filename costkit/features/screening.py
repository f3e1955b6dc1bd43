"""Sure independence screening (Fan and Lv 2008) for tables with more numeric columns than rows."""

from collections.abc import Collection, Mapping

import numpy as np

from costkit.decision.arrays import Bools, Floats, safe_divide
from costkit.features.columns import ColumnView

_MIN_RETAINED_COLUMNS = 400
# A monotone association is the most likely one a priori, so the other statistics are reduced.
_NON_MONOTONE_PENALTY = 2


def screen_numeric_columns(
    columns: ColumnView,
    kinds: Mapping[str, str],
    is_positive: Bools,
    required_names: Collection[str] = (),
) -> Mapping[str, str]:
    """Return `kinds` without the numeric columns that are least associated with the label.

    As many numeric columns are retained as there are rows, and at least `_MIN_RETAINED_COLUMNS`.
    The required columns are retained in addition.
    """
    numeric_names = [
        name for name, kind in kinds.items() if kind == "number" and name not in required_names
    ]
    retained_count = max(_MIN_RETAINED_COLUMNS, len(columns))
    if len(numeric_names) <= retained_count:
        return kinds

    values = np.array([columns.get_numbers(name) for name in numeric_names])
    statistics = _compute_association_statistics(values, is_positive)
    indices_by_strength = np.argsort(-statistics, kind="stable")
    dropped_names = {numeric_names[index] for index in indices_by_strength[retained_count:]}
    return {name: kind for name, kind in kinds.items() if name not in dropped_names}


def _compute_association_statistics(values: Floats, is_positive: Bools) -> Floats:
    """Return the largest of three chi-square statistics for each column.

    They test for a monotone, a U-shaped and a missingness association with the label. `values`
    has shape (columns, rows).
    """
    standardized_labels = (is_positive - is_positive.mean()) / is_positive.std()

    def compute_chi_square(features: Floats) -> Floats:
        covariances = features @ standardized_labels
        return safe_divide(covariances**2, len(is_positive) * features.var(axis=1))

    is_missing = np.isnan(values)
    ranks = np.array([_compute_centered_ranks(column) for column in values]) * ~is_missing
    monotone_statistics = compute_chi_square(ranks)
    u_shape_statistics = compute_chi_square(np.abs(ranks))
    missingness_statistics = compute_chi_square(is_missing.astype(float))

    non_monotone_statistics = np.maximum(u_shape_statistics, missingness_statistics)
    return np.maximum(monotone_statistics, non_monotone_statistics - _NON_MONOTONE_PENALTY)


def _compute_centered_ranks(values: Floats) -> Floats:
    """Return twice the midrank of each value, centred on 0 over the non-missing values."""
    # NaN sorts last, so it does not affect the other ranks.
    sorted_values = np.sort(values)
    non_missing_count = float(sorted_values.searchsorted(np.nan))
    smaller_counts = sorted_values.searchsorted(values, "left")
    smaller_or_equal_counts = sorted_values.searchsorted(values, "right")
    return smaller_counts + smaller_or_equal_counts - non_missing_count
