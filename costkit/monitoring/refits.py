"""Cross-validated estimates of what recalibrating or retraining a policy would save."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.copies import find_copies
from costkit.dataset.groupings import combine_groupings
from costkit.dataset.splitters import Split, StratifiedSplitter
from costkit.dataset.targets import Targets
from costkit.decision.allocation import select_top_fraction
from costkit.decision.arrays import Floats, Ints, safe_divide
from costkit.decision.calibration import Calibration, Probabilities
from costkit.decision.constraints import FlagCapacity
from costkit.decision.costs import CostMatrix
from costkit.decision.metrics import compute_row_log_losses
from costkit.decision.strategy_id import ModelId
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.reference_metrics import compute_score_metrics
from costkit.features.columns import ColumnView
from costkit.models.boosting import fit_small_boosting
from costkit.models.linear import fit_logistic
from costkit.models.model import fit_models
from costkit.models.training_set import TrainingSet
from costkit.monitoring.observations import Observations
from costkit.monitoring.recalibration import (
    compose_calibrations,
    compute_calibrated_log_odds,
    fit_correction,
)
from costkit.parallel import ParallelMap
from costkit.policy.data import PolicyData
from costkit.results.monitoring import Alternative
from costkit.seeds import create_row_rng

FOLD_COUNT = 5
_MAX_ROWS_PER_CLASS = 20_000


class _Thresholds(NamedTuple):
    """What a refit must exceed to be recommended."""

    savings: float  # As a fraction of the cost.
    log_likelihood_gain: float


_RECALIBRATION_THRESHOLDS = _Thresholds(savings=0.02, log_likelihood_gain=5.5)
_RETRAINING_THRESHOLDS = _Thresholds(savings=0.03, log_likelihood_gain=8.0)
# Trees improve slightly on a simpler model, such as a scorecard, even if nothing has changed.
_STABLE_RETRAINING_THRESHOLDS = _Thresholds(savings=0.15, log_likelihood_gain=8.0)


class _AucDrop(NamedTuple):
    """The decrease in ROC AUC from its reference value."""

    fraction: float  # Of the reference's margin over 0.5.
    z_score: float


class Refits:
    """The recalibrated and the retrained model, on the labelled rows `row_indices`.

    A class with more than `_MAX_ROWS_PER_CLASS` rows is subsampled, and reweighted to match.
    `frame` and `targets` hold the sampled rows, and `targets` has their population weights.
    """

    def __init__(self, observations: Observations, row_indices: Ints) -> None:
        self._predictor = observations.predictor
        self._policy = observations.predictor.policy
        self._max_flag_rate = observations.max_flag_rate

        rng = create_row_rng(0)
        window_y = observations.y[row_indices]
        sampling_rates = np.minimum(1, _MAX_ROWS_PER_CLASS / np.bincount(window_y))
        is_sampled = rng.random(len(row_indices)) < sampling_rates[window_y]
        row_indices = row_indices[is_sampled]
        self._row_indices = row_indices
        self.frame = observations.frame.iloc[row_indices]
        self._current_probabilities = observations.probabilities[row_indices]
        self._current_actions = observations.actions[row_indices]

        # An audit selects rows by their features, not by their labels. So its weights apply to
        # the costs (`targets`), but not to the fits (`_fit_targets`).
        sampled_targets = observations.build_targets(row_indices)
        groups = _merge_duplicates_into_groups(self._policy, self.frame, sampled_targets)
        y = sampled_targets.y
        costs = sampled_targets.costs
        fit_weights = observations.weights[row_indices] / sampling_rates[y]
        self._fit_targets = Targets.from_labels(y, fit_weights, groups, costs)
        label_weights = observations.coverage.label_weights[row_indices]
        sample_weight = self._fit_targets.sample_weight * label_weights
        self.targets = replace(self._fit_targets, sample_weight=sample_weight, costs=costs)

        self._splitter = StratifiedSplitter([groups])
        self._splits = self._splitter.split(y, FOLD_COUNT, rng)

        self._model = self._predictor.model
        self._X = self._model.encoder.transform(ColumnView(self.frame))
        self._log_odds = compute_calibrated_log_odds(self._model, self._X)

    @property
    def has_all_classes_in_folds(self) -> bool:
        """Whether every fold can be fitted, because its training rows have every class."""
        y = self.targets.y
        class_count = self.targets.costs.n_classes
        return all(len(np.unique(y[split.train])) == class_count for split in self._splits)

    @property
    def has_ranking_collapsed(self) -> bool:
        """Whether the model has significantly lost half of its ROC AUC's margin over 0.5."""
        auc_drop = self._auc_drop
        return auc_drop is not None and auc_drop.fraction > 0.5 and auc_drop.z_score > 4

    @cached_property
    def recalibrated_probabilities(self) -> Floats:
        """The out-of-fold probabilities of the recalibrated model."""
        return self._calibrate_out_of_fold(self._log_odds)

    @cached_property
    def recalibration(self) -> Alternative:
        """The recalibrated model, compared with the current policy."""
        baseline_actions = self._current_actions
        if self._policy.limits and self._predictor.choice.uses_model:
            # Constrain the baseline as the refit is constrained: over these rows as a whole.
            baseline_actions = self.decide_actions(self._current_probabilities, self.targets.costs)
        return self._compare_with_baseline(
            self.recalibrated_probabilities,
            self._current_probabilities,
            baseline_actions,
            _RECALIBRATION_THRESHOLDS,
        )

    def evaluate_retraining(self, parallel_map: ParallelMap = map) -> Alternative:
        """Compare a retrained model with the recalibrated one.

        Instead of a full evaluation, small models are blended with the policy's log-odds.
        """
        small_model_log_odds = self._cross_predict_small_models(parallel_map)
        member_log_odds = np.concatenate([self._log_odds, small_model_log_odds], axis=1)

        is_blend = ModelId.parse(self._predictor.choice.model).is_blend
        if is_blend or self._has_model_degraded():
            thresholds = _RETRAINING_THRESHOLDS
        else:
            thresholds = _STABLE_RETRAINING_THRESHOLDS
        return self._compare_with_baseline(
            self._calibrate_out_of_fold(member_log_odds),
            self.recalibrated_probabilities,
            self.decide_actions(self.recalibrated_probabilities, self.targets.costs),
            thresholds,
        )

    def fit_calibration(self) -> Calibration:
        """Return the policy's calibration, corrected on all of these rows."""
        correction = fit_correction(self._log_odds, self._fit_targets)
        return compose_calibrations(self._model.calibration, correction)

    def decide_actions(self, probabilities: Floats, costs: CostMatrix) -> Ints:
        """Return the actions of least expected cost within the policy's constraints."""
        constraints = self._policy.limits
        weights = self.targets.weights
        if not constraints:
            return costs.decide(probabilities)
        if constraints.has_action_capacities:
            # The stored rule has a shadow price for each action that has a capacity.
            rule = self._policy.schedule.select_choice(self._predictor.ratio).rule
            return rule(Probabilities(probabilities, probabilities), costs)
        if self._predictor.enforces_minimums:
            # Only an evaluation finds a new operating point, so keep the current flag rate.
            flag_rate = self.targets.compute_mean(self._current_actions)
            return select_top_fraction(costs.gain(probabilities), flag_rate, weights).astype(int)
        return FlagCapacity(self._max_flag_rate or 1, weights).decide(probabilities, costs)

    def _has_model_degraded(self) -> bool:
        """Return whether the model is miscalibrated, or ranks worse than its reference.

        Without reference metrics, a change cannot be ruled out.
        """
        gain = self.recalibration.log_likelihood_gain
        if gain > _RECALIBRATION_THRESHOLDS.log_likelihood_gain:
            return True
        return self._auc_drop is None or self._auc_drop.z_score > 1.5

    @cached_property
    def _auc_drop(self) -> _AucDrop | None:
        """The decrease in ROC AUC, or None if the policy has no reference metrics."""
        reference = self._policy.promise
        if reference is None:
            return None
        reference_auc = reference.score_metrics[self._predictor.choice.model].roc_auc
        observed_auc = compute_score_metrics(self.targets, self._current_probabilities).roc_auc
        drop = reference_auc - observed_auc

        # The approximate variance of one positive's rank, as a fraction of the negatives.
        rank_variance = reference_auc * (1 - reference_auc) / 3
        inverse_counts = 1 / reference.positive_count + 1 / self.targets.effective_positive_count
        standard_error = max(rank_variance * inverse_counts, 1e-5) ** 0.5
        reference_margin = max(reference_auc - 0.5, 0.1)
        return _AucDrop(fraction=drop / reference_margin, z_score=drop / standard_error)

    def _cross_predict_small_models(self, parallel_map: ParallelMap) -> Floats:
        """Return out-of-fold log-odds of learners on the features and the policy's log-odds."""
        X = np.column_stack([self._X, *self._log_odds[:, 0]]).astype(np.float32)
        # The appended log-odds are numeric features, which have 0 levels.
        level_counts = np.pad(self._model.encoder.level_counts, (0, len(self._log_odds)))
        ones = np.ones(len(X))
        training_set = TrainingSet(
            X, self.targets.y, ones, ones, self._row_indices, self._splitter, level_counts
        )
        learners = {"small": (fit_logistic, fit_small_boosting)}

        def predict_fold(split: Split) -> Floats:
            model = fit_models(learners, [training_set.take(split.train)], 0)["small"]
            return model(X[split.test])

        return self._concatenate_folds(parallel_map(predict_fold, self._splits))

    def _calibrate_out_of_fold(self, log_odds: Floats) -> Floats:
        """Return each row's probabilities under a correction fitted on the other folds."""
        fold_probabilities = []
        for split in self._splits:
            correction = fit_correction(log_odds[..., split.train], self._fit_targets[split.train])
            fold_probabilities.append(correction.predict_calibrated(log_odds[..., split.test]).T)
        return self._concatenate_folds(fold_probabilities).T

    def _concatenate_folds(self, fold_arrays: Iterable[Floats]) -> Floats:
        """Join one array per test fold along the last axis, in the original row order."""
        order = np.argsort(np.concatenate([split.test for split in self._splits]))
        return np.concatenate(list(fold_arrays), axis=-1)[..., order]

    def _compare_with_baseline(
        self,
        probabilities: Floats,
        baseline_probabilities: Floats,
        baseline_actions: Ints,
        thresholds: _Thresholds,
    ) -> Alternative:
        """Return what deciding by `probabilities` saves over `baseline_actions`."""
        targets = self.targets
        weights = targets.weights
        actions = self.decide_actions(probabilities, targets.costs)
        row_indices = np.arange(len(actions))

        actual_costs = targets.costs.by_action(targets.y)
        baseline_costs = actual_costs[row_indices, baseline_actions]
        row_savings = weights * (baseline_costs - actual_costs[row_indices, actions])
        avoidable_costs = weights * (baseline_costs - targets.savings_origin)
        savings = estimate_quotient(targets, row_savings, avoidable_costs)

        expected_costs = targets.costs.expected(probabilities)
        expected_row_savings = (
            expected_costs[row_indices, baseline_actions] - expected_costs[row_indices, actions]
        )
        expected_savings = float(safe_divide(weights @ expected_row_savings, avoidable_costs.sum()))

        # `savings` depends on a few false negatives, and `expected_savings` is conservative. So
        # `savings` can only raise the estimate, and only by half of the difference.
        pooled_savings = max(expected_savings, (expected_savings + savings.value) / 2)
        is_profitable = pooled_savings > thresholds.savings and savings.value > 0
        gain = self._compute_log_likelihood_gain(probabilities, baseline_probabilities)
        return Alternative(
            savings=savings,
            saved_per_row=estimate_quotient(targets, row_savings, weights),
            expected_savings=expected_savings,
            log_likelihood_gain=gain,
            is_recommended=is_profitable and gain > thresholds.log_likelihood_gain,
        )

    def _compute_log_likelihood_gain(
        self, probabilities: Floats, baseline_probabilities: Floats
    ) -> float:
        """Return the gain over the baseline, scaled to the number of independent positives."""
        targets = self.targets
        baseline_losses = compute_row_log_losses(targets.y, baseline_probabilities)
        loss_reductions = baseline_losses - compute_row_log_losses(targets.y, probabilities)
        weighted_gain = self._fit_targets.weights @ loss_reductions
        gain = weighted_gain / targets.class_weight[1:].mean() / targets.effective_cluster_size

        # The policy had an estimation error from the start, which enough new rows would make
        # significant even if nothing changed. The factor is the variance of both samples over
        # that of the new one.
        reference = self._policy.promise
        if reference is not None:
            gain /= 1 + targets.effective_positive_count / reference.positive_count
        return float(gain)


def _merge_duplicates_into_groups(
    policy: PolicyData, frame: pd.DataFrame, targets: Targets
) -> Ints:
    """Return groups that keep together both the given groups and the duplicate rows."""
    input_columns = [name for name in policy.types if name in frame]
    duplicate_groups = targets.groups
    if input_columns:
        duplicate_groups = find_copies(frame[input_columns], targets.y).groups
    return combine_groupings([targets.groups], duplicate_groups)[0]
