"""All calibrated models on the same test rows, and their roles in the selection."""

from collections.abc import Sequence
from functools import partial

from costkit.decision.constraints import Constraint, FoldOperatingPoints, build_constraint
from costkit.decision.operating_point import OperatingPoint
from costkit.decision.strategy_id import SourceKind
from costkit.evaluation.calibration import Candidate, calibrate_model
from costkit.evaluation.fold_plan import FoldPlan
from costkit.evaluation.rule_tuning import get_rule_names
from costkit.evaluation.training.score_source import CrossValidatedModel
from costkit.parallel import ParallelMap


class Comparison:
    """The calibrated models in grid order, so the first has the default treatment.

    `defaults` has, for each calibration set, the candidate that the others must beat.
    `user_candidates` are the user estimators under the default treatment, which may replace it.
    """

    def __init__(self, plan: FoldPlan, candidates: list[Candidate]) -> None:
        self.plan = plan
        self.candidates = candidates
        self.targets = plan.targets
        self.rule_names = get_rule_names(plan.targets.costs, plan.constraints)
        self.screening_candidates = [
            candidate for candidate in candidates if candidate.model.is_screening
        ]

        default_treatment = candidates[0].id.treatment
        self.user_candidates: list[Candidate] = []
        default_candidates = []
        for candidate in candidates:
            if candidate.id.treatment != default_treatment:
                continue
            if candidate.id.source is SourceKind.USER_ESTIMATOR:
                self.user_candidates.append(candidate)
            else:
                default_candidates.append(candidate)
        fit_indices = range(len(plan.calibration_sets))
        self.defaults = [
            _choose_default(default_candidates, fit_index) for fit_index in fit_indices
        ]

    @property
    def final_default(self) -> Candidate:
        return self.defaults[-1]

    def can_meet_minimums(self, ratio: float) -> bool:
        """Return whether the default model attains any minimum recall and precision at `ratio`.

        If it does not, they are dropped at this ratio for every candidate.
        """
        return self.final_default.final_fit.can_meet_minimums(ratio)

    def build_constraint(self, candidate: Candidate, ratio: float) -> Constraint:
        """Return the constraint on the decisions of `candidate` for the test rows."""
        constraints = self.plan.constraints
        if not self.can_meet_minimums(ratio):
            constraints = constraints.without_minimums()

        def find_operating_point(fit_index: int) -> OperatingPoint:
            return candidate.fits[fit_index].find_operating_point(ratio)

        operating_points = FoldOperatingPoints(self.plan.folds, find_operating_point)
        return build_constraint(
            constraints, self.targets.weights, self.plan.queues, operating_points
        )


def calibrate_models(
    plan: FoldPlan, models: Sequence[CrossValidatedModel], parallel_map: ParallelMap = map
) -> list[Candidate]:
    return list(parallel_map(partial(calibrate_model, plan), models))


def _choose_default(candidates: list[Candidate], fit_index: int) -> Candidate:
    """Return the blend or, without one, the candidate of lowest log loss."""
    if candidates[0].id.is_blend:
        return candidates[0]
    return min(candidates, key=lambda candidate: candidate.fits[fit_index].compute_log_loss())
