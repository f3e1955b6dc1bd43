"""Time and memory by rows, columns and category levels, up to 10 million rows.

It writes about 2.5 GB of temporary files.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.csv import CSVWriter

import costkit

from simulated import Population, compute_mixed_signal
from timing import measure_process

COSTKIT_COMMAND = (sys.executable, "-m", "costkit")
BATCH_ROW_COUNT = 500_000
# Rows, columns and levels of the category.
SMALL_TABLE_SIZES = (
    (10_000, 10, 60),
    (100_000, 10, 60),
    (10_000, 100, 60),
    (10_000, 10, 600),
    (100_000, 10, 6000),
)


def write_table(path, row_count, column_count, prevalence, level_count=6):
    """Write a simulated CSV file in batches. `level_count` is a multiple of 6."""
    population = Population(compute_mixed_signal, column_count - 1, 2, prevalence)
    rng = np.random.default_rng(0)

    def draw_batch():
        table, _ = population.draw_sample(min(row_count, BATCH_ROW_COUNT), rng)
        table = table.round(3)
        # Split each of the 6 informative levels at random.
        sublevels = rng.integers(level_count // 6, size=len(table))
        level_codes = table["kind"].cat.codes + 6 * sublevels
        return pa.Table.from_pandas(table.assign(kind="k" + level_codes.astype(str)))

    first_batch = draw_batch()
    with CSVWriter(path, first_batch.schema) as writer:
        writer.write_table(first_batch)
        for _ in range(row_count // BATCH_ROW_COUNT - 1):
            writer.write_table(draw_batch())


def print_row(name, measurement, costs_text=""):
    seconds, megabytes = measurement
    print(f"| {name} | {seconds:.1f} | {megabytes:,.0f} | {costs_text} |", flush=True)


def benchmark_evaluate(description, data_path, directory, *options):
    """Run `evaluate`, and print its time, memory and cost estimates."""
    arguments = ("evaluate", data_path, "--target", "y", "--out", directory, *options)
    measurement = measure_process(*COSTKIT_COMMAND, *arguments)

    scenarios = costkit.Result.load(directory).evaluation.scenarios
    costs = [scenario.recommended.cost_per_row for scenario in scenarios]
    cost_texts = [f"{cost.value:.4f} ({cost.low:.4f} to {cost.high:.4f})" for cost in costs]
    print_row(f"`evaluate` {description}", measurement, "; ".join(cost_texts))


def benchmark_predict(description, data_path, directory):
    """Run `predict` with the policy in `directory`, and print its time and memory."""
    output_path = directory / "predictions.csv.gz"
    arguments = ("predict", directory / "policy.json", data_path, "--out", output_path)
    print_row(f"`predict` {description}", measure_process(*COSTKIT_COMMAND, *arguments))


def run_benchmarks(directory):
    data_path = directory / "table.csv"
    print("| task | s | MB | cost per row at 1:10, 1:100 and 1:1000 |\n| --- | ---: | ---: | --- |")

    for row_count, column_count, level_count in SMALL_TABLE_SIZES:
        write_table(data_path, row_count, column_count, 0.05, level_count)
        description = f"{row_count:,} × {column_count}, {level_count:,} levels"
        benchmark_evaluate(description, data_path, directory)

    for row_count in (1_000_000, 10_000_000):
        write_table(data_path, row_count, 30, 0.002)
        size = f"{row_count:,} × 30"
        if row_count == 1_000_000:
            benchmark_evaluate(f"{size}, every row", data_path, directory, "--max-rows", row_count)
        benchmark_evaluate(f"{size}, subsampled", data_path, directory)
        benchmark_predict(size, data_path, directory)


def main():
    with tempfile.TemporaryDirectory() as directory:
        run_benchmarks(Path(directory))


if __name__ == "__main__":
    main()
