"""The splitters of an evaluation, and the checks that its outer folds can be fitted."""

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import Split, Splitter, StratifiedSplitter, TemporalSplitter
from costkit.dataset.targets import Targets
from costkit.decision.arrays import Ints
from costkit.errors import InputError
from costkit.seeds import create_row_rng

FOLD_COUNT = 5


def build_outer_splitter(dataset: Dataset) -> Splitter:
    """Return the splitter for the folds on which the strategies are compared."""
    if dataset.timeline is None:
        return StratifiedSplitter(dataset.groupings)
    return build_temporal_splitter(dataset)


def build_temporal_splitter(dataset: Dataset) -> TemporalSplitter:
    """Return the splitter for the forward folds of a `dataset` that has a timeline."""
    timeline = dataset.timeline
    assert timeline is not None
    return TemporalSplitter(dataset.groupings, timeline.times, timeline.label_delay)


def build_inner_splitter(dataset: Dataset) -> Splitter:
    """Return the splitter for target encoding, early stopping and the choice of derived columns."""
    if dataset.timeline:
        return build_temporal_splitter(dataset)
    return StratifiedSplitter([dataset.targets.groups])


def draw_outer_splits(splitter: Splitter, targets: Targets, seed: int) -> list[Split]:
    """Return the splits, or raise an `InputError` if a fit would lack one of the labels."""
    _validate_group_counts(splitter.groups, targets)
    splits = splitter.split(targets.y, FOLD_COUNT, create_row_rng(seed))

    fitted_indices = [split.train for split in splits]
    if isinstance(splitter, TemporalSplitter):
        fitted_indices.append(_find_first_calibration_rows(splitter, splits))
    label_counts = (len(np.unique(targets.y[indices])) for indices in fitted_indices)
    has_second_fold = any(split.fold > 0 for split in splits)
    if not has_second_fold or min(label_counts) < targets.costs.n_classes:
        raise InputError(_describe_unusable_folds(splitter))
    return splits


def _validate_group_counts(groups: Ints, targets: Targets) -> None:
    for label_index, label in enumerate(targets.costs.labels):
        group_count = len(np.unique(groups[targets.y == label_index]))
        if group_count >= FOLD_COUNT:
            continue
        are_independent = len(np.unique(groups)) == len(targets)
        unit = "rows" if are_independent else "separate groups or distinct rows"
        raise InputError(
            f"Too few rows of {label!r}: {FOLD_COUNT} folds need at least {FOLD_COUNT} {unit} "
            f"with each label, and it has {group_count}. Collect more."
        )


def _find_first_calibration_rows(splitter: TemporalSplitter, splits: list[Split]) -> Ints:
    """Return the rows of the first period whose labels are known when the second one starts."""
    first_period_rows = [index for split in splits if split.fold == 0 for index in split.test]
    row_indices = np.array(first_period_rows, int)
    second_period_times = [splitter.times[split.test].min() for split in splits if split.fold == 1]
    label_deadline = min(second_period_times, default=np.inf) - splitter.label_delay
    return row_indices[splitter.times[row_indices] < label_deadline]


def _describe_unusable_folds(splitter: Splitter) -> str:
    cause = (
        "Some fold has no rows of one label to learn from: the positive rows are too few, or are "
        "in too few groups or points in time."
    )
    if not isinstance(splitter, TemporalSplitter):
        return f"{cause} Collect more, or drop any `group`."
    if not splitter.label_delay:
        return f"{cause} Collect more, or drop `time`."
    return (
        "The table is too short for this `label_delay`: after training and calibration, no rows "
        "are left to test on. Give a longer history, or drop `label_delay`."
    )
