"""The selection of a strategy: the default, unless a paired test finds a cheaper one."""

from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.baselines import FLAG_ALL, FLAG_NONE
from costkit.decision.strategy_id import StrategyId
from costkit.evaluation.calibration import Candidate
from costkit.evaluation.decisions import Decisions, Strategy
from costkit.evaluation.intervals import Z_90
from costkit.evaluation.paired_costs import PairedCosts
from costkit.results.scenarios import StrategyStatus

# The z-score from which a strategy replaces the default. Among 60 equally good strategies, one
# reaches z = 2 by chance.
_Z_THRESHOLD = 3.0
# A baseline replaces a model whose expected saving is below both this fraction and the cost of one
# false negative.
_MIN_RELATIVE_SAVING = 0.01
# Flag rates within this factor count as equal, as those of two strategies that fill a capacity.
_FLAG_RATE_TOLERANCE = 0.995
# Infinite, so that no model counts as flagging less than flag-none or more than flag-all.
_CONSTANT_FLAG_RATES = {StrategyId(None, FLAG_NONE): -np.inf, StrategyId(None, FLAG_ALL): np.inf}


class FoldSelection(NamedTuple):
    """The strategy that one calibration set supports, with its flag rate on all test rows."""

    strategy: Strategy
    flag_rate: float


class StrategySelection(NamedTuple):
    """`strategy_index` is deployed at `ratio`. `fold_selections` are by calibration set.

    `actions` follow each test fold's own selection, so `row_costs` include the selection error.
    """

    ratio: float
    strategy_index: int
    actions: Ints
    row_costs: Floats
    fold_selections: list[FoldSelection]


