"""The calibration of predicted risks: intercept, slope and the bins of a reliability diagram."""

import numpy as np

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Float, Floats
from costkit.decision.log_odds import build_design_matrix, logit, sigmoid, solve_logistic
from costkit.evaluation.intervals import Z_90, estimate_quotient
from costkit.results.diagnostics import Reliability, ReliabilityBin
from costkit.results.record import Estimate

_BIN_EDGES = np.array([3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.55])
_MIN_ROWS_PER_BIN = 5
# Log-odds with a smaller standard deviation cannot determine a slope.
_MIN_LOG_ODDS_SPREAD = 0.2
_RIDGE_PENALTY = 1e-3


def compute_reliability(targets: Targets, risks: Floats) -> Reliability:
    """Regress the labels on the log-odds of `risks`. Perfect ones have intercept 0 and slope 1."""
    log_odds = logit(risks)
    intercept = _estimate_last_coefficient(targets, np.ones((len(risks), 1)), offset=log_odds)
    slope = None
    if log_odds.std() > _MIN_LOG_ODDS_SPREAD:
        slope = _estimate_last_coefficient(targets, build_design_matrix(log_odds), offset=0.0)

    bin_indices = _BIN_EDGES.searchsorted(risks)
    bins = []
    for bin_index in np.flatnonzero(np.bincount(bin_indices) >= _MIN_ROWS_PER_BIN):
        row_mask = bin_indices == bin_index
        bins.append(_summarize_bin(targets[row_mask], risks[row_mask]))
    return Reliability(intercept, slope, bins)


def _estimate_last_coefficient(
    targets: Targets, design: Floats, offset: Floats | float
) -> Estimate:
    """Fit a logistic regression. The sandwich interval allows for weights and groups."""
    weights = targets.weights / targets.weights.mean()
    penalty = _RIDGE_PENALTY * np.eye(design.shape[1])
    coefficients, hessian = solve_logistic(
        design, targets.is_positive, weights, penalty, offset=offset
    )
    fitted_risks = sigmoid(design @ coefficients + offset)
    residuals = weights * (targets.is_positive - fitted_risks)
    influence_factors = design @ np.linalg.inv(hessian)[-1]
    group_influences = targets.sum_by_group(residuals * influence_factors)
    margin = Z_90 * np.sqrt(group_influences @ group_influences)
    value = coefficients[-1]
    return Estimate(value, (value - margin, value + margin))


def _summarize_bin(targets: Targets, risks: Floats) -> ReliabilityBin:
    # An unseen row of the bin's minority label keeps the interval of a pure bin from collapsing.
    unseen_row: tuple[Float, Float]
    if targets.is_positive.mean() < 0.5:
        positive_weight = targets.class_weight[1:].mean()
        unseen_row = (positive_weight, positive_weight)
    else:
        unseen_row = (0, targets.class_weight[0])
    positive_weights = targets.weights * targets.is_positive
    observed_rate = estimate_quotient(targets, positive_weights, targets.weights, unseen_row)
    return ReliabilityBin(
        predicted_rate=targets.compute_mean(risks),
        observed_rate=observed_rate.value,
        interval=observed_rate.clip_interval(0, 1).interval,
        row_count=len(risks),
        positive_count=int(targets.is_positive.sum()),
    )
