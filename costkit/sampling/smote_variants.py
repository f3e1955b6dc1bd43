"""SMOTE variants that concentrate the synthetic rows in selected regions of a class."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
lazy from sklearn.cluster import MiniBatchKMeans
lazy from sklearn.svm import SVC

from costkit.decision.arrays import Bools, Ints
from costkit.errors import InputError
from costkit.frames import take_rows
from costkit.parallel import limit_threads, resolve_thread_count
from costkit.sampling import matrices
from costkit.sampling.data import SamplerData, Samples, concatenate_samples
from costkit.sampling.interpolation import allocate_counts, find_neighborhoods, interpolate_samples
from costkit.sampling.matrices import Matrix
from costkit.sampling.neighbors import find_nearest
from costkit.sampling.random_state import make_seeded_clone
from costkit.sampling.smote import SMOTE, BaseSMOTE
from costkit.sampling.voting import count_enemy_neighbors

_DEFAULT_CLUSTER_COUNT = 8


class BorderlineSMOTE(SMOTE):
    """SMOTE from the borderline rows of a class, its danger set (Han, Wang and Mao 2005).

    Parameters
    ----------
    m_neighbors : int, default=10
        The number of nearest neighbours that determine whether a row is borderline.
    min_majority : int, default=half of m_neighbors
        The minimum number of those neighbours that must be of other classes. If all of them are,
        the row is treated as noise instead.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        "borderline-2" also interpolates up to halfway towards the nearest row of another class.
    k_neighbors, sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import BorderlineSMOTE
    >>> X, y = [[0]] * 5 + [[30], [40], [90], [99]], [0] * 5 + [1] * 4
    >>> sampler = BorderlineSMOTE(m_neighbors=2, k_neighbors=1, random_state=3)
    >>> sampler.fit_resample(X, y)[0][-1]  # between 30 and 40, never between 90 and 99
    [34]
    """

    m_neighbors: int = 10
    min_majority: int | None = None
    kind: Literal["borderline-1", "borderline-2"] = "borderline-1"

    def _check_params(self) -> None:
        super()._check_params()
        if self.min_majority is not None and self.min_majority >= self.m_neighbors:
            raise InputError(
                f"With min_majority={self.min_majority}, no row can be borderline. "
                f"Give a number below m_neighbors={self.m_neighbors}."
            )

    def _compute_parent_weights(self, data: SamplerData, class_code: int) -> np.ndarray:
        neighbor_count = min(self.m_neighbors, len(data.y) - 1)
        class_indices = data.find_class_indices(class_code)
        enemy_counts = count_enemy_neighbors(
            data.space, class_indices, data.y == class_code, neighbor_count
        )

        min_enemy_count = self.min_majority or neighbor_count / 2
        is_safe = enemy_counts < min_enemy_count
        is_noise = enemy_counts == neighbor_count
        return ~(is_safe | is_noise)

    def _interpolate_samples(
        self, data: SamplerData, class_code: int, neighborhoods: Ints, sample_counts: Ints
    ) -> Samples:
        if self.kind == "borderline-1":
            return interpolate_samples(data, neighborhoods, sample_counts)

        parent_indices = neighborhoods[:, 0]
        enemies = find_nearest(data.space, parent_indices, np.flatnonzero(data.y != class_code), 1)
        return interpolate_samples(
            data, neighborhoods, sample_counts, enemy_indices=enemies.indices
        )


class ADASYN(BaseSMOTE):
    """SMOTE from each row in proportion to its neighbours of other classes (He et al. 2008).

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of nearest neighbours among which other classes are counted, and also the
        number of same-class neighbours to interpolate towards.
    sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import ADASYN
    >>> X, y = [[0], [1], [2], [3], [4], [10], [30], [31]], [0] * 5 + [1] * 3
    >>> ADASYN(n_neighbors=1, random_state=1).fit_resample(X, y)[0][-2:]  # from 10 towards 30
    [[29], [16]]
    """

    n_neighbors: int = 5

    def _get_neighbor_count(self) -> int:
        return self.n_neighbors

    def _compute_parent_weights(self, data: SamplerData, class_code: int) -> np.ndarray:
        class_indices = data.find_class_indices(class_code)
        class_mask = data.y == class_code
        return count_enemy_neighbors(data.space, class_indices, class_mask, self.n_neighbors)


class SVMSMOTE(SMOTE):
    """SMOTE from the support vectors of a class (Nguyen, Cooper and Kamei 2011).

    Parameters
    ----------
    m_neighbors : int, default=10
        If most of this many nearest neighbours are of its class, a support vector extrapolates
        away from its neighbours instead of interpolating.
    out_step : float, default=0.5
        The largest extrapolation step, as a fraction of the distance to the neighbour. The result
        is clipped to the range of each column.
    svm_estimator : estimator with `support_`, default=SVC(tol=0.1)
        The support vector machine, which is fitted to each class against the rest.
    k_neighbors, sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import SVMSMOTE
    >>> X, y = [[0]] * 4 + [[50], [60], [70]], [0, 0, 0, 0, 1, 1, 1]
    >>> sampler = SVMSMOTE(m_neighbors=2, k_neighbors=1, random_state=2)
    >>> sampler.fit_resample(X, y)[0][-1]  # extrapolated from 50, away from 60
    [46]
    """

    m_neighbors: int = 10
    out_step: float = 0.5
    svm_estimator: Any = None

    def _compute_parent_weights(self, data: SamplerData, class_code: int) -> np.ndarray:
        # `tol` can be loose: a minority class's support vectors converge long before the margin.
        svm = SVC(tol=0.1) if self.svm_estimator is None else clone(self.svm_estimator)
        svm.fit(data.space.to_euclidean(), data.y == class_code)
        if not hasattr(svm, "support_"):
            raise InputError(f"svm_estimator={svm!r} has no support vectors. Give an SVC.")
        return np.isin(data.find_class_indices(class_code), svm.support_)

    def _interpolate_samples(
        self, data: SamplerData, class_code: int, neighborhoods: Ints, sample_counts: Ints
    ) -> Samples:
        neighbor_count = min(self.m_neighbors, len(data.y) - 1)
        parent_indices = neighborhoods[:, 0]
        enemy_counts = count_enemy_neighbors(
            data.space, parent_indices, data.y == class_code, neighbor_count
        )

        is_safe = enemy_counts < neighbor_count / 2
        max_steps = np.where(is_safe, -self.out_step, 1.0)
        samples = interpolate_samples(data, neighborhoods, sample_counts, max_steps)

        # Extrapolation could otherwise produce impossible values, such as a negative amount.
        matrices.clip_to_column_ranges(samples.synthetic_rows, reference=data.X)
        return samples


class KMeansSMOTE(SMOTE):
    """SMOTE within the clusters that a class dominates, weighted by sparsity (Douzas et al. 2018).

    Parameters
    ----------
    k_neighbors : int, default=2
        As for SMOTE. A cluster is used only if it has more rows of the class than this.
    kmeans_estimator : int or clusterer, default=8
        An int is the number of clusters for MiniBatchKMeans.
    cluster_balance_threshold : float or "auto", default="auto"
        The minimum fraction of a cluster that must be of the class. "auto" is 0.5 or, if no
        cluster reaches that, the prevalence of the class in the whole table.
    density_exponent : float or "auto", default="auto"
        The exponent of the distance between rows in a cluster's sparsity. "auto" is n_features.
    sampling_strategy, random_state, n_jobs

    Examples
    --------
    >>> from costkit.sampling import KMeansSMOTE
    >>> X, y = [[0]] * 5 + [[3], [70], [80], [90]], [0] * 5 + [1] * 4
    >>> KMeansSMOTE(kmeans_estimator=2, random_state=0).fit_resample(X, y)[0][-1]  # not near 3
    [79]
    """

    k_neighbors: int = 2
    kmeans_estimator: Any = None
    cluster_balance_threshold: float | str = "auto"
    density_exponent: float | str = "auto"
    n_jobs: int | None = None

    def _generate_samples(self, data: SamplerData, class_code: int, sample_count: int) -> Samples:
        k = self._resolve_neighbor_count(data, class_code)
        points = data.space.to_euclidean()
        cluster_ids = self._assign_clusters(data, points)
        clusters = self._select_clusters(data.y == class_code, cluster_ids, k)
        if not clusters:
            reason = f"no cluster with enough rows of {data.format_class(class_code)}"
            return self._fall_back_to_smote(data, class_code, sample_count, reason)

        log_sparsities = np.array(
            [self._compute_log_sparsity(take_rows(points, indices)) for indices in clusters]
        )
        cluster_weights = np.exp(log_sparsities - log_sparsities.max())
        cluster_quotas = allocate_counts(sample_count, cluster_weights, data.rng)

        parts = []
        for member_indices, quota in zip(clusters, cluster_quotas, strict=True):
            member_count = len(member_indices)
            neighborhood_positions = find_neighborhoods(
                data.space.select_rows(member_indices), np.arange(member_count), k
            )
            neighborhoods = member_indices[neighborhood_positions]
            sample_counts = allocate_counts(quota, np.ones(member_count), data.rng)
            parts.append(interpolate_samples(data, neighborhoods, sample_counts))
        return concatenate_samples(parts)

    def _assign_clusters(self, data: SamplerData, points: Matrix) -> Ints:
        """Return the cluster id of each row of the training set."""
        clusterer = self.kmeans_estimator
        if clusterer is None:
            clusterer = _DEFAULT_CLUSTER_COUNT
        if isinstance(clusterer, Integral):
            cluster_count = min(int(clusterer), len(data.y))
            # Only the partition is used, so stopping before the centroids converge is harmless.
            clusterer = MiniBatchKMeans(cluster_count, max_no_improvement=3)

        with limit_threads("openmp", resolve_thread_count(data.n_jobs)):
            return make_seeded_clone(clusterer, data.rng).fit_predict(points)

    def _select_clusters(self, class_mask: Bools, cluster_ids: Ints, k: int) -> list[Ints]:
        """Return the indices of the class's rows in each cluster that has enough of them."""
        member_counts = np.bincount(cluster_ids, weights=class_mask)
        cluster_sizes = np.maximum(np.bincount(cluster_ids), 1)
        # -1 excludes a cluster that is too small for k neighbours, even at a threshold of 0.
        class_fractions = np.where(member_counts > k, member_counts / cluster_sizes, -1)

        threshold = self.cluster_balance_threshold
        if threshold == "auto":
            threshold = 0.5 if class_fractions.max() >= 0.5 else class_mask.mean()

        selected_ids = np.flatnonzero(class_fractions >= float(threshold))
        return [
            np.flatnonzero(class_mask & (cluster_ids == cluster_id)) for cluster_id in selected_ids
        ]

    def _compute_log_sparsity(self, points: Matrix) -> float:
        """Compute log(distance ** exponent / row_count), with the root mean square distance.

        The power itself would overflow for many columns.
        """
        row_count, column_count = points.shape
        exponent = column_count if self.density_exponent == "auto" else float(self.density_exponent)

        # The mean squared pairwise distance follows from the variances, without forming pairs.
        total_variance = (matrices.compute_column_stds(points) ** 2).sum()
        mean_squared_distance = 2 * total_variance * row_count / (row_count - 1)
        log_volume = exponent / 2 * np.log(mean_squared_distance + np.finfo(float).tiny)
        return log_volume - np.log(row_count)
