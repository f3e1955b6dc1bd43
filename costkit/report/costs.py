"""Sentences about the costs, and about how the result depends on the cost ratio."""

from costkit.decision.ratios import format_ratio
from costkit.report.formats import (
    format_number,
    format_percent,
    join_alternatives,
    join_items,
    quote_name,
)
from costkit.report.messages import format_message
from costkit.report.phrases import format_false_negative_cost, format_labels, format_scenario_name
from costkit.results.evaluation import Evaluation
from costkit.results.scenarios import Scenario, Sensitivity


def describe_costs(evaluation: Evaluation) -> list[str]:
    """Return one sentence for the cost ratios, or one per true label of a given cost matrix."""
    costs = evaluation.setting.costs
    labels = format_labels(evaluation)
    if not costs.is_explicit:
        ratios = join_alternatives(map(format_false_negative_cost, evaluation.scenarios))
        return [
            format_message(
                "costs.ratios", negative_label=labels[0], positive_label=labels[1], ratios=ratios
            )
        ]

    sentences = []
    for label, formulas in zip(labels, costs.formulas, strict=True):
        cells = [
            format_message("costs.matrix_cell", action=quote_name(action), formula=formula)
            for action, formula in zip(costs.actions, formulas, strict=True)
        ]
        sentences.append(format_message("costs.matrix_row", label=label, cells=join_items(cells)))
    if costs.savings_origin:
        sentences.append(format_message("costs.savings_origin"))
    return sentences


def describe_profitable_ratio_range(evaluation: Evaluation) -> str:
    """Return the range of cost ratios in which the model clearly beats the baseline."""
    has_capacity = bool(evaluation.setting.constraints.capacity)
    baseline = format_message(
        "ratio.capacity_baseline" if has_capacity else "ratio.constant_baseline"
    )
    if evaluation.profitable_ratio_range is None:
        return format_message("ratio.never_profitable", baseline=baseline)

    low, high = evaluation.profitable_ratio_range
    return format_message(
        "ratio.profitable_range", baseline=baseline, low=format_ratio(low), high=format_ratio(high)
    )


def describe_sensitivity(scenario: Scenario, evaluation: Evaluation) -> str:
    """Return the loss from keeping the rule if a miss really costs half or twice as much."""
    at_half_cost, at_double_cost = scenario.sensitivity
    return format_message(
        "ratio.sensitivity",
        scenario=format_scenario_name(scenario, evaluation),
        loss_at_half=_format_loss(at_half_cost),
        loss_at_double=_format_loss(at_double_cost),
    )


def _format_loss(sensitivity: Sensitivity) -> str:
    if not sensitivity.regret:
        return format_message("ratio.no_loss")
    return format_message(
        "ratio.loss",
        cost=format_number(sensitivity.regret, 2),
        fraction=format_percent(sensitivity.relative_regret),
    )
