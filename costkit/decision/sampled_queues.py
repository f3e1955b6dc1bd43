"""The chance that a row enters its period's queue, when most of its competitors were not sampled.

Counting a sampled row by its weight would be biased: with a weight above the capacity, no false
positive fits into any period. The number of unsampled competitors is modelled instead.
"""

import numpy as np
lazy from scipy.special import betainc

from costkit.decision.arrays import Floats, Ints, safe_divide

_MIN_DISPERSION = 1e-3


def compute_admission_chances(
    gain_order: Ints, periods: Ints, capacities: Floats, weights: Floats
) -> Floats:
    """Return each row's chance. `gain_order` has the rows that compete, by descending gain.

    The number of unsampled rows ahead of a row is Poisson. Its mean is that of an average period,
    times a gamma-distributed factor that is estimated from the sampled rows of the row's period.
    """
    period_fractions = np.bincount(periods, weights) / weights.sum()
    queued_periods = periods[gain_order]
    queued_weights = weights[gain_order]

    # The rows ahead of each one in all periods together, of which its period expects a fraction.
    sampled_ahead = np.arange(len(gain_order))
    weight_ahead = np.cumsum(queued_weights) - queued_weights
    expected_sampled = sampled_ahead * period_fractions[queued_periods]
    expected_unsampled = (weight_ahead - sampled_ahead) * period_fractions[queued_periods]
    observed_sampled = _count_earlier_in_period(queued_periods)

    is_near_front = (weight_ahead < capacities.sum()) | (sampled_ahead < 2 * len(capacities))
    dispersion = _estimate_dispersion(queued_periods[is_near_front], period_fractions)
    # The row itself is one more observation of its period's rate.
    shape = 1 / dispersion + observed_sampled + 1
    rate = 1 / dispersion + expected_sampled

    # The negative binomial distribution function at `free_slots - 1`.
    free_slots = np.floor(capacities[queued_periods]) - observed_sampled
    success_probability = rate / (rate + expected_unsampled.clip(min=0))
    queued_chances = betainc(shape, free_slots.clip(min=1), success_probability)

    chances = np.zeros(len(weights))
    chances[gain_order] = np.where(free_slots > 0, queued_chances, 0)
    return chances


def _count_earlier_in_period(periods: Ints) -> Ints:
    """Return, for each entry, the number of earlier entries with the same period."""
    order = np.argsort(periods, kind="stable")
    sorted_periods = periods[order]
    counts = np.zeros(len(periods), int)
    counts[order] = np.arange(len(periods)) - sorted_periods.searchsorted(sorted_periods)
    return counts


def _estimate_dispersion(periods: Ints, period_fractions: Floats) -> float:
    """Return the variance of the periods' factors, by the method of moments."""
    counts = np.bincount(periods, minlength=len(period_fractions))
    expected_counts = len(periods) * period_fractions
    residuals = counts - expected_counts
    excess_variance = residuals @ residuals - len(periods)
    dispersion = safe_divide(excess_variance, expected_counts @ expected_counts)
    return max(float(dispersion), _MIN_DISPERSION)
