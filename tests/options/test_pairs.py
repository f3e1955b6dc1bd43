"""Every pair of options raises an `InputError`, or gives metrics that the saved policy reproduces.

By default a covering array tests several pairs per run. `--all-pairs` runs each on its own.
"""

import inspect
import sqlite3
from contextlib import closing, suppress
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import costkit
from costkit import InputError
from costkit.io.loading import load_table
from costkit.io.options import ReadOptions

from option_pairs import (
    ALL_PAIRS,
    OPTIONS,
    ROWS_PER_DAY,
    TRAINING_ROW_COUNT,
    VALID_PAIRS,
    build_covering_array,
    make_table,
    merge_options,
)

pytestmark = pytest.mark.filterwarnings("ignore::costkit.CostkitWarning")

# These strategies break ties at random, and their reported cost is the expectation over the draws.
RANDOMIZED_STRATEGIES = ("flag-random", "flag-dearest")


def pytest_generate_tests(metafunc):
    if "compatible_names" in metafunc.fixturenames:
        if metafunc.config.getoption("--all-pairs"):
            runs = [(name,) for name in OPTIONS] + VALID_PAIRS
        else:
            runs = build_covering_array()
        metafunc.parametrize("compatible_names", runs, ids="+".join)


def test_options_cover_every_argument_that_affects_the_result():
    arguments = set(inspect.signature(costkit.evaluate).parameters)
    arguments -= {"data", "target", "jobs", "scheduler", "progress"}
    arguments -= {field.name for field in fields(ReadOptions)}
    assert arguments == merge_options(OPTIONS).keys()


def test_covering_array_contains_every_valid_pair():
    runs = [set(run) for run in build_covering_array()]
    for pair in VALID_PAIRS:
        assert any(run.issuperset(pair) for run in runs)


@pytest.mark.parametrize("pair", sorted(set(ALL_PAIRS) - set(VALID_PAIRS)), ids="+".join)
def test_incompatible_pair_raises_an_error_that_names_an_option(pair):
    options = merge_options(pair)
    with pytest.raises(InputError, match="|".join(f"`{name}`" for name in options)):
        costkit.evaluate(make_table(options, day_count=30), "label", **options)


