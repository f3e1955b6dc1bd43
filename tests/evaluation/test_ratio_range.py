"""A range of cost ratios, such as `ratios="10..200"`."""

import numpy as np
import pytest

from samples import evaluate_table, make_payments

TABLE, PROBABILITIES = make_payments(20_000, intercept=-5.5)
TABLE["p"] = PROBABILITIES
RATIOS = np.geomspace(10, 200, 30)


def compute_expected_cost(assumed_ratio, actual_ratio):
    """Return the cost at `actual_ratio` of the Bayes rule for `assumed_ratio`."""
    threshold = 1 / (1 + assumed_ratio)
    is_flagged = np.greater(PROBABILITIES, threshold)
    return np.where(is_flagged, 1 - PROBABILITIES, actual_ratio * PROBABILITIES).sum()


def compute_max_regret(assumed_ratio):
    """Return the largest relative excess cost of the rule for `assumed_ratio` over `RATIOS`."""
    regrets = []
    for actual_ratio in RATIOS:
        cost = compute_expected_cost(assumed_ratio, actual_ratio)
        optimal_cost = compute_expected_cost(actual_ratio, actual_ratio)
        regrets.append(cost / optimal_cost - 1)
    return max(regrets)


def test_ratio_range_selects_the_rule_of_minimax_regret():
    result = evaluate_table(TABLE, score="p", ratios="10..200")
    recommendation = result.at()
    assert result.evaluation.scenarios[0].name == "1:10 to 1:200"
    assert result.policy.default_ratio == recommendation.ratio

    max_regret = compute_max_regret(recommendation.ratio)
    minimax_regret = min(compute_max_regret(ratio) for ratio in RATIOS)
    assert recommendation.worst_regret == pytest.approx(max_regret, abs=0.06)
    assert max_regret < minimax_regret + 0.04
    assert "would pay" in result.summary()


def test_summary_of_a_narrow_range_says_that_an_exact_ratio_gains_little():
    result = evaluate_table(TABLE, score="p", ratios="40..50")
    assert "would gain little" in result.summary()
