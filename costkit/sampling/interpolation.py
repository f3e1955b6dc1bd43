"""The steps that all SMOTE variants share: allocating synthetic rows and interpolating them.

A parent is an input row from which synthetic rows are generated. Its neighbourhood is a row of
indices: the parent, followed by its k nearest neighbours in its class.
"""

import numpy as np
lazy from scipy import sparse

from costkit.decision.arrays import Floats, Ints
from costkit.frames import take_rows
from costkit.sampling import matrices
from costkit.sampling.data import SamplerData, Samples
from costkit.sampling.distance import MetricSpace
from costkit.sampling.matrices import Matrix
from costkit.sampling.neighbors import find_nearest


def allocate_counts(total: int, weights: np.ndarray, rng: np.random.Generator) -> Ints:
    """Split `total` into integers in proportion to `weights`, by systematic sampling.

    Each count differs from its exact proportion by less than 1, and equals it in expectation.
    """
    order = rng.permutation(len(weights))
    cumulative_weights = np.cumsum(weights[order], dtype=float)
    exact_boundaries = cumulative_weights / cumulative_weights[-1] * total
    boundaries = np.minimum(np.floor(exact_boundaries + rng.random()), total)

    counts = np.empty(len(weights), np.intp)
    counts[order] = np.diff(boundaries, prepend=0)
    return counts


def find_neighborhoods(space: MetricSpace, parent_indices: Ints, k: int) -> Ints:
    """Return each parent and its `k` nearest rows in `space`, with shape (n_parents, k + 1)."""
    all_indices = np.arange(space.numeric_values.shape[0])
    neighbor_indices = find_nearest(space, parent_indices, all_indices, k).indices
    return np.column_stack([parent_indices, neighbor_indices])


def interpolate_samples(
    data: SamplerData,
    neighborhoods: Ints,
    sample_counts: Ints,
    max_steps: float | Floats = 1.0,
    enemy_indices: Ints | None = None,
) -> Samples:
    """Generate rows at random points between each parent and its neighbours.

    A categorical column takes the mode of the parent's neighbourhood.

    Parameters
    ----------
    data : SamplerData
        The training set.
    neighborhoods : ndarray of shape (n_parents, k + 1)
        Row indices into `data`.
    sample_counts : ndarray of shape (n_parents,)
        The number of rows to generate from each parent.
    max_steps : float or ndarray of shape (n_parents,), default=1.0
        The largest step, as a fraction of the distance to the neighbour. A negative step
        extrapolates away from the neighbour.
    enemy_indices : ndarray of shape (n_parents, 1), optional
        An additional neighbour of another class. Steps towards it are halved.
    """
    parent_count, neighborhood_size = neighborhoods.shape
    parent_positions = np.repeat(np.arange(parent_count), sample_counts)
    sample_count = len(parent_positions)

    endpoints = neighborhoods
    if enemy_indices is not None:
        endpoints = np.column_stack([neighborhoods, enemy_indices])

    # Column 0 of `endpoints` is the parent, and column `neighborhood_size` is the enemy.
    endpoint_columns = data.rng.integers(1, endpoints.shape[1], sample_count)
    max_steps = np.broadcast_to(max_steps, parent_count)
    steps = data.rng.random(sample_count) * max_steps[parent_positions]
    steps[endpoint_columns == neighborhood_size] /= 2

    parent_indices = neighborhoods[:, 0][parent_positions]
    end_indices = endpoints[parent_positions, endpoint_columns]
    synthetic_rows = _interpolate_rows(
        data.X, parent_indices, end_indices, steps.astype(data.X.dtype)
    )

    if data.categorical_mask.any():
        modes = _compute_category_modes(data, neighborhoods)
        synthetic_rows = matrices.replace_columns(
            synthetic_rows, data.categorical_mask, modes.take(parent_positions, axis=0)
        )
    return Samples(parent_indices, synthetic_rows)


def _interpolate_rows(X: Matrix, start_indices: Ints, end_indices: Ints, steps: Floats) -> Matrix:
    """Compute start + step * (end - start). Where either value is missing, keep the start."""

    def compute_offsets(start_rows: Matrix, batch: slice) -> Matrix:
        offsets = take_rows(X, end_indices[batch])
        offsets -= start_rows
        matrices.scale_rows(offsets, steps[batch])
        return matrices.fill_missing_with_zero(offsets)

    points = take_rows(X, start_indices)
    if sparse.issparse(X):
        return points + compute_offsets(points, slice(None))

    for batch in matrices.iter_cache_sized_batches(len(points), X):
        points[batch] += compute_offsets(points[batch], batch)
    return points


def _compute_category_modes(data: SamplerData, neighborhoods: Ints) -> Floats:
    """Compute the mode of each categorical column in each neighbourhood.

    NaN counts as a category. The earliest member wins a tie, which is the parent if it is tied.
    """
    parent_count, neighborhood_size = neighborhoods.shape
    votes = matrices.to_dense(take_rows(data.X, neighborhoods.ravel())[:, data.categorical_mask])
    votes = votes.reshape(parent_count, neighborhood_size, -1)
    is_missing = np.isnan(votes)

    # The number of members of the neighbourhood that cast the same vote as each member.
    vote_counts = np.zeros(votes.shape, np.int32)
    for member in range(neighborhood_size):
        vote_counts += (votes == votes[:, [member]]) | (is_missing & is_missing[:, [member]])

    winning_members = vote_counts.argmax(axis=1, keepdims=True)
    return np.take_along_axis(votes, winning_members, axis=1)[:, 0]