class StrategySelector:
    """Selects among the strategies of one `Decisions`."""

    def __init__(self, decisions: Decisions) -> None:
        self.paired_costs = PairedCosts(decisions)
        self._decisions = decisions
        self._comparison = decisions.comparison
        self._ratio = decisions.costs.ratio
        self._baseline_indices = [
            baseline.action for baseline in decisions.baselines if baseline.is_selectable
        ]

    def select(
        self, neighbor: StrategySelection | None = None, *, is_requested: bool = True
    ) -> StrategySelection:
        """Select a strategy, consistently with the selection at a neighbouring ratio."""
        decisions = self._decisions
        comparison = self._comparison
        # Across some 40 ratios a user estimator would win somewhere by chance. So the lower
        # z-threshold applies only at requested ratios, and onward from a ratio at which it has won.
        neighbor_candidate = neighbor.fold_selections[-1].strategy.candidate if neighbor else None
        uses_lower_threshold = is_requested or neighbor_candidate in comparison.user_candidates
        user_z_threshold = Z_90 if uses_lower_threshold else _Z_THRESHOLD

        fit_indices = range(len(comparison.defaults))
        indices = [self._choose_strategy(fit_index, user_z_threshold) for fit_index in fit_indices]
        if neighbor and decisions.costs.matrix.is_binary:
            indices = self._keep_flag_rates_monotone(indices, neighbor)
        fold_selections = [self._build_fold_selection(index) for index in indices]

        *fold_indices, final_index = indices
        if decisions.strategies[final_index].candidate is None:
            actions = decisions.actions[final_index]
            row_costs = decisions.compute_row_costs(final_index)
        else:
            pairs = zip(fold_indices, comparison.plan.folds, strict=True)
            actions = np.concatenate([decisions.actions[index, fold] for index, fold in pairs])
            row_costs = decisions.costs.compute_row_costs(actions)
        return StrategySelection(self._ratio, final_index, actions, row_costs, fold_selections)

    def compute_statuses(self, selected_index: int) -> list[StrategyStatus]:
        """Return how each strategy compares with the selected one."""
        is_different = self.paired_costs.find_differing(selected_index)
        is_tie = self.paired_costs.compare_with(selected_index).z_scores > -Z_90
        statuses = np.select([~is_different, is_tie], ["same", "tie"], "dearer").tolist()
        for baseline in self._decisions.baselines:
            if not baseline.is_feasible:
                statuses[baseline.action] = "breaks a limit"
        statuses[selected_index] = "picked"
        return statuses

    def _choose_strategy(self, fit_index: int, user_z_threshold: float) -> int:
        """Return the index of the strategy that is selected on the calibration set `fit_index`."""
        cohort_mask = self._comparison.plan.calibration_sets[fit_index].cohort_mask
        default_index = self._choose_default(fit_index, cohort_mask, user_z_threshold)
        if not cohort_mask.any():
            return default_index
        differences = self.paired_costs.compare_with(default_index, cohort_mask)
        z_scores = differences.z_scores

        contenders = np.flatnonzero(z_scores > _Z_THRESHOLD).tolist()
        if self._has_enough_expected_savings(default_index, cohort_mask):
            contenders.insert(0, default_index)
        strategies = self._decisions.strategies
        model_indices = [
            index for index in contenders if self._is_usable(strategies[index].candidate, fit_index)
        ]
        # A baseline has a lower z-threshold than a model, and none if the default is unusable.
        is_default_usable = default_index in model_indices
        baseline_indices = [
            index
            for index in self._baseline_indices
            if z_scores[index] > Z_90 or not is_default_usable
        ]
        eligible_indices = baseline_indices + model_indices
        return max(eligible_indices, key=differences.savings.__getitem__, default=default_index)

    def _choose_default(self, fit_index: int, cohort_mask: Bools, user_z_threshold: float) -> int:
        """Return the strategy to beat: the default, or a significantly cheaper user estimator."""
        decisions = self._decisions
        default_index = decisions.get_expected_cost_index(self._comparison.defaults[fit_index])
        user_indices = [
            decisions.get_expected_cost_index(user_candidate)
            for user_candidate in self._comparison.user_candidates
            if self._is_usable(user_candidate, fit_index)
        ]
        if not user_indices:
            return default_index
        savings, standard_errors = self.paired_costs.compare_with(default_index, cohort_mask)
        is_significant = savings > user_z_threshold * standard_errors
        cheaper_indices = [index for index in user_indices if is_significant[index]]
        return max(cheaper_indices, key=savings.__getitem__, default=default_index)

    def _has_enough_expected_savings(self, index: int, cohort_mask: Bools) -> bool:
        """Judge by expected costs, since a measured cost can depend on one or two rows."""
        expected = self.paired_costs.compute_expected_costs(index, cohort_mask)
        baseline_cost = min(expected.baselines[self._baseline_indices], default=np.inf)
        relative_minimum = _MIN_RELATIVE_SAVING * abs(baseline_cost - expected.origin)
        min_saving = min(relative_minimum, self._decisions.costs.false_negative_cost)
        return bool(baseline_cost - expected.strategy > min_saving)

    def _is_usable(self, candidate: Candidate | None, fit_index: int) -> bool:
        if candidate is None:
            return False
        fit = candidate.fits[fit_index]
        minimums_apply = self._comparison.can_meet_minimums(self._ratio)
        if minimums_apply and not fit.can_meet_minimums(self._ratio):
            # If this fit cannot attain the minimums, only its default stays eligible.
            return candidate is self._comparison.defaults[fit_index]
        # With costs per row, even the base rate separates the rows that are worth flagging.
        return fit.calibration.is_informative or self._decisions.costs.matrix.is_per_row

    def _keep_flag_rates_monotone(
        self, indices: list[int], neighbor: StrategySelection
    ) -> list[int]:
        """Keep the neighbour's strategy wherever a higher ratio would otherwise flag fewer rows."""
        monotone_indices = []
        for index, neighbor_selection in zip(indices, neighbor.fold_selections, strict=True):
            flag_rate = self._build_fold_selection(index).flag_rate
            if self._ratio > neighbor.ratio:
                is_out_of_order = flag_rate < _FLAG_RATE_TOLERANCE * neighbor_selection.flag_rate
            else:
                is_out_of_order = neighbor_selection.flag_rate < _FLAG_RATE_TOLERANCE * flag_rate
            if is_out_of_order:
                index = self._decisions.get_index(neighbor_selection.strategy.id)
            monotone_indices.append(index)
        return monotone_indices

    def _build_fold_selection(self, index: int) -> FoldSelection:
        strategy = self._decisions.strategies[index]
        if strategy.id in _CONSTANT_FLAG_RATES:
            return FoldSelection(strategy, _CONSTANT_FLAG_RATES[strategy.id])
        flag_rate = self._comparison.targets.compute_mean(self._decisions.actions[index])
        return FoldSelection(strategy, flag_rate)
