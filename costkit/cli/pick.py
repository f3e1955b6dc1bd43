"""The `costkit pick` command."""

import click

import costkit
from costkit.cli.options import define_option, json_option
from costkit.cli.output import print_json


@click.command()
@click.argument("results")
@define_option("--ratio R", "False alarm : miss, such as 1:250.", required=True)
@json_option
def pick(results: str, ratio: str, as_json: bool) -> None:
    """Name the strategy for any cost ratio from RESULTS, without fitting again."""
    recommendation = costkit.pick(results, ratio)
    if as_json:
        print_json(recommendation)
    else:
        click.echo(f"{recommendation['strategy']}\n{recommendation['summary']}")
