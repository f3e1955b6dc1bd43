"""The `points` scorecard against optbinning's, and reasons against LightGBM's `pred_contrib`.

Each method trains on two thirds of a table and decides the rest. Costs are relative to the cheaper
constant action. real_tables.py describes the directory. Needs `pip install optbinning`.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import costkit
from costkit.models.boosted_trees import BoostedTrees

from real_tables import list_binary_tables
from timing import TABLE_HEADER, measure_call, report_speed_up

RATIOS = (3, 10, 100)


def predict_with_costkit(train_table, test_table):
    """Return the flags of the test rows at each of `RATIOS`, and the number of columns used."""
    result = costkit.evaluate(train_table, "y", positive=1, models="points", treatments="none")
    flags = [result.policy.predict(test_table, ratio)["decision"] == 1 for ratio in RATIOS]
    used_columns = {line.column for line in result.evaluation.scorecard}
    return flags, len(used_columns)


def predict_with_optbinning(train_table, test_table, max_columns=None):
    """Return the same as `predict_with_costkit`, selecting columns by information value."""
    X_train = train_table.drop(columns="y")
    columns = list(X_train)
    categorical_columns = [name for name in columns if X_train[name].dtype.kind not in "fiub"]
    object_dtypes = dict.fromkeys(categorical_columns, object)

    selection_criteria = None
    if max_columns is not None:
        selection_criteria = {"iv": {"strategy": "highest", "top": max_columns}}
    binning = BinningProcess(
        columns, categorical_variables=categorical_columns, selection_criteria=selection_criteria
    )
    scorecard = Scorecard(binning, LogisticRegression(max_iter=1000))
    scorecard.fit(X_train.astype(object_dtypes), train_table["y"], metric_missing="empirical")

    probabilities = scorecard.predict_proba(test_table[columns].astype(object_dtypes))[:, 1]
    flags = [probabilities > 1 / (1 + ratio) for ratio in RATIOS]
    return flags, scorecard.table()["Variable"].nunique()


METHODS = {
    "costkit": predict_with_costkit,
    "optbinning": predict_with_optbinning,
    "optbinning, 12 columns": partial(predict_with_optbinning, max_columns=12),
}


def measure_methods(table):
    """Yield a record for each method, with its relative cost at each ratio."""
    frame = pd.read_csv(table.path, na_values=["?", " "], low_memory=False)
    is_positive = frame.pop(table.target).astype(str) == table.positive_label
    frame = frame.drop(columns=table.dropped_columns).assign(y=is_positive.astype(int))
    train_table, test_table = train_test_split(
        frame, test_size=1 / 3, stratify=is_positive, random_state=0
    )

    for name, predict_flags in METHODS.items():
        start = time.perf_counter()
        flags_by_ratio, column_count = predict_flags(train_table, test_table)
        record = {"table": table.name, "method": name, "columns": column_count}
        for ratio, flags in zip(RATIOS, flags_by_ratio, strict=True):
            costs = costkit.CostMatrix(fp=1, fn=ratio)
            record[f"1:{ratio}"] = 1 - costs.savings(test_table["y"], flags)
        record["seconds"] = time.perf_counter() - start
        yield record


def select_lightgbm_features(table, columns):
    """Return `columns` of the table, with strings as categories."""
    X = table[columns]
    return X.astype(dict.fromkeys(X.select_dtypes("str"), "category"))


def compare_reason_speed():
    """Time costkit's reasons and LightGBM's `pred_contrib` for the same number of boosted trees.

    costkit's time includes the decisions and the formatting of the reasons.
    """
    train_table = costkit.make_fraud(50_000)
    test_table = costkit.make_fraud(100_000, seed=1)
    policy = costkit.evaluate(train_table, "outcome", models="blend", treatments="none").policy
    (blend_members,) = policy.models["blend/none"].scorers
    boosted_members = [member for member in blend_members if isinstance(member, BoostedTrees)]
    tree_count = sum(len(member.values) for member in boosted_members)

    X_train = select_lightgbm_features(train_table, list(policy.types))
    X_test = select_lightgbm_features(test_table, list(policy.types))
    peer = lightgbm.LGBMClassifier(n_estimators=tree_count, verbose=-1)
    peer.fit(X_train, train_table["outcome"])

    measurement = measure_call(partial(policy.predict, test_table, reasons=3))
    peer_measurement = measure_call(partial(peer.predict, X_test, pred_contrib=True))
    print(TABLE_HEADER.format("reasons"))
    report_speed_up(f"{tree_count} trees", X_test.shape, measurement, peer_measurement)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    records = []
    for table in list_binary_tables(arguments.directory):
        records.extend(measure_methods(table))
    results = pd.DataFrame(records)
    results["mean"] = results[[f"1:{ratio}" for ratio in RATIOS]].mean(axis=1)

    print(results.pivot(index="table", columns="method", values="mean").round(3), end="\n\n")
    print(results.groupby("method").mean(numeric_only=True).round(3).to_string(), end="\n\n")
    compare_reason_speed()


if __name__ == "__main__":
    main()
