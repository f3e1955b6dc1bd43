"""One class for each kind of constraint, shared by evaluation, prediction and monitoring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from costkit.decision.allocation import (
    Queue,
    assign_actions,
    compute_shadow_prices,
    draw_tie_break_keys,
    select_top_fraction,
)
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.baselines import Baseline, build_constant_baselines
from costkit.decision.calibration import Probabilities
from costkit.decision.capacity import Capacity
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.costs import CostMatrix
from costkit.decision.operating_point import OperatingPoint
from costkit.decision.rules import Constant, LeastExpectedCost, Rule

_FLAG = 1  # The index of the flagging action among two.
_FINAL_FIT = -1
# The marginal value is the median gain of the top 1/200 of the passed rows, and not the single
# highest gain, because the threshold differs a little between folds.
_PASSED_ROWS_PER_MARGINAL_ROW = 200


class Constraint(Protocol):
    """A constraint on the decisions for one set of rows. `probabilities` are calibrated."""

    def decide(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        """Return the actions of least expected cost that meet the constraint."""

    def fit_rule(
        self, probabilities: Floats, costs: CostMatrix, weights: Floats
    ) -> LeastExpectedCost:
        """Return a rule for single rows that meets the constraint on rows like the given ones."""

    def get_baselines(self, y: Ints, costs: CostMatrix) -> list[Baseline]:
        """Return one strategy without a model for each action."""

    def compute_marginal_values(
        self, probabilities: Floats, costs: CostMatrix, actions: Ints
    ) -> dict[int, float]:
        """Return, by limited action, the expected saving from a capacity of one more row."""


class Allocation(NamedTuple):
    """A batch's actions under its capacities. `rejected_count` flags did not fit."""

    actions: Ints
    expected_savings: Floats
    ranks: Ints
    rejected_count: int = 0


