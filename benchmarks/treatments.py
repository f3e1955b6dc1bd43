"""The cost of each treatment and decision rule on real tables, which supports the checklist.

Costs are out of fold, and relative to the cheaper constant action. real_tables.py describes the
directory.
"""

import argparse
from pathlib import Path

import pandas as pd

import costkit

from real_tables import list_binary_tables


def measure_strategies(table):
    """Yield a record for each strategy at each default ratio."""
    result = costkit.evaluate(
        table.path, table.target, positive=table.positive_label, drop=table.dropped_columns
    )
    data_summary = result.evaluation.data
    for scenario in result.evaluation.scenarios:
        for strategy in scenario.strategies:
            yield {
                "table": table.name,
                "positives": "under 100" if data_summary.positive_count < 100 else "100 or more",
                "prevalence": "under 5%" if data_summary.prevalence < 0.05 else "5% or more",
                "ratio": scenario.name,
                "strategy": strategy.strategy,
                "cost": 1 - strategy.savings.value,
                "selected": strategy.status == "picked",
            }


def print_summary(results):
    selection_counts = results[results["selected"]].groupby(["ratio", "strategy"]).size()
    print(selection_counts.to_string(), end="\n\n")

    results[["model", "treatment", "rule"]] = results["strategy"].str.split("/", expand=True)
    expected_cost_results = results[results["rule"] == "expected-cost"]
    for column in ("ratio", "positives", "prevalence"):
        mean_costs = expected_cost_results.pivot_table("cost", ["model", "treatment"], column)
        print(mean_costs.round(3), end="\n\n")

    is_boosting = results["model"] == "boosting"
    boosting_results = results[is_boosting & results["treatment"].isin(["none", "smote"])]
    print(boosting_results.pivot_table("cost", ["treatment", "rule"], "ratio").round(3))
    print(results.groupby(["positives", "prevalence"])["table"].nunique().to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()

    records = []
    for table in list_binary_tables(arguments.directory):
        records.extend(measure_strategies(table))
    print_summary(pd.DataFrame(records))


if __name__ == "__main__":
    main()
