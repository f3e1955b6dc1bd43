"""The built-in learners, and the array scorers that replace LightGBM's and scikit-learn's."""

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from costkit import roc_auc
from costkit.dataset.splitters import StratifiedSplitter
from costkit.decision.log_odds import sigmoid
from costkit.models.boosting import convert_lightgbm_model, fit_boosting
from costkit.models.forest import convert_sklearn_trees, fit_forest
from costkit.models.linear import fit_additive, fit_kernel, fit_logistic
from costkit.models.model import MODELS, fit_models
from costkit.models.training_set import TrainingSet
from costkit.models.treatments import TREATMENTS

from samples import make_gaussians

# Leaf counts around the 16 bits of a mask word, and trees without any split.
for_each_tree_size = pytest.mark.parametrize(
    "params",
    [*({"num_leaves": count} for count in (5, 16, 17, 63, 200)), {"min_data_in_leaf": 10**6}],
    ids=str,
)


def make_training_set(X, y):
    row_count, feature_count = X.shape
    weights = np.ones(row_count)
    costs = 1.0 + 9 * y
    splitter = StratifiedSplitter.for_independent_rows(row_count)
    level_counts = np.zeros(feature_count, int)
    return TrainingSet(
        X.astype(np.float32), y, weights, costs, np.arange(row_count), splitter, level_counts
    )


def make_checkerboard(row_count, signal_strength):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    pattern = np.sin(3 * X[:, :3]).prod(axis=1) + X[:, 3] / 4
    is_positive = rng.random(row_count) < sigmoid(signal_strength * pattern - 2)
    return make_training_set(X, is_positive.astype(int))


def train_lightgbm(params):
    """Return a model, and test rows with NaN also in features that had none in training."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(6000, 3)), rng.integers(32, size=6000)])
    X = X.astype(np.float32)
    y = rng.random(6000) < sigmoid(X[:, 0] * X[:, 1] + X[:, 2] + (X[:, 3] % 3 == 1) - 2)
    X[rng.random(6000) < 0.1 + 0.3 * y, 0] = np.nan

    dataset = lightgbm.Dataset(X, y, categorical_feature=[3])
    booster = lightgbm.train({"objective": "binary", "verbose": -1} | params, dataset, 30)
    X[::7, 1:] = np.nan
    return booster, X


def traverse_nodes(nodes, row):
    """Return the sum of the leaf values that `row` reaches, and each feature's contribution."""
    total = 0.0
    contributions = np.zeros(len(row))
    for node in nodes.roots:
        while nodes.right_children[node]:
            feature = nodes.features[node]
            if np.isnan(row[feature]):
                goes_left = nodes.missing_goes_left[node]
            elif nodes.left_categories[node]:
                goes_left = (nodes.left_categories[node] >> int(row[feature])) & 1
            else:
                goes_left = row[feature] <= nodes.values[node]
            node = node + 1 if goes_left else nodes.right_children[node]
            contributions[feature] += nodes.mean_changes[node]
        total += nodes.values[node]
    return total, contributions


@for_each_tree_size
def test_boosted_trees_match_lightgbm(params):
    booster, X = train_lightgbm(params)
    trees = convert_lightgbm_model(booster.dump_model())
    assert trees(X) == pytest.approx(booster.predict(X, raw_score=True), abs=1e-4)


@for_each_tree_size
def test_boosted_trees_match_traversal_of_their_nodes(params):
    booster, X = train_lightgbm(params)
    trees = convert_lightgbm_model(booster.dump_model())
    X = X[:50]

    totals, contributions = zip(*(traverse_nodes(trees.nodes, row) for row in X), strict=True)

    np.testing.assert_allclose(trees(X), totals, atol=1e-12)
    np.testing.assert_allclose(trees.compute_contributions(X), contributions, atol=1e-12)


