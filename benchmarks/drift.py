"""Reported savings on simulated dated tables, against the true savings in the next quarter.

Each table is evaluated with the untreated blend: as it is, with `time`, and without its date.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

import costkit

from dependent_tables import compute_true_savings
from drifting_tables import DRIFT_GENERATORS

RATIO = 10
OPTIONS_BY_MODE = {"default": {}, "time": {"time": "date"}, "undated": {"drop": "date"}}


def measure_savings(task):
    """Return the record of one task: the name of a case, that of a mode, and a seed."""
    case_name, mode, seed = task
    case = DRIFT_GENERATORS[case_name](np.random.default_rng(seed))
    table = case.table.drop(columns="p")
    options = {"models": "blend", "treatments": "none"} | OPTIONS_BY_MODE[mode]
    result = costkit.evaluate(table, "label", ratios=RATIO, jobs=1, **options)

    reported = result.at().savings
    true_savings = compute_true_savings(result.policy, case.test_table, RATIO)
    return {
        "case": case_name,
        "mode": mode,
        "reported": reported.value,
        "true": true_savings,
        "covered": float(reported.low <= true_savings <= reported.high),
        "forward": float(result.evaluation.temporal is not None),
    }


def main():
    case_names = list(DRIFT_GENERATORS)
    modes = list(OPTIONS_BY_MODE)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=case_names, default=case_names)
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes)
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    tasks = product(arguments.only, arguments.modes, seeds)
    with ProcessPoolExecutor() as executor:
        results = pd.DataFrame(executor.map(measure_savings, tasks))

    percentages = 100 * results.groupby(["case", "mode"], sort=False).mean()
    print(f"In percent, at 1:{RATIO}\n{percentages.round(1).unstack(sort=False).to_string()}")


if __name__ == "__main__":
    main()
