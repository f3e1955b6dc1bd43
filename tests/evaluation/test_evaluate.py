"""`evaluate` from end to end: the default run, and small, large and uninformative tables."""

import json

import numpy as np
import pytest

import costkit
from costkit import InputError
from costkit.models.treatments import TREATMENTS

from samples import evaluate_table, get_check, make_gaussians, make_noise_table, make_payments


def make_gaussian_table(negative_count, positive_count, shift):
    X, y = make_gaussians(negative_count, positive_count, shift)
    return make_noise_table(len(y), column_count=2).assign(x0=X[:, 0], x1=X[:, 1], label=y)


def test_default_run_compares_every_strategy_at_three_ratios(evaluated_directory):
    document = json.loads((evaluated_directory / "out/results.json").read_text())
    assert document["format"] == 5
    assert document["data"]["positive_label"] == "fraud"
    assert [scenario["name"] for scenario in document["scenarios"]] == ["1:10", "1:100", "1:1000"]
    assert {entry["status"] for entry in document["checks"]} <= {"pass", "warn", "fail", "ask"}

    strategies = document["scenarios"][0]["strategies"]
    costs = {entry["strategy"]: entry["cost_per_row"] for entry in strategies}
    model_count = 2 * 7 + 1
    rule_count = 4
    baseline_count = 2
    assert len(costs) == model_count * rule_count + baseline_count

    prevalence = document["data"]["positives"] / document["data"]["rows"]
    assert costs["flag-none"] == pytest.approx(10 * prevalence)
    assert costs["flag-all"] == pytest.approx(1 - prevalence)


def test_policy_cost_on_new_rows_is_within_its_interval_and_near_the_bayes_cost(
    evaluated_directory,
):
    test_table, probabilities = make_payments(50_000, seed=1)
    policy = costkit.Policy.load(evaluated_directory / "out")
    is_flagged = policy.predict(test_table, 10)["decision"] == "fraud"
    cost = np.where(is_flagged, 1 - probabilities, 10 * probabilities).mean()
    bayes_cost = np.minimum(1 - probabilities, 10 * probabilities).mean()

    low, high = costkit.pick(evaluated_directory / "out", 10)["interval"]
    assert low < cost < high
    assert cost < 1.06 * bayes_cost


def test_at_agrees_with_an_evaluation_at_that_ratio():
    table, _ = make_payments()
    default_result = evaluate_table(table)
    on_grid, off_grid = evaluate_table(table, ratios=[25, 37]).evaluation.scenarios
    assert default_result.at("1:25") == on_grid.recommended

    repriced = default_result.at(37)
    measured = off_grid.recommended
    assert repriced.strategy == measured.strategy
    assert repriced.threshold == pytest.approx(1 / 38)
    assert repriced.cost_per_row.value == pytest.approx(measured.cost_per_row.value, rel=0.05)


def test_pick_on_noise_switches_the_constant_at_the_break_even_ratio():
    evaluation = evaluate_table(make_noise_table()).evaluation
    break_even_ratio = 1 / evaluation.data.prevalence - 1

    below = costkit.pick(evaluation, 0.99 * break_even_ratio)
    assert below["strategy"] == "flag-none"
    assert below["savings"] == 0

    above = costkit.pick(evaluation, 1.01 * break_even_ratio)
    assert above["strategy"] == "flag-all"
    assert above["savings"] == 0


def test_significantly_cheaper_treatment_replaces_the_default():
    # NearMiss keeps the negatives that are closest to the positives, which degrades the model.
    table, _ = make_payments(8000)
    result = evaluate_table(table, treatments="near-miss-2,smote-enn", models="logistic")
    assert result.evaluation.candidates[0].treatment == "near-miss-2"
    assert result.at().strategy.startswith("logistic/smote-enn/")


def test_ten_positives_give_the_verdict_too_few_positives():
    result = costkit.evaluate(make_gaussian_table(990, 10, shift=1), "label")
    assert result.at().verdict == "too few positives"
    assert get_check(result, "enough-positives").status == "fail"


def test_treatment_without_effect_is_reported_and_the_run_continues():
    separable_table = make_gaussian_table(300, 40, shift=50)
    evaluation = evaluate_table(separable_table, treatments="none,tomek,smote-n").evaluation
    assert "changed nothing" in evaluation.treatment_notes["tomek"][0]
    assert evaluation.scenarios[0].recommended.savings.value > 0.95


def test_treatment_that_raises_is_excluded_and_reported(monkeypatch):
    def raise_input_error(training_set, seed):
        raise InputError("too few rows")

    monkeypatch.setitem(TREATMENTS, "smote", raise_input_error)
    table, _ = make_payments(400)

    result = evaluate_table(table, treatments="none,smote")
    assert {candidate.treatment for candidate in result.evaluation.candidates} == {"none"}
    assert "smote: It failed: too few rows" in result.summary()

    with pytest.raises(InputError, match="Choose other `treatments`"):
        evaluate_table(table, treatments="smote")


def test_sample_of_a_large_table_gives_the_costs_of_the_whole_table():
    table, _ = make_payments(40_000, intercept=-6)
    full_result = evaluate_table(table, max_rows=40_000, models="logistic")
    sampled_result = evaluate_table(table, max_rows=8000, models="logistic")
    assert sampled_result.evaluation.data.row_count == 40_000
    assert sampled_result.evaluation.data.sampled_row_count <= 8000

    for ratio in (10, 100):
        full_cost = full_result.at(ratio).cost_per_row.value
        sampled_cost = sampled_result.at(ratio).cost_per_row.value
        assert full_cost == pytest.approx(sampled_cost, rel=0.06)

    mean_probability = sampled_result.policy.predict(table)["probability"].mean()
    prevalence = (table["label"] == "fraud").mean()
    assert mean_probability == pytest.approx(prevalence, rel=0.1)
