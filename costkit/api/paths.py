"""The paths in printed commands, which must be valid in the working directory."""

import os
import tomllib
from pathlib import Path

from msgspec.structs import replace

from costkit.api.manifest import CONFIG_NAME
from costkit.report.checks import run_checks
from costkit.report.commands import format_evaluate_command
from costkit.results.evaluation import Evaluation


def is_rereadable_path(path: Path) -> bool:
    """Return whether a later command can read `path` again, unlike a pipe or standard input."""
    if path.is_relative_to("/dev"):
        return False
    return path.is_file() or path.is_dir()


def format_path(path: Path, start: Path = Path()) -> str:
    """Return `path` relative to `start`, in a form that no command mistakes for an option."""
    # Symbolic links keep their names, unless ".." makes the path depend on their targets.
    absolute_path = path.resolve() if ".." in path.parts else path.absolute()
    try:
        relative_path = Path(os.path.relpath(absolute_path, start.resolve())).as_posix()
    except ValueError:  # On Windows, there is no relative path to another drive.
        return absolute_path.as_posix()
    return f"./{relative_path}" if relative_path.startswith("-") else relative_path


def find_data_path(results_path: Path) -> Path | None:
    """Return the data path in the ``config.toml`` beside `results_path`, if the data exists."""
    try:
        config = tomllib.loads(results_path.with_name(CONFIG_NAME).read_text("utf-8"))
    except OSError, ValueError:
        return None

    relative_path = config.get("data")
    if not isinstance(relative_path, str):
        return None
    data_path = results_path.parent / relative_path
    return data_path if is_rereadable_path(data_path) else None


def replace_command(evaluation: Evaluation, command: str | None) -> Evaluation:
    """Return `evaluation` with `command` instead of the saved one, in its checks too."""
    if command in (None, evaluation.run.command):
        return evaluation
    updated_run = replace(evaluation.run, command=command)
    updated_evaluation = replace(evaluation, run=updated_run)
    return replace(updated_evaluation, checks=run_checks(updated_evaluation))


def restore_command(evaluation: Evaluation, data_path: Path | None) -> str | None:
    """Return the command that repeats a saved run from the working directory."""
    if data_path is None or not evaluation.run.options:
        return None
    return format_evaluate_command(format_path(data_path), evaluation.run.options)
