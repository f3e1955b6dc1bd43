"""Selection of the derived columns that explain the residuals of a model fitted without them."""

from bisect import insort
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.decision.log_odds import sigmoid
from costkit.features.column_roles import ColumnRoles, select_finite
from costkit.features.columns import ColumnView
from costkit.features.derived import DerivedColumn, HashedCategory, generate_all_candidates
from costkit.features.encoders import MAX_LEVELS

# The threshold is high because hundreds of candidates are tested.
_Z_THRESHOLD = 3.5

_MAX_INPUT_COLUMNS = 60
_POSITIVES_PER_CANDIDATE = 4
_MIN_CANDIDATES_PER_TYPE = 15
_MAX_CANDIDATES_PER_TYPE = 80
_MAX_SELECTED_COLUMNS = 16
_MAX_JOINT_CATEGORIES = 36

_BIN_QUANTILES = np.array([0.01, 0.025, *np.linspace(0.05, 0.95, 13), 0.975, 0.99])
_MAX_BINNING_SAMPLE_SIZE = 2000
_RIDGE_PENALTY = 2.0
_MAX_NEWTON_STEP = 2


class DerivedColumnSelection(NamedTuple):
    """The outcome of selecting derived columns."""

    # The columns to encode individually.
    derived: list[DerivedColumn]
    # Significant categories with too many levels for trees. They are encoded by one joint
    # regression, so they may be redundant with each other and with `derived`.
    joint_categories: list[HashedCategory]


class _Residuals(NamedTuple):
    """Each row's negative gradient and curvature of the log loss with respect to its log-odds."""

    gradients: Floats
    curvatures: Floats

    @classmethod
    def from_log_odds(cls, is_positive: Bools, log_odds: Floats) -> Self:
        probabilities = sigmoid(log_odds)
        return cls(is_positive - probabilities, probabilities * (1 - probabilities))

    def compute_z_score(self, bins: Ints) -> float:
        """Test whether a row's residual is predicted by those of the other rows in its bin.

        The score statistic sums, over the bins, the weighted products of all pairs of gradients.
        """
        squared_gradients = self.gradients * self.gradients
        gradient_sums = np.bincount(bins, self.gradients)
        square_sums = np.bincount(bins, squared_gradients)
        fourth_power_sums = np.bincount(bins, squared_gradients * squared_gradients)
        bin_weights = 1 / (np.bincount(bins, self.curvatures) + _RIDGE_PENALTY)

        statistic = (gradient_sums**2 - square_sums) @ bin_weights
        bin_variances = 2 * (square_sums**2 - fourth_power_sums).clip(min=0) * bin_weights**2
        standard_error = np.sqrt(bin_variances.sum())
        z_score = safe_divide(statistic, standard_error)

        # With few bins the statistic is skewed like a chi-square. The Cornish-Fisher term
        # corrects for that at the threshold.
        skewness = safe_divide(np.sum((2 * bin_variances) ** 1.5), standard_error**3)
        return float(z_score - skewness * (_Z_THRESHOLD**2 - 1) / 6)

    def compute_newton_steps(self, bins: Ints) -> Floats:
        """Return each row's leave-one-out Newton step, from the other rows in its bin."""
        other_gradients = np.bincount(bins, self.gradients)[bins] - self.gradients
        other_curvatures = np.bincount(bins, self.curvatures)[bins] - self.curvatures
        steps = other_gradients / (other_curvatures + _RIDGE_PENALTY)
        return steps.clip(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)


class _Candidate(NamedTuple):
    z_score: float
    generation_index: int
    column: DerivedColumn
    bins: Ints


