"""`BoostedStumps`, the default member of EasyEnsemble."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from sklearn.ensemble import AdaBoostClassifier

from costkit import EasyEnsembleClassifier
from costkit.estimators.boosted_stumps import BoostedStumps


@pytest.mark.parametrize(
    ("class_count", "container"), [(2, np.asarray), (3, np.asarray), (2, csr_array)]
)
def test_boosted_stumps_match_scikit_learn_adaboost(class_count, container):
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=1500)
    X = (rng.normal(size=(1500, 4)) + np.outer(y, [1, 0.5, -0.3, 0])).round(1)

    model = BoostedStumps().fit(X, y)
    adaboost = AdaBoostClassifier(random_state=0).fit(X, y)

    probabilities = model.predict_proba(container(X))
    np.testing.assert_allclose(probabilities, adaboost.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(model.feature_importances_, adaboost.feature_importances_, atol=1e-9)


def test_probabilities_sum_to_one_if_every_column_is_constant():
    model = BoostedStumps().fit([[1]] * 4, [0, 0, 1, 1])
    assert model.predict_proba([[1]]).sum() == pytest.approx(1)


def test_boosting_stops_after_a_perfect_split():
    model = BoostedStumps().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    assert model.thresholds_.tolist() == [1.5]
    assert model.predict([[1.4], [1.6]]).tolist() == ["a", "b"]


def test_easy_ensemble_does_not_densify_a_sparse_matrix():
    X = random_array((400, 20_000), density=0.001, rng=0)
    y = np.arange(400) < 100

    tracemalloc.start()
    try:
        EasyEnsembleClassifier(1, random_state=0).fit(X, y).predict_proba(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    dense_bag_bytes = 200 * 20_000 * np.dtype(np.float32).itemsize
    assert peak_bytes < dense_bag_bytes
