"""Weighted logistic regression: plain, additive, or with a Gaussian kernel."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from costkit.decision.arrays import Floats, Ints, safe_divide
from costkit.decision.log_odds import solve_logistic
from costkit.models.row_blocks import iter_row_blocks
from costkit.models.training_set import TrainingSet
from costkit.seeds import create_row_rng

# More rows than this hardly change a few hundred coefficients.
_MAX_ROWS_PER_CLASS = 30_000
# Newton's method is cubic in the number of terms, so only the strongest features are used.
_MAX_TERMS = 300
# Scoring in blocks bounds the size of the design matrix.
_ROWS_PER_BLOCK = 2048
_LOGISTIC_RIDGE = 3.0

# An additive model adds Gaussian radial basis functions (RBFs) at these normal scores to the linear
# term of a numeric feature.
RBF_CENTERS = np.array([-1.5, -0.5, 0.5, 1.5], np.float32)
_MAX_SMOOTH_FEATURES = 30
_MAX_ADDITIVE_ROWS_PER_CLASS = 10_000
_ADDITIVE_RIDGE = 4.0

_LANDMARKS_PER_CLASS = 40
_ROWS_PER_LANDMARK = 10
_LANDMARK_POOL_SIZE_PER_CLASS = 1000
# `gamma` is this factor over the mean squared distance between landmarks.
_GAMMA_FACTOR = 1.3
_KERNEL_PENALTY = 0.04
_KERNEL_JITTER = 1e-4


class _DesignLayout(NamedTuple):
    """The features that each group of terms reads, and its columns in the design matrix."""

    numeric_features: Ints
    missing_features: Ints
    categorical_features: Ints
    # The index of each categorical feature's first level within `one_hot_terms`.
    level_offsets: Ints
    smooth_features: Ints
    numeric_terms: slice
    missing_terms: slice
    one_hot_terms: slice
    rbf_terms: slice
    kernel_terms: slice

    @property
    def base_terms(self) -> slice:
        """All terms other than the intercept and the kernels."""
        return slice(1, self.kernel_terms.start)


class LinearScorer(Struct, frozen=True, eq=False, dict=True, tag="linear"):
    """Log-odds as the product of a design matrix and `coefficients`.

    The terms are, in this order: the intercept; the numeric features; missing-value indicators;
    one-hot levels; the RBFs of `smooth_features`; and one kernel per landmark. A kernel is
    exp(-gamma * d), where d is the squared distance between the row's base terms and the landmark.
    """

    features: Ints = field(name="columns")
    # The number of category codes of each of `features`, and 0 for a numeric one.
    level_counts: Ints = field(name="levels")
    # The indices into `features` of the features that have a missing-value indicator.
    missing_indicator_indices: Ints = field(name="with_missing")
    landmarks: Floats
    gamma: float
    coefficients: Floats
    smooth_features: tuple[int, ...] = field(name="curved")
    # The training mean of each base term. It is empty if unknown.
    term_means: Floats = field(name="means")

    def __call__(self, X: Floats) -> Floats:
        blocks = iter_row_blocks(X, _ROWS_PER_BLOCK)
        log_odds = [self.build_design_matrix(block) @ self.coefficients for block in blocks]
        return np.concatenate(log_odds)

    @property
    def supports_contributions(self) -> bool:
        return len(self.term_means) == len(self.coefficients[self._layout.base_terms])

    def compute_contributions(self, X: Floats) -> Floats:
        """Return each feature's contribution to each row's log-odds, relative to the mean row."""
        assert self.supports_contributions
        layout = self._layout
        feature_by_term = [
            *layout.numeric_features,
            *layout.missing_features,
            *self.features.repeat(self.level_counts),
            *self.smooth_features * len(RBF_CENTERS),
        ]
        terms_to_features = np.equal.outer(feature_by_term, np.arange(X.shape[1])).astype(float)
        contributions = [
            self._compute_term_contributions(block) @ terms_to_features
            for block in iter_row_blocks(X, _ROWS_PER_BLOCK)
        ]
        return np.concatenate(contributions)

    def build_design_matrix(self, X: Floats) -> Floats:
        """Return the design matrix, of shape (rows, terms)."""
        layout = self._layout
        matrix = np.zeros((len(X), layout.kernel_terms.stop), order="F")
        matrix[:, 0] = 1
        matrix[:, layout.numeric_terms] = _select_imputed(X, layout.numeric_features)

        if len(layout.missing_features):
            matrix[:, layout.missing_terms] = np.isnan(X[:, layout.missing_features])

        if len(layout.categorical_features):
            codes = X[:, layout.categorical_features].astype(np.intp)
            one_hot = matrix[:, layout.one_hot_terms]
            one_hot[np.arange(len(X))[:, None], codes + layout.level_offsets] = 1

        if len(layout.smooth_features):
            # The shape is (rows, centres, features).
            offsets = _select_imputed(X, layout.smooth_features)[:, None] - RBF_CENTERS[:, None]
            rbfs = matrix[:, layout.rbf_terms]
            rbfs[:] = np.exp(-(offsets**2)).reshape(rbfs.shape)

        if len(self.landmarks):
            exponents = _compute_squared_distances(self.landmarks, matrix[:, layout.base_terms])
            exponents *= -self.gamma
            np.exp(exponents, out=matrix[:, layout.kernel_terms].T)
        return matrix

    def _compute_term_contributions(self, X: Floats) -> Floats:
        """Return the contribution of each base term, including its effect through the kernels."""
        layout = self._layout
        matrix = self.build_design_matrix(X)
        terms = matrix[:, layout.base_terms]
        term_contributions = (terms - self.term_means) * self.coefficients[layout.base_terms]
        if not len(self.landmarks):
            return term_contributions

        # A kernel's change from the mean row is divided among the terms in proportion to their
        # changes in squared distance. For a term t with mean m, and the landmark l, that change
        # is (t - l)² - (m - l)² = (t² - m²) - 2 (t - m) l.
        mean_row_distances = _compute_squared_distances(self.term_means[None], self.landmarks)
        distance_changes = _compute_squared_distances(terms, self.landmarks) - mean_row_distances
        kernel_changes = matrix[:, layout.kernel_terms] - np.exp(-self.gamma * mean_row_distances)
        log_odds_changes = self.coefficients[layout.kernel_terms] * kernel_changes
        slopes = safe_divide(log_odds_changes, distance_changes)
        term_contributions += (terms**2 - self.term_means**2) * slopes.sum(axis=1)[:, None]
        term_contributions -= 2 * (terms - self.term_means) * (slopes @ self.landmarks)
        return term_contributions

    @cached_property
    def _layout(self) -> _DesignLayout:
        is_categorical = self.level_counts > 0
        numeric_features = self.features[~is_categorical]
        categorical_level_counts = self.level_counts[is_categorical]
        group_sizes = [
            len(numeric_features),
            len(self.missing_indicator_indices),
            categorical_level_counts.sum(),
            len(RBF_CENTERS) * len(self.smooth_features),
            len(self.landmarks),
        ]
        # Column 0 is the intercept.
        group_bounds = np.cumsum([1, *group_sizes]).tolist()
        term_slices = [slice(start, stop) for start, stop in pairwise(group_bounds)]
        return _DesignLayout(
            numeric_features,
            self.features[self.missing_indicator_indices],
            self.features[is_categorical],
            np.cumsum(categorical_level_counts) - categorical_level_counts,
            np.array(self.smooth_features, int),
            *term_slices,
        )


def _select_imputed(X: Floats, features: Ints) -> Floats:
    """Return a copy of `features` in which NaN is 0, the normal score of the median."""
    values = X[:, features]
    values[np.isnan(values)] = 0
    return values


def _compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return the squared Euclidean distance from each row of `first` to each row of `second`."""
    distances = (-2 * first) @ second.T
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    return distances


