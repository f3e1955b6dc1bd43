"""The saved policy does what the report says."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

import costkit
from costkit import CostkitWarning
from costkit.decision.rules import LeastExpectedCost
from costkit.evaluation.ratio_sweep import evaluate_ratio, evaluate_ratios

from samples import (
    build_test_comparison,
    build_test_targets,
    evaluate_table,
    get_check,
    make_noise_table,
    make_payments,
    make_rare_events,
)

RATIOS = np.geomspace(1, 10_000, 40).tolist()


def predict_flags(policy, frame, ratio=None):
    return (policy.predict(frame, ratio)["decision"] == "fraud").to_numpy()


def make_tied_table(row_count, seed):
    """Return rows with only three distinct risks, given as a `grade` and as `points`."""
    rng = np.random.default_rng(seed)
    points = rng.choice(3, row_count, p=[0.7, 0.2, 0.1])
    risks = np.take([0.01, 0.05, 0.4], points)
    labels = np.where(rng.random(row_count) < risks, "fraud", "ok")
    return pd.DataFrame({"grade": np.take([*"ABC"], points), "points": points, "label": labels})


def has_monotonic_flag_rates(ratio_results):
    flag_rates = [result.selection.fold_selections[-1].flag_rate for result in ratio_results]
    return all(lower <= higher for lower, higher in pairwise(flag_rates))


@pytest.fixture(scope="module")
def tied_policy():
    frame = make_tied_table(5000, seed=0)
    return evaluate_table(frame, drop="points", ratios=10, capacity="4%", models="blend").policy


@pytest.mark.parametrize("options", [{"drop": "points"}, {"score": "points"}])
def test_report_and_policy_fill_capacity_with_tied_scores(options):
    result = evaluate_table(make_tied_table(5000, seed=0), ratios=10, capacity="4%", **options)
    new_rows = make_tied_table(20_000, seed=1)
    is_flagged = predict_flags(result.policy, new_rows.drop(columns="label"))

    assert result.at().flag_rate == pytest.approx(0.04, abs=0.003)
    assert is_flagged.mean() == pytest.approx(0.04, abs=0.003)
    assert set(new_rows["grade"][is_flagged]) == {"C"}
    assert "chosen at random" in costkit.pick(result.evaluation, 10)["summary"]


def test_tie_break_is_independent_of_batch_order_and_source(tied_policy, tmp_path):
    frame = make_tied_table(3000, seed=1).query("grade == 'C'")
    frame = frame.assign(amount=frame.index / 4)
    is_flagged = predict_flags(tied_policy, frame)
    assert is_flagged.mean() == pytest.approx(0.4, abs=0.08)

    for index in range(20):
        assert predict_flags(tied_policy, frame[index : index + 1])[0] == is_flagged[index]

    reversed_frame = frame.iloc[::-1, ::-1]
    assert (predict_flags(tied_policy, reversed_frame) == is_flagged[::-1]).all()

    frame.to_csv(tmp_path / "rows.csv", index=False, float_format="%.2f")
    costkit.predict(tied_policy, tmp_path / "rows.csv", tmp_path / "out.csv")
    is_flagged_in_file = pd.read_csv(tmp_path / "out.csv")["decision"] == "fraud"
    assert (is_flagged_in_file == is_flagged).all()


@given(gain_values=st.lists(st.integers(-3, 3), min_size=1), flag_rate=st.floats(0, 1))
def test_rule_from_flag_rate_reaches_any_rate_with_tied_gains(gain_values, flag_rate):
    gains = np.repeat(gain_values, 2).astype(float)
    rule = LeastExpectedCost.from_flag_rate(flag_rate, gains, np.ones(len(gains)))
    assert rule.compute_flag_chances(gains).mean() == pytest.approx(flag_rate)


def test_noise_under_capacity_saves_nothing_over_random_flags():
    result = evaluate_table(make_noise_table(4000), ratios=100, capacity="10%")
    recommendation = result.at()
    assert recommendation.strategy == "flag-random"
    assert recommendation.baseline == "flag-random"
    assert recommendation.savings.value == 0
    assert not recommendation.uses_model
    assert recommendation.verdict != "winner"
    assert result.at(110).savings.value == 0
    assert result.evaluation.profitable_ratio_range is None
    assert max(map(abs, result.evaluation.model.capacity_curve.savings)) < 0.05

    is_flagged = predict_flags(result.policy, make_noise_table(20_000, seed=1))
    assert is_flagged.mean() == pytest.approx(0.1, abs=0.01)


def test_baseline_under_capacity_flags_rows_with_highest_cost():
    frame = make_noise_table(4000).assign(amount=np.random.default_rng(1).lognormal(4, 1, 4000))
    result = evaluate_table(frame, cost_fp=1, cost_fn="amount", capacity="10%")
    assert result.at().strategy == "flag-dearest"
    assert result.at().savings.value == 0
    is_top_decile = frame["amount"].rank(pct=True) > 0.9
    assert (predict_flags(result.policy, frame) == is_top_decile).all()


def test_strategy_without_alternatives_is_not_reported_as_winner():
    result = evaluate_table(make_payments(4000)[0], ratios=100, capacity="3%")
    assert result.at(20).verdict == "no rival"
    assert "not called a winner" in costkit.pick(result.evaluation, 20)["summary"]


def test_flag_rate_is_monotonic_in_ratio_only_with_joint_selection():
    is_monotonic_separately = []
    for seed in range(12):
        probabilities, y = make_rare_events(3000, seed)
        score_errors = np.random.default_rng(seed + 100).normal(0, 2, len(y))
        log_odds = {"blend/none": logit(probabilities) + score_errors}
        comparison = build_test_comparison(build_test_targets(y), log_odds)

        separate_results = [
            evaluate_ratio(comparison, ratio, is_requested=False) for ratio in RATIOS
        ]
        is_monotonic_separately.append(has_monotonic_flag_rates(separate_results))
        assert has_monotonic_flag_rates(evaluate_ratios(comparison, RATIOS, []))
    assert not all(is_monotonic_separately)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"min_recall": 0.6}, {"capacity": "20%"}])
def test_policy_flag_count_is_monotonic_between_measured_ratios(seed, options):
    frame, probabilities = make_payments(1500, seed)
    frame["p"] = probabilities * np.random.default_rng(seed + 9).lognormal(0, 1, len(frame))
    result = evaluate_table(frame, score="p", **options)

    ratios = np.geomspace(0.05, 30_000, 70)
    flag_counts = [predict_flags(result.policy, frame, ratio).sum() for ratio in ratios]
    assert flag_counts == sorted(flag_counts)

    min_ratio, max_ratio = result.evaluation.profitable_ratio_range
    for recommendation in result.evaluation.sweep:
        if min_ratio <= recommendation.ratio <= max_ratio:
            assert recommendation.savings.low > 0


@pytest.mark.parametrize(
    ("metric", "minimum", "ratio"), [("recall", 0.8, 2), ("precision", 0.3, 50)]
)
def test_minimum_holds_on_new_rows_in_nine_of_ten_evaluations(metric, minimum, ratio):
    new_rows, true_probabilities = make_payments(20_000, seed=999)
    new_rows["p"] = true_probabilities

    def measure_metric(seed):
        frame, probabilities = make_payments(2000, seed)
        frame["p"] = probabilities
        policy = evaluate_table(frame, score="p", ratios=ratio, **{f"min_{metric}": minimum}).policy
        is_flagged = predict_flags(policy, new_rows)
        denominator = true_probabilities.sum() if metric == "recall" else is_flagged.sum()
        return true_probabilities[is_flagged].sum() / denominator

    metric_values = np.array([measure_metric(seed) for seed in range(20)])
    assert np.mean(metric_values >= minimum) >= 0.9
    assert np.mean(metric_values) < minimum + 0.1


def test_nearest_point_to_unattainable_minimums_is_attainable():
    frame, _ = make_payments(3000)
    result = evaluate_table(frame, ratios=10, models="logistic", min_recall=0.9, min_precision=0.5)
    nearest = result.at().constraint_result.nearest
    assert f"recall of {int(100 * nearest.recall)}%" in get_check(result, "limits").message
    with pytest.warns(CostkitWarning, match="does not meet the minimum recall or precision"):
        result.policy.predict(frame)

    minimums = {"min_recall": nearest.recall - 1e-6, "min_precision": nearest.precision - 1e-6}
    assert evaluate_table(frame, ratios=10, models="logistic", **minimums).evaluation.meets_floors


def test_user_probability_is_not_corrected_for_row_sampling():
    frame, probabilities = make_payments(30_000, intercept=-5)
    evaluation = evaluate_table(frame.assign(p=probabilities), score="p", max_rows=3000).evaluation
    assert evaluation.data.sampled_row_count
    assert evaluation.model.mean_raw == pytest.approx(probabilities.mean(), rel=0.1)
    assert evaluation.model.raw_is_calibrated


def test_ratio_of_per_row_costs_is_weighted():
    frame = make_payments(1000)[0].assign(loss=[10, 100] * 500, w=[9, 1] * 500)
    result = evaluate_table(frame, cost_fp=1, cost_fn="loss", weight="w", models="logistic")
    assert result.at().ratio == pytest.approx(19)


def test_summary_warns_when_few_positives_carry_most_of_the_cost():
    frame = make_payments()[0].assign(loss=20.0)
    positive_indices = frame.index[frame["label"] == "fraud"]
    negative_indices = frame.index[frame["label"] == "ok"]
    frame.loc[positive_indices[:3], "loss"] = [9000, 9000, 8000]
    frame.loc[negative_indices[:40], "loss"] = 5000
    result = evaluate_table(frame, cost_fp=1, cost_fn="loss", models="logistic")
    assert "WARN: 2 of the" in result.summary()
