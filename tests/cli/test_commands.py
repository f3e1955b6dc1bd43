"""The output, error messages and exit codes of each command."""

import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import costkit
from costkit.sampling import SAMPLERS

from samples import make_payments


def test_importing_cli_does_not_import_numpy_or_pandas():
    program = "import sys, costkit.cli; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_version_option_prints_package_version():
    output = subprocess.check_output([sys.executable, "-m", "costkit", "--version"], text=True)
    assert costkit.__version__ in output


def test_every_public_name_is_importable():
    non_callable_names = [name for name in costkit.__all__ if not callable(getattr(costkit, name))]
    assert non_callable_names == ["sampling"]


def test_evaluate_prints_summary_and_writes_to_default_directory(cli):
    result = cli("evaluate payments.csv --target LABEL --ratios 1:5,50 --treatments none")

    assert "1:50 " in result.stdout
    assert "Took 'fraud'" in result.stderr
    assert {path.name for path in Path("outputs/payments").iterdir()} == {
        ".costkit-files",
        "config.toml",
        "figures",
        "policy.json",
        "report.html",
        "report.md",
        "results.json",
        "skill-imbalanced-data.md",
    }


def test_saved_command_reproduces_results(cli):
    options = "--drop b --ratios 7 --models logistic --treatments none --seed 3 --skip-line 5"
    results = json.loads(cli(f"evaluate payments.csv --target label {options} --json").stdout)

    saved_arguments = results["run"]["command"].removeprefix("costkit ")
    assert json.loads(cli(f"{saved_arguments} --json").stdout) == results


def test_predict_preserves_input_cells_and_escapes_formulas(cli):
    csv_text = "decision,AMOUNT,b,a,channel\n=1+1,010.50,-2,3,WEB\nkeep,7,2,-3.0,unseen\n"

    output = cli("predict out/policy.json - --ratio 1:10", stdin=csv_text).stdout
    header, first_row, second_row = output.splitlines()
    assert header == "decision,AMOUNT,b,a,channel,probability,decision_2"
    assert first_row.startswith("'=1+1,010.50,-2,3,WEB,0")
    assert first_row.endswith(",fraud")
    assert second_row.startswith("keep,7,2,-3.0,unseen,")
    assert second_row.endswith(",ok")

    verbatim_output = cli("predict out - --verbatim --capacity 1", stdin=csv_text).stdout
    assert "\n=1+1," in verbatim_output

    records = json.loads(cli("predict out - --json", stdin=csv_text).stdout)
    assert records[1]["decision_2"] == "ok"


def test_predict_without_rows_writes_only_the_header(cli):
    result = cli("predict out -", stdin="a,b,channel,amount\n")
    assert result.stdout == "a,b,channel,amount,probability,decision\n"


@pytest.mark.parametrize("ratio", [0.01, 3, 37, 1000, 10**7])
def test_predict_uses_the_strategy_that_pick_returns(cli, ratio):
    recommendation = json.loads(cli(f"pick out/results.json --ratio {ratio} --json").stdout)
    summary = json.loads(cli(f"predict out payments.csv --ratio {ratio} --out d.csv --json").stdout)

    assert summary["strategy"] == recommendation["strategy"]
    flag_rate = summary["decisions"]["fraud"] / 2000
    assert flag_rate == pytest.approx(recommendation["flag_rate"], abs=0.06)


def test_predict_applies_one_capacity_to_all_parts(cli):
    frame, _ = make_payments(600, seed=2)
    Path("parts").mkdir()
    frame[:200].to_csv("parts/0.csv", index=False)
    frame[200:].to_parquet("parts/1.parquet", index=False)

    cli("predict out parts --capacity 10 --out decided")

    actual = pd.concat([pd.read_csv("decided/0.csv"), pd.read_parquet("decided/1.parquet")])
    expected = costkit.Policy.load("out").predict(frame, capacity=10)
    assert actual["decision"].tolist() == expected["decision"].tolist()
    assert (actual["decision"] == "fraud").sum() == 10


def test_checklist_of_results_equals_playbook_from_evaluate(cli):
    expected = Path("out/skill-imbalanced-data.md").read_text()
    assert cli("checklist out/results.json").stdout == expected


