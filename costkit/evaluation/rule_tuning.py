"""The decision rules that every model is tried with, and how each is tuned."""

from typing import NamedTuple, Self

import numpy as np

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.costs import CostMatrix
from costkit.decision.metrics import Confusion, sweep_thresholds
from costkit.decision.strategy_id import (
    COST_TUNED,
    DEFAULT_THRESHOLD,
    EXPECTED_COST,
    F1_TUNED,
    MOST_PROBABLE,
)
from costkit.decision.thresholds import select_best_threshold


def get_rule_names(costs: CostMatrix, constraints: ConstraintSettings) -> list[str]:
    """Return the rules to compare, most robust first, since that order breaks ties."""
    if constraints:
        return [EXPECTED_COST]
    if not costs.is_binary:
        return [EXPECTED_COST, MOST_PROBABLE]
    return [EXPECTED_COST, COST_TUNED, F1_TUNED, DEFAULT_THRESHOLD]


class ThresholdSweep(NamedTuple):
    """Candidate `thresholds` on the uncalibrated probability, which serve every cost ratio.

    `error_costs.tp[k]` is the cost of the false negatives that `thresholds[k]` avoids, and
    `error_costs.fp[k]` that of the false positives that it incurs, both at `base_ratio`.
    """

    thresholds: Floats
    error_costs: Confusion
    base_ratio: float
    best_f1_threshold: float

    @classmethod
    def from_probabilities(cls, targets: Targets, raw_probabilities: Floats) -> Self:
        is_positive = targets.is_positive
        f1_thresholds, counts = sweep_thresholds(is_positive, raw_probabilities, targets.weights)
        row_costs = targets.costs.gain(is_positive) * np.where(is_positive, 1, -1)
        thresholds, error_costs = sweep_thresholds(
            is_positive, raw_probabilities, targets.weights * row_costs
        )
        return cls(
            thresholds,
            error_costs,
            targets.costs.ratio,
            select_best_threshold(f1_thresholds, counts.f1),
        )

    def find_cheapest_threshold(self, ratio: float) -> float:
        savings = ratio / self.base_ratio * self.error_costs.tp - self.error_costs.fp
        return select_best_threshold(self.thresholds, savings)
