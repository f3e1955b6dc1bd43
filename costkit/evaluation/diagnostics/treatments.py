"""What each treatment saves over the same model untreated."""

from dataclasses import replace

from costkit.decision.calibration import Probabilities
from costkit.decision.strategy_id import BUILT_IN_MODEL_NAMES, UNTREATED
from costkit.evaluation.calibration import Candidate
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.decisions import decide_test_rows
from costkit.evaluation.estimation import estimate_relative_savings
from costkit.evaluation.ratio_costs import RatioCosts
from costkit.results.record import Estimate
from costkit.results.scenarios import TreatmentEffect


def find_untreated(comparison: Comparison, candidate: Candidate) -> Candidate | None:
    """Return the untreated counterpart of a treated candidate, if it was fitted."""
    untreated_id = candidate.id.with_treatment(UNTREATED)
    for other in comparison.candidates:
        if other.id == untreated_id and other is not candidate:
            return other
    return None


def compute_treatment_effects(comparison: Comparison, costs: RatioCosts) -> list[TreatmentEffect]:
    """Return the effects on the model that ran under the most treatments."""
    treated = [
        candidate for candidate in comparison.candidates if find_untreated(comparison, candidate)
    ]
    if not treated:
        return []
    names = [candidate.id.name for candidate in treated]
    # `max` returns the first of equals, and the built-in names are in order of strength.
    model_name = max([*BUILT_IN_MODEL_NAMES, *names], key=names.count)
    candidates = [candidate for candidate in treated if candidate.id.name == model_name]
    untreated = find_untreated(comparison, candidates[0])
    assert untreated is not None
    untreated_actions = decide_test_rows(comparison, costs, untreated)

    def estimate_savings(candidate: Candidate) -> Estimate:
        actions = decide_test_rows(comparison, costs, candidate)
        return estimate_relative_savings(costs, actions, untreated_actions)

    effects = []
    for candidate in candidates:
        raw = candidate.probabilities.raw
        uncalibrated = replace(candidate, probabilities=Probabilities(raw, raw))
        effect = TreatmentEffect(
            treatment=candidate.id.treatment,
            model=model_name,
            savings=estimate_savings(candidate),
            uncalibrated=estimate_savings(uncalibrated),
        )
        effects.append(effect)
    return effects
