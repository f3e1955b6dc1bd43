"""Column profiles: summary statistics of the training data that contain no individual row.

A profile measures drift, and detects a mismatch: a change that only a different unit, spelling or
export explains. The mismatch tests are deliberately coarse, because ordinary drift, seasonality,
and a batch from one hour or one channel must all pass them.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct, field
lazy import pandas as pd

from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.features.encoders import MAX_LEVELS, MIN_ROWS_PER_LEVEL, round_to_scales
from costkit.features.hashing import hash_texts
from costkit.text import format_quoted_list, normalize_value

_DECILE_LEVELS = tuple(tenths / 10 for tenths in range(1, 10))
_MAGNITUDE_LEVELS = (0.005, 0.1, 0.5, 0.9, 0.995)

# Fewer values than this cannot show a mismatch.
_MIN_VALUE_COUNT = 30
# A count has collapsed if it is this many times smaller than expected.
_COLLAPSE_FACTOR = 20
# A change in magnitude by this factor, as from euros to cents, is sufficient for a mismatch.
_MIN_SCALE_FACTOR = 5
# A change by this factor, as from kilograms to pounds, also needs a change in range and spread.
_MIN_UNIT_FACTOR = 1.5

_MAX_DAY_OF_YEAR = 366
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MAX_LISTED_LEVELS = 3


class Mismatch(NamedTuple):
    """Descriptions, for the user, of a column in training and in the new rows."""

    reference: str
    observed: str


class NumericProfile(Struct, frozen=True, tag="numbers"):
    """The distribution of a numeric column's non-missing values."""

    bin_edges: list[float] = field(name="deciles")
    bin_fractions: list[float] = field(name="shares")
    # The quantiles at `_MAGNITUDE_LEVELS` of the absolute non-zero values. Empty if there are none.
    magnitudes: list[float] = field(name="sizes")
    zero_fraction: float = field(name="zero")
    negative_fraction: float = field(name="negative")
    is_integer: bool = field(name="is_whole")
    has_few_values: bool = field(name="is_few")

    @classmethod
    def from_values(
        cls,
        values: Floats,
        weights: Floats | None,
        bin_levels: tuple[float, ...] = _DECILE_LEVELS,
    ) -> Self:
        """Profile `values`, with bin edges at the distinct quantiles of `bin_levels`."""
        bin_edges = []
        if bin_levels:
            bin_edges = sorted(set(_compute_rounded_quantiles(values, weights, bin_levels)))
        bin_indices = np.searchsorted(bin_edges, values)

        has_magnitude = (values != 0) & np.isfinite(values)
        magnitudes = np.abs(values[has_magnitude])
        magnitude_weights = None if weights is None else weights[has_magnitude]
        return cls(
            bin_edges=bin_edges,
            bin_fractions=_compute_fractions(bin_indices, weights, len(bin_edges) + 1),
            magnitudes=_compute_rounded_quantiles(magnitudes, magnitude_weights, _MAGNITUDE_LEVELS),
            zero_fraction=_compute_true_fraction(values == 0, weights),
            negative_fraction=_compute_true_fraction(values < 0, weights),
            is_integer=bool((magnitudes % 1 == 0).all()),
            has_few_values=len(pd.unique(values)) <= MAX_LEVELS,
        )

    def compute_drift(self, values: Floats, weights: Floats) -> float:
        """Return the total variation distance between the binned `values` and the profile."""
        bin_indices = np.searchsorted(self.bin_edges, values)
        observed_fractions = _compute_fractions(bin_indices, weights, len(self.bin_fractions))
        return _compute_total_variation(self.bin_fractions, observed_fractions)

    def find_mismatch(self, values: Floats) -> Mismatch | None:
        """Test `values` for a default of 0, a recoded flag, a change of sign and one of unit."""
        observed = self.from_values(values, weights=None, bin_levels=())

        # In a column with few values, a batch of one common value is ordinary.
        max_zero_fraction = 0.005 if self.has_few_values else 0.5
        if self.zero_fraction < max_zero_fraction and observed.zero_fraction > 0.95:
            return Mismatch(
                f"{self.zero_fraction:.0%} zeros", f"{observed.zero_fraction:.0%} zeros"
            )

        is_binary_flag = set(self.magnitudes) == {1} and self.zero_fraction > 0
        max_magnitude = max(observed.magnitudes, default=0)
        if is_binary_flag and observed.zero_fraction == 0 and max_magnitude > 1:
            return Mismatch("0 and 1", f"no 0, and up to {observed.magnitudes[-1]:g}")

        if abs(observed.negative_fraction - self.negative_fraction) > 0.8:
            return Mismatch(
                f"{self.negative_fraction:.0%} negative",
                f"{observed.negative_fraction:.0%} negative",
            )

        if np.count_nonzero(values) >= _MIN_VALUE_COUNT and self._is_rescaled(observed):
            return Mismatch(self._describe_magnitudes(), observed._describe_magnitudes())
        return None

    def _is_rescaled(self, observed: NumericProfile) -> bool:
        """Return whether the `observed` magnitudes appear to be in another unit."""
        if not self.magnitudes or not observed.magnitudes:
            return False
        # The central quantiles are those at 10%, 50% and 90%.
        reference_min, *reference_central, reference_max = self.magnitudes
        observed_central = observed.magnitudes[1:-1]
        is_out_of_range = not reference_min <= observed_central[1] <= reference_max

        # `factor` is the smallest change of the three, in the direction of the median's change.
        log_ratios = np.log(np.divide(observed_central, reference_central))
        direction = np.sign(log_ratios[1])
        factor = np.exp((direction * log_ratios).min())

        # A day number is much smaller than usual in a batch from the first days of a year.
        is_integer = self.is_integer and observed.is_integer
        may_be_day_number = direction < 0 and is_integer and reference_max <= _MAX_DAY_OF_YEAR
        if factor >= _MIN_SCALE_FACTOR and (is_out_of_range or not may_be_day_number):
            return True

        # A counter also leaves its reference range, but it keeps its spread.
        reference_spread = np.ptp(reference_central)
        observed_spread = np.ptp(observed_central)
        if direction > 0:
            is_spread_rescaled = observed_spread > _MIN_UNIT_FACTOR * reference_spread
        else:
            is_spread_rescaled = observed_spread < reference_spread / _MIN_UNIT_FACTOR
        has_become_constant = observed_spread == 0 and reference_spread > 0
        has_spread_changed = is_spread_rescaled or has_become_constant
        return bool(factor >= _MIN_UNIT_FACTOR and is_out_of_range and has_spread_changed)

    def _describe_magnitudes(self) -> str:
        low, median, high = (f"{magnitude:,.12g}" for magnitude in self.magnitudes[1:-1])
        if low == high:
            return f"always {median}"
        return f"around {median} ({low} to {high})"


