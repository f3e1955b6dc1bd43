"""Detection of columns that describe the file, not the case, and must not become features."""

import re
from collections.abc import Mapping

import numpy as np
lazy import pandas as pd
lazy from scipy.special import bdtr

from costkit.decision.arrays import Bools, Floats, Ints

CONSTANT_COLUMN_REASON = "the same value in every row"
_TARGET_RECODING_REASON = "a recoding of the target, with one label for each value"
_ROW_COUNTER_REASON = "a running number, which follows the order of the rows"
_IDENTIFIER_REASON = "an identifier, with its own value in nearly every row"

_ID_NAME_PATTERN = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^index$)|[a-z]I[Dd]$")
# A column with fewer values is never classified as a row counter or an identifier.
_MIN_VALUE_COUNT = 20
_MAX_RECODING_LEVELS = 50
_MAX_COUNTER_STEP = 10
# The binomial test of whether a subset of the rows has a different positive rate.
_MIN_SUBSET_ROWS = 10
_SIGNIFICANCE_LEVEL = 1e-3


@np.errstate(all="ignore")
def audit_columns(frame: pd.DataFrame, kinds: Mapping[str, str], y: Ints) -> dict[str, str]:
    """Return the columns of `kinds` to exclude from the features, each with the reason."""
    # A duplicated row repeats its identifier, so uniqueness is tested on the distinct rows.
    is_duplicate = pd.Series(hash_rows(frame)).duplicated().to_numpy()
    distinct_frame = frame[~is_duplicate] if is_duplicate.any() else frame
    is_positive = y[~is_duplicate] > 0

    label_change_count = np.count_nonzero(np.diff(y))
    is_sorted_by_label = bool(label_change_count < len(np.unique(y)))

    reasons = {}
    for name, kind in kinds.items():
        column = distinct_frame[name]
        full_column = column if distinct_frame is frame else frame[name]
        codes, _ = pd.factorize(full_column.values, use_na_sentinel=False)
        if codes.max() == 0:
            reasons[name] = CONSTANT_COLUMN_REASON
        elif _is_target_recoding(codes, y):
            reasons[name] = _TARGET_RECODING_REASON
        elif (
            kind in ("number", "date")
            and _is_row_counter(column, kind, is_sorted_by_label)
            and not _has_informative_default(column, is_positive)
        ):
            reasons[name] = _ROW_COUNTER_REASON
        elif _is_identifier(column, kind, is_positive):
            reasons[name] = _IDENTIFIER_REASON
    return reasons


@np.errstate(all="ignore")
def find_identifiers(
    frame: pd.DataFrame, kinds: Mapping[str, str], is_positive: Bools
) -> list[str]:
    """Return the columns of `kinds` that hold a unique, uninformative value in nearly every row."""
    return [name for name, kind in kinds.items() if _is_identifier(frame[name], kind, is_positive)]


def hash_rows(frame: pd.DataFrame) -> Ints:
    """Return a 64-bit hash of each row's values, ignoring the index."""
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def is_named_like_id(name: str) -> bool:
    """Return whether `name` looks like "customer_id", "orderID", "uuid" or "index"."""
    return bool(_ID_NAME_PATTERN.search(name))


def convert_column_to_floats(column: pd.Series) -> Floats:
    """Convert a numeric or date column to floats. Dates become days since 1970."""
    if column.dtype.kind == "M":
        epoch = pd.Timestamp(0, unit="s")
        column = (column - epoch) / pd.Timedelta(days=1)
    return column.to_numpy(float)


def _is_target_recoding(codes: Ints, y: Ints) -> bool:
    """Return whether the column has few levels, each of which occurs with one label only."""
    level_count = codes.max() + 1
    if level_count > min(_MAX_RECODING_LEVELS, len(y) / 5):
        return False

    label_by_level = np.zeros(level_count, y.dtype)
    label_by_level[codes] = y
    # A level that occurs once trivially has one label, so require two positives per level.
    has_repeated_levels = bool(2 * np.count_nonzero(label_by_level) <= np.count_nonzero(y))
    return has_repeated_levels and np.array_equal(label_by_level[codes], y)


