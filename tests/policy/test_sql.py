"""An exported query decides as `predict` does, and a scorecard can be applied by hand."""

import re
import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

import costkit
from costkit import InputError
from costkit.decision.rules import Constant, MostProbable, Threshold

from samples import (
    evaluate_table,
    make_mixed_type_table,
    make_payments,
    make_three_class_problem,
    replace_rule,
)
from snippets import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:Levels that the policy does not know")

FORMAT_4_DIRECTORY = ROOT / "tests/released/format-4"

# Names that are valid in SQL only if they are quoted and escaped.
NUMERIC_COLUMN = 'a "x"; --'
CATEGORY_COLUMN = "select"
TABLE_NAME = "my 'rows'"
POSITIVE_LABEL = "it's bad"

THREE_ACTION_COSTS = {
    POSITIVE_LABEL: {"go": "amount", "look": 3, "stop": 0},
    "ok": {"go": 0, "look": 3, "stop": 10},
}


def make_edge_case_table(row_count, seed):
    """Return payments with names that need quoting, non-ASCII levels and missing values."""
    frame, _ = make_payments(row_count, seed, intercept=-2.5)
    rng = np.random.default_rng(seed)
    frame = frame.assign(
        a=frame["a"].mask(rng.random(row_count) < 0.1),
        b=frame["b"].mask(rng.random(row_count) < 0.05, -999),
        channel=frame["channel"].map({"web": "Straße's", "shop": "É-SHOP", "phone": None}),
        new=(frame["label"] == "fraud") ^ (rng.random(row_count) < 0.3),
        label=frame["label"].replace("fraud", POSITIVE_LABEL),
    )
    return frame.rename(columns={"a": NUMERIC_COLUMN, "channel": CATEGORY_COLUMN})


def execute_query(database, query, frame):
    """Run `query` in an in-memory database in which `frame` is the table `TABLE_NAME`."""
    if database == "duckdb":
        with duckdb.connect() as connection:
            return connection.register(TABLE_NAME, frame).execute(query).df()
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql(TABLE_NAME, connection, index=False)
        return pd.read_sql(query, connection)


def assert_query_matches_predict(policy, frame):
    actual = execute_query("sqlite", costkit.export(policy, table=TABLE_NAME), frame)
    expected = policy.predict(frame)
    assert actual["decision"].tolist() == expected["decision"].tolist()
    np.testing.assert_allclose(actual["probability"], expected["probability"], rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"models": "points"},
        {"models": "points", "costs": THREE_ACTION_COSTS, "capacity": "look=5%"},
        {"models": "logistic", "cost_fp": 2, "cost_fn": "0.5*amount+1", "capacity": "10%"},
        {"models": "logistic", "treatments": "bagging", "prevalence": 0.05},
        {"models": "blend"},
    ],
    ids=lambda options: " ".join([options["models"], *list(options)[1:]]),
)
def test_query_matches_predict_on_edge_cases_in_each_database(options):
    policy = evaluate_table(make_edge_case_table(700, seed=0), missing=-999, **options).policy
    frame = make_edge_case_table(1500, seed=1)
    frame.loc[:20, CATEGORY_COLUMN] = "unseen"
    frame.loc[21:30, NUMERIC_COLUMN] = 1e9

    for database, ratio in (("sqlite", None), ("duckdb", 7)):
        query = costkit.export(policy, table=TABLE_NAME, dialect=database, ratio=ratio)
        actual = execute_query(database, query, frame)
        expected = policy.predict(frame, ratio)
        assert list(actual.columns[-len(frame.columns) :]) == list(frame.columns)
        assert actual["decision"].tolist() == expected["decision"].tolist()
        assert actual["decision"].nunique() > 1
        np.testing.assert_allclose(actual["probability"], expected["probability"], rtol=1e-5)


@pytest.mark.parametrize("prevalence", [None, 0.02])
@pytest.mark.parametrize(
    "rule",
    [Constant(1), Threshold(0.03), Threshold(1e300), Threshold(-1e300), MostProbable((0, 1))],
)
def test_query_matches_predict_under_every_rule(rule, prevalence):
    train, _ = make_payments(1000)
    test, _ = make_payments(1000, seed=1)
    policy = evaluate_table(train, models="logistic", prevalence=prevalence).policy
    assert_query_matches_predict(replace_rule(policy, rule), test)


def test_query_matches_predict_for_forest():
    directory = FORMAT_4_DIRECTORY / "forest"
    policy = costkit.Policy.load(directory)
    assert_query_matches_predict(policy, pd.read_csv(directory / "rows.csv"))


@pytest.mark.parametrize("operation", ["difference", "product", "ratio"])
def test_query_matches_predict_for_derived_column(operation):
    rng = np.random.default_rng(0)
    x = rng.lognormal(5, 1.5, 3000).round(2)
    signal = rng.normal(0, 0.2, len(x))
    y_by_operation = {
        "difference": x + signal,
        "product": 1e4 * np.exp(signal) / x,
        "ratio": x * np.exp(signal),
    }
    frame = pd.DataFrame({"x": x, "y": y_by_operation[operation].round(3)})
    frame["label"] = np.where(signal + rng.normal(0, 0.05, len(x)) > 0.25, "fraud", "ok")

    policy = evaluate_table(frame[:2500], models="logistic").policy
    derived_tags = [source.__struct_config__.tag for source, _ in policy.encoder.columns[2:]]
    assert operation in derived_tags

    test = frame[2500:].reset_index(drop=True)
    test.loc[0, "x"] = 0
    test.loc[1, "y"] = 0
    test.loc[2, "x"] = np.nan
    assert_query_matches_predict(policy, test)


