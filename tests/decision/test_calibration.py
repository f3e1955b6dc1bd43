"""The calibrators, the prior correction and the logistic solver."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from costkit import CostMatrix, InputError, Isotonic, Platt, auprc, correct_prior, roc_auc
from costkit.decision.calibrators import BayesianPlatt
from costkit.decision.log_odds import build_design_matrix, solve_logistic

from samples import make_gaussians, make_rare_events


def test_platt_preserves_true_probabilities_including_the_smallest():
    probabilities, y = make_rare_events()
    calibrated = Platt().fit(probabilities, y).predict(probabilities)

    log_ratios = np.log(calibrated / probabilities)
    assert np.median(np.abs(log_ratios)) < 0.15
    flag_rate = CostMatrix(fp=1, fn=100).decide(calibrated).mean()
    assert 0.33 < flag_rate < 0.5


def test_platt_inverts_a_linear_distortion_and_preserves_the_ranking():
    probabilities, y = make_rare_events()
    distorted = expit(logit(probabilities) / 2 + 3)

    platt = Platt().fit(distorted, y)

    assert (platt.slope_, platt.intercept_) == pytest.approx((2, -6), rel=0.06)
    for metric in (roc_auc, auprc):
        assert metric(y, platt.predict(distorted)) == pytest.approx(metric(y, distorted))


def test_platt_predicts_smoothed_targets_for_separable_classes():
    platt = Platt().fit([0.2] * 8 + [0.7] * 3, [0] * 8 + [1] * 3)
    assert platt.predict([0.2, 0.7]) == pytest.approx([1 / 10, 4 / 5], abs=1e-4)


@pytest.mark.parametrize("calibrator_class", [Platt, Isotonic])
def test_calibrator_with_integer_weights_equals_repeated_rows(calibrator_class):
    probabilities, y = make_rare_events(1000)
    repeat_counts = np.random.default_rng(0).integers(3, size=len(y))

    weighted = calibrator_class().fit(probabilities, y, repeat_counts)
    repeated = calibrator_class().fit(probabilities.repeat(repeat_counts), y.repeat(repeat_counts))

    expected = repeated.predict(probabilities)
    assert weighted.predict(probabilities) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("calibrator_class", [Platt, Isotonic])
def test_calibrator_never_predicts_zero_or_one(calibrator_class):
    probabilities, y = make_rare_events(500)
    calibrated = calibrator_class().fit(probabilities, y).predict([0, *probabilities, 1])
    assert 0 < calibrated.min() < calibrated.max() < 1


@pytest.mark.parametrize("calibrator_class", [Platt, Isotonic])
def test_calibrator_raises_for_a_single_class(calibrator_class):
    probabilities, _ = make_rare_events(500)
    with pytest.raises(InputError, match="both classes"):
        calibrator_class().fit(probabilities, np.zeros(500))


def test_correct_prior_inverts_undersampling():
    biased = np.array([0.1, 0.5, 0.9])
    negative_sampling_rate = 0.1
    trained_prevalence = 50 / (50 + 950 * negative_sampling_rate)

    corrected = correct_prior(biased, trained=trained_prevalence, actual=0.05)

    expected = negative_sampling_rate * biased / (negative_sampling_rate * biased - biased + 1)
    assert corrected == pytest.approx(expected)


def test_solve_logistic_matches_scikit_learn():
    X, y = make_gaussians(300, 30, 1)
    penalty = np.diag([0, 2, 2])
    coefficients, _ = solve_logistic(build_design_matrix(*X.T), y, np.ones(len(y)), penalty)

    reference = LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    assert coefficients == pytest.approx([*reference.intercept_, *reference.coef_[0]], abs=1e-5)


def test_bayesian_platt_is_increasing_and_inflates_the_low_tail_only_on_small_samples():
    tail_probability = 0.0005

    def compute_median_inflation(row_count):
        inflations = []
        for seed in range(9):
            probabilities, y = make_rare_events(row_count, seed)
            curve = BayesianPlatt().fit_curve(logit(probabilities), y == 1, np.ones(row_count))
            assert (np.diff(curve.log_odds) > 0).all()
            inflations.append(curve(logit([tail_probability]))[0] / tail_probability)
        return np.median(inflations)

    assert compute_median_inflation(600) > 2
    assert compute_median_inflation(60_000) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda log_odds: expit(15 * log_odds), id="overconfident"),
        pytest.param(lambda log_odds: 1e-200 * np.exp(log_odds), id="tiny probabilities"),
        pytest.param(lambda log_odds: 1e-12 * log_odds, id="tiny margins"),
        pytest.param(lambda log_odds: 1e300 * log_odds, id="huge margins"),
        pytest.param(lambda log_odds: 1e9 + log_odds, id="large offset"),
        pytest.param(lambda log_odds: np.exp(8 * (log_odds + 5)), id="heavy tail"),
    ],
)
def test_platt_preserves_the_ranking_of_scores_on_any_scale(transform):
    probabilities, y = make_rare_events(3000)
    order = np.argsort(probabilities)
    scores = transform(logit(probabilities[order]).clip(max=1.5))

    calibrated = Platt().fit(scores[::2], y[order][::2]).predict(scores)

    assert (np.sign(np.diff(calibrated)) == np.sign(np.diff(scores))).all()
    assert calibrated.mean() == pytest.approx(y.mean(), rel=0.3)
