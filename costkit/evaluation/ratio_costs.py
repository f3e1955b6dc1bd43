"""What each action costs on each test row, at one cost ratio."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Float, Floats, Ints, safe_divide
from costkit.decision.calibration import compute_positive_probability
from costkit.evaluation.comparison import Comparison

# The high-cost unseen positive is the average of the rows of highest misclassification cost, taken
# until this many positives are expected among them.
_EXPENSIVE_POSITIVE_COUNT = 2.0


class UnseenPositive(NamedTuple):
    """What one more positive row would cost under some actions, and under a reference's."""

    cost: Float
    reference_cost: Float


class _RowsByMisclassificationCost(NamedTuple):
    """Rows by descending misclassification cost: their expected positives and costs if positive."""

    row_indices: Ints
    expected_counts: Floats
    action_costs: Floats


class RatioCosts:
    """The cost `matrix` at `ratio`, and the weighted `action_costs` by test row and action."""

    def __init__(self, comparison: Comparison, ratio: float) -> None:
        targets = comparison.targets
        self.ratio = ratio
        self.targets = targets
        self.matrix = targets.costs.scale_to_ratio(ratio)
        self.action_costs = self.matrix.by_action(targets.y) * targets.weights[:, None]
        self._default = comparison.final_default
        self._row_offsets = np.arange(len(targets)) * self.matrix.n_actions

    def compute_row_costs(self, actions: Ints) -> Floats:
        """Return each row's weighted cost under `actions`."""
        return self.select_actions(self.action_costs, actions)

    def select_actions(self, values: Floats, actions: Ints) -> Floats:
        """Return `values[row, actions[row]]` for each row, faster than fancy indexing does."""
        return values.take(self._row_offsets + actions)

    @cached_property
    def positive_costs(self) -> Floats:
        """The mean weighted cost of each action on a positive row."""
        return self.action_costs[self.targets.is_positive].mean(axis=0)

    @cached_property
    def positive_weight(self) -> float:
        """The mean weight of a positive row."""
        return float(self.targets.weights[self.targets.is_positive].mean())

    @cached_property
    def false_negative_cost(self) -> float:
        """The mean extra cost of treating a positive row as a negative one."""
        pass_action = self.targets.costs.right_actions[0]
        return float(self.positive_costs[pass_action] - self.positive_costs.min())

    def list_unseen_positives(self, actions: Ints, reference_actions: Ints) -> list[UnseenPositive]:
        """Return the positive rows that a sample may lack, and that an interval must allow for.

        The first is an average positive that gets the most expensive action in use. With costs per
        row, each action adds a positive of very high cost.
        """
        used_actions = _find_used_actions(actions)
        worst_cost = self.positive_costs[used_actions].max()
        worst_reference_cost = self.positive_costs[_find_used_actions(reference_actions)].max()
        unseen_positives = [UnseenPositive(worst_cost, worst_reference_cost)]
        if not self.matrix.is_per_row:
            return unseen_positives

        row_indices, expected_counts, action_costs = self._rows_by_misclassification_cost
        reference_costs = self.select_actions(action_costs, reference_actions[row_indices])
        for action in used_actions:
            action_counts = expected_counts * (actions[row_indices] == action)
            cumulative_counts = np.minimum(np.cumsum(action_counts), _EXPENSIVE_POSITIVE_COUNT)
            # Each row's expected count, truncated where the cumulative sum reaches the limit.
            averaging_weights = np.diff(cumulative_counts, prepend=0)
            costs = np.array([action_costs[:, action], reference_costs])
            unseen_positives.append(
                UnseenPositive(*safe_divide(costs @ averaging_weights, averaging_weights.sum()))
            )
        return unseen_positives

    @cached_property
    def _rows_by_misclassification_cost(self) -> _RowsByMisclassificationCost:
        targets = self.targets
        positive_class_weight = targets.class_weight[1:].mean()
        costs_if_positive = self.matrix.table[:, 1:].mean(axis=1)
        action_costs = costs_if_positive * positive_class_weight * targets.sample_weight[:, None]
        order = np.argsort(-np.ptp(action_costs, axis=1), kind="stable")

        # The expected number of sampled positives that each row represents.
        probabilities = compute_positive_probability(self._default.probabilities.calibrated)
        expected_counts = (
            probabilities * targets.weights / positive_class_weight / targets.sample_weight
        )
        return _RowsByMisclassificationCost(order, expected_counts[order], action_costs[order])


def _find_used_actions(actions: Ints) -> Ints:
    return np.flatnonzero(np.bincount(actions))
