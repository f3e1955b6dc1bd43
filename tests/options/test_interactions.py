"""Combinations of options that have a known correct result."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import costkit
from costkit import InputError
from costkit.decision.rules import Constant, LeastExpectedCost
from costkit.policy.reference_metrics import Reweighting

from option_pairs import THREE_ACTIONS
from samples import evaluate_table, get_check, make_payments, make_three_class_problem, replace_rule
from snippets import ROOT

COSTS_PER_ROW = {"cost_fp": 5, "cost_tp": 5, "cost_fn": "amount"}


def compute_mean_cost(table, decisions):
    """Return the mean cost under `COSTS_PER_ROW`."""
    pass_costs = table["amount"] * (table["label"] == "fraud")
    return np.where(decisions == "fraud", 5, pass_costs).mean()


def make_daily_payments(row_count, seed=0):
    """Return payments with a date in `day`, 100 per day."""
    table, _ = make_payments(row_count, seed)
    table["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(table.index // 100, "D")
    return table


def assert_largest_amounts_are_flagged(table, queue, flag_count):
    flagged_indices = table.index[queue["decision"] == "fraud"]
    assert set(flagged_indices) == set(table["amount"].nlargest(flag_count).index)


@pytest.mark.parametrize(
    ("option", "metric", "low", "high"),
    [
        ("--capacity 3%", "flag_rate", 0.02, 0.03),
        ("--min-recall 0.9", "recall", 0.9, 1),
        ("--min-precision 0.3", "precision", 0.3, 1),
    ],
)
def test_constraint_holds_on_the_demo_table_with_defaults(
    option, metric, low, high, costkit_command
):
    path = ROOT / "examples/simulated_fraud.csv"
    output = costkit_command(f"evaluate '{path}' --target outcome {option} --json").stdout
    scenario = json.loads(output)["scenarios"][0]
    assert low <= scenario["recommended"][metric] <= high + 1e-9
    assert len(scenario["treatments"]) == 6


def test_daily_capacity_on_a_sample_gives_the_metrics_of_the_whole_table():
    options = COSTS_PER_ROW | {"capacity": "3/day", "time": "day", "models": "logistic"}
    differences = []
    for seed in range(4):
        table = make_daily_payments(6000, seed)
        expected = evaluate_table(table, **options).at()
        actual = evaluate_table(table, max_rows=2000, **options).at()
        assert actual.uses_model
        assert actual.flag_rate == pytest.approx(0.03, rel=0.25)
        differences.append(actual.savings.value - expected.savings.value)
    assert np.mean(differences) == pytest.approx(0, abs=0.04)


def make_uninformative_payments(seed):
    """Return daily payments whose labels are independent of every column."""
    table = make_daily_payments(4000, seed)
    is_fraud = np.random.default_rng([seed, 1]).random(len(table)) < 0.06
    table["label"] = np.where(is_fraud, "fraud", "ok")
    return table


@pytest.mark.parametrize(
    ("options", "batch_capacity"),
    [({"capacity": "5%"}, None), ({"capacity": "5/day", "time": "day"}, "5/day")],
)
def test_flag_dearest_gives_the_same_decisions_in_predict_and_monitor(options, batch_capacity):
    result = evaluate_table(
        make_uninformative_payments(0), models="logistic", **COSTS_PER_ROW, **options
    )
    assert result.at().strategy == "flag-dearest"

    policy = result.policy
    test_table = make_uninformative_payments(1)
    decisions = policy.predict(test_table, capacity=batch_capacity)["decision"]
    findings = costkit.monitor(policy, test_table).findings
    assert findings.strategy == "flag-dearest"
    monitored_cost = findings.overall.outcomes.cost_per_row.value
    assert monitored_cost == pytest.approx(compute_mean_cost(test_table, decisions))

    queue = policy.predict(test_table, capacity=300)
    assert_largest_amounts_are_flagged(test_table, queue, 300)


def test_flag_dearest_ignores_a_model_that_ranks_rows_differently():
    policy = costkit.Policy.load(ROOT / "tests/released/format-4/capacity")
    test_table = pd.read_csv(ROOT / "tests/released/format-4/capacity/rows.csv")[1:]
    policy = replace_rule(policy, LeastExpectedCost(min_gain=15.0, base_rate=0.1), "flag-dearest")
    queue = policy.predict(test_table, capacity=3)
    assert_largest_amounts_are_flagged(test_table, queue, 3)

    # The saving uses `base_rate` in place of the model's probability.
    expected_savings = 0.1 * (0.75 * test_table["amount"] + 2) - 5
    assert queue["expected_saving"].tolist() == pytest.approx(expected_savings)


def test_batch_capacity_keeps_a_constant_action_that_it_does_not_limit():
    table, _ = make_payments(2000)
    policy = evaluate_table(table, models="logistic", costs=THREE_ACTIONS).policy
    policy = replace_rule(policy, Constant(0))
    decisions = policy.predict(table, capacity={"review": 5})["decision"]
    assert set(decisions) == {"approve"}


def test_capacity_among_three_classes_holds_on_new_rows():
    table, costs = make_three_class_problem(3000)
    result = evaluate_table(table, models="logistic", costs=costs, capacity="watch=10%")
    test_table, _ = make_three_class_problem(10_000, seed=1)
    decisions = result.policy.predict(test_table)["decision"]
    assert (result.out_of_fold()["decision"] == "watch").mean() == pytest.approx(0.1, abs=0.001)
    assert (decisions == "watch").mean() == pytest.approx(0.1, abs=0.02)


def test_monitor_computes_the_cost_of_a_constrained_policy_at_the_requested_ratio():
    table, _ = make_payments(3000)
    policy = evaluate_table(table, models="logistic", capacity="10%").policy
    assert policy.schedule.select_choice(34).ratio == 30

    test_table, _ = make_payments(3000, seed=1)
    is_flagged = policy.predict(test_table, ratio=34)["decision"] == "fraud"
    is_fraud = test_table["label"] == "fraud"
    expected = np.mean(34 * (is_fraud & ~is_flagged) + (is_flagged & ~is_fraud))
    outcomes = costkit.monitor(policy, test_table, ratio=34).findings.overall.outcomes
    assert outcomes.cost_per_row.value == pytest.approx(expected)


def test_daily_capacity_fills_its_queue_if_the_minimum_recall_is_unattainable():
    table = make_daily_payments(4000)
    options = {"capacity": "3/day", "time": "day", "ratios": 100, "min_recall": 0.95}
    result = evaluate_table(table, models="logistic", **options)
    assert not result.evaluation.meets_floors

    with pytest.warns(costkit.CostkitWarning, match="does not meet the minimum recall"):
        decisions = result.policy.predict(table, capacity="3/day")["decision"]
    assert (decisions == "fraud").sum() == 3 * table["day"].nunique()


def make_weekend_peaks(row_count, seed):
    """Return payments with five times the weekday volume on Saturdays and Sundays."""
    table, _ = make_payments(row_count, seed)
    is_weekend = np.arange(row_count // 100) % 7 > 4
    volumes = np.where(is_weekend, 5, 1)
    days = np.random.default_rng(seed).choice(len(volumes), row_count, p=volumes / volumes.sum())
    return table.assign(day=pd.Timestamp("2025-01-06") + pd.to_timedelta(days, "D"))


@pytest.mark.parametrize(("min_recall", "is_attainable"), [(0.45, True), (0.7, False)])
def test_minimum_recall_accounts_for_days_that_exceed_the_capacity(min_recall, is_attainable):
    options = {"capacity": "20/day", "time": "day", "min_recall": min_recall, "ratios": 3}
    result = evaluate_table(make_weekend_peaks(14_000, seed=0), models="logistic", **options)
    assert result.evaluation.meets_floors == is_attainable

    test_table = make_weekend_peaks(28_000, seed=1)
    with warnings.catch_warnings(action="ignore", category=costkit.CostkitWarning):
        is_flagged = result.policy.predict(test_table, capacity="20/day")["decision"] == "fraud"
    recall = is_flagged[test_table["label"] == "fraud"].mean()
    assert (recall >= min_recall) == is_attainable


def test_update_under_a_daily_capacity_stores_the_reference_flag_rate_of_each_ratio():
    table = make_daily_payments(6000)
    policy = evaluate_table(
        table[:3000], models="logistic", capacity="10/day", time="day", ratios=50
    ).policy
    test_table = table[3000:]
    updated = costkit.monitor(policy, test_table).policy
    for ratio in (0.5, 50):
        flag_rate = (updated.predict(test_table, ratio)["decision"] == "fraud").mean()
        assert updated.promised(ratio).flag_rate == pytest.approx(flag_rate, abs=0.005)


def make_study(seed, positive_count=300, negative_count=1200):
    """Return a case-control sample of a population with about 2% positives."""
    population, _ = make_payments(60_000, seed, intercept=-5.5)
    positives = population[population["label"] == "fraud"]
    negatives = population[population["label"] == "ok"]
    return pd.concat([positives[:positive_count], negatives[:negative_count]], ignore_index=True)


@pytest.fixture(scope="module")
def study_policy():
    return evaluate_table(make_study(0), models="logistic", prevalence=0.02, ratios=10).policy


def test_monitor_applies_the_prevalence_to_a_second_enriched_study(study_policy):
    monitoring = costkit.monitor(study_policy, make_study(1))
    assert monitoring.verdict == "keep"
    assert monitoring.findings.reweighting == Reweighting(0.2, 0.02)
    assert monitoring.findings.score_drift < 0.1
    assert "weighted to the population’s 2%" in monitoring.summary()

    population, _ = make_payments(60_000, seed=2, intercept=-5.5)
    is_fraud = population["label"] == "fraud"

    def compute_savings(policy):
        is_flagged = policy.predict(population)["decision"] == "fraud"
        return costkit.CostMatrix(fp=1, fn=10).savings(is_fraud, is_flagged)

    original_savings = compute_savings(study_policy)
    assert compute_savings(monitoring.policy) == pytest.approx(original_savings, abs=0.02)
    assert costkit.monitor(monitoring.policy, make_study(3)).verdict == "keep"


@pytest.mark.parametrize("intercept", [-5.5, -7])
def test_monitor_does_not_reweight_rows_from_the_population(study_policy, intercept):
    test_table, _ = make_payments(20_000, seed=1, intercept=intercept)
    findings = costkit.monitor(study_policy, test_table).findings
    assert findings.reweighting is None
    prevalence = np.mean(test_table["label"] == "fraud")
    assert findings.overall.outcomes.observed_rate.value == pytest.approx(prevalence)


def test_monitor_rejects_a_rate_that_matches_neither_study_nor_population(study_policy, tmp_path):
    test_table = make_study(1, positive_count=300, negative_count=3700)
    with pytest.raises(InputError, match=r"`prevalence=0\.02`.*`prevalence=0\.075`"):
        costkit.monitor(study_policy, test_table, update=tmp_path / "new.json")
    assert not (tmp_path / "new.json").exists()

    assert costkit.monitor(study_policy, test_table, prevalence=0.02).verdict == "keep"
    assert costkit.monitor(study_policy, test_table, prevalence=0.075).verdict == "recalibrate"
    with pytest.raises(InputError, match="between 0 and 1"):
        costkit.monitor(study_policy, test_table, prevalence=2)


def test_monitor_ignores_a_prevalence_close_to_the_evaluated_rate():
    policy = evaluate_table(make_study(0), models="logistic", prevalence=0.18).policy
    test_table = make_study(1, positive_count=600, negative_count=900)
    assert costkit.monitor(policy, test_table).findings.reweighting is None


def test_monitor_cannot_reweight_rows_of_one_label(study_policy):
    test_table = make_study(1, positive_count=0, negative_count=30)
    assert costkit.monitor(study_policy, test_table, prevalence=0.02).findings.reweighting is None


@pytest.mark.parametrize(("case", "expected"), [("enriched", 0.005), ("defaults", None)])
def test_migration_infers_the_prevalence_of_a_format_4_policy(case, expected):
    policy = costkit.Policy.load(ROOT / "tests/released/format-4" / case)
    reweighting = policy.promise.reweighting
    prevalence = None if reweighting is None else reweighting.prevalence
    assert prevalence == pytest.approx(expected)


def make_scored_customers(seed, customer_count=400):
    """Return ten rows per customer, which share the customer's label and most of its score."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-2.5, 1.5, customer_count)
    is_fraud = rng.random(customer_count) < expit(log_odds)
    customer = rng.permutation(np.arange(customer_count).repeat(10))
    return pd.DataFrame(
        {
            "customer": np.char.add("c", customer.astype(str)),
            "risk": expit(log_odds[customer] + rng.normal(0, 0.3, len(customer))).round(5),
            "amount": rng.lognormal(4, 1, len(customer)).round(2),
            "label": np.where(is_fraud[customer], "fraud", "ok"),
        }
    )


