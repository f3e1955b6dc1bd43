"""Which out-of-fold rows test the strategies, and which rows calibrate each test fold.

A test fold is calibrated on the other folds. In a temporal run it is calibrated on the rows whose
labels were known when it began, so the first fold is not tested.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from costkit.dataset.targets import Targets
from costkit.dataset.timeline import Timeline, clip_outlier_times
from costkit.decision.allocation import Queue
from costkit.decision.arrays import Bools, Floats, Ints, RowSelector
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.periods import compute_duration_in_days

# If the risks trend, the fewest latest folds that hold this many independent positives are tested.
_MIN_LATEST_POSITIVES = 30


class CalibrationSet(NamedTuple):
    """The rows on which one fit learns its calibration, its thresholds and its strategy.

    `cohort_mask` marks the cohorts among them, whose costs inform the choice of strategy. Any
    minimum recall or precision must hold within the `queue`.
    """

    out_of_fold_indices: Ints
    targets: Targets
    cohort_mask: Bools
    queue: Queue | None


class Cohort(NamedTuple):
    """Test rows that belong to the same calibration sets. Without a label delay, that is a fold."""

    selector: RowSelector
    targets: Targets


@dataclass(frozen=True)
class FoldPlan:
    """The out-of-fold rows from `test_start` on are tested; `folds` are slices of those.

    `test_indices` locate the test rows in the dataset, and `targets` and `queues` describe them.
    `calibration_sets` has one entry per test fold, and a last one of all rows for the policy.
    """

    test_start: int
    test_indices: Ints
    targets: Targets
    folds: list[slice]
    cohorts: list[Cohort]
    calibration_sets: list[CalibrationSet]
    constraints: ConstraintSettings
    queues: list[Queue]


def build_fold_plan(
    row_indices: Ints,
    fold_by_row: Ints,
    targets: Targets,
    constraints: ConstraintSettings,
    timeline: Timeline | None = None,
    *,
    is_trending: bool = False,
) -> FoldPlan:
    """Return the plan for the out-of-fold rows `row_indices`, which are sorted by `fold_by_row`.

    `targets` and `timeline` are those of the whole dataset. With a `timeline`, the run is temporal.
    If `is_trending`, only the latest folds are tested, since earlier ones misrepresent new rows.
    """
    targets = targets[row_indices]
    timeline = timeline and timeline.take(row_indices)
    first_test_fold = 0 if timeline is None else 1
    if is_trending:
        first_test_fold = _find_first_latest_fold(fold_by_row, targets)

    # The final fit counts as one more fold, which is empty and comes last.
    fit_folds = range(first_test_fold, fold_by_row[-1] + 2)
    fold_bounds = fold_by_row.searchsorted(fit_folds)
    usable_masks = np.array([_find_usable_rows(fold, fold_by_row, timeline) for fold in fit_folds])

    test_start = int(fold_bounds[0])
    test_targets = targets[test_start:]
    cohorts, cohort_masks = _find_cohorts(usable_masks[:, test_start:], test_targets)

    calibration_sets = []
    for usable_mask, cohort_mask in zip(usable_masks, cohort_masks, strict=True):
        indices = np.flatnonzero(usable_mask)
        set_targets = targets[indices]
        queue = None
        if timeline and constraints.has_minimums and constraints.queues:
            queue = constraints.queues[0].build_queue(
                timeline.times[indices], set_targets.weights, pro_rata=True
            )
        calibration_sets.append(CalibrationSet(indices, set_targets, cohort_mask, queue))

    test_times: Floats | None = timeline.times[test_start:] if timeline else None
    test_queues = [
        capacity.build_queue(test_times, test_targets.weights, pro_rata=True)
        for capacity in constraints.queues
    ]
    return FoldPlan(
        test_start=test_start,
        test_indices=row_indices[test_start:],
        targets=test_targets,
        folds=[slice(start, stop) for start, stop in pairwise(fold_bounds - test_start)],
        cohorts=cohorts,
        calibration_sets=calibration_sets,
        constraints=constraints,
        queues=test_queues,
    )


def compute_period_lengths(plan: FoldPlan, times: Floats) -> Floats:
    """Return the duration of each test fold of a temporal run. `times` are the whole dataset's."""
    times = clip_outlier_times(times)
    test_times = times[plan.test_indices]
    starts = [test_times[fold].min() for fold in plan.folds]
    end = times.min() + compute_duration_in_days(times)
    return np.diff([*starts, end])


def compute_horizon(plan: FoldPlan, times: Floats) -> float:
    """Return the mean duration of the test folds, for which the estimates of a run hold."""
    return float(compute_period_lengths(plan, times).mean())


def _find_first_latest_fold(fold_by_row: Ints, targets: Targets) -> int:
    """Return the last fold from which on there are `_MIN_LATEST_POSITIVES`, but at least fold 1."""
    for fold in range(fold_by_row[-1], 1, -1):
        if targets[fold_by_row >= fold].effective_positive_count >= _MIN_LATEST_POSITIVES:
            return fold
    return 1


def _find_usable_rows(fold: int, fold_by_row: Ints, timeline: Timeline | None) -> Bools:
    """Return the mask of the rows from which the decisions on `fold` may be learnt."""
    is_in_fold = fold_by_row == fold
    if timeline is None:
        return ~is_in_fold
    start_time = timeline.times[is_in_fold].min(initial=np.inf)
    return timeline.times < start_time - timeline.label_delay


def _find_cohorts(usable_masks: Bools, targets: Targets) -> tuple[list[Cohort], Bools]:
    """Return the cohorts, and by calibration set the mask of the cohorts that it includes.

    `usable_masks` has shape (calibration sets, test rows).
    """
    membership_codes = 2 ** np.arange(len(usable_masks)) @ usable_masks
    codes, first_indices = np.unique(membership_codes, return_index=True)
    cohorts = []
    for code in codes:
        indices = np.flatnonzero(membership_codes == code)
        # A slice reads consecutive rows without copying them.
        is_consecutive = np.ptp(indices) < len(indices)
        selector = slice(indices[0], indices[-1] + 1) if is_consecutive else indices
        cohorts.append(Cohort(selector, targets[selector]))
    return cohorts, usable_masks[:, first_indices]
