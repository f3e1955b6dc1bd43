"""The commands that the report and the playbook suggest, complete and quoted for a shell."""

import json
import math
import shlex
from collections.abc import Mapping
from typing import Any

from costkit.decision.capacity import Capacity
from costkit.decision.ratios import format_ratio
from costkit.errors import format_option
from costkit.options import COMMA_SEPARATED_OPTIONS
from costkit.results.evaluation import Evaluation
from costkit.results.history import HistorySummary
from costkit.text import normalize_value

# Stands for the user's log of earlier events.
HISTORY_PLACEHOLDER = "HISTORY.csv"

_REPEATABLE_OPTIONS = ("drop", "entity", "keep", "segment")
# Options that describe the format of the input file, and so also apply to the next file.
_FILE_FORMAT_OPTIONS = (
    "encoding",
    "separator",
    "header_line",
    "no_header",
    "rename_repeats",
    "totals",
    "missing",
)
# For each option that gives a column a role, the options that may not name the same column.
_CONFLICTING_ROLES = {
    "drop": ("keep", "monotone"),
    "group": ("keep", "monotone"),
    "time": ("keep", "monotone"),
    "keep": ("drop",),
}
# The playbook's experiments write here, so that they do not overwrite the original result.
_TRIAL_DIRECTORY = "outputs/trial"


def format_evaluate_command(data: str, options: Mapping[str, Any]) -> str:
    """Return the command for the file `data`. `options` are in the format of `config.toml`."""
    return " ".join(["costkit evaluate", shlex.quote(data), *_format_options(options)])


def format_rerun_command(evaluation: Evaluation, **changes: object) -> str:
    """Return this run's command with `changes`, and without the options that they conflict with."""
    arguments = _remove_conflicts(shlex.split(evaluation.run.command), changes)
    return " ".join([shlex.join(arguments), *_format_options(changes)])


def format_suggestion(evaluation: Evaluation, **changes: object) -> str:
    """Return the options to add, or the whole command if some must also be removed."""
    arguments = shlex.split(evaluation.run.command)
    if _remove_conflicts(arguments, changes) == arguments:
        return " ".join(_format_options(changes))
    return format_rerun_command(evaluation, **changes)


def format_drop_command(evaluation: Evaluation, column: str, **changes: object) -> str:
    """Return the command that evaluates without `column`, or "" if it is the only feature."""
    history = evaluation.history
    if len(evaluation.data.features) == 1 and not (history and history.is_used):
        return ""
    return format_rerun_command(evaluation, drop=column, **changes)


def format_entity_command(evaluation: Evaluation, history: HistorySummary) -> str:
    """Return the command that evaluates with the history of the detected entities."""
    entities = list(history.entities)
    if evaluation.setting.time:
        return format_rerun_command(evaluation, entity=entities)
    return format_rerun_command(evaluation, time=history.time_column, entity=entities)


def format_predict_command(evaluation: Evaluation) -> str:
    """Return the command that applies the saved policy at the first scenario's costs."""
    setting = evaluation.setting
    options: dict[str, object] = {}
    if not setting.costs.is_explicit:
        options["ratio"] = format_ratio(evaluation.scenarios[0].ratio)
    options["capacity"] = [
        _format_capacity(capacity, evaluation) for capacity in setting.constraints.batch_capacities
    ]
    options["out"] = "decisions.csv"
    return _format_policy_command("predict", evaluation, options)


def format_step_commands(evaluation: Evaluation) -> dict[str, str]:
    """Return a command for each step of the playbook that has one in this run, by section."""
    is_binary = evaluation.setting.costs.is_binary
    ratio = evaluation.scenarios[0].ratio
    can_update = evaluation.setting.constraints.allows_recalibration
    monitor_options = {"update": "recalibrated.json"} if can_update else {}
    commands = {
        "Costs": f"costkit pick results.json --ratio {format_ratio(2 * ratio)}",
        "Validation": _format_trial_command(evaluation, seed=evaluation.run.seed + 1),
        "Metrics": f"costkit pick results.json --ratio {format_ratio(ratio)} --json",
        "Deployment": format_predict_command(evaluation),
        "Monitoring": _format_policy_command("monitor", evaluation, monitor_options),
    }

    top_feature = _find_most_important_feature(evaluation)
    if top_feature is not None:
        commands["Probabilities"] = _format_trial_command(evaluation, segment=top_feature)
    if not evaluation.data.scores:
        commands["Treatment"] = _format_trial_command(evaluation, treatments=["all"])
        if top_feature is not None:
            commands["Data"] = format_drop_command(evaluation, top_feature, out=_TRIAL_DIRECTORY)
    if is_binary:
        capacity = _format_trial_capacity(evaluation)
        commands["Strategy"] = _format_trial_command(evaluation, capacity=capacity)
    return commands


