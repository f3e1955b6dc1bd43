"""The metrics of decisions and of scores."""

import numpy as np
import pytest
from sklearn import metrics

from costkit import Confusion, auprc, balanced_weights, brier_score, log_loss, roc_auc

from samples import make_rare_events


@pytest.fixture(params=["unweighted", "weighted"])
def scored_rows(request):
    """Labels, probabilities with many ties, and integer weights or None."""
    probabilities, y = make_rare_events(3000)
    weights = None
    if request.param == "weighted":
        weights = np.random.default_rng(1).integers(4, size=len(y))
    return y, probabilities.round(2).clip(0.005), weights


def test_confusion_of_always_negative_rule_has_high_accuracy_and_zero_other_metrics():
    counts = Confusion.of(np.repeat([0, 1], [990, 10]), np.zeros(1000))
    assert counts.accuracy == 0.99
    assert (counts.precision, counts.recall, counts.f1, counts.mcc, counts.g_mean) == (0,) * 5


def test_balanced_weights_are_inversely_proportional_to_class_size():
    y = np.repeat([0, 1], [950, 50])
    assert balanced_weights(y) == pytest.approx([0.526, 10], abs=1e-3)


def test_auprc_equals_prevalence_for_uninformative_scores():
    y = np.repeat([0, 1], [9500, 500])
    assert auprc(y, np.ones(len(y))) == pytest.approx(0.05)
    assert auprc(y, np.random.default_rng(0).random(len(y))) == pytest.approx(0.05, abs=0.01)


def test_confusion_metrics_match_scikit_learn(scored_rows):
    y, probabilities, weights = scored_rows
    is_flagged = probabilities > 0.05
    counts = Confusion.of(y, is_flagged, weights)

    for actual, reference_metric in [
        (counts.accuracy, metrics.accuracy_score),
        (counts.precision, metrics.precision_score),
        (counts.recall, metrics.recall_score),
        (counts.f1, metrics.f1_score),
        (counts.mcc, metrics.matthews_corrcoef),
        (counts.balanced_accuracy, metrics.balanced_accuracy_score),
    ]:
        assert actual == pytest.approx(reference_metric(y, is_flagged, sample_weight=weights))

    expected_f2 = metrics.fbeta_score(y, is_flagged, beta=2, sample_weight=weights)
    assert counts.f2 == pytest.approx(expected_f2)


@pytest.mark.parametrize(
    ("metric", "reference_metric"),
    [
        (auprc, metrics.average_precision_score),
        (roc_auc, metrics.roc_auc_score),
        (log_loss, metrics.log_loss),
        (brier_score, metrics.brier_score_loss),
    ],
)
def test_score_metrics_match_scikit_learn(scored_rows, metric, reference_metric):
    y, probabilities, weights = scored_rows
    expected = reference_metric(y, probabilities, sample_weight=weights)
    assert metric(y, probabilities, weights) == pytest.approx(expected)
