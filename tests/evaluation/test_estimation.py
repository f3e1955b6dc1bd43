"""The reported metrics, against values computed by hand."""

import numpy as np
import pytest
from msgspec.structs import astuple
from scipy.special import logit
from scipy.stats import gamma

from costkit import CostMatrix
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.ratio_sweep import evaluate_ratio
from costkit.evaluation.scenarios import compute_sensitivity

from samples import build_test_comparison, build_test_targets, make_rare_events


def repeat_by_outcome(true_positive, false_negative, false_positive, true_negative):
    """Return five folds of 100 rows, with 8, 2, 12 and 78 rows of these values."""
    values = [true_positive, false_negative, false_positive, true_negative]
    return np.tile(np.repeat(values, [8, 2, 12, 78]), 5)


Y = repeat_by_outcome(1, 1, 0, 0)
LOG_ODDS = repeat_by_outcome(-1.0, -4.0, -1.0, -4.0)


def build_comparison(costs=None, weights=None, constraints=None):
    targets = build_test_targets(Y, costs, weights)
    return build_test_comparison(targets, {"blend/none": LOG_ODDS}, constraints)


def compute_recommendation(ratio=None, **setting):
    comparison = build_comparison(**setting)
    ratio = ratio or comparison.targets.costs.ratio
    return evaluate_ratio(comparison, ratio, is_requested=True).recommendation


def test_recommendation_has_the_cost_savings_and_counts_of_its_decisions():
    recommendation = compute_recommendation(5)
    assert recommendation.strategy == "blend/none/expected-cost"
    assert recommendation.baseline == "flag-none"
    assert recommendation.cost_per_row.value == pytest.approx((2 * 5 + 12) / 100)
    assert recommendation.savings.value == pytest.approx(1 - 22 / 50)
    assert recommendation.flag_rate == pytest.approx(0.2)
    assert recommendation.recall == pytest.approx(0.8)
    assert recommendation.precision == pytest.approx(0.4)
    assert astuple(recommendation.counts) == (40, 60, 10, 390)
    assert recommendation.actions_by_label == [[390, 60], [10, 40]]
    assert recommendation.cost_per_ratio == pytest.approx(0.02)


def test_baseline_is_the_cheaper_constant():
    recommendation = compute_recommendation(12)
    assert recommendation.baseline == "flag-all"
    assert recommendation.savings.value == pytest.approx(1 - 36 / 90)


def test_weights_apply_to_cost_savings_and_recall():
    recommendation = compute_recommendation(5, weights=repeat_by_outcome(2, 1, 0.5, 1))
    assert recommendation.cost_per_row.value == pytest.approx((2 * 5 + 6) / 102)
    assert recommendation.savings.value == pytest.approx(1 - 16 / 84)
    assert recommendation.recall == pytest.approx(16 / 18)


def test_costs_per_row_and_costs_of_correct_decisions_are_counted():
    costs = CostMatrix(fp=2, fn=repeat_by_outcome(30, 10, 20, 10), tp=2, tn=0.1)
    recommendation = compute_recommendation(costs=costs)
    fold_cost = 8 * 2 + 2 * 10 + 12 * 2 + 78 * 0.1
    assert recommendation.cost_per_row.value == pytest.approx(fold_cost / 100)
    assert recommendation.baseline == "flag-all"
    assert recommendation.savings.value == pytest.approx(1 - fold_cost / 200)


def test_capacity_limits_the_flag_rate_and_makes_flag_random_the_baseline():
    recommendation = compute_recommendation(12, constraints=ConstraintSettings(capacity=0.1))
    baseline_cost = 0.9 * 1.2 + 0.1 * 0.9
    expected_savings = 1 - recommendation.cost_value / baseline_cost
    assert recommendation.flag_rate == 0.1
    assert recommendation.baseline == "flag-random"
    assert recommendation.savings.value == pytest.approx(expected_savings)
    assert recommendation.constraint_result.marginal_value == pytest.approx(0.4 * 12 - 0.6, rel=0.1)


def test_sensitivity_prices_the_assumed_decisions_at_the_actual_ratio():
    comparison = build_comparison()
    assumed = evaluate_ratio(comparison, 2, is_requested=False)
    actual = evaluate_ratio(comparison, 1, is_requested=False)
    sensitivity = compute_sensitivity(comparison.targets, assumed, actual)
    assert actual.choice.strategy == "flag-none"
    assert astuple(sensitivity) == pytest.approx([0.5, 0.14, 0.04, 0.4])


