"""The scorecard model: integer points for the bins and levels of a few input columns.

A logistic regression adds conditions such as "amount above 50" by forward selection. Each step
adds the condition with the highest score statistic (Rao 1948), given those already selected.
"""

from collections.abc import Iterable
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
lazy from scipy.sparse import csr_array

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.log_odds import sigmoid, solve_logistic
from costkit.models.training_set import TrainingSet

# Ten points double the odds.
_LOG_ODDS_PER_POINT = float(np.log(2) / 10)

_MAX_ROWS_PER_CLASS = 12_000
_MAX_CANDIDATE_FEATURES = 60
_MAX_CHARACTERISTICS = 12
_MAX_CONDITIONS = 45
_MIN_SCORE_STATISTIC = 4.0
_RIDGE_PENALTY = 3.0
# A pseudo-count of positives that shrinks a level's positive rate towards the prevalence.
_PRIOR_POSITIVE_COUNT = 2


class Characteristic(Struct, frozen=True, eq=False):
    """The points for the feature at index `column`.

    A categorical feature has no bin edges, and one entry of `points` per code. A numeric feature
    has one entry for the values up to each edge, one for those above the last, and one for NaN.
    """

    column: int
    bin_edges: Floats | None = field(name="cuts")
    points: Ints
    mean_points: float = field(name="mean")

    def __call__(self, X: Floats) -> Ints:
        return self.points[_assign_bins(X[:, self.column], self.bin_edges)]


class Scorecard(Struct, frozen=True, eq=False, tag="points"):
    """A scorecard, whose log-odds are linear in the total points of its characteristics."""

    characteristics: list[Characteristic]
    intercept: float

    def __call__(self, X: Floats) -> Floats:
        return self.convert_to_log_odds(self.compute_total_points(X))

    def compute_total_points(self, X: Floats) -> Ints:
        """Return each row's total points."""
        total_points = np.zeros(len(X), int)
        for characteristic in self.characteristics:
            total_points += characteristic(X)
        return total_points

    def convert_to_log_odds(self, total_points: Ints) -> Floats:
        """Convert total points to log-odds."""
        return self.intercept + _LOG_ODDS_PER_POINT * total_points

    @property
    def supports_contributions(self) -> bool:
        return True

    def compute_contributions(self, X: Floats) -> Floats:
        """Return each feature's contribution to each row's log-odds, relative to its mean."""
        contributions = np.zeros(X.shape)
        for characteristic in self.characteristics:
            centered_points = characteristic(X) - characteristic.mean_points
            contributions[:, characteristic.column] = _LOG_ODDS_PER_POINT * centered_points
        return contributions


class _BinnedFeature(NamedTuple):
    """A feature with the conditions on it that a scorecard may select."""

    feature_index: int
    bin_edges: Floats | None
    # The bin of each training row.
    row_bins: Ints
    # Shape (conditions, bins): whether each bin satisfies each condition.
    conditions: Bools
    # The sign that each condition's coefficient must have, and 0 if it is unconstrained.
    required_signs: Ints

    @property
    def bin_count(self) -> int:
        return self.conditions.shape[1]

    def compute_marginal_score(self, residuals: Floats) -> float:
        """Return the score statistic of the best single condition, up to a constant factor."""
        row_count = len(residuals)
        counts = self.conditions @ np.bincount(self.row_bins, minlength=self.bin_count)
        residual_sums = self.conditions @ np.bincount(self.row_bins, residuals, self.bin_count)
        variances = 1 + counts * (row_count - counts) / row_count
        return float(np.max(residual_sums**2 / variances))


class _Term(NamedTuple):
    """A condition, as indices into the candidate features and into that feature's conditions."""

    candidate_index: int
    condition_index: int


