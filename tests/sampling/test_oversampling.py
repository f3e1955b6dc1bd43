"""SMOTE, its variants and the random oversampler."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from costkit.errors import CostkitWarning, InputError
from costkit.sampling import (
    ADASYN,
    SMOTE,
    SMOTEENN,
    SMOTEN,
    SMOTENC,
    SVMSMOTE,
    BorderlineSMOTE,
    KMeansSMOTE,
    RandomOverSampler,
)
from costkit.sampling.interpolation import allocate_counts


def make_one_column_data(majority_values, minority_values):
    X = np.array([*majority_values, *minority_values])[:, None]
    y = np.repeat([0, 1], [len(majority_values), len(minority_values)])
    return X, y


def generate_synthetic_rows(sampler, X, y):
    """Return the synthetic rows, and the parent row of each."""
    X_resampled, _ = sampler.fit_resample(X, y)
    parent_indices = sampler.sample_indices_[sampler.synthetic_]
    return X_resampled[sampler.synthetic_], np.asarray(X)[parent_indices]


@pytest.fixture
def borderline_data():
    """One column, in which the minority rows have known numbers of majority neighbours.

    Among their 4 nearest, the values 0 to 3 have none, 4 has one, 10 and 11 have three, and 50
    has four.
    """
    return make_one_column_data(
        majority_values=[7.5, 12, 13, 14, 48, 49, 51, 52, *range(90, 130)],
        minority_values=[0, 1, 2, 3, 4, 10, 11, 50],
    )


def test_smote_reproduces_the_example_in_the_paper():
    """Between (6, 4) and (4, 3), a synthetic row is (6, 4) + gap * (-2, -1) for a uniform gap."""
    X = np.array([[6.0, 4], [4, 3], *[[0, 0]] * 1002])
    y = np.repeat([1, 0], [2, 1002])
    synthetic_rows, parents = generate_synthetic_rows(SMOTE(k_neighbors=1, random_state=0), X, y)

    gaps = (synthetic_rows - [6, 4]) / [-2, -1]
    np.testing.assert_allclose(gaps[:, 0], gaps[:, 1], atol=1e-12)
    np.testing.assert_allclose(np.quantile(gaps, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.04)
    assert (parents[:, 0] == 6).sum() == 500


def test_smote_interpolates_only_between_nearest_neighbors():
    X, y = make_one_column_data(np.linspace(0, 99, 200), [0.0, 1, 98, 99])
    synthetic_rows, _ = generate_synthetic_rows(SMOTE(k_neighbors=1, random_state=0), X, y)
    assert ((synthetic_rows <= 1) | (synthetic_rows >= 98)).all()


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(("dtype", "minimum"), [("uint8", 10), ("int64", -20)])
def test_smote_rounds_integer_columns_without_bias(container, dtype, minimum):
    X, y = make_one_column_data([0] * 5000, [minimum, minimum + 10])
    sampler = SMOTE(k_neighbors=1, random_state=0)
    synthetic_rows, _ = generate_synthetic_rows(sampler, container(X.astype(dtype)), y)

    values = np.asarray(synthetic_rows)
    assert values.dtype == dtype
    assert values.min() == minimum
    assert values.max() == minimum + 10
    assert values.mean() == pytest.approx(minimum + 5, abs=0.15)


def test_smote_preserves_a_constant_integer_beyond_float_precision():
    X = pd.DataFrame({"x": np.arange(9.0), "key": 2**62 + 1})
    X_resampled, _ = SMOTE(k_neighbors=1).fit_resample(X, [0] * 7 + [1] * 2)
    assert (X_resampled["key"] == 2**62 + 1).all()


def test_smote_assigns_the_neighborhood_mode_to_categorical_columns():
    X = pd.DataFrame({"x": np.arange(23.0), "job": ["z"] * 20 + ["a", "b", "b"]})
    X["flag"] = X["job"] != "a"
    y = np.repeat([0, 1], [20, 3])
    synthetic_rows, _ = generate_synthetic_rows(SMOTE(k_neighbors=2, random_state=0), X, y)
    assert set(synthetic_rows["job"]) == {"b"}
    assert set(synthetic_rows["flag"]) == {True}


def test_smoten_reproduces_the_example_in_the_paper():
    """ABCDE with neighbours AFCGN and HBCDN gives ABCDN."""
    X = np.array([list(row) for row in ["ABCDE", "AFCGN", "HBCDN", *["ZZZZZ"] * 6]])
    y = np.repeat([1, 0], [3, 6])
    synthetic_rows, _ = generate_synthetic_rows(SMOTEN(k_neighbors=2, random_state=0), X, y)
    assert {"".join(row) for row in synthetic_rows} == {"ABCDN"}


@pytest.mark.parametrize("categorical_features", [["code"], [1], [False, True], "code"])
def test_smotenc_accepts_names_positions_or_a_mask(gaussian_factory, categorical_features):
    values, y = gaussian_factory(60, 12, shift=1)
    X = pd.DataFrame({"x": values[:, 0], "code": np.arange(72) % 2 * 100})
    X_resampled, _ = SMOTENC(categorical_features, random_state=0).fit_resample(X, y)
    assert set(X_resampled["code"]) == {0, 100}


def test_smote_copies_the_parent_value_if_either_endpoint_is_missing():
    X = np.array([[0, np.nan], [1, 5], *[[9, 9]] * 20])
    y = np.repeat([1, 0], [2, 20])
    synthetic_rows, parents = generate_synthetic_rows(SMOTE(k_neighbors=1, random_state=0), X, y)
    np.testing.assert_array_equal(synthetic_rows[:, 1], parents[:, 1])
    assert ((synthetic_rows[:, 0] > 0) & (synthetic_rows[:, 0] < 1)).all()


def test_smote_reduces_k_neighbors_for_a_small_class(gaussian_factory):
    with pytest.warns(CostkitWarning, match="3 neighbours instead of 5"):
        _, y_resampled = SMOTE().fit_resample(*gaussian_factory(40, 4, shift=1))
    assert y_resampled.sum() == 40


def test_smote_rejects_a_class_with_one_row(gaussian_factory):
    with pytest.raises(InputError, match="class 1 has only 1 row"):
        SMOTE().fit_resample(*gaussian_factory(40, 1, shift=1))


@pytest.mark.parametrize(("ratio", "expected_size"), [(0.57, 57), (0.2, 20), (0.1, 20)])
def test_smote_reaches_a_ratio_exactly_and_removes_no_rows(gaussian_factory, ratio, expected_size):
    X, y = gaussian_factory(100, 20, shift=1)
    _, y_resampled = SMOTE(sampling_strategy=ratio).fit_resample(X, y)
    assert y_resampled.sum() == expected_size


@pytest.mark.parametrize(("min_majority", "expected_parents"), [(None, {10, 11}), (1, {4, 10, 11})])
def test_borderline_smote_skips_safe_rows_and_noise(
    borderline_data, min_majority, expected_parents
):
    sampler = BorderlineSMOTE(
        m_neighbors=4, k_neighbors=1, min_majority=min_majority, random_state=0
    )
    _, parents = generate_synthetic_rows(sampler, *borderline_data)
    assert set(parents.ravel()) == expected_parents


def test_borderline_2_steps_at_most_halfway_to_the_other_class(borderline_data):
    sampler = BorderlineSMOTE(m_neighbors=4, k_neighbors=1, kind="borderline-2", random_state=0)
    synthetic_rows, _ = generate_synthetic_rows(sampler, *borderline_data)
    assert 10 <= synthetic_rows.min() < 11 < synthetic_rows.max() <= 11.5


def test_adasyn_allocates_rows_in_proportion_to_majority_neighbors(borderline_data):
    sampler = ADASYN(sampling_strategy={1: 8 + 110}, n_neighbors=4, random_state=0)
    _, parents = generate_synthetic_rows(sampler, *borderline_data)
    parent_values, counts = np.unique(parents, return_counts=True)
    assert dict(zip(parent_values, counts, strict=True)) == {4: 10, 10: 30, 11: 30, 50: 40}


def test_adasyn_reaches_the_target_size_exactly(gaussian_factory):
    _, y_resampled = ADASYN(random_state=0).fit_resample(*gaussian_factory(100, 40, shift=0.3))
    assert y_resampled.sum() == 100


@pytest.mark.parametrize("sampler_class", [ADASYN, BorderlineSMOTE])
def test_variant_falls_back_to_smote_without_borderline_rows(gaussian_factory, sampler_class):
    X, y = gaussian_factory(40, 10, shift=50)
    with pytest.warns(CostkitWarning, match="no borderline rows.*fell back to SMOTE"):
        X_resampled, _ = sampler_class(random_state=0).fit_resample(X, y)
    expected, _ = SMOTE(random_state=0).fit_resample(X, y)
    np.testing.assert_array_equal(X_resampled, expected)


def test_svm_smote_extrapolates_from_a_safe_support_vector():
    X, y = make_one_column_data(np.linspace(-9, 0, 60), [10.0, 12, 14, 16])
    svm = SVC(kernel="linear")
    sampler = SVMSMOTE(k_neighbors=1, m_neighbors=3, svm_estimator=svm, random_state=0)
    synthetic_rows, parents = generate_synthetic_rows(sampler, X, y)
    assert set(parents.ravel()) == {10}
    assert 9 <= synthetic_rows.min() < synthetic_rows.max() <= 10


def test_kmeans_smote_favors_the_sparser_cluster_and_skips_isolated_rows():
    X, y = make_one_column_data(np.linspace(0, 1, 97), [0.5, 100, 101, 102, 200, 202, 204])
    sampler = KMeansSMOTE(kmeans_estimator=3, random_state=0)
    synthetic_rows, _ = generate_synthetic_rows(sampler, X, y)
    bin_counts, _ = np.histogram(synthetic_rows, [0, 100, 102, 200, 204])
    assert bin_counts.tolist() == [0, 30, 0, 60]


def test_smoothed_bootstrap_uses_silverman_bandwidth(gaussian_factory):
    # For 64 rows and 2 columns, Silverman's factor is 1/2, which shrinkage=2 cancels.
    X, y = gaussian_factory(20_000, 64, shift=1)
    sampler = RandomOverSampler(shrinkage=2, random_state=0)
    synthetic_rows, parents = generate_synthetic_rows(sampler, X, y)
    noise = synthetic_rows - parents
    np.testing.assert_allclose(noise.std(axis=0), X[y == 1].std(axis=0), rtol=0.03)


def test_smote_enn_warns_if_cleaning_reverses_the_imbalance(gaussian_factory):
    X, y = gaussian_factory(200, 20, shift=0, column_count=100)
    with pytest.warns(CostkitWarning) as warning_records:
        _, y_resampled = SMOTEENN(random_state=0).fit_resample(X, y)

    negative_count, positive_count = np.bincount(y_resampled)
    message = str(warning_records[0].message)
    assert "class 0" in message
    assert f"from 200 rows to {negative_count}, and class 1 from 20 to {positive_count}" in message


def test_smote_pipeline_has_chance_auc_on_noise_under_cross_validation(gaussian_factory):
    X, y = gaussian_factory(1000, 100, shift=0, column_count=10)
    model = make_pipeline(SMOTE(random_state=0), KNeighborsClassifier())
    auc = cross_val_score(model, X, y, scoring="roc_auc").mean()
    assert auc == pytest.approx(0.5, abs=0.08)


@given(
    total=st.integers(0, 10_000),
    weights=st.lists(st.integers(0, 50), min_size=1).filter(any),
    seed=st.integers(0),
)
def test_allocate_counts_sums_to_total_and_is_within_one_of_exact(total, weights, seed):
    weights = np.array(weights)
    counts = allocate_counts(total, weights, np.random.default_rng(seed))
    exact_counts = total * weights / weights.sum()
    assert counts.sum() == total
    assert (abs(counts - exact_counts) < 1).all()
