"""The views of a `Result`, and the repetition of its run from a config file."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import costkit
from costkit import InputError
from costkit.report.figures import FIGURES

from samples import evaluate_table, make_payments, make_timestamped_payments

# The index differs from the row positions, so that confusing the two fails a test.
FRAME = make_payments(1500)[0].set_axis(np.arange(1500)[::-1] * 3)

COSTS_TOML = """
[truth]
fraud = {go = "amount", stop = 1}
ok = {go = 0, stop = 2}
"""
CONFIG_TOML = """
data = "data.csv"
target = "label"
costs = "costs.toml"
out = "first"
drop = "b"
models = ["logistic"]
treatments = "none"
skip-line = [3]
missing = -999
seed = 2
"""


@pytest.fixture(scope="module")
def capacity_result():
    return evaluate_table(FRAME, models="logistic", capacity="10%", ratios=[10, 30])


@pytest.fixture
def cli(costkit_command):
    """`costkit_command` in a directory whose project/ has a table, costs and a config file."""
    Path("project").mkdir()
    FRAME[:600].to_csv("project/data.csv", index=False)
    Path("project/costs.toml").write_text(COSTS_TOML)
    Path("project/run.toml").write_text(CONFIG_TOML)
    return costkit_command


@pytest.mark.parametrize("options", [{}, {"max_rows": 1000}, {"skip_lines": 2}, {"time": "amount"}])
def test_out_of_fold_is_aligned_with_input_rows(options):
    frame = FRAME.assign(label=FRAME["label"].mask(FRAME.index % 7 == 0))
    result = evaluate_table(frame, models="logistic", ratios=10, **options)

    predictions = result.out_of_fold()

    assert predictions.index.equals(frame.index)
    assert predictions[frame["label"].isna()].isna().all(axis=None)
    assert predictions["fold"].count() == result.evaluation.model.test_row_count
    is_true_positive = (predictions["decision"] == "fraud") & (frame["label"] == "fraud")
    assert is_true_positive.sum() == pytest.approx(result.at().counts.tp)
    assert predictions["probability"].corr(frame["a"], method="spearman") > 0.7


def test_table_lists_recommendations_or_all_strategies_at_one_ratio(capacity_result):
    recommendation = capacity_result.table().set_index("ratio").loc[30]
    assert recommendation["savings_low"] == capacity_result.at(30).savings.low

    selected = capacity_result.table("1:30").query("standing == 'picked'")
    assert selected["strategy"].tolist() == [recommendation["strategy"]]


def test_table_rejects_a_ratio_that_was_not_requested(capacity_result):
    with pytest.raises(InputError, match="only at 10, 30"):
        capacity_result.table(20)


def test_to_dict_returns_an_independent_copy(capacity_result):
    capacity_result.to_dict()["scenarios"].clear()
    assert len(capacity_result.to_dict()["scenarios"]) == 2


@pytest.mark.parametrize("kind", FIGURES)
def test_plot_draws_only_on_the_given_axes(capacity_result, evaluated_directory, kind):
    if kind == "capacity_curve":
        result = capacity_result
    elif kind == "ageing":
        result = evaluate_table(make_timestamped_payments(), time="day", models="logistic")
    else:
        result = costkit.Result.load(evaluated_directory / "out")
    other_axes, axes = Figure().subplots(2)

    assert result.plot(kind, ax=axes) is axes
    assert axes.lines
    assert axes.get_xlabel()
    assert not other_axes.lines


def test_notebook_html_escapes_labels():
    frame = FRAME[:500].replace({"fraud": "<script>"})

    html = evaluate_table(frame, score="a")._repr_html_()

    assert "<table" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_loaded_result_has_table_but_no_out_of_fold_predictions(capacity_result, tmp_path):
    loaded_result = costkit.Result.load(capacity_result.write(tmp_path))

    assert loaded_result.table().equals(capacity_result.table())
    with pytest.raises(InputError, match="no rows"):
        loaded_result.out_of_fold()


def test_written_config_repeats_the_run_after_the_project_moves(cli):
    original_results = json.loads(cli("evaluate --config project/run.toml --json").stdout)
    assert original_results["data"]["dropped"].keys() == {"b"}

    shutil.move("project", "moved")
    Path("moved/costs.toml").unlink()
    repeated_results = json.loads(cli("evaluate --config moved/first/config.toml --json").stdout)

    assert repeated_results == original_results


def test_command_line_options_override_the_config(cli):
    cli("evaluate --config project/run.toml --seed 5 --drop channel --out second")

    written_config = tomllib.loads(Path("second/config.toml").read_text())
    assert written_config["seed"] == 5
    assert written_config["drop"] == ["channel"]
    assert written_config["data"] == "../project/data.csv"


@pytest.mark.parametrize(
    ("config_text", "expected_message"),
    [("ratio = 5", "Did you mean 'ratios'"), ("a = ", "TOML"), ('seed = "x"', "--seed")],
)
def test_invalid_config_exits_2_with_cause(cli, config_text, expected_message):
    Path("bad.toml").write_text(config_text)

    result = cli("evaluate project/data.csv --target label --config bad.toml", exit_code=2)

    assert expected_message in result.stderr


@pytest.mark.parametrize(("status", "exit_code"), [("warn", 1), ("fail", 0)])
def test_fail_on_sets_exit_code_and_still_writes_outputs(cli, status, exit_code):
    result = cli(f"evaluate --config project/run.toml --fail-on {status}", exit_code)

    assert ("did not pass" in result.stderr) == (exit_code == 1)
    assert Path("project/first/policy.json").exists()
