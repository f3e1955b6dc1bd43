"""The records that describe the selected strategy at one ratio, and its competitors."""

from typing import Literal

import numpy as np
from msgspec.structs import asdict

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats, Ints, safe_divide
from costkit.decision.metrics import METRICS
from costkit.decision.ratios import format_ratio
from costkit.evaluation.calibration import Candidate
from costkit.evaluation.decisions import Decisions
from costkit.evaluation.estimation import (
    compute_baseline_cost,
    count_outcomes,
    estimate_performance,
    find_flagged_rows,
)
from costkit.evaluation.intervals import Z_90, estimate_quotient
from costkit.evaluation.paired_costs import PairedCosts
from costkit.evaluation.selection import StrategySelection
from costkit.results.record import Estimate, Interval
from costkit.results.scenarios import (
    AttainablePoint,
    ConfusionCounts,
    ConstraintResult,
    PairedComparison,
    RankedStrategy,
    Recommendation,
    SelectionVerdict,
    StrategyStatus,
)

# With fewer independent positives, a tie or an interval that includes 0 is inconclusive.
_MIN_CONCLUSIVE_POSITIVES = 30


def build_recommendation(
    decisions: Decisions, selection: StrategySelection, statuses: list[StrategyStatus]
) -> Recommendation:
    """Return the recommendation. Its thresholds come later, from the refitted model."""
    comparison = decisions.comparison
    targets = comparison.targets
    actions = selection.actions
    strategy = decisions.strategies[selection.strategy_index]
    performance = estimate_performance(decisions, str(strategy.id), actions, selection.row_costs)
    counts = count_outcomes(targets, actions)

    if strategy.candidate is None:
        baseline = decisions.baselines[selection.strategy_index]
        cost_per_ratio = compute_baseline_cost(targets, baseline).slope
    else:
        intercept = targets.compute_mean_cost(actions, ratio=0)
        cost_per_ratio = targets.compute_mean_cost(actions, ratio=1) - intercept

    constraint_result = None
    if comparison.plan.constraints:
        candidate = strategy.candidate or comparison.final_default
        constraint_result = _build_constraint_result(decisions, candidate, actions)

    return Recommendation(
        **asdict(performance),
        ratio=selection.ratio,
        name=format_ratio(selection.ratio),
        uses_model=strategy.candidate is not None,
        verdict=_choose_verdict(decisions, statuses, performance.savings),
        ties=statuses.count("tie"),
        baseline=decisions.baselines[decisions.best_baseline_index].name,
        cost_per_ratio=cost_per_ratio,
        counts=ConfusionCounts(**vars(counts)),
        actions_by_label=_count_actions_by_label(targets, actions),
        metrics={name: float(metric(counts)) for name, metric in METRICS.items()},
        threshold=None,
        score_threshold=None,
        constraint_result=constraint_result,
    )


def rank_strategies(decisions: Decisions, statuses: list[StrategyStatus]) -> list[RankedStrategy]:
    """Return every strategy's metrics, cheapest first."""
    ranking = []
    for index, strategy in enumerate(decisions.strategies):
        actions = decisions.actions[index]
        row_costs = decisions.compute_row_costs(index)
        performance = estimate_performance(decisions, str(strategy.id), actions, row_costs)
        ranking.append(RankedStrategy(**asdict(performance), status=statuses[index]))
    return sorted(ranking, key=lambda strategy: strategy.cost_value)


