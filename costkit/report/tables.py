"""The tables of the reports and the terminal, as rows of text with the header first."""

from collections.abc import Sequence
from typing import NamedTuple

from costkit.decision.strategy_id import StrategyId
from costkit.report.formats import (
    TextTable,
    capitalize_first,
    drop_empty_columns,
    format_cost_change,
    format_count,
    format_estimate,
    format_number,
    format_percent,
    format_rate,
    format_savings,
    format_threshold,
    quote_name,
)
from costkit.report.messages import format_message, get_table_header
from costkit.report.phrases import ReportingScale
from costkit.report.treatments import format_treatment_name
from costkit.results.approval import CurrentRule, EffectCurve, Segment
from costkit.results.diagnostics import ModelQuality
from costkit.results.evaluation import Evaluation
from costkit.results.record import Estimate
from costkit.results.scenarios import RankedStrategy, Recommendation, Scenario

_MAX_TOP_STRATEGIES = 6
_MAX_IMPORTANCE_ROWS = 8
_MIN_IMPORTANCE = 0.005
_PERCENTAGE_METRICS = ("accuracy", "precision", "recall", "specificity", "balanced_accuracy")


class StrategyTables(NamedTuple):
    """A scenario's strategies, cheapest first, split into two tables.

    `main` has the cheapest strategies, the recommended one and the baseline. `recommended_index`
    is the position of the recommended one among its rows, not counting the header.
    """

    main: TextTable
    remaining: TextTable
    recommended_index: int | None


def build_recommendation_table(evaluation: Evaluation) -> TextTable:
    """Return the recommended strategy of each scenario."""
    table = [get_table_header("table.recommendations")]
    for scenario in evaluation.scenarios:
        recommendation = scenario.recommended
        row = [
            scenario.name,
            recommendation.strategy,
            format_percent(recommendation.flag_rate),
            format_percent(recommendation.recall),
            format_estimate(recommendation.cost_per_row),
            format_savings(recommendation.savings),
            recommendation.verdict,
        ]
        table.append(row)
    return table


def build_action_table(scenario: Scenario) -> TextTable:
    """Return the range of risks in which each action is taken, and its fraction of the rows."""
    table = [get_table_header("table.actions")]
    for action_range in scenario.actions:
        if action_range.risks:
            low, high = action_range.risks
            risks = format_message("range", low=format_threshold(low), high=format_threshold(high))
        else:
            risks = format_message("table.never_cheapest")
        table.append([action_range.action, risks, format_percent(action_range.row_fraction)])
    return table


def build_changed_decision_table(current_rule: CurrentRule, scale: ReportingScale) -> TextTable:
    """Return the number of rows that the recommendation and the current rule decide differently."""
    changes = current_rule.swaps
    return [
        [capitalize_first(scale.phrase), *get_table_header("current_rule.header")],
        [
            format_message("current_rule.cases"),
            scale.format_count(changes.true_positives_gained),
            scale.format_count(changes.true_positives_lost),
        ],
        [
            format_message("current_rule.false_alarms"),
            scale.format_count(changes.false_positives_added),
            scale.format_count(changes.false_positives_removed),
        ],
    ]


def build_scorecard_table(evaluation: Evaluation) -> TextTable:
    """Return a row for each condition. Only a column's first row has its name."""
    table = [get_table_header("table.scorecard")]
    previous_column = None
    for line in evaluation.scorecard:
        name = "" if line.column == previous_column else line.column
        table.append([name, line.condition, str(line.points)])
        previous_column = line.column
    return table


def build_treatment_table(scenario: Scenario, evaluation: Evaluation) -> TextTable:
    """Return each treatment's cost against no treatment, with and without calibration."""
    table = [get_table_header("table.treatments")]
    for effect in scenario.treatments:
        candidate_name = f"{effect.model}/{effect.treatment}"
        row = [
            format_treatment_name(effect.treatment),
            _mark_if_screened(effect.model, candidate_name, evaluation),
            format_cost_change(effect.savings),
            format_cost_change(effect.uncalibrated),
        ]
        table.append(row)
    return table


def build_importance_table(evaluation: Evaluation) -> TextTable:
    """Return the most important columns, and the direction of their effects.

    The importances come from the effect curves if there are any, and else from permutation.
    """
    curves = evaluation.effects
    importances = {column: curve.importance for column, curve in curves.items() if curve.importance}
    if not importances:
        importances = evaluation.feature_importances

    rows = []
    for column, importance in importances.items():
        if importance >= _MIN_IMPORTANCE:
            direction = _describe_direction(curves.get(column))
            rows.append([column, format_percent(round(importance, 2)), direction])
    return drop_empty_columns([get_table_header("table.importances"), *rows[:_MAX_IMPORTANCE_ROWS]])


def _describe_direction(curve: EffectCurve | None) -> str:
    if curve is None or not curve.values:
        return ""

    points = list(zip(curve.log_odds, curve.values, strict=True))
    _, lowest_risk_value = min(points)
    _, highest_risk_value = max(points)
    return format_message(
        f"effect_direction.{curve.direction}",
        low=quote_name(lowest_risk_value),
        high=quote_name(highest_risk_value),
    )


def build_segment_table(scenario: Scenario) -> TextTable:
    rows = [_build_segment_row(segment) for segment in scenario.segments]
    return drop_empty_columns([get_table_header("table.segments"), *rows])


