"""Splitting of the monitored rows into periods or segments, and the metrics of each slice."""

from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.dataset.targets import Targets
from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.decision.calibration import compute_positive_probability
from costkit.decision.metrics import roc_auc
from costkit.decision.periods import (
    DAYS_PER_PERIOD,
    compute_duration_in_days,
    compute_period_indices,
)
from costkit.errors import InputError
from costkit.evaluation.diagnostics.binning import bin_column
from costkit.evaluation.intervals import estimate_quotient
from costkit.monitoring.observations import Observations
from costkit.policy.input_validation import ColumnViolation, find_violations
from costkit.results.monitoring import Outcomes, Slice
from costkit.results.record import Estimate

_MAX_PERIODS = 400
# The default period is the shortest one that divides the rows' duration into fewer than this many.
_MAX_DEFAULT_PERIODS = 26
_MAX_SEGMENTS = 24
_NUMERIC_SEGMENT_COUNT = 4
_MAX_VALIDATED_ROWS = 10_000
# The `numpy.datetime64` unit to which the name of each kind of period is truncated.
_DATETIME_UNITS = {
    "hour": "m",
    "day": "D",
    "week": "D",
    "month": "M",
    "quarter": "M",
    "year": "Y",
}


class Partition(NamedTuple):
    """The row indices by slice name. If the slices are periods, they are in ascending order."""

    row_indices_by_name: dict[str, Ints]
    period: str | None = None


def partition_rows(observations: Observations, period: str | None) -> Partition:
    """Split the rows by their `slice_column`. `period` is the requested one, if any."""
    if not observations.slice_column:
        return Partition({})
    column = observations.frame[observations.slice_column]
    if column.dtype.kind == "M":
        return _partition_by_period(column, period)
    if period:
        raise InputError(f"{column.name!r} holds no dates. Remove the {period!r} from `by`.")
    return _partition_by_value(column)


def find_slice_violations(observations: Observations, row_indices: Ints) -> list[ColumnViolation]:
    """Return the columns that violate their profiles, in an evenly spaced sample of the rows."""
    stride = len(row_indices) // _MAX_VALIDATED_ROWS + 1
    sample = observations.frame.iloc[row_indices[::stride]]
    predictor = observations.predictor
    return find_violations(predictor.policy, sample, predictor.accepted_columns)


def summarize_slice(
    observations: Observations, name: str, row_indices: Ints, *, validate_columns: bool
) -> Slice:
    """Return the metrics of the rows `row_indices`."""
    weights = observations.weights[row_indices]
    is_flagged = observations.predictor.is_flagged(observations.actions[row_indices])
    flag_rate = float(safe_divide(weights @ is_flagged, weights.sum()))
    risks = compute_positive_probability(observations.probabilities[row_indices])
    mean_risk = float(safe_divide(weights @ risks, weights.sum()))

    labelled_indices = observations.select_labelled(row_indices)
    outcomes = _compute_outcomes(observations, labelled_indices) if len(labelled_indices) else None

    invalid_columns = []
    if validate_columns:
        violations = find_slice_violations(observations, row_indices)
        invalid_columns = [violation.column for violation in violations if violation.is_important]
    return Slice(name, len(row_indices), flag_rate, mean_risk, outcomes, invalid_columns)


def _partition_by_value(column: pd.Series) -> Partition:
    """Split by level or, if the column has many values and all are numbers, by quantile."""
    numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    is_continuous = numbers.count() == column.count() and numbers.nunique() > _MAX_SEGMENTS
    values = numbers if is_continuous else column
    segments = bin_column(values, _NUMERIC_SEGMENT_COUNT, _MAX_SEGMENTS)
    return Partition({name: np.flatnonzero(segments == name) for name in segments.categories})


def _partition_by_period(times: pd.Series, period: str | None) -> Partition:
    """Split by calendar period, and name each after the time of its first row.

    A row without a time is in no period.
    """
    dated_indices = np.flatnonzero(times.notna())
    days = convert_column_to_floats(times)[dated_indices]
    period = period or _select_default_period(days)
    indices_by_period = pd.Series(days).groupby(compute_period_indices(days, period)).indices
    if len(indices_by_period) > _MAX_PERIODS:
        raise InputError(
            f"Splitting {times.name!r} by {period} gives {len(indices_by_period):,} periods, and "
            f"the maximum is {_MAX_PERIODS}. Give `by` a longer period, such as month."
        )

    row_indices_by_name = {}
    for period_indices in indices_by_period.values():
        row_indices = dated_indices[period_indices]
        first_time = times.to_numpy()[row_indices].min()
        name = str(first_time.astype(f"datetime64[{_DATETIME_UNITS[period]}]"))
        row_indices_by_name[name] = row_indices
    return Partition(row_indices_by_name, period)


def _select_default_period(days: Floats) -> str:
    duration = compute_duration_in_days(days)
    for period in ("day", "week", "month", "quarter"):
        if duration < _MAX_DEFAULT_PERIODS * DAYS_PER_PERIOD[period]:
            return period
    return "year"


def _compute_outcomes(observations: Observations, row_indices: Ints) -> Outcomes:
    """Return the metrics of labelled rows. Decision metrics need representative labels."""
    targets = observations.build_targets(row_indices)
    weights = targets.weights
    is_positive = targets.is_positive
    row_count = len(row_indices)
    positive_count = int(is_positive.sum())

    risks = compute_positive_probability(observations.probabilities[row_indices])
    mean_risk = targets.compute_mean(risks)
    unseen_positive = (weights.mean(), weights.mean())
    positive_rate = estimate_quotient(targets, weights * is_positive, weights, unseen_positive)
    positive_rate = positive_rate.clip_interval(0, 1)
    if not observations.coverage.is_representative:
        return Outcomes(row_count, positive_count, mean_risk, positive_rate)

    actions = observations.actions[row_indices]
    is_flagged = observations.predictor.is_flagged(actions)
    is_true_positive = is_positive & is_flagged
    has_both_classes = 0 < positive_count < row_count
    return Outcomes(
        row_count,
        positive_count,
        mean_risk,
        positive_rate,
        cost_per_row=_estimate_cost_per_row(targets, actions),
        recall=_estimate_rate(targets, is_true_positive, is_positive),
        precision=_estimate_rate(targets, is_true_positive, is_flagged),
        roc_auc=roc_auc(is_positive, risks, weights) if has_both_classes else None,
    )


def _estimate_cost_per_row(targets: Targets, actions: Ints) -> Estimate:
    weights = targets.weights
    row_costs = targets.costs.by_action(targets.y)[np.arange(len(actions)), actions]
    # An unobserved false negative would be among the audited rows, which have the largest weight.
    max_weight = weights.max()
    false_negative_cost = targets.costs.mean_table[1:].max()
    unseen_false_negative = (false_negative_cost * max_weight, max_weight)
    return estimate_quotient(targets, weights * row_costs, weights, unseen_false_negative)


def _estimate_rate(
    targets: Targets, numerator_mask: Bools, denominator_mask: Bools
) -> Estimate | None:
    """Return the ratio of the two masks' weights, or None if `denominator_mask` is empty."""
    if not denominator_mask.any():
        return None
    weights = targets.weights
    unseen_error = (0, weights.mean())
    rate = estimate_quotient(
        targets, weights * numerator_mask, weights * denominator_mask, unseen_error
    )
    return rate.clip_interval(0, 1)
