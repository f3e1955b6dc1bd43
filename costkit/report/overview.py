"""The first screen of the report: the recommended rule, its savings and the next step."""

from typing import NamedTuple

from costkit.report.ageing import describe_horizon, recommend_retraining, select_backtest
from costkit.report.approval import describe_savings_over_current_rule
from costkit.report.checks import get_most_severe_check
from costkit.report.commands import format_predict_command
from costkit.report.formats import (
    TextTable,
    capitalize_first,
    format_cost_change,
    format_count,
    format_percent,
    format_savings,
    get_magnitude,
    quote_name,
)
from costkit.report.history import describe_history
from costkit.report.messages import format_message, get_table_header
from costkit.report.phrases import (
    format_amount,
    format_baseline,
    format_false_negative_cost,
    format_labels,
    format_positive_rows,
    format_scenario_name,
    get_action_verb,
    get_reporting_scale,
)
from costkit.report.sentences import describe_certainty, describe_rule
from costkit.results.evaluation import Check, Evaluation
from costkit.results.scenarios import Recommendation, Scenario


class OverviewItem(NamedTuple):
    """A labelled paragraph of the overview, optionally followed by a shell command."""

    label: str
    text: str
    command: str = ""
    is_warning: bool = False


class Overview(NamedTuple):
    """The text of the first screen, which describes the first scenario.

    `leak_warning` is shown above the rule. `scenario_table` is empty if there is one scenario.
    """

    title: str
    language: str
    direction: str
    leak_warning: Check | None
    condition: str
    rule: str
    items: list[OverviewItem]
    scenarios_heading: str
    scenario_table: TextTable


def build_overview(evaluation: Evaluation, language: str) -> Overview:
    """Return the overview. Call it inside `use_language(language)`."""
    data = evaluation.data
    scenario = evaluation.scenarios[0]
    recommendation = scenario.recommended

    if data.leakage_candidates:
        leak_warning = get_most_severe_check(evaluation)
        certainty = format_message("certainty.suspected_leak")
        caveats = []
        predict_instruction = format_message("overview.predict_despite_leak")
    else:
        leak_warning = None
        certainty = _describe_certainty_with_intervals(recommendation, evaluation)
        caveats = [_build_caveat_item(evaluation)]
        predict_instruction = format_message("overview.predict")

    savings_sentences = [_describe_savings(scenario, evaluation), *describe_horizon(evaluation)]
    backtest = select_backtest(evaluation)
    if backtest and recommendation.uses_model:
        savings_sentences.append(recommend_retraining(backtest))

    items = [
        OverviewItem(format_message("overview.savings_label"), " ".join(savings_sentences)),
        OverviewItem(format_message("overview.certainty_label"), certainty),
        OverviewItem(
            format_message("overview.catches_label"), _describe_catches(recommendation, evaluation)
        ),
        *caveats,
        _build_next_step_item(predict_instruction, evaluation),
        *_build_history_items(evaluation),
    ]
    return Overview(
        title=format_message(
            "overview.title", target=quote_name(data.target), name=quote_name(data.name)
        ),
        language=language,
        direction=format_message("direction"),
        leak_warning=leak_warning,
        condition=_describe_cost_assumption(scenario, evaluation),
        rule=capitalize_first(describe_rule(recommendation, evaluation)) + ".",
        items=items,
        scenarios_heading=format_message("overview.scenarios_heading"),
        scenario_table=_build_scenario_table(evaluation) if len(evaluation.scenarios) > 1 else [],
    )


def _describe_cost_assumption(scenario: Scenario, evaluation: Evaluation) -> str:
    if evaluation.setting.costs.is_explicit:
        return format_message("overview.condition_costs")

    # Only a range of ratios has a regret.
    is_range = scenario.recommended.worst_regret is not None
    return format_message(
        "overview.condition_range" if is_range else "overview.condition_ratio",
        label=format_labels(evaluation)[1],
        ratio=format_false_negative_cost(scenario),
    )


def _describe_savings(scenario: Scenario, evaluation: Evaluation) -> str:
    """Return the savings over the current rule if there is one, and else over the baseline."""
    if scenario.current is not None:
        text = describe_savings_over_current_rule(scenario.current, scenario, evaluation)
        return capitalize_first(text)

    recommendation = scenario.recommended
    if recommendation.strategy == recommendation.baseline:
        return format_message("overview.no_savings")

    change = format_cost_change(recommendation.savings)
    baseline = format_baseline(recommendation.baseline)
    if recommendation.totals is None:
        return format_message("overview.savings", change=change, baseline=baseline)
    return format_message(
        "overview.savings_with_amount",
        change=change,
        baseline=baseline,
        amount=format_amount(get_magnitude(recommendation.totals.savings), evaluation),
        scale=get_reporting_scale(recommendation, evaluation).phrase,
    )


def _describe_certainty_with_intervals(
    recommendation: Recommendation, evaluation: Evaluation
) -> str:
    text = describe_certainty(recommendation, evaluation)
    if recommendation.uses_model:
        text += " " + format_message("overview.intervals")
    return text


def _describe_catches(recommendation: Recommendation, evaluation: Evaluation) -> str:
    scale = get_reporting_scale(recommendation, evaluation)
    flagged_fraction, caught_fraction, missed_fraction = recommendation.counts.fractions
    caught_count = round(scale.row_count * caught_fraction)
    missed_count = round(scale.row_count * missed_fraction)
    return format_message(
        f"overview.{get_action_verb(evaluation)}",
        scale=capitalize_first(scale.phrase),
        flagged_count=scale.format_count(flagged_fraction),
        flag_rate=format_percent(recommendation.flag_rate),
        caught_count=format_count(caught_count),
        positive_count=format_count(caught_count + missed_count),
        positive_rows=format_positive_rows(evaluation),
        recall=format_percent(recommendation.recall),
    )


def _build_caveat_item(evaluation: Evaluation) -> OverviewItem:
    label = format_message("overview.caveat_label")
    check = get_most_severe_check(evaluation)
    if check is None:
        return OverviewItem(label, format_message("overview.default_caveat"))

    text = f"{check.message} {check.fix}".strip()
    return OverviewItem(label, text, check.command, is_warning=check.status != "ask")


def _build_next_step_item(predict_instruction: str, evaluation: Evaluation) -> OverviewItem:
    label = format_message("overview.next_step_label")
    if not evaluation.model.is_informative:
        return OverviewItem(label, format_message("overview.add_features"), evaluation.run.command)
    return OverviewItem(label, predict_instruction, format_predict_command(evaluation))


def _build_history_items(evaluation: Evaluation) -> list[OverviewItem]:
    description = describe_history(evaluation)
    if description is None or not description.is_prominent:
        return []
    label = format_message("overview.history_label")
    return [OverviewItem(label, description.text, description.command)]


def _build_scenario_table(evaluation: Evaluation) -> TextTable:
    table = [get_table_header("overview.scenarios_header")]
    for scenario in evaluation.scenarios:
        recommendation = scenario.recommended
        row = [
            format_scenario_name(scenario, evaluation),
            capitalize_first(describe_rule(recommendation, evaluation)),
            format_savings(recommendation.savings),
            format_percent(recommendation.flag_rate),
            format_percent(recommendation.recall),
        ]
        table.append(row)
    return table
