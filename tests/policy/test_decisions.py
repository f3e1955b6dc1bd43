"""A policy's decisions, compared with the rule of least expected cost computed directly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import costkit
from costkit import InputError, correct_prior
from costkit.decision.rules import Constant, LeastExpectedCost, Threshold
from costkit.io import limits
from costkit.policy.schedule import Choice, ConstantCost, Schedule

from samples import evaluate_table, make_mixed_type_table, make_payments, make_three_class_problem

NEW_ROWS = make_mixed_type_table(300, seed=7).drop(columns="label")

CONSTANT_COSTS = [ConstantCost("flag-none", 0, 0, 0.1), ConstantCost("flag-all", 1, 0.9, 0)]
CHOICES = [
    Choice(5, "flag-none", "logistic/none", Constant(0)),
    Choice(20, "flag-all", "logistic/none", Constant(1)),
    Choice(100, "logistic/none/cost-tuned", "logistic/none", Threshold(0.3)),
]


@pytest.fixture(scope="module")
def policy():
    return evaluate_table(make_mixed_type_table(1500)).policy


@pytest.fixture(scope="module")
def per_row_cost_policy():
    frame = make_mixed_type_table(1500)
    return evaluate_table(frame, cost_fp=3, cost_tp=3, cost_fn="0.5*amount").policy


def get_flags(predictions):
    return (predictions["decision"] == "fraud").to_numpy()


@given(ratio=st.floats(2, 20))
def test_predict_flags_above_the_threshold_of_any_ratio(policy, ratio):
    predictions = policy.predict(NEW_ROWS, ratio)
    expected = predictions["probability"] > 1 / (1 + ratio)
    assert (get_flags(predictions) == expected).all()


def test_predict_uses_each_rows_cost(per_row_cost_policy):
    predictions = per_row_cost_policy.predict(NEW_ROWS)
    expected = predictions["probability"] * 0.5 * NEW_ROWS["amount"] > 3
    assert (get_flags(predictions) == expected).all()


def test_ratio_scales_costs_relative_to_training_rows_not_to_batch(per_row_cost_policy):
    large_payments = NEW_ROWS[NEW_ROWS["amount"] > 60]
    predictions = per_row_cost_policy.predict(large_payments, per_row_cost_policy.cost_ratio / 2)

    probabilities = predictions["probability"]
    false_negative_regret = (0.5 * large_payments["amount"] - 3) / 2
    expected = probabilities * false_negative_regret > (1 - probabilities) * 3
    assert (get_flags(predictions) == expected).all()
    assert 0 < get_flags(predictions).mean() < 1


@pytest.mark.parametrize("options", [{}, {"capacity": 20}, {"prevalence": 0.02}])
def test_predict_ignores_row_order_column_order_and_extra_columns(per_row_cost_policy, options):
    shuffled = NEW_ROWS.sample(frac=1, random_state=0).iloc[:, ::-1].assign(extra=1)
    predictions = per_row_cost_policy.predict(shuffled, **options)
    expected = per_row_cost_policy.predict(NEW_ROWS, **options)
    assert predictions.index.equals(shuffled.index)
    pd.testing.assert_frame_equal(predictions.sort_index(), expected)


def test_predict_gives_same_output_for_single_rows_and_batch(per_row_cost_policy):
    single_rows = [NEW_ROWS[index : index + 1] for index in range(40)]
    predictions = pd.concat(map(per_row_cost_policy.predict, single_rows))
    pd.testing.assert_frame_equal(predictions, per_row_cost_policy.predict(NEW_ROWS[:40]))


@given(capacity=st.integers(1, 400))
def test_capacity_flags_rows_with_highest_positive_savings(per_row_cost_policy, capacity):
    predictions = per_row_cost_policy.predict(NEW_ROWS, capacity=capacity)
    gains = predictions["probability"] * 0.5 * NEW_ROWS["amount"] - 3
    expected_index = gains[gains > 0].nlargest(capacity).index
    assert set(predictions.index[get_flags(predictions)]) == set(expected_index)


@pytest.mark.parametrize("options", [{}, {"ratio": 3}, {"capacity": "5%"}, {"prevalence": 0.02}])
def test_predict_gives_same_output_for_batched_file_and_frame(
    per_row_cost_policy, options, tmp_path, monkeypatch
):
    expected = per_row_cost_policy.predict(NEW_ROWS, **options)
    input_path = tmp_path / "new.parquet"
    output_path = tmp_path / "out.csv"
    NEW_ROWS.to_parquet(input_path)
    monkeypatch.setattr(limits, "_BATCH_CELLS", 700)

    summary = costkit.predict(per_row_cost_policy, input_path, output_path, **options)

    pd.testing.assert_frame_equal(pd.read_csv(output_path)[list(expected)], expected)
    assert summary["rows"] == 300
    assert summary["decisions"]["fraud"] == get_flags(expected).sum()


def test_prevalence_is_corrected_only_once():
    policy = evaluate_table(make_mixed_type_table(1500), prevalence=0.05).policy
    uncorrected = policy.predict(NEW_ROWS)
    pd.testing.assert_frame_equal(policy.predict(NEW_ROWS, prevalence=0.05), uncorrected)

    corrected = policy.predict(NEW_ROWS, prevalence=0.01)
    expected = correct_prior(uncorrected["probability"], trained=0.05, actual=0.01)
    assert corrected["probability"].to_numpy() == pytest.approx(expected)


def test_predict_returns_empty_frame_for_no_rows(per_row_cost_policy):
    assert per_row_cost_policy.predict(NEW_ROWS[:0], capacity=5).shape == (0, 4)


def test_multiclass_policy_rejects_binary_options():
    frame, costs = make_three_class_problem()
    policy = evaluate_table(frame, costs=costs).policy
    with pytest.raises(InputError, match="`capacity` names its action"):
        policy.predict(frame, capacity=1)
    with pytest.raises(InputError, match="`prevalence` needs a policy with"):
        policy.predict(frame, prevalence=1)


def test_policy_with_minimum_recall_rejects_prevalence():
    policy = evaluate_table(make_payments(600)[0], min_recall=0.8).policy
    with pytest.raises(InputError, match="`prevalence` would violate them"):
        policy.predict(make_payments(10)[0], prevalence=0.5)


@pytest.mark.parametrize(
    ("ratio", "expected_rule"),
    [(8.9, Constant(0)), (9.1, Constant(1)), (50, Threshold(0.3)), (101, LeastExpectedCost())],
)
def test_schedule_adapts_rule_between_and_beyond_measured_ratios(ratio, expected_rule):
    choice = Schedule(CHOICES, CONSTANT_COSTS, is_constrained=False).select_choice(ratio)
    assert choice.ratio == ratio
    assert choice.rule == expected_rule


def test_constrained_schedule_keeps_rule_at_its_measured_ratio():
    assert Schedule(CHOICES, CONSTANT_COSTS, is_constrained=True).select_choice(9.1) == CHOICES[0]


@pytest.mark.parametrize("dtype", [bool, int, float, str])
def test_decisions_have_the_dtype_of_the_labels(dtype, tmp_path):
    frame, _ = make_payments(800)
    frame["label"] = (frame["label"] == "fraud").astype(dtype)
    evaluate_table(frame, models="logistic").policy.save(tmp_path / "policy.json")
    decisions = costkit.Policy.load(tmp_path).predict(frame)["decision"]
    assert decisions.dtype == frame["label"].dtype
    assert np.mean(decisions == frame["label"]) > 0.7
