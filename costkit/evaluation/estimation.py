"""The cost, savings and rates of some decisions, with their intervals."""

import numpy as np

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.baselines import Baseline
from costkit.decision.metrics import Confusion
from costkit.evaluation.decisions import Decisions
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.ratio_costs import RatioCosts, UnseenPositive
from costkit.policy.schedule import ConstantCost
from costkit.results.record import Estimate
from costkit.results.scenarios import Performance

# Widens a model's intervals, since resampling rows omits the variance from refitting the model.
_REFIT_INFLATION = 1.15


def find_flagged_rows(targets: Targets, actions: Ints) -> Bools:
    """Return a mask of the rows whose action is not the correct one for a negative."""
    return actions != targets.costs.right_actions[0]


def count_outcomes(targets: Targets, actions: Ints) -> Confusion:
    """Return the weighted confusion matrix of the flags."""
    is_flagged = find_flagged_rows(targets, actions)
    return Confusion.from_masks(targets.is_positive, is_flagged, targets.weights)


def estimate_performance(
    decisions: Decisions, strategy_name: str, actions: Ints, row_costs: Floats
) -> Performance:
    """Return the metrics of `actions`, with savings over the cheapest baseline."""
    costs = decisions.costs
    targets = costs.targets
    baseline_index = decisions.best_baseline_index
    unseen_positives = costs.list_unseen_positives(actions, decisions.actions[baseline_index])

    cost_estimates = [
        estimate_quotient(targets, row_costs, targets.weights, (unseen.cost, costs.positive_weight))
        for unseen in unseen_positives
    ]
    min_cost = float(costs.matrix.table.min())
    cost = _merge_intervals(cost_estimates, actions).clip_interval(min_cost, np.inf)
    baseline_costs = decisions.compute_row_costs(baseline_index)
    savings = estimate_savings(targets, actions, row_costs, baseline_costs, unseen_positives)

    counts = count_outcomes(targets, actions)
    return Performance(
        strategy=strategy_name,
        cost_value=cost.value,
        cost_interval=cost.interval,
        savings_value=savings.value,
        savings_interval=savings.interval,
        flag_rate=float(counts.flag_rate),
        recall=float(counts.recall),
        precision=float(counts.precision),
    )


def estimate_relative_savings(
    costs: RatioCosts, actions: Ints, reference_actions: Ints
) -> Estimate:
    """Return the fraction of the cost of `reference_actions` that `actions` save."""
    row_costs = costs.compute_row_costs(actions)
    reference_costs = costs.compute_row_costs(reference_actions)
    unseen_positives = costs.list_unseen_positives(actions, reference_actions)
    return estimate_savings(costs.targets, actions, row_costs, reference_costs, unseen_positives)


def estimate_savings_per_row(costs: RatioCosts, actions: Ints, reference_actions: Ints) -> Estimate:
    """Return the amount per row that `actions` save over `reference_actions`."""
    targets = costs.targets
    row_savings = costs.compute_row_costs(reference_actions) - costs.compute_row_costs(actions)
    estimates = []
    for unseen in costs.list_unseen_positives(actions, reference_actions):
        unseen_row = (unseen.reference_cost - unseen.cost, costs.positive_weight)
        estimates.append(estimate_quotient(targets, row_savings, targets.weights, unseen_row))
    return _merge_intervals(estimates, actions)


def compute_baseline_cost(targets: Targets, baseline: Baseline) -> ConstantCost:
    """Return the baseline's cost per row as a linear function of the cost ratio."""

    def compute_cost(ratio: float) -> float:
        action_costs = targets.costs.scale_to_ratio(ratio).by_action(targets.y)
        return targets.compute_mean(baseline.compute_costs(action_costs))

    intercept = compute_cost(0)
    slope = compute_cost(1) - intercept
    return ConstantCost(baseline.name, baseline.action, intercept, slope)


def estimate_savings(
    targets: Targets,
    actions: Ints,
    row_costs: Floats,
    reference_costs: Floats,
    unseen_positives: list[UnseenPositive],
) -> Estimate:
    """Return (reference cost - cost) / |reference cost - origin|, with `targets.savings_origin`."""
    origins = targets.weights * targets.savings_origin
    avoidable_costs = reference_costs - origins
    # Multiplying by the sign takes the absolute value of the summed denominator.
    sign = np.sign(avoidable_costs.sum())
    positive_origin = origins[targets.is_positive].mean()
    row_savings = reference_costs - row_costs
    denominators = sign * avoidable_costs

    estimates = []
    for cost, reference_cost in unseen_positives:
        unseen_row = (reference_cost - cost, sign * (reference_cost - positive_origin))
        estimates.append(estimate_quotient(targets, row_savings, denominators, unseen_row))
    savings = _merge_intervals(estimates, actions)
    # Savings exceed 1 only if some actions have negative costs.
    max_savings = 1 if savings.value <= 1 else np.inf
    return savings.clip_interval(-np.inf, max_savings)


def _merge_intervals(estimates: list[Estimate], actions: Ints) -> Estimate:
    """Return the union of one value's intervals, inflated unless all `actions` are equal."""
    value = estimates[0].value
    inflation = _REFIT_INFLATION if np.ptp(actions) else 1
    lowest = min(estimate.low for estimate in estimates)
    highest = max(estimate.high for estimate in estimates)
    low = value + inflation * (lowest - value)
    high = value + inflation * (highest - value)
    return Estimate(value, (low, high))