class CategoricalProfile(Struct, frozen=True, eq=False, tag="levels"):
    """The distribution of a categorical column's non-missing values."""

    # Only of the frequent levels, so that no rare value is stored as text.
    level_fractions: dict[str, float] = field(name="shares")
    # The hashes of all levels, or None if there are more than `MAX_LEVELS`.
    keys: Ints | None
    # The expected fraction of new rows with an unknown level (Good 1953).
    unseen_fraction: float = field(name="unseen")

    @classmethod
    def from_values(cls, values: pd.Categorical, weights: Floats) -> Self:
        levels = values.categories
        counts = np.bincount(values.codes, minlength=len(levels))
        fractions = _compute_fractions(values.codes, weights, len(levels))
        most_frequent_codes = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        level_fractions = {
            levels[code]: fractions[code]
            for code in most_frequent_codes
            if counts[code] >= MIN_ROWS_PER_LEVEL
        }
        keys = hash_texts(map(normalize_value, levels)) if len(levels) <= MAX_LEVELS else None
        singleton_fraction = float(np.sum(counts == 1) / len(values))
        return cls(level_fractions, keys, unseen_fraction=round(singleton_fraction, 4))

    def compute_drift(self, values: pd.Categorical, weights: Floats) -> float:
        """Return the total variation distance, with all infrequent levels pooled into one."""
        reference = list(self.level_fractions.values())
        observed = self._compute_observed_fractions(values, weights)
        return _compute_total_variation(
            [*reference, 1 - sum(reference)], [*observed, 1 - sum(observed)]
        )

    def find_mismatch(self, values: pd.Categorical, is_unknown: Bools) -> Mismatch | None:
        """Test for renamed or mostly unknown levels. `is_unknown` is a mask over `values`."""
        unknown_fraction = float(is_unknown.mean())
        if not self._has_changed_levels(values, unknown_fraction):
            return None
        # New months and weekdays are expected as time passes.
        if all(map(_is_calendar_name, [*self.level_fractions, *values.categories])):
            return None

        counts = values[is_unknown].value_counts().sort_values(ascending=False, kind="stable")
        unknown_levels = format_quoted_list(counts.index[counts > 0].tolist(), _MAX_LISTED_LEVELS)
        reference_levels = format_quoted_list(list(self.level_fractions), _MAX_LISTED_LEVELS)
        return Mismatch(
            reference_levels or "other values", f"{unknown_fraction:.0%} unknown: {unknown_levels}"
        )

    def _has_changed_levels(self, values: pd.Categorical, unknown_fraction: float) -> bool:
        if self.keys is None:
            # Unknown levels are usual in a high-cardinality column, unless almost none is known.
            expected_known_fraction = 1 - self.unseen_fraction
            has_collapsed = 1 - unknown_fraction < expected_known_fraction / _COLLAPSE_FACTOR
            return has_collapsed and self.unseen_fraction < 0.5

        fraction_pairs = zip(
            self.level_fractions.values(), self._compute_observed_fractions(values), strict=True
        )
        vanished_fraction = sum(reference for reference, observed in fraction_pairs if not observed)
        replaced_fraction = min(unknown_fraction, vanished_fraction)
        is_renamed = replaced_fraction > 0.15 and abs(unknown_fraction - vanished_fraction) < 0.1
        is_binary_recoded = len(self.keys) == 2 and replaced_fraction > 0.02
        is_mostly_unknown = unknown_fraction - self.unseen_fraction > 0.5
        return is_renamed or is_binary_recoded or (is_mostly_unknown and bool(self.level_fractions))

    def _compute_observed_fractions(
        self, values: pd.Categorical, weights: Floats | None = None
    ) -> list[float]:
        """Return the fraction of `values` at each level of `level_fractions`, in any spelling."""
        level_weights = np.bincount(values.codes, weights, len(values.categories))
        fractions = safe_divide(level_weights, level_weights.sum()).tolist()
        observed = dict.fromkeys(map(normalize_value, self.level_fractions), 0.0)
        for level, fraction in zip(values.categories, fractions, strict=True):
            normalized_level = normalize_value(level)
            if normalized_level in observed:
                observed[normalized_level] += fraction
        return list(observed.values())


