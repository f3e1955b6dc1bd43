"""The history features, and the suggestion to use them, in each output of an evaluation."""

import html
import re
import shlex
from pathlib import Path

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from msgspec.structs import replace

import costkit
from costkit.report.checks import run_checks
from costkit.report.commands import format_drop_command, format_step_commands
from costkit.report.durations import format_minimum_duration
from costkit.report.figures import FIGURES, plot_figure
from costkit.report.formats import escape_markdown
from costkit.report.history import describe_delayed_windows
from costkit.report.plot_style import CATEGORICAL_LAYOUT
from costkit.report.rendering import render_notebook_view, render_playbook, render_reports
from costkit.report.tables import build_scorecard_table
from costkit.report.terminal import format_summary
from costkit.results.approval import ScorecardRow

LOG = costkit.make_card_log(40)
PAST_ROW_COUNT = int(0.9 * len(LOG))
PLAIN_COMMAND = "costkit evaluate 'my log.csv' --target outcome"
ENTITY_OPTIONS = "--time time --entity card --entity terminal"
NO_GAIN = {"features": [], "span": None, "savings_without": None, "savings_with": None}


@pytest.fixture(scope="module")
def result():
    return costkit.evaluate(
        LOG[:PAST_ROW_COUNT],
        "outcome",
        time="time",
        label_delay="3d",
        entity=["card", "terminal"],
        models="logistic",
        treatments="none",
        ratios=20,
        jobs=1,
    )


@pytest.fixture(scope="module")
def evaluation(result):
    return replace_history(
        result.evaluation,
        features=[
            "events for this card in the last 30 days",
            "fraud rate for this terminal in the last 7 known days",
        ],
        uses_labels=True,
        span=30.2,
        savings_without=0.11,
        savings_with=0.43,
    )


@pytest.fixture(scope="module")
def plain_evaluation(evaluation):
    """The record of a run without `entity`, `time` and `label_delay`."""
    plain = replace(
        evaluation,
        run=replace(evaluation.run, command=PLAIN_COMMAND),
        setting=replace(evaluation.setting, time=None, label_delay=None),
    )
    return replace_history(plain, is_requested=False, allows_labels=False)


@pytest.fixture(autouse=True)
def stub_figures(monkeypatch):
    """Replace the reports' figures by empty ones, since drawing takes most of their time."""
    svgs = dict.fromkeys(FIGURES, "<svg/>")
    monkeypatch.setattr("costkit.report.rendering.render_figures", lambda evaluation: svgs)


def replace_history(evaluation, **changes):
    changed = replace(evaluation, history=replace(evaluation.history, **changes))
    return replace(changed, checks=run_checks(changed))


def find_check(evaluation, name):
    (check,) = (check for check in evaluation.checks if check.name == name)
    return check


def render_outputs(evaluation):
    """Return the terminal summary, the notebook view, both reports and the playbook."""
    reports = render_reports(evaluation)
    return [
        format_summary(evaluation),
        html.unescape(render_notebook_view(evaluation)),
        html.unescape(reports["report.html"]),
        reports["report.md"],
        render_playbook(evaluation),
    ]


def test_every_output_states_feature_count_savings_and_span(evaluation):
    for text in render_outputs(evaluation):
        assert "uses 2 features of the history of “card” and “terminal”" in text
        assert re.search("a small model.* 11% without history and 43% with it", text)
        assert "every event of the 31 days before it, with the labels" in text
        assert "Earlier labels were not used" not in text
    assert find_check(evaluation, "history").status == "pass"


def test_report_lists_features_and_explains_known_days_once(evaluation):
    report = render_reports(evaluation)["report.md"]
    for name in evaluation.history.features:
        assert f"\n- {name}\n" in report
    assert report.count("“the last 7 known days” ends one label delay (3d) before the row") == 1
    assert "OnlinePolicy" in report


def test_delayed_window_is_explained_only_if_a_feature_has_one(evaluation):
    history = replace(evaluation.history, features=["events for this known card in the last day"])
    assert describe_delayed_windows(history, evaluation) == []


def test_outputs_without_helpful_features_require_no_history(evaluation):
    for text in render_outputs(replace_history(evaluation, **NO_GAIN)):
        assert "needs no history" in text
        assert not re.search("--history|OnlinePolicy", text)


@pytest.mark.parametrize("changes", [{}, NO_GAIN], ids=["used", "no gain"])
def test_outputs_without_label_delay_say_how_to_allow_labels(evaluation, changes):
    for text in render_outputs(replace_history(evaluation, allows_labels=False, **changes)):
        assert re.search(r"Earlier labels were not used.*--label-delay.*\(0 if", text)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (0.001, "1 hour"),
        (0.04166666667, "1 hour"),
        (1.01, "25 hours"),
        (37, "37 days"),
        (37.01, "38 days"),
        (1832.1, "1,833 days"),
    ],
)
def test_format_minimum_duration_rounds_up(days, expected):
    assert format_minimum_duration(days, "time", is_in_days=True) == expected


@pytest.mark.parametrize(("span", "expected"), [(0.0034, "0.0034"), (1_000_001, "1,000,001")])
def test_format_minimum_duration_does_not_round_numeric_time(span, expected):
    assert format_minimum_duration(span, "step", is_in_days=False) == f"{expected} units of “step”"


def test_every_output_suggests_complete_entity_command(plain_evaluation):
    for text in render_outputs(plain_evaluation):
        assert "11% without history and 43% with it" in text
        assert f"{PLAIN_COMMAND} {ENTITY_OPTIONS}" in text
        assert "would let it use earlier labels too" in text
        assert "--history" not in text
    assert find_check(plain_evaluation, "history").command == f"{PLAIN_COMMAND} {ENTITY_OPTIONS}"


