"""Neighbour search with a k-d tree, for data of low effective dimension. Distances are squared."""

import numpy as np
lazy from scipy.spatial import KDTree

from costkit.decision.arrays import Bools, Float, Floats, Ints
from costkit.sampling.distance import MetricSpace, Neighbors

# A tree is faster than brute force below the first effective dimension for any search, and below
# the second for a large one.
_MAX_DIMENSION_FOR_ANY_SEARCH = 6.5
_MAX_DIMENSION_FOR_LARGE_SEARCH = 10
_MAX_QUERIES_IN_SMALL_SEARCH = 500

# `KDTree.query` takes a single radius, so query rows with similar radii are grouped.
_RADIUS_GROUP_COUNT = 6


def is_kd_tree_faster(space: MetricSpace, query_indices: Ints, reference_indices: Ints) -> bool:
    """Return whether a k-d tree is expected to be faster than brute force for this search."""
    if not len(reference_indices):
        return False

    dimension = space.effective_dimension
    if dimension < _MAX_DIMENSION_FOR_ANY_SEARCH:
        return True
    return (
        dimension < _MAX_DIMENSION_FOR_LARGE_SEARCH
        and len(query_indices) > _MAX_QUERIES_IN_SMALL_SEARCH
        and len(reference_indices) > 2 ** (dimension + 6)
    )


class KDTreeSearch:
    """A k-d tree over the rows at `reference_indices` of a dense, purely numeric space."""

    def __init__(self, space: MetricSpace, reference_indices: Ints) -> None:
        self._space = space
        self.reference_indices = reference_indices
        points = space.numeric_values.take(reference_indices, axis=0)
        self._tree = KDTree(points, leafsize=40, balanced_tree=False)

    def get_indices_in_leaf_order(self) -> Ints:
        """Return `reference_indices` in an order that puts nearby points next to each other."""
        return self.reference_indices[self._tree.indices]

    def query(
        self, query_indices: Ints, k: int, eps: float = 0, radius: Float = np.inf
    ) -> Neighbors:
        """Find the `k` nearest reference rows within `radius` of each query row.

        With `eps` above 0, a match may be up to 1 + `eps` times as far away as the exact one.
        """
        distances, positions = self._tree.query(
            self._space.numeric_values.take(query_indices, axis=0),
            k,
            eps=eps,
            distance_upper_bound=np.sqrt(radius),
            workers=self._space.choose_thread_count(query_indices, self.reference_indices),
        )
        # KDTree reports a missing match as the position after the last point.
        indices = np.append(self.reference_indices, -1)[positions]
        return Neighbors(distances.reshape(-1, k) ** 2, indices.reshape(-1, k))

    def has_neighbors_within(self, query_indices: Ints, k: int, radii: Floats) -> Bools:
        """Return whether `k` reference rows are strictly within each query row's radius."""
        has_neighbors = np.zeros(len(query_indices), bool)
        for positions in np.array_split(np.argsort(radii), _RADIUS_GROUP_COUNT):
            positions.sort()
            group_radii = radii[positions]
            distances, _ = self.query(
                query_indices[positions], k, radius=group_radii.max(initial=0)
            )
            has_neighbors[positions] = distances[:, -1] < group_radii
        return has_neighbors
