"""The points of the curves that the report draws, from the test rows' predicted risks."""

import numpy as np

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats
from costkit.decision.costs import compute_savings
from costkit.decision.metrics import sweep_thresholds
from costkit.evaluation.intervals import estimate_quotient
from costkit.results.diagnostics import (
    CapacityCurve,
    CostCurve,
    DecisionCurve,
    PrecisionRecallCurve,
)

_PRECISION_RECALL_POINTS = 120
_COST_THRESHOLDS = np.geomspace(1e-4, 1, 81)
# The decision curve ends at the first of these that is at least a multiple of the prevalence.
_DECISION_CURVE_ENDS = (0.05, 0.1, 0.25, 0.5, 0.75)
_PREVALENCE_MULTIPLE = 4
_DECISION_CURVE_POINTS = 25
# The capacity curve ends at this multiple of the capacity.
_CAPACITY_MULTIPLE = 5
_CAPACITY_POINTS = 51


def compute_precision_recall_curve(targets: Targets, risks: Floats) -> PrecisionRecallCurve:
    thresholds, counts = sweep_thresholds(targets.is_positive, risks, targets.weights)
    # The first threshold flags no row, and so has no precision.
    positions = np.linspace(1, len(thresholds) - 1, _PRECISION_RECALL_POINTS)
    indices = np.unique(positions.astype(int))
    return PrecisionRecallCurve(counts.recall[indices].tolist(), counts.precision[indices].tolist())


def compute_decision_curve(targets: Targets, risks: Floats) -> DecisionCurve:
    """Return the net benefit: true positives less false positives times the threshold's odds."""
    min_end = _PREVALENCE_MULTIPLE * targets.prevalence
    end = next((end for end in _DECISION_CURVE_ENDS if end >= min_end), _DECISION_CURVE_ENDS[-1])
    thresholds = np.linspace(0, end, _DECISION_CURVE_POINTS + 1)[1:].tolist()

    model_benefits = []
    flag_all_benefits = []
    for threshold in thresholds:
        row_benefits = np.where(targets.is_positive, 1, -threshold / (1 - threshold))
        flagged_benefits = targets.weights * row_benefits * (risks >= threshold)
        model_benefits.append(estimate_quotient(targets, flagged_benefits, targets.weights))
        flag_all_benefits.append(targets.compute_mean(row_benefits))
    return DecisionCurve(
        thresholds,
        [benefit.value for benefit in model_benefits],
        [benefit.low for benefit in model_benefits],
        [benefit.high for benefit in model_benefits],
        flag_all_benefits,
    )


def compute_cost_curve(targets: Targets, risks: Floats, ratio: float) -> CostCurve:
    """Return the cost of flagging from each threshold, relative to the cheaper constant's."""
    costs = targets.costs.scale_to_ratio(ratio)
    row_gains = targets.weights * costs.gain(targets.is_positive)
    bin_indices = _COST_THRESHOLDS.searchsorted(risks, side="right")
    bin_gains = np.bincount(bin_indices, row_gains, len(_COST_THRESHOLDS) + 1)
    gains_above_threshold = np.cumsum(bin_gains[::-1])[::-1][1:]

    constant_costs = costs.constant_totals(targets.y, targets.weights)
    total_costs = constant_costs[0] - gains_above_threshold
    savings = compute_savings(total_costs, constant_costs.min(), _sum_savings_origin(targets))
    return CostCurve(_COST_THRESHOLDS.tolist(), (1 - savings).tolist())


def compute_capacity_curve(
    targets: Targets, risks: Floats, ratio: float, capacity: float
) -> CapacityCurve:
    """Return the savings at each capacity, over filling it by the base rate alone."""
    costs = targets.costs.scale_to_ratio(ratio)
    capacities = np.linspace(0, min(1, _CAPACITY_MULTIPLE * capacity), _CAPACITY_POINTS)
    row_fractions = targets.weights / targets.weights.sum()
    row_gains = targets.weights * costs.gain(targets.is_positive)
    flag_none_cost = costs.constant_totals(targets.y, targets.weights)[0]

    def compute_total_costs(ranking_risks: Floats) -> Floats:
        """Flag the profitable rows by expected gain. Tied rows enter together, linearly."""
        negated_gains, tie_groups = np.unique(-costs.gain(ranking_risks), return_inverse=True)
        is_profitable = negated_gains < 0
        group_fractions = np.bincount(tie_groups, row_fractions)[is_profitable]
        group_gains = np.bincount(tie_groups, row_gains)[is_profitable]
        flag_rates = np.append(0, np.cumsum(group_fractions))
        total_gains = np.append(0, np.cumsum(group_gains))
        return flag_none_cost - np.interp(capacities, flag_rates, total_gains)

    baseline_costs = compute_total_costs(np.full(len(risks), targets.prevalence))
    savings = compute_savings(
        compute_total_costs(risks), baseline_costs, _sum_savings_origin(targets)
    )
    return CapacityCurve(capacities.tolist(), savings.tolist())


def _sum_savings_origin(targets: Targets) -> float:
    return float(targets.weights @ targets.savings_origin)
