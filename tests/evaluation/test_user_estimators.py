"""A user estimator is evaluated on the same folds as the built-in models, and is never saved."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import costkit
from costkit import CostkitWarning, InputError

from samples import evaluate_table, make_noise_table, make_payments, make_three_class_problem


class LeakageDetector(ClassifierMixin, BaseEstimator):
    """Fails if it receives an excluded column, or predicts a value of `x0` seen in `fit`."""

    def fit(self, X, y):
        assert list(X) == ["x0", "constant"]
        self.classes_ = np.unique(y)
        self.training_values_ = set(X["x0"])
        return self

    def predict(self, X):
        assert self.training_values_.isdisjoint(X["x0"])
        return self.classes_[np.zeros(len(X), int)]


class UndefinedOnBalancedClasses(LogisticRegression):
    """Predicts NaN if it was fitted on equally many rows of both classes."""

    def fit(self, X, y):
        self.is_balanced_ = np.mean(y == "fraud") == 0.5
        return super().fit(X, y)

    def predict_proba(self, X):
        return super().predict_proba(X) * (np.nan if self.is_balanced_ else 1)


def make_interaction_table(row_count=1200, seed=0):
    """Return a table labelled by `a * b * c`, which the built-in logistic model cannot fit."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    interaction = table["a"] * table["b"] * table["c"]
    is_fraud = interaction + rng.normal(0, 0.2, row_count) > 0.8
    table["label"] = np.where(is_fraud, "fraud", "ok")
    return table.set_axis([f"row {index}" for index in range(row_count)])


def build_cubic_pipeline(classifier):
    return make_pipeline(PolynomialFeatures(3), classifier)


def compare_with_logistic(table, estimator, ratios=10, **options):
    """Evaluate `estimator`, under the name "mine", and the built-in logistic model."""
    return evaluate_table(table, models=["logistic", {"mine": estimator}], ratios=ratios, **options)


def get_user_candidates(result):
    return [candidate for candidate in result.evaluation.candidates if candidate.model == "mine"]


@pytest.fixture(scope="module")
def cubic_result():
    """A result in which the user estimator is recommended."""
    estimator = build_cubic_pipeline(LogisticRegression(max_iter=500))
    return compare_with_logistic(make_interaction_table(), estimator)


def test_cheaper_user_estimator_is_recommended_with_its_cost_difference(cubic_result):
    assert cubic_result.at().strategy == "mine/none/expected-cost"
    assert "“mine” is cheaper than costkit’s logistic" in cubic_result.summary()
    assert sum(cubic_result.evaluation.feature_importances.values()) == pytest.approx(1)

    (comparison,) = cubic_result.evaluation.scenarios[0].own_models
    costs = cubic_result.table(10).set_index("strategy")["cost_per_row"]
    user_cost = costs[comparison.strategy]
    built_in_cost = costs[comparison.baseline]
    assert comparison.verdict == "cheaper"
    assert comparison.saved_per_row.value == pytest.approx(built_in_cost - user_cost)
    assert comparison.savings.value == pytest.approx(1 - user_cost / built_in_cost)


def test_policy_in_memory_achieves_the_reported_savings_on_new_rows(cubic_result):
    test_table = make_interaction_table(3000, seed=1)
    is_flagged = cubic_result.policy.predict(test_table)["decision"] == "fraud"
    is_fraud = test_table["label"] == "fraud"
    actual_savings = costkit.CostMatrix(fp=1, fn=10).savings(is_fraud, is_flagged)

    reported_savings = cubic_result.at().savings
    assert reported_savings.low - 0.05 < actual_savings < reported_savings.high + 0.05


def test_saved_policy_decides_from_a_column_of_the_estimators_scores(cubic_result, tmp_path):
    with pytest.warns(CostkitWarning, match="does not hold your model"):
        loaded = costkit.Result.load(cubic_result.write(tmp_path))
    assert "from the column “mine”" in (tmp_path / "report.md").read_text("utf-8")

    test_table = make_interaction_table(3000, seed=1)
    with pytest.raises(InputError, match=r"lacks the column 'mine'.*predict_proba"):
        loaded.policy.predict(test_table)

    policy = cubic_result.policy
    expected = policy.predict(test_table)
    probabilities = policy.estimators["mine/none"].predict_proba(test_table[["a", "b", "c"]])
    fraud_probabilities = pd.DataFrame({"mine": probabilities[:, 0]}, test_table.index)
    for scores in (fraud_probabilities, policy.own_scores(test_table)):
        pd.testing.assert_frame_equal(loaded.policy.predict(scores), expected)


