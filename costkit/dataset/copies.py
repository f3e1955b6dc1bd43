"""Detection of copied rows. Split across folds, copies make noise look predictable."""

import math
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree

from costkit.dataset.audit import hash_rows
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.seeds import create_row_rng

# A row pattern that covers a larger fraction of the rows also occurs in new data, so a model may
# learn it.
_MAX_PATTERN_FRACTION = 0.02
# A pattern with more repeats is a default, such as all zeros, unless the file was oversampled.
_MAX_ACCIDENTAL_REPEATS = 12
# A repeat is a copy if independent columns would produce its pattern fewer times than this.
_MAX_EXPECTED_COUNT = 0.01

# A near copy is this many times closer than the nearest row that is not a copy.
_MIN_DISTANCE_RATIO = 4.0
_PROBE_COUNT = 200
_NEIGHBOR_COUNT = 40
_LINKED_NEIGHBOR_COUNT = 6
_MAX_DISTANCE_COLUMNS = 12
# A numeric column with more distinct values than this is treated as continuous.
_MAX_DISCRETE_LEVELS = 20


class Copies(NamedTuple):
    """A group code per row, equal for copies, and whether one class was copied on purpose."""

    groups: Ints
    is_oversampled: bool


def find_copies(frame: pd.DataFrame, y: Ints) -> Copies:
    """Group the exact copies, but not rows that repeat by chance, as with yes/no columns."""
    row_count = len(y)
    row_indices = np.arange(row_count)
    codes_by_name = _factorize_columns(frame)
    column_codes = list(codes_by_name.values())

    # A pattern is a distinct combination of values.
    patterns, _ = pd.factorize(hash_rows(pd.DataFrame(codes_by_name)))
    repeat_counts = np.bincount(patterns)[patterns]
    if repeat_counts.max() == 1:
        return Copies(row_indices, is_oversampled=False)

    # Each pattern's probability if the columns were independent, counting its own rows once.
    pattern_probabilities = math.prod(
        (np.bincount(codes)[codes] - repeat_counts + 1) / row_count for codes in column_codes
    )
    is_repeated = repeat_counts > 1
    is_improbable = is_repeated & (pattern_probabilities * row_count < _MAX_EXPECTED_COUNT)

    is_oversampled = _has_one_copied_class(patterns, is_improbable, y) or any(
        _has_excess_repeats(patterns, column_codes, y == label, y == 0)
        for label in range(1, y.max() + 1)
    )
    if is_oversampled:
        max_repeats = max(_MAX_PATTERN_FRACTION * row_count, 5 * _MAX_ACCIDENTAL_REPEATS)
        is_copy = is_improbable | (is_repeated & (repeat_counts <= max_repeats))
    else:
        is_copy = is_improbable & (repeat_counts <= _MAX_ACCIDENTAL_REPEATS)

    groups = np.where(is_copy, row_count + patterns, row_indices)
    return Copies(groups, is_oversampled)


def find_copies_ignoring_one_column(frame: pd.DataFrame, is_positive: Bools) -> Ints | None:
    """Group the rows that differ in one column only, such as the name of the data extract.

    Return None unless ignoring some column makes at least a tenth of the positives duplicates.
    """
    # The row hash is a sum over columns, so one column is ignored by subtracting its term.
    column_hashes = {}
    for index, (name, column) in enumerate(frame[is_positive].items()):
        codes, _ = pd.factorize(column.values)
        column_hashes[name] = pd.util.hash_array(codes) * np.uint64(2 * index + 1)
    row_hashes = np.sum(list(column_hashes.values()), axis=0)

    distinct_counts = {
        name: len(pd.unique(row_hashes - hashes)) for name, hashes in column_hashes.items()
    }
    ignored_name = min(distinct_counts, key=distinct_counts.__getitem__)
    if len(column_hashes) < 2 or distinct_counts[ignored_name] > 0.9 * len(pd.unique(row_hashes)):
        return None

    groups, _ = pd.factorize(hash_rows(frame.drop(columns=ignored_name)))
    return groups


def find_near_copies(frame: pd.DataFrame, is_positive: Bools) -> Ints | None:
    """Group the rows whose continuous values are far closer to each other than to other rows.

    Return None unless at least a tenth of the probed positives have such neighbours.
    """
    X = _scale_robustly(select_continuous_columns(frame, _MAX_DISTANCE_COLUMNS))
    row_count, column_count = X.shape
    if column_count < 2 or row_count <= _NEIGHBOR_COUNT:
        return None

    probe_indices = create_row_rng(0).permutation(np.flatnonzero(is_positive))[:_PROBE_COUNT]
    distances = np.array([_compute_nearest_distances(X, probe) for probe in X[probe_indices]])

    # Compare each distance with the next larger one. Column 0 is the probe itself.
    inner_distances = distances[:, 1:-1]
    outer_distances = distances[:, 2:]
    is_gap = (outer_distances > _MIN_DISTANCE_RATIO * inner_distances) & (inner_distances > 0)
    if is_gap.any(axis=1).mean() < 0.1:
        return None

    radius = np.sqrt(np.median(inner_distances[is_gap]) * np.median(outer_distances[is_gap]))
    _, neighbors = KDTree(X).query(X, _LINKED_NEIGHBOR_COUNT, distance_upper_bound=radius)
    # `query` returns `row_count` in place of a neighbour beyond the radius.
    is_within_radius = neighbors < row_count
    row_indices, _ = np.nonzero(is_within_radius)
    return find_connected_components(row_count, row_indices, neighbors[is_within_radius])


