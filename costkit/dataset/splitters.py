"""Train/test splits. Outer and inner folds alike come from a `Splitter`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from costkit.decision.arrays import Floats, Ints, RowSelector

type Rng = np.random.Generator | np.random.RandomState

# Temporal splits, in fractions of the positive rows: the first period is only trained on, and the
# second one only calibrates the third.
_TRAINING_PERIOD_END = 0.25
_CALIBRATION_PERIOD_END = 0.4
# With a label delay, each of those periods must still hold this fraction with known labels.
_MIN_TRAINING_FRACTION = 0.12
_MIN_CALIBRATION_FRACTION = 0.1
_MAX_PERIOD_END = 0.9
# A test fold is divided into this many parts if purging it at once would remove more than the
# reciprocal fraction of the training rows.
_PURGE_PART_COUNT = 3


class Split(NamedTuple):
    """The row indices to train and test on. Several splits may test parts of the same `fold`."""

    train: Ints
    test: Ints
    fold: int


class Splitter(Protocol):
    """Divides a fixed set of rows so that no split trains on a group that it tests."""

    # Whether every split trains only on rows that precede its test rows.
    is_forward: ClassVar[bool]

    @property
    def groups(self) -> Ints:
        """Each row's group in the coarsest grouping."""

    def split(self, y: Ints, fold_count: int, rng: Rng) -> list[Split]:
        """Return splits whose test folds hold similar numbers of each minority label in `y`."""

    def split_unstratified(self, fold_count: int, rng: np.random.Generator) -> list[Split]:
        """Return splits that do not depend on any label, as target encoding requires."""

    def hold_out(self, y: Ints, fold_count: int, rng: Rng) -> Split:
        """Return one split that tests about 1 / `fold_count` of the minority rows."""

    def take(self, selector: RowSelector) -> Splitter:
        """Return the splitter of a subset of the rows."""


@dataclass(frozen=True)
class StratifiedSplitter:
    """Random folds of whole groups.

    The folds follow the first of `groupings`; the others are purged from each training set.
    Independent rows are groups of one.
    """

    groupings: Sequence[Ints]
    is_forward: ClassVar[bool] = False

    @classmethod
    def for_independent_rows(cls, row_count: int) -> StratifiedSplitter:
        return cls([np.arange(row_count)])

    @property
    def groups(self) -> Ints:
        return self.groupings[0]

    def split(self, y: Ints, fold_count: int, rng: Rng) -> list[Split]:
        folds = assign_stratified_folds(y, fold_count, rng, self.groups)
        splits = _build_splits(folds, fold_count)
        return _purge_groups(splits, y, self.groupings[1:], rng)

    def split_unstratified(self, fold_count: int, rng: np.random.Generator) -> list[Split]:
        group_count = int(self.groups.max()) + 1
        fold_by_group = rng.integers(fold_count, size=group_count)
        splits = _build_splits(fold_by_group[self.groups], fold_count)
        constant_labels = np.ones_like(self.groups)
        return _purge_groups(splits, constant_labels, self.groupings[1:], rng)

    def hold_out(self, y: Ints, fold_count: int, rng: Rng) -> Split:
        return self.split(y, fold_count, rng)[0]

    def take(self, selector: RowSelector) -> StratifiedSplitter:
        return StratifiedSplitter([groups[selector] for groups in self.groupings])


