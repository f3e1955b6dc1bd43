"""Every command that costkit prints runs as printed, in the directory that the text names."""

import html
import json
import re
import shlex
import tomllib
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import costkit
from costkit.cli import commands

from option_pairs import THREE_ACTIONS, THREE_CLASSES, make_table

# The upper-case placeholders in printed commands, and the values to substitute for them.
PLACEHOLDERS = {
    "TARGET": "label",
    "LABEL": "fraud",
    "COL": "channel",
    "CUSTOMER": "customer",
    "DATE": "day",
    "DECISION": "decision_today",
    "WEIGHT": "weight",
    "P": "0.05",
    "FP": "1",
    "FN": "amount",
    "ROWS/month": "1200/month",
    "FILE": "updated.json",
    # The example of a label delay, which is longer than these tables.
    "30d": "1d",
}
# The commands repeat these options, which keep each of the many runs short.
FAST_OPTIONS = "--models logistic --treatments none"


def run_command(command, directory=".", exit_codes=(0,)):
    """Run `command` in `directory` with its placeholders substituted, and assert its exit code."""
    program, *words = shlex.split(command)
    assert program == "costkit"
    arguments = [PLACEHOLDERS.get(word, word) for word in words]

    with chdir(directory):
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
    assert result.exit_code in exit_codes, f"{command}\n{result.output}"
    return result


def extract_commands(path):
    """Return the commands, and the options to add, in a page's code blocks and spans."""
    text = Path(path).read_text("utf-8")
    if Path(path).suffix == ".html":
        snippets = map(html.unescape, re.findall(r"<code[^>]*>(.*?)</code>", text))
    else:
        blocks = re.findall(r"^```sh\n(.*)", text, re.MULTILINE)
        spans = [span.strip() for _, span in re.findall(r"(`+)([^`\n]+)\1", text)]
        snippets = blocks + spans
    return [snippet for snippet in snippets if snippet.startswith(("costkit ", "--"))]


