"""Every strategy's decisions on the test rows, at one cost ratio."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Floats, Ints
from costkit.decision.strategy_id import EXPECTED_COST, StrategyId
from costkit.evaluation.calibration import Candidate
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.ratio_costs import RatioCosts


class Strategy(NamedTuple):
    """A strategy's identifier and its candidate, which is None for a baseline."""

    id: StrategyId
    candidate: Candidate | None = None


class Decisions:
    """The `strategies` at one ratio, and their `actions` by strategy and test row.

    The `baselines` come first, so the index of a baseline is that of its action. Each candidate
    follows under each rule.
    """

    def __init__(self, comparison: Comparison, ratio: float, candidates: list[Candidate]) -> None:
        self.comparison = comparison
        self.costs = RatioCosts(comparison, ratio)
        y = comparison.targets.y
        constraint = comparison.build_constraint(comparison.final_default, ratio)
        self.baselines = constraint.get_baselines(y, self.costs.matrix)

        self.strategies = [Strategy(StrategyId(None, baseline.name)) for baseline in self.baselines]
        for candidate in candidates:
            for rule_name in comparison.rule_names:
                self.strategies.append(Strategy(StrategyId(candidate.id, rule_name), candidate))
        self._indices = {strategy.id: index for index, strategy in enumerate(self.strategies)}

        self.actions = np.empty((len(self.strategies), len(y)), np.int8)
        for index, (strategy_id, strategy_candidate) in enumerate(self.strategies):
            if strategy_candidate is None:
                self.actions[index] = self.baselines[index].draw_actions(y)
            else:
                self.actions[index] = decide_test_rows(
                    comparison, self.costs, strategy_candidate, strategy_id.rule
                )

    def get_index(self, strategy_id: StrategyId) -> int:
        return self._indices[strategy_id]

    def get_expected_cost_index(self, candidate: Candidate) -> int:
        """Return the index of the strategy in which `candidate` decides by least expected cost."""
        return self._indices[StrategyId(candidate.id, EXPECTED_COST)]

    def compute_row_costs(self, index: int) -> Floats:
        """Return each row's weighted cost. A randomised baseline counts by its expectation."""
        if index < len(self.baselines):
            return self.baselines[index].compute_costs(self.costs.action_costs)
        return self.costs.compute_row_costs(self.actions[index])

    @cached_property
    def best_baseline_index(self) -> int:
        total_costs = [self.compute_row_costs(index).sum() for index in range(len(self.baselines))]
        return int(np.argmin(total_costs))


def decide_test_rows(
    comparison: Comparison, costs: RatioCosts, candidate: Candidate, rule_name: str = EXPECTED_COST
) -> Ints:
    """Return the actions of one strategy, each fold by a rule that was tuned without it."""
    probabilities = candidate.probabilities
    if rule_name == EXPECTED_COST:
        constraint = comparison.build_constraint(candidate, costs.ratio)
        return constraint.decide(probabilities.calibrated, costs.matrix)

    rules = [fit.tune_rule(rule_name, costs.ratio) for fit in candidate.fits[:-1]]
    if len(set(rules)) == 1:
        return rules[0](probabilities, costs.matrix)
    fold_actions = [
        rule(probabilities.take(fold), costs.matrix.take(fold))
        for rule, fold in zip(rules, comparison.plan.folds, strict=True)
    ]
    return np.concatenate(fold_actions)
