"""Invalid prediction requests, and edge cases of valid ones."""

import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import costkit
from costkit import InputError
from costkit.decision.rules import Constant, LeastExpectedCost, Threshold
from costkit.policy.schedule import Choice, Schedule
from costkit.policy.user_estimators import FittedEstimator

from samples import evaluate_table, make_payments, replace_rule
from snippets import ROOT

NEW_ROWS = make_payments(40, seed=1)[0]


@pytest.fixture(scope="module")
def policy():
    return evaluate_table(make_payments()[0], models="logistic").policy


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        ("rows.csv", {}, "For a file, use costkit.predict"),
        (NEW_ROWS, {"time": "day"}, "`time` is for a `capacity` per period"),
        (NEW_ROWS, {"capacity": "3/day"}, "needs a column of dates"),
        (NEW_ROWS, {"capacity": "3/day", "time": "amount"}, "needs a column of dates"),
        (
            NEW_ROWS.assign(day=[None, *["2025-01-01"] * 39]),
            {"capacity": "3/day", "time": "day"},
            "'day' is missing in some rows",
        ),
        (NEW_ROWS, {"prevalence": 1.5}, "between 0 and 1"),
    ],
)
def test_predict_rejects_invalid_request(policy, frame, options, message):
    with pytest.raises(InputError, match=message):
        policy.predict(frame, **options)


def test_reasons_are_rejected_for_trees_saved_without_statistics():
    directory = ROOT / "tests/released/format-1/bagging"
    policy = costkit.Policy.load(directory)
    with pytest.raises(InputError, match="statistics that `reasons` needs"):
        policy.predict(pd.read_csv(directory / "rows.csv"), reasons=1)


def test_reasons_of_constant_rule_follow_the_risk(policy):
    frame = NEW_ROWS[:2].assign(a=[3.0, -3.0], b=0.0)
    reasons = replace_rule(policy, Constant(0)).predict(frame, reasons=1)["reason_1"]
    assert reasons.tolist() == ["a = 3 raises the risk", "a = -3 lowers the risk"]


def test_schedule_keeps_measured_ratio_between_different_strategies():
    low = Choice(10, "m/none/expected-cost", "m/none", LeastExpectedCost())
    high = Choice(20, "m/none/cost-tuned", "m/none", Threshold(0.04))
    schedule = Schedule([low, high], [], is_constrained=False)
    assert schedule.select_choice(12) == low
    assert schedule.select_choice(18) == high


def test_user_estimator_scores_empty_frame_and_names_missing_column():
    table, _ = make_payments()
    transformer = make_column_transformer(("passthrough", ["a", "b"]))
    estimator = make_pipeline(transformer, LogisticRegression())
    estimator.fit(table[["a", "b"]], table["label"])
    fitted_estimator = FittedEstimator(estimator, ["a", "b"], ["fraud"], types=None)
    assert fitted_estimator(NEW_ROWS[:0]).shape == (1, 0)
    with pytest.raises(InputError, match="lacks 'b'"):
        fitted_estimator(NEW_ROWS.drop(columns="b"))
