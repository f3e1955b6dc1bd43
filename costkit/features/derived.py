"""Derived columns: features computed from several input columns.

Each class in `DerivedColumn` has the same interface:

- `generate_candidates(roles)` yields the instances to test, most promising first;
- calling an instance returns its values, as floats or as hash keys;
- `str(instance)` is its name in reports.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Self, get_args

import numpy as np
from msgspec import Struct, field
lazy import pandas as pd

from costkit.decision.arrays import Floats, Ints
from costkit.features.column_roles import ColumnRoles, select_finite
from costkit.features.columns import ColumnView
from costkit.features.hashing import MISSING_KEY, LookupTable, hash_pairs, select_frequent_keys

_MAX_DISPLAYED_NAMES = 3
_MIN_MATCH_RATE = 0.005
# A difference is only meaningful between columns on a similar scale.
_MAX_SPREAD_RATIO = 3

# Candidates for a deviation: the leading amounts, then some ratios, then the other amounts.
_LEADING_AMOUNT_COUNT = 5
_MAX_DEVIATION_RATIOS = 10
_MIN_DEVIATION_LEVELS = 5
_MAX_MEDIANS = 5000
_MIN_ROWS_PER_MEDIAN = 2


class _BaseDerivedColumn(Struct, frozen=True):
    def refit(self, columns: ColumnView) -> Self:
        """Return this derived column with its statistics, if any, estimated from `columns`."""
        return self


class HashedCategory(_BaseDerivedColumn, frozen=True, tag="code"):
    """A category whose levels are the hashed values of one column, or of several combined."""

    columns: tuple[str, ...]

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        """Yield the integer columns that may be identifiers, then pairs of discrete columns."""
        integer_measures = set(roles.integer_names) & set(roles.measure_names)
        for name in roles.discrete_names:
            if name in integer_measures:
                yield cls((name,))
        for pair in _iter_pairs(roles.discrete_names):
            yield cls(pair)

    @property
    def min_rows_per_level(self) -> int:
        """The number of rows that a level needs in order to be stored in a policy.

        A stored pair that occurs once would link the two values of an individual row.
        """
        return len(self.columns)

    def __call__(self, columns: ColumnView) -> Ints:
        keys = columns.get_keys(self.columns[0])
        for name in self.columns[1:]:
            keys = hash_pairs(keys, columns.get_keys(name))
        return keys

    def __str__(self) -> str:
        return " with ".join(self.columns)


class HashedCategoryGroup(Struct, frozen=True, tag="codes"):
    """Several hashed categories that one `OneHotRegression` encodes jointly."""

    categories: list[HashedCategory] = field(name="codes")

    def __call__(self, columns: ColumnView) -> Ints:
        """Return hash keys of shape (categories, rows)."""
        return np.array([category(columns) for category in self.categories])

    def __str__(self) -> str:
        all_names = [name for category in self.categories for name in category.columns]
        names = list(dict.fromkeys(all_names))
        displayed_names = ", ".join(names[:_MAX_DISPLAYED_NAMES])
        if len(names) > _MAX_DISPLAYED_NAMES:
            displayed_names += f" and {len(names) - _MAX_DISPLAYED_NAMES} more"
        return f"the codes {displayed_names} together"


class _BinaryOperation(_BaseDerivedColumn, frozen=True):
    """A function of the two input columns named `first` and `second`."""

    first: str
    second: str


class Match(_BinaryOperation, frozen=True, tag="match"):
    """1 where two columns are equal, 0 where they differ, and NaN where either is missing."""

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        names = [name for name, count in roles.distinct_counts.items() if count > 2]
        for first, second in _iter_pairs(names):
            is_continuous = first in roles.numeric_names and first not in roles.integer_names
            if is_continuous:
                continue
            first_keys = roles.columns.get_keys(first)
            second_keys = roles.columns.get_keys(second)
            match_rate = np.mean((first_keys == second_keys) & (first_keys != MISSING_KEY))
            if match_rate > _MIN_MATCH_RATE:
                yield cls(first, second)

    def __call__(self, columns: ColumnView) -> Floats:
        first_keys = columns.get_keys(self.first)
        second_keys = columns.get_keys(self.second)
        is_missing = (first_keys == MISSING_KEY) | (second_keys == MISSING_KEY)
        return np.where(is_missing, np.nan, first_keys == second_keys)

    def __str__(self) -> str:
        return f"{self.first} equals {self.second}"


class Difference(_BinaryOperation, frozen=True, tag="difference"):
    """`first` minus `second`."""

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        spreads = {}
        for name in roles.measure_names:
            spreads[name] = np.ptp(np.quantile(roles.finite_values[name], [0.05, 0.95]))

        for first, second in _iter_pairs(roles.measure_names):
            min_spread = spreads[first] / _MAX_SPREAD_RATIO
            max_spread = spreads[first] * _MAX_SPREAD_RATIO
            if min_spread < spreads[second] < max_spread:
                yield cls(first, second)

    def __call__(self, columns: ColumnView) -> Floats:
        return columns.get_numbers(self.first) - columns.get_numbers(self.second)

    def __str__(self) -> str:
        return f"{self.first} minus {self.second}"


class Duration(_BinaryOperation, frozen=True, tag="duration"):
    """The days from the date `first` to the date `second`."""

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        """Yield each pair of dates in the order that makes most durations positive."""
        for first, second in _iter_pairs(roles.date_names):
            duration = cls(first, second)
            days = select_finite(duration(roles.columns))
            is_mostly_positive = np.sign(days).sum() >= 0
            yield duration if is_mostly_positive else cls(second, first)

    def __call__(self, columns: ColumnView) -> Floats:
        return -(columns.get_numbers(self.first) - columns.get_numbers(self.second))

    def __str__(self) -> str:
        return f"days from {self.first} to {self.second}"


class Ratio(_BinaryOperation, frozen=True, tag="ratio"):
    """`first` divided by `second`."""

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        """Yield each pair of amounts with the larger median as the numerator.

        A price per item is easier to interpret than its inverse.
        """
        medians = {name: np.median(roles.finite_values[name]) for name in roles.amount_names}
        for first, second in _iter_pairs(roles.amount_names):
            if medians[second] > medians[first]:
                yield cls(second, first)
            else:
                yield cls(first, second)

    def __call__(self, columns: ColumnView) -> Floats:
        return columns.get_numbers(self.first) / columns.get_numbers(self.second)

    def __str__(self) -> str:
        return f"{self.first} per {self.second}"


class Product(_BinaryOperation, frozen=True, tag="product"):
    """`first` times `second`."""

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        for first, second in _iter_pairs(roles.measure_names):
            yield cls(first, second)

    def __call__(self, columns: ColumnView) -> Floats:
        return columns.get_numbers(self.first) * columns.get_numbers(self.second)

    def __str__(self) -> str:
        return f"{self.first} times {self.second}"


class Deviation(_BaseDerivedColumn, frozen=True, eq=False, tag="deviation"):
    """The log of `amount`, minus its median among the rows with the same level of `category`.

    The value is NaN for a level that is unseen, or has too few rows for a median.
    """

    amount: str | Ratio
    category: str
    log_medians: LookupTable = field(name="medians")

    @classmethod
    def generate_candidates(cls, roles: ColumnRoles) -> Iterator[Self]:
        amounts: list[str | Ratio] = [
            *roles.amount_names[:_LEADING_AMOUNT_COUNT],
            *islice(Ratio.generate_candidates(roles), _MAX_DEVIATION_RATIOS),
            *roles.amount_names[_LEADING_AMOUNT_COUNT:],
        ]
        categories = [
            name
            for name in roles.discrete_names
            if roles.distinct_counts[name] >= _MIN_DEVIATION_LEVELS
        ]

        # Sorting by the sum of both indices puts the leading entries of both lists first.
        index_pairs = sorted(np.ndindex(len(amounts), len(categories)), key=sum)
        for amount_index, category_index in index_pairs:
            amount = amounts[amount_index]
            category = categories[category_index]
            if amount != category:
                yield cls.fit(amount, category, roles.columns)

    @classmethod
    def fit(cls, amount: str | Ratio, category: str, columns: ColumnView) -> Self:
        """Estimate the median log amount of each frequent level of `category`."""
        log_amounts = pd.Series(_compute_log_amount(amount, columns))
        level_groups = log_amounts.groupby(columns.get_keys(category))
        counts = level_groups.count().to_numpy()
        is_stored = select_frequent_keys(counts, _MAX_MEDIANS, _MIN_ROWS_PER_MEDIAN)
        medians = level_groups.median()[is_stored].round(2)
        log_medians = LookupTable(medians.index.to_numpy(), np.append(medians, np.nan))
        return cls(amount, category, log_medians)

    def refit(self, columns: ColumnView) -> Self:
        return self.fit(self.amount, self.category, columns)

    def __call__(self, columns: ColumnView) -> Floats:
        log_amounts = _compute_log_amount(self.amount, columns)
        return log_amounts - self.log_medians(columns.get_keys(self.category))

    def __str__(self) -> str:
        return f"{self.amount} against the usual for its {self.category}"


DerivedColumn = HashedCategory | Match | Difference | Duration | Ratio | Product | Deviation


def get_input_columns(source: str | DerivedColumn) -> list[str]:
    """Return the names of the input columns that `source` is computed from."""
    match source:
        case str():
            return [source]
        case HashedCategory():
            return list(source.columns)
        case Deviation():
            return [*get_input_columns(source.amount), source.category]
        case _:
            return [source.first, source.second]


def generate_all_candidates(roles: ColumnRoles, max_per_type: int) -> Iterator[DerivedColumn]:
    """Yield the first `max_per_type` candidates of each type of derived column."""
    for derived_type in get_args(DerivedColumn):
        yield from islice(derived_type.generate_candidates(roles), max_per_type)


def _iter_pairs(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield all pairs, with those among the first n names before any pair with name n + 1."""
    for second_index, second in enumerate(names):
        for first in names[:second_index]:
            yield first, second


@np.errstate(all="ignore")
def _compute_log_amount(amount: str | Ratio, columns: ColumnView) -> Floats:
    """Return the log of `amount`, and NaN where it is not positive and finite."""
    values = columns.get_numbers(amount) if isinstance(amount, str) else amount(columns)
    is_valid = (values > 0) & (values < np.inf)
    return np.log(np.where(is_valid, values, np.nan))