def fit_logistic(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> LinearScorer:
    """Fit a logistic regression with a ridge penalty."""
    sample = training_set.subsample(_MAX_ROWS_PER_CLASS, seed)
    scorer = _build_unfitted_scorer(sample)
    return _fit_coefficients(scorer, sample, _LOGISTIC_RIDGE, is_bag_member=is_bag_member)


def fit_additive(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> LinearScorer:
    """Fit a generalised additive model, with a smooth curve for the strongest numeric features."""
    sample = training_set.subsample(_MAX_ADDITIVE_ROWS_PER_CLASS, seed)
    ranked_features = _rank_features(sample)
    is_numeric = sample.level_counts[ranked_features] == 0
    is_monotone = np.isin(ranked_features, list(sample.monotone_directions))
    smooth_features = ranked_features[is_numeric & ~is_monotone][:_MAX_SMOOTH_FEATURES]

    scorer = _build_unfitted_scorer(sample)
    scorer = replace(scorer, smooth_features=tuple(smooth_features.tolist()))
    return _fit_coefficients(scorer, sample, _ADDITIVE_RIDGE, is_bag_member=is_bag_member)


def fit_kernel(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> LinearScorer:
    """Fit a sparse Gaussian-process classifier, with half of its landmarks among the positives."""
    sample = training_set.subsample(_MAX_ROWS_PER_CLASS, seed)
    scorer = _build_unfitted_scorer(sample, excluded_features=list(sample.monotone_directions))
    landmarks = _compute_landmarks(scorer, sample, seed)
    landmark_count, base_term_count = landmarks.shape

    distances = _compute_squared_distances(landmarks, landmarks)
    gamma = _GAMMA_FACTOR / max(float(distances.mean()), 1e-6)
    gram_matrix = np.exp(-gamma * distances) + _KERNEL_JITTER * np.eye(landmark_count)
    # The more terms there are, the less likely each is to have a linear effect.
    ridge = max(base_term_count, 1) / 2

    scorer = replace(scorer, landmarks=landmarks, gamma=gamma)
    kernel_penalty = _KERNEL_PENALTY * gram_matrix
    return _fit_coefficients(scorer, sample, ridge, kernel_penalty, is_bag_member=is_bag_member)


def _compute_landmarks(scorer: LinearScorer, training_set: TrainingSet, seed: int) -> Floats:
    """Return the centroids of the nearest neighbours of some random rows of each class.

    Centroids are used because a policy must not contain an individual row.
    """
    rng = create_row_rng(seed)
    pool_indices = []
    for label in (0, 1):
        shuffled_indices = rng.permutation(np.flatnonzero(training_set.y == label))
        pool_indices.append(shuffled_indices[:_LANDMARK_POOL_SIZE_PER_CLASS])
    pool = training_set.take(np.concatenate(pool_indices))
    points = scorer.build_design_matrix(pool.X)[:, 1:]

    anchor_indices = np.concatenate(
        [np.flatnonzero(pool.y == label)[:_LANDMARKS_PER_CLASS] for label in (0, 1)]
    )
    distances = _compute_squared_distances(points[anchor_indices], points)
    # Rows of the other class are neighbours only if the anchor's class has too few.
    is_other_class = pool.y[anchor_indices, None] != pool.y
    neighbor_indices = np.lexsort([distances, is_other_class])[:, :_ROWS_PER_LANDMARK]
    return points[neighbor_indices].mean(axis=1).round(4)


def _rank_features(training_set: TrainingSet) -> Ints:
    """Return the feature indices, by descending univariate association with the label."""
    return np.argsort(-training_set.compute_univariate_scores(), kind="stable")


def _build_unfitted_scorer(
    training_set: TrainingSet, excluded_features: Sequence[int] = ()
) -> LinearScorer:
    """Return a scorer without coefficients, on the strongest features that fit in `_MAX_TERMS`."""
    features = np.arange(len(training_set.level_counts))
    term_counts = training_set.level_counts.clip(min=1)
    if term_counts.sum() > _MAX_TERMS:
        ranked_features = _rank_features(training_set)
        is_within_budget = np.cumsum(term_counts[ranked_features]) <= _MAX_TERMS
        features = np.sort(ranked_features[is_within_budget])
    features = np.setdiff1d(features, np.array(excluded_features, int))

    has_missing = np.isnan(training_set.X).any(axis=0)
    return LinearScorer(
        features=features,
        level_counts=training_set.level_counts[features],
        missing_indicator_indices=np.flatnonzero(has_missing[features]),
        landmarks=np.empty((0, 0)),
        gamma=0.0,
        coefficients=np.empty(0),
        smooth_features=(),
        term_means=np.empty(0),
    )


def _fit_coefficients(
    scorer: LinearScorer,
    training_set: TrainingSet,
    ridge: float,
    kernel_penalty: Floats | float = 0.0,
    *,
    is_bag_member: bool,
) -> LinearScorer:
    """Return `scorer` with fitted coefficients that respect the monotone constraints.

    `ridge` penalises each base term, and the matrix `kernel_penalty` the kernel terms.
    """
    layout = scorer._layout
    matrix = scorer.build_design_matrix(training_set.X)
    term_count = matrix.shape[1]
    weights = training_set.weights
    term_means = (weights @ matrix[:, layout.base_terms] / weights.sum()).round(4)

    ridges = np.zeros(term_count)
    ridges[layout.base_terms] = ridge
    penalty = np.diag(ridges)
    penalty[layout.kernel_terms, layout.kernel_terms] = kernel_penalty

    required_signs = np.zeros(term_count)
    required_signs[layout.numeric_terms] = [
        training_set.monotone_directions.get(feature, 0) for feature in layout.numeric_features
    ]

    tolerance = 5.0 if is_bag_member else 0.5
    while True:
        coefficients, _ = solve_logistic(
            matrix, training_set.y, weights, penalty, tolerance=tolerance
        )
        has_wrong_sign = coefficients * required_signs < 0
        if not has_wrong_sign.any():
            return replace(scorer, coefficients=coefficients, term_means=term_means)
        # Drop the terms that violate their constraint, and refit the others.
        matrix[:, has_wrong_sign] = 0
        required_signs[has_wrong_sign] = 0
