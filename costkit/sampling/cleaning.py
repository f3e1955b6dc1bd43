"""Samplers that remove rows whose nearest neighbours are of another class."""

from collections.abc import Iterable
from itertools import repeat
from typing import Literal

import numpy as np

from costkit.decision.arrays import Bools, Ints
from costkit.sampling.base import BaseCleaningSampler
from costkit.sampling.data import SamplerData
from costkit.sampling.neighbors import find_nearest
from costkit.sampling.voting import (
    compute_vote_winners,
    has_unanimous_neighbors,
    is_in_tomek_link,
    is_neighbor_mode,
)


class TomekLinks(BaseCleaningSampler):
    """Removes rows that are mutual nearest neighbours of different classes (Tomek 1976).

    Parameters
    ----------
    sampling_strategy, n_jobs

    Examples
    --------
    >>> from costkit.sampling import TomekLinks
    >>> TomekLinks().fit_resample([[1], [2], [8], [9]], [0, 0, 0, 1])
    ([[1], [2], [9]], [0, 0, 1])
    """

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        is_linked = is_in_tomek_link(data.space, data.y)
        is_removable = np.isin(data.y, class_codes)
        return ~(is_linked & is_removable)


class EditedNearestNeighbours(BaseCleaningSampler):
    """Keeps a row if its nearest neighbours are of its class (Wilson 1972).

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of nearest neighbours that are compared with each row.
    kind_sel : {"all", "mode"}, default="all"
        Whether all neighbours must be of the row's class, or that class need only be their mode.
    sampling_strategy, n_jobs

    Examples
    --------
    >>> from costkit.sampling import EditedNearestNeighbours
    >>> X, y = [[1], [2], [3], [4], [21], [20], [22]], [0, 0, 0, 0, 0, 1, 1]
    >>> EditedNearestNeighbours().fit_resample(X, y)
    ([[1], [2], [3], [4], [20], [22]], [0, 0, 0, 0, 1, 1])
    """

    n_neighbors: int = 3
    kind_sel: Literal["all", "mode"] = "all"

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        return _apply_editing_rule(data, class_codes, self.n_neighbors, self.kind_sel)

    def _edit_repeatedly(
        self,
        data: SamplerData,
        class_codes: list[int],
        neighbor_counts: Iterable[int],
        *,
        allow_minority: bool,
    ) -> Bools:
        """Edit the remaining rows once for each of `neighbor_counts`, and return the keep mask.

        Stop at a round that would repeat one that removed nothing. Unless `allow_minority`, also
        stop once a cleaned class is smaller than the minority class was at the start.
        """
        keep_mask = np.ones(len(data.y), bool)
        minority_size = data.class_sizes[data.minority_class]
        non_minority_codes = [code for code in class_codes if code != data.minority_class]
        converged_k = None

        for k in neighbor_counts:
            if k == converged_k:
                break

            remaining = data.select_rows(np.flatnonzero(keep_mask))
            round_mask = _apply_editing_rule(remaining, class_codes, k, self.kind_sel)
            round_mask = remaining.restore_emptied_classes(round_mask)
            keep_mask[keep_mask] = round_mask
            converged_k = k if round_mask.all() else None

            class_sizes = np.bincount(data.y[keep_mask], minlength=len(data.classes))
            if not allow_minority and (class_sizes[non_minority_codes] < minority_size).any():
                break
        return keep_mask


class RepeatedEditedNearestNeighbours(EditedNearestNeighbours):
    """Repeats editing until it converges or a class is smaller than the minority (Tomek 1976).

    Parameters
    ----------
    max_iter : int, default=100
        The maximum number of editing rounds.
    n_neighbors, kind_sel, sampling_strategy, n_jobs

    Examples
    --------
    >>> from costkit.sampling import RepeatedEditedNearestNeighbours
    >>> X, y = [[0], [1], [17], [19], [20]], [0, 0, 0, 0, 1]
    >>> RepeatedEditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)  # removes 19, then 17
    ([[0], [1], [20]], [0, 0, 1])
    """

    max_iter: int = 100

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        neighbor_counts = repeat(self.n_neighbors, self.max_iter)
        return self._edit_repeatedly(data, class_codes, neighbor_counts, allow_minority=False)