def run_printed_commands(output_directory):
    """Run each distinct command of the playbook and both reports, and return them."""
    playbook_commands = extract_commands(output_directory / "skill-imbalanced-data.md")
    report_commands = extract_commands(output_directory / "report.md")
    assert set(report_commands) == set(extract_commands(output_directory / "report.html"))

    printed_commands = list(dict.fromkeys(playbook_commands + report_commands))
    original_command = playbook_commands[0]
    for command in printed_commands:
        if command.startswith("--"):
            run_command(f"{original_command} {command}")
        elif command.startswith("costkit evaluate"):
            run_command(command)
        else:
            run_command(command, output_directory)
    return printed_commands


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory, beside a directory for the data."""
    (tmp_path / "my data").mkdir()
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def save_table(path, options=None, seed=0):
    make_table(options or {}, day_count=20, seed=seed).to_csv(path, index=False)


@pytest.mark.parametrize(
    "options",
    [
        f"{FAST_OPTIONS} --ratios 1:20 --keep rating --monotone rating:down --negative ok",
        f"{FAST_OPTIONS} --cost-fp 5 --cost-fn amount --capacity 3/day --time day --lang fa",
        "--score rating --min-recall 0.8 --ratios 5..10",
    ],
)
def test_commands_of_an_evaluation_run(options, working_directory):
    data_path = working_directory.parent / "my data/it's.csv"
    save_table(data_path)
    quoted_path = shlex.quote(str(data_path))
    run_command(f"costkit evaluate {quoted_path} --target label {options} --out out")
    save_table("out/NEW.csv", seed=1)
    assert len(run_printed_commands(Path("out"))) >= 9


@pytest.mark.parametrize(
    "options",
    [
        {"costs": THREE_ACTIONS, "capacity": "review=3/day,block=20", "time": "day"},
        {"costs": THREE_CLASSES},
    ],
)
def test_commands_run_when_costs_are_given_as_a_dict(options, working_directory):
    save_table("table.csv", options)
    result = costkit.evaluate("table.csv", "label", models="logistic", treatments="none", **options)
    output_directory = result.write("out")
    save_table("out/NEW.csv", options, seed=1)
    assert len(run_printed_commands(output_directory)) >= 9


def test_commands_for_new_data_repeat_the_read_options(working_directory):
    for seed, path in enumerate(["table.csv", "NEW.csv"]):
        table = make_table({}, day_count=20, seed=seed)[["a", "b", "label"]].astype(object)
        table.loc[seed, "a"] = "refused"
        table.to_csv(path, index=False, header=False)
    read_options = "--no-header --missing refused"
    run_command(
        f"costkit evaluate table.csv --target column3 {read_options} {FAST_OPTIONS} --out ."
    )

    for command in extract_commands("skill-imbalanced-data.md"):
        if "NEW.csv" in command:
            assert "800" in run_command(command).output


def test_default_run_prints_a_command_that_drops_a_leaking_column(working_directory):
    table = make_table({}, day_count=20)
    table["it's $lost"] = (table["label"] == "fraud") * table["amount"]
    table.to_csv("../my data/table.csv", index=False)
    output = run_command("costkit evaluate '../my data/table.csv' --target label --out out").stdout
    command = re.search("costkit evaluate .*", output)[0]
    assert command in extract_commands("out/report.html")
    run_command(command)
    assert "it's $lost" in costkit.load_results("outputs/table")["data"]["dropped"]


def test_suggested_time_column_has_no_missing_dates(working_directory):
    table = make_table({}, day_count=20)
    table.insert(0, "closed", table["day"].mask(table.index % 2 == 0))
    result = costkit.evaluate(table, "label", models="logistic", treatments="none")
    (command,) = (check.command for check in result.evaluation.checks if check.name == "time")
    assert command == "--time day"


def test_saved_results_give_commands_for_the_current_directory(working_directory):
    save_table("../my data/table.csv")
    Path("../my data/costs.toml").write_text("[truth]\nok = {go=0, stop=1}\nfraud = {go=9, stop=0}")
    command = f"costkit evaluate table.csv --target label --costs costs.toml {FAST_OPTIONS}"
    run_command(f"{command} --out out", "../my data")
    expected = costkit.load_results("../my data/out")

    run_command("costkit checklist '../my data/out' --out playbook.md")
    run_command(extract_commands("playbook.md")[0] + " --out repeated")
    assert costkit.load_results("repeated") == expected

    costkit.Result.load("../my data/out").write("copy")
    config = Path("copy/config.toml").read_text()
    assert tomllib.loads(config)["data"] == "../../my data/table.csv"
    run_command(re.search("costkit evaluate .*", config)[0], "copy")
    assert costkit.load_results("copy/outputs/table") == expected


def test_commands_of_the_general_checklist_run(working_directory):
    save_table("DATA.csv")
    save_table("NEW.csv", seed=1)
    run_command("costkit checklist --out checklist.md")

    printed_commands = extract_commands("checklist.md")
    assert len(printed_commands) == 10
    for command in printed_commands:
        run_command(command)


def extract_fixes(message):
    """Return each option in a message that comes with its value or needs none."""
    value_pattern = r"""(?:'[^']*'|[\w.=]*\w)"""
    return re.findall(rf"--(?:no-header|rename-repeats)|--[a-z-]+ {value_pattern}", message)


def add_word_to_numeric_column(csv_text):
    return csv_text.replace("\n", "\nrefused,1,2,web,ok\n", 1)


def add_row_with_extra_cell(csv_text):
    return csv_text.replace("\n", "\n1,2,3,web,ok,extra\n", 1)


def duplicate_column_name(csv_text):
    return csv_text.replace("a,b,", "a,a,", 1)


def remove_header(csv_text):
    return csv_text.partition("\n")[2]


def add_totals_row(csv_text):
    return csv_text + "3.5,1,2,Total,\n"


