"""Allocation of rows to actions that have a limited capacity, overall or in each period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.decision.sampled_queues import compute_admission_chances
from costkit.seeds import create_row_rng

# Keeps rounding errors from deciding whether a row fits. Capacities and prices are multiplied by
# the factor.
TOLERANCE = 1e-9
TOLERANCE_FACTOR = 1 + TOLERANCE
_MAX_PRICE_ITERATIONS = 60


def draw_tie_break_keys(row_count: int) -> Ints:
    """Return a fixed random permutation, since the row order may be correlated with the label."""
    return create_row_rng(0).permutation(row_count)


def sort_by_gain(gains: Floats) -> Ints:
    """Return the row indices by descending gain, with ties in a fixed random order."""
    shuffled_indices = draw_tie_break_keys(len(gains))
    order = np.argsort(-gains[shuffled_indices], kind="stable")
    return shuffled_indices[order]


def select_top_fraction(gains: Floats, fraction: float, weights: Floats) -> Bools:
    """Return a mask of the rows of highest gain that weigh at most `fraction` of all rows."""
    order = sort_by_gain(gains)
    max_weight = (fraction + TOLERANCE) * weights.sum()
    is_selected = np.zeros(len(gains), bool)
    is_selected[order] = np.cumsum(weights[order]) <= max_weight
    return is_selected


class Queue(NamedTuple):
    """The rows that compete for one action. Within a period, the highest gains are admitted.

    `periods` has each row's period, numbered from 0, and `capacities` the weight that each period
    admits. If `is_sample`, the rows also compete with rows that were not sampled.
    """

    action: int
    periods: Ints
    capacities: Floats
    weights: Floats
    is_sample: bool = False

    @property
    def max_admission_rate(self) -> float:
        """The fraction of all rows that is admitted if every period is filled."""
        period_weights = np.bincount(self.periods, self.weights)
        admitted_weights = np.minimum(self.capacities / TOLERANCE_FACTOR, period_weights)
        return float(safe_divide(admitted_weights.sum(), period_weights.sum()))

    def admit(self, is_requested: Bools, gains: Floats, tie_break_keys: Ints) -> Bools:
        """Return a mask of the requested rows that fit. The lowest key wins a tie."""
        if self.is_sample:
            chances = self._compute_sample_chances(is_requested, gains, tie_break_keys)
            # The seed differs from that of the tie-break keys, so the draws are independent.
            return create_row_rng(1).random(len(gains)) < chances
        row_indices = self._sort(np.flatnonzero(is_requested), gains, tie_break_keys)
        periods = self.periods[row_indices]
        used_capacities = _accumulate_by_period(self.weights[row_indices], periods)
        is_admitted = np.zeros(len(gains), bool)
        is_admitted[row_indices] = used_capacities <= self.capacities[periods]
        return is_admitted

    def compute_ranks(self, gains: Floats, tie_break_keys: Ints) -> Ints:
        """Return each row's rank within its period, from 1 for the highest gain."""
        row_count = len(gains)
        row_indices = self._sort(np.arange(row_count), gains, tie_break_keys)
        ranks = np.zeros(row_count, int)
        ranks[row_indices] = _accumulate_by_period(np.ones(row_count), self.periods[row_indices])
        return ranks

    def compute_admission_chances(self, gains: Floats) -> Floats:
        """Return the chance that each row with a positive gain is admitted, if ties are random."""
        is_profitable = gains > 0
        if self.is_sample:
            tie_break_keys = draw_tie_break_keys(len(gains))
            return self._compute_sample_chances(is_profitable, gains, tie_break_keys)

        # Rows with the same period and gain form a block. The blocks come out in queue order.
        sort_keys = np.column_stack([self.periods, -gains])
        blocks, block_by_row = np.unique(sort_keys, axis=0, return_inverse=True)
        block_by_row = block_by_row.ravel()
        block_periods = blocks[:, 0].astype(int)
        block_weights = np.bincount(block_by_row, self.weights)

        weights_ahead = _accumulate_by_period(block_weights, block_periods) - block_weights
        free_capacities = self.capacities[block_periods] / TOLERANCE_FACTOR - weights_ahead
        block_chances = (free_capacities / block_weights).clip(0, 1)
        return block_chances[block_by_row] * is_profitable

    def compute_marginal_gains(self, gains: Floats, is_rejected: Bools) -> Floats:
        """Return, for each period, the highest gain of a rejected row, and at least 0."""
        marginal_gains = np.zeros(len(self.capacities))
        np.maximum.at(marginal_gains, self.periods[is_rejected], gains[is_rejected])
        return marginal_gains

    def compute_prices(self, gains: Floats, is_admitted: Bools) -> Floats:
        """Return, for each period, a gain between the last admitted and the first rejected row."""
        first_rejected = self.compute_marginal_gains(gains, ~is_admitted)
        last_admitted = np.full(len(self.capacities), np.inf)
        np.minimum.at(last_admitted, self.periods[is_admitted], gains[is_admitted])
        has_both = (first_rejected > 0) & (last_admitted < np.inf)
        return np.where(has_both, (first_rejected + last_admitted) / 2, first_rejected)

    def _sort(self, row_indices: Ints, gains: Floats, tie_break_keys: Ints) -> Ints:
        """Return `row_indices` by period, then by descending gain, then by key."""
        sort_keys = [tie_break_keys[row_indices], -gains[row_indices], self.periods[row_indices]]
        return row_indices[np.lexsort(sort_keys)]

    def _compute_sample_chances(
        self, is_requested: Bools, gains: Floats, tie_break_keys: Ints
    ) -> Floats:
        row_indices = np.flatnonzero(is_requested)
        order = np.lexsort([tie_break_keys[row_indices], -gains[row_indices]])
        gain_order = row_indices[order]
        return compute_admission_chances(gain_order, self.periods, self.capacities, self.weights)


