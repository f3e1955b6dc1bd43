"""Log-odds transforms, and the logistic regression solver of the calibrators and linear models."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from costkit.decision.arrays import Floats

# Keeps probabilities strictly inside (0, 1) in double precision.
_MAX_LOG_ODDS = 34.0
_SOFT_CLIP_LIMIT = 20.0
_MAX_FLOAT = np.finfo(float).max
_SMALLEST_POSITIVE_FLOAT = 5e-324
_LARGEST_FLOAT_BELOW_ONE = 1 - 2**-53
# Scores are log-transformed if the 90th percentile of their magnitudes is more than this many
# times the 25th.
_MAX_LINEAR_DYNAMIC_RANGE = 1e4

_MAX_NEWTON_ITERATIONS = 100
_LINE_SEARCH_STEP_SIZES = 0.5 ** np.arange(40)
_HESSIAN_RIDGE = 1e-9


def _clip(values: Any, low: Floats | float, high: Floats | float) -> Floats:
    """Clip like `np.clip`, whose overhead would dominate the scoring of a single row."""
    values = np.maximum(values, low)
    return np.minimum(values, high)


def sigmoid(log_odds: ArrayLike) -> Floats:
    """Convert log-odds to probabilities strictly between 0 and 1."""
    clipped = _clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    inverse_odds = np.exp(-clipped)
    return 1 / (1 + inverse_odds)


_MIN_PROBABILITY = sigmoid(-np.inf)
_MAX_PROBABILITY = sigmoid(np.inf)


def logit(probabilities: ArrayLike) -> Floats:
    """Convert probabilities to finite log-odds: the inverse of `sigmoid`."""
    clipped = _clip(probabilities, _MIN_PROBABILITY, _MAX_PROBABILITY)
    odds = clipped / (1 - clipped)
    return np.log(odds)


def soft_clip(values: ArrayLike) -> Floats:
    """Compress values beyond ±20 into ±27, preserving the order of all finite values."""
    values = np.asarray(values, float)
    if not values.size or -_SOFT_CLIP_LIMIT <= values.min() <= values.max() <= _SOFT_CLIP_LIMIT:
        return values

    clipped = values.clip(-_SOFT_CLIP_LIMIT, _SOFT_CLIP_LIMIT)
    excess = np.abs(values - clipped).clip(max=_MAX_FLOAT)
    compressed_excess = np.log1p(np.log1p(excess))
    return clipped + np.sign(values) * compressed_excess


def compute_rank_preserving_logit(probabilities: ArrayLike) -> Floats:
    """Convert to log-odds without the ties that `logit` creates among extreme probabilities."""
    probabilities = np.asarray(probabilities, float)
    clipped = np.clip(probabilities, _SMALLEST_POSITIVE_FLOAT, _LARGEST_FLOAT_BELOW_ONE)
    return soft_clip(np.log(clipped) - np.log1p(-clipped))


class ScoreScaler(NamedTuple):
    """An increasing map from scores in any unit to about the range of log-odds.

    Scores are standardised by `center` and `spread`, and then soft-clipped. If `log_unit` is set,
    they are first transformed to sign(x) * log(1 + |x| / log_unit).
    """

    center: float = 0.0
    spread: float = 1.0
    log_unit: float | None = None

    @classmethod
    def from_scores(cls, scores: Floats) -> Self:
        """Fit to the median of `scores`, and the upper quartile of their deviations from it."""
        log_unit = _select_log_unit(scores)
        if log_unit is not None:
            scores = _compute_signed_log(scores, log_unit)

        center = float(np.quantile(scores, 0.5, method="lower"))
        # Halving before subtracting avoids overflow near the largest float.
        half_deviations = np.abs(scores / 2 - center / 2)
        half_deviations = half_deviations[half_deviations > 0]
        spread = 2 * float(np.quantile(half_deviations, 0.75)) if half_deviations.size else 1.0
        return cls(center, spread, log_unit)

    @np.errstate(over="ignore")
    def __call__(self, scores: Floats) -> Floats:
        if self.log_unit is not None:
            scores = _compute_signed_log(scores, self.log_unit)
        return soft_clip((scores - self.center) / self.spread)


def _select_log_unit(scores: Floats) -> float | None:
    """Return the smallest non-zero magnitude if `scores` span many orders of magnitude."""
    magnitudes = np.abs(scores[scores != 0])
    if not magnitudes.size:
        return None
    smallest, low, high = np.quantile(magnitudes, [0, 0.25, 0.9]).tolist()
    return smallest if high / _MAX_LINEAR_DYNAMIC_RANGE > low else None


@np.errstate(divide="ignore")
def _compute_signed_log(scores: Floats, unit: float) -> Floats:
    """Return sign(x) * log(1 + |x| / unit), computed without overflow."""
    log_ratios = np.log(np.abs(scores)) - np.log(unit)
    return np.sign(scores) * np.logaddexp(0, log_ratios)


def build_design_matrix(*columns: Floats) -> Floats:
    """Stack `columns` into a design matrix whose first column is all ones."""
    intercept = np.ones(len(columns[0]))
    return np.column_stack([intercept, *columns])


def solve_logistic(
    design: Floats,
    targets: np.ndarray,
    weights: Floats,
    penalty: Floats,
    *,
    offset: Floats | float = 0.0,
    tolerance: float = 1e-6,
) -> tuple[Floats, Floats]:
    """Fit a penalised logistic regression by Newton's method with a backtracking line search.

    Parameters
    ----------
    design
        Shape (rows, coefficients). The first column is the intercept.
    targets, weights
        One value per row. Targets may be fractions between 0 and 1.
    penalty
        The matrix P in the objective: weighted log loss + b'Pb / 2, for coefficients b.
    offset
        A fixed term that is added to the log-odds.
    tolerance
        Iteration stops once the squared Newton decrement, in units of log-likelihood, is smaller.

    Returns
    -------
    coefficients, hessian
        The minimiser, and the Hessian of the objective at the last iterate.
    """

    def compute_objective(coefficients: Floats) -> tuple[float, Floats]:
        """Return the objective and each row's probability."""
        log_odds = design @ coefficients + offset
        probabilities = sigmoid(log_odds)
        # (1 - t) * z - log(p) is the log loss, with one logarithm instead of two.
        losses = (1 - targets) * log_odds - np.log(probabilities)
        # Restore the loss that `sigmoid` removes by clipping very negative log-odds.
        losses += np.maximum(-_MAX_LOG_ODDS - log_odds, 0)
        return weights @ losses + coefficients @ penalty @ coefficients / 2, probabilities

    base_rate = weights @ targets / weights.sum()
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = logit(base_rate) - np.mean(offset)
    objective, probabilities = compute_objective(coefficients)

    ridge = _HESSIAN_RIDGE * np.eye(len(coefficients))
    scaled_design = np.empty_like(design, dtype=float)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        gradient = (weights * (probabilities - targets)) @ design + penalty @ coefficients
        row_scales = np.sqrt(weights * probabilities * (1 - probabilities))
        np.multiply(design, row_scales[:, None], out=scaled_design)
        hessian = scaled_design.T @ scaled_design + penalty + ridge

        newton_step = np.linalg.solve(hessian, gradient)
        if gradient @ newton_step < tolerance:
            return coefficients - newton_step, hessian

        for step_size in _LINE_SEARCH_STEP_SIZES:
            trial_coefficients = coefficients - step_size * newton_step
            trial_objective, probabilities = compute_objective(trial_coefficients)
            if trial_objective <= objective:
                break
        coefficients = trial_coefficients
        objective = trial_objective
    return coefficients, hessian
