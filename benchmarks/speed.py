"""The speed of every interface against a peer or a reference task: times first, then speed-ups.

`--baseline` is a script, called with DATA TARGET POSITIVE, that cross-validates the same grid of
models and treatments with scikit-learn and imbalanced-learn. `--table FILE TARGET POSITIVE` adds a
real table to that comparison. The last table is also evaluated with every treatment, and the one
before it is given to the samplers.
"""

import argparse
import compileall
import sys
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, precision_recall_curve
from sklearn.model_selection import TunedThresholdClassifierCV

import costkit
from costkit import CostMatrix
from costkit.models.boosted_trees import BoostedTrees
from costkit.models.forest import Forest

import ensembles
import samplers
from simulated import Population, compute_mixed_signal
from timing import TABLE_HEADER, measure_call, measure_process, report_speed_up

COSTKIT_COMMAND = (sys.executable, "-m", "costkit")
PYTHON_COMMAND = (sys.executable, "-c")
MAX_SMALL_TABLE_ROWS = 20_000
SAMPLER_NAMES = ("smote", "borderline-smote", "adasyn", "near-miss", "tomek", "enn", "smote-enn")

PEER_PREDICT_SCRIPT = """
import sys, lightgbm, pandas
model_path, input_path, output_path = sys.argv[1:]
is_csv = input_path.endswith("csv")
model = lightgbm.Booster(model_file=model_path)
frame = pandas.read_csv(input_path) if is_csv else pandas.read_parquet(input_path)
frame["probability"] = model.predict(frame[model.feature_name()].astype({"kind": "category"}))
frame["decision"] = (frame["probability"] > 1 / 11) * 1
write_frame = frame.to_csv if is_csv else frame.to_parquet
write_frame(output_path, index=False)
"""
PEER_RESAMPLE_SCRIPT = """
import sys, pandas
from imblearn.over_sampling import SMOTE
input_path, output_path = sys.argv[1:]
X = pandas.read_csv(input_path)
X, y = SMOTE(random_state=0).fit_resample(X.drop(columns="y"), X["y"])
X.assign(y=y).to_csv(output_path, index=False)
"""


class SummaryRow(NamedTuple):
    """The speed-ups of one task over its reference, one per table."""

    task: str
    reference: str
    speed_ups: Sequence[float]


def make_table(row_count, column_count, prevalence=0.05):
    population = Population(compute_mixed_signal, column_count - 1, 2, prevalence)
    table, _ = population.draw_sample(row_count, np.random.default_rng(0))
    return table.round(4)


def save_table(table, path):
    """Write CSV or Parquet, by the suffix, and return `path`."""
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path, index=False)
    return path


def get_table_name(path):
    """Return the file name without any of its suffixes."""
    return Path(path).name.split(".")[0]


def measure_evaluate(directory, path, target="y", positive_label="1", *options):
    label_options = ["--positive", positive_label] if positive_label else []
    arguments = ["evaluate", path, "--target", target, *label_options, *options]
    return measure_process(*COSTKIT_COMMAND, *arguments, "--out", directory)


def benchmark_evaluate(arguments, directory):
    if not arguments.baseline:
        return

    tables = list(arguments.table)
    for row_count, column_count in ((1_000, 10), (10_000, 30), (150_000, 10)):
        path = directory / f"simulated{row_count}.csv"
        save_table(make_table(row_count, column_count), path)
        tables.append((path, "y", "1"))

    small_speed_ups = []
    large_speed_ups = []
    for path, target, positive_label in tables:
        measurement = measure_evaluate(directory, path, target, positive_label)
        peer_measurement = measure_process(
            sys.executable, arguments.baseline, path, target, positive_label
        )
        shape = pd.read_csv(path).drop(columns=target).shape
        name = f"`evaluate`, {get_table_name(path)}"
        speed_ups = small_speed_ups if shape[0] <= MAX_SMALL_TABLE_ROWS else large_speed_ups
        speed_ups.append(report_speed_up(name, shape, measurement, peer_measurement))

    yield SummaryRow("`evaluate`, up to 20,000 rows", "the grid script", small_speed_ups)
    yield SummaryRow("`evaluate`, larger tables", "the grid script", large_speed_ups)


