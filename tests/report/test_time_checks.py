"""The checks that ask about the time column and the label delay."""

import re

import pandas as pd
import pytest
from msgspec.structs import replace

import costkit
from costkit.report.checks import run_checks
from costkit.results.evaluation import Dependence

from samples import evaluate_table, get_check, make_payments

FRAME = make_payments(900)[0]
DAYS = pd.Timestamp("2025-01-01") + pd.to_timedelta(FRAME.index // 3, "D")
DATED_FRAME = FRAME.assign(day=DAYS)


@pytest.mark.parametrize(
    ("frame", "options", "expected_column"),
    [
        pytest.param(DATED_FRAME, {"time": "day"}, "day", id="given"),
        pytest.param(DATED_FRAME, {}, "day", id="date feature"),
        pytest.param(FRAME, {}, "DATE", id="placeholder"),
    ],
)
def test_label_delay_check_suggests_time_column_and_delay(frame, options, expected_column):
    check = get_check(evaluate_table(frame, models="logistic", **options), "label-delay")
    assert check.status == "ask"
    assert check.command == f"--time {expected_column} --label-delay 30d"


def test_label_delay_check_passes_and_names_given_delay():
    result = evaluate_table(DATED_FRAME, models="logistic", time="day", label_delay="2w")
    check = get_check(result, "label-delay")
    assert (check.status, check.command) == ("pass", "")
    assert "2w" in check.message


def test_checks_suggest_detected_time_column_before_other_dates():
    evaluation = evaluate_table(DATED_FRAME, models="logistic").evaluation
    evaluation = replace(evaluation, dependences=[Dependence("time", "booked", 0.5, 0.2)])
    suggestions = {(check.name, check.command) for check in run_checks(evaluation)}
    assert ("time", "--time booked") in suggestions
    assert ("label-delay", "--time booked --label-delay 30d") in suggestions


@pytest.mark.parametrize("language", ["en", "fa"])
def test_general_checklist_suggests_time_column_and_delay(language):
    assert "--time DATE --label-delay 30d" in costkit.checklist(lang=language)


def test_label_delay_check_suggests_bare_number_for_numeric_time_column():
    result = evaluate_table(FRAME.assign(step=1000 * FRAME.index), models="logistic", time="step")
    check = get_check(result, "label-delay")
    assert re.fullmatch(r"--time step --label-delay \d0000", check.command)
    assert "days" not in check.fix


@pytest.mark.parametrize(
    ("frame", "options", "is_tested"),
    [
        pytest.param(DATED_FRAME, {}, True, id="stable"),
        pytest.param(DATED_FRAME, {"keep": "day"}, False, id="kept date"),
        pytest.param(FRAME, {}, False, id="undated"),
    ],
)
def test_time_check_reports_no_drift_only_for_tested_date(frame, options, is_tested):
    check = get_check(evaluate_table(frame, models="logistic", **options), "time")
    assert ("No drift" in check.message) == is_tested
