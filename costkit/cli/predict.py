"""The `costkit predict` command."""

from pathlib import Path
from typing import Any

import click

import costkit
from costkit.cli.options import (
    accept_change_option,
    add_read_options,
    capacity_option,
    define_option,
    history_option,
    jobs_option,
    json_option,
    output_file_option,
    prevalence_option,
    ratio_option,
    scheduler_option,
    verbatim_option,
)
from costkit.cli.output import print_table_summary
from costkit.cli.progress import show_progress


@click.command()
@click.argument("policy")
@click.argument("data")
@history_option
@ratio_option
@capacity_option
@define_option("--time COL", "Dates for a capacity per period. [default: as evaluated]")
@define_option("--reasons N", "Add each row's N main reasons.", type=int)
@accept_change_option
@prevalence_option
@output_file_option
@verbatim_option
@jobs_option
@scheduler_option
@json_option
@add_read_options
def predict(policy: str, data: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Add a probability and a decision to each row of DATA, a file or a directory of parts."""
    # --json applies to whatever goes to standard output: the table, or else the summary.
    is_table_on_stdout = out is None
    is_table_json = as_json and is_table_on_stdout
    with show_progress(allow_bar=not is_table_on_stdout) as progress:
        summary = costkit.predict(
            policy, data, out, as_json=is_table_json, progress=progress, **options
        )

    text = _format_summary(summary)
    print_table_summary(summary, text, as_json=as_json, is_table_on_stdout=is_table_on_stdout)


def _format_summary(summary: dict[str, Any]) -> str:
    action_counts = [f"{count:,} {action!r}" for action, count in summary["decisions"].items()]
    return (
        f"Decided {summary['rows']:,} rows at {summary['ratio']} by {summary['strategy']}: "
        f"{', '.join(action_counts)}."
    )
