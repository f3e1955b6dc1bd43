"""Sentences about capacities and minimum recall or precision, as measured on held-out rows."""

from typing import NamedTuple

from costkit.report.formats import (
    append_unit,
    format_number,
    format_percent,
    format_rate,
    quote_name,
)
from costkit.report.messages import format_message
from costkit.report.phrases import (
    format_period,
    format_scenario_name,
    get_cost_unit,
    get_reporting_scale,
    prefix_with_scenario,
)
from costkit.results.evaluation import Evaluation
from costkit.results.record import Estimate
from costkit.results.scenarios import AttainablePoint, ConstraintResult, Recommendation, Scenario


class MinimumConstraint(NamedTuple):
    """A requested minimum of "recall" or "precision", and the value observed on held-out rows."""

    metric: str
    minimum: float
    observed: Estimate

    @property
    def is_clearly_violated(self) -> bool:
        return self.observed.high < self.minimum


def get_minimum_constraints(
    recommendation: Recommendation, evaluation: Evaluation
) -> list[MinimumConstraint]:
    outcome = recommendation.constraint_result
    if outcome is None:
        return []

    requested = evaluation.setting.constraints
    constraints = []
    if requested.min_recall is not None:
        recall = Estimate(recommendation.recall, outcome.recall_interval)
        constraints.append(MinimumConstraint("recall", requested.min_recall, recall))
    if requested.min_precision is not None:
        precision = Estimate(recommendation.precision, outcome.precision_interval)
        constraints.append(MinimumConstraint("precision", requested.min_precision, precision))
    return constraints


def describe_constraints(scenario: Scenario, evaluation: Evaluation) -> list[str]:
    """Return how each constraint held on rows that were not used to fit the rule."""
    recommendation = scenario.recommended
    outcome = recommendation.constraint_result
    if outcome is None:
        return []

    sentences = []
    if not outcome.is_attainable:
        scenario_name = format_scenario_name(scenario, evaluation)
        sentences.append(format_message("constraints.unattainable", scenario=scenario_name))
    if outcome.nearest:
        sentences.append(_describe_nearest_attainable(outcome.nearest))

    minimum_constraints = get_minimum_constraints(recommendation, evaluation)
    clauses = [_describe_minimum(constraint) for constraint in minimum_constraints]
    clauses += _describe_capacities(recommendation, outcome, evaluation)
    return sentences + [prefix_with_scenario(clause, scenario, evaluation) for clause in clauses]


def _describe_nearest_attainable(nearest: AttainablePoint) -> str:
    # Round down, so that the printed values are attainable as `min_recall` and `min_precision`.
    return format_message(
        "constraints.nearest_attainable",
        recall=f"{int(100 * nearest.recall)}%",
        precision=f"{int(100 * nearest.precision)}%",
        flag_rate=format_percent(nearest.flag_rate),
    )


def _describe_minimum(constraint: MinimumConstraint) -> str:
    return format_message(
        "constraints.minimum",
        metric=format_message(f"constraints.{constraint.metric}"),
        observed=format_rate(constraint.observed),
        minimum=format_percent(constraint.minimum),
    )


def _describe_capacities(
    recommendation: Recommendation, outcome: ConstraintResult, evaluation: Evaluation
) -> list[str]:
    """Return the contents of the review queue, and the value of one more unit of capacity."""
    max_flag_rate = evaluation.setting.constraints.capacity
    clauses = []
    if max_flag_rate:
        clauses.append(_describe_review_queue(recommendation, evaluation))

    if outcome.marginal_values_by_action:
        clauses += _describe_marginal_values(outcome.marginal_values_by_action, evaluation)
    elif max_flag_rate and outcome.marginal_value is not None:
        clauses.append(
            format_message(
                "constraints.marginal_value_at_capacity",
                fraction=format_percent(max_flag_rate),
                value=_format_marginal_value(outcome.marginal_value, evaluation),
            )
        )
    return clauses


def _describe_review_queue(recommendation: Recommendation, evaluation: Evaluation) -> str:
    scale = get_reporting_scale(recommendation, evaluation)
    flagged_fraction, caught_fraction, missed_fraction = recommendation.counts.fractions
    return format_message(
        "constraints.queue",
        scale=scale.phrase,
        flagged_count=scale.format_count(flagged_fraction),
        caught_count=scale.format_count(caught_fraction),
        missed_count=scale.format_count(missed_fraction),
    )


def _describe_marginal_values(
    marginal_values: dict[str, float], evaluation: Evaluation
) -> list[str]:
    """Return one clause per capacity. `marginal_values` is by action, in the same order."""
    setting = evaluation.setting
    clauses = []
    for capacity, action in zip(setting.constraints.queues, marginal_values, strict=False):
        values = {
            "action": format_message("constraints.review")
            if setting.costs.is_binary
            else quote_name(action),
            "value": _format_marginal_value(marginal_values[action], evaluation),
        }
        if capacity.period:
            period = format_period(capacity.period)
            clauses.append(
                format_message("constraints.marginal_value_per_period", period=period, **values)
            )
        else:
            clauses.append(format_message("constraints.marginal_value", **values))
    return clauses


def _format_marginal_value(value: float, evaluation: Evaluation) -> str:
    return append_unit(format_number(value, 2), get_cost_unit(evaluation))