def test_forest_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4)).astype(np.float32)
    y = rng.random(6000) < sigmoid(2 * X[:, 0] * X[:, 1] - 2)
    X[rng.random(6000) < 0.1 + 0.3 * y, 0] = np.nan
    reference = ExtraTreesClassifier(20, min_samples_leaf=2, random_state=0).fit(X, y)
    X[::7, 1:] = np.nan

    trees = [estimator.tree_ for estimator in reference.estimators_]
    forest = convert_sklearn_trees(trees, positive_smoothing=0.01)
    unsmoothed_votes = sigmoid(forest(X)) * 1.02 - 0.01

    # Thresholds are rounded to five decimals, which changes the path of a few rows.
    is_close = np.abs(unsmoothed_votes - reference.predict_proba(X)[:, 1]) < 1e-4
    assert is_close.mean() > 0.99
    assert forest(X[:0]).shape == (0,)


def test_boosting_size_grows_with_row_count_and_signal():
    def fit_trees(row_count, signal_strength):
        booster = fit_boosting(make_checkerboard(row_count, signal_strength), seed=0)
        return convert_lightgbm_model(booster.lightgbm_model.dump_model())

    small_sample_trees = fit_trees(1000, signal_strength=6)
    large_sample_trees = fit_trees(12_000, signal_strength=6)
    noise_trees = fit_trees(12_000, signal_strength=0)

    assert len(large_sample_trees.thresholds) > 3 * len(small_sample_trees.thresholds)
    assert np.abs(large_sample_trees.values).sum() > 3 * np.abs(noise_trees.values).sum()


def test_forest_respects_size_fraction():
    training_set = make_checkerboard(3000, signal_strength=6)
    full_forest = fit_forest(training_set, seed=0)
    small_forest = fit_forest(training_set._replace(size_fraction=0.02), seed=0)
    assert len(full_forest.roots) == 100
    assert len(small_forest.node_values) < len(full_forest.node_values) / 10


def test_boosting_on_ten_positives_avoids_extreme_probabilities():
    training_set = make_training_set(*make_gaussians(4990, 10, 1))
    booster = fit_boosting(training_set, seed=0)
    probabilities = sigmoid(booster(training_set.X))
    assert 1e-7 < probabilities.min() < probabilities.max() < 1 - 1e-4


def test_kernel_model_learns_circular_boundary_that_logistic_model_cannot():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y = (np.hypot(*X.T) < 0.5).astype(int)
    training_set = make_training_set(X, y)

    logistic_scorer = fit_logistic(training_set, seed=0)
    kernel_scorer = fit_kernel(training_set, seed=0)

    assert roc_auc(y, logistic_scorer(training_set.X)) < 0.6
    assert roc_auc(y, kernel_scorer(training_set.X)) > 0.98


def test_additive_model_recovers_nonlinear_effects_that_logistic_model_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    true_probabilities = sigmoid(np.sin(2 * X[:, 0]) - np.abs(X[:, 1]) - 1)
    y = (rng.random(len(X)) < true_probabilities).astype(int)
    training_set = make_training_set(X, y)

    def compute_mean_error(learner):
        scorer = learner(training_set, seed=0)
        return np.abs(sigmoid(scorer(training_set.X)) - true_probabilities).mean()

    assert compute_mean_error(fit_additive) < 0.02
    assert compute_mean_error(fit_logistic) > 0.06


@pytest.mark.parametrize("treatment", sorted(set(TREATMENTS) - {"smote-n", "smote-nc"}))
def test_fit_models_trains_every_model_under_treatment(treatment):
    training_set = make_training_set(*make_gaussians(300, 40, 2))
    treated_sets, _ = TREATMENTS[treatment](training_set, 0)

    models = fit_models(MODELS, treated_sets, 0)

    assert roc_auc(training_set.y, models["logistic"](training_set.X)[0, 0]) > 0.9
    assert models["blend"](training_set.X).shape == (1, 5, 340)


def test_logistic_model_selects_strongest_features_of_wide_table():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(400, 999)), rng.integers(4, size=400)])
    y = (X[:, 700] + 2 * (X[:, 999] == 2) > 1.5).astype(int)
    training_set = make_training_set(X, y)
    training_set.level_counts[999] = 4

    features = fit_logistic(training_set, seed=0).features

    assert {700, 999} <= set(features)
    assert len(features) < 300