def _find_most_important_feature(evaluation: Evaluation) -> str | None:
    """Return the most important input column, skipping derived features and entities.

    Dropping an entity would leave its history features, and it has too many values to segment by.
    """
    history = evaluation.history
    entities = history.entities if history and history.is_requested else ()
    for column in evaluation.effects or evaluation.feature_importances:
        if column in evaluation.data.features and column not in entities:
            return column
    return None


def _format_trial_command(evaluation: Evaluation, **changes: object) -> str:
    return format_rerun_command(evaluation, **changes, out=_TRIAL_DIRECTORY)


def _format_trial_capacity(evaluation: Evaluation) -> str:
    """Return half of the recommended flag rate as a whole percentage of at least one row."""
    half_percent = round(50 * evaluation.scenarios[0].recommended.flag_rate)
    one_row_percent = math.ceil(100 / evaluation.data.row_count)
    return f"{max(half_percent, one_row_percent)}%"


def _format_policy_command(
    subcommand: str, evaluation: Evaluation, options: Mapping[str, object]
) -> str:
    file_format_options = {
        name: value
        for name, value in evaluation.run.options.items()
        if name in _FILE_FORMAT_OPTIONS
    }
    history = evaluation.history
    history_options = {"history": HISTORY_PLACEHOLDER} if history and history.is_used else {}
    arguments = _format_options({**history_options, **file_format_options, **options})
    return " ".join([f"costkit {subcommand} policy.json NEW.csv", *arguments])


def _format_capacity(capacity: Capacity, evaluation: Evaluation) -> str:
    """Return the value of a `--capacity` option.

    A capacity given as a count of the evaluated rows is stored, and so printed, as a percentage.
    """
    text = f"{100 * capacity.amount:.10g}%" if capacity.is_fraction else f"{capacity.amount:.0f}"
    if capacity.period:
        text += f"/{capacity.period}"

    costs = evaluation.setting.costs
    return text if costs.is_binary else f"{costs.actions[capacity.action]}={text}"


def _format_options(options: Mapping[str, Any]) -> list[str]:
    """Return one "--name value" string for each occurrence of an option on the command line."""
    formatted_options = []
    for name, value in options.items():
        for argument in _convert_to_arguments(name, value):
            formatted_options.append(format_option(name, argument))
    return formatted_options


def _convert_to_arguments(name: str, value: Any) -> list[Any]:
    """Return one value for each time that the option `name` is to be given."""
    if name == "costs" and not isinstance(value, str):
        return [json.dumps(value, ensure_ascii=False, separators=(",", ":"))]
    if name in COMMA_SEPARATED_OPTIONS:
        items = [f"{item:.10g}" if isinstance(item, float) else item for item in value]
        return [",".join(items)]
    return value if isinstance(value, list) else [value]


def _remove_conflicts(arguments: list[str], changes: Mapping[str, object]) -> list[str]:
    """Return `arguments` without the options that `changes` replace or contradict."""
    remaining = list(arguments)
    for index in reversed(range(len(arguments) - 1)):
        flag, value = arguments[index : index + 2]
        if any(_is_conflict(flag, value, *change) for change in changes.items()):
            del remaining[index : index + 2]
    return remaining


def _is_conflict(flag: str, value: str, new_name: str, new_value: object) -> bool:
    """Return whether the existing option `flag value` cannot stay beside the new option."""
    if flag == format_option(new_name):
        return new_name not in _REPEATABLE_OPTIONS
    if flag == format_option("ratios"):
        return new_name.startswith("cost_")
    if flag in (format_option("min_recall"), format_option("min_precision")):
        # The suggested capacity halves the flag rate, which could not meet the minimum.
        return new_name == "capacity"

    column = value.rpartition(":")[0] if flag == format_option("monotone") else value
    is_same_column = normalize_value(column) == normalize_value(str(new_value))
    conflicting_flags = [format_option(name) for name in _CONFLICTING_ROLES.get(new_name, ())]
    return is_same_column and flag in conflicting_flags