def benchmark_wide_tables(arguments, directory):
    def measure_shape(row_count, column_count):
        table = make_table(row_count, column_count, prevalence=0.1)
        return measure_evaluate(directory, save_table(table, directory / "table.csv"))

    wide_measurement = measure_shape(300, 5_000)
    tall_measurement = measure_shape(50_000, 30)
    speed_up = report_speed_up("wide", (300, 5000), wide_measurement, tall_measurement)
    yield SummaryRow("`evaluate`, 300 × 5,000", "50,000 × 30", [speed_up])

    # With the label, this is the reader's limit of 20,000 columns.
    widest_measurement = measure_shape(300, 19_999)
    reference_measurement = wide_measurement.scale_time(4)
    speed_up = report_speed_up("widest", (300, 19_999), widest_measurement, reference_measurement)
    yield SummaryRow("`evaluate`, 300 × 20,000", "4 times 300 × 5,000", [speed_up])


def make_multiclass_table(class_count):
    """Make a table in which `x2` predicts a minority label, and `x0` which one."""
    rng = np.random.default_rng(0)
    table = make_table(6_000, 10)
    noisy_ranks = table["x0"].rank(pct=True) * class_count + rng.random(len(table)) * 3
    minority_labels = 1 + noisy_ranks % (class_count - 1)
    is_minority = table["x2"] + rng.normal(size=len(table)) > 0.7
    return table.assign(y=np.where(is_minority, minority_labels, 0).astype(int))


def format_multiclass_costs(class_count):
    """Return a cost file in which an error costs 1 on label 0, and 10 on any other."""
    lines = []
    for label in range(class_count):
        error_cost = 1 if label == 0 else 10
        lines.append(f"[truth.{label}]")
        for action in range(class_count):
            lines.append(f"a{action} = {0 if action == label else error_cost}")
    return "\n".join(lines)


def benchmark_multiclass(arguments, directory):
    def measure_class_count(class_count):
        data_path = save_table(make_multiclass_table(class_count), directory / "labels.csv")
        costs_path = directory / "costs.toml"
        costs_path.write_text(format_multiclass_costs(class_count))
        return measure_evaluate(directory, data_path, "y", None, "--costs", costs_path)

    measurement = measure_class_count(30)
    reference_measurement = measure_class_count(3).scale_time(10)
    speed_up = report_speed_up("30 labels", (6000, 10), measurement, reference_measurement)
    yield SummaryRow("`evaluate`, 30 labels", "10 times 3 labels", [speed_up])


def benchmark_all_treatments(arguments, directory):
    if not arguments.table:
        return

    path, target, positive_label = arguments.table[-1]
    measurement = measure_evaluate(directory, path, target, positive_label, "--treatments", "all")
    default_measurement = measure_evaluate(directory, path, target, positive_label)
    name = "`--treatments all`"
    reference_measurement = default_measurement.scale_time(3)
    speed_up = report_speed_up(name, pd.read_csv(path).shape, measurement, reference_measurement)
    yield SummaryRow(name, "3 times the default", [speed_up])


def count_trees(policy: costkit.Policy):
    """Return the number of boosted and forest trees in the model that decides at 1:10."""
    model_name = policy.schedule.select_choice(10).model
    (members,) = policy.models[model_name].scorers
    tree_count = 0
    for member in members:
        if isinstance(member, BoostedTrees):
            tree_count += len(member.values)
        elif isinstance(member, Forest):
            tree_count += len(member.roots)
    return tree_count


