"""Sentences about whether a treatment of the class imbalance lowered the cost."""

from collections.abc import Sequence

from costkit.decision.strategy_id import StrategyId
from costkit.report.evidence import get_used_row_count
from costkit.report.formats import capitalize_first, format_cost_change, format_count, join_items
from costkit.report.messages import format_message, has_message
from costkit.report.phrases import format_scenario_name
from costkit.results.evaluation import Evaluation
from costkit.results.scenarios import TreatmentEffect


def format_treatment_name(treatment: str) -> str:
    """Return the display name of `treatment`, or its identifier if the catalogue has none."""
    key = f"treatment_name.{treatment}"
    return format_message(key) if has_message(key) else treatment


def describe_treatment_effects(evaluation: Evaluation) -> str:
    """Return a paragraph on whether rebalancing helped in the first scenario."""
    scenario = evaluation.scenarios[0]
    effects = scenario.treatments
    if not effects:
        return format_message("treatments.not_compared")

    recommended = _find_recommended_treatments(evaluation)
    cheaper, more_expensive = _find_significant_treatments(effects, evaluation)
    if recommended:
        conclusion = format_message(
            "treatments.recommended", names=_join_treatment_names(recommended)
        )
    elif cheaper:
        conclusion = format_message(
            "treatments.not_recommended", names=_join_treatment_names(cheaper)
        )
    else:
        scenario_name = format_scenario_name(scenario, evaluation)
        conclusion = format_message(
            "treatments.none_helped", scenario=scenario_name, count=len(effects)
        )

    sentences = [conclusion]
    if more_expensive:
        names = _join_treatment_names(more_expensive)
        sentences.append(format_message("treatments.more_expensive", names=names))

    worst_uncalibrated = min(effects, key=_get_uncalibrated_savings)
    if worst_uncalibrated.uncalibrated.high < 0:
        text = format_message(
            "treatments.uncalibrated",
            name=format_treatment_name(worst_uncalibrated.treatment),
            change=format_cost_change(worst_uncalibrated.uncalibrated),
        )
        sentences.append(capitalize_first(text))
    return " ".join(sentences)


def _find_recommended_treatments(evaluation: Evaluation) -> list[str]:
    """Return the treatments that the recommendation of at least one scenario uses."""
    recommended_candidates = {
        str(StrategyId.parse(scenario.recommended.strategy).model)
        for scenario in evaluation.scenarios
    }
    return [
        candidate.treatment
        for candidate in evaluation.candidates
        if candidate.effect and candidate.name in recommended_candidates
    ]


def _find_significant_treatments(
    effects: Sequence[TreatmentEffect], evaluation: Evaluation
) -> tuple[list[str], list[str]]:
    """Return the treatments that are clearly cheaper, and those that are clearly more expensive.

    One of many savings intervals may exclude 0 by chance, so the log loss must agree.
    """
    log_loss_effects = {
        (candidate.model, candidate.treatment): candidate.effect
        for candidate in evaluation.candidates
    }
    cheaper = []
    more_expensive = []
    for effect in effects:
        log_loss_effect = log_loss_effects.get((effect.model, effect.treatment))
        if effect.savings.low > 0 and log_loss_effect == "better":
            cheaper.append(effect.treatment)
        elif effect.savings.high < 0 and log_loss_effect == "worse":
            more_expensive.append(effect.treatment)
    return cheaper, more_expensive


def _get_uncalibrated_savings(effect: TreatmentEffect) -> float:
    return effect.uncalibrated.value


def _join_treatment_names(treatments: list[str]) -> str:
    return capitalize_first(join_items(map(format_treatment_name, treatments)))


def format_treatment_notes(evaluation: Evaluation) -> dict[str, str]:
    """Return one line of notes for each treatment that has any, by treatment."""
    return {
        treatment: f"{treatment}: {' '.join(notes)}"
        for treatment, notes in evaluation.treatment_notes.items()
    }


def describe_screening(evaluation: Evaluation) -> list[str]:
    """Return one paragraph if the treatments were screened with small models, otherwise none."""
    screening = evaluation.screening
    if screening is None:
        return []

    used_all_rows = screening.max_row_count >= get_used_row_count(evaluation)
    method = format_message(
        "treatments.screening" if used_all_rows else "treatments.screening_on_sample",
        row_count=format_count(screening.max_row_count),
    )
    if screening.best_treatment:
        outcome = format_message("treatments.screening_winner", name=screening.best_treatment)
    else:
        outcome = format_message("treatments.screening_without_winner")
    return [f"{method} {outcome}"]