def test_query_reads_yes_and_no_in_column_trained_on_ones_and_zeros():
    train, _ = make_payments(1500)
    train["is_web"] = (train.pop("channel") == "web").astype(int)
    policy = evaluate_table(train, models="logistic").policy
    test = train[:300].assign(is_web=train["is_web"].map({1: "yes", 0: "no"}))
    with warnings.catch_warnings(action="ignore", category=costkit.CostkitWarning):
        assert_query_matches_predict(policy, test)


@pytest.mark.parametrize(
    ("directory_name", "message"),
    [
        ("user-model", "your own model.*`models='points'`"),
        ("three-classes", "more than two labels.*with predict"),
        ("scores", "threshold to the score"),
    ],
)
def test_export_error_suggests_applicable_fix(directory_name, message):
    with pytest.raises(InputError, match=message):
        costkit.export(FORMAT_4_DIRECTORY / directory_name, table=TABLE_NAME)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (make_mixed_type_table()[["note", "label"]], {}, "the hashed words of 'note'"),
        (
            make_three_class_problem(300)[0],
            {"costs": make_three_class_problem()[1]},
            "more than two labels",
        ),
    ],
)
def test_export_error_names_unsupported_part(frame, options, cause):
    policy = evaluate_table(frame, models="logistic", **options).policy
    with pytest.raises(InputError, match=cause):
        costkit.export(policy, table="t")


@pytest.fixture(scope="module")
def scorecard_result():
    frame, _ = make_payments(3000)
    return evaluate_table(frame, models="points", ratios=10)


def parse_upper_edge(condition):
    """Return the upper edge in a condition such as "above 1, up to 2", or None if it has none."""
    match = re.search(r"to (.+)", condition)
    return float(match[1]) if match else None


def satisfies_condition(value, condition):
    """Return whether `value` satisfies `condition`, given that it failed all earlier conditions."""
    if isinstance(value, str):
        return value in condition or "other" in condition
    if np.isnan(value):
        return condition == "missing"
    upper_edge = parse_upper_edge(condition)
    return upper_edge is None or value <= upper_edge


def look_up_points(value, column_rows):
    for row in column_rows:
        if satisfies_condition(value, row.condition):
            return row.points
    return 0


def test_scorecard_rows_reproduce_points_and_decisions_at_bin_edges(scorecard_result):
    scorecard = scorecard_result.evaluation.scorecard
    upper_edges = [parse_upper_edge(row.condition) for row in scorecard if row.column == "a"]
    edges = [edge for edge in upper_edges if edge is not None]
    frame, _ = make_payments(600, seed=1)
    frame["a"] = np.resize([*edges, *np.add(edges, 1e-4), np.nan], len(frame))

    expected_points = np.zeros(len(frame), int)
    for name in frame.columns:
        column_rows = [row for row in scorecard if row.column == name]
        expected_points += [look_up_points(value, column_rows) for value in frame[name]]

    query = costkit.export(scorecard_result.policy, table=TABLE_NAME)
    assert execute_query("sqlite", query, frame)["points"].tolist() == expected_points.tolist()

    is_flagged = scorecard_result.policy.predict(frame)["decision"] == "fraud"
    threshold = scorecard_result.at().score_threshold.value
    assert is_flagged.tolist() == (expected_points >= threshold).tolist()


@pytest.mark.parametrize("database", ["sqlite", "duckdb"])
def test_query_ignores_stale_output_columns_and_trailing_whitespace(scorecard_result, database):
    policy = scorecard_result.policy
    frame, _ = make_payments(300, seed=1)
    stale_frame = frame.assign(probability=1.0, points=999, channel=frame["channel"] + "\t")

    actual = execute_query(database, costkit.export(policy, table=TABLE_NAME), stale_frame)

    assert actual["decision"].tolist() == policy.predict(frame)["decision"].tolist()


def test_scorecard_is_short_and_summary_reports_its_extra_cost(scorecard_result):
    assert len(scorecard_result.evaluation.scorecard) < 30
    assert abs(scorecard_result.evaluation.scenarios[0].constraint_cost.value) < 0.15
    assert "With a scorecard it costs" in scorecard_result.summary()


def test_scorecard_selects_informative_missingness_among_many_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 90))).add_prefix("x").assign(label="ok")
    frame.loc[:59, "label"] = "fraud"
    frame.loc[30:69, "x80"] = np.nan
    # Equal class means leave missingness as the column's only signal.
    frame["x80"] -= frame.groupby("label")["x80"].transform("mean")

    scorecard = evaluate_table(frame, models="points", ratios=5).evaluation.scorecard

    assert scorecard[0].column == "x80"


def test_export_command_prints_query_and_rejects_unknown_dialect(scorecard_result, costkit_command):
    scorecard_result.policy.save("policy.json")

    process = costkit_command("export policy.json --to sql --table risk.rows --dialect postgres")
    assert process.stdout == costkit.export(scorecard_result.policy, table="risk.rows")
    assert 'FROM "risk"."rows"' in process.stdout

    process = costkit_command("export policy.json --table t --dialect sqlte", 2)
    assert "'sqlite'" in process.stderr
