"""Sentences for those who approve a policy: the current rule, totals, regret and segments."""

from costkit.decision.ratios import format_ratio
from costkit.report.formats import (
    capitalize_first,
    format_cost_change,
    format_count,
    format_percent,
    get_magnitude,
    join_items,
    quote_name,
)
from costkit.report.messages import format_message
from costkit.report.phrases import (
    format_amount,
    format_scenario_name,
    get_reporting_scale,
    prefix_with_scenario,
)
from costkit.results.approval import CurrentRule, Segment, Totals
from costkit.results.evaluation import Evaluation
from costkit.results.record import Estimate
from costkit.results.scenarios import Scenario

# Up to this regret, as a fraction of the cost, a more precise cost ratio would gain little.
_MAX_SMALL_REGRET = 0.05


def describe_current_rule_comparison(
    current_rule: CurrentRule, scenario: Scenario, evaluation: Evaluation
) -> str:
    """Return the savings over the current rule, and the decisions that would change."""
    savings = describe_savings_over_current_rule(current_rule, scenario, evaluation)

    scale = get_reporting_scale(scenario.recommended, evaluation)
    changes = current_rule.swaps
    changed_decisions = format_message(
        "current_rule.changes",
        scale=capitalize_first(scale.phrase),
        newly_caught=scale.format_count(changes.true_positives_gained),
        no_longer_caught=scale.format_count(changes.true_positives_lost),
        alarms_saved=scale.format_count(changes.false_positives_removed),
        alarms_added=scale.format_count(changes.false_positives_added),
    )
    return prefix_with_scenario(f"{savings} {changed_decisions}", scenario, evaluation)


def describe_savings_over_current_rule(
    current_rule: CurrentRule, scenario: Scenario, evaluation: Evaluation
) -> str:
    """Return the cost of the recommendation relative to the current rule, without a capital."""
    scale = get_reporting_scale(scenario.recommended, evaluation)
    amount = get_magnitude(current_rule.saved_per_row).scale_by(scale.row_count)
    savings = current_rule.savings
    text = format_message(
        "current_rule.savings_with_amount" if evaluation.setting.volume else "current_rule.savings",
        change=format_cost_change(savings),
        amount=format_amount(amount, evaluation),
        scale=scale.phrase,
    )
    if savings.low <= 0 <= savings.high:
        text += " " + format_message("current_rule.no_clear_difference")
    return text


def describe_financial_impact(scenario: Scenario, evaluation: Evaluation) -> list[str]:
    """Return those that apply: the totals, the cost of restricting the model, and the regret."""
    recommendation = scenario.recommended
    sentences = []
    if recommendation.totals is not None:
        sentences.append(_describe_totals(recommendation.totals, scenario, evaluation))
    if scenario.constraint_cost is not None:
        sentences.append(_describe_restriction_cost(scenario.constraint_cost, scenario, evaluation))
    if recommendation.worst_regret is not None:
        sentences.append(_describe_regret(recommendation.worst_regret, scenario, evaluation))
    return sentences


def _describe_totals(totals: Totals, scenario: Scenario, evaluation: Evaluation) -> str:
    text = format_message(
        "approval.totals",
        scale=get_reporting_scale(scenario.recommended, evaluation).phrase,
        cost=format_amount(totals.cost, evaluation),
        savings=format_amount(totals.savings, evaluation),
        alerts=format_count(totals.alerts),
        catches=format_count(totals.catches),
        misses=format_count(totals.misses),
    )
    return prefix_with_scenario(text, scenario, evaluation)


def _describe_restriction_cost(
    extra_cost: Estimate, scenario: Scenario, evaluation: Evaluation
) -> str:
    """Return what a scorecard or monotone constraints add to the cost of an unrestricted model."""
    if not evaluation.setting.monotone:
        key = "approval.scorecard"
    elif evaluation.run.options.get("models") == ["points"]:
        key = "approval.scorecard_and_monotone"
    else:
        key = "approval.monotone"
    text = format_message(key, change=format_cost_change(extra_cost.scale_by(-1)))
    return prefix_with_scenario(text, scenario, evaluation)


def _describe_regret(regret: float, scenario: Scenario, evaluation: Evaluation) -> str:
    """Return the largest extra cost of applying one rule to a whole range of cost ratios."""
    is_large = regret > _MAX_SMALL_REGRET
    return format_message(
        "approval.regret",
        scenario=format_scenario_name(scenario, evaluation),
        ratio=format_ratio(scenario.ratio),
        regret=format_percent(regret),
        conclusion=format_message("approval.large_regret" if is_large else "approval.small_regret"),
    )


def describe_underperforming_segment(
    segment: Segment, scenario: Scenario, evaluation: Evaluation
) -> str:
    """Return the metrics in which `segment` is clearly worse than the whole table."""
    rates = {
        "recall": format_percent(segment.recall or 0),
        "overall_recall": format_percent(scenario.recommended.recall),
        "predicted": format_percent(segment.predicted_rate),
        "observed": format_percent(segment.observed_rate),
    }
    problems = [format_message(f"approval.{metric}", **rates) for metric in segment.worse_metrics]
    text = format_message(
        "approval.segment",
        column=quote_name(segment.column),
        value=quote_name(segment.value),
        problems=join_items(problems),
    )
    return prefix_with_scenario(text, scenario, evaluation)