def test_user_estimator_of_higher_cost_leaves_the_policy_unchanged():
    table, _ = make_payments(800)
    result = compare_with_logistic(table, DummyClassifier())
    built_in_result = evaluate_table(table, models="logistic", ratios=10)
    assert result.evaluation.scenarios[0].own_models[0].verdict == "dearer"
    assert result.policy.own_models == {}
    assert result.at().savings == built_in_result.at().savings


def test_user_estimator_receives_no_test_group_and_no_excluded_column():
    customers = make_noise_table(150, 0.2, column_count=2).assign(customer=range(150))
    table = customers.loc[customers.index.repeat(4)]
    table = table.assign(constant=1, id=range(len(table)), copy=table["label"].str.upper())
    result = compare_with_logistic(table, LeakageDetector(), group="customer", drop="x1")
    assert not result.at().uses_model


def test_user_estimator_that_memorises_noise_scores_at_chance_under_every_treatment():
    treatments = ["none", "weights", "bagging", "smote", "tomek"]
    estimator = DecisionTreeClassifier()
    result = compare_with_logistic(
        make_noise_table(600), estimator, treatments=",".join(treatments)
    )
    assert not result.at().uses_model

    candidates = get_user_candidates(result)
    assert [candidate.treatment for candidate in candidates] == treatments
    for candidate in candidates:
        assert candidate.roc_auc < 0.62


@pytest.mark.parametrize("classifier", [LogisticRegression(), KNeighborsClassifier(25)])
def test_treatments_apply_to_a_pipeline_with_or_without_sample_weight_support(classifier):
    table, _ = make_payments(700)
    encoder = make_column_transformer((OneHotEncoder(), ["channel"]), ("passthrough", ["a", "b"]))
    pipeline = make_pipeline(encoder, classifier)
    result = compare_with_logistic(table, pipeline, treatments="none,weights,smote")

    # Balancing the classes inflates the raw probabilities, and the calibration corrects them.
    untreated, weighted, oversampled = get_user_candidates(result)
    assert untreated.mean_raw <= 0.18
    assert weighted.mean_raw > 0.18
    assert oversampled.mean_raw > 0.18
    for candidate in (untreated, weighted, oversampled):
        assert candidate.mean_calibrated < 0.13
        assert candidate.roc_auc > 0.7


def test_estimator_without_predict_proba_meets_a_capacity_on_text_input(tmp_path):
    path = tmp_path / "table.csv"
    make_interaction_table().to_csv(path, index=False)
    result = compare_with_logistic(path, build_cubic_pipeline(LinearSVC()), capacity="5%")
    assert result.at().strategy.startswith("mine/")

    text_table = make_interaction_table(3000, seed=1).astype(str)
    is_flagged = result.policy.predict(text_table)["decision"] == "fraud"
    assert is_flagged.mean() == pytest.approx(0.05, abs=0.015)


def test_user_logistic_regression_ties_with_the_built_in_one_on_three_classes():
    table, costs = make_three_class_problem(600)
    result = compare_with_logistic(table, LogisticRegression(), ratios=(), costs=costs)
    assert result.evaluation.scenarios[0].own_models[0].verdict == "tie"


@pytest.mark.parametrize(
    ("models", "expected_message"),
    [
        ({"mine": LogisticRegression()}, "(?s)'mine' failed on the columns.*Pipeline"),
        ({"mine": LogisticRegression}, "not a scikit-learn classifier"),
        ({"blend": DummyClassifier()}, "cannot be called 'blend'"),
    ],
)
def test_unusable_user_estimator_raises_an_error_with_the_cause(models, expected_message):
    table, _ = make_payments(400)
    with pytest.raises(InputError, match=expected_message):
        evaluate_table(table, models=models)


def test_user_estimator_that_fails_under_one_treatment_is_reported_and_the_run_continues():
    table, _ = make_payments(800)
    models = ["logistic", {"mine": UndefinedOnBalancedClasses()}]
    result = evaluate_table(
        table[["a", "b", "label"]], models=models, treatments="none,undersample"
    )
    (note,) = result.evaluation.treatment_notes["mine/undersample"]
    assert "missing or infinite" in note
    assert "mine/none/expected-cost" in result.table(10)["strategy"].tolist()