def _build_segment_row(segment: Segment) -> list[str]:
    recall = ""
    if segment.recall_interval:
        recall = format_rate(Estimate(segment.recall or 0, segment.recall_interval))
    return [
        f"{segment.column}: {segment.value}",
        format_count(segment.row_count),
        format_estimate(Estimate(segment.cost_per_row, segment.interval)),
        format_rate(Estimate(segment.flag_rate, segment.flag_rate_interval)),
        recall,
        format_percent(segment.predicted_rate),
        format_rate(Estimate(segment.observed_rate, segment.observed_interval)),
        ", ".join(segment.worse_metrics),
    ]


def build_strategy_tables(scenario: Scenario, evaluation: Evaluation) -> StrategyTables:
    always_shown = (scenario.recommended.strategy, scenario.recommended.baseline)
    main_strategies: list[RankedStrategy] = []
    remaining_strategies: list[RankedStrategy] = []
    recommended_index = None
    for rank, ranked in enumerate(scenario.strategies):
        if rank >= _MAX_TOP_STRATEGIES and ranked.strategy not in always_shown:
            remaining_strategies.append(ranked)
            continue
        if ranked.status == "picked":
            recommended_index = len(main_strategies)
        main_strategies.append(ranked)

    return StrategyTables(
        main=_build_strategy_table(main_strategies, evaluation),
        remaining=_build_strategy_table(remaining_strategies, evaluation),
        recommended_index=recommended_index,
    )


def _build_strategy_table(
    strategies: Sequence[RankedStrategy], evaluation: Evaluation
) -> TextTable:
    table = [get_table_header("table.strategies")]
    for ranked in strategies:
        candidate_name = str(StrategyId.parse(ranked.strategy).model)
        row = [
            _mark_if_screened(ranked.strategy, candidate_name, evaluation),
            format_estimate(ranked.cost_per_row),
            format_savings(ranked.savings),
            format_percent(ranked.flag_rate),
            format_percent(ranked.recall),
            format_message(f"standing.{ranked.status}"),
        ]
        table.append(row)
    return table


def _mark_if_screened(text: str, candidate_name: str, evaluation: Evaluation) -> str:
    """Return `text`, with a marker if the candidate is one of the small screening models."""
    screening = evaluation.screening
    if screening and candidate_name in screening.candidate_names:
        return format_message("table.screening_marker", name=text)
    return text


def build_confusion_table(recommendation: Recommendation, evaluation: Evaluation) -> TextTable:
    """Return the number of rows for each true label and action."""
    header = [format_message("table.true_label")]
    for action in evaluation.setting.costs.actions:
        header.append(format_message("table.decided", action=quote_name(action)))

    table = [header]
    for label, counts in zip(evaluation.data.labels, recommendation.actions_by_label, strict=True):
        table.append([quote_name(label), *map(format_count, counts)])
    return table


def build_metric_table(evaluation: Evaluation) -> TextTable:
    """Return a row for each classification metric, with a column for each scenario."""
    scenarios = evaluation.scenarios
    table = [[format_message("table.metric"), *(scenario.name for scenario in scenarios)]]
    for metric in scenarios[0].recommended.metrics:
        row = [format_message(f"metric.{metric}")]
        for scenario in scenarios:
            value = scenario.recommended.metrics[metric]
            row.append(format_percent(value) if metric in _PERCENTAGE_METRICS else f"{value:.2f}")
        table.append(row)
    return table


def build_candidate_table(evaluation: Evaluation) -> TextTable:
    """Return the ranking and calibration metrics of each fitted model, lowest log loss first."""
    # A score column of kind "score" leaves the range 0 to 1, so its mean is not a risk.
    has_raw_probabilities = "score" not in evaluation.data.scores.values()
    table = [get_table_header("table.candidates")]
    for candidate in sorted(evaluation.candidates, key=_get_log_loss):
        row = [
            _mark_if_screened(candidate.name, candidate.name, evaluation),
            format_number(candidate.auprc, 2),
            f"{candidate.roc_auc:.2f}",
            format_number(candidate.log_loss),
            format_number(candidate.brier),
            format_percent(candidate.mean_raw) if has_raw_probabilities else "",
            candidate.effect or "",
        ]
        table.append(row)
    return drop_empty_columns(table)


def _get_log_loss(candidate: ModelQuality) -> float:
    return candidate.log_loss


def build_calibration_table(evaluation: Evaluation) -> TextTable:
    """Return the calibration intercept and slope, before and after calibration."""
    table = [get_table_header("table.calibration")]
    for stage, reliability in evaluation.model.reliability.items():
        slope = format_estimate(reliability.slope) if reliability.slope else ""
        table.append(
            [format_message(f"table.{stage}"), format_estimate(reliability.intercept), slope]
        )
    return drop_empty_columns(table)


def build_reliability_table(evaluation: Evaluation) -> TextTable:
    """Return the predicted and the observed rate in each bin of calibrated probabilities."""
    table = [get_table_header("table.reliability")]
    for risk_bin in evaluation.model.after_calibration.bins:
        row = [
            format_percent(risk_bin.predicted_rate),
            format_rate(Estimate(risk_bin.observed_rate, risk_bin.interval)),
            format_count(risk_bin.positive_count),
            format_count(risk_bin.row_count),
        ]
        table.append(row)
    return table


def build_column_type_table(evaluation: Evaluation) -> TextTable:
    rows = [[column, kind] for column, kind in evaluation.data.features.items()]
    return [get_table_header("table.columns"), *rows]
