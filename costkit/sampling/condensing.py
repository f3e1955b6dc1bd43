"""Samplers that keep only the rows that a k-NN classifier needs. Hart calls those the store."""

import numpy as np

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.sampling.base import BaseCleaningSampler
from costkit.sampling.cleaning import TomekLinks
from costkit.sampling.data import SamplerData
from costkit.sampling.distance import MetricSpace, add_tie_tolerance
from costkit.sampling.matrices import iter_batches
from costkit.sampling.neighbors import find_nearest, has_neighbors_within
from costkit.sampling.random_state import RandomStateLike
from costkit.sampling.voting import compute_majority_radii

# The number of candidate rows whose pairwise distances are computed at once.
_BATCH_SIZE = 256


class CondensedNearestNeighbour(BaseCleaningSampler):
    """Visits rows in random order, and stores each that the stored rows misclassify (Hart 1968).

    Parameters
    ----------
    n_neighbors : int, default=1
        The number of stored rows that vote on each row.
    n_seeds_S : int, default=1
        The number of random rows of a class in the initial store, which also holds all rows of
        the other classes.
    sampling_strategy, random_state, n_jobs

    Examples
    --------
    >>> from costkit.sampling import CondensedNearestNeighbour
    >>> CondensedNearestNeighbour().fit_resample([[1]] * 5 + [[9]] * 5 + [[5]], [0] * 10 + [1])
    ([[1], [9], [5]], [0, 0, 1])
    """

    n_neighbors: int | None = None
    n_seeds_S: int = 1
    random_state: RandomStateLike = None

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        keep_mask = ~np.isin(data.y, class_codes)
        k = self.n_neighbors or 1
        majority_size = k // 2 + 1

        for class_code in class_codes:
            shuffled_indices = data.rng.permutation(data.find_class_indices(class_code))
            seed_indices, candidate_indices = np.split(shuffled_indices, [self.n_seeds_S])

            enemy_indices = np.flatnonzero(data.y != class_code)
            radii = compute_majority_radii(data.space, candidate_indices, enemy_indices, k)
            store_indices = self._grow_store(
                data.space, seed_indices, candidate_indices, radii, majority_size
            )
            keep_mask[store_indices] = True
        return keep_mask

    def _grow_store(
        self,
        space: MetricSpace,
        store_indices: Ints,
        candidate_indices: Ints,
        radii: Floats,
        majority_size: int,
    ) -> Ints:
        """Return `store_indices`, followed by the candidates that the store misclassifies.

        A candidate is classified correctly if `majority_size` stored rows are within its radius.
        One pass is enough: only rows of its class are added, so a correct result stays correct.
        """
        for batch in iter_batches(len(candidate_indices), _BATCH_SIZE):
            batch_radii = add_tie_tolerance(radii[batch])
            misclassified_indices = _find_misclassified_sequentially(
                space, store_indices, candidate_indices[batch], batch_radii, majority_size
            )
            store_indices = np.append(store_indices, misclassified_indices)
        return store_indices


def _find_misclassified_sequentially(
    space: MetricSpace,
    store_indices: Ints,
    candidate_indices: Ints,
    radii: Floats,
    majority_size: int,
) -> Ints:
    """Return the misclassified candidates. Each of them counts as stored for the later ones."""
    store_neighbors = find_nearest(space, candidate_indices, store_indices, majority_size)
    vote_counts = (store_neighbors.distances < radii[:, None]).sum(axis=1)

    lacks_majority = vote_counts < majority_size
    candidate_indices = candidate_indices[lacks_majority]
    radii = radii[lacks_majority]
    vote_counts = vote_counts[lacks_majority]

    # `votes_for[i, j]` is whether candidate i is within the radius of candidate j.
    candidate_count = len(candidate_indices)
    pairwise_distances = space.compute_paired_distances(
        np.repeat(candidate_indices, candidate_count), np.tile(candidate_indices, candidate_count)
    )
    votes_for = pairwise_distances.reshape(candidate_count, candidate_count) < radii

    is_misclassified = np.zeros(candidate_count, bool)
    for position in range(candidate_count):
        if vote_counts[position] < majority_size:
            is_misclassified[position] = True
            vote_counts += votes_for[position]
    return candidate_indices[is_misclassified]


class OneSidedSelection(CondensedNearestNeighbour):
    """Stores the rows that the seeds misclassify, then removes Tomek links (Kubat and Matwin 1997).

    Parameters
    ----------
    n_neighbors, n_seeds_S, sampling_strategy, random_state, n_jobs

    Examples
    --------
    >>> from costkit.sampling import OneSidedSelection
    >>> OneSidedSelection(random_state=0).fit_resample([[1]] * 9 + [[8], [9]], [0] * 10 + [1])
    ([[1], [9]], [0, 1])
    """

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        keep_mask = super()._compute_keep_mask(data, class_codes)
        condensed = data.select_rows(np.flatnonzero(keep_mask))
        tomek_keep_mask = TomekLinks()._compute_keep_mask(condensed, class_codes)
        keep_mask[keep_mask] = condensed.restore_emptied_classes(tomek_keep_mask)
        return keep_mask

    def _grow_store(
        self,
        space: MetricSpace,
        store_indices: Ints,
        candidate_indices: Ints,
        radii: Floats,
        majority_size: int,
    ) -> Ints:
        """Classify all candidates with the initial store, and append the misclassified ones."""
        is_correct = has_neighbors_within(
            space, candidate_indices, store_indices, majority_size, radii
        )
        return np.append(store_indices, candidate_indices[~is_correct])
