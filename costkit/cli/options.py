"""Functions that define options, and the options that several commands share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

type Decorator = Callable[[Any], Any]

_LINE_NUMBER = click.IntRange(min=1)
_FRACTION = click.FloatRange(0, 1, min_open=True, max_open=True)


def define_option(usage: str, help: str, *, default: Any = None, **settings: Any) -> Decorator:
    """Define an option that takes one value. `usage` is its name and metavar, as in "--seed N".

    `settings` are passed to `click.option`.
    """
    name, metavar = usage.split()
    # click would silently use the last of several values, so the callback receives them all.
    callback = partial(_get_single_value, default)
    return click.option(
        name, metavar=metavar, help=help, multiple=True, callback=callback, **settings
    )


def define_list_option(usage: str, help: str, *parameter_name: str, **settings: Any) -> Decorator:
    """Define an option whose values from all of its occurrences are collected in a tuple."""
    name, metavar = usage.split()
    return click.option(
        name, *parameter_name, metavar=metavar, help=help, multiple=True, **settings
    )


def define_repeatable_option(
    usage: str, help: str, *parameter_name: str, **settings: Any
) -> Decorator:
    """Define a list option whose help says that it can be repeated."""
    return define_list_option(usage, f"{help} Repeatable.", *parameter_name, **settings)


def define_flag(name: str, help: str, *parameter_name: str) -> Decorator:
    """Define an option that takes no value."""
    return click.option(name, *parameter_name, help=help, is_flag=True)


def _get_single_value(
    default: Any, context: click.Context, parameter: click.Parameter, values: tuple[Any, ...]
) -> Any:
    """Return an option's value or `default`. Raise `click.UsageError` for conflicting values."""
    if not values:
        return default
    if any(value != values[0] for value in values[1:]):
        raise click.UsageError(f"{parameter.opts[0]} takes one value, and was given {len(values)}.")
    return values[0]


def _parse_output_path(text: str) -> Path | None:
    """Return `text` as a path, or None for "-", which means standard output."""
    return None if text == "-" else Path(text)


history_option = define_option(
    "--history DATA", "The log so far, with the known labels, if evaluated with --entity."
)
accept_change_option = define_repeatable_option(
    "--accept-change COL", "Continue although this column has changed."
)
capacity_option = define_repeatable_option(
    "--capacity N", "Maximum rows to flag: 200, 5%, 50/day, review=50/day."
)
jobs_option = define_option("--jobs N", "Number of threads. [default: all cores]", type=int)
json_option = define_flag("--json", "Print the result as JSON.", "as_json")
language_option = define_option("--lang en|fa", "Language of the first screen and the playbook.")
output_directory_option = define_option(
    "--out DIR",
    "Output directory. [default: outputs/<name of DATA>]",
    type=click.Path(file_okay=False, path_type=Path),
)
output_file_option = define_option(
    "--out FILE", "Output file. [default: standard output]", type=_parse_output_path
)
prevalence_option = define_option(
    "--prevalence P", "Positive rate in the population.", type=_FRACTION
)
ratio_option = define_option("--ratio R", "False alarm : miss. [default: the first evaluated]")
scheduler_option = define_option("--scheduler ADDRESS", "Run on this Dask cluster.")
seed_option = define_option("--seed N", "Random seed.", type=click.IntRange(min=0), default=0)
target_option = define_option("--target COL", "Column of labels.", required=True)
verbatim_option = define_flag(
    "--verbatim", "Do not escape text that a spreadsheet would run as a formula."
)

_READ_OPTIONS = [
    define_option("--encoding NAME", "Text encoding, such as utf-8 or cp1252."),
    define_option("--sheet NAME", "Sheet of a workbook, by name or number."),
    define_option("--separator CHAR", "Cell separator: a character, or tab or space."),
    define_option("--header-line N", "Line with the column names.", type=_LINE_NUMBER),
    define_flag("--no-header", "The file has no header: use column1, column2, and so on."),
    define_flag("--rename-repeats", "Rename a second column of the same name to NAME_2."),
    define_repeatable_option("--skip-line N", "Skip this line.", "skip_lines", type=_LINE_NUMBER),
    define_option("--totals skip|keep", "What to do with a last row of totals."),
    define_option("--decimal .|,", "Decimal mark."),
    define_option("--date-order dmy|mdy", "Day first or month first."),
    define_repeatable_option("--missing WORD", "Treat this value as missing."),
    define_repeatable_option("--categorical COL", "Read this column as categories."),
]


def add_read_options(command: Any) -> Any:
    """Add the options that control how a table is read to `command`."""
    # Decorators apply from the bottom up, so the reverse order lists them as above.
    for add_option in reversed(_READ_OPTIONS):
        command = add_option(command)
    return command
