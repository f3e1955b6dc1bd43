"""The `--config FILE` option: a TOML file of defaults for a command's other parameters."""

import tomllib
from pathlib import Path
from typing import Any

import click

from costkit.errors import InputError, build_unknown_name_error

# In the file, these are relative to its directory.
_PATH_PARAMETERS = ("data", "costs", "out")


def _apply_config(
    context: click.Context, config_parameter: click.Parameter, path: Path | None
) -> None:
    """Set the values in the file at `path` as defaults, which the command line overrides."""
    if path is None:
        return

    config = _read_config(path)
    parameters_by_key = _index_parameters(context.command, excluded=config_parameter)

    context.default_map = {}
    for key, value in config.items():
        parameter = parameters_by_key.get(key.replace("-", "_"))
        if parameter is None:
            raise build_unknown_name_error(
                f"option in {path.name!r} called", key, parameters_by_key
            )

        if parameter.name in _PATH_PARAMETERS and isinstance(value, str) and value != "-":
            value = str(path.parent / value)
        if parameter.multiple and not isinstance(value, list):
            value = [value]
        context.default_map[str(parameter.name)] = value


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)!r} as UTF-8 TOML: {error}.") from error


def _index_parameters(
    command: click.Command, excluded: click.Parameter
) -> dict[str, click.Parameter]:
    """Return the parameters of `command` by option name and by Python name, in snake case."""
    parameters_by_key = {}
    for parameter in command.params:
        if parameter is excluded:
            continue
        for name in (*parameter.opts, str(parameter.name)):
            key = name.lstrip("-").replace("-", "_")
            parameters_by_key[key] = parameter
    return parameters_by_key


config_option = click.option(
    "--config",
    metavar="FILE",
    help="TOML file with DATA and options, such as a result's config.toml.",
    type=Path,
    is_eager=True,
    expose_value=False,
    callback=_apply_config,
)
