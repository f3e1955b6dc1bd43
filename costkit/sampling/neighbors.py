"""Exact neighbour search for all samplers, by k-d tree or by brute force.

`query_indices` are the rows whose neighbours are requested, and `reference_indices` are the rows
that can be returned. All distances and radii are squared.
"""

import numpy as np

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.sampling.brute_force import search_brute_force
from costkit.sampling.distance import MetricSpace, Neighbors, add_tie_tolerance
from costkit.sampling.kd_tree import KDTreeSearch, is_kd_tree_faster


def find_nearest(
    space: MetricSpace, query_indices: Ints, reference_indices: Ints, k: int
) -> Neighbors:
    """Find the `k` reference rows nearest to each query row, excluding the query row itself."""
    if not np.isin(query_indices, reference_indices, kind="table").any():
        return _search(space, query_indices, reference_indices, k)

    # Omit one of k + 1 matches: the query row if it is among them, and otherwise the farthest.
    distances, indices = _search(space, query_indices, reference_indices, k + 1)
    keep_mask = indices != query_indices[:, None]
    keep_mask[keep_mask.all(axis=1), -1] = False
    return Neighbors(distances[keep_mask].reshape(-1, k), indices[keep_mask].reshape(-1, k))


def find_farthest(
    space: MetricSpace, query_indices: Ints, reference_indices: Ints, k: int
) -> Neighbors:
    """Find the `k` reference rows farthest from each query row."""
    reference_indices = space.drop_duplicates(reference_indices, max_copies=k)
    negated_distances, indices = search_brute_force(
        space, query_indices, reference_indices, k, distance_sign=-1
    )
    return Neighbors(np.abs(negated_distances), indices)


def has_neighbors_within(
    space: MetricSpace, query_indices: Ints, reference_indices: Ints, k: int, radii: Floats
) -> Bools:
    """Return whether at least `k` reference rows are within each query row's radius.

    The radius is inclusive, and a query row that is also a reference row counts itself. This is
    much faster than `find_nearest`, because the search for a row stops at its first `k` matches.
    """
    reference_indices = space.drop_duplicates(reference_indices, max_copies=k)
    radii = add_tie_tolerance(radii)

    if not is_kd_tree_faster(space, query_indices, reference_indices):
        neighbors = search_brute_force(space, query_indices, reference_indices, k, radii=radii)
        return neighbors.indices[:, -1] >= 0

    # An approximate query confirms most rows. Only the others need an exact one.
    tree = KDTreeSearch(space, reference_indices)
    has_neighbors = tree.query(query_indices, k, eps=4).distances[:, -1] < radii
    unconfirmed_mask = ~has_neighbors
    has_neighbors[unconfirmed_mask] = tree.has_neighbors_within(
        query_indices[unconfirmed_mask], k, radii[unconfirmed_mask]
    )
    return has_neighbors


def _search(space: MetricSpace, query_indices: Ints, reference_indices: Ints, k: int) -> Neighbors:
    """Find the `k` nearest reference rows, which may include the query row itself."""
    reference_indices = space.drop_duplicates(reference_indices, max_copies=k)
    if is_kd_tree_faster(space, query_indices, reference_indices):
        return KDTreeSearch(space, reference_indices).query(query_indices, k)
    return search_brute_force(space, query_indices, reference_indices, k)
