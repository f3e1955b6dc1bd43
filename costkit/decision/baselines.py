"""Baselines: the strategies that need no model, against which savings are measured."""

from dataclasses import dataclass

import numpy as np

from costkit.decision.arrays import Floats, Ints
from costkit.decision.costs import CostMatrix
from costkit.decision.rules import Constant, Rule

FLAG_NONE = "flag-none"
FLAG_ALL = "flag-all"
_ROUNDING_MARGIN = 1e-6  # Keeps a cumulative sum just below an integer from rounding down.


@dataclass(frozen=True, eq=False)
class Baseline:
    """Gives `action` to every row, or to each with its chance and `default_action` to the rest.

    `rule` deploys it, and is None if no stored rule can. `is_feasible` is false if it violates a
    minimum recall or precision.
    """

    name: str
    action: int
    rule: Rule | None
    chances: Floats | None = None
    default_action: int = 0
    is_feasible: bool = True

    @property
    def is_selectable(self) -> bool:
        return self.is_feasible and self.rule is not None

    def compute_costs(self, action_costs: Floats) -> Floats:
        """Return each row's expected cost, from `action_costs` by row and action."""
        if self.chances is None:
            return action_costs[:, self.action]
        default_costs = action_costs[:, self.default_action]
        return default_costs + self.chances * (action_costs[:, self.action] - default_costs)

    def draw_actions(self, y: Ints) -> Ints:
        """Return each row's action. Systematic sampling by class gives an average draw's counts."""
        actions = np.full(len(y), self.action)
        if self.chances is not None:
            order = np.argsort(y, kind="stable")
            drawn_counts = (np.cumsum(self.chances[order]) + _ROUNDING_MARGIN) // 1
            is_drawn = np.diff(drawn_counts, prepend=0)
            actions[order] = np.where(is_drawn, self.action, self.default_action)
        return actions


def build_constant_baselines(costs: CostMatrix) -> list[Baseline]:
    """Return, for each action, the baseline that always takes it."""
    if costs.is_binary:
        names = [FLAG_NONE, FLAG_ALL]
    else:
        names = [f"always-{action}" for action in costs.actions]
    return [Baseline(name, action, Constant(action)) for action, name in enumerate(names)]