def benchmark_predict(arguments, directory):
    train_table = make_table(20_000, 30)
    policy = costkit.evaluate(train_table, "y").policy
    policy_path = directory / "policy.json"
    policy.save(policy_path)

    train_set = lightgbm.Dataset(train_table.drop(columns="y"), train_table["y"])
    peer = lightgbm.train({"objective": "binary", "verbose": -1}, train_set, count_trees(policy))
    peer_path = directory / "model.txt"
    peer.save_model(peer_path)

    for row_count, suffix in ((1_000, "csv"), (1_000_000, "csv"), (1_000_000, "parquet")):
        table = make_table(row_count, 30)
        X = table.drop(columns="y")
        input_path = save_table(table, directory / f"input.{suffix}")
        output_path = directory / f"output.{suffix}"
        measure_command = partial(measure_process, run_count=5 if row_count < 10_000 else 1)

        predict_measurement = measure_command(
            *COSTKIT_COMMAND, "predict", policy_path, input_path, "--out", output_path
        )
        peer_measurement = measure_command(
            *PYTHON_COMMAND, PEER_PREDICT_SCRIPT, peer_path, input_path, output_path
        )
        name = f"`predict`, {row_count:,} rows of {suffix}"
        speed_up = report_speed_up(name, X.shape, predict_measurement, peer_measurement)
        yield SummaryRow(name, "pandas and LightGBM", [speed_up])
        if suffix != "csv":
            continue

        monitor_measurement = measure_command(
            *COSTKIT_COMMAND, "monitor", policy_path, input_path, "--out", directory
        )
        name = f"`monitor`, {row_count:,} rows"
        reference_measurement = predict_measurement.scale_time(2)
        speed_up = report_speed_up(name, X.shape, monitor_measurement, reference_measurement)
        yield SummaryRow(name, "twice `predict`", [speed_up])

        call_measurement = measure_call(partial(policy.predict, X))
        peer_call_measurement = measure_call(partial(peer.predict, X))
        name = f"`Policy.predict`, {row_count:,} rows"
        speed_up = report_speed_up(name, X.shape, call_measurement, peer_call_measurement)
        yield SummaryRow(name, "LightGBM", [speed_up])


def benchmark_ensembles(arguments, directory):
    for name, (_, shapes) in ensembles.ENSEMBLES.items():
        speed_up_pairs = [ensembles.benchmark_ensemble(name, shape) for shape in shapes]
        fit_speed_ups, predict_speed_ups = zip(*speed_up_pairs, strict=True)
        yield SummaryRow(f"{name}, fit", "imbalanced-learn", fit_speed_ups)
        yield SummaryRow(f"{name}, predict", "imbalanced-learn", predict_speed_ups)


def benchmark_samplers(arguments, directory):
    datasets = {
        "25,000 × 40": samplers.make_benchmark_data(25_000, 40),
        "1,000 × 5": samplers.make_benchmark_data(1_000, 5),
    }
    if len(arguments.table) >= 2:
        path, target, positive_label = arguments.table[-2]
        table = pd.read_csv(path, dtype={target: str})
        y = (table.pop(target) == positive_label).to_numpy(int)
        datasets[get_table_name(path)] = (table.to_numpy(float), y)

    for dataset_name, (X, y) in datasets.items():
        speed_ups = [samplers.benchmark_sampler(name, X, y) for name in SAMPLER_NAMES]
        yield SummaryRow(f"Samplers, {dataset_name}", "imbalanced-learn", speed_ups)


def benchmark_resample(arguments, directory):
    output_path = directory / "resampled.csv"
    for row_count in (1_000, 200_000):
        table = make_table(row_count, 20).drop(columns="kind")
        input_path = save_table(table, directory / "input.csv")
        options = ("--target", "y", "--sampler", "smote", "--out", output_path)
        measurement = measure_process(
            *COSTKIT_COMMAND, "resample", input_path, *options, run_count=2
        )
        peer_measurement = measure_process(
            *PYTHON_COMMAND, PEER_RESAMPLE_SCRIPT, input_path, output_path, run_count=2
        )
        name = f"`resample`, {row_count:,} rows"
        speed_up = report_speed_up(name, (row_count, 19), measurement, peer_measurement)
        yield SummaryRow(name, "pandas and imbalanced-learn", [speed_up])


def benchmark_startup(arguments, directory):
    """Measure the commands that fit nothing, whose time is mostly that of their imports."""
    costkit.evaluate(make_table(2_000, 10), "y", models="points").write(directory)
    import_measurement = measure_process(*PYTHON_COMMAND, "import numpy", run_count=9)
    reference_measurement = import_measurement.scale_time(2)
    arguments_by_command = {
        "--help": [],
        "pick": [directory, "--ratio", 7],
        "checklist": [directory],
        "export": [directory, "--table", "t"],
    }
    for command, command_arguments in arguments_by_command.items():
        measurement = measure_process(*COSTKIT_COMMAND, command, *command_arguments, run_count=9)
        speed_up = report_speed_up(f"`{command}`", (0, 0), measurement, reference_measurement)
        yield SummaryRow(f"`{command}`", "twice `import numpy`", [speed_up])


def compare_threshold_search(y, probabilities):
    costs = CostMatrix(fp=1, fn=100)
    measurement = measure_call(partial(costkit.best_threshold, y, probabilities, costs))
    peer_measurement = measure_call(partial(precision_recall_curve, y, probabilities))
    return report_speed_up("`best_threshold`", (len(y), 1), measurement, peer_measurement)