class AllKNN(EditedNearestNeighbours):
    """Edits with 1 neighbour, then 2, and so on up to `n_neighbors` (Tomek 1976).

    Parameters
    ----------
    allow_minority : bool, default=False
        Whether to continue after a class has become smaller than the minority class.
    n_neighbors, kind_sel, sampling_strategy, n_jobs

    Examples
    --------
    >>> from costkit.sampling import AllKNN
    >>> AllKNN(n_neighbors=2).fit_resample([[0], [1], [2], [17], [19], [20]], [0, 0, 0, 0, 0, 1])
    ([[0], [1], [2], [20]], [0, 0, 0, 1])
    """

    allow_minority: bool = False

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        neighbor_counts = range(1, self.n_neighbors + 1)
        return self._edit_repeatedly(
            data, class_codes, neighbor_counts, allow_minority=self.allow_minority
        )


class NeighbourhoodCleaningRule(BaseCleaningSampler):
    """Edits by mode, and removes the neighbours of misclassified minority rows (Laurikkala 2001).

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of nearest neighbours that vote on each row.
    edited_nearest_neighbours : EditedNearestNeighbours, optional
        The sampler for the first step. By default, it edits by the mode of `n_neighbors`.
    threshold_cleaning : float, default=0.5
        The second step cleans only classes larger than this multiple of the minority class size.
    sampling_strategy, n_jobs

    Examples
    --------
    >>> from costkit.sampling import NeighbourhoodCleaningRule
    >>> X, y = [[0], [1], [2], [18], [19], [21], [20]], [0, 0, 0, 0, 0, 0, 1]
    >>> NeighbourhoodCleaningRule().fit_resample(X, y)
    ([[0], [1], [2], [20]], [0, 0, 0, 1])
    """

    n_neighbors: int = 3
    edited_nearest_neighbours: EditedNearestNeighbours | None = None
    threshold_cleaning: float = 0.5

    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        if self.edited_nearest_neighbours is None:
            keep_mask = _apply_editing_rule(data, class_codes, self.n_neighbors, "mode")
        else:
            edited = self.edited_nearest_neighbours._resample(data)
            keep_mask = np.isin(np.arange(len(data.y)), edited.source_indices)

        size_threshold = int(data.class_sizes[data.minority_class]) * self.threshold_cleaning
        large_codes = [code for code in class_codes if data.class_sizes[code] > size_threshold]

        neighbor_indices = self._find_neighbors_of_misclassified_minority(data)
        is_removable = np.isin(data.y[neighbor_indices], large_codes)
        keep_mask[neighbor_indices[is_removable]] = False
        return keep_mask

    def _find_neighbors_of_misclassified_minority(self, data: SamplerData) -> Ints:
        """Return the neighbours of every minority row that a k-NN classifier misclassifies."""
        minority_indices = data.find_class_indices(data.minority_class)
        all_indices = np.arange(len(data.y))
        k = min(self.n_neighbors, len(data.y) - 1)
        neighbor_indices = find_nearest(data.space, minority_indices, all_indices, k).indices

        # A row is one of its own k voters, as in a classifier that is fitted to all rows.
        voter_indices = np.column_stack([minority_indices, neighbor_indices[:, :-1]])
        predictions = compute_vote_winners(data.y[voter_indices], len(data.classes))
        return neighbor_indices[predictions != data.minority_class].ravel()


def _apply_editing_rule(data: SamplerData, class_codes: list[int], k: int, kind_sel: str) -> Bools:
    """Return the mask of the rows that one round of editing with `k` neighbours keeps."""
    k = min(k, len(data.y) - 1)
    if kind_sel == "all":
        return has_unanimous_neighbors(data.space, data.y, class_codes, k)
    return is_neighbor_mode(data.space, data.y, class_codes, k)
