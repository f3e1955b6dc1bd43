"""The flag rate at which a minimum recall or precision holds on new rows."""

from typing import NamedTuple

import numpy as np

from costkit.decision.allocation import TOLERANCE, Queue, sort_by_gain
from costkit.decision.arrays import Bools, Floats, safe_divide
from costkit.decision.constraint_settings import ConstraintSettings

# A minimum should hold 9 times in 10. Two standard errors also cover the search among flag rates,
# and the difference between the deployed model and the cross-validated ones.
_Z_SCORE = 2.0


class OperatingPoint(NamedTuple):
    """A fraction of rows to flag, with the lower confidence bounds of its recall and precision.

    It `is_binding` unless it flags exactly the rows with a positive expected gain. If no flag rate
    meets the minimums, it is the nearest one and `is_attainable` is false.
    """

    flag_rate: float
    recall: float
    precision: float
    is_binding: bool
    is_attainable: bool


def find_operating_point(
    constraints: ConstraintSettings,
    is_positive: Bools,
    gains: Floats,
    weights: Floats,
    design_effect: float = 1,
    queue: Queue | None = None,
) -> OperatingPoint:
    """Return the flag rate of highest expected gain among those that meet the constraints.

    `design_effect` is the number of rows that count as one independent row. Rows that do not fit
    into their period of the `queue` stay unflagged at any flag rate.
    """
    order = sort_by_gain(gains)
    is_admitted = np.ones(len(gains), bool)
    if queue is not None:
        is_admitted = queue.admit(is_admitted, gains, tie_break_keys=np.argsort(order))
    is_positive = is_positive[order]
    gains = gains[order]
    weights = weights[order]
    admitted_weights = weights * is_admitted[order]

    # Entry k of each array below is for flagging the k rows of highest gain.
    true_positives = _accumulate(admitted_weights * is_positive)
    false_positives = _accumulate(admitted_weights * ~is_positive)
    total_gains = _accumulate(admitted_weights * gains)
    top_positives = _accumulate(weights * is_positive)
    top_weights = top_positives + _accumulate(weights * ~is_positive)
    flag_rates = top_weights / top_weights[-1]
    false_negatives = top_positives[-1] - true_positives

    positive_unit_weight = _compute_unit_weight(weights[is_positive], design_effect)
    negative_unit_weight = _compute_unit_weight(weights[~is_positive], design_effect)
    true_positive_counts = true_positives / positive_unit_weight
    recalls = _compute_lower_bound(true_positive_counts, false_negatives / positive_unit_weight)
    if is_admitted.all():
        recalls[-1] = 1  # Flagging every row leaves no uncertainty.

    # The bound holds for counts of independent rows, and is then weighted back to the population.
    sample_precisions = _compute_lower_bound(
        true_positive_counts, false_positives / negative_unit_weight
    )
    weighted_true_positives = sample_precisions * positive_unit_weight
    precisions = weighted_true_positives / (
        weighted_true_positives + (1 - sample_precisions) * negative_unit_weight
    )

    attainment = _compute_attainment(constraints, flag_rates, recalls, precisions)
    is_best_attained = attainment == attainment.max()
    best_index = np.where(is_best_attained, total_gains, -np.inf).argmax()
    profitable_count = np.count_nonzero(gains > 0)
    return OperatingPoint(
        flag_rate=float(flag_rates[best_index]),
        recall=float(recalls[best_index]),
        precision=float(precisions[best_index]),
        is_binding=bool(flag_rates[best_index] != flag_rates[profitable_count]),
        is_attainable=bool(attainment[best_index] == 1),
    )


def _compute_attainment(
    constraints: ConstraintSettings, flag_rates: Floats, recalls: Floats, precisions: Floats
) -> Floats:
    """Return min(1, recall / min_recall, precision / min_precision), or -1 beyond the capacity."""
    is_within_capacity = flag_rates <= constraints.max_flag_rate + TOLERANCE
    attainment = np.where(is_within_capacity, 1.0, -1.0)
    if constraints.min_recall:
        attainment = np.minimum(attainment, recalls / constraints.min_recall)
    if constraints.min_precision:
        attainment = np.minimum(attainment, precisions / constraints.min_precision)
    return attainment


def _compute_unit_weight(weights: Floats, design_effect: float) -> float:
    """Return the weight that counts as one independent row (Kish 1965)."""
    return float(design_effect * (weights @ weights) / weights.sum())


def _accumulate(values: Floats) -> Floats:
    """Return the sums of the first 0, 1, ..., n values."""
    return np.append(0, np.cumsum(values))


def _compute_lower_bound(successes: Floats, failures: Floats) -> Floats:
    """Return the lower Wilson (1927) bound of the success rate."""
    trials = successes + failures
    variance = safe_divide(successes * failures.clip(min=0), trials)
    margin = _Z_SCORE * np.sqrt(variance + _Z_SCORE**2 / 4)
    center = successes + _Z_SCORE**2 / 2
    bound = (center - margin) / (trials + _Z_SCORE**2)
    return bound.clip(min=0)