@pytest.mark.parametrize(
    ("corrupt", "target", "fix_count"),
    [
        (add_word_to_numeric_column, "label", 3),
        (add_row_with_extra_cell, "label", 1),
        (duplicate_column_name, "label", 1),
        (remove_header, "column5", 1),
        (add_totals_row, "label", 2),
    ],
)
def test_fixes_in_a_reading_error_run(corrupt, target, fix_count, working_directory):
    table = make_table({}, day_count=20)[["a", "b", "amount", "channel", "label"]]
    Path("table.csv").write_text(corrupt(table.to_csv(index=False)))
    command = f"costkit evaluate table.csv --target {target} {FAST_OPTIONS}"
    message = run_command(command, exit_codes=[2]).stderr.partition("Error: ")[2]
    # --header-line is the alternative for a file whose first line does hold the names.
    fixes = [fix for fix in extract_fixes(message) if not fix.startswith("--header-line")]
    assert len(fixes) == fix_count, message
    for fix in fixes:
        run_command(f"{command} {fix}")


def test_fixes_for_an_ambiguous_date_run(working_directory):
    table = make_table({}, day_count=20)
    table["day"] = [f"0{1 + index % 9}/0{1 + index % 7}/2025" for index in table.index]
    table.to_csv("table.csv", index=False)
    command = f"costkit evaluate table.csv --target label {FAST_OPTIONS}"
    fixes = extract_fixes(run_command(command, exit_codes=[2]).stderr)
    assert fixes == ["--date-order dmy", "--date-order mdy"]
    for fix in fixes:
        run_command(f"{command} {fix}")


def test_fixes_for_an_ambiguous_positive_rate_run(working_directory):
    save_table("table.csv")
    run_command(
        f"costkit evaluate table.csv --target label --prevalence 0.005 {FAST_OPTIONS} --out ."
    )
    new_table = make_table({}, seed=1)
    is_sampled = (new_table["label"] == "fraud") | (new_table.index % 5 == 0)
    new_table[is_sampled].to_csv("new.csv", index=False)

    command = "costkit monitor policy.json new.csv"
    fixes = extract_fixes(run_command(command, exit_codes=[2]).stderr)
    assert [fix.split()[0] for fix in fixes] == ["--prevalence", "--prevalence"]
    for fix in fixes:
        run_command(f"{command} {fix}", exit_codes=[0, 1])


def test_fixes_for_changed_columns_run(working_directory):
    save_table("table.csv")
    run_command(f"costkit evaluate table.csv --target label --drop rating {FAST_OPTIONS} --out .")
    make_table({}, day_count=20, seed=1).assign(a=np.nan, b=np.nan).to_csv("new.csv", index=False)
    for subcommand, exit_code in (("predict", 2), ("monitor", 1)):
        command = f"costkit {subcommand} policy.json new.csv"
        fixes = extract_fixes(run_command(command, exit_codes=[exit_code]).output)
        assert fixes == ["--accept-change a", "--accept-change b"]
        output = run_command(" ".join([command, *fixes]), exit_codes=[0, 1]).output
        assert "--accept-change" not in output


@pytest.mark.parametrize(
    ("options", "fixes"),
    [("", ["--update FILE"]), (f"--costs '{json.dumps(THREE_ACTIONS)}' --capacity block=50%", [])],
    ids=["no constraint", "capacity per action"],
)
def test_monitor_suggests_an_update_only_if_it_is_possible(options, fixes, working_directory):
    columns = ["a", "b", "amount", "channel", "label"]
    make_table({})[columns].to_csv("table.csv", index=False)
    run_command(f"costkit evaluate table.csv --target label {FAST_OPTIONS} {options} --out .")
    new_table = make_table({}, day_count=300, seed=1)
    is_sampled = (new_table["label"] == "fraud") | (new_table.index % 4 == 0)
    new_table.loc[is_sampled, columns].to_csv("new.csv")

    output = run_command("costkit monitor policy.json new.csv", exit_codes=[1]).stdout
    assert output.startswith("Recalibrate.")
    assert extract_fixes(output) == fixes
    for fix in fixes:
        run_command(f"costkit monitor policy.json new.csv {fix}", exit_codes=[1])
        assert costkit.Policy.load("updated.json").promise.prevalence > 0.2


def test_fix_for_a_rejected_export_runs(working_directory):
    save_table("table.csv")
    command = "costkit evaluate table.csv --target label --treatments none --out ."
    run_command(command)
    export_command = "costkit export policy.json --table payments"
    (fix,) = extract_fixes(run_command(export_command, exit_codes=[2]).stderr)
    run_command(f"{command} {fix}")
    assert "SELECT" in run_command(export_command).stdout
