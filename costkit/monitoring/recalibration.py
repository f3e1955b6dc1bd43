"""A correction of an existing calibration: a new intercept and slope on its log-odds."""

import numpy as np
from msgspec.structs import replace

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Bools, Floats
from costkit.decision.calibration import Calibration
from costkit.decision.calibrators import LINE_ENDPOINTS, CalibrationCurve, Calibrator
from costkit.decision.log_odds import build_design_matrix, logit, solve_logistic
from costkit.policy.calibrated_model import CalibratedModel

# The precisions (1 / variance) of the normal priors. That of the slope is centred on 1, with a
# standard deviation of 0.2.
_INTERCEPT_PRECISION = 1e-3
_SLOPE_PRECISION = 25.0
_RAKING_ROUNDS = 15


class _AffineCorrection(Calibrator):
    """Platt scaling of calibrated log-odds, with the slope shrunk toward 1."""

    def _estimate_curve(
        self, scores: Floats, is_positive: Bools, weights: Floats
    ) -> CalibrationCurve:
        penalty = np.diag([_INTERCEPT_PRECISION, _SLOPE_PRECISION])
        design = build_design_matrix(scores)
        coefficients, _ = solve_logistic(design, is_positive, weights, penalty, offset=scores)
        intercept, slope_change = coefficients
        slope = max(1 + slope_change, 0)
        return CalibrationCurve(LINE_ENDPOINTS, intercept + slope * LINE_ENDPOINTS)


def compute_calibrated_log_odds(calibrated_model: CalibratedModel, X: Floats) -> Floats:
    """Return the log-odds after the calibration curves, before the correction of the prior.

    The shape is (scored classes, 1, rows): that of a model with a single member.
    """
    calibration = calibrated_model.calibration
    raw_log_odds = calibrated_model.model(X)
    classes = zip(calibration.curves, calibration.blend_weights, raw_log_odds, strict=True)
    log_odds = []
    for curve, blend_weights, member_log_odds in classes:
        probabilities = curve(blend_weights @ member_log_odds)
        log_odds.append([logit(probabilities)])
    return np.array(log_odds)


def fit_correction(log_odds: Floats, targets: Targets) -> Calibration:
    """Fit a correction to `log_odds`, of shape (scored classes, members, rows)."""
    correction = Calibration.fit(
        _AffineCorrection(), log_odds, targets.y, targets.sample_weight, targets.class_weight
    )
    observed_rates = correction.prior
    if len(observed_rates) <= 2:
        return correction

    # Each class was fitted against the rest, so rake the prior until the class means agree.
    for _ in range(_RAKING_ROUNDS):
        probabilities = correction.predict_calibrated(log_odds)
        predicted_rates = np.average(probabilities, axis=0, weights=targets.weights)
        prior = correction.prior * observed_rates / predicted_rates
        correction = replace(correction, prior=prior / prior.sum())
    return correction


def compose_calibrations(original: Calibration, correction: Calibration) -> Calibration:
    """Return one calibration that applies the curves of `original`, and then `correction`."""
    curves = []
    for curve, correction_curve in zip(original.curves, correction.curves, strict=True):
        log_odds = np.interp(curve.log_odds, correction_curve.scores, correction_curve.log_odds)
        curves.append(CalibrationCurve(curve.scores, log_odds))
    return replace(correction, blend_weights=original.blend_weights, curves=curves)
