"""The error of the reported cost and the coverage of its interval, on simulated tables.

Each table has 20 to 2,000 positives. The true cost of the saved policy is its expected cost on
200,000 new rows. The Bayes rule, which uses the true probabilities, is costed on the same rows.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import costkit

from simulated import Population, get_signal_function

RATIOS = (10, 100, 1000)
MAX_TRAINING_ROWS = 40_000
TEST_ROW_COUNT = 200_000
# Under pure noise every row has the same probability, so a few test rows suffice.
NOISE_TEST_ROW_COUNT = 10


def draw_log_uniform(low, high, rng):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def measure_estimates(seed, strength=None, **evaluate_options):
    """Evaluate one random table, and return a record per ratio. By default `strength` is random."""
    rng = np.random.default_rng(seed)
    positive_count = draw_log_uniform(20, 2000, rng)
    min_prevalence = max(0.005, positive_count / MAX_TRAINING_ROWS)
    prevalence = draw_log_uniform(min_prevalence, 0.2, rng)
    if strength is None:
        strength = rng.uniform(1, 3)
    column_count = int(rng.integers(5, 16))
    population = Population(get_signal_function(seed), column_count, strength, prevalence)

    train_table, _ = population.draw_sample(round(positive_count / prevalence), rng)
    result = costkit.evaluate(
        train_table, "y", positive=1, ratios=RATIOS, jobs=1, **evaluate_options
    )
    test_row_count = TEST_ROW_COUNT if strength else NOISE_TEST_ROW_COUNT
    test_table, probabilities = population.draw_sample(test_row_count, rng)

    records = []
    for ratio, scenario in zip(RATIOS, result.evaluation.scenarios, strict=True):
        is_flagged = result.policy.predict(test_table, ratio)["decision"] == 1
        flag_costs = 1 - probabilities
        pass_costs = ratio * probabilities
        true_cost = np.where(is_flagged, flag_costs, pass_costs).mean()
        bayes_cost = np.minimum(flag_costs, pass_costs).mean()
        estimate = scenario.recommended.cost_per_row
        records.append(
            {
                "ratio": f"1:{ratio}",
                "positives": train_table["y"].sum(),
                "covered": estimate.low <= true_cost <= estimate.high,
                "error": estimate.value / true_cost - 1,
                "above Bayes": true_cost / bayes_cost - 1,
                "constant": not scenario.recommended.uses_model,
            }
        )
    return pd.DataFrame(records)


def print_percentages(title, fractions):
    print(f"\n{title}\n{(100 * fractions).round(1).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=300)
    parser.add_argument("--noise-tables", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--treatments", default=())
    arguments = parser.parse_args()

    signal_seeds = range(arguments.first_seed, arguments.first_seed + arguments.tables)
    noise_seeds = range(signal_seeds.stop, signal_seeds.stop + arguments.noise_tables)
    measure_signal = partial(measure_estimates, treatments=arguments.treatments)
    measure_noise = partial(measure_signal, strength=0)
    with ProcessPoolExecutor() as executor:
        signal_results = pd.concat(executor.map(measure_signal, signal_seeds))
        noise_results = pd.concat(executor.map(measure_noise, noise_seeds))

    metrics = ["covered", "error", "above Bayes", "constant"]
    size_bins = pd.cut(
        signal_results["positives"], [0, 60, 300, np.inf], labels=["to 60", "to 300", "more"]
    )
    means_by_ratio = signal_results.groupby("ratio")[metrics].mean()
    means_by_size = signal_results.groupby(["ratio", size_bins.to_numpy()])[metrics].mean()
    noise_means = noise_results.groupby("ratio")[["constant"]].mean()
    print_percentages("Tables with signal, in percent", means_by_ratio)
    print_percentages("The same, by positives", means_by_size)
    print_percentages("Pure noise, in percent", noise_means)


if __name__ == "__main__":
    main()
