"""Checks that the positive label and the costs are the ones that the user meant."""

from collections.abc import Iterator

from costkit.errors import format_option
from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.commands import format_suggestion
from costkit.report.costs import describe_costs, describe_sensitivity
from costkit.report.formats import format_count, format_number, quote_name
from costkit.report.phrases import format_positive_rows
from costkit.results.evaluation import Evaluation

# The cost is concentrated if half of it is in at most this many positives, and a tenth of all.
_MAX_CONCENTRATED_POSITIVES = 15
# The loss from a cost ratio that is wrong by a factor of 2, as a fraction of the cost.
_MAX_TOLERATED_LOSS = 0.2


@register_check("positive-label", section="Costs")
def check_positive_label(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Ask the user to confirm a positive label that was inferred."""
    data = evaluation.data
    message = messages.format(
        "message",
        positive_count=format_count(data.positive_count),
        positive_rows=format_positive_rows(evaluation),
        target=quote_name(data.target),
    )
    if evaluation.setting.positive_was_given:
        yield CheckOutcome("pass", message)
    else:
        negative_label = data.labels[0]
        suggestion = format_option("positive", negative_label)
        yield CheckOutcome("ask", message, messages.format("fix"), suggestion)


@register_check("cost-direction", section="Costs")
def check_cost_direction(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Warn if a false positive costs more than a false negative in every scenario."""
    message = " ".join(describe_costs(evaluation))
    if all(scenario.ratio < 1 for scenario in evaluation.scenarios):
        yield CheckOutcome("warn", message, messages.format("fix"))
    else:
        yield CheckOutcome("pass", message)


@register_check("cost-units", section="Costs")
def check_cost_units(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Suggest costs in money if only ratios were given."""
    costs = evaluation.setting.costs
    if costs.is_explicit:
        yield CheckOutcome("pass", messages.format("given", ratio=format_number(costs.ratio)))
    else:
        suggestion = format_suggestion(evaluation, cost_fp="FP", cost_fn="FN")
        yield CheckOutcome("ask", messages.format("message"), messages.format("fix"), suggestion)


@register_check("large-stakes", section="Costs")
def check_cost_concentration(
    evaluation: Evaluation, messages: CheckMessages
) -> Iterator[CheckOutcome]:
    """Warn if a few positives hold half of the misclassification cost. Needs per-row costs."""
    top_count = evaluation.setting.costs.half_cost_positive_count
    if not top_count:
        return

    positive_count = evaluation.data.positive_count
    message = messages.format(
        "message", top_count=format_count(top_count), positive_count=format_count(positive_count)
    )
    if top_count <= min(_MAX_CONCENTRATED_POSITIVES, positive_count / 10):
        yield CheckOutcome("warn", message, messages.format("fix"))
    else:
        yield CheckOutcome("pass", message)


@register_check("cost-sensitivity", section="Costs")
def check_cost_sensitivity(
    evaluation: Evaluation, messages: CheckMessages
) -> Iterator[CheckOutcome]:
    """Ask for a more precise cost ratio in each scenario where a wrong one is expensive."""
    for scenario in evaluation.scenarios:
        message = describe_sensitivity(scenario, evaluation)
        worst_loss = max(sensitivity.relative_regret for sensitivity in scenario.sensitivity)
        if worst_loss > _MAX_TOLERATED_LOSS:
            yield CheckOutcome("ask", message, messages.format("fix"))
        else:
            yield CheckOutcome("pass", message)
