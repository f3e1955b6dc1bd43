"""Time each sampler against imbalanced-learn's, the peer, and print a Markdown table.

    python benchmarks/samplers.py [--only NAME]... [--threads N]

Both get the same standard normal columns. 3% of the rows are positive, and their mean is at a
Euclidean distance of 2 from that of the negative rows.
"""

import argparse
import warnings
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from imblearn import combine, over_sampling, under_sampling
from threadpoolctl import threadpool_limits

from costkit.sampling import SAMPLERS

from timing import TABLE_HEADER, measure_call, report_speed_up

# (row count, column count)
type Shape = tuple[int, int]

PREVALENCE = 0.03
MIN_LARGE_ROW_COUNT = 50_000

# The faster the peer's time grows with the row count, the smaller the shapes.
LINEAR_SHAPES = [(1_000, 5), (200_000, 5), (200_000, 10), (50_000, 30), (20_000, 200)]
MINORITY_SEARCH_SHAPES = [(1_000, 5), (200_000, 5), (50_000, 30), (20_000, 200)]
ALL_PAIRS_SHAPES = [(1_000, 5), (200_000, 5), (50_000, 10), (50_000, 30), (50_000, 200)]
MEDIUM_SHAPES = [(1_000, 5), (50_000, 5), (10_000, 30), (5_000, 200)]
SMALL_SHAPES = [(1_000, 5), (5_000, 30), (2_000, 200)]

SHAPES_BY_NEIGHBOR_SAMPLER = {
    "smote": LINEAR_SHAPES,
    "smote-nc": MEDIUM_SHAPES,
    "smote-n": MEDIUM_SHAPES,
    "borderline-smote": MINORITY_SEARCH_SHAPES,
    "borderline-smote-2": MINORITY_SEARCH_SHAPES,
    "adasyn": MINORITY_SEARCH_SHAPES,
    "near-miss": MINORITY_SEARCH_SHAPES,
    "near-miss-2": [(1_000, 5), (10_000, 30), (5_000, 200)],
    "near-miss-3": MINORITY_SEARCH_SHAPES,
    "tomek": ALL_PAIRS_SHAPES,
    "enn": ALL_PAIRS_SHAPES,
    "smote-enn": ALL_PAIRS_SHAPES,
    "smote-tomek": ALL_PAIRS_SHAPES,
    "repeated-enn": MEDIUM_SHAPES,
    "all-knn": MEDIUM_SHAPES,
    "one-sided-selection": MEDIUM_SHAPES,
    "neighbourhood-cleaning": MEDIUM_SHAPES,
    "condensed-nn": [(1_000, 5), (2_000, 30), (1_000, 200)],
}
SHAPES_BY_SAMPLER = SHAPES_BY_NEIGHBOR_SAMPLER | {
    "oversample": LINEAR_SHAPES,
    "undersample": LINEAR_SHAPES,
    "svm-smote": SMALL_SHAPES,
    "kmeans-smote": MEDIUM_SHAPES,
    "cluster-centroids": SMALL_SHAPES,
    "instance-hardness": [(1_000, 5), (2_000, 30)],
}

# The peer fails on these tables without these parameters. Both samplers get them.
REQUIRED_PARAMETERS: dict[str, dict[str, Any]] = {
    "smote-nc": {"categorical_features": [0, 1]},
    "kmeans-smote": {"cluster_balance_threshold": 0.02, "density_exponent": 2},
}
CATEGORICAL_COLUMNS = {"smote-nc": slice(2), "smote-n": slice(None)}


def make_benchmark_data(row_count: int, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the X and y that the module docstring describes."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(row_count) < PREVALENCE * row_count).astype(int)
    shift_per_column = 2 / np.sqrt(column_count)
    X = rng.normal(size=(row_count, column_count)) + shift_per_column * y[:, None]
    return X, y


def build_peer_sampler(sampler: Any) -> Any:
    """Return imbalanced-learn's sampler of the same name, with the same non-default parameters."""
    class_name = type(sampler).__name__
    peer_modules = (over_sampling, under_sampling, combine)
    peer_module = next(module for module in peer_modules if hasattr(module, class_name))

    defaults = type(sampler)().get_params()
    overrides = {
        name: value for name, value in sampler.get_params().items() if value != defaults[name]
    }
    return getattr(peer_module, class_name)(**overrides)


def benchmark_sampler(name: str, X: np.ndarray, y: np.ndarray) -> float:
    """Time one sampler and its peer, print their table row, and return the speed-up."""
    sampler = SAMPLERS[name](0).set_params(**REQUIRED_PARAMETERS.get(name, {}))
    peer = build_peer_sampler(sampler)
    measurement = measure_call(partial(sampler.fit_resample, X, y))
    peer_measurement = measure_call(partial(peer.fit_resample, X, y))
    return report_speed_up(name, X.shape, measurement, peer_measurement)


def benchmark_on_shape(name: str, shape: Shape) -> float:
    """Return one sampler's speed-up on a generated table."""
    X, y = make_benchmark_data(*shape)
    if name in CATEGORICAL_COLUMNS:
        columns = CATEGORICAL_COLUMNS[name]
        X[:, columns] = np.digitize(X[:, columns], [-1, 0, 1])
    return benchmark_sampler(name, X, y)


def print_summary(speed_ups: dict[tuple[str, Shape], float]) -> None:
    """Print the geometric mean and the minimum of the speed-ups in each group of samplers."""
    groups = {"all": list(speed_ups.values())}
    groups["neighbour-based"] = [
        speed_up for (name, _), speed_up in speed_ups.items() if name in SHAPES_BY_NEIGHBOR_SAMPLER
    ]
    for cleaner_name in ("tomek", "enn", "smote-enn", "smote-tomek"):
        groups[f"{cleaner_name}, from {MIN_LARGE_ROW_COUNT:,} rows"] = [
            speed_up
            for (name, (row_count, _)), speed_up in speed_ups.items()
            if name == cleaner_name and row_count >= MIN_LARGE_ROW_COUNT
        ]

    print("\n| samplers | geometric mean | lowest |\n| --- | ---: | ---: |")
    for group_name, values in groups.items():
        if values:
            print(f"| {group_name} | {geometric_mean(values):.1f}× | {min(values):.1f}× |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", action="append", choices=list(SHAPES_BY_SAMPLER), metavar="NAME")
    parser.add_argument("--threads", type=int, help="for both libraries; by default, all cores")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    threadpool_limits(arguments.threads)
    warnings.simplefilter("ignore")

    print(TABLE_HEADER.format("sampler"))
    speed_ups = {}
    for name in arguments.only or SHAPES_BY_SAMPLER:
        for shape in SHAPES_BY_SAMPLER[name]:
            speed_ups[name, shape] = benchmark_on_shape(name, shape)
    print_summary(speed_ups)


if __name__ == "__main__":
    main()
