"""The text summary that `costkit evaluate` prints. The notebook view shares its parts."""

from costkit.report.ageing import describe_ageing, describe_horizon
from costkit.report.approval import describe_current_rule_comparison, describe_financial_impact
from costkit.report.checks import get_warnings
from costkit.report.constraints import describe_constraints
from costkit.report.costs import (
    describe_costs,
    describe_profitable_ratio_range,
    describe_sensitivity,
)
from costkit.report.evidence import (
    describe_dependences,
    describe_drift_settings,
    describe_score_columns,
    describe_user_estimators,
)
from costkit.report.formats import align_columns, join_paragraphs
from costkit.report.history import summarize_history
from costkit.report.phrases import prefix_with_scenario
from costkit.report.sentences import describe_certainty, describe_rule, describe_scenario
from costkit.report.tables import build_recommendation_table
from costkit.report.treatments import format_treatment_notes
from costkit.results.evaluation import Evaluation


def format_summary(evaluation: Evaluation) -> str:
    """Return the warnings, the costs, the recommendations and their details as plain text."""
    # The "limits" check is omitted because the details contain the same sentences.
    warnings = [
        f"{check.status.upper()}: {check.message} {check.fix} {check.command}".strip()
        for check in get_warnings(evaluation)
        if check.name != "limits"
    ]
    inputs = [
        *describe_costs(evaluation),
        *describe_score_columns(evaluation),
        *describe_dependences(evaluation),
        *describe_drift_settings(evaluation),
    ]
    paragraphs = [
        warnings,
        inputs,
        describe_first_scenario(evaluation),
        align_columns(build_recommendation_table(evaluation)),
        describe_details(evaluation),
        summarize_history(evaluation),
    ]
    return join_paragraphs(paragraphs)


def describe_first_scenario(evaluation: Evaluation) -> list[str]:
    """Return lines on the recommended rule with its effect, any horizon, and the certainty."""
    scenario = evaluation.scenarios[0]
    return [
        describe_scenario(scenario, evaluation),
        *describe_horizon(evaluation),
        describe_certainty(scenario.recommended, evaluation),
    ]


def describe_details(evaluation: Evaluation) -> list[str]:
    """Return the lines that follow the table of recommendations."""
    scenarios = evaluation.scenarios
    lines = [*describe_ageing(evaluation), *describe_user_estimators(evaluation)]
    for scenario in scenarios:
        if scenario.current:
            lines.append(describe_current_rule_comparison(scenario.current, scenario, evaluation))
        lines += describe_financial_impact(scenario, evaluation)
        lines += describe_constraints(scenario, evaluation)

    # The table has no column for score thresholds, and only the first rule is printed above it.
    for scenario in scenarios[1:]:
        if scenario.recommended.score_threshold:
            rule = describe_rule(scenario.recommended, evaluation)
            lines.append(prefix_with_scenario(f"{rule}.", scenario, evaluation))

    lines.append(describe_profitable_ratio_range(evaluation))
    if len(scenarios) == 1:
        lines.append(describe_sensitivity(scenarios[0], evaluation))
    lines += format_treatment_notes(evaluation).values()
    return lines
