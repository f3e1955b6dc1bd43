"""Whether the saved policy meets its constraints and intervals on new, simulated rows."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import costkit

from simulated import Population, get_signal_function

TEST_ROW_COUNT = 50_000


class Trial(NamedTuple):
    """An evaluation, with its policy's flags and the true probabilities of the test rows."""

    result: costkit.Result
    test_table: pd.DataFrame
    probabilities: np.ndarray
    is_flagged: np.ndarray


def run_trial(seed, draw_amounts=None, **evaluate_options) -> Trial:
    """Evaluate a random table with 60 to 1,000 positives, and decide new rows.

    `draw_amounts(rng, row_count)` adds the column `amount`. Treatments are skipped, because they
    seldom change the selection.
    """
    rng = np.random.default_rng(seed)
    positive_count, prevalence = np.exp(rng.uniform(np.log([60, 0.03]), np.log([1000, 0.2])))
    strength = rng.uniform(1.5, 3)
    population = Population(get_signal_function(seed), 6, strength, prevalence)
    train_table, _ = population.draw_sample(round(positive_count / prevalence), rng)
    test_table, probabilities = population.draw_sample(TEST_ROW_COUNT, rng)
    if draw_amounts is not None:
        train_table["amount"] = draw_amounts(rng, len(train_table))
        test_table["amount"] = draw_amounts(rng, len(test_table))

    result = costkit.evaluate(
        train_table, "y", positive=1, jobs=1, treatments="none", models="blend", **evaluate_options
    )
    # A policy whose constraints are unattainable counts as flagging no row.
    is_flagged = np.zeros(TEST_ROW_COUNT, bool)
    if result.evaluation.meets_floors:
        is_flagged = (result.policy.predict(test_table)["decision"] == 1).to_numpy()
    return Trial(result, test_table, probabilities, is_flagged)


def measure_min_recall(seed):
    min_recall = (0.7, 0.8, 0.9)[seed % 3]
    trial = run_trial(seed, ratios=3, min_recall=min_recall)
    recall = trial.probabilities[trial.is_flagged].sum() / trial.probabilities.sum()
    return {"met": recall >= min_recall, "margin": recall - min_recall}


def measure_min_precision(seed):
    min_precision = (0.3, 0.4, 0.5)[seed % 3]
    trial = run_trial(seed, ratios=30, min_precision=min_precision)
    if not trial.is_flagged.any():
        return {"unattainable": 1}
    precision = trial.probabilities[trial.is_flagged].mean()
    margin = precision - min_precision
    return {"met": precision >= min_precision, "margin": margin, "unattainable": 0}


def measure_capacity(seed):
    trial = run_trial(seed, ratios=100, capacity="4%")
    reported_flag_rate = trial.result.at().flag_rate
    true_flag_rate = trial.is_flagged.mean()
    return {
        "reported flag rate": reported_flag_rate,
        "true flag rate": true_flag_rate,
        "absolute difference": abs(reported_flag_rate - true_flag_rate),
    }


def draw_heavy_tailed_amounts(rng, row_count, *, is_log_normal):
    """Draw amounts from a log-normal distribution, or otherwise from a Pareto distribution."""
    if is_log_normal:
        return rng.lognormal(4, 2, row_count)
    return 40 * (1 + rng.pareto(1.5, row_count))


def measure_heavy_tail_coverage(seed):
    draw_amounts = partial(draw_heavy_tailed_amounts, is_log_normal=seed % 2 == 1)
    has_fixed_fee = seed % 4 < 2
    fixed_fee = 10 if has_fixed_fee else 0
    fee_rate = 0 if has_fixed_fee else 0.1
    trial = run_trial(
        seed, draw_amounts, cost_fp=f"{fixed_fee}+{fee_rate}*amount", cost_fn="amount"
    )

    amounts = trial.test_table["amount"]
    flag_costs = (fixed_fee + fee_rate * amounts) * (1 - trial.probabilities)
    pass_costs = amounts * trial.probabilities
    true_cost = np.where(trial.is_flagged, flag_costs, pass_costs).mean()
    true_savings = 1 - true_cost / min(flag_costs.mean(), pass_costs.mean())

    reported = trial.result.at()
    return {
        "cost covered": reported.cost_per_row.low <= true_cost <= reported.cost_per_row.high,
        "savings covered": reported.savings.low <= true_savings <= reported.savings.high,
    }


BENCHMARKS = {
    "min_recall": measure_min_recall,
    "min_precision": measure_min_precision,
    "capacity": measure_capacity,
    "heavy_tails": measure_heavy_tail_coverage,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=150)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=list(BENCHMARKS), default=list(BENCHMARKS))
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.tables)
    with ProcessPoolExecutor() as executor:
        for name in arguments.only:
            results = pd.DataFrame(executor.map(BENCHMARKS[name], seeds))
            percentages = 100 * results.astype(float).mean()
            print(f"\n{name}, in percent\n{percentages.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main()
