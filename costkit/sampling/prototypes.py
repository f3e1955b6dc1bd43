"""Undersamplers that reduce a class to prototypes: its top-ranked rows or its cluster centroids."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
lazy from scipy import sparse
lazy from sklearn.cluster import KMeans
lazy from sklearn.ensemble import RandomForestClassifier
lazy from sklearn.model_selection import cross_val_predict

from costkit.dataset.splitters import StratifiedSplitter
from costkit.decision.arrays import Floats, Ints
from costkit.errors import InputError
from costkit.frames import take_rows
from costkit.parallel import limit_threads, resolve_thread_count
from costkit.sampling import matrices
from costkit.sampling.base import BaseUnderSampler
from costkit.sampling.data import SamplerData, Samples, concatenate_samples
from costkit.sampling.distance import MetricSpace
from costkit.sampling.matrices import Matrix
from costkit.sampling.neighbors import find_farthest, find_nearest
from costkit.sampling.random_state import RandomStateLike, make_seeded_clone

_DEFAULT_FOLD_COUNT = 5


class NearMiss(BaseUnderSampler):
    """Keeps rows by their mean distance to rows of the minority class (Zhang and Mani 2003).

    Parameters
    ----------
    version : {1, 2, 3}, default=1
        1 keeps the rows closest to their nearest minority rows, and 2 those closest to their
        farthest minority rows. 3 keeps, from a shortlist, those farthest from their nearest.
    n_neighbors : int, default=3
        The number of minority rows over which the distance is averaged.
    n_neighbors_ver3 : int, default=3
        The number of nearest neighbours that each minority row adds to the shortlist.
    sampling_strategy, n_jobs

    Examples
    --------
    >>> from costkit.sampling import NearMiss
    >>> NearMiss().fit_resample([[1], [2], [3], [4], [8], [9]], [0, 0, 0, 0, 1, 1])
    ([[3], [4], [8], [9]], [0, 0, 1, 1])
    """

    version: Literal[1, 2, 3] = 1
    n_neighbors: int = 3
    n_neighbors_ver3: int = 3
    n_jobs: int | None = None

    def _resample(self, data: SamplerData) -> Samples:
        indices_by_class: dict[int, Ints] = {}
        for class_code, target_size in self._resolve_strategy(data).items():
            candidate_indices = self._find_candidates(data, class_code, target_size)
            ranked_indices = self._rank_candidates(data, candidate_indices)
            indices_by_class[class_code] = ranked_indices[:target_size]
        return data.build_undersample(indices_by_class)

    def _find_candidates(self, data: SamplerData, class_code: int, target_size: int) -> Ints:
        """Return all rows of the class or, for version 3, their shortlist."""
        class_indices = data.find_class_indices(class_code)
        if self.version != 3 or class_code == data.minority_class:
            return class_indices

        minority_indices = data.find_class_indices(data.minority_class)
        neighbors = find_nearest(data.space, minority_indices, class_indices, self.n_neighbors_ver3)
        shortlist_indices = np.unique(neighbors.indices[neighbors.indices >= 0])

        if len(shortlist_indices) < target_size:
            data.notes.append(
                f"NearMiss-3 shortlisted only {len(shortlist_indices)} rows of "
                f"{data.format_class(class_code)}, not the {target_size} requested. "
                "Increase n_neighbors_ver3 to keep more."
            )
        return shortlist_indices

    def _rank_candidates(self, data: SamplerData, candidate_indices: Ints) -> Ints:
        """Return `candidate_indices`, with the rows that `version` prefers first."""
        minority_indices = data.find_class_indices(data.minority_class)
        k = min(self.n_neighbors, len(minority_indices))
        search = find_farthest if self.version == 2 else find_nearest
        squared_distances = search(data.space, candidate_indices, minority_indices, k).distances

        total_distances = np.sqrt(squared_distances).sum(axis=1)
        sort_keys = -total_distances if self.version == 3 else total_distances
        return candidate_indices[np.argsort(sort_keys, kind="stable")]


class InstanceHardnessThreshold(BaseUnderSampler):
    """Keeps the rows with the highest out-of-fold probability of their class (Smith et al. 2014).

    Parameters
    ----------
    estimator : classifier with `predict_proba`, default=RandomForestClassifier()
        The model that estimates the probabilities.
    cv : int or splitter, default=5
        The folds. If neither `cv` nor `estimator` is set, one forest's out-of-bag probabilities
        are used.
    sampling_strategy, random_state, n_jobs

    Examples
    --------
    >>> from costkit.sampling import InstanceHardnessThreshold
    >>> X, y = [[1], [2], [3], [8], [7], [8], [9]], [0, 0, 0, 0, 1, 1, 1]
    >>> InstanceHardnessThreshold(random_state=0).fit_resample(X, y)
    ([[1], [2], [3], [7], [8], [9]], [0, 0, 0, 1, 1, 1])
    """

    estimator: Any = None
    cv: Any = None
    random_state: RandomStateLike = None
    n_jobs: int | None = None

    def _check_params(self) -> None:
        is_fold_count = isinstance(self.cv, Integral) and int(self.cv) >= 2
        is_splitter = hasattr(self.cv, "get_n_splits")
        if not (self.cv is None or is_fold_count or is_splitter):
            raise InputError(
                f"cv={self.cv!r} is not a number of folds. Give 2 or more, or a splitter."
            )
        super()._check_params()

    def _resample(self, data: SamplerData) -> Samples:
        target_sizes = self._resolve_strategy(data)

        # Class codes can have gaps, but the columns of `predict_proba` do not.
        _, y = np.unique(data.y, return_inverse=True)
        true_class_probabilities = self._predict_out_of_fold(data, y)[np.arange(len(y)), y]

        # Many rows tie at probability 1, so shuffle to break ties independently of row order.
        shuffled_indices = data.rng.permutation(len(y))
        order = np.argsort(-true_class_probabilities[shuffled_indices], kind="stable")
        ranked_indices = shuffled_indices[order]
        ranked_classes = data.y[ranked_indices]

        indices_by_class: dict[int, Ints] = {}
        for class_code, target_size in target_sizes.items():
            class_indices = ranked_indices[ranked_classes == class_code]
            indices_by_class[class_code] = class_indices[:target_size]
        return data.build_undersample(indices_by_class)

    def _predict_out_of_fold(self, data: SamplerData, y: Ints) -> Floats:
        """Predict each row's class probabilities with models that were not fitted to it."""
        X = data.space.to_euclidean()
        estimator = self.estimator
        if estimator is None:
            estimator = RandomForestClassifier(n_jobs=self.n_jobs)
        model = make_seeded_clone(estimator, data.rng)

        if self.estimator is None and self.cv is None:
            model.set_params(oob_score=True)
            return model.fit(X, y).oob_decision_function_

        folds = self._build_folds(X, y, data.rng)
        return cross_val_predict(model, X, y, cv=folds, method="predict_proba", n_jobs=self.n_jobs)

    def _build_folds(self, X: Matrix, y: Ints, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
        """Return the train indices and the test indices of each fold."""
        if hasattr(self.cv, "split"):
            splits = list(self.cv.split(X, y))
        else:
            fold_count = min(self.cv or _DEFAULT_FOLD_COUNT, len(y))
            splits = StratifiedSplitter.for_independent_rows(len(y)).split(y, fold_count, rng)

        # Every training set must contain every class, including those with a single row.
        singleton_indices = np.flatnonzero(np.bincount(y)[y] == 1)
        return [
            (np.union1d(train_indices, singleton_indices), test_indices)
            for train_indices, test_indices, *_ in splits
        ]


class ClusterCentroids(BaseUnderSampler):
    """Replaces a class with its k-means centroids, using the target size as the cluster count.

    Parameters
    ----------
    estimator : clusterer with `n_clusters`, optional
        By default KMeans, initialised with random rows and run for at most 20 iterations.
    voting : {"auto", "hard", "soft"}, default="auto"
        "soft" returns each cluster's mean, and "hard" the row nearest to that mean. Categories
        always come from that row. "auto" is "hard" for a sparse matrix, and otherwise "soft".
    sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import ClusterCentroids
    >>> ClusterCentroids().fit_resample([[1], [2], [6], [20]], [0, 0, 0, 1])
    ([[20], [3]], [1, 0])
    """

    estimator: Any = None
    voting: Literal["auto", "hard", "soft"] = "auto"
    random_state: RandomStateLike = None

    def _resample(self, data: SamplerData) -> Samples:
        target_sizes = self._resolve_strategy(data)
        reduced_codes = [
            code for code, size in target_sizes.items() if size < data.class_sizes[code]
        ]
        unchanged_indices = np.flatnonzero(np.isin(data.y, reduced_codes, invert=True))

        parts = [Samples(unchanged_indices)]
        for class_code in reduced_codes:
            if target_sizes[class_code]:
                parts.append(self._compute_centroids(data, class_code, target_sizes[class_code]))
        samples = concatenate_samples(parts)

        if self.voting == "hard" or (self.voting == "auto" and sparse.issparse(data.X)):
            return Samples(np.sort(samples.source_indices))
        return samples

    def _compute_centroids(self, data: SamplerData, class_code: int, cluster_count: int) -> Samples:
        """Return the centroids of a class. The source of each is the cluster's most central row."""
        class_indices = data.find_class_indices(class_code)
        space = data.space.select_rows(class_indices)
        with limit_threads("openmp", resolve_thread_count(data.n_jobs)):
            cluster_ids = self._assign_clusters(space, cluster_count, data.rng)
            cluster_ids = _add_singleton_clusters(cluster_ids, cluster_count, data.rng)

        averaging_matrix = _build_averaging_matrix(cluster_ids)
        central_positions = _find_central_rows(space.to_euclidean(), cluster_ids, averaging_matrix)
        central_indices = class_indices[central_positions]

        # Adding the mean offset to the central row, instead of averaging the rows, leaves a
        # constant column exactly unchanged. Categorical columns get an offset of 0.
        central_rows = take_rows(data.X, central_indices)
        offsets = take_rows(data.X, class_indices) - take_rows(central_rows, cluster_ids)
        offset_values = matrices.get_stored_values(offsets)
        offset_values *= matrices.broadcast_columns(offsets, ~data.categorical_mask)
        mean_offsets = averaging_matrix @ matrices.fill_missing_with_zero(offsets)
        return Samples(central_indices, central_rows + mean_offsets.astype(data.X.dtype))

    def _assign_clusters(
        self, space: MetricSpace, max_cluster_count: int, rng: np.random.Generator
    ) -> Ints:
        """Return each row's cluster id, with no more clusters than there are distinct rows."""
        points = space.to_euclidean()
        distinct_indices = space.drop_duplicates(np.arange(points.shape[0]), max_copies=1)
        cluster_count = min(max_cluster_count, len(distinct_indices))

        if self.estimator is not None:
            clusterer = make_seeded_clone(self.estimator, rng).set_params(n_clusters=cluster_count)
            return clusterer.fit_predict(points)

        # Random rows follow the density of the class, whereas k-means++ favours its outliers.
        initial_indices = rng.choice(distinct_indices, cluster_count, replace=False)
        initial_centroids = matrices.to_dense(take_rows(points, initial_indices))
        return KMeans(cluster_count, init=initial_centroids, max_iter=20).fit_predict(points)


def _add_singleton_clusters(
    cluster_ids: Ints, cluster_count: int, rng: np.random.Generator
) -> Ints:
    """Renumber the clusters from 0, and move random rows to new ones to reach `cluster_count`.

    Clustering yields fewer clusters than requested if many rows are duplicates.
    """
    _, first_positions, cluster_ids = np.unique(cluster_ids, return_index=True, return_inverse=True)
    new_ids = np.arange(len(first_positions), cluster_count)

    # The first row of each cluster stays, so that no cluster becomes empty.
    movable_positions = np.delete(np.arange(len(cluster_ids)), first_positions)
    moved_count = cluster_count - len(first_positions)
    cluster_ids[rng.choice(movable_positions, moved_count, replace=False)] = new_ids
    return cluster_ids


def _build_averaging_matrix(cluster_ids: Ints) -> Matrix:
    """Build the sparse (n_clusters, n_rows) matrix whose product with X is the cluster means."""
    weights = 1 / np.bincount(cluster_ids)[cluster_ids]
    return sparse.csr_array((weights, (cluster_ids, np.arange(len(cluster_ids)))))


def _find_central_rows(points: Matrix, cluster_ids: Ints, averaging_matrix: Matrix) -> Ints:
    """Return the position in `points` of the member nearest to each cluster's mean."""
    offsets = points - take_rows(averaging_matrix @ points, cluster_ids)
    # Sort by cluster, and within each cluster by the distance to its mean.
    order = np.lexsort((matrices.compute_squared_norms(offsets), cluster_ids))
    cluster_count = averaging_matrix.shape[0]
    cluster_starts = np.searchsorted(cluster_ids[order], np.arange(cluster_count))
    return order[cluster_starts]
