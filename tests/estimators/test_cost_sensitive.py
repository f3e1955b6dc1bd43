"""`CostSensitiveClassifier` and `cost_scorer`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from costkit import (
    BalancedBaggingClassifier,
    CostMatrix,
    CostSensitiveClassifier,
    InputError,
    cost_scorer,
    roc_auc,
)
from costkit.sampling import SMOTE

from samples import make_gaussians

COSTS = CostMatrix(fp=1, fn=10)


class ScaledMarginClassifier(LinearSVC):
    """A classifier whose margin is the first feature times `intercept_scaling`."""

    def decision_function(self, X):
        return X[:, 0] * self.intercept_scaling


@pytest.fixture
def transactions():
    """A DataFrame with two features and an independent amount, and labels "fraud" and "ok"."""
    X, y = make_gaussians(950, 50, 1.5)
    amounts = np.random.default_rng(0).permutation(np.geomspace(1, 500, 1000))
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(amount=amounts)
    return frame, np.where(y, "fraud", "ok")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_classifier_passes_scikit_learn_estimator_checks():
    check_estimator(CostSensitiveClassifier(LogisticRegression(tol=1e-10)), on_skip=None)


@pytest.mark.parametrize(
    "parameters",
    [
        {"sampler": SMOTE(random_state=0)},
        {"estimator": LogisticRegression(class_weight="balanced")},
        {"estimator": BalancedBaggingClassifier(LogisticRegression(), random_state=0)},
        {"estimator": LinearSVC(), "calibration": "isotonic"},
    ],
)
def test_predict_proba_matches_prevalence_despite_rebalancing(parameters):
    X, y = make_gaussians(1900, 100, 0)
    probabilities = CostSensitiveClassifier(**parameters).fit(X, y).predict_proba(X)[:, 1]
    assert probabilities.mean() == pytest.approx(0.05, abs=0.005)


def test_predict_does_not_apply_costs_on_top_of_class_weights():
    X_train, y_train = make_gaussians(1900, 100, 1)
    X_test, y_test = make_gaussians(19_000, 1000, 1, seed=1)

    model = CostSensitiveClassifier(LogisticRegression(class_weight="balanced"), costs=COSTS)
    actual_cost = COSTS.total(y_test, model.fit(X_train, y_train).predict(X_test))

    reference = LogisticRegression().fit(X_train, y_train)
    expected_cost = COSTS.total(y_test, reference.predict_proba(X_test)[:, 1] > 1 / 11)
    assert actual_cost == pytest.approx(expected_cost, rel=0.03)


def test_minority_label_is_positive_even_when_it_sorts_first():
    X, y = make_gaussians(1900, 100, 1)
    frame = pd.DataFrame(X)
    string_model = CostSensitiveClassifier(costs=COSTS).fit(frame, np.where(y, "fraud", "ok"))
    integer_model = CostSensitiveClassifier(costs=COSTS).fit(X, y)
    assert ((string_model.predict(frame) == "fraud") == integer_model.predict(X)).all()


def test_predict_accepts_per_row_costs():
    X, y = make_gaussians(950, 50, 1)
    model = CostSensitiveClassifier().fit(X, y)
    assert model.predict(X[[0, 0]], CostMatrix(fp=1, fn=[1, 1e9])).tolist() == [0, 1]


def test_three_actions_work_in_decide_and_raise_in_predict():
    X, y = make_gaussians(950, 50, 1)
    model = CostSensitiveClassifier().fit(X, y)
    costs_with_review = CostMatrix([[0, 2, 10], [100, 5, 0]])

    assert 1 in model.decide(X, costs_with_review)
    with pytest.raises(InputError, match="decide"):
        model.predict(X, costs_with_review)


def test_predict_evaluates_cost_formulas_on_the_rows_of_x():
    X, y = make_gaussians(950, 50, 1)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(amount=np.geomspace(1, 500, 1000))
    model = CostSensitiveClassifier(costs=CostMatrix(fp=2, fn="amount")).fit(frame, y)

    probabilities = model.predict_proba(frame)[:, 1]
    expected = probabilities * frame["amount"] > 2 * (1 - probabilities)
    reversed_predictions = model.predict(frame[::-1])
    assert (reversed_predictions[::-1] == expected).all()


def test_predict_matches_named_costs_by_label_regardless_of_order():
    X, y = make_gaussians(950, 50, 1)
    model = CostSensitiveClassifier(costs=COSTS).fit(X, np.where(y, "fraud", "ok"))
    reordered_costs = CostMatrix({"fraud": {"ok": 10, "fraud": 0}, "ok": {"fraud": 1, "ok": 0}})
    assert (model.predict(X, reordered_costs) == model.predict(X)).all()


@pytest.mark.parametrize("calibration", ["platt", "bayesian-platt", "isotonic"])
def test_calibration_is_fitted_on_held_out_rows_only(calibration):
    # An unpruned tree memorises its training rows, but is uninformative on held-out noise.
    X, y = make_gaussians(1900, 100, 0)
    model = CostSensitiveClassifier(DecisionTreeClassifier(random_state=0), calibration=calibration)
    assert model.fit(X, y).predict_proba(X)[:, 1].max() < 0.15


@pytest.mark.parametrize(
    ("formula", "use_array", "expected_message"),
    [
        ("amont", False, "Did you mean"),
        ("-amount", False, "may not cost less"),
        ("amount", True, "DataFrame"),
    ],
)
def test_fit_raises_for_an_invalid_cost_formula(formula, use_array, expected_message):
    frame = pd.DataFrame({"amount": np.arange(1.0, 21)})
    X = frame.to_numpy() if use_array else frame
    model = CostSensitiveClassifier(costs=CostMatrix(fp=1, fn=formula))
    with pytest.raises(InputError, match=expected_message):
        model.fit(X, np.arange(20) % 2)


def test_grid_search_without_scoring_selects_the_highest_savings():
    X, y = make_gaussians(2900, 100, 1)
    model = CostSensitiveClassifier(
        LogisticRegression(), costs=CostMatrix(fp=1, fn=20), calibration="none"
    )
    search = GridSearchCV(model, {"estimator__C": [1e-6, 1]}).fit(X, y)
    assert search.best_params_ == {"estimator__C": 1}


@pytest.mark.parametrize(
    "costs",
    [
        CostMatrix(fp=2, fn="amount"),
        CostMatrix({"fraud": {"fraud": 0, "ok": "amount"}, "ok": {"ok": 0, "fraud": 2}}),
        CostMatrix({"fraud": {"stop": 0, "go": "amount"}, "ok": {"go": 0, "stop": 2}}),
    ],
)
def test_cross_val_score_uses_the_costs_of_the_test_rows(costs, transactions):
    X, y = transactions
    splitter = ShuffleSplit(1, test_size=0.5, random_state=0)
    ((train_indices, test_indices),) = splitter.split(X)
    model = CostSensitiveClassifier(costs=costs).fit(X.iloc[train_indices], y[train_indices])

    fraud_probabilities = model.predict_proba(X.iloc[test_indices])[:, 0]
    amounts = X["amount"].to_numpy()[test_indices]
    is_fraud = y[test_indices] == "fraud"
    is_flagged = fraud_probabilities * amounts > 2 * (1 - fraud_probabilities)
    total_cost = amounts[is_fraud & ~is_flagged].sum() + 2 * np.sum(is_flagged & ~is_fraud)
    baseline_cost = min(amounts[is_fraud].sum(), 2 * np.sum(~is_fraud))
    expected_savings = 1 - total_cost / baseline_cost

    for scoring in (None, cost_scorer(costs)):
        scores = cross_val_score(model, X, y, cv=splitter, scoring=scoring)
        assert scores == pytest.approx([expected_savings])


def test_cost_scorer_returns_the_savings_of_any_classifier():
    X = np.arange(5)[:, None]
    y = np.array(["a", "a", "a", "b", "b"])
    # The model makes one false positive (row 2) and one false negative (row 3).
    model = KNeighborsClassifier(1).fit(X, ["a", "a", "b", "a", "b"])

    assert cost_scorer(COSTS)(model, X, y) == pytest.approx(1 - 11 / 3)
    assert cost_scorer(COSTS, pos_label="a")(model, X, y) == pytest.approx(1 - 11 / 2)
    assert cost_scorer(COSTS)(model, X, y, [1, 1, 1, 0, 1]) == pytest.approx(1 - 1 / 3)


def test_fit_and_cost_scorer_raise_for_per_row_cost_arrays(transactions):
    X, y = transactions
    array_costs = CostMatrix(fp=2, fn=X["amount"].to_numpy())
    with pytest.raises(InputError, match="column of X"):
        CostSensitiveClassifier(costs=array_costs).fit(X, y)
    with pytest.raises(InputError, match="column of X"):
        cost_scorer(array_costs)


def test_predict_aligns_a_series_of_costs_by_index(transactions):
    X, y = transactions
    model = CostSensitiveClassifier().fit(X, y)
    subset = X.sample(300, random_state=0)

    expected = model.predict(subset, CostMatrix(fp=2, fn="amount"))
    assert (model.predict(subset, CostMatrix(fp=2, fn=X["amount"])) == expected).all()

    misaligned_amounts = subset["amount"].reset_index(drop=True)
    with pytest.raises(InputError, match="index of the costs"):
        model.predict(subset, CostMatrix(fp=2, fn=misaligned_amounts))


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_fit_with_groups_keeps_duplicated_noise_in_one_fold(cv):
    X, y = make_gaussians(270, 30, 0)
    groups = np.arange(len(y)).repeat(4)
    model = CostSensitiveClassifier(KNeighborsClassifier(1), cv=cv)
    model.fit(X[groups], y[groups], groups=groups)
    assert model.predict_proba(X[groups])[:, 1].max() < 0.3


def test_fit_accepts_any_splitter_or_list_of_masks():
    X, y = make_gaussians(450, 50, 2)
    shuffled_indices = np.random.default_rng(0).permutation(500)
    is_even = np.arange(500) % 2 == 0
    for cv in (TimeSeriesSplit(3), ShuffleSplit(3, random_state=0), [(is_even, ~is_even)]):
        model = CostSensitiveClassifier(costs=COSTS, cv=cv)
        model.fit(X[shuffled_indices], y[shuffled_indices])
        assert model.score(X, y) > 0.6


def test_fit_raises_when_a_training_fold_lacks_a_class():
    X, y = make_gaussians(450, 50, 2)
    with pytest.raises(InputError, match="no rows of one class"):
        CostSensitiveClassifier(cv=TimeSeriesSplit()).fit(X, y)


@pytest.mark.parametrize("calibration", ["platt", "bayesian-platt"])
@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_predict_proba_is_invariant_to_the_scale_of_margins(calibration, scale):
    X, y = make_gaussians(950, 50, 1.5)

    def predict_probabilities(estimator):
        model = CostSensitiveClassifier(estimator, calibration=calibration)
        return model.fit(X, y).predict_proba(X)[:, 1]

    expected = predict_probabilities(ScaledMarginClassifier())
    scaled_estimator = ScaledMarginClassifier(intercept_scaling=scale, fit_intercept=False)
    actual = predict_probabilities(scaled_estimator)

    assert actual == pytest.approx(expected)
    assert roc_auc(y, actual) == roc_auc(y, X[:, 0])