def compare_user_estimator(
    decisions: Decisions, paired_costs: PairedCosts, user_candidate: Candidate, selected_index: int
) -> PairedComparison:
    """Compare a user estimator with the default model.

    It runs under its selected treatment and rule if it was selected, and else the default ones.
    """
    targets = decisions.comparison.targets
    index = decisions.get_expected_cost_index(user_candidate)
    selected_model = decisions.strategies[selected_index].id.model
    user_model = user_candidate.id
    if selected_model and selected_model.with_treatment(user_model.treatment) == user_model:
        index = selected_index
    default_index = decisions.get_expected_cost_index(decisions.comparison.final_default)

    differences = paired_costs.compare_with(default_index)
    saving = float(differences.savings[index])
    margin = Z_90 * float(differences.standard_errors[index])
    totals = np.array([saving, saving - margin, saving + margin])
    default_cost = decisions.compute_row_costs(default_index).sum()
    avoidable_cost = abs(default_cost - targets.weights @ targets.savings_origin)

    verdict: Literal["cheaper", "tie", "dearer"] = "tie"
    if abs(saving) > margin:
        verdict = "cheaper" if saving > 0 else "dearer"
    return PairedComparison(
        model=user_candidate.id.name,
        strategy=str(decisions.strategies[index].id),
        baseline=str(decisions.strategies[default_index].id),
        saved_per_row=_build_estimate(safe_divide(totals, targets.weights.sum())),
        savings=_build_estimate(safe_divide(totals, avoidable_cost)),
        verdict=verdict,
    )


def _build_estimate(value_and_bounds: Floats) -> Estimate:
    value, low, high = value_and_bounds.tolist()
    return Estimate(value, (low, high))


def _choose_verdict(
    decisions: Decisions, statuses: list[StrategyStatus], savings: Estimate
) -> SelectionVerdict:
    comparison = decisions.comparison
    is_tie = "tie" in statuses
    has_few_positives = comparison.targets.effective_positive_count < _MIN_CONCLUSIVE_POSITIVES
    if has_few_positives and (is_tie or savings.low <= 0):
        return "too few positives"
    if is_tie:
        return "tie"
    # Under constraints, a ratio that was not requested may have tried only the default.
    # There is then one rule per model, so one strategy means one candidate.
    model_strategy_count = len(decisions.strategies) - len(decisions.baselines)
    has_skipped_candidates = model_strategy_count == 1 and len(comparison.candidates) > 1
    return "winner" if "dearer" in statuses and not has_skipped_candidates else "no rival"


def _count_actions_by_label(targets: Targets, actions: Ints) -> list[list[float]]:
    """Return the total weight of the rows, by true label and action."""
    label_count = targets.costs.n_classes
    action_count = targets.costs.n_actions
    cells = targets.y * action_count + actions
    totals = np.bincount(cells, targets.weights, label_count * action_count)
    return totals.astype(float).reshape(label_count, action_count).tolist()


def _build_constraint_result(
    decisions: Decisions, candidate: Candidate, actions: Ints
) -> ConstraintResult:
    comparison = decisions.comparison
    targets = comparison.targets
    costs = decisions.costs
    is_flagged = find_flagged_rows(targets, actions)
    positive_weights = targets.weights * targets.is_positive

    def estimate_true_positive_fraction(denominators: Floats) -> Interval:
        """Return the interval of the recall or of the precision, depending on `denominators`."""
        true_positives = positive_weights * is_flagged
        unseen_row = (0, costs.positive_weight)
        estimate = estimate_quotient(targets, true_positives, denominators, unseen_row)
        return estimate.clip_interval(0, 1).interval

    is_attainable = comparison.can_meet_minimums(costs.ratio)
    nearest = None
    if not is_attainable:
        point = comparison.final_default.final_fit.find_operating_point(costs.ratio)
        nearest = AttainablePoint(point.flag_rate, point.recall, point.precision)

    constraint = comparison.build_constraint(candidate, costs.ratio)
    probabilities = candidate.probabilities.calibrated
    marginal_values = constraint.compute_marginal_values(probabilities, costs.matrix, actions)
    values_by_action = {
        targets.costs.actions[action]: value for action, value in marginal_values.items()
    }
    return ConstraintResult(
        is_attainable=is_attainable,
        recall_interval=estimate_true_positive_fraction(positive_weights),
        precision_interval=estimate_true_positive_fraction(targets.weights * is_flagged),
        marginal_value=next(iter(marginal_values.values()), None),
        nearest=nearest,
        baseline=compute_baseline_cost(targets, decisions.baselines[decisions.best_baseline_index]),
        marginal_values_by_action=values_by_action if comparison.plan.queues else None,
    )