def _is_row_counter(column: pd.Series, kind: str, is_sorted_by_label: bool) -> bool:
    """Return whether the values increase or decrease regularly with the row index."""
    values = convert_column_to_floats(column)
    values = values[np.isfinite(values)]
    if len(values) < _MIN_VALUE_COUNT:
        return False

    steps = np.diff(values)
    reversal_count = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    if reversal_count > len(steps) / 20:
        return False

    steps *= np.sign(np.median(steps))
    median_step = np.median(steps)
    if median_step == 0:
        return False

    is_discrete = kind == "date" or _is_integer_valued(values)
    is_evenly_spaced = bool(np.isclose(steps, median_step, atol=0).mean() > 0.95)
    if is_sorted_by_label:
        return is_evenly_spaced or (is_discrete and bool(steps.min() >= 0))

    # A measurement that the file is sorted by has ties or large steps, unlike a counter.
    has_small_steps = bool(is_discrete and steps.min() > 0 and median_step <= _MAX_COUNTER_STEP)
    return kind == "number" and (is_evenly_spaced or has_small_steps)


def _is_identifier(column: pd.Series, kind: str, is_positive: Bools) -> bool:
    """Return whether the column holds a unique, uninformative value in nearly every row."""
    if kind == "date":
        return False
    if kind == "number" and np.nan_to_num(column.to_numpy() % 1).any():
        return False

    non_missing = column.dropna()
    if len(non_missing) < _MIN_VALUE_COUNT:
        return False
    distinct_count = non_missing.nunique()
    if distinct_count < 0.5 * len(non_missing) or _has_informative_default(column, is_positive):
        return False

    has_id_name = is_named_like_id(str(column.name))
    if kind != "number":
        return (kind == "category" or has_id_name) and distinct_count > 0.9 * len(non_missing)

    sorted_values = np.sort(non_missing.to_numpy())
    if not _is_integer_valued(sorted_values):
        return False

    gaps = np.diff(sorted_values)
    distinct_fraction = np.mean(gaps > 0)
    # Measurements dense enough to differ by 1 would also tie, about half as often.
    is_dense_without_ties = np.sum(gaps == 1) > 20 * (1 + np.sum(gaps == 0))
    if is_dense_without_ties or (has_id_name and distinct_fraction > 0.9):
        return True
    return bool(distinct_fraction > 0.98) and _is_uniform_noise(column, is_positive)


def _is_uniform_noise(column: pd.Series, is_positive: Bools) -> bool:
    """Return whether the values are uniform, as measurements seldom are, and uninformative."""
    value_count = column.count()
    if value_count < 100:
        return False

    uniform_cdf = (column - column.min()) / (column.max() - column.min())
    empirical_cdf = column.rank(pct=True)
    ks_distance = (empirical_cdf - uniform_cdf).abs().max()
    is_uniform = ks_distance < 0.06 + 2 / value_count**0.5
    if not is_uniform:
        return False

    # The divisor is just above 1/5, so that the maximum falls into the last quintile.
    quintiles = (empirical_cdf // 0.2001).to_numpy()
    return not any(_has_different_rate(quintiles == index, is_positive) for index in range(5))


def _has_informative_default(column: pd.Series, is_positive: Bools) -> bool:
    """Return whether most values are missing, or the mode or missingness predicts the label."""
    is_missing = column.isna().to_numpy()
    codes, _ = pd.factorize(column)
    is_mode = codes == np.bincount(codes[~is_missing]).argmax()
    return (
        bool(is_missing.mean() > 0.5)
        or _has_different_rate(is_missing, is_positive)
        or _has_different_rate(is_mode, is_positive)
    )


def _has_different_rate(row_mask: Bools, is_positive: Bools) -> bool:
    """Return whether the positive rate within `row_mask` differs significantly from overall."""
    row_count = row_mask.sum()
    positive_count = is_positive[row_mask].sum()
    prevalence = is_positive.mean()
    lower_tail = bdtr(positive_count, row_count, prevalence)
    upper_tail = bdtr(row_count - positive_count, row_count, 1 - prevalence)
    p_value = min(lower_tail, upper_tail)
    return bool(row_count >= _MIN_SUBSET_ROWS and p_value < _SIGNIFICANCE_LEVEL)


def _is_integer_valued(values: Floats) -> bool:
    return np.array_equal(values, np.round(values))
