"""Each model's calibration and rules, learnt so that no fold influences its own decisions."""

from dataclasses import dataclass

import numpy as np

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats, safe_divide
from costkit.decision.calibration import Calibration, Probabilities
from costkit.decision.calibrators import BayesianPlatt
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.metrics import compute_row_log_losses
from costkit.decision.operating_point import OperatingPoint, find_operating_point
from costkit.decision.rules import (
    LeastExpectedCost,
    MostProbable,
    Rule,
    Threshold,
    subtract_tolerance,
)
from costkit.decision.strategy_id import (
    COST_TUNED,
    DEFAULT_THRESHOLD,
    EXPECTED_COST,
    F1_TUNED,
    MOST_PROBABLE,
    ModelId,
)
from costkit.evaluation.fold_plan import CalibrationSet, FoldPlan
from costkit.evaluation.rule_tuning import ThresholdSweep, get_rule_names
from costkit.evaluation.training.score_source import CrossValidatedModel

# The z-score from which the log losses of two models differ significantly.
LOG_LOSS_Z_THRESHOLD = 2.5


class CalibrationFit:
    """One model's calibration, thresholds and operating points, fitted to one calibration set."""

    def __init__(
        self, log_odds: Floats, calibration_set: CalibrationSet, constraints: ConstraintSettings
    ) -> None:
        self.targets = calibration_set.targets
        # The set's rows are taken on demand, so that the fits share one array.
        self._all_log_odds = log_odds
        self._calibration_set = calibration_set
        self._constraints = constraints
        self._operating_points: dict[float, OperatingPoint] = {}

        targets = self.targets
        set_log_odds = self._take_log_odds()
        calibrator = BayesianPlatt(targets.groups)
        self.calibration = Calibration.fit(
            calibrator, set_log_odds, targets.y, targets.sample_weight, targets.class_weight
        )
        self._sweep = None
        if COST_TUNED in get_rule_names(targets.costs, constraints):
            raw_probabilities = self.calibration.predict_raw(set_log_odds)
            self._sweep = ThresholdSweep.from_probabilities(targets, raw_probabilities)

    def predict_calibration_set(self) -> Floats:
        """Return the calibrated probabilities of the calibration set."""
        return self.calibration.predict_calibrated(self._take_log_odds())

    def compute_log_loss(self) -> float:
        losses = compute_row_log_losses(self.targets.y, self.predict_calibration_set())
        return self.targets.compute_mean(losses)

    def tune_rule(self, rule_name: str, ratio: float) -> Rule:
        """Return the rule called `rule_name`, without any constraint."""
        if rule_name == EXPECTED_COST:
            return LeastExpectedCost()
        if self._sweep is not None and rule_name == COST_TUNED:
            return Threshold(subtract_tolerance(self._sweep.find_cheapest_threshold(ratio)))
        if self._sweep is not None and rule_name == F1_TUNED:
            return Threshold(subtract_tolerance(self._sweep.best_f1_threshold))
        assert rule_name in (DEFAULT_THRESHOLD, MOST_PROBABLE)
        return MostProbable(tuple(self.targets.costs.right_actions.tolist()))

    def can_meet_minimums(self, ratio: float) -> bool:
        """Return whether some flag rate attains the minimum recall and precision, if any is set."""
        return not self._constraints.has_minimums or self.find_operating_point(ratio).is_attainable

    def find_operating_point(self, ratio: float) -> OperatingPoint:
        if ratio not in self._operating_points:
            targets = self.targets
            gains = targets.costs.scale_to_ratio(ratio).gain(self.predict_calibration_set())
            self._operating_points[ratio] = find_operating_point(
                self._constraints,
                targets.is_positive,
                gains,
                targets.weights,
                targets.effective_cluster_size,
                self._calibration_set.queue,
            )
        return self._operating_points[ratio]

    def _take_log_odds(self) -> Floats:
        return self._all_log_odds.take(self._calibration_set.out_of_fold_indices, axis=-1)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A calibrated model. `probabilities` are the test rows', each by its own fold's fit.

    `fits[k]` is fitted to `plan.calibration_sets[k]`.
    """

    model: CrossValidatedModel
    fits: list[CalibrationFit]
    probabilities: Probabilities

    @property
    def id(self) -> ModelId:
        return self.model.id

    @property
    def final_fit(self) -> CalibrationFit:
        """The fit to all rows, which the policy uses."""
        return self.fits[-1]


def calibrate_model(plan: FoldPlan, model: CrossValidatedModel) -> Candidate:
    """Fit the model's calibration to each calibration set, and apply it to that set's test fold."""
    fits = [
        CalibrationFit(model.log_odds, calibration_set, plan.constraints)
        for calibration_set in plan.calibration_sets
    ]
    return apply_fits(plan, model, fits)


def apply_fits(plan: FoldPlan, model: CrossValidatedModel, fits: list[CalibrationFit]) -> Candidate:
    """Return the candidate whose test folds are calibrated by the corresponding `fits`."""
    test_log_odds = model.log_odds[..., plan.test_start :]
    fold_probabilities = [
        fit.calibration(test_log_odds[..., fold])
        for fit, fold in zip(fits[:-1], plan.folds, strict=True)
    ]
    probabilities = Probabilities(
        raw=np.concatenate([part.raw for part in fold_probabilities]),
        calibrated=np.concatenate([part.calibrated for part in fold_probabilities]),
    )
    return Candidate(model, fits, probabilities)


def compute_log_loss_z_score(targets: Targets, candidate: Candidate, reference: Candidate) -> float:
    """Return by how many standard errors `candidate` has the lower log loss, paired by row."""
    losses = compute_row_log_losses(targets.y, candidate.probabilities.calibrated)
    reference_losses = compute_row_log_losses(targets.y, reference.probabilities.calibrated)
    group_differences = targets.sum_by_group(targets.weights * (reference_losses - losses))
    standard_error = np.sqrt(group_differences @ group_differences)
    return float(safe_divide(group_differences.sum(), standard_error))