def test_resample_preserves_units_and_labels(cli):
    frame, _ = make_payments(400)
    frame["id"] = range(400)
    frame["visits"] = (frame["amount"] // 20).astype(int)
    frame.to_csv("small.csv", index=False, sep=";", decimal=",")

    result = cli("resample small.csv --target label --sampler smote --sampling-strategy 0.5")

    resampled = pd.read_csv(io.StringIO(result.stdout), decimal=",")
    pd.testing.assert_frame_equal(resampled[:400], frame)

    synthetic = resampled[400:]
    minority = frame[frame["label"] == "fraud"]
    majority_count = len(frame) - len(minority)
    assert len(synthetic) + len(minority) == round(majority_count / 2)
    assert set(synthetic["label"]) == {"fraud"}
    assert synthetic["amount"].between(minority["amount"].min(), minority["amount"].max()).all()
    assert synthetic["amount"].equals(synthetic["amount"].round(2))
    assert set(synthetic["id"]) <= set(minority["id"])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_resample_reports_written_class_counts_for_every_sampler(costkit_command, sampler):
    frame, _ = make_payments(300, intercept=-2.5)
    frame.to_parquet("in.parquet")

    result = costkit_command(
        f"resample in.parquet --target label --sampler {sampler} --out o.csv --json"
    )

    reported_counts = json.loads(result.stdout)["after"]
    assert pd.read_csv("o.csv")["label"].value_counts().to_dict() == reported_counts


@pytest.mark.parametrize(
    ("bad_file_content", "arguments", "expected_message"),
    [
        ("", "evaluate payments.csv --target lable", "Did you mean 'label'"),
        ("", "evaluate bad --target y", "empty"),
        ("", "evaluate nowhere.csv --target y", "nowhere.csv"),
        ("x,y\n1,a\n2,a\n", "evaluate bad --target y", "only one label"),
        ("x,y\n1.5,a\n2,a\n7,b\n" + "4,a\n" * 5, "evaluate bad --target y", "Too few rows of"),
        ("", "evaluate payments.csv --target label --ratios 1:x", "not a cost ratio"),
        ("a = 1", "evaluate payments.csv --target label --costs bad", "[truth.LABEL]"),
        ("", "evaluate payments.csv --target label --models logistic --out bad/x", "Cannot write"),
        ('{"format": 1, "kin', "predict bad payments.csv", "damaged"),
        ("", "predict out/results.json payments.csv", "not a costkit policy"),
        ("a,b,channel\n1,2,web\n", "predict out bad --out out/report.md", "'amount'"),
        ("", "predict out payments.csv --out payments.csv", "is an input"),
        ("", "predict out/policy.json payments.csv --out out/policy.json", "is an input"),
        ("", "checklist out --out out/results.json", "is an input"),
        ("", "pick out --ratio 0", "not a cost ratio"),
        ("", "resample payments.csv --target label --sampler smot", "Did you mean 'smote'"),
    ],
)
def test_bad_input_exits_2_with_cause_and_changes_no_file(
    cli, snapshot, bad_file_content, arguments, expected_message
):
    Path("bad").write_text(bad_file_content)
    files_before = snapshot()

    assert expected_message in cli(arguments, exit_code=2).stderr
    assert snapshot() == files_before


@pytest.mark.parametrize("failing_name", ["policy.json", ".costkit-files"])
@pytest.mark.parametrize(
    ("error", "exit_code"),
    [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 2)],
)
def test_failure_while_writing_leaves_earlier_outputs_unchanged(
    cli, snapshot, monkeypatch, failing_name, error, exit_code
):
    files_before = snapshot()
    original_open = Path.open

    def open_or_fail(path, mode="r", *args, **kwargs):
        if path.name == failing_name and "a" in mode:
            raise error
        return original_open(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_or_fail)
    cli("evaluate payments.csv --target label --score a --out out", exit_code)

    assert snapshot() == files_before


@pytest.mark.parametrize("error", [ZeroDivisionError("x"), FileNotFoundError(2, "Missing", "a.j2")])
def test_internal_error_exits_70_with_a_traceback(cli, monkeypatch, error):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(costkit, "pick", raise_error)
    result = cli("pick out --ratio 10", exit_code=70)

    assert result.stdout == ""
    assert result.stderr.startswith("Traceback")
    assert type(error).__name__ in result.stderr
    assert "this is a bug in costkit" in result.stderr.splitlines()[-1]


def test_costs_option_rejects_invalid_json(cli):
    result = cli("evaluate payments.csv --target label --costs '{ok: 1}'", exit_code=2)
    assert "--costs is neither a file nor valid JSON" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("predict out payments.csv --sheet 2", "--sheet is for a workbook"),
        ("predict out payments.csv --categorical a", "--categorical is for fitting"),
        ("predict out out --out d --jobs 2 --scheduler inproc://", "--jobs counts local threads"),
        ("predict out payments.csv --verbatim --out d.parquet", "--verbatim is for CSV"),
        ("predict out payments.csv --out d.xlsx", "Cannot write .xlsx"),
        ("predict out payments.csv --ratio 5 --ratio 50", "--ratio takes one value"),
        ("evaluate payments.csv --target label --group a --group b", "--group takes one value"),
        ("evaluate payments.csv --target label --score a --scheduler inproc://", "there are none"),
        ("resample payments.csv --target label --sampler undersample --ignore a", "no distance"),
    ],
)
def test_option_without_effect_is_rejected(cli, arguments, expected_message):
    assert expected_message in cli(arguments, exit_code=2).stderr
