"""`decide_one` returns the same result as `predict`."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costkit import CostkitWarning, InputError
from costkit.dataset.splitters import StratifiedSplitter
from costkit.models.forest import fit_forest
from costkit.models.training_set import TrainingSet

from samples import evaluate_table, make_mixed_type_table, make_payments, make_three_class_problem

TRAIN_FRAME = make_mixed_type_table(700, 0).drop(columns="risk")
TEST_FRAME = make_mixed_type_table(40, 1).drop(columns="risk")
TEST_RECORDS = TEST_FRAME.to_dict("records")

NUMERIC_VALUES = st.one_of(
    st.floats(),
    st.integers(-9, 10**6),
    st.sampled_from([None, "", "12", "1.5", "1,5", "n/a", "x", True]),
)
DATE_VALUES = st.one_of(
    st.sampled_from(
        ["2024-03-01", "2024-03-01T23:00-05:00", "1 Mar 2024", "2024-13-01", None, pd.NaT]
    ),
    st.dates(date(1950, 1, 1), date(2100, 1, 1)),
    st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1)),
)
VALUES_BY_COLUMN = {
    "a": NUMERIC_VALUES,
    "amount": NUMERIC_VALUES,
    "channel": st.sampled_from(["web", " WEB", "kiosk", "?", None, np.nan, 3, pd.NA]),
    "shop": st.sampled_from(["s3", "S45 ", "", None, 1.0]),
    "note": st.sampled_from(["Urgent w3", "null", " ", None, "a\r\nb", 7]),
    "day": DATE_VALUES,
}


@pytest.fixture(scope="module")
def policy():
    return evaluate_table(TRAIN_FRAME, models="blend", cost_fp=5, cost_fn="amount").policy


def capture_outcome(decide):
    """Return the decision and the probability from `decide()`, or its error message."""
    with warnings.catch_warnings(action="ignore", category=CostkitWarning):
        try:
            prediction = decide()
        except InputError as error:
            return str(error)
    return prediction["decision"], round(prediction["probability"], 12)


@settings(max_examples=150)
@given(st.sampled_from(TEST_RECORDS), st.fixed_dictionaries({}, optional=VALUES_BY_COLUMN))
def test_decide_one_matches_result_or_error_of_predict_for_any_values(policy, record, overrides):
    record = record | overrides
    expected = capture_outcome(lambda: policy.predict(pd.DataFrame([record]), 30).iloc[0])
    actual = capture_outcome(lambda: policy.decide_one(record, 30))
    assert actual == expected


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (
            make_three_class_problem(400)[0],
            {"costs": make_three_class_problem()[1], "models": "logistic"},
        ),
        (make_payments(900)[0].round(0), {"score": "a", "capacity": "4%"}),
        (
            make_payments(900)[0].replace({"fraud": 1, "ok": 0}),
            {"models": "points", "min_recall": 0.5},
        ),
    ],
    ids=["three classes", "tie-breaking", "numeric labels"],
)
def test_decide_one_matches_predict_for_each_policy_type(frame, options):
    policy = evaluate_table(frame, **options).policy
    batch = frame[:100].drop(columns="label")
    actual = pd.DataFrame([policy.decide_one(record) for record in batch.to_dict("records")])
    pd.testing.assert_frame_equal(actual, policy.predict(batch), check_dtype=False)


def test_forest_scores_single_row_as_in_batch():
    row_count = 300
    X = np.random.default_rng(0).normal(size=(row_count, 3)).astype(np.float32)
    y = (X[:, 0] > 1).astype(int)
    X[::7, 0] = np.nan
    ones = np.ones(row_count)
    splitter = StratifiedSplitter.for_independent_rows(row_count)
    training_set = TrainingSet(X, y, ones, ones, np.arange(row_count), splitter, np.zeros(3, int))

    forest = fit_forest(training_set, seed=0, is_bag_member=True)

    assert [forest(row[None])[0] for row in X] == pytest.approx(forest(X))


def test_decide_one_returns_same_reasons_as_predict(policy):
    expected = policy.predict(TEST_FRAME[:1], reasons=2).iloc[0].to_dict()
    assert policy.decide_one(TEST_RECORDS[0], reasons=2) == expected


def test_decide_one_is_thread_safe_across_ratios(policy):
    requests = [(record, ratio) for record in TEST_RECORDS for ratio in (2, 20, 200)]
    with ThreadPoolExecutor(8) as executor:
        concurrent_results = list(
            executor.map(lambda request: policy.decide_one(*request), requests)
        )
    assert concurrent_results == [policy.decide_one(*request) for request in requests]


def test_decide_one_rejects_incomplete_record_and_data_frame(policy):
    incomplete_record = {name: value for name, value in TEST_RECORDS[0].items() if name != "b"}
    with pytest.raises(InputError, match="lacks the column 'b'"):
        policy.decide_one(incomplete_record)
    with pytest.raises(InputError, match="as a dict, not DataFrame"):
        policy.decide_one(TEST_FRAME)


def test_decide_one_imports_no_training_or_report_library(policy, tmp_path):
    policy.save(tmp_path / "policy.json")
    record = TEST_RECORDS[0] | {"day": "2024-01-01", "a": 1}
    program = (
        "import costkit, sys\n"
        f"costkit.Policy.load({str(tmp_path)!r}).decide_one({record})\n"
        "print(*sys.modules)"
    )
    imported_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"matplotlib", "jinja2", "lightgbm", "sklearn"} & set(imported_modules)
