"""The `costkit monitor` command."""

from pathlib import Path
from typing import Any

import click

import costkit
from costkit.cli.options import (
    accept_change_option,
    add_read_options,
    define_option,
    history_option,
    jobs_option,
    json_option,
    output_directory_option,
    prevalence_option,
    ratio_option,
)
from costkit.cli.output import print_json


@click.command()
@click.argument("policy")
@click.argument("data")
@history_option
@define_option("--target COL", "Column of labels. [default: as evaluated, if DATA has it]")
@define_option("--by COL[:PERIOD]", "Break down by a column, or by day, week or month.")
@ratio_option
@prevalence_option
@define_option("--label-delay D", "Time until a label is final, or 0. [default: as evaluated]")
@define_option("--update FILE", "Write a recalibrated policy to this file.")
@accept_change_option
@output_directory_option
@jobs_option
@json_option
@add_read_options
def monitor(policy: str, data: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Say whether to keep POLICY, given the newer rows in DATA. Exits with 1 if not."""
    categorical_columns = options.pop("categorical")
    if categorical_columns:
        raise click.UsageError(
            "--categorical is for fitting: a policy stores its column types. Omit it."
        )

    monitoring = costkit.monitor(policy, data, **options)
    if as_json:
        print_json(monitoring.to_dict())
    else:
        click.echo(monitoring.summary())

    output_directory = monitoring.write(out)
    click.echo(f"Wrote monitor.html and monitor.json to {output_directory}", err=True)

    update_path = options["update"]
    if update_path and monitoring.policy:
        click.echo(f"Wrote the recalibrated policy to {update_path}", err=True)
    elif update_path:
        click.echo(f"Did not write {update_path}: these rows cannot calibrate a policy.", err=True)

    if monitoring.verdict not in ("keep", "wait"):
        raise SystemExit(1)
