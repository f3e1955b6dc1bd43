"""Sentences that describe a recommendation, shared by the terminal, playbook and reports."""

from costkit.decision.strategy_id import StrategyId
from costkit.report.constraints import get_minimum_constraints
from costkit.report.formats import (
    capitalize_first,
    format_count,
    format_number,
    format_percent,
    format_savings,
    format_threshold,
    join_alternatives,
    quote_name,
)
from costkit.report.messages import format_message
from costkit.report.phrases import (
    format_baseline,
    format_period,
    format_positive_rows,
    get_action_verb,
    prefix_with_scenario,
)
from costkit.results.evaluation import Evaluation
from costkit.results.scenarios import Recommendation, Scenario, ScoreThreshold


def describe_recommendation(recommendation: Recommendation, evaluation: Evaluation) -> str:
    """Return the rule, its effect and the certainty of the result as one paragraph."""
    rule_and_effect = _describe_rule_and_effect(recommendation, evaluation)
    certainty = describe_certainty(recommendation, evaluation)
    return f"{capitalize_first(rule_and_effect)} {certainty}"


def describe_scenario(scenario: Scenario, evaluation: Evaluation) -> str:
    """Return one sentence with the recommended rule of `scenario` and its effect."""
    rule_and_effect = _describe_rule_and_effect(scenario.recommended, evaluation)
    return prefix_with_scenario(rule_and_effect, scenario, evaluation)


def describe_rule(recommendation: Recommendation, evaluation: Evaluation) -> str:
    """Return the decision rule as a clause, without a capital letter or a full stop."""
    if not recommendation.uses_model:
        return format_message("rule.no_model", baseline=format_baseline(recommendation.strategy))

    costs = evaluation.setting.costs
    constraints = evaluation.setting.constraints
    if not costs.is_binary:
        key = "rule.cheapest_action_within_capacity" if constraints else "rule.cheapest_action"
        return format_message(key, actions=join_alternatives(map(quote_name, costs.actions)))

    # A binary problem has at most one of these capacities, and it applies per period.
    capacity = next(iter(constraints.queues), None)
    if capacity is not None:
        format_capacity = format_percent if capacity.is_fraction else format_count
        return format_message(
            "rule.capacity_per_period",
            period=format_period(capacity.period),
            capacity=format_capacity(capacity.amount),
        )

    threshold_rule = _describe_threshold_rule(recommendation)
    if threshold_rule:
        return threshold_rule
    if constraints.capacity:
        return format_message("rule.capacity", fraction=format_percent(constraints.capacity))
    return format_message("rule.minimum_constraint" if constraints else "rule.per_row_costs")


def _describe_threshold_rule(recommendation: Recommendation) -> str:
    """Return the rule as a threshold, or "" if no single threshold applies to all rows."""
    # The fraction of the rows exactly at the threshold that are flagged.
    tie_fraction = (
        recommendation.constraint_result.tie_fraction if recommendation.constraint_result else 1
    )
    splits_ties = tie_fraction < 1

    if recommendation.score_threshold:
        rule = _describe_score_threshold(recommendation.score_threshold, is_strict=splits_ties)
    elif recommendation.threshold is not None:
        rule = format_message(
            "rule.risk_threshold", risk=format_threshold(recommendation.threshold)
        )
    else:
        return ""

    if splits_ties:
        return format_message(
            "rule.with_tie_break", rule=rule, fraction=format_percent(tie_fraction)
        )
    return rule


def _describe_score_threshold(threshold: ScoreThreshold, *, is_strict: bool) -> str:
    if threshold.is_increasing:
        comparison_key = "rule.above" if is_strict else "rule.at_least"
    else:
        comparison_key = "rule.below" if is_strict else "rule.at_most"
    return format_message(
        "rule.score_threshold",
        column=quote_name(threshold.column),
        comparison=format_message(comparison_key),
        value=format_number(threshold.value, 10),
    )


def _describe_rule_and_effect(recommendation: Recommendation, evaluation: Evaluation) -> str:
    """Return the rule with its flag rate, recall and savings, without a capital letter."""
    rule = describe_rule(recommendation, evaluation)
    if recommendation.strategy == recommendation.baseline:
        return f"{rule}."

    effect = format_message(
        f"effect.{get_action_verb(evaluation)}",
        flag_rate=format_percent(recommendation.flag_rate),
        recall=format_percent(recommendation.recall),
        positive_rows=format_positive_rows(evaluation),
        savings=_describe_savings(recommendation, evaluation),
    )
    return format_message("effect.rule_with_effect", rule=rule, effect=effect) + "."


def _describe_savings(recommendation: Recommendation, evaluation: Evaluation) -> str:
    savings = recommendation.savings
    baseline = format_baseline(recommendation.baseline)
    if savings.value >= 0:
        return format_message("effect.saves", percentage=format_savings(savings), baseline=baseline)

    if get_minimum_constraints(recommendation, evaluation):
        key = "effect.cost_of_minimum"
    else:
        key = "effect.saves_in_expectation"
    return format_message(key, percentage=format_savings(savings.scale_by(-1)), baseline=baseline)


def describe_certainty(recommendation: Recommendation, evaluation: Evaluation) -> str:
    """Return whether the model beats the baseline, then how it compares with other strategies.

    The order matters: a tie among good strategies must not read as the lack of a result.
    """
    keys = [
        _select_savings_message(recommendation, evaluation),
        _select_comparison_message(recommendation),
    ]
    positive_count = format_count(evaluation.model.test_positive_count)
    return " ".join(
        format_message(key, count=recommendation.ties, positive_count=positive_count)
        for key in keys
        if key
    )


def has_uncertain_savings(recommendation: Recommendation) -> bool:
    """Return whether a model is recommended although its savings interval includes zero."""
    savings = recommendation.savings
    return recommendation.uses_model and savings.low <= 0 < savings.high


def _select_savings_message(recommendation: Recommendation, evaluation: Evaluation) -> str | None:
    if not recommendation.uses_model:
        if evaluation.model.is_informative:
            return "certainty.signal_without_savings"
        return "certainty.no_signal"
    if recommendation.savings.low > 0:
        return "certainty.clear_savings"
    if has_uncertain_savings(recommendation):
        return "certainty.uncertain_savings"
    return None


def _select_comparison_message(recommendation: Recommendation) -> str | None:
    verdict = recommendation.verdict
    if verdict == "too few positives":
        return "certainty.too_few_positives"
    if verdict == "tie" and StrategyId.parse(recommendation.strategy).is_default:
        return "certainty.tie_with_default"
    if not recommendation.uses_model:
        return None
    if verdict == "no rival":
        return "certainty.no_alternative"
    return f"certainty.{verdict}"
