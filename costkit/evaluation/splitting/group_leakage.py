"""A quick test of whether folds that split some groups overstate a model's performance."""

from dataclasses import dataclass, replace

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import StratifiedSplitter
from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats, Ints
from costkit.decision.metrics import Confusion
from costkit.evaluation.splitting.proxy import (
    SavingsGap,
    compare_log_losses,
    compute_proxy_savings,
    cross_predict_proxy,
    draw_sample,
)
from costkit.models.model import Learner
from costkit.parallel import ParallelMap
from costkit.seeds import create_row_rng

_FOLD_COUNT = 2
_MAX_ROWS_PER_CLASS = 3000
# Grouped folds are worse if the log loss rises by this many standard errors, and Youden's J drops
# by this much. J equals the savings at the cost ratio where a model saves most.
_MIN_Z_SCORE = 2.5
_MIN_YOUDEN_DROP = 0.04


@dataclass(frozen=True)
class GroupLeakageTest:
    """Cross-validates a blend of `learners` with and without grouped folds."""

    learners: tuple[Learner, ...]
    parallel_map: ParallelMap = map

    def run(self, ungrouped: Dataset, grouped: Dataset, groups: Ints) -> SavingsGap | None:
        """Return the gap if `grouped`, with `groups` kept whole, is significantly worse.

        Both datasets hold the same rows, and may differ in their features.
        """
        sample = draw_sample(ungrouped.targets, _MAX_ROWS_PER_CLASS, groups)
        row_indices, targets = sample
        grouped_sample = sample.take_from(grouped).add_grouping(groups[row_indices])
        samples = [sample.take_from(ungrouped), grouped_sample]
        seen_risks, new_risks = self.parallel_map(self._cross_predict, samples)
        if not _is_significantly_worse(targets, new_risks, seen_risks):
            return None
        return SavingsGap(
            compute_proxy_savings(ungrouped, row_indices, targets.weights, seen_risks),
            compute_proxy_savings(ungrouped, row_indices, targets.weights, new_risks),
        )

    def _cross_predict(self, dataset: Dataset) -> Floats:
        """Return calibrated out-of-fold risks, or the base rate if a fold cannot be fitted."""
        targets = dataset.targets
        splitter = StratifiedSplitter(dataset.groupings)
        splits = splitter.split(targets.y, _FOLD_COUNT, create_row_rng(dataset.options.seed))
        # The test is about groups alone, so the inner folds are random too.
        scores = cross_predict_proxy(replace(dataset, timeline=None), splits, self.learners)

        risks = np.full(len(targets), targets.prevalence)
        if scores is not None:
            risks[scores.row_indices] = scores.predict_risks()
        return risks


def _is_significantly_worse(targets: Targets, risks: Floats, reference_risks: Floats) -> bool:
    is_significant = compare_log_losses(targets, reference_risks, risks).z_score >= _MIN_Z_SCORE
    accuracy = _compute_balanced_accuracy(targets, risks)
    reference_accuracy = _compute_balanced_accuracy(targets, reference_risks)
    youden_drop = 2 * (reference_accuracy - accuracy)
    return is_significant and youden_drop >= _MIN_YOUDEN_DROP


def _compute_balanced_accuracy(targets: Targets, risks: Floats) -> float:
    counts = Confusion.of(targets.y, risks > targets.prevalence, targets.weights)
    return float(counts.balanced_accuracy)
