"""Reported savings with `entity` on simulated card logs, against those on the following weeks.

In the case "noise", the labels depend on the amount alone, so no history feature can help.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

import costkit

RATIO = 20
TRAINING_DAYS = 90
LABEL_DELAY_DAYS = 7
TEST_DAYS = 45


def simulate_log(case_name, seed):
    log = costkit.make_card_log(TRAINING_DAYS + LABEL_DELAY_DAYS + TEST_DAYS, seed=seed)
    if case_name == "noise":
        rng = np.random.default_rng(seed)
        log["amount"] = rng.lognormal(3.5, 1, len(log)).round(2)
        is_fraud = rng.random(len(log)) < log["amount"] / 3000
        log["outcome"] = np.where(is_fraud, "fraud", "ok")
    return log


def measure_savings(task):
    """Return the record of one task: the name of a case, and a seed."""
    log = simulate_log(*task)
    days = (log["time"] - log["time"].min()).dt.days
    result = costkit.evaluate(
        log[days < TRAINING_DAYS],
        "outcome",
        time="time",
        label_delay=f"{LABEL_DELAY_DAYS}d",
        entity=["card", "terminal"],
        ratios=RATIO,
        models="blend",
        treatments="none",
        jobs=1,
    )
    policy = result.policy
    history = log if policy.history else None
    test_rows = log[days >= TRAINING_DAYS + LABEL_DELAY_DAYS]
    is_flagged = policy.predict(test_rows, history=history)["decision"] == "fraud"
    is_fraud = test_rows["outcome"] == "fraud"
    cost = np.where(is_flagged, ~is_fraud, RATIO * is_fraud).sum()
    return {
        "case": task[0],
        "uses history": policy.history is not None,
        "reported": result.at().savings.value,
        "actual": 1 - cost / (RATIO * is_fraud.sum()),
        "monitor keeps": costkit.monitor(policy, test_rows, history=history).verdict == "keep",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    tasks = product(["cards", "noise"], range(parser.parse_args().seeds))
    with ProcessPoolExecutor() as executor:
        records = pd.DataFrame(executor.map(measure_savings, tasks))
    print(records.groupby("case").mean().round(3).to_string())


if __name__ == "__main__":
    main()
