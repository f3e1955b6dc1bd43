"""Tests of whether a dated table's earlier rows represent its later ones."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import Split, StratifiedSplitter, TemporalSplitter
from costkit.dataset.timeline import Timeline
from costkit.decision.arrays import Floats, Ints, assign_quantile_bins
from costkit.evaluation.splitting.proxy import (
    ProxyScores,
    SavingsGap,
    compare_log_losses,
    compute_proxy_savings,
    cross_predict_proxy,
    draw_sample,
)
from costkit.models.model import Learner
from costkit.parallel import ParallelMap
from costkit.seeds import create_row_rng

_MAX_ROWS_PER_CLASS = 15_000
# With two folds, a random and a forward fit have equally many positives.
_FOLD_COUNT = 2
# The folds differ if random ones lower the log loss by this many standard errors and this fraction.
_MIN_Z_SCORE = 3.0
_MIN_LOSS_FRACTION = 0.015

# A trend is tested on the means of periods, so that a burst within one of them counts as noise.
_TREND_PERIOD_COUNT = 16
_MIN_TREND_PERIODS = 4
_MIN_TREND_T_SCORE = 3.0
# The change over the whole table that matters, as a fraction of the mean.
_MIN_TREND_CHANGE = 0.25


class FoldComparison(NamedTuple):
    """Whether forward folds are significantly worse than random ones, and the savings of both."""

    is_forward_worse: bool
    gap: SavingsGap


class DriftTest:
    """Runs the procedure for independent rows, with a blend of `learners`, on a sample."""

    def __init__(
        self,
        dataset: Dataset,
        timeline: Timeline,
        learners: tuple[Learner, ...],
        parallel_map: ParallelMap = map,
    ) -> None:
        self._dataset = dataset
        self._timeline = timeline
        self._learners = learners
        self._parallel_map = parallel_map
        self._sample = draw_sample(dataset.targets, _MAX_ROWS_PER_CLASS)
        self._sampled = replace(self._sample.take_from(dataset), timeline=None)
        self._sampled_times = timeline.times[self._sample.row_indices]

    def compare_folds(self) -> FoldComparison | None:
        """Score random and forward folds on the later half of the rows, if both can be fitted."""
        splitter = TemporalSplitter(self._sampled.groupings, self._sampled_times)
        rng = create_row_rng(self._dataset.options.seed)
        forward_split = splitter.hold_out(self._sample.targets.y, _FOLD_COUNT, rng)
        forward_scores = self._cross_predict([forward_split])
        random_scores = self._random_scores
        if random_scores is None or forward_scores is None:
            return None

        # One calibration serves both, so a shift in the base rate counts against the forward fit.
        calibration = random_scores.fit_calibration()
        later_indices = forward_scores.row_indices
        positions = np.argsort(random_scores.row_indices)[later_indices]
        random_risks = calibration.predict_calibrated(random_scores.log_odds[..., positions])
        forward_risks = calibration.predict_calibrated(forward_scores.log_odds)

        targets = forward_scores.targets
        difference = compare_log_losses(targets, random_risks, forward_risks, targets.groups)
        is_worse = difference.z_score >= _MIN_Z_SCORE and difference.fraction >= _MIN_LOSS_FRACTION
        row_indices = self._sample.row_indices[later_indices]
        weights = targets.weights
        gap = SavingsGap(
            compute_proxy_savings(self._dataset, row_indices, weights, random_risks),
            compute_proxy_savings(self._dataset, row_indices, weights, forward_risks),
        )
        return FoldComparison(is_worse, gap)

    def is_trending(self) -> bool:
        """Return whether the base rate or the model's separation of the classes has a trend.

        The savings follow both, so their mean over the table would misstate those of new rows.
        """
        targets = self._dataset.targets
        periods = assign_quantile_bins(self._timeline.times, _TREND_PERIOD_COUNT)
        if has_trend(_average_by_period(targets.is_positive * 1.0, periods, targets.weights)):
            return True

        scores = self._random_scores
        if scores is None:
            return False
        scored_periods = periods[self._sample.row_indices[scores.row_indices]]
        log_odds = scores.log_odds[0].mean(axis=0)
        is_positive = scores.targets.is_positive
        positive_means = _average_by_period(log_odds, scored_periods, is_positive * 1.0)
        negative_means = _average_by_period(log_odds, scored_periods, ~is_positive * 1.0)
        return has_trend(positive_means - negative_means)

    @cached_property
    def _random_scores(self) -> ProxyScores | None:
        splitter = StratifiedSplitter(self._sampled.groupings)
        rng = create_row_rng(self._dataset.options.seed)
        return self._cross_predict(splitter.split(self._sample.targets.y, _FOLD_COUNT, rng))

    def _cross_predict(self, splits: list[Split]) -> ProxyScores | None:
        # Derived columns are included, because an integer code leaks only through them.
        return cross_predict_proxy(
            self._sampled, splits, self._learners, self._parallel_map, derive_columns=True
        )


def has_trend(values: Floats) -> bool:
    """Return whether a line through `values`, which may be NaN, has a large, significant slope."""
    indices = np.flatnonzero(~np.isnan(values))
    if len(indices) < _MIN_TREND_PERIODS:
        return False
    mean = values[indices].mean()
    deviations = values[indices] - mean
    offsets = (indices - indices.mean()) / len(values)

    change = offsets @ deviations / (offsets @ offsets)
    residuals = deviations - change * offsets
    residual_variance = residuals @ residuals / (len(indices) - 2)
    standard_error = np.sqrt(residual_variance / (offsets @ offsets))
    return bool(
        abs(change) > max(_MIN_TREND_T_SCORE * standard_error, _MIN_TREND_CHANGE * abs(mean))
    )


@np.errstate(invalid="ignore")
def _average_by_period(values: Floats, periods: Ints, weights: Floats) -> Floats:
    """Return the weighted mean of each period, or NaN if it has no weight."""
    totals = np.bincount(periods, weights * values, _TREND_PERIOD_COUNT)
    return totals / np.bincount(periods, weights, _TREND_PERIOD_COUNT)
