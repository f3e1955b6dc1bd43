"""The neighbour search, compared with a full matrix of pairwise distances."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from costkit.sampling.distance import MetricSpace
from costkit.sampling.matrices import to_dense
from costkit.sampling.neighbors import find_farthest, find_nearest, has_neighbors_within

# Each transforms standard normal values. All but the first are numerically difficult.
DISTRIBUTIONS = {
    "normal": lambda X: X,
    "ties": np.round,
    "far from the origin": lambda X: X + 1e9,
    "two distant groups": lambda X: X + 1e7 * (X[:, :1] > 0),
    "heavy tails": lambda X: np.exp(8 * X),
    "huge": lambda X: X * 1e30,
    "tiny": lambda X: X * 1e-30,
}


def make_numeric_space(X):
    return MetricSpace.from_matrix(X, np.zeros(X.shape[1], bool))


def compute_distance_matrix(space, query_indices, reference_indices):
    X = to_dense(space.numeric_values)
    query_codes = space.category_codes[:, query_indices, None]
    reference_codes = space.category_codes[:, None, reference_indices]
    mismatch_counts = (query_codes != reference_codes).sum(axis=0)
    return cdist(X[query_indices], X[reference_indices], "sqeuclidean") + mismatch_counts


def assert_searches_are_exact(space, query_indices, reference_indices, k):
    distances = compute_distance_matrix(space, query_indices, reference_indices)
    sorted_distances = np.sort(distances, axis=1)

    farthest = find_farthest(space, query_indices, reference_indices, k)
    np.testing.assert_allclose(farthest.distances, sorted_distances[:, ::-1][:, :k])

    kth_distances = sorted_distances[:, k - 1]
    assert has_neighbors_within(space, query_indices, reference_indices, k, kth_distances).all()
    smaller_radii = kth_distances * 0.999
    has_neighbors = has_neighbors_within(space, query_indices, reference_indices, k, smaller_radii)
    assert np.array_equal(has_neighbors, smaller_radii == 0)

    # Only `find_nearest` excludes the query row itself.
    distances[query_indices[:, None] == reference_indices] = np.inf
    nearest = find_nearest(space, query_indices, reference_indices, k)
    np.testing.assert_allclose(nearest.distances, np.sort(distances, axis=1)[:, :k])
    assert (nearest.indices != query_indices[:, None]).all()
    recomputed_distances = space.compute_paired_distances(
        np.repeat(query_indices, k), nearest.indices.ravel()
    )
    np.testing.assert_allclose(recomputed_distances, nearest.distances.ravel())


@settings(max_examples=200)
@given(
    seed=st.integers(0, 2**32),
    row_count=st.integers(10, 300),
    numeric_count=st.integers(0, 12),
    categorical_count=st.integers(0, 3),
    k=st.integers(1, 8),
    distribution=st.sampled_from(list(DISTRIBUTIONS)),
)
def test_search_is_exact_on_small_mixed_tables(
    seed, row_count, numeric_count, categorical_count, k, distribution
):
    if numeric_count + categorical_count == 0:
        numeric_count = 1
    rng = np.random.default_rng(seed)
    numeric_values = DISTRIBUTIONS[distribution](rng.normal(size=(row_count, numeric_count)))
    category_codes = rng.integers(0, 3, (row_count, categorical_count))
    X = np.hstack([numeric_values, category_codes])

    space = MetricSpace.from_matrix(X, np.arange(X.shape[1]) >= numeric_count)
    assert_searches_are_exact(space, np.arange(0, row_count, 2), np.arange(1, row_count), k)


@pytest.mark.parametrize(
    ("row_count", "column_count", "query_count"), [(2000, 3, 600), (35_000, 12, 40)]
)
@pytest.mark.parametrize("distribution", ["normal", "ties", "two distant groups"])
def test_search_is_exact_with_a_kd_tree_or_several_chunks(
    row_count, column_count, query_count, distribution
):
    X = DISTRIBUTIONS[distribution](np.random.default_rng(0).normal(size=(row_count, column_count)))
    space = make_numeric_space(X)
    assert_searches_are_exact(space, np.arange(query_count), np.arange(row_count), k=4)


def test_search_is_exact_on_a_wide_sparse_matrix_without_densifying():
    X = sparse.random_array((300, 2000), density=0.01, format="csr", random_state=0)
    space = make_numeric_space(X)
    assert sparse.issparse(space.numeric_values)
    assert_searches_are_exact(space, np.arange(100), np.arange(300), k=3)


def test_find_nearest_pads_the_result_with_fewer_than_k_rows():
    space = make_numeric_space(np.array([[0.0], [3.0]]))
    neighbors = find_nearest(space, np.array([0]), np.array([0, 1]), k=2)
    assert neighbors.distances.tolist() == [[9, np.inf]]
    assert neighbors.indices.tolist() == [[1, -1]]


def test_category_mismatch_counts_as_the_median_standard_deviation():
    # The numeric columns have standard deviations 1, 2 and 10.
    X = np.array([[0, 0, 0, 7], [2, 4, 20, 7], [0, 0, 0, 8], [2, 4, 20, np.nan]])
    space = MetricSpace.from_matrix(X, np.arange(4) == 3)
    distances = space.compute_paired_distances(np.array([0, 0, 1]), np.array([1, 2, 3]))
    assert distances.tolist() == [420 / 4, 1, 1]

    points = space.to_euclidean()
    expected = compute_distance_matrix(space, np.arange(4), np.arange(4))
    np.testing.assert_allclose(cdist(points, points, "sqeuclidean"), expected)


def test_missing_number_is_imputed_with_the_column_mean():
    space = make_numeric_space(np.array([[1.0], [np.nan], [5.0]]))
    assert space.numeric_values.ravel().tolist() == [1, 3, 5]


def test_find_nearest_breaks_ties_independently_of_thread_count():
    space = make_numeric_space(np.round(np.random.default_rng(0).normal(size=(4500, 10))))
    row_indices = np.arange(4500)
    sequential = find_nearest(replace(space, n_jobs=1), row_indices, row_indices, k=5)
    threaded = find_nearest(replace(space, n_jobs=3), row_indices, row_indices, k=5)
    assert np.array_equal(sequential.indices, threaded.indices)


def test_find_nearest_uses_bounded_memory_on_duplicate_rows():
    space = make_numeric_space(np.random.default_rng(0).integers(0, 2, (60_000, 2)).astype(float))
    row_indices = np.arange(60_000)

    tracemalloc.start()
    neighbors = find_nearest(space, row_indices, row_indices, k=3)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert not neighbors.distances.any()
    assert peak_bytes < 100e6
