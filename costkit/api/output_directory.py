"""The output directory of an evaluation: its location and the files in it."""

from pathlib import Path

lazy import tomli_w

from costkit.api.manifest import CONFIG_HEADER, CONFIG_NAME, check_output_files, write_output_files
from costkit.api.paths import format_path, is_rereadable_path
from costkit.errors import format_option
from costkit.io.staging import check_output_is_not_input
from costkit.policy.policy import Policy
from costkit.policy.serialization import serialize, to_json
from costkit.report.rendering import render_playbook
from costkit.report.worker import ReportRenderer
from costkit.results.evaluation import Evaluation, Run

# The figures are absent, because their names depend on the results.
_FILE_NAMES = (
    "report.html",
    "report.md",
    "skill-imbalanced-data.md",
    "results.json",
    "policy.json",
    CONFIG_NAME,
)
# Files that only some evaluations write, and that an earlier one may therefore leave behind.
_OPTIONAL_FILE_PATTERNS = ("figures/*.svg", CONFIG_NAME)


def resolve_output_directory(
    out: str | Path | None, data_name: str, data_path: str | Path | None
) -> Path:
    """Return the directory `out`, by default ``outputs/<data_name>``.

    Raise `InputError` if writing there would modify `data_path` or replace a user's file.
    """
    directory = Path("outputs", data_name) if out is None else Path(out)
    for name in _FILE_NAMES:
        check_output_is_not_input(directory / name, data_path)
    check_output_files(directory, _FILE_NAMES)
    return directory


def write_result(
    directory: Path,
    evaluation: Evaluation,
    displayed_evaluation: Evaluation,
    policy: Policy,
    data_path: Path | None,
    render_reports: ReportRenderer,
) -> None:
    """Write the files of an evaluation to `directory`, and delete those of an earlier one.

    `evaluation` is saved as JSON. The reports and the playbook show `displayed_evaluation`, whose
    commands have paths relative to the working directory.
    """
    language = evaluation.run.language
    texts = render_reports(displayed_evaluation, language)
    texts["skill-imbalanced-data.md"] = render_playbook(displayed_evaluation, language)
    texts["results.json"] = to_json(serialize("results", evaluation))
    texts["policy.json"] = to_json(serialize("policy", policy))
    if evaluation.run.options:
        texts[CONFIG_NAME] = _format_config(evaluation.run, data_path, directory)

    write_output_files(directory, texts, _OPTIONAL_FILE_PATTERNS)


def _format_config(run: Run, data_path: Path | None, directory: Path) -> str:
    """Return the TOML text with which `evaluate --config` repeats `run`."""
    config_argument = format_option("config", CONFIG_NAME)
    if data_path and is_rereadable_path(data_path):
        # The path is relative to `directory`, so that both can be moved together.
        settings = {"data": format_path(data_path, directory)} | run.options
        command = f"costkit evaluate {config_argument}"
    else:
        settings = run.options
        command = f"costkit evaluate DATA {config_argument}"

    comments = [f"{CONFIG_HEADER} To repeat the run, in this directory: {command}"]
    if run.estimators:
        comments.append("# Your own models are not in it.")
    return "\n".join([*comments, tomli_w.dumps(settings)])
