"""Prints the results of commands."""

import json
from typing import Any

import click


def print_json(document: dict[str, Any]) -> None:
    """Print `document` to standard output as indented JSON."""
    click.echo(json.dumps(document, indent=1))


def print_table_summary(
    summary: dict[str, Any], text: str, *, as_json: bool, is_table_on_stdout: bool
) -> None:
    """Print the `summary` of a command that writes a table, as JSON or as `text`.

    If the table occupies standard output, `text` goes to standard error, even with `as_json`.
    """
    if is_table_on_stdout:
        click.echo(text, err=True)
    elif as_json:
        print_json(summary)
    else:
        click.echo(text)