@pytest.mark.parametrize(
    "options",
    [{"score": "risk"}, {"drop": "customer", "models": "logistic"}],
    ids=["score", "drop"],
)
def test_repeated_customers_are_grouped_if_their_identifier_is_not_a_feature(options):
    table = make_scored_customers(0)
    result = evaluate_table(table, ratios=10, **options)
    grouped = evaluate_table(table, ratios=10, group="customer", **options)
    assert [dependence.column for dependence in result.evaluation.dependences] == ["customer"]
    assert result.at().savings.interval == pytest.approx(grouped.at().savings.interval)
    assert result.policy.promise.group == "customer"


def test_keep_disables_the_grouping_of_scored_rows():
    table = make_scored_customers(0)
    assert get_check(evaluate_table(table, score="risk"), "groups").command == "--keep customer"
    assert not evaluate_table(table, score="risk", keep="customer").evaluation.dependences


def test_malformed_identifier_still_groups_a_score_evaluation(costkit_command):
    table = make_scored_customers(0)
    table["customer"] = table["customer"].str.removeprefix("c") + ".5"
    table.loc[5, "customer"] = "1.234,5.6"
    table.to_csv("scores.csv", index=False)

    error_output = costkit_command("evaluate scores.csv --target label", 2).stderr
    assert "'customer'" in error_output

    output = costkit_command("evaluate scores.csv --target label --score risk --out out").stderr
    assert "'customer'" not in output
    assert json.loads(Path("out/results.json").read_text())["dependences"]