@pytest.mark.parametrize(
    ("options", "time_column", "expected_options"),
    [
        ("--time TIME", "TIME", "--time TIME --entity card --entity terminal"),
        ("--keep time --keep card", None, f"--keep card {ENTITY_OPTIONS}"),
    ],
)
def test_entity_command_gives_time_column_one_role(
    plain_evaluation, options, time_column, expected_options
):
    changed = replace(
        plain_evaluation,
        run=replace(plain_evaluation.run, command=f"{PLAIN_COMMAND} {options}"),
        setting=replace(plain_evaluation.setting, time=time_column),
    )
    check = find_check(replace_history(changed), "history")
    assert check.command == f"{PLAIN_COMMAND} {expected_options}"


@pytest.mark.parametrize("allows_labels", [True, False])
@pytest.mark.parametrize(
    "changes",
    [NO_GAIN, {"savings_with": 0.115}, {"savings_without": -0.3, "savings_with": -0.1}],
    ids=["no feature", "small gain", "negative savings"],
)
def test_only_checklist_records_history_without_worthwhile_gain(
    plain_evaluation, changes, allows_labels
):
    changed = replace_history(plain_evaluation, allows_labels=allows_labels, **changes)

    *other_outputs, playbook = render_outputs(changed)

    assert not any("history of" in text for text in other_outputs)
    assert "history of" in playbook
    assert ("Earlier labels are untested" in playbook) != allows_labels
    assert (ENTITY_OPTIONS in playbook) != allows_labels
    assert find_check(changed, "history").status == ("pass" if allows_labels else "ask")


def test_history_check_is_absent_without_entities(evaluation):
    checks = run_checks(replace(evaluation, history=None))
    assert "history" not in {check.name for check in checks}


def test_printed_predict_and_monitor_commands_run_with_history(result, costkit_command):
    result.policy.save("policy.json")
    LOG[:PAST_ROW_COUNT].to_csv("HISTORY.csv", index=False)
    LOG[PAST_ROW_COUNT:].to_csv("NEW.csv", index=False)
    commands = format_step_commands(result.evaluation)

    costkit_command(commands["Deployment"].removeprefix("costkit "))
    monitor_output = costkit_command(commands["Monitoring"].removeprefix("costkit ")).stdout

    assert Path("decisions.csv").exists()
    assert "It flags" in monitor_output


@pytest.mark.parametrize("changes", [{}, NO_GAIN], ids=["used", "no gain"])
def test_playbook_gives_no_advice_that_contradicts_entity(evaluation, changes):
    changed = replace(
        evaluation,
        data=replace(evaluation.data, is_oversampled=True),
        effects={},
        feature_importances={"terminal": 0.6, "amount": 0.4},
    )
    playbook = render_playbook(replace_history(changed, **changes))
    assert not re.search("--group|--prevalence|--(drop|segment) terminal|independent\\.", playbook)
    assert "--drop amount" in playbook


def test_only_input_feature_can_be_dropped_if_history_is_used(evaluation):
    changed = replace(evaluation, data=replace(evaluation.data, features={"amount": "number"}))
    assert format_drop_command(changed, "amount").endswith("--drop amount")
    assert format_drop_command(replace_history(changed, **NO_GAIN), "amount") == ""


def test_column_names_with_markup_stay_text(evaluation, plain_evaluation):
    name = "<b>it's</b> | $(x) *y*"
    feature = f"events for this {name} in the last day"
    used = render_reports(replace_history(evaluation, entities=[name], features=[feature]))
    suggested = replace_history(plain_evaluation, entities=[name])

    assert "<b>" not in used["report.html"] + render_reports(suggested)["report.html"]
    assert f"- {escape_markdown(feature)}" in used["report.md"]
    assert shlex.split(format_summary(suggested).splitlines()[-1])[-2:] == ["--entity", name]


@pytest.mark.parametrize("fixture_name", ["evaluation", "plain_evaluation"])
def test_persian_playbook_describes_history_without_english_prose(fixture_name, request):
    playbook = render_playbook(request.getfixturevalue(fixture_name), "fa")
    prose = re.sub(r"(?s)\A---.*?---|```.*?```|`.*?`|<.*?>", "", playbook)
    assert "43%" in prose
    assert not re.search(r"\b(the|rows|of|to|and|days)\b", prose)


def test_scorecard_table_names_each_feature_once(evaluation):
    name = evaluation.history.features[0]
    scorecard = [
        ScorecardRow(name, "up to 2", 0),
        ScorecardRow(name, "above 2", 9),
        ScorecardRow("amount", "any value", 0),
    ]
    table = build_scorecard_table(replace(evaluation, scorecard=scorecard))
    assert [row[0] for row in table[1:]] == [name, "", "amount"]


def test_effect_figure_shows_long_bins_whole_and_inside_figure(evaluation):
    bins = ["up to 0.00001234", "0.00001234 to 0.00002345"]
    curve = next(iter(evaluation.effects.values()))
    curve = replace(curve, values=bins, log_odds=[-1, 1], is_ordered=True)
    figure = Figure(figsize=CATEGORICAL_LAYOUT.size)
    axes = figure.add_axes(CATEGORICAL_LAYOUT.axes_bounds)

    plot_figure(replace(evaluation, effects={"rate": curve}), "effect_1", axes)
    FigureCanvasAgg(figure).draw()

    labels = axes.get_yticklabels()
    assert [label.get_text() for label in labels] == bins
    assert min(label.get_window_extent().x0 for label in labels) >= 0
