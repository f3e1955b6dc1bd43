"""Classification of input columns by their values, for proposing derived columns."""

from functools import cached_property

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Floats
from costkit.features.columns import ColumnView
from costkit.features.hashing import MISSING_KEY

_MAX_NEGATIVE_FRACTION = 0.05


class ColumnRoles:
    """The names of the columns that can take each role in a derived column.

    `kinds` maps column names to their kinds. Every list of names is in the order of `kinds`.
    """

    def __init__(self, columns: ColumnView, kinds: dict[str, str]) -> None:
        self.columns = columns
        self._kinds = kinds
        self.date_names = self._select_by_kind("date", "calendar")
        self.numeric_names = self._select_by_kind("number")
        self.finite_values = {
            name: select_finite(columns.get_numbers(name)) for name in self.numeric_names
        }

    @cached_property
    def distinct_counts(self) -> dict[str, int]:
        """The number of distinct non-missing values in each column."""
        counts = {}
        for name in self._kinds:
            distinct_keys = pd.unique(self.columns.get_keys(name))
            counts[name] = int(np.count_nonzero(distinct_keys != MISSING_KEY))
        return counts

    @cached_property
    def measure_names(self) -> list[str]:
        """Numeric columns that are neither constant nor binary."""
        return [name for name in self.numeric_names if self.distinct_counts[name] > 2]

    @cached_property
    def amount_names(self) -> list[str]:
        """Measures that are rarely negative."""
        return [
            name
            for name in self.measure_names
            if np.mean(self.finite_values[name] < 0) < _MAX_NEGATIVE_FRACTION
        ]

    @cached_property
    def integer_names(self) -> list[str]:
        """Numeric columns whose finite values are all integers."""
        return [name for name in self.numeric_names if (self.finite_values[name] % 1 == 0).all()]

    @cached_property
    def discrete_names(self) -> list[str]:
        """Non-constant categorical and integer columns with at least two rows per value."""
        eligible_names = {*self._select_by_kind("category"), *self.integer_names}
        max_distinct_count = len(self.columns) / 2
        return [
            name
            for name in self._kinds
            if name in eligible_names and 1 < self.distinct_counts[name] <= max_distinct_count
        ]

    def _select_by_kind(self, *kinds: str) -> list[str]:
        return [name for name, kind in self._kinds.items() if kind in kinds]


def select_finite(values: Floats) -> Floats:
    """Return `values` without NaN and infinities."""
    return values[np.isfinite(values)]
