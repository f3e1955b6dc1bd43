"""The `costkit resample` command."""

from pathlib import Path
from typing import Any

import click

import costkit
from costkit.cli.options import (
    add_read_options,
    define_option,
    define_repeatable_option,
    json_option,
    output_file_option,
    seed_option,
    target_option,
    verbatim_option,
)
from costkit.cli.output import print_table_summary
from costkit.cli.progress import show_progress


def _parse_sampling_strategy(text: str) -> float | str:
    """Return `text` as a class ratio if it is a number, and otherwise as a strategy name."""
    try:
        return float(text)
    except ValueError:
        return text


@click.command()
@click.argument("data")
@target_option
@define_option("--sampler NAME", "Such as smote, undersample, enn or tomek.", required=True)
@define_option(
    "--sampling-strategy X",
    "Minority rows per majority row, or the classes to resample.",
    type=_parse_sampling_strategy,
)
@define_option("--cost X", "Each row's cost, for the cost-proportionate samplers.")
@define_repeatable_option("--ignore COL", "Exclude this column from the distance.")
@seed_option
@output_file_option
@verbatim_option
@json_option
@add_read_options
def resample(data: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Resample DATA and write it with its original units and labels."""
    # --json applies to whatever goes to standard output: the table, or else the summary.
    is_table_on_stdout = out is None
    is_table_json = as_json and is_table_on_stdout
    with show_progress(allow_bar=False) as progress:
        summary = costkit.resample(
            data, out=out, as_json=is_table_json, progress=progress, **options
        )

    text = _format_summary(summary)
    print_table_summary(summary, text, as_json=as_json, is_table_on_stdout=is_table_on_stdout)


def _format_summary(summary: dict[str, Any]) -> str:
    count_changes = []
    for label, count_before in summary["before"].items():
        count_after = summary["after"].get(label, 0)
        count_changes.append(f"{label!r} {count_before:,} to {count_after:,}")
    return f"Rows by label: {', '.join(count_changes)}; {summary['synthetic']:,} are synthetic."
