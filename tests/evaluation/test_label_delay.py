"""Temporal folds with labels that arrive late (`label_delay`)."""

import numpy as np
import pytest

from costkit.evaluation.splitting.folds import build_outer_splitter, draw_outer_splits

from samples import build_test_dataset, evaluate_table, make_timestamped_payments

TABLE = make_timestamped_payments()
ROWS_PER_DAY = 60


def test_long_label_delay_postpones_the_first_test_fold():
    result = evaluate_table(TABLE, score="a", time="day", label_delay="10d")
    first_test_index = result.out_of_fold().dropna().index.min()
    assert 25 < first_test_index / ROWS_PER_DAY < 40


def test_training_rows_precede_the_test_rows_by_the_label_delay():
    dataset = build_test_dataset(TABLE, time="day", label_delay="3d")
    splits = draw_outer_splits(build_outer_splitter(dataset), dataset.targets, 0)
    for train_indices, test_indices, _ in splits:
        times = dataset.timeline.times
        gap_in_days = times[test_indices].min() - times[train_indices].max()
        assert 3 < gap_in_days < 3.1


def test_labels_within_the_delay_affect_neither_the_model_nor_the_calibration():
    options = {"models": "logistic", "time": "day", "label_delay": "3d", "ratios": 10}
    expected = evaluate_table(TABLE, **options).out_of_fold()
    test_indices = expected.index[expected["fold"] == 0]

    # The 170 rows before the first test fold span less than the three days of the delay.
    recent_indices = TABLE.index[test_indices[0] - 170 : test_indices[0]]
    relabelled = TABLE.copy()
    relabelled.loc[recent_indices, "label"] = np.roll(TABLE["label"].shift(1)[recent_indices], 7)
    actual = evaluate_table(relabelled, **options).out_of_fold()

    expected_probabilities = expected["probability"][test_indices].tolist()
    assert actual["probability"][test_indices].tolist() == pytest.approx(expected_probabilities)
