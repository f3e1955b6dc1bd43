"""Conversion of a model's log-odds to probabilities: blending, calibration, prior correction."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike

from costkit.decision.arrays import Bools, Floats, Ints, RowSelector, validate_probabilities
from costkit.decision.calibrators import CalibrationCurve, Calibrator
from costkit.decision.log_odds import build_design_matrix, sigmoid, solve_logistic
from costkit.errors import InputError

# L2 penalties on the blend coefficients: on their deviation from their mean, and on their size.
_BLEND_DEVIATION_PENALTY = 4.0
_BLEND_RIDGE_PENALTY = 0.01


class Probabilities(NamedTuple):
    """Probabilities before and after calibration.

    The shape is (rows,) for the positive one of two classes, and (rows, classes) for more.
    """

    raw: Floats
    calibrated: Floats

    def take(self, selector: RowSelector) -> Probabilities:
        """Return the probabilities of a subset of the rows."""
        return Probabilities(self.raw[selector], self.calibrated[selector])

    def shift_prior(self, source_prior: Floats, target_prior: Floats) -> Probabilities:
        """Return the probabilities corrected from one class distribution to another."""
        raw = _shift_prior(self.raw, source_prior, target_prior)
        calibrated = _shift_prior(self.calibrated, source_prior, target_prior)
        return Probabilities(raw, calibrated)


class Calibration(Struct, frozen=True, eq=False):
    """For each scored class, the blend weights of a model's members and a calibration curve.

    The curves are fitted at the class distribution of the sample, `sample_prior`, so that a
    minority row counts as one observation. Their output is then corrected to the distribution of
    the population, `prior`.

    Every `log_odds` argument has shape (scored classes, members, rows).
    """

    blend_weights: list[Floats] = field(name="shares")
    curves: list[CalibrationCurve]
    sample_prior: Floats
    prior: Floats

    @classmethod
    def fit(
        cls,
        calibrator: Calibrator,
        log_odds: Floats,
        y: Ints,
        weights: Floats,
        class_weight: Floats,
    ) -> Self:
        """Fit to out-of-fold `log_odds`. `class_weight` scales the sample to the population."""
        class_count = len(class_weight)
        class_totals = np.bincount(y, weights, class_count)

        blend_weights = []
        curves = []
        for label, member_log_odds in zip(get_scored_classes(class_count), log_odds, strict=True):
            is_in_class = y == label
            member_weights = _fit_blend_weights(member_log_odds, is_in_class, weights)
            blended_log_odds = member_weights @ member_log_odds
            blend_weights.append(member_weights)
            curves.append(calibrator.fit_curve(blended_log_odds, is_in_class, weights))

        sample_prior = class_totals / class_totals.sum()
        population_prior = class_totals * class_weight / (class_totals @ class_weight)
        return cls(blend_weights, curves, sample_prior, population_prior)

    @property
    def is_informative(self) -> bool:
        """Whether the calibrated probability of any class depends on the scores."""
        return not all(curve.is_constant for curve in self.curves)

    def __call__(self, log_odds: Floats) -> Probabilities:
        """Return both the uncalibrated and the calibrated probabilities."""
        return Probabilities(self.predict_raw(log_odds), self.predict_calibrated(log_odds))

    def predict_raw(self, log_odds: Floats) -> Floats:
        """Return blended, prior-corrected probabilities without applying the curves."""
        return self._compute_probabilities([sigmoid] * len(self.curves), log_odds)

    def predict_calibrated(self, log_odds: Floats) -> Floats:
        """Return blended, calibrated and prior-corrected probabilities."""
        return self._compute_probabilities(self.curves, log_odds)

    def _compute_probabilities(
        self, curves: Sequence[Callable[[Floats], Floats]], log_odds: Floats
    ) -> Floats:
        """Blend the members of each scored class, apply its curve, and correct the prior."""
        by_class = []
        for curve, weights, member_log_odds in zip(
            curves, self.blend_weights, log_odds, strict=True
        ):
            by_class.append(curve(weights @ member_log_odds))

        if len(by_class) == 1:
            probabilities = by_class[0]
        else:
            row_totals = np.sum(by_class, axis=0)
            probabilities = (by_class / row_totals).T
        return _shift_prior(probabilities, self.sample_prior, self.prior)


def correct_prior(p: ArrayLike, *, trained: ArrayLike, actual: ArrayLike) -> Floats:
    """Convert probabilities learnt at one base rate to another (Saerens et al. 2002).

    Parameters
    ----------
    p : array-like
        Probabilities of the positive class, or a column per class.
    trained, actual : float or array-like
        The fraction of positives, or of each class, in training and where `p` will be used.

    Examples
    --------
    >>> from costkit import correct_prior
    >>> correct_prior([0.5, 0.9], trained=0.5, actual=0.1).round(2).tolist()
    [0.1, 0.5]
    """
    p = validate_probabilities(p)
    trained = np.asarray(trained)
    actual = np.asarray(actual)
    if not all(prior.min() > 0 and prior.max() < 1 for prior in (trained, actual)):
        raise InputError("A prevalence is a fraction above 0 and below 1, such as 0.02 for 2%.")

    reweighted = p * (actual / trained)
    if p.ndim == 2:
        return reweighted / reweighted.sum(axis=1, keepdims=True)

    negative_factor = (1 - actual) / (1 - trained)
    reweighted_negative = (1 - p) * negative_factor
    return reweighted / (reweighted + reweighted_negative)


def get_scored_classes(class_count: int) -> range:
    """Return the classes that get a score: class 1 of two, or else each one against the rest."""
    first_class = 1 if class_count == 2 else 0
    return range(first_class, class_count)


def compute_positive_probability(probabilities: Floats) -> Floats:
    """Return each row's probability of any class but 0."""
    if probabilities.ndim == 1:
        return probabilities
    return probabilities[:, 1:].sum(axis=1).clip(max=1)


def _shift_prior(probabilities: Floats, source_prior: Floats, target_prior: Floats) -> Floats:
    """Apply `correct_prior`, given priors with one entry per class, unless they are equal."""
    if all(map(math.isclose, source_prior.tolist(), target_prior.tolist(), strict=True)):
        return probabilities
    classes = 1 if probabilities.ndim == 1 else slice(None)
    return correct_prior(probabilities, trained=source_prior[classes], actual=target_prior[classes])


def _fit_blend_weights(member_log_odds: Floats, is_positive: Bools, weights: Floats) -> Floats:
    """Return non-negative member weights that sum to 1, regularised towards equal weights."""
    member_count = len(member_log_odds)
    equal_weights = np.full(member_count, 1 / member_count)
    if member_count == 1:
        return equal_weights

    identity = np.eye(member_count)
    deviation_penalty = _BLEND_DEVIATION_PENALTY * (identity - equal_weights)
    # Row and column 0 belong to the intercept, which is not penalised.
    penalty = np.zeros((member_count + 1, member_count + 1))
    penalty[1:, 1:] = deviation_penalty + _BLEND_RIDGE_PENALTY * identity

    design = build_design_matrix(*member_log_odds)
    coefficients, _ = solve_logistic(design, is_positive, weights, penalty, tolerance=0.1)
    member_weights = coefficients[1:].clip(min=0)
    if not member_weights.any():
        return equal_weights
    return member_weights / member_weights.sum()
