"""Detection of columns whose levels are risky only for a while, as compromised terminals are."""

from collections.abc import Mapping

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Bools, Floats, Ints, assign_quantile_bins, safe_divide

_PERIOD_COUNT = 10
_PERIOD_LAGS = np.abs(np.subtract.outer(np.arange(_PERIOD_COUNT), np.arange(_PERIOD_COUNT)))
# Adjacent periods are skipped, since even a brief effect can straddle their boundary. The short
# lags show an effect that changed once, and all lags one that returns each season.
_LAG_MASKS = ((_PERIOD_LAGS == 2) | (_PERIOD_LAGS == 3), _PERIOD_LAGS >= 2)

# Persistence cannot be measured on fewer levels. Recency weights deal with such a column.
_MIN_LEVEL_COUNT = 8
_QUANTILE_BIN_COUNT = 10
_MIN_Z_SCORE = 4.0
_MIN_PERSISTENCE = 0.25
_MIN_TIME_CORRELATION = 0.98
_MAX_CORRELATION_ROWS = 2000
# A pseudo-count added to a level's expected positives, which gives a rare level less weight.
_PRIOR_POSITIVE_COUNT = 2.0


def find_transient_columns(
    frame: pd.DataFrame, kinds: Mapping[str, str], times: Floats, is_positive: Bools
) -> tuple[str, ...]:
    """Return the columns of `kinds` whose levels predict the label, but not in later periods."""
    periods = assign_quantile_bins(times, _PERIOD_COUNT)
    names = []
    for name, kind in kinds.items():
        column = frame[name]
        if kind == "number" and _follows_time(column, times):
            names.append(name)
            continue
        is_integer = kind == "number" and column.equals(column.round())
        if kind != "category" and not is_integer:
            continue
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if not _MIN_LEVEL_COUNT <= len(levels) <= len(column) / 2:
            continue
        persistence = compute_persistence(codes, periods, is_positive)
        if persistence is None or persistence >= _MIN_PERSISTENCE:
            continue
        if not (is_integer and _has_persistent_magnitude(column, periods, is_positive)):
            names.append(name)
    return tuple(names)


def compute_persistence(codes: Ints, periods: Ints, is_positive: Bools) -> float | None:
    """Return the autocorrelation of the levels' effects, or None if they have no effect.

    That is the covariance of the labels of two rows of one level that lie some periods apart,
    divided by that of two rows in the same period. Each period's positive rate is subtracted first.
    """
    period_sizes = np.bincount(periods, minlength=_PERIOD_COUNT)
    rates = safe_divide(np.bincount(periods, is_positive, _PERIOD_COUNT), period_sizes)
    residuals = is_positive - rates[periods]

    def sum_by_level_and_period(values: Floats) -> Floats:
        cell_count = (codes.max() + 1) * _PERIOD_COUNT
        sums = np.bincount(codes * _PERIOD_COUNT + periods, values, cell_count)
        return sums.reshape(-1, _PERIOD_COUNT)

    counts = sum_by_level_and_period(np.ones(len(codes)))
    expected_positives = counts.sum(axis=1, keepdims=True) * is_positive.mean()
    level_weights = 1 / (expected_positives + _PRIOR_POSITIVE_COUNT)

    def sum_pair_products(values: Floats) -> Floats:
        """Sum the products over pairs of different rows of one level, by their two periods."""
        sums = sum_by_level_and_period(values)
        squares = level_weights * sum_by_level_and_period(values * values)
        return (level_weights * sums).T @ sums - np.diag(squares.sum(axis=0))

    products = sum_pair_products(residuals)
    pair_weights = sum_pair_products(np.ones(len(codes)))

    label_variances = rates * (1 - rates)
    null_variances = 2 * counts * (counts - 1) * (level_weights * label_variances) ** 2
    if products.trace() <= _MIN_Z_SCORE * np.sqrt(null_variances.sum()):
        return None

    same_period_covariance = products.trace() / pair_weights.trace()
    lagged_covariances = [
        safe_divide(products[mask].sum(), pair_weights[mask].sum()) for mask in _LAG_MASKS
    ]
    return float(np.max(lagged_covariances) / same_period_covariance)


def _follows_time(column: pd.Series, times: Floats) -> bool:
    """Return whether `column` rises or falls with time, so that its values never recur."""
    step = len(times) // _MAX_CORRELATION_ROWS + 1
    sample = pd.DataFrame({"value": column.to_numpy()[::step], "time": times[::step]})
    correlation = sample.corr("spearman", min_periods=len(sample) // 2).to_numpy()[0, 1]
    return bool(abs(correlation) > _MIN_TIME_CORRELATION)


def _has_persistent_magnitude(column: pd.Series, periods: Ints, is_positive: Bools) -> bool:
    """Return whether the size of an integer matters, as for a price, apart from its exact value."""
    bins = assign_quantile_bins(column.fillna(-np.inf).to_numpy(), _QUANTILE_BIN_COUNT)
    persistence = compute_persistence(bins, periods, is_positive)
    return persistence is not None and persistence >= _MIN_PERSISTENCE
