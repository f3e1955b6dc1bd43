"""The updated policy: a new calibration, with reference metrics measured out of fold."""

import numpy as np
from msgspec.structs import replace

from costkit.decision.constraints import FlagCapacity
from costkit.decision.costs import CostMatrix
from costkit.decision.metrics import Confusion
from costkit.decision.rules import LeastExpectedCost
from costkit.decision.strategy_id import EXPECTED_COST, ModelId, StrategyId
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.reference_metrics import compute_score_metrics
from costkit.monitoring.observations import Observations
from costkit.monitoring.refits import Refits
from costkit.policy.policy import Policy
from costkit.policy.predictor import Predictor
from costkit.policy.profiles import ColumnProfile
from costkit.policy.reference_metrics import RatioMetrics, ReferenceMetrics
from costkit.policy.schedule import Choice


def build_recalibrated_policy(
    policy: Policy, observations: Observations, refits: Refits, label_delay: float
) -> Policy:
    """Return a policy in which the monitored model decides every ratio by least expected cost.

    `label_delay` is the one that applied to the monitored table.
    """
    predictor = observations.predictor
    model_name = predictor.choice.model
    strategy = str(StrategyId(ModelId.parse(model_name), EXPECTED_COST))

    choices = []
    ratio_metrics = []
    for ratio in (choice.ratio for choice in policy.schedule.choices):
        costs = refits.targets.costs.scale_misses(ratio / predictor.ratio, policy.right_actions)
        rule = _fit_rule(refits, costs, observations.max_flag_rate)
        choices.append(Choice(ratio, strategy, model_name, rule))
        ratio_metrics.append(_measure_at_ratio(predictor, refits, costs, ratio))

    user_estimators = {}
    if predictor.user_estimator is not None:
        user_estimators[model_name] = predictor.user_estimator
    return replace(
        policy,
        models={model_name: predictor.model.model},
        calibrations={model_name: refits.fit_calibration()},
        # An override may describe only this table's export, so it does not replace a stored delay.
        label_delay=policy.label_delay or label_delay,
        own_models=user_estimators,
        schedule=replace(policy.schedule, choices=choices),
        profiles=policy.profiles | _profile_accepted_columns(predictor, refits),
        promise=_build_reference_metrics(observations, refits, ratio_metrics),
    )


def _fit_rule(refits: Refits, costs: CostMatrix, max_flag_rate: float | None) -> LeastExpectedCost:
    if not max_flag_rate:
        return LeastExpectedCost()
    weights = refits.targets.weights
    constraint = FlagCapacity(max_flag_rate, weights)
    return constraint.fit_rule(refits.recalibrated_probabilities, costs, weights)


def _measure_at_ratio(
    predictor: Predictor, refits: Refits, costs: CostMatrix, ratio: float
) -> RatioMetrics:
    """Return the out-of-fold metrics of the recalibrated model. `costs` are those at `ratio`."""
    targets = refits.targets
    weights = targets.weights
    actions = refits.decide_actions(refits.recalibrated_probabilities, costs)
    row_indices = np.arange(len(targets))
    row_costs = costs.by_action(targets.y)[row_indices, actions]
    cost_per_row = estimate_quotient(targets, weights * row_costs, weights)

    # For fixed actions the cost is linear in the ratio, so the costs at `ratio + 1` give the slope.
    next_costs = costs.scale_misses(1 + 1 / ratio, predictor.policy.right_actions)
    next_row_costs = next_costs.by_action(targets.y)[row_indices, actions]

    confusion = Confusion.from_masks(targets.is_positive, predictor.is_flagged(actions), weights)
    return RatioMetrics(
        cost_per_row=cost_per_row.value,
        interval=cost_per_row.interval,
        cost_per_ratio=targets.compute_mean(next_row_costs - row_costs),
        flag_rate=float(confusion.flag_rate),
        recall=float(confusion.recall),
    )


def _build_reference_metrics(
    observations: Observations, refits: Refits, ratio_metrics: list[RatioMetrics]
) -> ReferenceMetrics:
    """Return new reference metrics, with the label, group and weight settings of the policy."""
    targets = refits.targets
    model_name = observations.predictor.choice.model
    reference = ReferenceMetrics(
        ratio_metrics,
        {model_name: compute_score_metrics(targets, refits.recalibrated_probabilities)},
        targets.prevalence,
        targets.effective_positive_count,
        classes={},
        reweighting=observations.reweighting,
    )
    previous_reference = observations.predictor.policy.promise
    if previous_reference is None:
        return reference
    return replace(
        reference,
        classes=previous_reference.classes,
        group=previous_reference.group,
        weight=previous_reference.weight,
        reweighting=observations.reweighting or previous_reference.reweighting,
    )


def _profile_accepted_columns(predictor: Predictor, refits: Refits) -> dict[str, ColumnProfile]:
    """Return new profiles for the accepted changes, since the new calibration includes them."""
    previous_profiles = predictor.policy.profiles
    profiles = {}
    for name in predictor.accepted_columns:
        if name in previous_profiles and name in refits.frame:
            effect = previous_profiles[name].effect
            profiles[name] = ColumnProfile.from_column(
                refits.frame[name], refits.targets.weights, effect
            )
    return profiles
