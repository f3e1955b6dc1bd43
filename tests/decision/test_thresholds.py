"""`best_threshold` and `threshold_table`."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit import CostkitWarning, CostMatrix, InputError, best_threshold, threshold_table
from costkit.decision.metrics import METRICS, Confusion

from samples import make_rare_events

SCORES = np.array([0.1, 0.2, 0.3, 0.4, 0.9])
LABELS = [0, 1, 0, 1, 0]

MAX_SCORE = 6
ALL_THRESHOLDS = range(MAX_SCORE + 2)
# A label, a score with many ties, a weight and a false negative cost.
ROW_STRATEGY = st.tuples(
    st.booleans(), st.integers(0, MAX_SCORE), st.integers(1, 3), st.integers(1, 20)
)
COLUMNS_STRATEGY = st.lists(ROW_STRATEGY, min_size=1).map(np.transpose)


def test_best_threshold_is_infinite_when_flagging_no_row_is_cheapest():
    costs = CostMatrix(fp=10, fn=1)
    threshold = best_threshold(LABELS, SCORES, costs)
    assert threshold == np.inf
    assert costs.total(LABELS, threshold <= SCORES) == 2


def test_best_threshold_for_f1_ignores_undefined_precision():
    assert best_threshold(LABELS, SCORES, "f1") == 0.2
    assert threshold_table(LABELS, SCORES)["f1"].max() == pytest.approx(2 / 3)


def test_threshold_table_runs_from_flag_none_to_flag_all():
    table = threshold_table(LABELS, SCORES, CostMatrix(fp=10, fn=1))
    assert table["threshold"].tolist() == [np.inf, 0.9, 0.4, 0.3, 0.2, 0.1]
    assert table["cost"].tolist() == [2, 12, 11, 21, 20, 30]


def test_best_threshold_for_recall_warns_that_the_rule_is_constant():
    with pytest.warns(CostkitWarning, match="constant: it flags everyone"):
        assert best_threshold(LABELS, SCORES, "recall") == -np.inf


def test_best_threshold_attains_the_table_minimum_at_a_high_cost_ratio():
    probabilities, y = make_rare_events()
    costs = CostMatrix(fp=1, fn=500)

    is_flagged = probabilities >= best_threshold(y, probabilities, costs)

    assert costs.total(y, is_flagged) == threshold_table(y, probabilities, costs)["cost"].min()
    assert is_flagged.mean() < 0.9


@given(COLUMNS_STRATEGY, st.booleans())
def test_best_threshold_minimises_cost_over_all_thresholds(columns, has_row_costs):
    y, scores, weights, false_negative_costs = columns
    costs = CostMatrix(fp=3, fn=false_negative_costs if has_row_costs else 7, tp=1)

    def compute_cost(threshold):
        return costs.total(y, scores >= threshold, weights)

    threshold = best_threshold(y, scores, costs, sample_weight=weights)
    assert compute_cost(threshold) == pytest.approx(min(map(compute_cost, ALL_THRESHOLDS)))


@given(COLUMNS_STRATEGY, st.sampled_from(sorted(METRICS)))
def test_best_threshold_maximises_metric_over_all_thresholds(columns, metric_name):
    y, scores, weights, _ = columns

    def compute_metric(threshold):
        return METRICS[metric_name](Confusion.of(y, scores >= threshold, weights))

    with warnings.catch_warnings(action="ignore", category=CostkitWarning):
        threshold = best_threshold(y, scores, metric_name, sample_weight=weights)
    assert compute_metric(threshold) == pytest.approx(max(map(compute_metric, ALL_THRESHOLDS)))


def test_best_threshold_suggests_a_metric_for_an_unknown_name():
    with pytest.raises(InputError, match="Did you mean 'mcc'"):
        best_threshold(LABELS, SCORES, "mc")


def test_best_threshold_raises_for_mismatched_lengths():
    with pytest.raises(InputError, match="one score per label"):
        best_threshold(LABELS, SCORES[:3], "f1")