@dataclass(frozen=True)
class TemporalSplitter:
    """Forward folds: a period is tested by a model of the rows whose labels were known before it.

    A label is known `label_delay` after its row's time. All `groupings` are purged.
    """

    groupings: Sequence[Ints]
    times: Floats
    label_delay: float = 0
    is_forward: ClassVar[bool] = True

    @property
    def groups(self) -> Ints:
        return self.groupings[0]

    def split(self, y: Ints, fold_count: int, rng: Rng) -> list[Split]:
        period_starts = self._compute_period_starts(self.times[y > 0], fold_count)
        return self.split_at(period_starts, y, rng)

    def split_unstratified(self, fold_count: int, rng: np.random.Generator) -> list[Split]:
        period_starts = _find_later_quantiles(self.times, np.arange(1, fold_count) / fold_count)
        constant_labels = np.ones_like(self.groups)
        return self.split_at(period_starts, constant_labels, rng)

    def hold_out(self, y: Ints, fold_count: int, rng: Rng) -> Split:
        start = np.quantile(self.times[y > 0], [1 - 1 / fold_count], method="higher")
        return self.split_at(start, y, rng)[0]

    def split_at(self, period_starts: Floats, y: Ints, rng: Rng) -> list[Split]:
        """Return the splits that test the periods from each of `period_starts` to the next."""
        periods = np.searchsorted(period_starts, self.times, side="right") - 1
        splits = []
        for fold, start in enumerate(period_starts):
            train_indices = np.flatnonzero(self.times < start - self.label_delay)
            test_indices = np.flatnonzero(periods == fold)
            splits.append(Split(train_indices, test_indices, fold))
        return _purge_groups(splits, y, self.groupings, rng)

    def take(self, selector: RowSelector) -> TemporalSplitter:
        groupings = [groups[selector] for groups in self.groupings]
        return TemporalSplitter(groupings, self.times[selector], self.label_delay)

    def _compute_period_starts(self, positive_times: Floats, fold_count: int) -> Floats:
        """Return the start time of each test period, at quantiles of `positive_times`."""
        delayed_end = self._add_label_delay(positive_times, _MIN_TRAINING_FRACTION)
        training_end = max(_TRAINING_PERIOD_END, delayed_end)

        min_calibration_end = min(training_end + _MIN_CALIBRATION_FRACTION, 1)
        delayed_end = self._add_label_delay(positive_times, min_calibration_end)
        calibration_end = max(_CALIBRATION_PERIOD_END, delayed_end)

        quantiles = [training_end, *np.linspace(calibration_end, 1, fold_count, endpoint=False)]
        return _find_later_quantiles(positive_times, np.array(quantiles))

    def _add_label_delay(self, positive_times: Floats, quantile: float) -> float:
        """Return the quantile of `positive_times` at which labels up to `quantile` are known."""
        if not self.label_delay:
            return 0.0
        known_time = np.quantile(positive_times, quantile) + self.label_delay
        elapsed_fraction = float(np.mean(positive_times < known_time))
        return min(elapsed_fraction, _MAX_PERIOD_END)


def assign_stratified_folds(y: Ints, fold_count: int, rng: Rng, groups: Ints) -> Ints:
    """Return each row's fold. Groups are assigned round-robin, by their count of each label."""
    labels_by_frequency = np.argsort(-np.bincount(y), kind="stable")
    label_counts = [np.bincount(groups, y == label) for label in labels_by_frequency]
    group_count = len(label_counts[0])
    tie_break_keys = rng.permutation(group_count)
    group_order = np.lexsort([tie_break_keys, *label_counts])[::-1]
    fold_by_group = np.empty(group_count, np.intp)
    fold_by_group[group_order] = np.arange(group_count) % fold_count
    return fold_by_group[groups]


def _find_later_quantiles(times: Floats, quantiles: Floats) -> Floats:
    """Return the distinct `quantiles` of `times`, without one that no time precedes."""
    values = np.unique(np.quantile(times, quantiles, method="higher"))
    return values[values > times.min()]


def _build_splits(folds: Ints, fold_count: int) -> list[Split]:
    splits = []
    for fold in range(fold_count):
        is_test = folds == fold
        splits.append(Split(np.flatnonzero(~is_test), np.flatnonzero(is_test), fold))
    return splits


def _purge_groups(splits: list[Split], y: Ints, groupings: Sequence[Ints], rng: Rng) -> list[Split]:
    """Remove the training rows that share a group with a test row, in any of `groupings`."""
    for groups in groupings:
        purged_splits = []
        for split in splits:
            purged_splits += _purge_split(split, y, groups, rng)
        splits = purged_splits
    return splits


def _purge_split(split: Split, y: Ints, groups: Ints, rng: Rng) -> list[Split]:
    """Return one purged split, or one per part of the test fold if many groups overlap."""
    train_indices, test_indices, fold = split
    is_in_test_group = np.isin(groups[train_indices], groups[test_indices])
    if not is_in_test_group.any():
        return [split]
    has_large_overlap = is_in_test_group.sum() > len(train_indices) / _PURGE_PART_COUNT
    part_count = _PURGE_PART_COUNT if has_large_overlap else 1
    parts = assign_stratified_folds(y, part_count, rng, groups)

    purged_splits = []
    for part in np.unique(parts[test_indices]):
        is_in_part = parts == part
        is_purged = is_in_test_group & is_in_part[train_indices]
        part_indices = test_indices[is_in_part[test_indices]]
        purged_splits.append(Split(train_indices[~is_purged], part_indices, fold))
    return purged_splits
