"""90% intervals that stay valid when a few rare, expensive rows dominate a sum."""

import numpy as np
lazy from scipy.special import gammaincinv, ndtri

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Float, Floats, safe_divide
from costkit.results.record import Estimate

_QUANTILES = np.array([0.05, 0.95])
Z_90 = float(ndtri(0.95))
# Below this skewness the normal distribution replaces the gamma, whose shape would overflow.
_MIN_SKEWNESS = 1e-3
_MIN_RELATIVE_VARIANCE = 1e-20
# An interval is one-sided if less than this fraction of it lies on one side of the value.
_MIN_SIDE_FRACTION = 0.05


def estimate_quotient(
    targets: Targets,
    numerators: Floats,
    denominators: Floats,
    unseen_row: tuple[Float, Float] = (0, 0),
) -> Estimate:
    """Return sum(numerators) / sum(denominators), with a Bayesian bootstrap interval by group.

    That bootstrap's variance and skewness have closed forms, so a gamma distribution with those
    moments gives the quantiles without random draws. Half of `unseen_row`, a numerator and a
    denominator, is added to the sample, so that observing no such row does not imply certainty.
    For a count of events, the result is the Jeffreys interval.
    """
    total = denominators.sum()
    value = float(safe_divide(numerators.sum(), total))
    residuals = targets.sum_by_group(numerators - value * denominators)
    unseen_numerator, unseen_denominator = unseen_row
    unseen_residual = unseen_numerator - value * unseen_denominator

    squared_residuals = residuals * residuals
    variance = squared_residuals.sum() + unseen_residual**2 / 2
    third_moment = 2 * squared_residuals @ residuals + unseen_residual**3
    if total == 0 or variance < _MIN_RELATIVE_VARIANCE * total**2:
        return Estimate(value, (value, value))

    offsets = _compute_quantile_offsets(float(variance), float(third_moment))
    offsets += unseen_residual / 2
    low, high = np.sort(value + offsets / total).tolist()
    is_one_sided = min(value - low, high - value) < _MIN_SIDE_FRACTION * (high - low)
    if any(unseen_row) and is_one_sided:
        # The unseen row dominates, so the observed rows alone set the bound on the other side.
        observed = estimate_quotient(targets, numerators, denominators)
        low = min(low, observed.low)
        high = max(high, observed.high)
    return Estimate(value, (min(low, value), max(high, value)))


def _compute_quantile_offsets(variance: float, third_moment: float) -> Floats:
    """Return the quantiles of a zero-mean gamma distribution with these central moments."""
    if abs(third_moment) < _MIN_SKEWNESS * variance**1.5:
        return ndtri(_QUANTILES) * np.sqrt(variance)
    shape = 4 * variance**3 / third_moment**2
    centered_quantiles = gammaincinv(shape, _QUANTILES) - shape
    return centered_quantiles * third_moment / (2 * variance)
