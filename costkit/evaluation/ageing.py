"""How fast a policy ages: a backtest of the first test period's model on all later periods."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.decision.arrays import Floats, Ints
from costkit.decision.strategy_id import StrategyId
from costkit.evaluation.calibration import Candidate, apply_fits, calibrate_model
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.decisions import Decisions, decide_test_rows
from costkit.evaluation.estimation import estimate_savings
from costkit.evaluation.fold_plan import build_fold_plan, compute_horizon, compute_period_lengths
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.ratio_sweep import RatioResult
from costkit.evaluation.splitting.folds import build_temporal_splitter
from costkit.models.cross_validation import CrossValidator
from costkit.results.record import Estimate
from costkit.results.temporal import Ageing, AgeingPeriod
from costkit.seeds import create_row_rng

# Retraining is recommended once it adds significantly to the savings, and at least this much.
_MIN_RETRAINING_GAIN = 0.03


class _CandidatePair(NamedTuple):
    """One model, fitted once before the first period, and fitted again before each period."""

    frozen: Candidate
    retrained: Candidate


class AgeingBacktest:
    """Runs on all forward folds of `validator`, even if `comparison` tests only the latest."""

    def __init__(self, dataset: Dataset, comparison: Comparison, validator: CrossValidator) -> None:
        assert dataset.timeline is not None
        self._dataset = dataset
        self._timeline = dataset.timeline
        self._validator = validator
        self._plan = build_fold_plan(
            validator.row_indices,
            validator.folds,
            dataset.targets,
            dataset.constraints,
            dataset.timeline,
        )
        self._horizon = compute_horizon(comparison.plan, dataset.timeline.times)
        default = calibrate_model(self._plan, comparison.final_default.model)
        self._comparison = Comparison(self._plan, [default])
        self._pairs: dict[Candidate, _CandidatePair] = {}

    def run(self, result: RatioResult) -> Ageing | None:
        """Return the ageing of the selected strategy, if it has a model and several periods."""
        if not result.recommendation.uses_model or len(self._plan.folds) < 2:
            return None
        if result.candidate not in self._pairs:
            self._pairs[result.candidate] = self._fit_pair(result.candidate)

        decisions = Decisions(self._comparison, result.choice.ratio, candidates=[])
        rule_name = StrategyId.parse(result.choice.strategy).rule
        frozen_actions, retrained_actions = (
            decide_test_rows(self._comparison, decisions.costs, candidate, rule_name)
            for candidate in self._pairs[result.candidate]
        )

        periods = []
        end_ages = compute_period_lengths(self._plan, self._timeline.times).cumsum()
        for fold, end_age in zip(self._plan.folds, end_ages.tolist(), strict=True):
            period = _PeriodCosts(decisions, fold)
            savings = period.estimate_savings(frozen_actions)
            retrained_savings = period.estimate_savings(retrained_actions)
            periods.append(AgeingPeriod(end_age, savings, retrained_savings))

        for previous_period, fold in zip(periods, self._plan.folds[1:], strict=False):
            gain = _PeriodCosts(decisions, fold).estimate_gain(retrained_actions, frozen_actions)
            # The evidence comes from all later periods together, so that one dip cannot decide.
            remainder = _PeriodCosts(decisions, slice(fold.start, None))
            is_significant = remainder.estimate_gain(retrained_actions, frozen_actions).low > 0
            # More training rows are a gain even without drift, so the savings must have fallen too.
            has_fallen = remainder.estimate_savings(frozen_actions).value < periods[0].savings.value
            if gain.value >= _MIN_RETRAINING_GAIN and is_significant and has_fallen:
                return Ageing(periods, max(previous_period.end_age, self._horizon))
        return Ageing(periods, None)

    def _fit_pair(self, candidate: Candidate) -> _CandidatePair:
        plan = self._plan
        model = candidate.model
        retrained = calibrate_model(plan, model)

        # In the first period, the two are the same model.
        later_start = plan.folds[1].start
        log_odds = model.log_odds.copy()
        later_log_odds = self._predict_with_first_model(candidate)[..., later_start:]
        log_odds[..., plan.test_start + later_start :] = later_log_odds
        fits = [retrained.fits[0]] * len(plan.folds) + [retrained.final_fit]
        frozen = apply_fits(plan, replace(model, log_odds=log_odds), fits)
        return _CandidatePair(frozen, retrained)

    def _predict_with_first_model(self, candidate: Candidate) -> Floats:
        """Return the log-odds of all test rows, from a fit to the rows before the first period."""
        dataset = self._dataset
        test_indices = self._plan.test_indices
        splitter = build_temporal_splitter(dataset)
        first_start = self._timeline.times[test_indices].min(keepdims=True)
        rng = create_row_rng(dataset.options.seed)
        splits = splitter.split_at(first_start, dataset.targets.y, rng)
        validator = self._validator.with_splits(splits)
        log_odds = candidate.model.source.cross_predict_model(candidate.model, validator)
        return log_odds[..., validator.row_indices.searchsorted(test_indices)]


class _PeriodCosts:
    """Savings on the test rows in `fold`, over the baseline that is cheapest on those."""

    def __init__(self, decisions: Decisions, fold: slice) -> None:
        self._costs = decisions.costs
        self._fold = fold
        self._targets = decisions.comparison.targets[fold]
        baseline_costs = [
            decisions.compute_row_costs(index)[fold] for index in range(len(decisions.baselines))
        ]
        baseline_index = int(np.argmin(np.sum(baseline_costs, axis=1)))
        self._baseline_costs = baseline_costs[baseline_index]
        self._baseline_actions = decisions.actions[baseline_index]

    def estimate_savings(self, actions: Ints) -> Estimate:
        row_costs = self._costs.compute_row_costs(actions)[self._fold]
        unseen_positives = self._costs.list_unseen_positives(actions, self._baseline_actions)
        return estimate_savings(
            self._targets, actions[self._fold], row_costs, self._baseline_costs, unseen_positives
        )

    def estimate_gain(self, actions: Ints, reference_actions: Ints) -> Estimate:
        """Return the savings of `actions` minus those of `reference_actions`, paired by row."""
        targets = self._targets
        row_costs = self._costs.compute_row_costs(actions)[self._fold]
        reference_costs = self._costs.compute_row_costs(reference_actions)[self._fold]
        avoidable_costs = self._baseline_costs - targets.weights * targets.savings_origin
        denominators = np.sign(avoidable_costs.sum()) * avoidable_costs
        return estimate_quotient(targets, reference_costs - row_costs, denominators)
