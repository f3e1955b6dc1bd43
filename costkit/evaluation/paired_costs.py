"""Paired comparisons of the strategies' costs, on any subset of the cohorts."""

from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Bools, Floats, safe_divide
from costkit.evaluation.decisions import Decisions

_ALL_COHORTS = slice(None)


class CostDifferences(NamedTuple):
    """By strategy: the total that it saves over a reference, and the standard error of that."""

    savings: Floats
    standard_errors: Floats

    @property
    def z_scores(self) -> Floats:
        return safe_divide(self.savings, self.standard_errors)


class ExpectedCosts(NamedTuple):
    """Totals that a strategy's own probabilities predict. Savings are measured from `origin`."""

    baselines: Floats
    strategy: float
    origin: float


class PairedCosts:
    """Sums each comparison once per cohort, so that any subset of them is a cheap sum."""

    def __init__(self, decisions: Decisions) -> None:
        self._decisions = decisions
        self._plan = decisions.comparison.plan
        self._differences: dict[int, tuple[Floats, Floats]] = {}
        self._expected_costs: dict[int, Floats] = {}

    def compare_with(
        self, reference_index: int, cohort_mask: Bools | slice = _ALL_COHORTS
    ) -> CostDifferences:
        """Compare every strategy with the reference, row by row.

        One unseen false negative is added to the variance. Otherwise a rule that happened to
        make none would look certain.
        """
        cohort_savings, cohort_variances = self._get_differences(reference_index)
        savings = cohort_savings[:, cohort_mask].sum(axis=1)
        variances = cohort_variances[:, cohort_mask].sum(axis=1)
        unseen_variance = self._decisions.costs.false_negative_cost**2
        return CostDifferences(savings, np.sqrt(variances + unseen_variance))

    def find_differing(self, reference_index: int) -> Bools:
        """Return a mask of the strategies whose costs differ from the reference's in any group."""
        _, cohort_variances = self._get_differences(reference_index)
        return cohort_variances.sum(axis=1) > 0

    def compute_expected_costs(self, index: int, cohort_mask: Bools) -> ExpectedCosts:
        if index not in self._expected_costs:
            self._expected_costs[index] = self._sum_expected_costs(index)
        totals = self._expected_costs[index][cohort_mask].sum(axis=0)
        *baseline_costs, strategy_cost, origin = totals
        return ExpectedCosts(np.array(baseline_costs), float(strategy_cost), float(origin))

    def _get_differences(self, reference_index: int) -> tuple[Floats, Floats]:
        if reference_index not in self._differences:
            self._differences[reference_index] = self._sum_differences(reference_index)
        return self._differences[reference_index]

    def _sum_differences(self, reference_index: int) -> tuple[Floats, Floats]:
        """Return the savings and their cluster-robust variances, by strategy and cohort."""
        plan = self._plan
        reference_costs = self._decisions.compute_row_costs(reference_index)
        shape = (len(self._decisions.strategies), len(plan.cohorts))
        savings = np.empty(shape)
        variances = np.empty(shape)
        for index in range(len(savings)):
            row_savings = reference_costs - self._decisions.compute_row_costs(index)
            for cohort_index, cohort in enumerate(plan.cohorts):
                group_savings = cohort.targets.sum_by_group(row_savings[cohort.selector])
                savings[index, cohort_index] = group_savings.sum()
                variances[index, cohort_index] = group_savings @ group_savings
        return savings, variances

    def _sum_expected_costs(self, index: int) -> Floats:
        """Return, by cohort, the totals of each baseline, of the strategy and of the origin."""
        decisions = self._decisions
        targets = self._plan.targets
        candidate = decisions.strategies[index].candidate
        assert candidate is not None
        action_costs = decisions.costs.matrix.expected(candidate.probabilities.calibrated)
        baseline_costs = [baseline.compute_costs(action_costs) for baseline in decisions.baselines]
        strategy_costs = decisions.costs.select_actions(action_costs, decisions.actions[index])
        row_costs = np.array([*baseline_costs, strategy_costs, targets.savings_origin])
        weighted_costs = row_costs * targets.weights
        return np.array(
            [weighted_costs[:, cohort.selector].sum(axis=1) for cohort in self._plan.cohorts]
        )