class ColumnProfile(Struct, frozen=True, eq=False):
    """The profile of one column."""

    missing_fraction: float = field(name="blank")
    # None if the column has no numeric or categorical values.
    values: NumericProfile | CategoricalProfile | None
    # The standard deviation of the column's contribution to the log-odds.
    effect: float = 0.0

    @classmethod
    def from_column(cls, column: pd.Series, weights: Floats, effect: float = 0.0) -> Self:
        """Profile `column`, whose rows have these `weights`."""
        is_present = column.notna().to_numpy()
        missing_fraction = _compute_true_fraction(~is_present, weights)
        values = _get_comparable_values(column)
        if values is None or not len(values):
            return cls(missing_fraction, None, effect)
        present_weights = weights[is_present]
        if isinstance(values, pd.Categorical):
            categorical_profile = CategoricalProfile.from_values(values, present_weights)
            return cls(missing_fraction, categorical_profile, effect)
        return cls(missing_fraction, NumericProfile.from_values(values, present_weights), effect)

    def compute_drift(self, column: pd.Series, weights: Floats) -> float:
        """Return the fraction of rows that would have to change to match the profile."""
        is_missing = column.isna().to_numpy()
        missing_fraction = float(safe_divide(weights[is_missing].sum(), weights.sum()))
        value_drift = 0.0
        if self.values is not None and missing_fraction < 1:
            values = _get_comparable_values(column)
            value_drift = self.values.compute_drift(values, weights[~is_missing])
        present_fraction = 1 - max(missing_fraction, self.missing_fraction)
        return abs(missing_fraction - self.missing_fraction) + present_fraction * value_drift

    def find_mismatch(self, column: pd.Series, is_unknown: Bools) -> Mismatch | None:
        """Return the mismatch of `column`, if any. `is_unknown` marks its unknown levels."""
        is_present = ~pd.isna(column.values)
        missing_fraction = 1 - is_present.mean()
        value_count = is_present.sum()
        expected_count = (1 - self.missing_fraction) * len(column)
        has_collapsed = (
            expected_count >= _MIN_VALUE_COUNT and expected_count > _COLLAPSE_FACTOR * value_count
        )
        if missing_fraction - self.missing_fraction > 0.5 or has_collapsed:
            return Mismatch(
                f"{self.missing_fraction:.0%} missing", f"{missing_fraction:.0%} missing"
            )

        if self.values is None or value_count < _MIN_VALUE_COUNT:
            return None
        values = _get_comparable_values(column)
        if isinstance(self.values, CategoricalProfile):
            return self.values.find_mismatch(values, is_unknown[is_present])
        return self.values.find_mismatch(values)


