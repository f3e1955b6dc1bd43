"""Reported and true savings on tables with dependent rows, and how often rows are grouped.

The true savings are those that the saved policy is expected to make on new rows, relative to the
constant action that is cheaper there.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import costkit

from dependent_tables import CASE_GENERATORS, compute_true_savings

RATIO = 10
SIGNAL_STRENGTHS = {"noise": 0.0, "signal": 1.2}


def measure_savings(task, **evaluate_options):
    """Return the record of one task: the name of a case, that of a signal strength, and a seed."""
    case_name, signal_name, seed = task
    make_case = CASE_GENERATORS[case_name]
    case = make_case(np.random.default_rng(seed), SIGNAL_STRENGTHS[signal_name])
    train_table = case.table.drop(columns="p")
    options = case.options | evaluate_options

    record = {"case": case_name, "signal": signal_name}
    try:
        result = costkit.evaluate(train_table, "label", ratios=RATIO, jobs=1, **options)
    except costkit.InputError as error:
        if "SMOTE" not in str(error):
            raise
        return record | {"rejected": 1}

    return record | {
        "reported": result.at().savings.value,
        "true": compute_true_savings(result.policy, case.test_table, RATIO),
        "grouped": float(bool(result.evaluation.dependences)),
        "rejected": 0,
    }


def main():
    case_names = list(CASE_GENERATORS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=case_names, default=case_names)
    parser.add_argument("--treatments", default=())
    parser.add_argument("--models", default=())
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    tasks = product(arguments.only, SIGNAL_STRENGTHS, seeds)
    run_task = partial(measure_savings, treatments=arguments.treatments, models=arguments.models)
    with ProcessPoolExecutor() as executor:
        results = pd.DataFrame(executor.map(run_task, tasks))

    percentages = 100 * results.groupby(["case", "signal"], sort=False).mean()
    print(f"In percent, at 1:{RATIO}\n{percentages.round(1).unstack(sort=False).to_string()}")


if __name__ == "__main__":
    main()