def test_ranking_lists_every_strategy_by_ascending_cost():
    ranking = evaluate_ratio(build_comparison(), 5, is_requested=True).ranking
    costs = {entry.strategy: entry.cost_per_row.value for entry in ranking}
    assert list(costs.values()) == sorted(costs.values())
    assert costs["flag-none"] == pytest.approx(0.5)
    assert costs["flag-all"] == pytest.approx(0.9)
    assert costs["blend/none/0.5"] == pytest.approx(0.5)


def test_cost_interval_covers_the_true_cost_in_90_percent_of_samples():
    new_risks, _ = make_rare_events(50_000, 999)

    def is_covered(seed):
        risks, y = make_rare_events(4000, seed)
        comparison = build_test_comparison(build_test_targets(y), {"blend/none": logit(risks)})
        result = evaluate_ratio(comparison, 20, is_requested=False)
        calibration = result.candidate.final_fit.calibration
        is_flagged = calibration(logit(new_risks)[None, None]).calibrated > 1 / 21
        true_cost = np.where(is_flagged, 1 - new_risks, 20 * new_risks).mean()
        cost = result.recommendation.cost_per_row
        return cost.low < true_cost < cost.high

    assert 0.85 <= np.mean([is_covered(seed) for seed in range(100)]) <= 0.98


def test_cost_interval_keeps_its_coverage_under_heavy_tailed_costs():
    def is_covered(seed):
        risks, y = make_rare_events(3000, seed)
        amounts = np.random.default_rng(~seed % 997).lognormal(0, 2, 3000)
        targets = build_test_targets(y, CostMatrix(fp=amounts, fn=10 * amounts))
        comparison = build_test_comparison(targets, {"blend/none": logit(risks)})
        cost = evaluate_ratio(comparison, 10, is_requested=False).recommendation.cost_per_row
        mean_amount = np.exp(2)
        true_cost = mean_amount * np.minimum(1 - risks, 10 * risks).mean()
        return cost.low < true_cost < cost.high

    assert 0.85 <= np.mean([is_covered(seed) for seed in range(60)]) < 1


def test_estimate_quotient_counts_the_copies_in_a_group_once():
    def compute_width(targets):
        estimate = estimate_quotient(targets, targets.y.astype(float), targets.weights)
        return estimate.high - estimate.low

    grouped_width = compute_width(build_test_targets(Y.repeat(4), groups=np.arange(500).repeat(4)))
    assert grouped_width == pytest.approx(compute_width(build_test_targets(Y)))

    ungrouped_width = compute_width(build_test_targets(Y.repeat(4)))
    assert ungrouped_width == pytest.approx(grouped_width / 2, rel=0.01)


@pytest.mark.parametrize("event_count", [1, 5])
def test_estimate_quotient_of_a_count_gives_the_jeffreys_interval(event_count):
    y = (np.arange(100_000) < event_count).astype(int)
    estimate = estimate_quotient(
        build_test_targets(y), y.astype(float), np.ones(len(y)), unseen_row=(1, 1)
    )
    expected = gamma.ppf([0.05, 0.95], event_count + 0.5) / len(y)
    assert estimate.interval == pytest.approx(expected, rel=1e-2)


def test_estimate_quotient_of_no_events_has_a_positive_upper_bound():
    estimate = estimate_quotient(
        build_test_targets(Y), np.zeros(500), np.ones(500), unseen_row=(1, 1)
    )
    assert estimate.interval == pytest.approx([0, gamma.ppf(0.95, 0.5) / 500], rel=1e-2)


def test_estimate_quotient_matches_a_bayesian_bootstrap_of_groups():
    rng = np.random.default_rng(0)
    group_values = rng.exponential(size=300)
    groups = np.arange(300).repeat(8)
    targets = build_test_targets(groups % 2, groups=groups)
    estimate = estimate_quotient(targets, group_values[groups], np.ones(2400))
    bootstrap_means = rng.dirichlet(np.ones(300), 20_000) @ group_values
    assert estimate.interval == pytest.approx(np.quantile(bootstrap_means, [0.05, 0.95]), rel=3e-3)