def compare_platt_scaling(y, probabilities):
    log_odds = logit(probabilities)[:, None]
    # A frozen estimator and one split with all rows leave only the sigmoid fit to be timed.
    frozen_estimator = FrozenEstimator(LogisticRegression().fit(log_odds, y))
    row_indices = np.arange(len(y))
    peer = CalibratedClassifierCV(frozen_estimator, cv=[(row_indices, row_indices)], ensemble=True)

    measurement = measure_call(lambda: costkit.Platt().fit(probabilities, y).predict(probabilities))
    peer_measurement = measure_call(lambda: peer.fit(log_odds, y).predict_proba(log_odds))
    return report_speed_up("`Platt`", log_odds.shape, measurement, peer_measurement)


def benchmark_decision_functions(arguments, directory):
    population = Population(compute_mixed_signal, 5, 2, 0.01)
    threshold_speed_ups = []
    platt_speed_ups = []
    for row_count in (10_000, 1_000_000):
        table, probabilities = population.draw_sample(row_count, np.random.default_rng(0))
        y = table["y"].to_numpy()
        threshold_speed_ups.append(compare_threshold_search(y, probabilities))
        platt_speed_ups.append(compare_platt_scaling(y, probabilities))

    yield SummaryRow("`best_threshold`", "`precision_recall_curve`", threshold_speed_ups)
    yield SummaryRow("`Platt`", "`CalibratedClassifierCV`", platt_speed_ups)


def benchmark_classifier(arguments, directory):
    cost_matrices = [CostMatrix(fp=1, fn=ratio) for ratio in (10, 100, 1000)]

    def run_costkit(estimator, X, y):
        classifier = costkit.CostSensitiveClassifier(estimator).fit(X, y)
        for costs in cost_matrices:
            classifier.predict(X[:100], costs)

    def run_peer(estimator, X, y):
        for costs in cost_matrices:
            scorer = make_scorer(costs.total, greater_is_better=False)
            TunedThresholdClassifierCV(estimator, scoring=scorer).fit(X, y).predict(X[:100])

    speed_ups = []
    for row_count in (2_000, 50_000):
        table = make_table(row_count, 20)
        y = table.pop("y").to_numpy()
        X = table.select_dtypes("number").to_numpy()
        for estimator in (LogisticRegression(), HistGradientBoostingClassifier()):
            measurement = measure_call(partial(run_costkit, estimator, X, y))
            peer_measurement = measure_call(partial(run_peer, estimator, X, y))
            name = f"three ratios, {type(estimator).__name__}"
            speed_ups.append(report_speed_up(name, X.shape, measurement, peer_measurement))

    yield SummaryRow("`CostSensitiveClassifier`", "three `TunedThresholdClassifierCV`", speed_ups)


# Each takes the parsed arguments and a temporary directory, prints its times, and yields its
# summary rows.
BENCHMARKS = {
    "evaluate": benchmark_evaluate,
    "wide_tables": benchmark_wide_tables,
    "multiclass": benchmark_multiclass,
    "treatments": benchmark_all_treatments,
    "predict": benchmark_predict,
    "ensembles": benchmark_ensembles,
    "samplers": benchmark_samplers,
    "resample": benchmark_resample,
    "startup": benchmark_startup,
    "decision_functions": benchmark_decision_functions,
    "classifier": benchmark_classifier,
}


def print_summary(summary_rows):
    print("\n| Task | Reference | Speed-up | Range |\n| --- | --- | ---: | ---: |")
    for task, reference, speed_ups in summary_rows:
        if not speed_ups:
            continue
        range_text = f"{min(speed_ups):.1f} to {max(speed_ups):.1f}" if len(speed_ups) > 1 else ""
        print(f"| {task} | {reference} | {geometric_mean(speed_ups):.1f} | {range_text} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--table", nargs=3, action="append", default=[])
    parser.add_argument("--only", action="append", choices=list(BENCHMARKS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    # An installed package has its bytecode, so compilation must not count as start-up time.
    compileall.compile_dir(Path(costkit.__file__).parent, quiet=1)

    print(TABLE_HEADER.format("task"))
    summary_rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name in arguments.only or BENCHMARKS:
            summary_rows.extend(BENCHMARKS[name](arguments, Path(directory)))
    print_summary(summary_rows)


if __name__ == "__main__":
    main()