def test_compatible_options_give_consistent_results(compatible_names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = merge_options(compatible_names)
    table = make_table(options)
    table.to_csv("table.csv", index=False)
    result = costkit.evaluate("table.csv", "label", **options)
    assert_reported_metrics_match_out_of_fold_decisions(result, table, options)
    assert (result.policy.history is not None) == ("entity" in options)

    loaded = costkit.Result.load(result.write("out"))
    assert loaded.to_dict() == result.to_dict()

    test_table = make_table(options, day_count=150, seed=1)
    decisions = predict_rows(result.policy, test_table)["decision"]
    test_table = test_table.join(result.policy.own_scores(test_table))
    assert_interfaces_agree(loaded.policy, test_table, decisions)
    assert_batch_capacity_keeps_the_strategy(loaded, test_table)
    if "monotone" in options:
        assert_probability_is_monotone(loaded.policy, test_table, "a")

    deployed_decisions = predict_as_deployed(loaded.policy, test_table, options)
    assert_reported_metrics_hold_on_new_rows(result.at(), test_table, deployed_decisions, options)
    assert_monitored_cost_matches_predictions(loaded.policy, test_table, options)


def build_cost_table(options, ratio):
    """Return the cost by label and action: a number, or "amount" for that column."""
    if "costs" in options:
        return options["costs"]
    return {
        "ok": {"ok": options.get("cost_tn", 0), "fraud": options.get("cost_fp", 1)},
        "fraud": {"ok": options.get("cost_fn", ratio), "fraud": options.get("cost_tp", 0)},
    }


def compute_row_costs(table, decisions, options, ratio):
    """Return the cost of each decision, computed from `options` without the library."""
    cost_table = build_cost_table(options, ratio)
    costs = []
    for label, action, amount in zip(table["label"], decisions, table["amount"], strict=True):
        cell = cost_table[label][action]
        costs.append(amount if cell == "amount" else cell)
    return np.array(costs)


def compute_population_weights(table, options, sampling_weights=1.0):
    """Return the row weights that combine `sampling_weights`, `weight` and `prevalence`."""
    weights = pd.Series(sampling_weights, table.index, dtype=float)
    if "weight" in options:
        weights *= table["weight"]

    if "prevalence" in options:
        prevalence = options["prevalence"]
        is_positive = table["label"] == "fraud"
        weights /= weights.groupby(is_positive).transform("sum")
        weights *= np.where(is_positive, prevalence, 1 - prevalence)
    return weights


def compute_flag_mask(decisions):
    return ~decisions.isin(["ok", "approve"])


def get_history(policy, table):
    """Return the `history` for any rows of `table`, which is a whole log."""
    return None if policy.history is None else table


def predict_rows(policy, table, **options):
    return policy.predict(table, history=get_history(policy, table), **options)


def decide_records(policy, table, row_indices):
    """Return the decisions for consecutive rows of `table`, which are passed one at a time."""
    decider = policy
    if policy.history is not None:
        decider = costkit.OnlinePolicy(policy, history=table[: row_indices.start])
    records = table[row_indices].to_dict("records")
    return [decider.decide_one(record)["decision"] for record in records]


def predict_as_deployed(policy, table, options):
    """Return the decisions. Only a capacity per period must be passed to `predict` again."""
    capacity = options.get("capacity")
    is_per_period = "/" in str(capacity)
    return predict_rows(policy, table, capacity=capacity if is_per_period else None)["decision"]


def get_capacity_rate(options, row_count):
    """Return the largest fraction of rows that may get the limited action."""
    rates = {"5%": 0.05, 200: 200 / row_count, "3/day": 3 / ROWS_PER_DAY, "review=10%": 0.1}
    return rates[options["capacity"]]


def assert_reported_metrics_match_out_of_fold_decisions(result, table, options):
    sample = load_table(
        table, target="label", max_rows=options.get("max_rows"), seed=options.get("seed", 0)
    )
    sampling_weights = 1.0 if sample.weights is None else sample.weights
    all_weights = compute_population_weights(
        table.iloc[sample.row_indices], options, sampling_weights
    )

    for scenario in result.evaluation.scenarios:
        reported = scenario.recommended
        decisions = result.out_of_fold(scenario.ratio)["decision"].dropna()
        tested_table = table.loc[decisions.index]
        weights = all_weights[decisions.index]

        costs = compute_row_costs(tested_table, decisions, options, scenario.ratio)
        mean_cost = np.average(costs, weights=weights)
        tolerance = 0.03 if reported.strategy in RANDOMIZED_STRATEGIES else 1e-8
        assert reported.cost_per_row.value == pytest.approx(mean_cost, rel=tolerance)

        is_flagged = compute_flag_mask(decisions)
        positive_weights = weights * (tested_table["label"] != "ok")
        assert reported.flag_rate == pytest.approx(np.average(is_flagged, weights=weights))
        assert reported.recall == pytest.approx(np.average(is_flagged, weights=positive_weights))

        if "capacity" in options:
            limited_rate = np.average(decisions.isin(["fraud", "review"]), weights=weights)
            # With `max_rows`, the queue of the sample only estimates that of the whole table.
            margin = 1.15 if "max_rows" in options else 1.02
            assert limited_rate <= margin * get_capacity_rate(options, len(table))

        constraint_result = reported.constraint_result
        if constraint_result and constraint_result.is_attainable:
            assert constraint_result.recall_interval[1] >= options.get("min_recall", 0)
            if is_flagged.any():
                assert constraint_result.precision_interval[1] >= options.get("min_precision", 0)


def assert_interfaces_agree(policy, table, expected):
    """Assert that `policy` gives the `expected` decisions from a frame, a file, dicts and SQL."""
    assert predict_rows(policy, table)["decision"].equals(expected)

    table.to_csv("new.csv", index=False)
    costkit.predict(policy, "new.csv", "decided.csv", history=get_history(policy, "new.csv"))
    assert pd.read_csv("decided.csv")["decision"].tolist() == expected.tolist()

    row_indices = slice(1990, 2010)
    assert decide_records(policy, table, row_indices) == expected[row_indices].tolist()

    # `export` raises an `InputError` for a policy that has no SQL form.
    with suppress(InputError), closing(sqlite3.connect(":memory:")) as connection:
        query = costkit.export(policy, table="payments")
        table[:200].to_sql("payments", connection)
        assert pd.read_sql(query, connection)["decision"].tolist() == expected[:200].tolist()


def assert_batch_capacity_keeps_the_strategy(result, table):
    policy = result.policy
    action = "fraud" if policy.costs.is_binary else "review"
    history = get_history(policy, table)
    capacity = {action: 10}
    summary = costkit.predict(policy, table[:500], "queue.csv", history=history, capacity=capacity)
    assert summary["decisions"][action] <= 10
    assert summary["strategy"] == result.at().strategy


def assert_probability_is_monotone(policy, table, column):
    original = table[:500]
    increased = original.assign(**{column: original[column] + 0.3})
    for ratio in (3, 10, 100):
        original_probabilities = predict_rows(policy, original, ratio=ratio)["probability"]
        increased_probabilities = predict_rows(policy, increased, ratio=ratio)["probability"]
        assert (increased_probabilities - original_probabilities).min() >= -1e-9


def assert_reported_metrics_hold_on_new_rows(reported, table, decisions, options):
    """Compare with wide tolerances, which detect a wrong weight or rule but not a slight bias."""
    weights = compute_population_weights(table, options)
    costs = compute_row_costs(table, decisions, options, reported.ratio)
    interval_width = reported.cost_per_row.high - reported.cost_per_row.low
    expected_cost = pytest.approx(reported.cost_per_row.value, abs=1.25 * interval_width, rel=0.02)
    mean_cost = np.average(costs, weights=weights)
    # The first forward folds have few calibration rows, and so a wide safety margin for
    # `min_recall`. The rule that is fitted on all rows can cost less than they do.
    may_cost_less = "min_recall" in options and "time" in options
    assert mean_cost == expected_cost or (may_cost_less and mean_cost < reported.cost_per_row.value)

    # The safety margin of `min_precision` shrinks with the row count, so the rule that is fitted
    # on all rows flags more than the rule of a fold.
    is_flagged = compute_flag_mask(decisions)
    if "min_precision" not in options:
        flag_rate = np.average(is_flagged, weights=weights)
        assert flag_rate == pytest.approx(reported.flag_rate, rel=0.4, abs=0.02)

    if reported.constraint_result and reported.constraint_result.is_attainable and is_flagged.any():
        confusion = costkit.Confusion.of(table["label"] != "ok", is_flagged, weights)
        assert confusion.recall >= options.get("min_recall", 0) - 0.05
        assert confusion.precision >= options.get("min_precision", 0) - 0.05


def assert_monitored_cost_matches_predictions(policy, table, options):
    weights = compute_population_weights(table, options)

    def compute_mean_cost(deployed_policy):
        decisions = predict_as_deployed(deployed_policy, table, options)
        costs = compute_row_costs(table, decisions, options, policy.default_ratio)
        return np.average(costs, weights=weights)

    # All of the table's labels are final, and the expected costs are those of all rows.
    monitoring = costkit.monitor(policy, table, history=get_history(policy, table), label_delay=0)
    monitoring.write("out")
    monitored_cost = monitoring.findings.overall.outcomes.cost_per_row
    assert monitored_cost.value == pytest.approx(compute_mean_cost(policy))

    if monitoring.policy:
        monitoring.policy.save("updated.json")
        updated_policy = costkit.Policy.load("updated.json")
        updated_cost = compute_mean_cost(updated_policy)
        # An update restores a capacity that the policy exceeds on these rows, at a higher cost.
        exceeds_capacity = "capacity" in options and (
            monitoring.findings.overall.flag_rate > get_capacity_rate(options, TRAINING_ROW_COUNT)
        )
        assert updated_cost <= monitored_cost.high or exceeds_capacity

        reference_cost = updated_policy.promised(policy.default_ratio).cost_per_row
        interval_width = monitored_cost.high - monitored_cost.low
        assert updated_cost == pytest.approx(reference_cost, abs=interval_width)
