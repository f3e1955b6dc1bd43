"""Equivalent statements of a problem give the same result."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import costkit
from costkit import CostMatrix
from costkit.dataset.splitters import Split
from costkit.evaluation.ratio_sweep import evaluate_ratio
from costkit.evaluation.splitting.folds import build_outer_splitter, draw_outer_splits
from costkit.evaluation.training.grid import build_grid
from costkit.evaluation.training.trainer import Trainer
from costkit.models.cross_validation import CrossValidator

from samples import (
    build_test_comparison,
    build_test_dataset,
    build_test_targets,
    evaluate_table,
    make_mixed_type_table,
    make_payments,
    make_rare_events,
    make_three_class_problem,
)

TABLE = make_mixed_type_table(700)


def evaluate_logistic(table, **options):
    """Evaluate only the fastest model, for invariances that do not involve the model."""
    return evaluate_table(table, models="logistic", **options)


def interleave_rows(first_table, second_table):
    return pd.concat([first_table, second_table]).sort_index(kind="stable")


def assert_results_equal(actual, expected, table=TABLE):
    """Assert that two results have equal metrics, and equal predictions for `table`."""
    assert actual.evaluation.sweep == expected.evaluation.sweep
    assert actual.evaluation.candidates == expected.evaluation.candidates
    assert actual.evaluation.model == expected.evaluation.model
    assert actual.evaluation.feature_importances == expected.evaluation.feature_importances
    assert actual.evaluation.profitable_ratio_range == expected.evaluation.profitable_ratio_range
    pd.testing.assert_frame_equal(actual.policy.predict(table), expected.policy.predict(table))


@pytest.mark.parametrize(
    "options",
    [
        {"treatments": "none,smote,bagging"},
        {"cost_fp": 2, "cost_fn": "amount", "capacity": 40},
        {"group": "shop", "time": "day"},
        {"score": "points"},
    ],
    ids=" ".join,
)
def test_rows_of_zero_weight_are_equivalent_to_absent_rows(options):
    table = TABLE.assign(w=np.random.default_rng(0).integers(1, 4, len(TABLE)))

    # If these rows counted, they would change the majority class, add a class, and raise the
    # number of levels of `channel` from 3 to 53.
    zero_weight_rows = make_mixed_type_table(900, seed=5).assign(w=0, label="fraud", amount=1e9)
    zero_weight_rows["channel"] = [f"c{index % 50}" for index in range(900)]
    zero_weight_rows.loc[:9, "label"] = "unknown"

    expected = evaluate_table(table, weight="w", **options)
    actual = evaluate_table(interleave_rows(table, zero_weight_rows), weight="w", **options)
    assert_results_equal(actual, expected)


def test_unlabelled_rows_are_equivalent_to_absent_rows():
    unlabelled_rows = make_mixed_type_table(200, seed=5).assign(label=None)
    actual = evaluate_table(interleave_rows(TABLE, unlabelled_rows))
    assert_results_equal(actual, evaluate_table(TABLE))


def test_savings_and_cost_per_row_are_independent_of_the_scale_of_the_weights():
    expected = evaluate_logistic(TABLE.assign(w=TABLE["amount"]), weight="w").at()
    actual = evaluate_logistic(TABLE.assign(w=1024 * TABLE["amount"]), weight="w").at()
    assert actual.savings == expected.savings
    assert actual.cost_per_row == expected.cost_per_row


def test_result_is_independent_of_column_order():
    table = TABLE.rename(columns={"b": "A"})  # "a" and "A" tie in a case-insensitive sort.
    expected = evaluate_table(table, treatments="none,smote")
    actual = evaluate_table(table.iloc[:, ::-1], treatments="none,smote")
    assert_results_equal(actual, expected, table)


def test_result_is_independent_of_case_and_whitespace_in_a_column_name():
    renamed = TABLE.rename(columns={"channel": "Channel "})
    assert evaluate_logistic(renamed).at() == evaluate_logistic(TABLE).at()


def test_integer_zero_works_as_a_column_name():
    renamed = TABLE.rename(columns={"day": 0})
    assert evaluate_table(renamed, time=0).at() == evaluate_table(TABLE, time="day").at()


def test_output_files_are_independent_of_the_thread_count(evaluated_directory, monkeypatch):
    monkeypatch.chdir(evaluated_directory)
    expected_directory = evaluated_directory / "out"
    actual_directory = costkit.evaluate("payments.csv", "label", jobs=1).write("single-thread")

    for expected_path in expected_directory.rglob("*"):
        if expected_path.is_file():
            actual_path = actual_directory / expected_path.relative_to(expected_directory)
            assert actual_path.read_bytes() == expected_path.read_bytes()


def test_cross_predict_is_independent_of_row_order_given_the_folds():
    table, _ = make_payments(600)
    grid = build_grid(["boosting", "logistic"], ["none", "weights"])
    dataset = build_test_dataset(table)
    splits = draw_outer_splits(build_outer_splitter(dataset), dataset.targets, seed=0)
    validator = CrossValidator(splits)
    predictions = Trainer(dataset, None).cross_predict(grid, validator)

    permutation = np.random.default_rng(0).permutation(len(table))
    new_indices = permutation.argsort()
    shuffled_splits = [
        Split(np.sort(new_indices[train_indices]), np.sort(new_indices[test_indices]), fold)
        for train_indices, test_indices, fold in splits
    ]
    shuffled_validator = CrossValidator(shuffled_splits)
    shuffled_dataset = build_test_dataset(table.iloc[permutation])
    shuffled_predictions = Trainer(shuffled_dataset, None).cross_predict(grid, shuffled_validator)

    # Sort both sets of predictions into the row order of `table`.
    expected_order = validator.row_indices.argsort()
    actual_order = permutation[shuffled_validator.row_indices].argsort()
    for model_id, log_odds in predictions.log_odds.items():
        actual = shuffled_predictions.log_odds[model_id][..., actual_order]
        np.testing.assert_allclose(actual, log_odds[..., expected_order], atol=1e-4)


def test_evaluate_ratio_is_independent_of_row_order_within_a_fold():
    probabilities, y = make_rare_events(5000)
    rng = np.random.default_rng(1)
    amounts = rng.lognormal(3, 1, len(y))
    weights = rng.integers(1, 4, len(y))

    def compute_recommendation(row_indices):
        costs = CostMatrix(fp=1, fn=amounts[row_indices])
        targets = build_test_targets(y[row_indices], costs, weights[row_indices])
        comparison = build_test_comparison(
            targets, {"blend/none": logit(probabilities[row_indices])}
        )
        return evaluate_ratio(comparison, 30, is_requested=True).recommendation

    original_order = np.arange(len(y))
    folds = original_order // 1000
    expected = compute_recommendation(original_order)
    actual = compute_recommendation(np.lexsort([y, folds]))
    assert actual.savings.value == pytest.approx(expected.savings.value)
    assert actual.savings.interval == pytest.approx(expected.savings.interval)
    assert actual.recall == pytest.approx(expected.recall)
    assert actual.precision == pytest.approx(expected.precision)


def test_row_order_keeps_the_strategy_and_moves_the_savings_within_their_interval():
    table, _ = make_payments(4000)
    expected = evaluate_table(table).at()
    for reordered in (table[::-1], table.sort_values("label"), table.sort_values("a")):
        actual = evaluate_table(reordered).at()
        assert actual.strategy == expected.strategy
        assert expected.savings.low < actual.savings.value < expected.savings.high


def test_currency_unit_scales_only_the_cost():
    in_euros = evaluate_logistic(TABLE, cost_fp=2, cost_fn="1*amount").at()
    in_cents = evaluate_logistic(TABLE, cost_fp=200, cost_fn="100*amount").at()
    expected_interval = np.multiply(in_euros.cost_per_row.interval, 100)
    assert in_cents.cost_per_row.interval == pytest.approx(expected_interval)
    assert in_cents.savings.interval == pytest.approx(in_euros.savings.interval)
    assert in_cents.counts == in_euros.counts


@pytest.mark.parametrize(
    "costs",
    [
        CostMatrix(fp=2, fn="amount", tp=1),
        CostMatrix([[0, 2], ["amount", 1]]),
        pd.DataFrame({"fraud": [1, 2], "ok": ["amount", 0]}, index=["fraud", "ok"]),
        {"fraud": {"fraud": 1, "ok": "amount"}, "ok": {"ok": 0, "fraud": 2}},
    ],
)
def test_every_form_of_costs_is_equivalent_to_the_cost_options(costs):
    expected = evaluate_logistic(TABLE, cost_fp=2, cost_fn="amount", cost_tp=1)
    assert_results_equal(evaluate_logistic(TABLE, costs=costs), expected)


def test_matrix_of_two_costs_is_equivalent_to_their_ratio():
    actual = evaluate_logistic(TABLE, costs=CostMatrix(fp=1, fn=10))
    assert actual.at() == evaluate_logistic(TABLE, ratios=10).at()


def test_rows_of_an_unlabelled_cost_matrix_follow_the_numeric_order_of_the_classes():
    table, _ = make_three_class_problem()
    table["label"] = table["label"].map({"well": 10, "unsure": 2, "ill": 1})
    unlabelled_costs = CostMatrix([[0, 10, 50], [3, 0, 8], [5, 1, 0]])
    labelled_costs = {
        1: {1: 0, 2: 10, 10: 50},
        2: {1: 3, 2: 0, 10: 8},
        10: {1: 5, 2: 1, 10: 0},
    }

    result = evaluate_logistic(table, costs=unlabelled_costs)
    assert result.at() == evaluate_logistic(table, costs=labelled_costs).at()

    accuracy = (result.policy.predict(table)["decision"] == table["label"]).mean()
    assert accuracy > 0.6
