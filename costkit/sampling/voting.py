"""Comparisons between a row's class and the classes of its nearest neighbours.

An enemy is a row of another class, as in the literature on instance selection. Of two rows at the
same distance, the one in the query row's class counts as the nearer. So no result depends on row
order, and a tie never counts against a row. All distances are squared.
"""

import numpy as np

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.sampling.distance import MetricSpace, add_tie_tolerance
from costkit.sampling.kd_tree import KDTreeSearch, is_kd_tree_faster
from costkit.sampling.matrices import iter_batches
from costkit.sampling.neighbors import find_nearest, has_neighbors_within

# Screening for borderline rows costs more than it saves in a smaller class.
_MIN_SCREENED_CLASS_SIZE = 2000
# The number of consecutive rows that screening searches for each other's neighbours.
_SCREENING_BATCH_SIZE = 500


def count_enemy_neighbors(
    space: MetricSpace, query_indices: Ints, class_mask: Bools, k: int
) -> Ints:
    """Count the rows outside `class_mask` among the `k` nearest neighbours of each query row."""
    class_distances = find_nearest(space, query_indices, np.flatnonzero(class_mask), k).distances
    enemy_distances = find_nearest(space, query_indices, np.flatnonzero(~class_mask), k).distances

    # The j-th nearest enemy is among the k nearest rows if it is nearer than the
    # (k + 1 - j)-th nearest row of the class.
    return (add_tie_tolerance(enemy_distances) < class_distances[:, ::-1]).sum(axis=1)


def has_unanimous_neighbors(space: MetricSpace, y: Ints, class_codes: list[int], k: int) -> Bools:
    """Return whether all `k` nearest neighbours of each row are of its class.

    The result is True for the rows of classes that are not in `class_codes`.
    """
    is_unanimous = np.ones(len(y), bool)
    # A lower bound on the distance from each row to its nearest enemy.
    margins = np.zeros(len(y))

    def compute_mean_row_index(class_code: int) -> float:
        return np.flatnonzero(y == class_code).mean()

    # Synthetic rows are at the end of a table, and screening them benefits most from `margins`.
    for class_code in sorted(class_codes, key=compute_mean_row_index):
        class_indices = np.flatnonzero(y == class_code)
        enemy_indices = np.flatnonzero(y != class_code)
        query_indices = _find_borderline_candidates(
            space, class_indices, enemy_indices, k, margins[enemy_indices]
        )

        nearest_enemies = find_nearest(space, query_indices, enemy_indices, 1)
        margins[query_indices] = nearest_enemies.distances[:, 0]
        # k + 1, because each query row counts itself.
        is_unanimous[query_indices] = has_neighbors_within(
            space, query_indices, class_indices, k + 1, margins[query_indices]
        )
    return is_unanimous


def is_neighbor_mode(space: MetricSpace, y: Ints, class_codes: list[int], k: int) -> Bools:
    """Return whether each row's class is the mode of its `k` nearest neighbours.

    The result is True for the rows of classes that are not in `class_codes`.
    """
    is_mode = np.ones(len(y), bool)
    majority_size = k // 2 + 1
    indices_by_class: list[Ints] = [np.flatnonzero(y == code) for code in range(y.max() + 1)]
    can_win_without_majority = len(indices_by_class) > 2 or k % 2 == 0

    for class_code in class_codes:
        class_indices = np.flatnonzero(y == class_code)
        radii = compute_majority_radii(space, class_indices, np.flatnonzero(y != class_code), k)
        # majority_size + 1, because each query row counts itself.
        is_mode[class_indices] = has_neighbors_within(
            space, class_indices, class_indices, majority_size + 1, radii
        )

        if can_win_without_majority:
            query_indices = class_indices[~is_mode[class_indices]]
            votes = _find_neighbor_classes(space, query_indices, class_code, indices_by_class, k)
            winning_codes = compute_vote_winners(votes, len(indices_by_class))
            is_mode[query_indices] = winning_codes == class_code
    return is_mode


def compute_majority_radii(
    space: MetricSpace, query_indices: Ints, enemy_indices: Ints, k: int
) -> Floats:
    """Compute each query row's distance to the first enemy that would deny it a majority.

    A row's class has a majority of its `k` nearest neighbours if and only if `k // 2 + 1` rows of
    that class are within this radius.
    """
    majority_size = k // 2 + 1
    return find_nearest(space, query_indices, enemy_indices, k - majority_size + 1).distances[:, -1]


def compute_vote_winners(votes: Ints, class_count: int) -> Ints:
    """Return the most frequent class code in each row of `votes`. The lowest code wins a tie."""
    vote_counts = (votes[:, :, None] == np.arange(class_count)).sum(axis=1)
    return vote_counts.argmax(axis=1)


