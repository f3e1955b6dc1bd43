"""Checks of the model: its ranking, its calibration and the effect of each treatment."""

from collections.abc import Iterator

from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.evidence import describe_score_columns
from costkit.report.formats import format_estimate, format_number, format_percent
from costkit.report.phrases import prefix_with_scenario
from costkit.report.treatments import (
    describe_screening,
    describe_treatment_effects,
    format_treatment_notes,
)
from costkit.results.evaluation import Evaluation
from costkit.results.record import Estimate

# How far outside its interval the ideal calibration intercept or slope may lie.
_CALIBRATION_TOLERANCE = 0.1


@register_check("accuracy", section="Metrics")
def check_accuracy(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report the accuracy at a threshold of 0.5, beside that of flagging nobody."""
    model = evaluation.model
    message = messages.format(
        "message",
        accuracy=format_percent(model.default_threshold_metrics.accuracy),
        recall=format_percent(model.default_threshold_metrics.recall),
        baseline_accuracy=format_percent(1 - model.prevalence),
    )
    yield CheckOutcome("pass", message)


@register_check("ranking", section="Metrics")
def check_ranking(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Fail if the model does not rank better than chance."""
    model = evaluation.model
    message = messages.format(
        "message",
        auprc=format_number(model.auprc, 2),
        baseline_auprc=format_number(model.prevalence, 2),
        roc_auc=f"{model.roc_auc:.2f}",
    )
    if model.is_informative:
        yield CheckOutcome("pass", message)
    else:
        yield CheckOutcome("fail", message, messages.format("fix"))


@register_check("count-metrics", section="Metrics")
def check_confusion_metrics(
    evaluation: Evaluation, messages: CheckMessages
) -> Iterator[CheckOutcome]:
    """Report F1, F2 and MCC for the first scenario."""
    scenario = evaluation.scenarios[0]
    text = messages.format("message", **scenario.recommended.metrics)
    yield CheckOutcome("pass", prefix_with_scenario(text, scenario, evaluation))


@register_check("calibration", section="Probabilities")
def check_calibration(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Warn if the calibration intercept is clearly not 0, or the slope clearly not 1."""
    model = evaluation.model
    message = messages.format(
        "message",
        predicted=format_percent(model.mean_calibrated),
        observed=format_percent(model.prevalence),
    )
    if not model.is_informative:
        yield CheckOutcome("pass", f"{message} {messages.format('no_signal')}")
        return

    intercept = model.after_calibration.intercept
    slope = model.after_calibration.slope
    if slope is None:
        yield CheckOutcome("pass", message)
        return

    message += " " + messages.format(
        "coefficients", intercept=format_estimate(intercept), slope=format_estimate(slope)
    )
    if _is_near(intercept, ideal=0) and _is_near(slope, ideal=1):
        yield CheckOutcome("pass", message)
        return

    fix = messages.format("fix")
    if evaluation.temporal:
        fix += " " + messages.format("drift_fix")
    yield CheckOutcome("warn", message, fix)


def _is_near(coefficient: Estimate, ideal: float) -> bool:
    low = coefficient.low - _CALIBRATION_TOLERANCE
    high = coefficient.high + _CALIBRATION_TOLERANCE
    return low <= ideal <= high


@register_check("scores", section="Probabilities")
def check_score_columns(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report whether each of the user's score columns is a calibrated probability."""
    for sentence in describe_score_columns(evaluation):
        yield CheckOutcome("pass", sentence)


@register_check("treatment", section="Treatment")
def check_treatments(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report whether rebalancing helped, and warn about each treatment that failed to fit."""
    if not evaluation.data.scores:
        paragraphs = [describe_treatment_effects(evaluation), *describe_screening(evaluation)]
        yield CheckOutcome("pass", " ".join(paragraphs))

    fitted_treatments = {candidate.treatment for candidate in evaluation.candidates}
    for treatment, notes in format_treatment_notes(evaluation).items():
        if treatment in fitted_treatments:
            yield CheckOutcome("pass", notes)
        else:
            yield CheckOutcome("warn", notes, messages.format("failed"))
