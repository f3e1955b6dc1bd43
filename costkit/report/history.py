"""Sentences on the history features that a policy uses or, without `entity`, could use."""

import re
from typing import NamedTuple

from costkit.errors import format_option
from costkit.report.commands import HISTORY_PLACEHOLDER, format_entity_command
from costkit.report.durations import format_minimum_duration
from costkit.report.formats import format_whole_percent, join_conjunction, quote_name
from costkit.report.messages import format_message
from costkit.report.phrases import format_unconstrained_scenario_name
from costkit.results.evaluation import Evaluation
from costkit.results.history import HistorySummary

# The smallest increase in savings for which a run with `entity` is suggested.
_MIN_SAVINGS_GAIN = 0.01
# The window in the name of a feature that reads labels, as `FeatureNamer` writes it.
_DELAYED_WINDOW = re.compile(r"the last (?:\S+ )?known (?:second|minute|hour|day|unit)s?\b")


class HistoryDescription(NamedTuple):
    """What the history stage found, any advice on it, and the command that the advice introduces.

    If `is_prominent` is false, only the checklist shows it.
    """

    finding: str
    advice: str = ""
    command: str = ""
    is_prominent: bool = True

    @property
    def text(self) -> str:
        return f"{self.finding} {self.advice}".strip()


def describe_history(evaluation: Evaluation) -> HistoryDescription | None:
    """Return None if `entity` was not given and no entity was detected."""
    history = evaluation.history
    if history is None:
        return None
    if history.is_requested:
        return _describe_requested_history(history, evaluation)
    return _describe_potential_history(history, evaluation)


def summarize_history(evaluation: Evaluation) -> list[str]:
    """Return the lines for the terminal: a prominent description, and then its command."""
    description = describe_history(evaluation)
    if description is None or not description.is_prominent:
        return []
    return [line for line in (description.text, description.command) if line]


def describe_history_file(history: HistorySummary) -> str:
    """Return what the placeholder after `--history` in the printed commands stands for."""
    key = "history.file_with_labels" if history.uses_labels else "history.file"
    return format_message(key, file=HISTORY_PLACEHOLDER, span=_format_span(history))


def describe_delayed_windows(history: HistorySummary, evaluation: Evaluation) -> list[str]:
    """Return one sentence that explains "known days", or none if no feature's name has them."""
    window = _find_delayed_window(history)
    if window is None:
        return []
    delay = evaluation.setting.label_delay
    return [format_message("history.delayed_window", window=quote_name(window), delay=delay)]


def format_entities(history: HistorySummary) -> str:
    return join_conjunction(map(quote_name, history.entities))


def _describe_requested_history(
    history: HistorySummary, evaluation: Evaluation
) -> HistoryDescription:
    entities = format_entities(history)
    if history.features:
        sentences = [
            format_message("history.used", count=len(history.features), entities=entities),
            _describe_savings(history, evaluation),
            _describe_requirement(history),
        ]
    else:
        sentences = [
            format_message("history.no_gain", entities=entities),
            format_message("history.not_needed"),
        ]
    advice = "" if history.allows_labels else _format_label_advice("history.unused_labels")
    return HistoryDescription(" ".join(sentences), advice)


def _describe_potential_history(
    history: HistorySummary, evaluation: Evaluation
) -> HistoryDescription:
    entities = format_entities(history)
    command = format_entity_command(evaluation, history)

    if _has_worthwhile_gain(history):
        finding = format_message("history.potential", entities=entities)
        finding += " " + _describe_savings(history, evaluation)
        advice = format_message("history.rerun")
        if not history.allows_labels:
            advice = f"{_format_label_advice('history.possible_labels')} {advice}"
        return HistoryDescription(finding, advice, command)

    if history.features:
        finding = format_message("history.small_gain", entities=entities)
        finding += " " + _describe_savings(history, evaluation)
    else:
        finding = format_message("history.no_gain", entities=entities)
    if history.allows_labels:
        return HistoryDescription(finding, is_prominent=False)
    advice = _format_label_advice("history.untested_labels")
    return HistoryDescription(finding, advice, command, is_prominent=False)


def _has_worthwhile_gain(history: HistorySummary) -> bool:
    if history.savings_with is None or history.savings_without is None:
        return False
    # Negative savings are avoidable without history, by deciding as the baseline does.
    return history.savings_with - max(history.savings_without, 0) >= _MIN_SAVINGS_GAIN


def _describe_savings(history: HistorySummary, evaluation: Evaluation) -> str:
    assert history.savings_without is not None and history.savings_with is not None
    return format_message(
        "history.savings",
        scenario=format_unconstrained_scenario_name(evaluation),
        savings_without=format_whole_percent(history.savings_without),
        savings_with=format_whole_percent(history.savings_with),
    )


def _describe_requirement(history: HistorySummary) -> str:
    key = "history.span_with_labels" if history.uses_labels else "history.span"
    return format_message(key, span=_format_span(history), option=format_option("history"))


def _format_label_advice(key: str) -> str:
    return format_message(key, option=format_option("label_delay"))


def _format_span(history: HistorySummary) -> str:
    assert history.span is not None
    return format_minimum_duration(history.span, history.time_column, is_in_days=history.is_in_days)


def _find_delayed_window(history: HistorySummary) -> str | None:
    """Return a phrase such as "the last 7 known days" from the first feature that has one."""
    if not history.uses_labels:
        return None
    for name in history.features:
        if match := _DELAYED_WINDOW.search(name):
            return match[0]
    return None
