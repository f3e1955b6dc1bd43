"""The text of the report and the playbook, in each language."""

import os
import re
import subprocess
import sys
from pathlib import Path
from string import Formatter

import numpy as np
import pandas as pd
import pytest

import costkit
from costkit import InputError
from costkit.report.messages import load_catalogue

from samples import evaluate_table, get_check, make_payments

FRAME = make_payments(1500)[0]
# The tables of the message catalogue that the overview and the playbook use.
TRANSLATED_KEY_PREFIXES = (
    "overview.",
    "certainty.",
    "rule.",
    "check.",
    "playbook.",
    "flowchart.",
    "dependence.",
    "drift.",
    "ageing.",
    "duration.",
    "history.",
)


def render_markdown_report(result, output_directory):
    return (result.write(output_directory) / "report.md").read_text()


def get_placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def test_persian_catalogue_uses_only_english_keys_and_placeholders():
    english = load_catalogue("en")

    for key, template in load_catalogue("fa").items():
        assert get_placeholders(template) <= get_placeholders(english[key]), key


@pytest.mark.parametrize("prefix", TRANSLATED_KEY_PREFIXES)
def test_persian_catalogue_covers_overview_and_playbook(prefix):
    required_keys = {
        key for key in load_catalogue("en") if key.startswith(prefix) and not key.endswith("_one")
    }

    assert required_keys
    assert required_keys <= load_catalogue("fa").keys()


def test_checklist_in_persian_is_right_to_left_without_english_prose(
    evaluated_directory, costkit_command
):
    text = costkit_command(f"checklist {evaluated_directory}/out --lang fa").stdout

    # Remove the front matter, the code and the HTML tags.
    prose = re.sub(r"(?s)\A---.*?---|```.*?```|`.*?`|<.*?>", "", text)
    assert '<div dir="rtl">' in text
    assert not re.search(r"\b(the|rows|of|to)\b", prose)
    assert "تصمیم‌گیری" in costkit.checklist(lang="fa")


def test_evaluate_with_unknown_language_lists_available_languages():
    with pytest.raises(InputError, match="'en', 'fa'"):
        evaluate_table(FRAME, lang="klingon")


def test_checklist_is_identical_in_ascii_locale():
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "costkit", "checklist", "--lang", "fa"]

    output = subprocess.check_output(command, env=environment).decode()

    assert output == costkit.checklist(lang="fa")


def test_zero_width_non_joiner_in_column_name_is_not_escaped(tmp_path):
    column = "میزان\u200cخرید"

    result = evaluate_table(FRAME.assign(**{column: 1}), models="logistic")
    report = render_markdown_report(result, tmp_path)

    assert column in report
    assert "u200c" not in result.summary() + report
    with pytest.raises(InputError, match=column):
        evaluate_table(FRAME, drop=column)


def test_default_report_has_sections_in_order_and_names_important_columns(evaluated_directory):
    report = (evaluated_directory / "out/report.md").read_text()

    headings = re.findall("^## (.*)", report, re.MULTILINE)
    assert headings[1:] == [
        "The rule to apply",
        "Did SMOTE, weights or bagging help?",
        "What drives the risk",
        "How far to trust it",
        "The details",
    ]
    assert "The model clearly pays." in report
    assert "| a | " in report
    assert re.search(r"\| b \| \d+% \| falls with it", report)


def test_treatment_effect_is_relative_to_same_model_without_treatment():
    result = costkit.evaluate(
        FRAME, "label", models="logistic", treatments="none,weights", ratios=10
    )

    (scenario,) = result.evaluation.scenarios
    (effect,) = scenario.treatments
    costs = {ranked.strategy: ranked.cost_value for ranked in scenario.strategies}
    untreated_cost = costs["logistic/none/expected-cost"]
    weighted_cost = costs["logistic/weights/expected-cost"]
    assert effect.savings.value == pytest.approx(1 - weighted_cost / untreated_cost)
    assert effect.uncalibrated.high < -0.2 < effect.savings.low
    assert get_check(result, "treatment").message.startswith("No. At 1:10, rebalancing was not")


def test_risk_ranges_of_three_actions_match_analytic_thresholds(tmp_path):
    costs = {"fraud": {"go": 57, "look": 4, "stop": 0}, "ok": {"go": 0, "look": 3, "stop": 15}}
    # The expected costs are equal where 57p = 3 + p, and where 3 + p = 15(1 - p).
    expected_ranges = [(0, 3 / 56), (3 / 56, 0.75), (0.75, 1)]

    result = evaluate_table(FRAME, costs=costs, models="logistic")

    risk_ranges = [action_range.risks for action_range in result.evaluation.scenarios[0].actions]
    np.testing.assert_allclose(risk_ranges, expected_ranges, atol=1e-4)
    assert "| look | 5.4% to 75% |" in render_markdown_report(result, tmp_path)


def test_report_with_capacity_per_period_describes_queue_and_no_threshold(tmp_path):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME.index // 50, "D")
    result = evaluate_table(
        FRAME.assign(day=days),
        models="logistic",
        cost_fp=2,
        cost_fn="amount",
        capacity="3/day",
        time="day",
        volume="350/week",
        unit="EUR",
    )

    report = render_markdown_report(result, tmp_path)

    assert "In each day, flag up to 3 rows" in report
    assert re.search(
        r"Per week, the queue holds 2[01] rows.*per day is worth [\d.]+ EUR", report, re.DOTALL
    )
    assert not re.search(r"risk is above|Cost by threshold|at random\.", report)


@pytest.fixture
def frame_with_dominant_column():
    """A table in which "age" is far more predictive than any other column, but is no leak."""
    rng = np.random.default_rng(0)
    is_fraud = FRAME["label"] == "fraud"
    ages = rng.normal(50 + 17 * is_fraud, 10).round()
    return FRAME.drop(columns="a").assign(age=ages)


def test_leakage_check_asks_about_dominant_column(frame_with_dominant_column):
    result = evaluate_table(frame_with_dominant_column, models="logistic")

    assert result.evaluation.data.leakage_candidates == {}
    assert get_check(result, "leaks").status == "ask"


def test_leakage_warning_suggests_command_that_drops_column(
    frame_with_dominant_column, costkit_command
):
    frame = frame_with_dominant_column
    leaking_column = "it's $lost"
    frame[leaking_column] = (frame["label"] == "fraud") * frame["amount"]
    Path("in").mkdir()
    frame.to_csv("in/my rows.csv", index=False)
    costkit_command(
        "evaluate 'in/my rows.csv' --target label --drop b --models logistic --treatments none"
    )

    report = Path("outputs/my rows/report.md").read_text()
    suggested_arguments = re.search("costkit (.*)`", report)[1]
    costkit_command(suggested_arguments)

    dropped_columns = costkit.load_results("outputs/my rows")["data"]["dropped"]
    assert set(dropped_columns) == {"b", leaking_column}


@pytest.mark.parametrize("language", ["en", "fa"])
def test_playbook_cites_costs_from_benchmark_page(language):
    benchmark_page = (Path(__file__).parents[2] / "docs/benchmarks.md").read_text()
    public_table_section = benchmark_page.split("### Planted")[0]
    # The offset rounds a final 5 upward.
    measured_costs = {
        f"{float(cost) + 1e-9:.2f}" for cost in re.findall(r"0\.\d{3}", public_table_section)
    }

    cited_costs = re.findall(r"0\.\d\d", load_catalogue(language)["playbook.benchmarks"])

    assert len(cited_costs) == 6
    assert set(cited_costs) <= measured_costs