def assign_actions(expected_costs: Floats, queues: Sequence[Queue], tie_break_keys: Ints) -> Ints:
    """Return each row's action. A full queue rejects the rows that lose least by another action.

    `expected_costs` is by row and action. With one queue the result is optimal. With more, shadow
    prices account for the other queues, and it is optimal unless their ascent stalls.
    """
    remaining_costs = expected_costs.copy()
    if len(queues) > 1:
        # The prices include the tolerance factor once, so dividing twice puts them just below the
        # exact ones. The marginal rows then still request their queues, which decide on them.
        prices = compute_shadow_prices(expected_costs, queues, tie_break_keys)
        remaining_costs += prices / TOLERANCE_FACTOR**2

    while True:
        actions = remaining_costs.argmin(axis=1)
        has_rejections = False
        for queue in queues:
            is_requested = actions == queue.action
            gains = _compute_action_gains(queue.action, remaining_costs)
            is_rejected = is_requested & ~queue.admit(is_requested, gains, tie_break_keys)
            remaining_costs[is_rejected, queue.action] = np.inf
            has_rejections |= bool(is_rejected.any())
        if not has_rejections:
            return actions


def compute_shadow_prices(
    expected_costs: Floats, queues: Sequence[Queue], tie_break_keys: Ints
) -> Floats:
    """Return the surcharges, by row and action, at which independent decisions fill each queue.

    They solve the dual of the assignment problem, by coordinate ascent.
    """
    prices = np.zeros(expected_costs.shape)
    for _ in range(_MAX_PRICE_ITERATIONS):
        admitted_masks = []
        for queue in queues:
            prices[:, queue.action] = 0
            gains = _compute_action_gains(queue.action, expected_costs + prices)
            is_admitted = queue.admit(gains > 0, gains, tie_break_keys)
            prices[:, queue.action] = queue.compute_prices(gains, is_admitted)[queue.periods]
            admitted_masks.append(is_admitted)

        priced_costs = expected_costs + prices * TOLERANCE_FACTOR
        actions = priced_costs.argmin(axis=1)
        chosen_masks = [actions == queue.action for queue in queues]
        if len(queues) == 1 or np.array_equal(chosen_masks, admitted_masks):
            break
    return prices * TOLERANCE_FACTOR


def _compute_action_gains(action: int, expected_costs: Floats) -> Floats:
    """Return what `action` is expected to save over each row's cheapest other action."""
    other_costs = np.delete(expected_costs, action, axis=1)
    return other_costs.min(axis=1) - expected_costs[:, action]


def _accumulate_by_period(values: Floats, sorted_periods: Ints) -> Floats:
    """Return the cumulative sum of `values`, restarted at the first entry of each period."""
    totals = np.cumsum(values)
    period_starts = sorted_periods.searchsorted(sorted_periods)
    totals_before_period = np.append(0, totals)[period_starts]
    return totals - totals_before_period
