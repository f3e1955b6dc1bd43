"""One rule for a range of ratios: the one of least maximum regret (Savage 1951).

Regrets use the calibrated probabilities. Measured costs would depend on a few false negatives, and
choosing by them would let each row's label influence its own decision.
"""

import numpy as np

from costkit.decision.arrays import Floats, Ints
from costkit.decision.costs import compute_savings
from costkit.decision.ratios import RatioRange
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.decisions import decide_test_rows
from costkit.evaluation.ratio_costs import RatioCosts

_RATIO_COUNT = 25


class RegretTable:
    """The expected cost of the default model's rule for each ratio, at each ratio of the range."""

    def __init__(self, comparison: Comparison, ratio_range: RatioRange) -> None:
        default = comparison.final_default
        self._targets = comparison.targets
        self._probabilities = default.probabilities.calibrated
        self._ratios = _build_ratio_grid(ratio_range)

        rule_costs = []
        for ratio in self._ratios.tolist():
            actions = decide_test_rows(comparison, RatioCosts(comparison, ratio), default)
            rule_costs.append(self._compute_expected_costs(actions))
        self._rule_costs = np.array(rule_costs)

    def find_minimax_ratio(self) -> float:
        """Return the ratio whose rule has the least maximum regret."""
        max_regrets = self._compute_regrets(self._rule_costs).max(axis=1)
        return float(self._ratios[max_regrets.argmin()])

    def compute_max_regret(self, actions: Ints) -> float:
        """Return the largest fraction by which `actions` cost more than the best rule."""
        regrets = self._compute_regrets(self._compute_expected_costs(actions))
        return max(float(regrets.max()), 0.0)

    def _compute_regrets(self, costs: Floats) -> Floats:
        origin = self._targets.compute_mean(self._targets.savings_origin)
        return -compute_savings(costs, self._rule_costs.min(axis=0), origin)

    def _compute_expected_costs(self, actions: Ints) -> Floats:
        """Return the cost per row of `actions` at each ratio, in which it is linear."""
        row_indices = np.arange(len(actions))

        def compute_cost(ratio: float) -> float:
            action_costs = self._targets.costs.scale_to_ratio(ratio).expected(self._probabilities)
            return self._targets.compute_mean(action_costs[row_indices, actions])

        intercept = compute_cost(0)
        slope = compute_cost(1) - intercept
        return intercept + slope * self._ratios


def _build_ratio_grid(ratio_range: RatioRange) -> Floats:
    """Return the ends of the range, and geometrically spaced two-digit ratios between them."""
    low = ratio_range.low
    high = ratio_range.high
    inner_ratios = np.geomspace(low, high, _RATIO_COUNT)[1:-1]
    rounded_ratios = [float(f"{ratio:.2g}") for ratio in inner_ratios]
    return np.unique(np.clip([low, *rounded_ratios, high], low, high))
