"""The horizon, the ageing backtest and the drift settings in each output of a temporal run."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from msgspec.structs import replace

from costkit.report.ageing import build_ageing_table, describe_ageing, select_backtest
from costkit.report.checks import run_checks
from costkit.report.durations import format_duration
from costkit.report.evidence import describe_dependences, describe_drift_settings
from costkit.report.figures import plot_figure
from costkit.report.formats import escape_markdown
from costkit.report.rendering import render_playbook, render_reports
from costkit.report.terminal import format_summary
from costkit.results.evaluation import Dependence
from costkit.results.record import Estimate
from costkit.results.temporal import Ageing, AgeingPeriod, TemporalSummary

from drifting_tables import make_rotating_relation
from samples import evaluate_table

TEMPORAL = TemporalSummary(
    column="date",
    is_in_days=True,
    horizon=90,
    is_trending=False,
    half_life=None,
    transient_columns=(),
)


@pytest.fixture(scope="module")
def evaluation():
    table = make_rotating_relation(np.random.default_rng(0)).table.drop(columns="p")
    return evaluate_table(table, models="logistic", ratios=[10, 20]).evaluation


def make_ageing(savings, retraining_age, end_ages=(90, 180, 270), margin=0.1):
    retrained_savings = Estimate(0.5, (0.4, 0.6))
    periods = [
        AgeingPeriod(end_age, Estimate(value, (value - margin, value + margin)), retrained_savings)
        for end_age, value in zip(end_ages, savings, strict=True)
    ]
    return Ageing(periods, retraining_age)


def replace_ageing(evaluation, first, second=None, temporal=TEMPORAL):
    scenarios = [
        replace(scenario, ageing=ageing)
        for scenario, ageing in zip(evaluation.scenarios, [first, second], strict=True)
    ]
    return replace(evaluation, scenarios=scenarios, temporal=temporal)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (0.02, "0.48 hours"),
        (1 / 24, "1 hour"),
        (1.5, "36 hours"),
        (9.4, "9 days"),
        (29, "4 weeks"),
        (89.6, "3 months"),
        (448, "15 months"),
        (1100, "3 years"),
    ],
)
def test_format_duration_rounds_to_calendar_unit(days, expected):
    assert format_duration(days, TEMPORAL) == expected


@pytest.mark.parametrize(
    ("duration", "expected"),
    [(1, "1 unit"), (2.4, "2.4 units"), (89.6, "90 units"), (7_741_440, "7,740,000 units")],
)
def test_format_duration_uses_unit_of_numeric_column(duration, expected):
    temporal = replace(TEMPORAL, column="step", is_in_days=False)
    assert format_duration(duration, temporal) == f"{expected} of “step”"


def test_every_output_states_horizon_and_one_retraining_interval(evaluation):
    reports = render_reports(evaluation)
    pages = [reports["report.html"], reports["report.md"], render_playbook(evaluation)]

    for text in [format_summary(evaluation), *pages]:
        assert "first 3 months in use" in text
        assert len(set(re.findall(r"Retrain at least every \d+ months", text))) == 1
        assert "weight halves every" in text
    assert "figures/ageing.svg" in reports


def test_persian_playbook_of_temporal_run_has_no_english_prose(evaluation):
    playbook = render_playbook(evaluation, "fa")
    prose = re.sub(r"(?s)\A---.*?---|```.*?```|`.*?`|<.*?>", "", playbook)
    assert not re.search(r"\b(the|rows|of|to|months|weeks)\b", prose)


def test_recommendation_follows_scenario_that_ages_soonest(evaluation):
    slow = make_ageing([0.5, 0.5, 0.3], retraining_age=180)
    fast = make_ageing([0.5, 0.3, 0.1], retraining_age=90)

    (text,) = describe_ageing(replace_ageing(evaluation, slow, fast))

    assert text.startswith("At 1:20, ")
    assert "50% in the first period and 10% in the last" in text
    assert text.endswith("Retrain at least every 3 months.")


def test_recommendation_without_retraining_age_ends_with_backtest(evaluation):
    ageing = make_ageing([0.6, 0.5, 0.45], retraining_age=None)
    (text,) = describe_ageing(replace_ageing(evaluation, ageing))
    assert "60% in the first period and 45% in the last" in text
    assert text.endswith("retrain it after 9 months at the latest.")


def test_backtest_with_recovered_savings_quotes_minimum(evaluation):
    ageing = make_ageing([0.3, 0.05, 0.4], retraining_age=90)
    (text,) = describe_ageing(replace_ageing(evaluation, ageing))
    assert "fell to 5%" in text


def test_ageing_table_uses_unit_that_separates_short_period(evaluation):
    ageing = make_ageing([0.5, 0.4, 0.3], None, end_ages=(90, 100, 270))
    table = build_ageing_table(select_backtest(replace_ageing(evaluation, ageing)))
    assert [row[0] for row in table[1:]] == ["0 to 13 weeks", "13 to 14 weeks", "14 to 39 weeks"]


def test_ageing_figure_clips_huge_intervals_and_shows_negative_savings(evaluation):
    ageing = make_ageing([0.5, 0.1, -0.4], retraining_age=90, margin=50)
    axes = plot_figure(replace_ageing(evaluation, ageing), "ageing", Figure().add_subplot())
    bottom, top = axes.get_ylim()
    assert -1 < bottom < -0.4
    assert 0.5 < top < 1


def test_column_names_with_markup_are_escaped_in_ageing_section(evaluation):
    name = "<b>x</b> | $a_$"
    temporal = replace(TEMPORAL, column=name, is_in_days=False, transient_columns=[name])
    ageing = make_ageing([0.5, 0.3, 0.1], retraining_age=90)

    reports = render_reports(replace_ageing(evaluation, ageing, temporal=temporal))

    assert "<b>" not in reports["report.html"]
    assert f"| 0 to 90 units of “{escape_markdown(name)}” |" in reports["report.md"]
    assert name in "".join(ElementTree.fromstring(reports["figures/ageing.svg"]).itertext())


def test_drift_settings_have_one_sentence_each(evaluation):
    temporal = replace(TEMPORAL, is_trending=True, half_life=29, transient_columns=["my shop"])

    trend, half_life, transient = describe_drift_settings(replace(evaluation, temporal=temporal))

    assert "only the latest rows" in trend
    assert "every 4 weeks" in half_life
    assert "--keep 'my shop'" in transient
    assert describe_drift_settings(replace(evaluation, temporal=TEMPORAL)) == []


@pytest.mark.parametrize(("savings_on_new", "is_quoted"), [(0.2, True), (0.49, False)])
def test_time_dependence_quotes_savings_only_if_they_differ(evaluation, savings_on_new, is_quoted):
    dependence = Dependence("time", "date", 0.5, savings_on_new)
    (text,) = describe_dependences(replace(evaluation, dependences=[dependence]))
    assert ("50%" in text) == is_quoted


def test_detected_time_column_yields_one_question(evaluation):
    (question,) = (
        check for check in evaluation.checks if (check.name, check.status) == ("time", "ask")
    )
    assert "--keep date" in question.fix
    assert question.command == "--time date"


@pytest.mark.parametrize("time_column", [None, "date"])
def test_results_without_temporal_records_render_without_ageing(evaluation, time_column):
    saved = replace_ageing(evaluation, None, temporal=None)
    saved = replace(saved, setting=replace(saved.setting, time=time_column))
    saved = replace(saved, checks=run_checks(saved))

    text = render_reports(saved)["report.md"] + render_playbook(saved) + format_summary(saved)

    assert "each period stayed in one fold" in text
    assert not re.search("backtest|in use", text)
