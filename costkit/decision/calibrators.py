"""Calibration methods, which map a model's log-odds to probabilities that match frequencies."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
lazy from scipy.optimize import isotonic_regression

from costkit.decision.arrays import (
    Bools,
    Float,
    Floats,
    Ints,
    safe_divide,
    validate_finite,
    validate_labels_and_scores,
    validate_probabilities,
    validate_weights,
)
from costkit.decision.log_odds import (
    ScoreScaler,
    build_design_matrix,
    compute_rank_preserving_logit,
    logit,
    sigmoid,
    soft_clip,
    solve_logistic,
)
from costkit.errors import InputError

# The two knots that represent a straight line, beyond any log-odds and any usual margin.
LINE_ENDPOINTS = np.array([-1e4, 1e4])

# `BayesianPlatt` may change its slope below this quantile of the positives' scores. The prior
# precision of that change allows about a third of the slope.
_HINGE_QUANTILE = 0.1
_HINGE_PRECISION = 10.0
# Scores are informative above this z-score. It is high because, under pure noise, cross-validated
# scores vary more than independent ones.
_MIN_Z_SCORE = 3.0
_KNOT_COUNT = 48
# A small added slope preserves the order of the scores where the curve is flat, and up to this
# distance beyond the observed range.
_TIE_BREAK_SLOPE = 1e-4
_EXTRAPOLATION_DISTANCE = 100
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


class CalibrationCurve(Struct, frozen=True, eq=False):
    """A piecewise linear map from `scores` to `log_odds`, constant beyond the outer knots."""

    scores: Floats
    log_odds: Floats

    @property
    def is_constant(self) -> bool:
        return len(self.scores) == 1

    def __call__(self, scores: Floats) -> Floats:
        """Return the calibrated probability of each score."""
        log_odds = np.interp(scores, self.scores, self.log_odds)
        return sigmoid(soft_clip(log_odds))


class Calibrator(ABC):
    """Base class of the calibration methods. A subclass implements `_estimate_curve`.

    `fit` and `predict` accept a user's scores on any scale. `fit_curve` takes the log-odds of
    costkit's own models.
    """

    # None if the fitted scores were probabilities.
    _scaler: ScoreScaler | None = None

    def fit(self, p: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows that the model was not trained on, and that were not resampled.

        Parameters
        ----------
        p : array-like
            The model's probability of the positive class or, if some are outside 0 to 1, its
            margin on any scale.
        y : array-like
            Labels, as 0 and 1 or booleans.
        sample_weight : array-like, optional
            The number of rows that each row represents.
        """
        is_positive, scores = validate_labels_and_scores(y, p)
        weights = validate_weights(sample_weight, len(scores))
        is_probability = 0 <= scores.min() <= scores.max() <= 1
        self._scaler = None if is_probability else ScoreScaler.from_scores(scores)
        self.curve_ = self.fit_curve(self._convert_to_log_odds(scores), is_positive, weights)
        return self

    def predict(self, p: ArrayLike) -> Floats:
        """Return calibrated probabilities, which are never exactly 0 or 1.

        Parameters
        ----------
        p : array-like
            Scores of the same kind as in `fit`.
        """
        return self.curve_(self._convert_to_log_odds(p))

    def fit_curve(self, scores: Floats, is_positive: Bools, weights: Floats) -> CalibrationCurve:
        if not _sum_weights_by_class(is_positive, weights).all():
            raise InputError("Calibration needs rows of both classes, but these have one label.")
        return self._estimate_curve(scores, is_positive, weights)

    @abstractmethod
    def _estimate_curve(
        self, scores: Floats, is_positive: Bools, weights: Floats
    ) -> CalibrationCurve:
        """Return the curve fitted to `scores`, which are log-odds of rows of both classes."""

    def _convert_to_log_odds(self, scores: ArrayLike) -> Floats:
        if self._scaler is None:
            return compute_rank_preserving_logit(validate_probabilities(scores))
        return self._scaler(validate_finite(scores, "Scores"))


class Uncalibrated(Calibrator):
    """The identity map."""

    def _estimate_curve(
        self, scores: Floats, is_positive: Bools, weights: Floats
    ) -> CalibrationCurve:
        return CalibrationCurve(LINE_ENDPOINTS, LINE_ENDPOINTS)


