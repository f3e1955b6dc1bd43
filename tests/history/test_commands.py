"""The commands with `--entity` and `--history`."""

import json
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from costkit import Policy, Result

from event_logs import FUTURE, LOG, PAST, evaluate_past, predict_future


@pytest.fixture(autouse=True)
def input_files(costkit_command):
    """Write policy.json, past.csv and future.csv to the directory in which commands run."""
    evaluate_past().policy.save("policy.json")
    PAST.to_csv("past.csv", index=False)
    FUTURE.to_csv("future.csv", index=False)


def write_parts(frame, directory):
    Path(directory).mkdir()
    for index, row_indices in enumerate(np.array_split(frame.index, 3)):
        frame.loc[row_indices].to_csv(f"{directory}/part-{index}.csv", index=False)


def assert_predicts_future(predictions):
    expected = predict_future()
    np.testing.assert_allclose(predictions["probability"], expected["probability"], rtol=1e-5)
    assert predictions["decision"].tolist() == expected["decision"].tolist()
    assert list(predictions.columns) == [*FUTURE.columns, "probability", "decision"]


def test_evaluate_with_default_models_writes_a_policy_that_predicts_with_history(costkit_command):
    costkit_command(
        "evaluate past.csv --target label --time time --label-delay 2d --entity card "
        "--entity terminal --jobs 1 --out out"
    )
    evaluation = Result.load("out").evaluation
    assert evaluation.history.is_used
    assert "--entity card --entity terminal" in evaluation.run.command

    costkit_command("predict out future.csv --history past.csv --out decided.csv")
    mean_probabilities = pd.read_csv("decided.csv").groupby("label")["probability"].mean()
    assert mean_probabilities["fraud"] > 3 * mean_probabilities["ok"]


@pytest.mark.parametrize(
    ("arguments", "stdin_path"),
    [
        ("future.csv --history past.csv", None),
        ("- --history past.csv", "future.csv"),
        ("future.csv --history -", "past.csv"),
    ],
)
def test_predict_reads_the_batch_and_the_history_from_files_or_stdin(
    costkit_command, arguments, stdin_path
):
    stdin = stdin_path and Path(stdin_path).read_text()
    result = costkit_command(f"predict policy.json {arguments}", stdin=stdin)
    assert_predicts_future(pd.read_csv(StringIO(result.stdout)))


def test_predict_with_directories_extends_the_history_across_parts(costkit_command):
    write_parts(PAST, "past")
    write_parts(FUTURE, "future")
    costkit_command("predict policy.json future --history past --out decided")
    assert_predicts_future(pd.concat(map(pd.read_csv, sorted(Path("decided").glob("*.csv")))))


@pytest.mark.parametrize("command", ["predict", "monitor"])
def test_command_without_history_names_the_option(costkit_command, command):
    result = costkit_command(f"{command} policy.json future.csv", exit_code=2)
    assert "--history" in result.stderr


@pytest.mark.parametrize(("command", "option"), [("predict", "--out"), ("monitor", "--update")])
def test_command_refuses_to_overwrite_the_history(costkit_command, command, option):
    expected_text = Path("past.csv").read_text()
    arguments = f"{command} policy.json future.csv --history past.csv {option} past.csv"
    result = costkit_command(arguments, exit_code=2)
    assert option in result.stderr
    assert Path("past.csv").read_text() == expected_text


def test_monitor_reports_the_cost_of_predict_and_updates_a_policy_with_history(costkit_command):
    result = costkit_command(
        "monitor policy.json future.csv --history past.csv --label-delay 0 --update new.json --json"
    )
    is_fraud = FUTURE["label"] == "fraud"
    is_flagged = predict_future()["decision"] == "fraud"
    expected_cost = np.mean((is_flagged & ~is_fraud) + 3 * (~is_flagged & is_fraud))
    findings = json.loads(result.stdout)
    assert findings["overall"]["outcomes"]["cost_per_row"]["value"] == pytest.approx(expected_cost)
    assert findings["verdict"] != "fix-data"

    updated_policy = Policy.load("new.json")
    assert updated_policy.history.features == evaluate_past().policy.history.features
    probabilities = updated_policy.predict(FUTURE, history=LOG)["probability"]
    assert probabilities.corr(predict_future()["probability"], method="spearman") > 0.99


def test_export_refuses_a_policy_with_history_and_names_a_feature(costkit_command):
    result = costkit_command("export policy.json --table payments", exit_code=2)
    assert "cannot be exported to SQL" in result.stderr
    assert any(name in result.stderr for name in evaluate_past().policy.history.features)
