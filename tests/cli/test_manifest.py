"""Which files of an output directory are replaced, deleted or preserved."""

import json
import shutil
from pathlib import Path

import pytest

import costkit

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"
MANIFEST_PATH = Path("out/.costkit-files")
USER_TEXT = "My notes on costkit"

EVALUATE = "evaluate payments.csv --target label --score a --out out"


def write_monitoring_report():
    costkit.monitor("out", "payments.csv").write("out")


def create_legacy_directory(case):
    """Replace out/ with the pinned files of a release, and placeholders for its reports."""
    shutil.rmtree("out")
    shutil.copytree(RELEASED_DIRECTORY / case, "out")
    Path("out/figures").mkdir()
    for name in ("report.html", "report.md", "figures/savings.svg", "figures/capacity_curve.svg"):
        Path("out", name).write_text("legacy")


@pytest.mark.parametrize(
    "name", ["report.html", "results.json", "config.toml", "figures/savings.svg", ".costkit-files"]
)
def test_user_file_with_an_output_name_is_not_replaced(cli, snapshot, name):
    Path("out", name).write_text(USER_TEXT)
    files_before = snapshot()

    result = cli(EVALUATE, exit_code=2)

    assert f"{str(Path('out', name))!r} was not written by costkit" in result.stderr
    assert snapshot() == files_before


def test_only_unedited_stale_figures_are_deleted(cli):
    cli(f"{EVALUATE} --capacity 10%")
    assert Path("out/figures/capacity_curve.svg").exists()
    shutil.copy("out/figures/savings.svg", "out/figures/mine.svg")
    Path("out/figures/treatments.svg").write_text(USER_TEXT)

    cli(EVALUATE)

    assert not Path("out/figures/capacity_curve.svg").exists()
    assert Path("out/figures/mine.svg").exists()
    assert Path("out/figures/treatments.svg").read_text() == USER_TEXT


def test_manifest_is_independent_of_earlier_runs(cli):
    cli(EVALUATE)
    cli(EVALUATE.replace("--out out", "--out new"))

    assert MANIFEST_PATH.read_bytes() == Path("new", MANIFEST_PATH.name).read_bytes()


def test_evaluation_and_monitoring_can_share_a_directory(cli):
    for _ in range(2):
        write_monitoring_report()
        costkit.Result.load("out").write("out")

    file_names = {path.relative_to("out").as_posix() for path in Path("out").rglob("[!.]*.*")}
    assert "monitor.html" in file_names
    assert json.loads(MANIFEST_PATH.read_text()).keys() == file_names


def test_edited_config_can_be_evaluated_into_its_directory(cli):
    cli(EVALUATE)
    with Path("out/config.toml").open("a") as config_file:
        config_file.write("seed = 7\n")

    cli("evaluate --config out/config.toml --out out")

    assert costkit.load_results("out")["run"]["seed"] == 7


def test_converted_line_endings_do_not_count_as_an_edit(cli):
    report_path = Path("out/report.md")
    report_path.write_bytes(report_path.read_bytes().replace(b"\n", b"\r\n"))

    cli(EVALUATE)


def test_current_results_without_manifest_do_not_make_reports_replaceable(cli):
    MANIFEST_PATH.unlink()
    assert "was not written by costkit" in cli(EVALUATE, exit_code=2).stderr


@pytest.mark.parametrize("case", ["format-1/ratios", "format-4/defaults"])
def test_legacy_output_is_replaced_and_its_stale_figures_are_deleted(cli, case):
    create_legacy_directory(case)
    Path("out/figures/mine.svg").write_text(USER_TEXT)

    cli(EVALUATE)

    assert Path("out/report.html").read_text("utf-8") != "legacy"
    assert not Path("out/figures/capacity_curve.svg").exists()
    assert Path("out/figures/mine.svg").read_text() == USER_TEXT


def test_legacy_reports_stay_replaceable_after_the_other_command_writes_a_manifest(cli):
    create_legacy_directory("format-4/defaults")
    Path("out/monitor.html").write_text("legacy")

    cli(EVALUATE)
    write_monitoring_report()

    assert Path("out/monitor.html").read_text("utf-8") != "legacy"


def test_user_config_in_legacy_directory_is_not_replaced(cli):
    create_legacy_directory("format-1/ratios")
    Path("out/config.toml").write_text(USER_TEXT)

    assert "config.toml' was not written by costkit" in cli(EVALUATE, exit_code=2).stderr
