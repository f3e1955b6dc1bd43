"""A lookup from cost ratio (not time) to strategy, for the commands `pick` and `predict`.

In each struct, `field(name=...)` is the key under which saved files store that field.
"""

from bisect import bisect

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from costkit.decision.rules import Constant, LeastExpectedCost, Rule
from costkit.decision.strategy_id import EXPECTED_COST, ModelId, StrategyId


class Choice(Struct, frozen=True):
    """The strategy selected at one cost ratio."""

    # The ratio to which the costs are scaled before `rule` is applied.
    ratio: float
    # A `StrategyId` as text: "blend/none/expected-cost", or "flag-none" for a baseline.
    strategy: str
    # A `ModelId` as text: "blend/none". A baseline has the default model, so that `predict` can
    # still return probabilities.
    model: str
    rule: Rule
    # False if the minimum recall or precision is unattainable. `rule` then does not enforce it.
    meets_minimums: bool = field(default=True, name="meets_floors")

    @property
    def uses_model(self) -> bool:
        """Whether the actions depend on the model's probabilities."""
        if isinstance(self.rule, LeastExpectedCost):
            # A `base_rate` replaces the probability of every row.
            return self.rule.base_rate is None
        return not isinstance(self.rule, Constant)

    def with_expected_cost_rule(self) -> Choice:
        """Return the same model with the only rule that is valid at any ratio and prevalence."""
        strategy = StrategyId(ModelId.parse(self.model), EXPECTED_COST)
        return replace(self, strategy=str(strategy), rule=LeastExpectedCost())

    def without_capacity(self) -> Choice:
        """Return the same strategy without what enforces a capacity.

        That is a threshold on the expected gain, or a shadow price added to each action's cost.
        """
        if not isinstance(self.rule, LeastExpectedCost):
            return self
        return replace(self, rule=LeastExpectedCost(base_rate=self.rule.base_rate))


class ConstantCost(Struct, frozen=True):
    """The cost per row of a strategy without a model, as a linear function of the ratio."""

    strategy: str
    action: int
    intercept: float = field(name="fixed")
    slope: float = field(name="per_ratio")

    def compute_cost(self, ratio: float) -> float:
        """Return the cost per row at `ratio`."""
        return self.intercept + self.slope * ratio


class Schedule(Struct, frozen=True):
    """The `choices` at the measured ratios, ascending, and the costs of the constant actions.

    If `is_constrained`, a rule meets the constraint only at the ratio that it was fitted for.
    """

    choices: list[Choice]
    constants: list[ConstantCost]
    is_constrained: bool = field(name="is_limited")

    def find_nearest_index(self, ratio: float) -> int:
        """Return the index of the choice whose ratio is nearest to `ratio` on a log scale."""
        log_distances = np.abs(np.log([choice.ratio / ratio for choice in self.choices]))
        return int(log_distances.argmin())

    def select_choice(self, ratio: float) -> Choice:
        """Return the choice of the nearest measured ratio, adapted to `ratio` where it can be.

        Replacing `Choice.ratio` rescales the costs, which moves the threshold of an expected-cost
        rule. A choice that keeps its measured ratio decides exactly as it did at that ratio.
        """
        choice = self.choices[self.find_nearest_index(ratio)]
        if self.is_constrained or choice.ratio == ratio:
            return choice

        neighbors = self._find_neighbors(ratio)
        is_within_range = len(neighbors) == 2
        if isinstance(choice.rule, Constant):
            constants = self.constants
            if is_within_range:
                # A constant that neither neighbour uses could have a flag rate outside theirs.
                strategies = {neighbor.strategy for neighbor in neighbors}
                constants = [constant for constant in constants if constant.strategy in strategies]
            cheapest = min(constants, key=lambda constant: constant.compute_cost(ratio))
            return Choice(ratio, cheapest.strategy, choice.model, Constant(cheapest.action))

        if not is_within_range:
            # A tuned threshold is not valid outside the measured range.
            return replace(choice.with_expected_cost_rule(), ratio=ratio)

        model_strategies = {
            neighbor.strategy for neighbor in neighbors if not isinstance(neighbor.rule, Constant)
        }
        if len(model_strategies) > 1:
            # Adapting two different strategies could make the flag rate fall as the ratio rises.
            return choice
        return replace(choice, ratio=ratio)

    def _find_neighbors(self, ratio: float) -> list[Choice]:
        """Return the choices on both sides of `ratio`, or only one outside the measured range."""
        upper_index = bisect([choice.ratio for choice in self.choices], ratio)
        return self.choices[max(upper_index - 1, 0) : upper_index + 1]
