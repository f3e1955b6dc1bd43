"""Checks of the table: leakage, class balance, sample size, duplicates and prevalence."""

from collections.abc import Iterator

from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.commands import format_drop_command, format_suggestion
from costkit.report.evidence import describe_sampling
from costkit.report.formats import format_count, format_number, format_percent, quote_name
from costkit.results.evaluation import Evaluation

_MIN_POSITIVES_TO_PASS = 100
_MIN_POSITIVES_TO_COMPARE = 30


@register_check("leaks", section="Data")
def check_leakage(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Warn about each leakage candidate, and ask about a feature that dominates the model."""
    data = evaluation.data
    # A score column is meant to dominate, and cannot be dropped.
    has_score_columns = bool(data.scores)

    for column, reason in data.leakage_candidates.items():
        message = messages.format("message", column=quote_name(column), reason=reason)
        if has_score_columns:
            yield CheckOutcome("warn", message, messages.format("score_fix"))
        else:
            command = format_drop_command(evaluation, column)
            fix = messages.format("fix" if command else "only_feature_fix")
            yield CheckOutcome("warn", message, fix, command)

    if data.dominant_column and not has_score_columns:
        message = messages.format("dominant", column=quote_name(data.dominant_column))
        command = format_drop_command(evaluation, data.dominant_column)
        yield CheckOutcome("ask", message, messages.format("dominant_fix"), command)
    elif not data.leakage_candidates:
        yield CheckOutcome("pass", messages.format("none"), messages.format("reminder"))


@register_check("imbalance", section="Data")
def check_imbalance(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report the class balance, and the sampling of a large table."""
    positive_count = evaluation.data.positive_count
    row_count = evaluation.data.row_count
    message = messages.format(
        "message",
        positive_count=format_count(positive_count),
        row_count=format_count(row_count),
        prevalence=format_percent(positive_count / row_count),
        rows_per_positive=format_number(row_count / positive_count, 2),
    )
    yield CheckOutcome("pass", message)
    for paragraph in describe_sampling(evaluation):
        yield CheckOutcome("pass", paragraph)


@register_check("enough-positives", section="Data")
def check_positive_count(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Warn or fail if the estimates rest on too few independent positives."""
    positive_count = evaluation.model.test_positive_count
    message = messages.format("message", positive_count=format_count(positive_count))
    if positive_count >= _MIN_POSITIVES_TO_PASS:
        yield CheckOutcome("pass", message)
    elif positive_count >= _MIN_POSITIVES_TO_COMPARE:
        yield CheckOutcome("warn", message, messages.format("fix"))
    else:
        yield CheckOutcome("fail", message, messages.format("fix"))


@register_check("copies", section="Data")
def check_duplicate_rows(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Warn if the table looks oversampled and the true prevalence was not given."""
    data = evaluation.data
    duplicates = messages.format(
        "duplicates",
        row_count=format_count(data.duplicate_row_count),
        count=data.duplicate_row_count,
    )
    if data.is_oversampled and evaluation.setting.prevalence is None:
        message = messages.format("message", duplicates=duplicates)
        if _has_entities(evaluation):
            yield CheckOutcome("warn", message, messages.format("entity_fix"))
        else:
            suggestion = _suggest_reweighting(evaluation, prevalence="P")
            yield CheckOutcome("warn", message, messages.format("fix"), suggestion)
    elif data.duplicate_row_count:
        yield CheckOutcome("pass", duplicates)
    else:
        yield CheckOutcome("pass", messages.format("none"))


@register_check("prevalence", section="Data")
def check_prevalence(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Ask whether the table's prevalence is that of the population, unless it was reweighted."""
    message = messages.format("message", prevalence=format_percent(evaluation.data.prevalence))
    if evaluation.setting.prevalence or evaluation.setting.weight:
        yield CheckOutcome("pass", message)
    elif _has_entities(evaluation):
        yield CheckOutcome("ask", message, messages.format("entity_fix"))
    elif len(evaluation.data.labels) > 2:
        suggestion = _suggest_reweighting(evaluation, weight="WEIGHT")
        yield CheckOutcome("ask", message, messages.format("multiclass_fix"), suggestion)
    else:
        suggestion = _suggest_reweighting(evaluation, prevalence="P")
        yield CheckOutcome("ask", message, messages.format("fix"), suggestion)


def _has_entities(evaluation: Evaluation) -> bool:
    """Return whether `entity` was given, which cannot be combined with `prevalence`."""
    return evaluation.history is not None and evaluation.history.is_requested


def _suggest_reweighting(evaluation: Evaluation, **changes: str) -> str:
    """Return the suggestion for `changes`, with a volume if a capacity per period needs one.

    A reweighted table does not show the number of rows per period.
    """
    volume = evaluation.setting.volume
    has_volume_per_period = bool(volume and volume.period)
    if evaluation.setting.constraints.batch_capacities and not has_volume_per_period:
        changes["volume"] = "ROWS/month"
    return format_suggestion(evaluation, **changes)
