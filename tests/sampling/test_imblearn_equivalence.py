"""Equivalence with imbalanced-learn, on numeric data without tied distances."""

import numpy as np
import pytest
from imblearn import over_sampling, under_sampling

from costkit import sampling

DETERMINISTIC_SAMPLERS = [
    ("TomekLinks", {}),
    ("TomekLinks", {"sampling_strategy": "all"}),
    ("EditedNearestNeighbours", {}),
    ("EditedNearestNeighbours", {"sampling_strategy": "all", "n_neighbors": 2}),
    ("EditedNearestNeighbours", {"sampling_strategy": [0], "kind_sel": "mode"}),
    ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 4}),
    ("RepeatedEditedNearestNeighbours", {}),
    ("RepeatedEditedNearestNeighbours", {"max_iter": 2}),
    ("RepeatedEditedNearestNeighbours", {"kind_sel": "mode"}),
    ("AllKNN", {}),
    ("AllKNN", {"allow_minority": True, "sampling_strategy": [0]}),
    ("AllKNN", {"kind_sel": "mode", "n_neighbors": 5, "sampling_strategy": [0]}),
    ("NeighbourhoodCleaningRule", {}),
    ("NeighbourhoodCleaningRule", {"n_neighbors": 4, "threshold_cleaning": 3.0}),
    ("NearMiss", {"version": 1}),
    ("NearMiss", {"version": 2}),
    ("NearMiss", {"version": 3, "n_neighbors_ver3": 12}),
]


@pytest.mark.filterwarnings("ignore:NearMiss-3 shortlisted", "ignore:The number of the samples")
@pytest.mark.parametrize(("class_name", "parameters"), DETERMINISTIC_SAMPLERS)
@pytest.mark.parametrize(
    ("class_sizes", "column_count"),
    [((400, 60), 2), ((200, 120), 5), ((300, 40, 150), 3), ((2500, 600), 3)],
)
def test_undersampler_keeps_the_same_rows_as_imblearn(
    class_name, parameters, class_sizes, column_count
):
    rng = np.random.default_rng(column_count)
    y = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    X = rng.normal(size=(len(y), column_count)) + 0.7 * y[:, None]

    sampler = getattr(sampling, class_name)(**parameters)
    imblearn_sampler = getattr(under_sampling, class_name)(**parameters)
    sampler.fit_resample(X, y)
    imblearn_sampler.fit_resample(X, y)
    assert sampler.sample_indices_.tolist() == sorted(imblearn_sampler.sample_indices_)


@pytest.mark.filterwarnings("ignore:The classes swapped")
@pytest.mark.parametrize("column_count", [3, 20])
@pytest.mark.parametrize(
    ("class_name", "cleaner_name"),
    [("SMOTEENN", "EditedNearestNeighbours"), ("SMOTETomek", "TomekLinks")],
)
def test_combined_sampler_equals_smote_followed_by_imblearn_cleaning(
    gaussian_factory, class_name, cleaner_name, column_count
):
    X, y = gaussian_factory(2500, 100, shift=0.5, column_count=column_count)
    X_oversampled, y_oversampled = sampling.SMOTE(random_state=0).fit_resample(X, y)
    imblearn_cleaner = getattr(under_sampling, cleaner_name)(sampling_strategy="all")
    imblearn_cleaner.fit_resample(X_oversampled, y_oversampled)
    expected = X_oversampled[np.sort(imblearn_cleaner.sample_indices_)]

    X_resampled, _ = getattr(sampling, class_name)(random_state=0).fit_resample(X, y)
    np.testing.assert_array_equal(X_resampled, expected)


def test_smote_synthetic_rows_have_the_same_deciles_as_imblearn(gaussian_factory):
    X, y = gaussian_factory(20_000, 30, shift=1)

    def compute_synthetic_deciles(sampler):
        X_resampled, _ = sampler.fit_resample(X, y)
        return np.quantile(X_resampled[len(y) :], np.linspace(0.1, 0.9, 9), axis=0)

    deciles = compute_synthetic_deciles(sampling.SMOTE(random_state=0))
    expected = compute_synthetic_deciles(over_sampling.SMOTE(random_state=0))
    np.testing.assert_allclose(deciles, expected, atol=0.05)