class Platt(Calibrator):
    """A linear map from log-odds to log-odds, fitted to smoothed targets (Platt 1999).

    Examples
    --------
    >>> from costkit import Platt
    >>> platt = Platt().fit([0.2] * 8 + [0.7] * 3, [0] * 8 + [1] * 3)
    >>> platt.predict([0.2, 0.7]).round(2).tolist()
    [0.1, 0.8]
    """

    def _estimate_curve(
        self, scores: Floats, is_positive: Bools, weights: Floats
    ) -> CalibrationCurve:
        targets = _smooth_targets(is_positive, weights)
        bin_scores, bin_targets, bin_weights = _bin_rows(scores, targets, weights, bin_count=8192)
        design = build_design_matrix(bin_scores)
        penalty = np.diag([0, 1e-6])
        coefficients, _ = solve_logistic(design, bin_targets, bin_weights, penalty)

        # `slope_` and `intercept_` refer to the user's scores, before standardisation.
        scaler = self._scaler or ScoreScaler()
        self.slope_ = float(coefficients[1]) / scaler.spread
        self.intercept_ = float(coefficients[0]) - self.slope_ * scaler.center
        return CalibrationCurve(LINE_ENDPOINTS, build_design_matrix(LINE_ENDPOINTS) @ coefficients)


class Isotonic(Calibrator):
    """Isotonic regression on Platt's smoothed targets, which keep it away from 0 and 1.

    Examples
    --------
    >>> from costkit import Isotonic
    >>> isotonic = Isotonic().fit([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1])
    >>> isotonic.predict([0.1, 0.2, 0.3, 0.4]).round(2).tolist()
    [0.25, 0.5, 0.5, 0.75]
    """

    def _estimate_curve(
        self, scores: Floats, is_positive: Bools, weights: Floats
    ) -> CalibrationCurve:
        weighted_targets = weights * _smooth_targets(is_positive, weights)
        has_weight = weights > 0
        knots, knot_indices = np.unique(scores[has_weight], return_inverse=True)
        knot_weights = np.bincount(knot_indices, weights[has_weight])
        knot_rates = np.bincount(knot_indices, weighted_targets[has_weight]) / knot_weights
        probabilities = isotonic_regression(knot_rates, weights=knot_weights).x
        return CalibrationCurve(knots, logit(probabilities))


class BayesianPlatt(Calibrator):
    """Platt scaling with a hinge in the low tail, averaged over the posterior of its coefficients.

    It is meant for high cost ratios, where a few low-scored positives determine the threshold.
    With little data the averaging raises small probabilities, so a row passes only if that is
    still the cheaper action under the curves that fit nearly as well.

    If the scores are not significantly informative, every row gets the base rate. That test treats
    the rows of each of `groups` as dependent.
    """

    def __init__(self, groups: Ints | None = None) -> None:
        self.groups = groups

    def _estimate_curve(
        self, scores: Floats, is_positive: Bools, weights: Floats
    ) -> CalibrationCurve:
        is_informative = self._compute_z_score(scores, is_positive, weights) > _MIN_Z_SCORE
        if not is_informative:
            base_rate = np.average(is_positive, weights=weights)
            return CalibrationCurve(np.zeros(1), logit([base_rate]))

        hinge = np.quantile(scores[is_positive], _HINGE_QUANTILE)
        targets = _smooth_targets(is_positive, weights, pseudo_count=0.5)
        bin_scores, bin_targets, bin_weights = _bin_rows(scores, targets, weights, bin_count=256)
        design = _build_hinge_design(bin_scores, hinge)
        penalty = np.diag([0, 0.01, _HINGE_PRECISION])
        coefficients, hessian = solve_logistic(
            design, bin_targets, bin_weights, penalty, tolerance=1e-2
        )

        knots = np.union1d(np.linspace(scores.min(), scores.max(), _KNOT_COUNT), hinge)
        knot_design = _build_hinge_design(knots, hinge)
        probabilities = _compute_posterior_mean(knot_design, coefficients, hessian)
        return _build_increasing_curve(knots, logit(probabilities), hinge)

    def _compute_z_score(self, scores: Floats, is_positive: Bools, weights: Floats) -> float:
        """Return the z-score of a score test that positives score higher than negatives."""
        centered = scores - scores.mean()
        max_deviation = 3 * centered.std()
        centered = centered.clip(-max_deviation, max_deviation)

        base_rate = weights @ is_positive / weights.sum()
        residuals = weights * (is_positive - base_rate)
        terms = residuals * centered

        # Without centring, a real signal would inflate its own variance in a few large groups.
        deviations = terms - terms.mean()
        if self.groups is not None:
            deviations = np.bincount(self.groups, deviations)
        variance_inflation = max(safe_divide(deviations @ deviations, terms @ terms), 1)

        variance = residuals @ residuals * centered.var() * variance_inflation
        return float(safe_divide(terms.sum(), np.sqrt(variance)))


