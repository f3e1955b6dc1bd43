"""Selects the history features that help a small model to predict later rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import Split
from costkit.decision.arrays import Floats, Ints, assign_quantile_bins, safe_divide
from costkit.decision.calibrators import Platt
from costkit.decision.log_odds import logit
from costkit.evaluation.history.training_log import TrainingLog
from costkit.evaluation.splitting.folds import build_outer_splitter
from costkit.evaluation.splitting.proxy import (
    ProxyScores,
    compare_log_losses,
    compute_proxy_savings,
    cross_predict_proxy,
    draw_sample,
)
from costkit.evaluation.training.encoding import encode_training_rows
from costkit.features.columns import ColumnView
from costkit.features.history.definitions import HistoryFeature
from costkit.models.linear import fit_logistic
from costkit.models.model import Learner, convert_boosters
from costkit.models.training_set import TrainingSet
from costkit.parallel import ParallelMap
from costkit.seeds import create_row_rng

_MAX_ROWS_PER_CLASS = 10_000
_FOLD_COUNT = 3
_MAX_FEATURE_COUNT = 24
# A feature, and then a subset of features, must lower the log loss by this many standard errors.
_MIN_FEATURE_Z_SCORE = 1.5
_MIN_SUBSET_Z_SCORE = 2.0
# A feature of the whole log has one value per moment, and so may merely identify a period.
_MIN_WHOLE_LOG_Z_SCORE = 3.0
# Rows that are close in time share shocks, so a gain must also be consistent over such blocks.
_TIME_BLOCK_COUNT = 20


class HistorySelection(NamedTuple):
    """The `names` of the helpful candidates, and the small model's savings, if it can be fitted."""

    names: list[str]
    savings_without: float | None = None
    savings_with: float | None = None


@dataclass(frozen=True)
class HistorySelector:
    """Tests candidates by forward folds of `learner`, on a sample of a dataset with a timeline."""

    learner: Learner
    parallel_map: ParallelMap = map

    def select_features(self, dataset: Dataset, log: TrainingLog) -> HistorySelection:
        sample = draw_sample(dataset.targets, _MAX_ROWS_PER_CLASS)
        sampled = sample.take_from(dataset)
        y = sampled.targets.y
        splits = build_outer_splitter(sampled).split(y, _FOLD_COUNT, create_row_rng(0))
        splits = [split for split in splits if _has_both_classes(split, y)]
        if not splits or not log.candidates:
            return HistorySelection([])

        columns = log.compute_columns(list(log.candidates), sampled.frame)

        def add_columns(names: Sequence[str]) -> Dataset:
            selected_columns = {name: columns[name] for name in names}
            return sampled.add_history_columns(selected_columns, log.feature_kinds)

        helpful_names = self._find_helpful_candidates(add_columns(list(columns)), splits, log)
        # On few rows, trees divide the credit for a lasting risk among noisy proxies of it. So the
        # entities' lifetime rates alone compete with the features that the trees found.
        subsets = [log.lifetime_rate_names, helpful_names[:_MAX_FEATURE_COUNT]]

        # A feature may only repeat what other columns tell, so each subset is tested against them.
        reference = self._cross_predict(sampled, splits)
        reference_risks = reference.predict_risks()
        best_names: list[str] = []
        best_risks = reference_risks
        for names in filter(None, subsets):
            risks = self._cross_predict(add_columns(names), splits).predict_risks()
            z_score = compare_log_losses(reference.targets, risks, reference_risks).z_score
            is_better = compare_log_losses(reference.targets, risks, best_risks).fraction > 0
            if z_score >= _MIN_SUBSET_Z_SCORE and is_better:
                best_names = names
                best_risks = risks
        if not best_names:
            return HistorySelection([])

        row_indices = sample.row_indices[reference.row_indices]
        savings_without, savings_with = (
            compute_proxy_savings(dataset, row_indices, reference.targets.weights, risks)
            for risks in (reference_risks, best_risks)
        )
        return HistorySelection(best_names, savings_without, savings_with)

    def _find_helpful_candidates(
        self, dataset: Dataset, splits: list[Split], log: TrainingLog
    ) -> list[str]:
        """Return the candidates that significantly lower the loss of later rows, the best first."""
        all_indices = np.arange(len(dataset.frame))
        encoder, training_set = encode_training_rows(
            dataset, ColumnView(dataset.frame), all_indices, proxy_learner=None
        )
        unweighted = training_set._replace(weights=np.ones(len(all_indices)))
        gains_by_split = self.parallel_map(partial(self._compute_row_gains, unweighted), splits)
        row_gains = np.concatenate(list(gains_by_split))

        assert dataset.timeline is not None
        test_times = np.concatenate([dataset.timeline.times[split.test] for split in splits])
        z_scores = _compute_z_scores(row_gains, assign_quantile_bins(test_times, _TIME_BLOCK_COUNT))
        order = np.argsort(-row_gains.sum(axis=0), kind="stable")
        return [
            name
            for name, z_score in zip(
                encoder.source_names[order].tolist(), z_scores[order], strict=True
            )
            if name in log.candidates and z_score > _get_min_z_score(log.candidates[name])
        ]

    def _compute_row_gains(self, training_set: TrainingSet, split: Split) -> Floats:
        """Return by how much each feature's contribution lowers each test row's log loss."""
        fitted = self.learner(training_set.take(split.train), seed=split.fold, is_bag_member=False)
        X = training_set.X[split.test]
        y = training_set.y[split.test]
        scores = fitted(X)
        # Without calibration and centring, a change in the base rate would count as a gain or loss.
        curve = Platt().fit_curve(scores, y > 0, np.ones(len(y)))
        log_odds = logit(curve(scores))
        contributions = convert_boosters(fitted).compute_contributions(X)
        contributions -= contributions.mean(axis=0)
        contributions *= safe_divide(log_odds.std(), scores.std())

        signs = np.where(y > 0, -1.0, 1.0)[:, None]
        losses = np.logaddexp(0, signs * log_odds[:, None])
        return np.logaddexp(0, signs * (log_odds[:, None] - contributions)) - losses

    def _cross_predict(self, dataset: Dataset, splits: list[Split]) -> ProxyScores:
        # The regression is much less noisy than small trees, and so detects smaller gains. Derived
        # columns, such as an amount against its entity's median, are what history must improve on.
        learners = tuple(dict.fromkeys([self.learner, fit_logistic]))
        scores = cross_predict_proxy(
            dataset, splits, learners, self.parallel_map, derive_columns=True
        )
        assert scores is not None  # Every split has both classes.
        return scores


def _get_min_z_score(feature: HistoryFeature) -> float:
    return _MIN_FEATURE_Z_SCORE if feature.entity else _MIN_WHOLE_LOG_Z_SCORE


def _has_both_classes(split: Split, y: Ints) -> bool:
    return all(len(np.unique(y[indices])) == 2 for indices in (split.train, split.test))


def _compute_z_scores(row_gains: Floats, blocks: Ints) -> Floats:
    """Return each column's sum in standard errors: the larger of those by row and by block."""
    block_gains = pd.DataFrame(row_gains).groupby(blocks).sum()
    block_variances = len(block_gains) * block_gains.var().fillna(0).to_numpy()
    variances = np.maximum(np.square(row_gains).sum(axis=0), block_variances)
    return safe_divide(row_gains.sum(axis=0), np.sqrt(variances))
