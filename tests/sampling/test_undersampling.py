"""The cleaning, condensing, prototype and random undersamplers."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from costkit.errors import CostkitWarning
from costkit.models.bagging import draw_balanced_bags
from costkit.sampling import (
    AllKNN,
    ClusterCentroids,
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    InstanceHardnessThreshold,
    NearMiss,
    OneSidedSelection,
    RandomUnderSampler,
    RepeatedEditedNearestNeighbours,
    TomekLinks,
)


def select_indices(sampler, X, y):
    """Return the indices of the rows that `sampler` keeps. `X` may be a flat sequence."""
    sampler.fit_resample(np.reshape(X, (len(y), -1)), y)
    return sampler.sample_indices_.tolist()


def test_tomek_links_detects_a_link_at_distance_zero():
    X = [0, 0, 5, 6, 7, 8.5]
    y = [0, 1, 0, 0, 0, 0]
    assert select_indices(TomekLinks(), X, y) == [1, 2, 3, 4, 5]


def test_enn_removes_more_rows_with_kind_sel_all_than_with_mode():
    X = [0, 1, 2, 3, 4.4, 5.5, 9, 9.5, 9.7, 10]
    y = [0, 0, 0, 0, 0, 1, 1, 0, 1, 1]
    assert select_indices(EditedNearestNeighbours(), X, y) == [0, 1, 2, 3, 5, 6, 8, 9]

    mode_sampler = EditedNearestNeighbours(kind_sel="mode")
    assert select_indices(mode_sampler, X, y) == [0, 1, 2, 3, 4, 5, 6, 8, 9]


@pytest.mark.parametrize(
    "sampler",
    [
        EditedNearestNeighbours(),
        EditedNearestNeighbours(kind_sel="mode", n_neighbors=4),
        RepeatedEditedNearestNeighbours(),
        AllKNN(),
        TomekLinks(),
    ],
)
@pytest.mark.parametrize("level_count", [2, 15])
def test_cleaning_with_tied_distances_is_independent_of_row_order(sampler, level_count):
    rng = np.random.default_rng(0)
    X = rng.integers(0, level_count, (300, 2)) / 10
    y = rng.random(300) < 0.2

    selections = set()
    for _ in range(5):
        permutation = rng.permutation(300)
        selected_positions = select_indices(sampler, X[permutation], y[permutation])
        selections.add(frozenset(permutation[selected_positions]))

    assert len(selections) == 1
    selected_indices = list(selections.pop())
    assert set(y[selected_indices]) == {False, True}


@pytest.mark.parametrize(("column_count", "level_count"), [(1, 900), (3, 25), (12, 2)])
def test_enn_matches_its_definition_on_large_tables_with_ties(column_count, level_count):
    X = np.random.default_rng(0).integers(0, level_count, (4200, column_count))
    y = np.arange(4200) % 2

    distances = cdist(X, X)
    np.fill_diagonal(distances, np.inf)
    is_same_class = y[:, None] == y
    third_neighbor_distances = np.partition(np.where(is_same_class, distances, np.inf), 2)[:, 2]
    enemy_distances = np.where(is_same_class, np.inf, distances).min(axis=1)
    expected_indices = np.flatnonzero(third_neighbor_distances <= enemy_distances)

    sampler = EditedNearestNeighbours(sampling_strategy="all")
    assert select_indices(sampler, X, y) == expected_indices.tolist()


def test_cleaning_never_removes_a_whole_class():
    with pytest.warns(CostkitWarning, match="class 0 from 4 rows to 0"):
        indices = select_indices(EditedNearestNeighbours(), range(7), [0, 1, 0, 1, 0, 1, 0])
    assert len(indices) == 7


def test_all_knn_never_cleans_the_initial_minority_class(gaussian_factory):
    sampler = AllKNN(n_neighbors=5, allow_minority=True)
    _, y_resampled = sampler.fit_resample(*gaussian_factory(200, 120, shift=1))
    negative_count, positive_count = np.bincount(y_resampled)
    assert positive_count == 120
    assert negative_count < positive_count


@pytest.mark.parametrize(("version", "expected_indices"), [(1, [2, 3]), (2, [4, 5]), (3, [2, 3])])
def test_near_miss_selects_majority_rows_by_version(version, expected_indices):
    X = [0, 10, -1, 12, 4, 7, 30]
    y = [1, 1, 0, 0, 0, 0, 0]
    sampler = NearMiss(version=version, n_neighbors=1, n_neighbors_ver3=1)
    assert select_indices(sampler, X, y) == [0, 1, *expected_indices]


def test_near_miss_3_warns_if_its_shortlist_is_below_the_target_size():
    with pytest.warns(CostkitWarning, match="only 1 rows of class 0, not the 2"):
        select_indices(NearMiss(version=3, n_neighbors_ver3=1), [0, 1, 2, 8, 9], [1, 1, 0, 0, 0])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_near_miss_keeps_the_whole_minority_class_with_strategy_all(version):
    X = np.random.default_rng(0).normal(size=(330, 2))
    y = np.repeat([0, 1], [300, 30])
    _, y_resampled = NearMiss(version=version, sampling_strategy="all").fit_resample(X, y)
    assert np.bincount(y_resampled).tolist() == [30, 30]


@pytest.mark.parametrize("k", [1, 3])
def test_condensed_set_classifies_the_removed_rows_correctly(gaussian_factory, k):
    X, y = gaussian_factory(1500, 100, shift=2)
    indices = select_indices(CondensedNearestNeighbour(n_neighbors=k, random_state=0), X, y)
    assert len(indices) < 400

    classifier = KNeighborsClassifier(k).fit(X[indices], y[indices])
    removed_rows = np.delete(X, indices, axis=0)
    assert (classifier.predict(removed_rows) == 0).all()


def test_one_sided_selection_removes_redundant_rows_and_tomek_links():
    X = [*np.linspace(0, 1, 50), 20.1, 25, 20, 22]
    y = [0] * 52 + [1, 1]
    seed_index, *other_indices = select_indices(OneSidedSelection(random_state=0), X, y)
    assert seed_index < 50
    assert other_indices == [51, 52, 53]


@pytest.mark.parametrize("cv", [None, 3])
def test_instance_hardness_removes_rows_surrounded_by_the_other_class(cv):
    X = [*range(40), 103.5, 107.5, *range(100, 112)]
    y = [0] * 42 + [1] * 12
    sampler = InstanceHardnessThreshold(sampling_strategy={0: 40}, cv=cv, random_state=0)
    assert select_indices(sampler, X, y) == [*range(40), *range(42, 54)]


@pytest.mark.parametrize(("voting", "expected_values"), [("soft", [2, 103]), ("hard", [1, 102])])
def test_cluster_centroids_returns_means_or_central_rows_by_voting(voting, expected_values):
    X = pd.DataFrame({"x": [0.0, 1, 5, 100, 102, 107, 50, 51], "job": list("aaabbbcc")})
    y = [0] * 6 + [1] * 2
    X_resampled, y_resampled = ClusterCentroids(voting=voting, random_state=0).fit_resample(X, y)

    centroids = X_resampled[np.equal(y_resampled, 0)].sort_values("x")
    assert centroids["x"].tolist() == pytest.approx(expected_values)
    assert centroids["job"].tolist() == ["a", "b"]


def test_random_undersampler_repeats_rows_only_with_replacement(gaussian_factory):
    X, y = gaussian_factory(60, 50, shift=1)
    without_replacement = select_indices(RandomUnderSampler(random_state=0), X, y)
    with_replacement = select_indices(RandomUnderSampler(random_state=0, replacement=True), X, y)
    assert len(set(without_replacement)) == 100
    assert len(set(with_replacement)) < 100


def test_random_undersampler_preserves_the_frame_index():
    X = pd.DataFrame({"x": range(5)}, index=list("abcde"))
    X_resampled, _ = RandomUnderSampler(random_state=0).fit_resample(X, [0, 0, 0, 1, 1])
    pd.testing.assert_frame_equal(X_resampled, X.loc[X_resampled.index])


def test_balanced_bags_are_distinct_and_have_the_minority_size_of_every_class():
    y = np.repeat([0, 1, 2], [100, 4, 30])
    bags = draw_balanced_bags(y, 10, np.random.default_rng(0))
    for bag in bags:
        assert np.bincount(y[np.unique(bag)]).tolist() == [4, 4, 4]
    assert len({tuple(bag) for bag in bags}) == 10
