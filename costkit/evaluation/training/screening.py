"""Screens the treatments on a subsample, then fits the best one on the full training folds."""

from typing import NamedTuple

from costkit.dataset.dataset import Dataset
from costkit.evaluation.calibration import LOG_LOSS_Z_THRESHOLD, compute_log_loss_z_score
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.training.built_in_models import BuiltInModels
from costkit.evaluation.training.grid import compute_screening_size
from costkit.evaluation.training.score_source import SourceScores
from costkit.results.evaluation import Screening


class ScreeningOutcome(NamedTuple):
    """The record of the screening, and the blend's `scores` under the best treatment.

    `summary` is None if nothing was screened.
    """

    summary: Screening | None
    scores: SourceScores


def run_screening(
    dataset: Dataset, comparison: Comparison, built_in_models: BuiltInModels
) -> ScreeningOutcome:
    """Cross-validate the blend under the best screened treatment, if there is one."""
    candidate_names = [str(candidate.id) for candidate in comparison.screening_candidates]
    if not candidate_names:
        return ScreeningOutcome(None, SourceScores([], {}))

    best_treatment = select_best_treatment(comparison)
    summary = Screening(candidate_names, compute_screening_size(dataset.targets.y), best_treatment)
    if best_treatment is None:
        return ScreeningOutcome(summary, SourceScores([], {}))

    # The validated blend's refit_state has the forest size that was chosen for it.
    first_model = comparison.candidates[0].model
    blend_entry = first_model.refit_state if first_model.id.is_blend else built_in_models.grid[0]
    scores = built_in_models.cross_predict_grid([blend_entry._replace(treatment=best_treatment)])
    return ScreeningOutcome(summary, scores)


def select_best_treatment(comparison: Comparison) -> str | None:
    """Return the treatment of lowest log loss, if the difference is significant.

    It is tested against each screened model under the first treatment.
    """
    screened = comparison.screening_candidates
    first_treatment = comparison.candidates[0].id.treatment
    references = [candidate for candidate in screened if candidate.id.treatment == first_treatment]
    if not references:
        return None

    best = min(screened, key=lambda candidate: candidate.final_fit.compute_log_loss())
    for reference in references:
        if compute_log_loss_z_score(comparison.targets, best, reference) <= LOG_LOSS_Z_THRESHOLD:
            return None
    return best.id.treatment
