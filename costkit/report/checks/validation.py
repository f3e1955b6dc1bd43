"""Checks that the cross-validation splits match the way in which the policy will be used."""

from collections.abc import Iterator

from costkit.errors import format_option
from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.commands import format_suggestion
from costkit.report.evidence import describe_dependence, describe_drift_settings
from costkit.report.formats import format_count, format_number, quote_name
from costkit.report.history import format_entities
from costkit.report.messages import format_message
from costkit.results.evaluation import Dependence, Evaluation
from costkit.text import normalize_value

_EXAMPLE_LABEL_DELAY = "30d"


@register_check("groups", section="Validation")
def check_groups(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report how related rows were kept in one fold, or ask whether any rows are related."""
    dependence_outcomes = _build_grouping_outcomes(evaluation)
    yield from dependence_outcomes

    group_column = evaluation.setting.group
    if group_column:
        yield CheckOutcome("pass", messages.format("given", column=quote_name(group_column)))
        return
    if dependence_outcomes:
        return

    history = evaluation.history
    if evaluation.data.possible_groups:
        column = evaluation.data.possible_groups[0]
        message = messages.format("repeated_identifier", column=quote_name(column))
        fix = messages.format("repeated_identifier_fix")
        yield CheckOutcome("warn", message, fix, format_suggestion(evaluation, group=column))
    elif history and history.is_requested:
        yield CheckOutcome("pass", messages.format("entities", entities=format_entities(history)))
    else:
        message = messages.format("message")
        yield CheckOutcome("ask", message, messages.format("fix"), "--group CUSTOMER")


@register_check("time", section="Validation")
def check_time_order(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report how the splits respect time and how drift was handled, or suggest a time column."""
    time_column = evaluation.setting.time
    dependence = _find_time_dependence(evaluation)
    if time_column:
        row_count = format_count(evaluation.scenarios[0].recommended.counts.total)
        message = messages.format("given", row_count=row_count, column=quote_name(time_column))
        yield CheckOutcome("pass", message)
    elif dependence:
        column = _select_time_column(evaluation)
        fix = messages.format(
            "detected_fix", column=quote_name(column), keep_option=format_option("keep", column)
        )
        suggestion = format_suggestion(evaluation, time=column)
        yield CheckOutcome("ask", describe_dependence(dependence, evaluation), fix, suggestion)
    else:
        yield _build_random_folds_outcome(evaluation, messages)

    if drift_sentences := describe_drift_settings(evaluation):
        yield CheckOutcome("pass", " ".join(drift_sentences))


def _build_random_folds_outcome(evaluation: Evaluation, messages: CheckMessages) -> CheckOutcome:
    suggestion = format_suggestion(evaluation, time=_select_time_column(evaluation))
    if evaluation.data.stable_time_column:
        message = messages.format("no_drift")
        return CheckOutcome("ask", message, messages.format("no_drift_fix"), suggestion)
    return CheckOutcome("ask", messages.format("message"), messages.format("fix"), suggestion)


@register_check("label-delay", section="Validation")
def check_label_delay(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report the label delay, or ask how long a label takes to arrive."""
    setting = evaluation.setting
    if setting.label_delay is not None:
        message = messages.format("given", delay=setting.label_delay)
        yield CheckOutcome("pass", message, messages.format("reminder"))
        return

    temporal = evaluation.temporal
    if temporal and not temporal.is_in_days:
        # The unit is unknown, so the example is scaled to the length of a test period.
        delay = format_number(temporal.horizon / 3, significant_digits=1).replace(",", "")
        fix = messages.format("numeric_fix", delay=delay, column=quote_name(temporal.column))
    else:
        delay = _EXAMPLE_LABEL_DELAY
        fix = messages.format("fix")

    if setting.time:
        # `format_suggestion` would treat the repeated `time` as a conflict.
        suggestion = f"{format_option('time', setting.time)} {format_option('label_delay', delay)}"
    else:
        time_column = _select_time_column(evaluation)
        suggestion = format_suggestion(evaluation, time=time_column, label_delay=delay)
    yield CheckOutcome("ask", messages.format("message"), fix, suggestion)


@register_check("inside-folds", section="Validation")
def check_fold_isolation(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report that no fitted step saw the rows that it was evaluated on."""
    row_count = format_count(evaluation.model.test_row_count)
    yield CheckOutcome("pass", messages.format("message", row_count=row_count))


def _find_time_dependence(evaluation: Evaluation) -> Dependence | None:
    for dependence in evaluation.dependences:
        if dependence.kind == "time":
            return dependence
    return None


def _select_time_column(evaluation: Evaluation) -> str:
    """Return the column to suggest for `time`: the detected one, a date, or a placeholder."""
    dependence = _find_time_dependence(evaluation)
    if dependence and dependence.column:
        return dependence.column
    data = evaluation.data
    return data.stable_time_column or next(iter(data.possible_times), "DATE")


def _build_grouping_outcomes(evaluation: Evaluation) -> list[CheckOutcome]:
    """Return an outcome for each detected dependence that keeps related rows in one fold.

    The outcome suggests `--keep` for the column, unless the column already has another role.
    """
    setting = evaluation.setting
    role_columns = [setting.time, setting.weight, setting.current, *evaluation.data.scores]
    normalized_role_columns = {normalize_value(column) for column in role_columns if column}

    outcomes = []
    for dependence in evaluation.dependences:
        if dependence.kind == "time":
            continue
        message = describe_dependence(dependence, evaluation)
        if (
            dependence.column is None
            or normalize_value(dependence.column) in normalized_role_columns
        ):
            outcomes.append(CheckOutcome("pass", message))
        else:
            suggestion = format_suggestion(evaluation, keep=dependence.column)
            outcomes.append(
                CheckOutcome("ask", message, format_message("check.groups.keep_fix"), suggestion)
            )
    return outcomes