def is_in_tomek_link(space: MetricSpace, y: Ints) -> Bools:
    """Return whether each row and an enemy are each other's unique nearest neighbour."""
    all_indices = np.arange(len(y))
    is_linked = np.zeros(len(y), bool)

    # Every link has an endpoint outside the largest class, so that class needs no search.
    classes_by_size = np.argsort(np.bincount(y), kind="stable")
    for class_code in classes_by_size[:-1]:
        class_indices = np.flatnonzero(y == class_code)
        enemy_indices = np.flatnonzero(y != class_code)
        query_indices = _find_borderline_candidates(space, class_indices, enemy_indices, 1)

        enemies = find_nearest(space, query_indices, enemy_indices, 2)
        partner_indices = enemies.indices[:, 0]
        link_distances = enemies.distances[:, 0]

        # `links` holds positions in `query_indices`. First, the nearest enemy must be unique.
        links = np.flatnonzero(add_tie_tolerance(link_distances) < enemies.distances[:, 1])

        # No row of the class but the query row itself may be as near to it as its partner.
        has_other_neighbor = has_neighbors_within(
            space, query_indices[links], class_indices, 2, link_distances[links]
        )
        links = links[~has_other_neighbor]

        # No row but the two endpoints may be as near to the partner.
        has_other_neighbor = has_neighbors_within(
            space, partner_indices[links], all_indices, 3, link_distances[links]
        )
        links = links[~has_other_neighbor]

        is_linked[query_indices[links]] = True
        is_linked[partner_indices[links]] = True
    return is_linked


def _find_neighbor_classes(
    space: MetricSpace, query_indices: Ints, query_class: int, indices_by_class: list[Ints], k: int
) -> Ints:
    """Return the class codes of the `k` nearest neighbours of query rows of `query_class`."""
    distances_by_class = []
    for class_code, class_indices in enumerate(indices_by_class):
        distances = find_nearest(space, query_indices, class_indices, k).distances
        if class_code != query_class:
            distances = add_tie_tolerance(distances)
        distances_by_class.append(distances)

    # Each class contributes k consecutive columns.
    nearest_columns = np.argsort(np.hstack(distances_by_class), axis=1, kind="stable")[:, :k]
    return nearest_columns // k


def _find_borderline_candidates(
    space: MetricSpace,
    class_indices: Ints,
    enemy_indices: Ints,
    k: int,
    enemy_margins: Floats | float = 0,
) -> Ints:
    """Return `class_indices`, in any order, without rows that a cheap search proves to be safe.

    A row is safe if `k` rows of its class are at least as near as its nearest enemy.
    `enemy_margins` is a lower bound on the distance from each enemy to every row of the class.
    """
    if len(class_indices) < max(_MIN_SCREENED_CLASS_SIZE, len(enemy_indices) / 4):
        return class_indices
    if is_kd_tree_faster(space, class_indices, class_indices):
        return _screen_with_kd_trees(space, class_indices, enemy_indices, k)
    return _screen_with_margins(space, class_indices, enemy_indices, k, enemy_margins)


def _screen_with_kd_trees(
    space: MetricSpace, class_indices: Ints, enemy_indices: Ints, k: int
) -> Ints:
    """Return the rows that have an enemy within their approximate k-th neighbour in the class."""
    class_tree = KDTreeSearch(space, space.drop_duplicates(class_indices, max_copies=k + 1))
    if len(class_tree.reference_indices) == len(class_indices):
        # Querying nearby points consecutively improves cache locality.
        class_indices = class_tree.get_indices_in_leaf_order()
    radii = add_tie_tolerance(class_tree.query(class_indices, k + 1, eps=2).distances[:, -1])

    enemy_tree = KDTreeSearch(space, space.drop_duplicates(enemy_indices, max_copies=1))
    return class_indices[enemy_tree.has_neighbors_within(class_indices, 1, radii)]


def _screen_with_margins(
    space: MetricSpace,
    class_indices: Ints,
    enemy_indices: Ints,
    k: int,
    enemy_margins: Floats | float,
) -> Ints:
    """Return the rows without `k` neighbours in their batch that are as near as any enemy.

    Consecutive synthetic rows share a parent, so a batch usually holds their neighbours.
    """
    max_radius = np.quantile(enemy_margins, 0.05, method="lower")
    if not max_radius > 0:
        return class_indices

    # Only the enemies with a margin below `max_radius` can be nearer than that.
    near_enemy_indices = enemy_indices[enemy_margins < max_radius]
    enemy_distances = find_nearest(space, class_indices, near_enemy_indices, 1).distances[:, 0]
    radii = enemy_distances.clip(max=max_radius)

    is_safe = np.zeros(len(class_indices), bool)
    for batch in iter_batches(len(class_indices), _SCREENING_BATCH_SIZE):
        batch_indices = class_indices[batch]
        is_safe[batch] = has_neighbors_within(
            space, batch_indices, batch_indices, k + 1, radii[batch]
        )
    return class_indices[~is_safe]
