"""The four balanced ensembles."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
from imblearn import ensemble as imblearn_ensembles
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from threadpoolctl import ThreadpoolController

from costkit import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
)
from costkit.errors import InputError
from costkit.sampling import SMOTE

BAGGING_CLASSES = [
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
]
ENSEMBLE_CLASSES = [*BAGGING_CLASSES, RUSBoostClassifier]


@pytest.fixture(scope="module")
def imbalanced_data():
    return make_classification(2000, 8, n_informative=4, weights=[0.92], random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        BalancedBaggingClassifier(n_estimators=3),
        BalancedBaggingClassifier(LogisticRegression(), n_estimators=6),
        BalancedRandomForestClassifier(n_estimators=5),
        EasyEnsembleClassifier(2, AdaBoostClassifier(n_estimators=4)),
        RUSBoostClassifier(n_estimators=5),
    ],
)
def test_ensemble_passes_scikit_learn_estimator_checks(model):
    check_estimator(model, on_skip=None)
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("ensemble_class", ENSEMBLE_CLASSES)
def test_docstring_describes_every_parameter(ensemble_class):
    docstring = inspect.getdoc(ensemble_class)
    # One entry can describe several comma-separated parameters.
    entries = re.findall(r"^([\w, ]+)(?: : .+)?\n {4}\S", docstring, re.MULTILINE)
    documented_names = ", ".join(entries).split(", ")
    assert sorted(documented_names) == sorted(ensemble_class().get_params())


@pytest.mark.parametrize(
    ("ensemble_class", "expected_names"),
    [
        (BalancedBaggingClassifier, ["estimator", "n_estimators"]),
        (BalancedRandomForestClassifier, ["n_estimators"]),
        (EasyEnsembleClassifier, ["n_estimators", "estimator"]),
        (RUSBoostClassifier, ["estimator"]),
    ],
)
def test_constructor_has_the_expected_positional_parameters(ensemble_class, expected_names):
    parameters = inspect.signature(ensemble_class).parameters.values()
    positional_names = [
        parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY
    ]
    assert positional_names == expected_names


@pytest.mark.parametrize(("n_jobs", "expected_thread_count"), [(None, 2), (1, 2), (2, 1)])
def test_fit_limits_blas_threads_only_if_members_are_fitted_in_parallel(
    imbalanced_data, n_jobs, expected_thread_count
):
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("This BLAS does not report its thread count.")

    class ThreadCountRecorder(DummyClassifier):
        def fit(self, X, y):
            self.thread_count_ = max(library["num_threads"] for library in blas.info())
            return super().fit(X, y)

    model = BalancedBaggingClassifier(ThreadCountRecorder(), 2, n_jobs=n_jobs)
    with blas.limit(limits=2):
        model.fit(*imbalanced_data)
    assert [member.thread_count_ for member in model.estimators_] == [expected_thread_count] * 2


@pytest.mark.parametrize("ensemble_class", BAGGING_CLASSES)
def test_holdout_auc_is_close_to_imblearn_or_higher(ensemble_class, imbalanced_data):
    X, y = imbalanced_data

    def compute_holdout_auc(model_class):
        model = model_class(random_state=0).fit(X[::2], y[::2])
        return roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1])

    imblearn_class = getattr(imblearn_ensembles, ensemble_class.__name__)
    assert compute_holdout_auc(ensemble_class) > compute_holdout_auc(imblearn_class) - 0.02


def test_bagging_averages_members_that_each_get_every_minority_row(imbalanced_data):
    X, y = imbalanced_data
    minority_size = y.sum()
    model = BalancedBaggingClassifier(LogisticRegression(), 4, random_state=0).fit(X, y)

    member_probabilities = []
    for bag in model.estimators_samples_:
        assert np.bincount(y[np.unique(bag)]).tolist() == [minority_size, minority_size]
        member = LogisticRegression().fit(X[bag], y[bag])
        member_probabilities.append(member.predict_proba(X))
    np.testing.assert_allclose(model.predict_proba(X), np.mean(member_probabilities, axis=0))


@pytest.mark.parametrize("bootstrap", [False, True])
def test_every_bag_is_balanced_with_only_three_positives(bootstrap):
    y = np.repeat([0, 1], [100, 3])
    X = np.random.default_rng(0).normal(size=(103, 2)) + y[:, None]
    for seed in range(20):
        model = BalancedBaggingClassifier(DummyClassifier(), bootstrap=bootstrap, random_state=seed)
        assert (model.fit(X, y).predict_proba(X) == 0.5).all()


@pytest.mark.parametrize(
    ("parameters", "expected_prevalence"),
    [
        ({"sampling_strategy": 0.25}, 0.2),
        ({"sampling_strategy": {0: 30, 1: 10}}, 0.25),
        ({"sampling_strategy": {1: 0}}, 0),
        ({"sampler": SMOTE()}, 0.5),
    ],
)
def test_sampling_parameters_set_the_prevalence_in_each_bag(
    imbalanced_data, parameters, expected_prevalence
):
    X, y = imbalanced_data
    model = BalancedBaggingClassifier(DummyClassifier(), 2, **parameters).fit(X, y)
    assert model.predict_proba(X)[0, 1] == pytest.approx(expected_prevalence)


def test_members_receive_the_data_frame_and_the_original_labels():
    X = pd.DataFrame({"job": ["cook"] * 20 + ["clerk"] * 4}, index=range(24, 0, -1))
    y = np.where(X["job"] == "clerk", "fraud", "ok")
    member = make_pipeline(make_column_transformer((OneHotEncoder(), ["job"])), RidgeClassifier())
    model = BalancedBaggingClassifier(member, 2).fit(X, y)
    assert model.predict(X).tolist() == y.tolist()


def test_probabilities_are_independent_of_threads_and_batching(imbalanced_data):
    X, y = imbalanced_data
    X = X.copy()
    X[::7, 0] = np.nan
    sequential_model = BalancedBaggingClassifier(n_jobs=1, random_state=0).fit(X, y)
    threaded_model = BalancedBaggingClassifier(n_jobs=2, random_state=0).fit(X, y)

    # Ten copies of X exceed one prediction batch.
    probabilities = threaded_model.predict_proba(np.tile(X, (10, 1)))
    expected = np.tile(sequential_model.predict_proba(X), (10, 1))
    np.testing.assert_array_equal(probabilities, expected)


def test_forest_has_chance_out_of_bag_auc_on_noise():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = np.arange(600) % 4 == 0
    forest = BalancedRandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    assert roc_auc_score(y, forest.predict_proba(X)[:, 1]) > 0.9
    assert roc_auc_score(y, forest.oob_decision_function_[:, 1]) == pytest.approx(0.5, abs=0.1)


def test_forest_passes_parameters_to_its_trees(imbalanced_data):
    forest = BalancedRandomForestClassifier(3, max_depth=2, random_state=0).fit(*imbalanced_data)
    assert [tree.get_depth() for tree in forest.estimators_] == [2, 2, 2]
    assert forest.feature_importances_.sum() == pytest.approx(1)


def test_forest_computes_balanced_class_weights_from_all_rows_or_from_each_bag():
    X = np.zeros((100, 1))
    y = np.repeat([0, 1], [90, 10])

    def predict_positive_probability(forest_class, class_weight):
        forest = forest_class(n_estimators=3, class_weight=class_weight).fit(X, y)
        return forest.predict_proba(X)[0, 1]

    imblearn_class = imblearn_ensembles.BalancedRandomForestClassifier
    for forest_class in (BalancedRandomForestClassifier, imblearn_class):
        assert predict_positive_probability(forest_class, "balanced") == pytest.approx(0.9)
    assert predict_positive_probability(BalancedRandomForestClassifier, "balanced_subsample") == 0.5


def test_rusboost_has_higher_balanced_accuracy_than_adaboost(imbalanced_data):
    X, y = imbalanced_data

    def compute_holdout_score(model_class):
        model = model_class(random_state=0).fit(X[::2], y[::2])
        return balanced_accuracy_score(y[1::2], model.predict(X[1::2]))

    rusboost_score = compute_holdout_score(RUSBoostClassifier)
    adaboost_score = compute_holdout_score(AdaBoostClassifier)
    assert rusboost_score > adaboost_score + 0.03


def test_rusboost_first_round_matches_the_analytic_loss_and_weight():
    """The stump gives the wrong class 1/4 in six rows and 3/4 in two: a pseudo-loss of 3/8."""
    X = np.array([[0]] * 4 + [[1]] * 4)
    y = np.array([0, 0, 0, 1, 1, 1, 1, 0])
    model = RUSBoostClassifier(n_estimators=1).fit(X, y)
    assert model.estimator_errors_ == pytest.approx([3 / 8])
    assert model.estimator_weights_ == pytest.approx([np.log(5 / 3)])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BalancedBaggingClassifier(n_estimators=0), "n_estimators=0"),
        (RUSBoostClassifier(learning_rate=0), "learning_rate=0"),
        (RUSBoostClassifier(KNeighborsClassifier()), "sample_weight"),
    ],
)
def test_invalid_parameter_raises_input_error(imbalanced_data, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*imbalanced_data)


@pytest.mark.parametrize("ensemble_class", ENSEMBLE_CLASSES)
def test_single_class_raises_input_error(ensemble_class):
    with pytest.raises(InputError, match="only one class"):
        ensemble_class().fit(np.eye(3), [1, 1, 1])


@pytest.mark.parametrize("ensemble_class", ENSEMBLE_CLASSES)
def test_log_proba_and_decision_function_agree_with_predict_proba(ensemble_class, imbalanced_data):
    X, y = imbalanced_data
    model = ensemble_class(n_estimators=3, random_state=0).fit(X, y)
    probabilities = model.predict_proba(X)
    assert np.exp(model.predict_log_proba(X)) == pytest.approx(probabilities)

    log_odds = model.decision_function(X)
    assert 1 / (1 + np.exp(-log_odds)) == pytest.approx(probabilities[:, 1])