def fit_scorecard(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> Scorecard:
    """Select conditions on the input columns, and round their coefficients to points."""
    sample = training_set.subsample(_MAX_ROWS_PER_CLASS, seed)
    residuals = sample.y - sample.y.mean()
    candidates = nlargest(
        _MAX_CANDIDATE_FEATURES,
        (_bin_feature(sample, feature_index) for feature_index in sample.scorecard_bin_edges),
        key=lambda feature: feature.compute_marginal_score(residuals),
    )
    terms, coefficients = _run_forward_selection(sample, candidates)

    intercept = float(coefficients[0])
    characteristics = []
    for candidate_index, points in _round_to_points(candidates, terms, coefficients[1:]).items():
        if np.ptp(points) == 0:
            continue
        # The lowest-risk bin gets 0 points, and the intercept absorbs the shift.
        min_points = points.min()
        intercept += _LOG_ODDS_PER_POINT * min_points
        feature = candidates[candidate_index]
        characteristics.append(_build_characteristic(feature, points - min_points, sample.weights))
    return Scorecard(characteristics, float(intercept))


def _assign_bins(values: Floats, bin_edges: Floats | None) -> Ints:
    if bin_edges is None:
        return values.astype(np.intp)
    # NaN sorts after infinity, so missing values get the last bin.
    return np.append(bin_edges, np.inf).searchsorted(values)


def _bin_feature(training_set: TrainingSet, feature_index: int) -> _BinnedFeature:
    if training_set.level_counts[feature_index]:
        return _bin_categorical_feature(training_set, feature_index)
    return _bin_numeric_feature(training_set, feature_index)


def _bin_categorical_feature(training_set: TrainingSet, feature_index: int) -> _BinnedFeature:
    """Return the conditions "is this level" and "is among the k riskiest levels"."""
    level_count = training_set.level_counts[feature_index]
    row_bins = _assign_bins(training_set.X[:, feature_index], None)
    total_weights = np.bincount(row_bins, training_set.weights, level_count)
    positive_weights = np.bincount(row_bins, training_set.weights * training_set.y, level_count)
    prior_total = _PRIOR_POSITIVE_COUNT * total_weights.sum() / positive_weights.sum()
    positive_rates = (positive_weights + _PRIOR_POSITIVE_COUNT) / (total_weights + prior_total)

    # Sets of one level, or of all but one, would duplicate a single-level condition.
    risk_ranks = np.argsort(np.argsort(-positive_rates, kind="stable"))
    set_sizes = np.arange(2, level_count - 1)
    is_among_riskiest = risk_ranks < set_sizes[:, None]

    conditions = np.concatenate([np.eye(level_count, dtype=bool), is_among_riskiest])
    required_signs = np.zeros(len(conditions), int)
    return _BinnedFeature(feature_index, None, row_bins, conditions, required_signs)


def _bin_numeric_feature(training_set: TrainingSet, feature_index: int) -> _BinnedFeature:
    """Return the conditions "is above this edge" for each edge, and then "is missing"."""
    # The last edge is the top of the training range, so it separates no finite values.
    exact_edges = training_set.scorecard_bin_edges[feature_index][:-1]
    # Features are float32, so a value at an edge equals it only after the same rounding.
    bin_edges = exact_edges.astype(np.float32).astype(float)
    edge_count = len(bin_edges)
    row_bins = _assign_bins(training_set.X[:, feature_index], bin_edges)

    conditions = np.arange(edge_count + 2) > np.arange(edge_count + 1)[:, None]
    # In the threshold conditions, a missing value counts as the median, whose normal score is 0.
    conditions[:-1, -1] = bin_edges < 0

    direction = training_set.monotone_directions.get(feature_index, 0)
    required_signs = np.append(np.full(edge_count, direction), 0)
    return _BinnedFeature(feature_index, bin_edges, row_bins, conditions, required_signs)


def _run_forward_selection(
    training_set: TrainingSet, candidates: list[_BinnedFeature]
) -> tuple[list[_Term], Floats]:
    """Return the selected terms and their coefficients, preceded by the intercept."""
    y = training_set.y
    weights = training_set.weights
    bin_indicators = _build_bin_indicators(candidates, len(y))

    terms: list[_Term] = []
    design = np.ones((len(y), 1))
    while True:
        penalty = np.diag([0] + [_RIDGE_PENALTY] * len(terms))
        coefficients, hessian = solve_logistic(design, y, weights, penalty, tolerance=0.01)
        if len(terms) == _MAX_CONDITIONS:
            return terms, coefficients

        probabilities = sigmoid(design @ coefficients)
        gradients = weights * (y - probabilities)
        curvatures = weights * probabilities * (1 - probabilities)
        row_statistics = np.column_stack([gradients, curvatures[:, None] * design])
        best_term = _find_best_term(candidates, bin_indicators, terms, row_statistics, hessian)
        if best_term is None:
            return terms, coefficients

        terms.append(best_term)
        feature = candidates[best_term.candidate_index]
        is_satisfied = feature.conditions[best_term.condition_index][feature.row_bins]
        design = np.column_stack([design, is_satisfied])


def _build_bin_indicators(features: list[_BinnedFeature], row_count: int) -> list[csr_array]:
    """Return for each feature a (bins, rows) matrix, which sums row values by bin."""
    ones = np.ones(row_count)
    row_indices = np.arange(row_count)
    return [
        csr_array((ones, (feature.row_bins, row_indices)), shape=(feature.bin_count, row_count))
        for feature in features
    ]


def _find_best_term(
    candidates: list[_BinnedFeature],
    bin_indicators: list[csr_array],
    selected_terms: list[_Term],
    row_statistics: Floats,
    hessian: Floats,
) -> _Term | None:
    """Return the new term with the highest score statistic, or None if none is significant.

    Column 0 of `row_statistics` is each row's gradient. The other columns are its curvature times
    its row of the design matrix.
    """
    used_indices = {term.candidate_index for term in selected_terms}
    eligible_indices: Iterable[int] = range(len(candidates))
    if len(used_indices) >= _MAX_CHARACTERISTICS:
        eligible_indices = used_indices

    inverse_hessian = np.linalg.inv(hessian)
    best_term = None
    best_score = _MIN_SCORE_STATISTIC
    for candidate_index in eligible_indices:
        feature = candidates[candidate_index]
        sums = feature.conditions @ (bin_indicators[candidate_index] @ row_statistics)
        gradients = sums[:, 0]
        cross_curvatures = sums[:, 1:]

        # A 0/1 condition's curvature equals its cross-curvature with the intercept.
        curvatures = cross_curvatures[:, 0] + _RIDGE_PENALTY
        explained_curvatures = (cross_curvatures @ inverse_hessian * cross_curvatures).sum(axis=1)
        scores = gradients**2 / (curvatures - explained_curvatures)

        has_allowed_sign = gradients * feature.required_signs >= 0
        scores *= has_allowed_sign
        for term in selected_terms:
            if term.candidate_index == candidate_index:
                scores[term.condition_index] = 0

        if scores.max() > best_score:
            best_score = scores.max()
            best_term = _Term(candidate_index, int(scores.argmax()))
    return best_term


def _round_to_points(
    candidates: list[_BinnedFeature], terms: list[_Term], coefficients: Floats
) -> dict[int, Ints]:
    """Return the points per bin of each selected candidate, in the order of selection.

    A term whose final coefficient violates its monotone constraint gets no points.
    """
    points_by_candidate: dict[int, Ints] = {}
    for (candidate_index, condition_index), coefficient in zip(terms, coefficients, strict=True):
        feature = candidates[candidate_index]
        points = points_by_candidate.setdefault(candidate_index, np.zeros(feature.bin_count, int))
        if coefficient * feature.required_signs[condition_index] >= 0:
            points[feature.conditions[condition_index]] += round(coefficient / _LOG_ODDS_PER_POINT)
    return points_by_candidate


def _build_characteristic(feature: _BinnedFeature, points: Ints, weights: Floats) -> Characteristic:
    """Return the characteristic with `points` per bin, merging adjacent bins of equal points."""
    mean_points = round(float(np.average(points[feature.row_bins], weights=weights)), 2)
    if feature.bin_edges is None:
        return Characteristic(feature.feature_index, None, points, mean_points)

    # The last two bins, for values above all edges and for missing values, are always retained.
    change_indices = np.flatnonzero(np.diff(points[:-1]))
    bin_edges = feature.bin_edges[change_indices]
    merged_points = points[[*change_indices, -2, -1]]
    return Characteristic(feature.feature_index, bin_edges, merged_points, mean_points)
