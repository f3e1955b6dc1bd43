"""The `costkit export` command."""

from pathlib import Path
from typing import Any

import click

import costkit
from costkit.cli.options import define_option, output_file_option, ratio_option


@click.command()
@click.argument("policy")
@define_option("--to sql", "Output language.", default="sql")
@define_option("--table NAME", "Table or view to read.", required=True)
@define_option("--dialect NAME", "One of sqlite, duckdb and postgres. All get the same query.")
@ratio_option
@output_file_option
def export(policy: str, out: Path | None, **options: Any) -> None:
    """Write one query that decides as POLICY does."""
    query = costkit.export(policy, out, **options)
    if out is None:
        click.echo(query, nl=False)