class Unconstrained:
    """No constraint: each row gets its action of least expected cost."""

    def decide(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        return costs.decide(probabilities)

    def fit_rule(
        self, probabilities: Floats, costs: CostMatrix, weights: Floats
    ) -> LeastExpectedCost:
        return LeastExpectedCost()

    def get_baselines(self, y: Ints, costs: CostMatrix) -> list[Baseline]:
        return build_constant_baselines(costs)

    def compute_marginal_values(
        self, probabilities: Floats, costs: CostMatrix, actions: Ints
    ) -> dict[int, float]:
        return {}


@dataclass(frozen=True)
class FlagCapacity:
    """At most the fraction `max_flag_rate` of all rows may be flagged."""

    max_flag_rate: float
    weights: Floats

    def decide(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        gains = costs.gain(probabilities)
        is_within_capacity = select_top_fraction(gains, self.max_flag_rate, self.weights)
        return (is_within_capacity & (gains > 0)).astype(int)

    def fit_rule(
        self, probabilities: Floats, costs: CostMatrix, weights: Floats
    ) -> LeastExpectedCost:
        gains = costs.gain(probabilities)
        profitable_rate = float(np.average(gains > 0, weights=weights))
        return _fit_rule_to_flag_rate(min(profitable_rate, self.max_flag_rate), gains, weights)

    def get_baselines(self, y: Ints, costs: CostMatrix) -> list[Baseline]:
        """Replace flag-all by flagging the rows that gain most if each had the base rate."""
        flag_none, flag_all = build_constant_baselines(costs)
        if self.max_flag_rate >= 1:
            return [flag_none, flag_all]
        prevalence = float(np.average(y > 0, weights=self.weights))
        base_rates = np.full(len(y), prevalence)
        rule = self.fit_rule(base_rates, costs, self.weights)
        chances = self._compute_flag_chances(rule, costs.gain(base_rates))
        name = "flag-dearest" if costs.is_per_row else "flag-random"
        baseline_rule = msgspec.structs.replace(rule, base_rate=prevalence)
        return [flag_none, Baseline(name, _FLAG, baseline_rule, chances)]

    def compute_marginal_values(
        self, probabilities: Floats, costs: CostMatrix, actions: Ints
    ) -> dict[int, float]:
        passed_gains = np.sort(costs.gain(probabilities)[actions == 0])
        if not len(passed_gains):
            return {_FLAG: 0.0}
        best_count = 1 + len(passed_gains) // _PASSED_ROWS_PER_MARGINAL_ROW
        return {_FLAG: max(float(np.median(passed_gains[-best_count:])), 0.0)}

    def limit_by_period(self, is_flagged: Bools, gains: Floats) -> Bools:
        """Return `is_flagged` unchanged. `FlagQueue` overrides this to apply its periods."""
        return is_flagged

    def _compute_flag_chances(self, rule: LeastExpectedCost, gains: Floats) -> Floats:
        return rule.compute_flag_chances(gains)


@dataclass(frozen=True)
class FlagQueue(FlagCapacity):
    """A capacity for flags in each period of the `queue`. A whole batch may be one period.

    `allocate` drops the flags with no expected gain, unless it `keeps_unprofitable_flags`.
    """

    queue: Queue
    keeps_unprofitable_flags: bool = False

    def decide(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        return ActionCapacities([self.queue]).decide(probabilities, costs)

    def compute_marginal_values(
        self, probabilities: Floats, costs: CostMatrix, actions: Ints
    ) -> dict[int, float]:
        return ActionCapacities([self.queue]).compute_marginal_values(probabilities, costs, actions)

    def limit_by_period(self, is_flagged: Bools, gains: Floats) -> Bools:
        return self.queue.admit(is_flagged, gains, draw_tie_break_keys(len(gains)))

    def allocate(self, rule: Rule, actions: Ints, relative_costs: Floats) -> Allocation:
        """Admit the flags in `actions` by descending gain, until each period is full.

        `relative_costs` come from `compute_relative_costs`. Only `ActionCapacities` reads `rule`.
        """
        gains = relative_costs[:, 0] - relative_costs[:, 1]
        is_requested = (actions == _FLAG) & (self.keeps_unprofitable_flags | (gains > 0))
        is_admitted = self.limit_by_period(is_requested, gains)
        ranks = self.queue.compute_ranks(gains, draw_tie_break_keys(len(gains)))
        rejected_count = int(is_requested.sum() - is_admitted.sum())
        return Allocation(is_admitted.astype(int), gains, ranks, rejected_count)

    def _compute_flag_chances(self, rule: LeastExpectedCost, gains: Floats) -> Floats:
        return self.queue.compute_admission_chances(gains)


@dataclass(frozen=True)
class ActionCapacities:
    """One queue for each limited action, among any number of actions."""

    queues: Sequence[Queue]

    def decide(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        tie_break_keys = draw_tie_break_keys(len(probabilities))
        return assign_actions(costs.expected(probabilities), self.queues, tie_break_keys)

    def fit_rule(
        self, probabilities: Floats, costs: CostMatrix, weights: Floats
    ) -> LeastExpectedCost:
        """Fit one shadow price per action, so that it takes its fraction of all rows."""
        capacities = [
            Capacity(queue.action, queue.max_admission_rate, is_fraction=True)
            for queue in self.queues
        ]
        pooled_queues = [capacity.build_queue(None, weights) for capacity in capacities]
        tie_break_keys = np.arange(len(probabilities))
        prices = compute_shadow_prices(costs.expected(probabilities), pooled_queues, tie_break_keys)
        # With a single period, every row has the same prices.
        return LeastExpectedCost(prices=tuple(prices[0].tolist()))

    def get_baselines(self, y: Ints, costs: CostMatrix) -> list[Baseline]:
        """Fill each queue by the base rates, and give the rest the cheapest unlimited action."""
        weights = self.queues[0].weights
        total_costs = (costs.by_action(y) * weights[:, None]).sum(axis=0)
        total_costs[self._limited_actions] = np.inf
        default_action = int(total_costs.argmin())

        base_rates = np.bincount(y, weights, costs.n_classes) / weights.sum()
        expected_costs = costs.expected(np.tile(base_rates, (len(y), 1)))
        baselines = build_constant_baselines(costs)
        for queue in self.queues:
            gains = expected_costs[:, default_action] - expected_costs[:, queue.action]
            baselines[queue.action] = Baseline(
                name=f"fill-{costs.actions[queue.action]}",
                action=queue.action,
                rule=None,
                chances=queue.compute_admission_chances(gains),
                default_action=default_action,
            )
        return baselines

    def compute_marginal_values(
        self, probabilities: Floats, costs: CostMatrix, actions: Ints
    ) -> dict[int, float]:
        """Return, by limited action, the marginal gain averaged over the periods."""
        expected_costs = costs.expected(probabilities)
        assigned_costs = expected_costs[np.arange(len(actions)), actions]
        marginal_values = {}
        for queue in self.queues:
            gains = assigned_costs - expected_costs[:, queue.action]
            period_gains = queue.compute_marginal_gains(gains, actions != queue.action)
            marginal_values[queue.action] = float(period_gains.mean())
        return marginal_values

    def allocate(self, rule: Rule, actions: Ints, relative_costs: Floats) -> Allocation:
        """Reassign the actions of the batch, unless `rule` always takes an unlimited action."""
        row_count, action_count = relative_costs.shape
        tie_break_keys = draw_tie_break_keys(row_count)
        is_limited = np.isin(range(action_count), self._limited_actions)
        if not isinstance(rule, Constant) or is_limited[rule.action]:
            actions = assign_actions(relative_costs, self.queues, tie_break_keys)

        # A row's saving is that of its limited action, or of the best one that it did not get.
        assigned_costs = relative_costs[np.arange(row_count), actions]
        best_limited_costs = relative_costs[:, is_limited].min(axis=1)
        limited_costs = np.where(is_limited[actions], assigned_costs, best_limited_costs)
        savings = relative_costs[:, ~is_limited].min(axis=1) - limited_costs
        return Allocation(actions, savings, self.queues[0].compute_ranks(savings, tie_break_keys))

    @property
    def _limited_actions(self) -> list[int]:
        return [queue.action for queue in self.queues]


class FoldOperatingPoints(NamedTuple):
    """`find(k)` is learnt without the rows `folds[k]`, and `find(_FINAL_FIT)` from all rows."""

    folds: Sequence[slice]
    find: Callable[[int], OperatingPoint]


@dataclass(frozen=True)
class MinimumRecallPrecision:
    """A minimum recall or precision, within a `capacity`.

    An operating point passes between folds as a flag rate, not as a threshold, because each
    fold's model has its own scale.
    """

    constraints: ConstraintSettings
    capacity: FlagCapacity
    operating_points: FoldOperatingPoints

    def decide(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        gains = costs.gain(probabilities)
        is_flagged = gains > 0
        for fold_index, fold in enumerate(self.operating_points.folds):
            point = self.operating_points.find(fold_index)
            weights = self.capacity.weights[fold]
            if point.is_binding:
                is_flagged[fold] = select_top_fraction(gains[fold], point.flag_rate, weights)
            else:
                max_flag_rate = self.capacity.max_flag_rate
                is_flagged[fold] &= select_top_fraction(gains[fold], max_flag_rate, weights)
        return self.capacity.limit_by_period(is_flagged, gains).astype(int)

    def fit_rule(
        self, probabilities: Floats, costs: CostMatrix, weights: Floats
    ) -> LeastExpectedCost:
        flag_rate = self.operating_points.find(_FINAL_FIT).flag_rate
        return _fit_rule_to_flag_rate(flag_rate, costs.gain(probabilities), weights)

    def get_baselines(self, y: Ints, costs: CostMatrix) -> list[Baseline]:
        flag_none, flag_at_capacity = self.capacity.get_baselines(y, costs)
        prevalence = np.average(y > 0, weights=self.capacity.weights)
        has_precision = bool(prevalence >= (self.constraints.min_precision or 0))
        needs_recall = self.constraints.min_recall is not None
        has_recall = not needs_recall or self.capacity.max_flag_rate >= 1
        return [
            replace(flag_none, is_feasible=not needs_recall),
            replace(flag_at_capacity, is_feasible=has_precision and has_recall),
        ]

    def compute_marginal_values(
        self, probabilities: Floats, costs: CostMatrix, actions: Ints
    ) -> dict[int, float]:
        if self.constraints.capacity is None:
            return {}
        return self.capacity.compute_marginal_values(probabilities, costs, actions)


def build_constraint(
    constraints: ConstraintSettings,
    weights: Floats,
    queues: Sequence[Queue],
    operating_points: FoldOperatingPoints,
) -> Constraint:
    """Return the constraint for rows with these `weights` and their `queues`."""
    if not constraints:
        return Unconstrained()
    if constraints.has_action_capacities:
        return ActionCapacities(queues)
    capacity = FlagCapacity(constraints.max_flag_rate, weights)
    if queues:
        capacity = FlagQueue(constraints.max_flag_rate, weights, queues[0])
    if constraints.has_minimums:
        return MinimumRecallPrecision(constraints, capacity, operating_points)
    return capacity


def build_batch_constraint(
    queues: Sequence[Queue], costs: CostMatrix, *, enforces_minimums: bool
) -> FlagQueue | ActionCapacities:
    """Return the constraint that allocates one batch of predictions to its `queues`."""
    if not costs.is_binary:
        return ActionCapacities(queues)
    (queue,) = queues
    return FlagQueue(
        queue.max_admission_rate, queue.weights, queue, keeps_unprofitable_flags=enforces_minimums
    )


def compute_relative_costs(rule: Rule, probabilities: Probabilities, costs: CostMatrix) -> Floats:
    """Return the expected cost by row and action, up to a constant per row, for `allocate`."""
    if not costs.is_binary:
        return costs.expected(probabilities.calibrated)
    # A baseline's rule ranks the rows by its base rate, without the model.
    ranking_rule = rule if isinstance(rule, LeastExpectedCost) else LeastExpectedCost()
    gains = ranking_rule.compute_gains(probabilities, costs)
    return np.column_stack([gains, np.zeros(len(gains))])


def _fit_rule_to_flag_rate(flag_rate: float, gains: Floats, weights: Floats) -> LeastExpectedCost:
    """Return a rule that flags the fraction `flag_rate`, with no `min_gain` if none is needed."""
    if np.isclose(flag_rate, np.average(gains > 0, weights=weights)):
        return LeastExpectedCost()
    return LeastExpectedCost.from_flag_rate(flag_rate, gains, weights)