CALIBRATORS: dict[str, type[Calibrator]] = {
    "platt": Platt,
    "bayesian-platt": BayesianPlatt,
    "isotonic": Isotonic,
    "none": Uncalibrated,
}


def _sum_weights_by_class(is_positive: Bools, weights: Floats) -> Floats:
    """Return the total weight of the negatives and of the positives."""
    return np.array([weights @ ~is_positive, weights @ is_positive])


def _smooth_targets(is_positive: Bools, weights: Floats, pseudo_count: float = 1.0) -> Floats:
    """Return soft labels, as if each class also held `pseudo_count` rows of either label."""
    smoothed_totals = _sum_weights_by_class(is_positive, weights) + 2 * pseudo_count
    negative_offset, positive_offset = pseudo_count / smoothed_totals
    return np.where(is_positive, 1 - positive_offset, negative_offset)


def _bin_rows(
    scores: Floats, targets: Floats, weights: Floats, *, bin_count: int
) -> tuple[Floats, Floats, Floats]:
    """Return the mean score, mean target and total weight of each non-empty, equal-width bin.

    A smooth curve fitted to the bins is the same as one fitted to the rows, and faster to fit.
    """
    score_range = np.ptp(scores)
    if len(scores) <= bin_count or score_range == 0:
        return scores, targets, weights

    bins = ((scores - scores.min()) * (bin_count / score_range)).astype(np.intp)
    weight_sums: Floats = np.bincount(bins, weights)
    score_sums = np.bincount(bins, weights * scores)
    target_sums = np.bincount(bins, weights * targets)

    is_occupied = weight_sums > 0
    bin_weights = weight_sums[is_occupied]
    bin_scores = score_sums[is_occupied] / bin_weights
    bin_targets = target_sums[is_occupied] / bin_weights
    return bin_scores, bin_targets, bin_weights


def _build_hinge_design(scores: Floats, hinge: Float) -> Floats:
    """Return the design matrix of a line whose slope may change below `hinge`."""
    offsets = scores - hinge
    return build_design_matrix(offsets, np.minimum(offsets, 0))


def _compute_posterior_mean(design: Floats, coefficients: Floats, hessian: Floats) -> Floats:
    """Return each row's mean probability under the Laplace approximation, by quadrature."""
    covariance = np.linalg.inv(hessian)
    means = design @ coefficients
    standard_errors = np.sqrt(np.sum(design @ covariance * design, axis=1))
    node_log_odds = means[:, None] + standard_errors[:, None] * _QUADRATURE_NODES
    return sigmoid(node_log_odds) @ _QUADRATURE_WEIGHTS / _QUADRATURE_WEIGHTS.sum()


def _build_increasing_curve(knots: Floats, log_odds: Floats, hinge: Float) -> CalibrationCurve:
    """Return a strictly increasing curve close to `log_odds`, which is modified in place."""
    # In the tails, the growing uncertainty can outweigh the slope and reverse the curve.
    log_odds[: log_odds.argmin()] = log_odds.min()
    monotone_log_odds = np.maximum.accumulate(log_odds)

    first_knot = knots[0] - _EXTRAPOLATION_DISTANCE
    last_knot = knots[-1] + _EXTRAPOLATION_DISTANCE
    padded_knots = np.concatenate([[first_knot], knots, [last_knot]])
    padded_log_odds = np.pad(monotone_log_odds, 1, mode="edge")
    tie_break_offsets = _TIE_BREAK_SLOPE * (padded_knots - hinge)
    return CalibrationCurve(padded_knots, padded_log_odds + tie_break_offsets)
