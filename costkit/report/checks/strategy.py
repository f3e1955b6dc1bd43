"""Checks of the recommended rule: its savings, the current rule, segments and constraints."""

from collections.abc import Iterator

from costkit.report.approval import (
    describe_current_rule_comparison,
    describe_underperforming_segment,
)
from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.constraints import describe_constraints, get_minimum_constraints
from costkit.report.costs import describe_profitable_ratio_range
from costkit.report.sentences import describe_certainty, describe_scenario, has_uncertain_savings
from costkit.results.evaluation import Evaluation


@register_check("strategy", section="Strategy")
def check_savings(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report each scenario's rule, and ask for caution if it may save nothing."""
    for scenario in evaluation.scenarios:
        rule_and_effect = describe_scenario(scenario, evaluation)
        certainty = describe_certainty(scenario.recommended, evaluation)
        message = f"{rule_and_effect} {certainty}"
        if has_uncertain_savings(scenario.recommended):
            yield CheckOutcome("ask", message, messages.format("fix"))
        else:
            yield CheckOutcome("pass", message)


@register_check("current", section="Strategy")
def check_current_rule(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Compare with the current rule, and warn if it may have determined which rows have labels."""
    selection_symptom = evaluation.setting.selective_labels
    if selection_symptom:
        message = messages.format("message", symptom=messages.format(selection_symptom))
        yield CheckOutcome("warn", message, messages.format("fix"))

    for scenario in evaluation.scenarios:
        if scenario.current is None:
            continue
        message = describe_current_rule_comparison(scenario.current, scenario, evaluation)
        if scenario.current.savings.low > 0:
            yield CheckOutcome("pass", message)
        else:
            yield CheckOutcome("ask", message, messages.format("no_savings_fix"))


@register_check("segments", section="Strategy")
def check_segments(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Warn about the segments whose recall or calibration is clearly worse."""
    # One sentence per segment. In reverse order, the earliest scenario overwrites the others.
    sentences_by_segment = {}
    for scenario in reversed(evaluation.scenarios):
        for segment in scenario.segments:
            if segment.worse_metrics:
                sentence = describe_underperforming_segment(segment, scenario, evaluation)
                sentences_by_segment[segment.column, segment.value] = sentence

    if sentences_by_segment:
        yield CheckOutcome("warn", " ".join(sentences_by_segment.values()), messages.format("fix"))
    elif evaluation.scenarios[0].segments:
        yield CheckOutcome("pass", messages.format("none"))


@register_check("limits", section="Strategy")
def check_constraints(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Fail if a minimum recall or precision is unattainable, and warn if held-out rows miss it."""
    for scenario in evaluation.scenarios:
        recommendation = scenario.recommended
        if recommendation.constraint_result is None:
            continue

        message = " ".join(describe_constraints(scenario, evaluation))
        minimum_constraints = get_minimum_constraints(recommendation, evaluation)
        if not recommendation.constraint_result.is_attainable:
            yield CheckOutcome("fail", message, messages.format("unattainable_fix"))
        elif any(constraint.is_clearly_violated for constraint in minimum_constraints):
            yield CheckOutcome("warn", message, messages.format("violated_fix"))
        else:
            yield CheckOutcome("pass", message)


@register_check("paying-range", section="Strategy")
def check_profitable_ratio_range(
    evaluation: Evaluation, messages: CheckMessages
) -> Iterator[CheckOutcome]:
    """Report the cost ratios at which the model clearly beats the baseline."""
    message = describe_profitable_ratio_range(evaluation)
    yield CheckOutcome("pass" if evaluation.profitable_ratio_range else "ask", message)
