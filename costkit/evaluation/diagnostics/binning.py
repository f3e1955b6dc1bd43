"""Groups a column's values into a few named bins, for segments and effect curves."""

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Ints

MISSING = "(missing)"
OTHER = "(other)"
# A numeric column is binned only if it has more than this many distinct values per bin.
_MIN_VALUES_PER_BIN = 3
_MIN_DIGITS = 3
_MAX_DIGITS = 12


def bin_column(column: pd.Series, bin_count: int, max_levels: int) -> pd.Categorical:
    """Return equal-frequency bins of many numbers or dates, and otherwise the values as text.

    Beyond the `max_levels` most frequent, the levels are merged into one.
    """
    codes, values = pd.factorize(column, sort=True)
    is_ordered = column.dtype.kind in "fM"
    if is_ordered and len(values) > min(_MIN_VALUES_PER_BIN * bin_count, max_levels):
        codes, names = _bin_by_quantiles(codes, values, bin_count)
    else:
        names = [_format_value(value) for value in values]

    # The code of a missing value, -1, selects the last name.
    labels = pd.Series(np.array([*names, MISSING], object)[codes])
    frequent_labels = set(labels.value_counts().index[:max_levels])
    ordered_labels = [name for name in (*names, MISSING) if name in frequent_labels]
    merged_labels = labels.where(labels.isin(frequent_labels), OTHER)
    categories = dict.fromkeys([*ordered_labels, OTHER])
    return pd.Categorical(merged_labels, categories).remove_unused_categories()


def _bin_by_quantiles(codes: Ints, values: pd.Index, bin_count: int) -> tuple[Ints, list[str]]:
    """Return each row's bin and the bins' names. `codes` index the sorted `values`."""
    quantiles = np.linspace(0, 1, bin_count + 1)[1:]
    last_codes = np.unique(np.quantile(codes[codes >= 0], quantiles).astype(int))
    first_codes = [0, *(last_codes[:-1] + 1)]
    min_width = np.diff(values[[0, *last_codes]]).min() if values.dtype.kind == "f" else 0

    lows = [_format_bound(value, min_width) for value in values[first_codes]]
    highs = [_format_bound(value, min_width) for value in values[last_codes]]
    names = [
        low if low == high else f"{low} to {high}" for low, high in zip(lows, highs, strict=True)
    ]
    # The minimum and the maximum are left out, since each could identify one person.
    names[0] = f"up to {highs[0]}"
    names[-1] = f"from {lows[-1]}"
    return np.where(codes < 0, -1, last_codes.searchsorted(codes)), names


def _format_value(value: object) -> str:
    return f"{value:.{_MAX_DIGITS}g}" if isinstance(value, float) else str(value)


def _format_bound(value: float | pd.Timestamp, bin_width: float) -> str:
    """Round to three digits, or to as many more as distinguish bins of `bin_width`."""
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    digit_count = _MIN_DIGITS
    if 0 < bin_width < abs(value) < np.inf:
        required_digits = 2 + np.log10(abs(value) / bin_width)
        digit_count = int(np.clip(required_digits, _MIN_DIGITS, _MAX_DIGITS))
    return _format_value(float(f"{value:.{digit_count}g}"))
