"""Sentences about how the estimates were validated, and about the user's scores and estimators."""

from costkit.decision.strategy_id import ModelId, SourceKind, StrategyId
from costkit.errors import format_option
from costkit.report.durations import format_duration
from costkit.report.formats import (
    format_cost_change,
    format_count,
    format_number,
    format_percent,
    format_rate,
    format_whole_percent,
    join_items,
    quote_name,
)
from costkit.report.messages import format_message
from costkit.report.phrases import (
    format_positive_rows,
    format_unconstrained_scenario_name,
    prefix_with_scenario,
)
from costkit.results.evaluation import Dependence, Evaluation

# Under a trend, random and forward folds can save about the same, which is not worth quoting.
_MIN_QUOTED_SAVINGS_GAP = 0.05


def describe_validation(evaluation: Evaluation) -> list[str]:
    """Return paragraphs on the rows that were evaluated and on how they were split."""
    data = evaluation.data
    # A temporal split uses the earliest rows for training only.
    is_temporal = evaluation.model.test_row_count < get_used_row_count(evaluation)
    split = format_message(
        "evidence.temporal_split" if is_temporal else "evidence.random_split",
        positive_rows=format_positive_rows(evaluation),
        positive_count=format_count(data.positive_count),
        row_count=format_count(data.row_count),
        evaluated_count=format_count(evaluation.scenarios[0].recommended.counts.total),
    )
    baseline = format_message("evidence.baseline")
    return [
        f"{split} {baseline}",
        *describe_sampling(evaluation),
        *describe_dependences(evaluation),
        *describe_drift_settings(evaluation),
    ]


def get_used_row_count(evaluation: Evaluation) -> int:
    """Return the size of the sample, or of the table if it was not sampled."""
    return evaluation.data.sampled_row_count or evaluation.data.row_count


def describe_sampling(evaluation: Evaluation) -> list[str]:
    """Return one paragraph if a large table was sampled, and otherwise none."""
    data = evaluation.data
    if not data.sampled_row_count:
        return []

    text = format_message("evidence.sampled", row_count=format_count(data.sampled_row_count))
    if data.unused_rows_gain:
        text += " " + format_message(
            "evidence.unused_rows", fraction=format_rate(data.unused_rows_gain)
        )
    return [text]


def describe_dependences(evaluation: Evaluation) -> list[str]:
    return [describe_dependence(dependence, evaluation) for dependence in evaluation.dependences]


def describe_dependence(dependence: Dependence, evaluation: Evaluation) -> str:
    """Return how the folds respect `dependence`, and the savings with and without that."""
    return format_message(
        _select_dependence_key(dependence, evaluation),
        column=quote_name(dependence.column or ""),
        scenario=format_unconstrained_scenario_name(evaluation),
        savings_on_seen=format_whole_percent(dependence.savings_on_seen),
        savings_on_new=format_whole_percent(dependence.savings_on_new),
    )


def _select_dependence_key(dependence: Dependence, evaluation: Evaluation) -> str:
    if dependence.kind != "time":
        return f"dependence.{dependence.kind}"
    if evaluation.temporal is None:
        return "dependence.whole_periods"
    overstated_savings = dependence.savings_on_seen - max(dependence.savings_on_new, 0)
    if overstated_savings < _MIN_QUOTED_SAVINGS_GAP:
        return "dependence.time_without_savings"
    return "dependence.time"


def describe_drift_settings(evaluation: Evaluation) -> list[str]:
    """Return one sentence for each way in which a temporal run allowed for drift."""
    temporal = evaluation.temporal
    if temporal is None:
        return []

    sentences = []
    if temporal.is_trending:
        sentences.append(format_message("drift.trend"))
    if temporal.half_life is not None:
        half_life = format_duration(temporal.half_life, temporal)
        sentences.append(format_message("drift.half_life", duration=half_life))
    if columns := temporal.transient_columns:
        sentence = format_message(
            "drift.transient_columns",
            columns=join_items(map(quote_name, columns)),
            options=" ".join(format_option("keep", column) for column in columns),
        )
        sentences.append(sentence)
    return sentences


def describe_score_columns(evaluation: Evaluation) -> list[str]:
    """Return, for each of the user's score columns, whether it is a calibrated probability."""
    data = evaluation.data
    candidates_by_model = {candidate.model: candidate for candidate in evaluation.candidates}
    sentences = []
    for column, kind in data.scores.items():
        candidate = candidates_by_model[ModelId(SourceKind.SCORE_COLUMN, column).display_name]
        if kind == "score":
            key = "scores.not_probability"
        elif candidate.raw_is_calibrated:
            key = "scores.calibrated"
        else:
            key = "scores.uncalibrated"

        description = format_message(
            key,
            implied=format_percent(candidate.mean_raw),
            observed=format_percent(evaluation.model.prevalence),
        )
        if column in data.decreasing_scores:
            description = format_message("scores.decreasing", description=description)

        auprc = format_number(candidate.auprc, 2)
        sentences.append(
            format_message(
                "scores.summary", column=quote_name(column), description=description, auprc=auprc
            )
        )
    return sentences


def describe_user_estimators(evaluation: Evaluation) -> list[str]:
    """Return each user estimator's cost against the built-in model, and how to deploy it."""
    sentences = []
    for scenario in evaluation.scenarios:
        for comparison in scenario.own_models:
            text = format_message(
                f"user_estimator.{comparison.verdict}",
                name=quote_name(comparison.model),
                built_in_model=StrategyId.parse(comparison.baseline).model_name,
                change=format_cost_change(comparison.savings),
            )
            sentences.append(prefix_with_scenario(text, scenario, evaluation))

    for name, columns in evaluation.score_columns.items():
        column_list = join_items(map(quote_name, columns))
        sentences.append(
            format_message(
                "user_estimator.score_columns", name=quote_name(name), columns=column_list
            )
        )
    return sentences