@np.errstate(all="ignore")
def select_derived_columns(
    columns: ColumnView,
    kinds: dict[str, str],
    is_positive: Bools,
    log_odds: Floats,
    is_allowed: Callable[[DerivedColumn], bool] = lambda _: True,
) -> DerivedColumnSelection:
    """Select the derived columns that explain the residuals of the out-of-fold `log_odds`.

    `kinds` maps column names to kinds, most promising first: candidates are generated from its
    first `_MAX_INPUT_COLUMNS` entries only, and are tested if `is_allowed`.
    """
    leading_kinds = dict(list(kinds.items())[:_MAX_INPUT_COLUMNS])
    roles = ColumnRoles(columns, leading_kinds)
    candidates = _find_significant_candidates(roles, is_positive, log_odds, is_allowed)

    high_cardinality_categories = [
        candidate.column
        for candidate in candidates
        if isinstance(candidate.column, HashedCategory) and candidate.bins.max() >= MAX_LEVELS
    ]
    selected_columns = _run_forward_selection(candidates, is_positive, log_odds)
    return DerivedColumnSelection(
        selected_columns, high_cardinality_categories[:_MAX_JOINT_CATEGORIES]
    )


def _find_significant_candidates(
    roles: ColumnRoles,
    is_positive: Bools,
    log_odds: Floats,
    is_allowed: Callable[[DerivedColumn], bool],
) -> list[_Candidate]:
    """Return the candidates whose z-score exceeds the threshold, highest first."""
    residuals = _Residuals.from_log_odds(is_positive, log_odds)
    # With fewer positives, fewer candidates can be distinguished from chance.
    candidate_budget = is_positive.sum() / _POSITIVES_PER_CANDIDATE
    max_per_type = np.clip(candidate_budget, _MIN_CANDIDATES_PER_TYPE, _MAX_CANDIDATES_PER_TYPE)

    candidates = []
    generated_columns = generate_all_candidates(roles, int(max_per_type))
    for index, column in enumerate(filter(is_allowed, generated_columns)):
        bins = _assign_bins(column(roles.columns))
        z_score = residuals.compute_z_score(bins)
        if z_score > _Z_THRESHOLD:
            candidates.append(_Candidate(z_score, index, column, bins))
    return sorted(candidates, key=_get_sort_key)


def _run_forward_selection(
    candidates: list[_Candidate], is_positive: Bools, log_odds: Floats
) -> list[DerivedColumn]:
    """Select from the sorted `candidates` by lazy greedy search.

    Each selected column explains part of the residuals, which makes the other z-scores stale. A
    candidate is tested again when it reaches the front, and requeued if it is no longer the best.
    """
    queue = list(candidates)
    residuals = _Residuals.from_log_odds(is_positive, log_odds)
    selected_columns: list[DerivedColumn] = []
    while queue and len(selected_columns) < _MAX_SELECTED_COLUMNS:
        candidate = queue.pop(0)
        z_score = residuals.compute_z_score(candidate.bins)
        if z_score <= _Z_THRESHOLD:
            continue
        if queue and z_score < queue[0].z_score:
            insort(queue, candidate._replace(z_score=z_score), key=_get_sort_key)
            continue

        selected_columns.append(candidate.column)
        log_odds = log_odds + residuals.compute_newton_steps(candidate.bins)
        residuals = _Residuals.from_log_odds(is_positive, log_odds)
    return selected_columns


def _get_sort_key(candidate: _Candidate) -> tuple[float, int]:
    return -candidate.z_score, candidate.generation_index


def _assign_bins(values: np.ndarray) -> Ints:
    """Return each row's bin: one per distinct hash key, or a quantile bin for floats."""
    if values.dtype.kind == "i":
        level_indices, _ = pd.factorize(values)
        return level_indices

    stride = len(values) // _MAX_BINNING_SAMPLE_SIZE + 1
    # The appended infinity keeps the sample from being empty.
    sorted_sample = np.sort(np.append(select_finite(values[::stride]), np.inf))
    bin_edges = sorted_sample[(_BIN_QUANTILES * len(sorted_sample)).astype(int)]
    # NaN sorts after infinity, so missing values get a separate bin.
    return np.append(bin_edges, np.inf).searchsorted(values)