def select_continuous_columns(frame: pd.DataFrame, max_columns: int) -> Floats:
    """Return the float columns with the most distinct values. Extreme values become NaN."""
    stride = len(frame) // 2000 + 1
    sample = frame[::stride].select_dtypes(float)
    sorted_values = np.sort(sample.to_numpy(float), axis=0)
    is_new_value = sorted_values[1:] > sorted_values[:-1]
    distinct_counts = pd.Series(1 + is_new_value.sum(axis=0), sample.columns)

    names = distinct_counts[distinct_counts > _MAX_DISCRETE_LEVELS].nlargest(max_columns).index
    X = frame[names].to_numpy(float)
    return np.where(np.abs(X) < 1e100, X, np.nan)


def find_connected_components(row_count: int, sources: Ints, destinations: Ints) -> Ints:
    """Return each row's component in the undirected graph with the given edges."""
    edge_values = np.ones(len(sources), bool)
    adjacency = coo_array((edge_values, (sources, destinations)), (row_count, row_count))
    _, components = connected_components(adjacency, directed=False)
    return pd.factorize(components)[0]


def _factorize_columns(frame: pd.DataFrame) -> dict[str, Ints]:
    """Return the codes of each column, except a few in which every value is unique.

    A timestamp or key that was added after the rows were copied would hide the copies.
    """
    codes_by_name = {
        name: pd.factorize(column.values, use_na_sentinel=False)[0]
        for name, column in frame.items()
    }
    unique_names = [name for name, codes in codes_by_name.items() if codes.max() == len(frame) - 1]
    max_ignored_count = max(1, len(codes_by_name) // 4)
    if len(unique_names) <= max_ignored_count < len(codes_by_name):
        for name in unique_names:
            del codes_by_name[name]
    return codes_by_name


def _scale_robustly(X: Floats) -> Floats:
    """Standardise each column and compress its tails with arcsinh.

    Ranks would also compress the tails, but would spread out a dense cluster of near copies.
    """
    low, median, high = pd.DataFrame(X).quantile([0.01, 0.5, 0.99]).to_numpy()
    spread = np.where(high - low > 1e-100, high - low, 1) / 5
    compressed = np.arcsinh((X - median) / spread)
    return np.nan_to_num(compressed).astype(np.float32)


def _compute_nearest_distances(X: Floats, probe: Floats) -> Floats:
    """Return the sorted distances from `probe` to its nearest rows of `X`."""
    differences = X - probe
    squared_distances = np.einsum("ij,ij->i", differences, differences)
    smallest = np.partition(squared_distances, _NEIGHBOR_COUNT)[:_NEIGHBOR_COUNT]
    return np.sqrt(np.sort(smallest))


def _has_one_copied_class(patterns: Ints, is_improbable: Bools, y: Ints) -> bool:
    """Return whether over half of one class's patterns are copied, and under 1/4 of another's."""
    _, first_indices = np.unique(patterns, return_index=True)
    pattern_labels = y[first_indices]
    copied_counts = np.bincount(pattern_labels, is_improbable[first_indices])
    copied_fractions = copied_counts / np.bincount(pattern_labels).clip(min=1)
    return bool(copied_fractions.max() > 0.5 and copied_fractions.min() < 0.25)


def _has_excess_repeats(
    patterns: Ints, column_codes: list[Ints], is_minority: Bools, is_majority: Bools
) -> bool:
    """Return whether minority rows repeat far more than majority rows, and than by chance."""
    repeat_counts = np.bincount(patterns[is_minority])
    if np.count_nonzero(repeat_counts == 1) > 0.5 * np.count_nonzero(repeat_counts):
        return False

    chance_rate = math.prod(_compute_collision_rate(codes[is_minority]) for codes in column_codes)
    minority_rate = _compute_collision_rate(patterns[is_minority])
    majority_rate = _compute_collision_rate(patterns[is_majority])
    return minority_rate > 2.5 * max(chance_rate, majority_rate)


def _compute_collision_rate(codes: Ints) -> float:
    """Return the probability that two different rows have the same code."""
    counts = np.bincount(codes).astype(float)
    pair_count = max(len(codes) * (len(codes) - 1), 1)
    return float(counts @ (counts - 1) / pair_count)
