"""Hash keys and encoders, checked against values computed by hand and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from costkit import roc_auc
from costkit.dataset.audit import convert_column_to_floats
from costkit.dataset.splitters import StratifiedSplitter, TemporalSplitter
from costkit.decision.log_odds import sigmoid
from costkit.features.cross_fitting import CrossFittingLabels, fit_sparse_logistic
from costkit.features.encoders import DatetimeEncoder
from costkit.features.hashing import hash_numbers, hash_pairs, hash_texts
from costkit.features.target_encoder import OneHotRegression, TargetEncoder
from costkit.features.text import TextEncoder


def make_labels(is_positive):
    splitter = StratifiedSplitter.for_independent_rows(len(is_positive))
    return CrossFittingLabels(np.asarray(is_positive, bool), splitter)


def test_hash_functions_return_pinned_keys():
    text_keys = hash_texts(["fraud", "تقلب"])
    assert text_keys.tolist() == [101879208030796, 224109648390164]

    pair_keys = hash_pairs(text_keys, text_keys[::-1])
    assert pair_keys.tolist() == [185500886973989, 215794828870373]

    number_keys = hash_numbers(np.array([0.0, -0.0, 4023.0, np.nan]))
    assert number_keys.tolist() == [248629889170205, 248629889170205, 206532129439964, 0]


def test_target_encoder_returns_shrunken_ratio_and_count():
    keys = np.repeat([7, 8, 9], [10, 29, 1])
    labels = make_labels(np.arange(40) < 4)
    encoder, _ = TargetEncoder.fit_transform(keys, labels, max_keys=100, min_count=2)

    log_ratios, log_counts = encoder.transform(np.array([7, 8, 9, 10]))

    # At a prevalence of 0.1, the first two levels expect 1 and 2.9 positives. Level 9 has too few
    # rows, so it is encoded like the unseen level 10.
    assert np.exp(log_ratios / 2) == pytest.approx([6 / 3, 2 / 4.9, 1, 1], abs=1e-3)
    assert np.expm1(2 * log_counts) == pytest.approx([10, 29, 0, 0], abs=0.01)


def test_target_encoder_stores_only_most_frequent_levels():
    keys = np.repeat([1, 2, 3], [5, 9, 7])
    encoder, _ = TargetEncoder.fit_transform(keys, make_labels(keys == 1), max_keys=2, min_count=1)
    assert encoder.lookup.keys.tolist() == [2, 3]


def test_sparse_logistic_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 200), density=0.03, random_state=rng).sign().tocsr()
    y = rng.random(3000) < sigmoid(X @ rng.normal(size=200) - 2)
    train_mask = np.arange(3000) < 2500
    prior_scale = 0.7

    coefficients = fit_sparse_logistic(X, y, train_mask, np.full(200, prior_scale))

    reference = LogisticRegression(C=prior_scale**2, tol=1e-8).fit(X[train_mask], y[train_mask])
    assert coefficients == pytest.approx(reference.coef_[0], abs=0.1)


def test_one_hot_regression_ignores_category_that_only_correlates_with_cause():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=20_000)
    correlate = np.where(rng.random(20_000) < 0.8, cause, 1 - cause)
    labels = make_labels(rng.random(20_000) < sigmoid(2 * cause - 3))
    encoder, _ = OneHotRegression.fit_transform(
        np.array([cause, correlate]), labels, max_keys=100, min_counts=[1, 1]
    )

    (log_odds,) = encoder.transform(np.array([[0, 1, 0], [0, 0, 1]]))

    assert log_odds[1:] - log_odds[0] == pytest.approx([2, 0], abs=0.15)


@pytest.mark.parametrize(
    ("stem", "unseen_word"),
    [("refund", "refundable"), ("بازپرداخت", "بازپرداختها"), ("退款申请", "的退款申请书")],
)
def test_text_encoder_generalizes_to_unseen_word_with_same_stem(stem, unseen_word):
    rng = np.random.default_rng(0)
    is_positive = np.arange(600) % 10 == 0
    prefixes = np.where(is_positive, stem, "")
    texts = [f"w{rng.integers(50)} {prefix}{rng.integers(9)}, thanks" for prefix in prefixes]
    encoder, (out_of_fold,) = TextEncoder.fit_transform(
        pd.Series(texts), make_labels(is_positive), max_keys=10_000
    )

    (log_odds,) = encoder.transform([f"w1 {unseen_word.upper()}", "w1 delivered", ""])

    assert roc_auc(is_positive, out_of_fold) > 0.99
    assert log_odds[0] > max(log_odds[1:]) + 0.3


def compute_out_of_fold_feature(encoder_type, keys, labels):
    if encoder_type is TargetEncoder:
        _, features = TargetEncoder.fit_transform(keys, labels, max_keys=100, min_count=1)
    elif encoder_type is OneHotRegression:
        category_keys = np.array([keys, keys % 3])
        _, features = OneHotRegression.fit_transform(category_keys, labels, 100, [1, 1])
    else:
        _, features = TextEncoder.fit_transform([f"w{key}" for key in keys], labels, max_keys=100)
    return features[0]


@pytest.mark.parametrize("encoder_type", [TargetEncoder, OneHotRegression, TextEncoder])
def test_encoder_with_temporal_splitter_uses_only_earlier_labels(encoder_type):
    rng = np.random.default_rng(0)
    keys = rng.integers(10, size=1000)
    is_positive = rng.random(1000) < keys / 20
    times = np.arange(1000.0)
    splitter = TemporalSplitter([np.arange(1000)], times)
    is_late = times >= 600

    labels = CrossFittingLabels(is_positive, splitter)
    feature = compute_out_of_fold_feature(encoder_type, keys, labels)
    flipped_labels = CrossFittingLabels(is_positive ^ is_late, splitter)
    flipped_feature = compute_out_of_fold_feature(encoder_type, keys, flipped_labels)

    np.testing.assert_array_equal(flipped_feature[~is_late], feature[~is_late])
    assert (flipped_feature[is_late] != feature[is_late]).any()
    # No split tests the first period.
    assert np.isnan(feature[:100]).all()
    assert np.isfinite(feature[200:]).all()


@pytest.mark.parametrize("encoder_type", [TargetEncoder, OneHotRegression, TextEncoder])
def test_encoder_without_splits_returns_missing_values(encoder_type):
    keys = np.arange(100) % 10
    splitter = TemporalSplitter([np.arange(100)], np.zeros(100))
    labels = CrossFittingLabels(keys > 7, splitter)
    assert np.isnan(compute_out_of_fold_feature(encoder_type, keys, labels)).all()


@pytest.mark.parametrize(("day_count", "expected_month_count"), [(500, 1), (800, 12)])
def test_datetime_encoder_needs_two_years_for_months_and_clips_trend(
    day_count, expected_month_count
):
    dates = pd.Series(pd.date_range("2022-01-01", periods=day_count))
    encoder = DatetimeEncoder.fit(dates)

    trend, _, month, _ = encoder.transform(convert_column_to_floats(dates))
    future_trend, *_ = encoder.transform(convert_column_to_floats(dates[-1:]) + 200)

    assert len(set(month)) == expected_month_count
    assert np.mean(trend == future_trend) == pytest.approx(0.1, abs=0.01)
