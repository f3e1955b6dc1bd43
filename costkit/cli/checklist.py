"""The `costkit checklist` command."""

from pathlib import Path

import click

import costkit
from costkit.cli.options import json_option, language_option, output_file_option
from costkit.cli.output import print_json


@click.command()
@click.argument("results", required=False)
@language_option
@output_file_option
@json_option
def checklist(results: str | None, lang: str | None, out: Path | None, as_json: bool) -> None:
    """Write the checklist for RESULTS, or without them the general one."""
    markdown = costkit.checklist(results, out, lang=lang)
    if as_json:
        checks = costkit.load_results(results)["checks"] if results else []
        print_json({"checks": checks, "markdown": markdown})
    elif out is None:
        click.echo(markdown.rstrip("\n"))
