"""States each ratio's rule as one threshold, on the probability and on a `ScoreScale`."""

import numpy as np
from msgspec.structs import replace

from costkit.decision.arrays import Bools
from costkit.decision.calibration import Probabilities
from costkit.decision.costs import CostMatrix
from costkit.decision.rules import LeastExpectedCost
from costkit.evaluation.training.score_source import RefittedModel, ScoreScale
from costkit.policy.schedule import Choice
from costkit.results.scenarios import Recommendation, ScoreThreshold

_MAX_DIGITS = 10


class ThresholdLocator:
    """Locates thresholds on the refitted models' predictions, which it computes once."""

    def __init__(self, costs: CostMatrix) -> None:
        self._costs = costs
        self._probabilities: dict[RefittedModel, Probabilities] = {}

    def add_thresholds(
        self, recommendation: Recommendation, choice: Choice, model: RefittedModel
    ) -> Recommendation:
        """Return the recommendation with its thresholds, if one threshold serves all rows."""
        has_one_threshold = self._costs.is_binary and not self._costs.is_per_row
        if not (recommendation.uses_model and has_one_threshold):
            return recommendation
        costs = self._costs.scale_to_ratio(choice.ratio)
        rule = choice.rule
        is_bayes_threshold = rule == LeastExpectedCost()
        if is_bayes_threshold and model.scale is None:
            return replace(recommendation, threshold=costs.threshold)

        probabilities = self._predict(model)
        is_flagged = rule(probabilities, costs) == 1
        min_flagged_probability = probabilities.calibrated.min(where=is_flagged, initial=1)
        tie_fraction = rule.tie_fraction if isinstance(rule, LeastExpectedCost) else 1.0

        score_threshold = None
        if model.scale is not None:
            score_threshold = _find_score_threshold(
                model.scale, is_flagged, splits_tie=tie_fraction < 1
            )
        constraint_result = recommendation.constraint_result
        if constraint_result is not None:
            constraint_result = replace(constraint_result, tie_fraction=tie_fraction)
        return replace(
            recommendation,
            threshold=costs.threshold if is_bayes_threshold else min_flagged_probability,
            score_threshold=score_threshold,
            constraint_result=constraint_result,
        )

    def _predict(self, model: RefittedModel) -> Probabilities:
        if model not in self._probabilities:
            self._probabilities[model] = model.calibrated_model.predict_encoded(model.X)
        return self._probabilities[model]


def _find_score_threshold(
    scale: ScoreScale, is_flagged: Bools, *, splits_tie: bool
) -> ScoreThreshold | None:
    """Return the value that separates the flagged rows, or None if the rule is constant."""
    is_finite = np.isfinite(scale.values)
    flagged_values = scale.values[is_flagged & is_finite]
    passed_values = scale.values[~is_flagged & is_finite]
    if not (len(flagged_values) and len(passed_values)):
        return None

    is_increasing = bool(flagged_values.max() > passed_values.max())
    boundary_flagged = float(flagged_values.min() if is_increasing else flagged_values.max())
    boundary_passed = float(passed_values.max() if is_increasing else passed_values.min())
    # Points are exact, and a split tie lies on one value, so neither may be rounded.
    if scale.is_discrete or splits_tie:
        return ScoreThreshold(scale.name, is_increasing, boundary_flagged)
    threshold = _find_shortest_between(boundary_flagged, boundary_passed)
    return ScoreThreshold(scale.name, is_increasing, threshold)


def _find_shortest_between(included: float, excluded: float) -> float:
    """Return a number of few digits from `included` up to, but not including, `excluded`."""
    midpoint = (included + excluded) / 2
    for digit_count in range(1, _MAX_DIGITS + 1):
        for value in (included, midpoint):
            rounded = float(f"{value:.{digit_count}g}")
            relative_position = (rounded - included) / (excluded - included)
            if 0 <= relative_position < 1:
                return rounded
    return included