def _get_comparable_values(column: pd.Series) -> Any:
    """Return the non-missing values, or None for dates and text, which always change."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.dropna()
    if column.dtype.kind == "f":
        return column.values[~np.isnan(column.values)]
    return None


def _is_calendar_name(level: str) -> bool:
    return normalize_value(level)[:3] in _MONTHS + _WEEKDAYS


def _compute_rounded_quantiles(
    values: Floats, weights: Floats | None, levels: tuple[float, ...]
) -> list[float]:
    """Return the weighted quantiles of the finite `values`, or [] if no value is finite."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return []
    order = np.flatnonzero(is_finite)[values[is_finite].argsort()]
    if weights is None:
        cumulative_weights = np.arange(1.0, len(order) + 1)
    else:
        cumulative_weights = weights[order].cumsum()
    target_weights = np.array(levels, float) * float(cumulative_weights[-1])
    quantiles = values[order[cumulative_weights.searchsorted(target_weights)]]
    return _round_quantiles(quantiles)


def _round_quantiles(quantiles: Floats) -> list[float]:
    """Round each quantile, so that the profile does not disclose the exact value of a row.

    The precision is two significant digits of the quantile or, if smaller, of the spread.
    """
    spread = np.ptp(quantiles) or np.inf
    scales = np.minimum(np.abs(quantiles), spread).clip(min=1e-300)
    return round_to_scales(quantiles, scales)


def _compute_fractions(codes: np.ndarray, weights: Floats | None, code_count: int) -> list[float]:
    """Return the weighted fraction of each code, to four decimals."""
    totals = np.bincount(codes, weights, code_count)
    return (totals / totals.sum()).round(4).tolist()


def _compute_true_fraction(mask: Bools, weights: Floats | None) -> float:
    return _compute_fractions(mask, weights, 2)[1]


def _compute_total_variation(reference: list[float], observed: list[float]) -> float:
    return float(np.abs(np.subtract(reference, observed)).sum() / 2)
