"""The stratified and the temporal splitter, and the validation of the outer folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit import InputError
from costkit.dataset.splitters import (
    StratifiedSplitter,
    TemporalSplitter,
    assign_stratified_folds,
)
from costkit.evaluation.splitting.folds import draw_outer_splits

from samples import build_test_targets


def make_rows(group_count):
    """Return the labels, groups and times of 1,000 rows."""
    rng = np.random.default_rng(0)
    _, groups = np.unique(rng.integers(group_count, size=1000), return_inverse=True)
    times = rng.integers(100, size=1000).astype(float)
    y = (rng.random(1000) < 0.1).astype(int)
    return y, groups, times


def build_splitter(groups, times, is_temporal):
    return TemporalSplitter([groups], times) if is_temporal else StratifiedSplitter([groups])


@given(st.lists(st.integers(0, 3), min_size=1), st.integers(2, 6))
def test_stratified_folds_divide_each_class_evenly(labels, fold_count):
    y = np.array(labels)
    folds = assign_stratified_folds(y, fold_count, np.random.default_rng(0), np.arange(len(y)))
    for label in set(labels):
        assert np.ptp(np.bincount(folds[y == label], minlength=fold_count)) <= 1


@pytest.mark.parametrize("is_temporal", [False, True])
@pytest.mark.parametrize("is_stratified", [False, True])
@pytest.mark.parametrize("group_count", [60, 900])
def test_split_never_trains_on_a_tested_group_or_on_later_rows(
    is_temporal, is_stratified, group_count
):
    y, groups, times = make_rows(group_count)
    splitter = build_splitter(groups, times, is_temporal)
    if is_stratified:
        splits = draw_outer_splits(splitter, build_test_targets(y, groups=groups), seed=0)
    else:
        splits = splitter.split_unstratified(5, np.random.default_rng(0))

    for split in splits:
        assert not set(groups[split.train]) & set(groups[split.test])
        assert not is_temporal or times[split.train].max() < times[split.test].min()
    test_indices = np.concatenate([split.test for split in splits])
    assert sorted(test_indices) == np.flatnonzero(times >= times[test_indices].min()).tolist()


@pytest.mark.parametrize("is_temporal", [False, True])
def test_take_gives_the_splitter_of_the_subset(is_temporal):
    y, groups, times = make_rows(60)
    row_indices = np.arange(0, 1000, 2)
    actual = build_splitter(groups, times, is_temporal).take(row_indices)
    expected = build_splitter(groups[row_indices], times[row_indices], is_temporal)
    np.testing.assert_equal(
        actual.split(y[row_indices], 3, np.random.default_rng(0)),
        expected.split(y[row_indices], 3, np.random.default_rng(0)),
    )


def test_temporal_splitter_leaves_a_gap_of_the_label_delay():
    y = np.arange(1000) % 10 == 0
    times = np.arange(1000.0)
    splitter = TemporalSplitter([np.arange(1000)], times, label_delay=30)
    for split in splitter.split(y.astype(int), 5, np.random.default_rng(0)):
        assert times[split.test].min() - times[split.train].max() == 31


@pytest.mark.parametrize("times", [np.zeros(100), np.arange(100.0)], ids=["one day", "sorted"])
def test_times_that_leave_no_training_rows_of_a_label_are_rejected(times):
    targets = build_test_targets((np.arange(100) < 20).astype(int))
    with pytest.raises(InputError, match="drop `time`"):
        draw_outer_splits(TemporalSplitter([targets.groups], times), targets, seed=0)
