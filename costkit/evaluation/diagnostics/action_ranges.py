"""The range of risks at which each of several actions is taken."""

import numpy as np

from costkit.decision.arrays import Floats
from costkit.decision.calibration import compute_positive_probability
from costkit.decision.rules import LeastExpectedCost
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.ratio_costs import RatioCosts
from costkit.evaluation.ratio_sweep import RatioResult
from costkit.results.scenarios import ActionRange

_RISK_GRID_SIZE = 100_001
_UNUSED_SORT_KEY = (np.inf, np.inf)


def compute_action_ranges(
    comparison: Comparison, costs: RatioCosts, result: RatioResult
) -> list[ActionRange]:
    """Return the ranges by ascending risk, or none where a single threshold describes the rule.

    A range is exact if the risk alone determines the action. Otherwise it holds the middle 90% of
    the test rows that got the action.
    """
    matrix = costs.matrix
    if matrix.is_binary or not result.recommendation.uses_model:
        return []
    has_fixed_costs = matrix.n_classes == 2 and not matrix.is_per_row
    is_plain_rule = result.choice.rule == LeastExpectedCost() and not comparison.plan.constraints
    is_exact = has_fixed_costs and is_plain_rule

    test_actions = result.selection.actions
    risks: Floats
    if is_exact:
        risks = np.linspace(0, 1, _RISK_GRID_SIZE)
        actions = matrix.decide(risks)
        quantiles = [0.0, 1.0]
    else:
        risks = compute_positive_probability(result.candidate.probabilities.calibrated)
        actions = test_actions
        quantiles = [0.05, 0.95]

    ranges = []
    for action, name in enumerate(matrix.actions):
        action_risks = risks[actions == action]
        bounds = None
        if action_risks.size:
            low, high = np.quantile(action_risks, quantiles).tolist()
            bounds = (low, high)
        row_fraction = costs.targets.compute_mean(test_actions == action)
        ranges.append(ActionRange(name, bounds, row_fraction, is_exact))
    return sorted(ranges, key=lambda action_range: action_range.risks or _UNUSED_SORT_KEY)
