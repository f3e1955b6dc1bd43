"""The `costkit evaluate` command."""

from pathlib import Path
from typing import Any

import click

import costkit
from costkit.cli.config import config_option
from costkit.cli.options import (
    add_read_options,
    capacity_option,
    define_list_option,
    define_option,
    define_repeatable_option,
    jobs_option,
    json_option,
    language_option,
    output_directory_option,
    prevalence_option,
    scheduler_option,
    seed_option,
    target_option,
)
from costkit.cli.output import print_json
from costkit.cli.progress import show_progress
lazy from costkit.api.output_directory import resolve_output_directory
lazy from costkit.io.loading import get_source_name
lazy from costkit.report.worker import open_report_renderer
lazy from costkit.results.evaluation import Evaluation


@click.command()
@click.argument("data")
@target_option
@define_repeatable_option("--positive LABEL", "Positive label; by default the minority one.")
@define_repeatable_option("--negative LABEL", "Label to count as negative.")
@define_repeatable_option("--drop COL", "Column to exclude from the features.")
@define_repeatable_option(
    "--keep COL", "Column to use although it looks like an identifier: its values recur."
)
@define_list_option("--ratios LIST", "False alarm : miss, or 50..200. [default: 1:10,1:100,1:1000]")
@define_option("--cost-fp X", "Cost of a false positive: a number, a column, or 0.75*amount+2.")
@define_option("--cost-fn X", "Cost of a false negative.")
@define_option("--cost-tp X", "Cost of a true positive. [default: 0]")
@define_option("--cost-tn X", "Cost of a true negative. [default: 0]")
@define_option("--costs FILE", "TOML file or JSON text of a cost matrix.", type=click.UNPROCESSED)
@define_repeatable_option("--score COL", "Evaluate this score instead of fitting models.")
@define_option("--group COL", "Keep rows that share this value in one fold.")
@define_option("--time COL", "Train on earlier rows and test on later ones.")
@define_option("--label-delay D", "How long after its time a label is known, such as 30d.")
@define_repeatable_option(
    "--entity COL", "Learn from the history of each card, customer or the like."
)
@define_option("--weight COL", "Row weights.")
@prevalence_option
@capacity_option
@define_option("--min-recall R", "Minimum recall.", type=float)
@define_option("--min-precision P", "Minimum precision.", type=float)
@define_option("--current COL", "Decisions of the current rule, to compare with.")
@define_option("--volume N/PERIOD", "Give totals for this many rows, such as 20000/month.")
@define_option("--unit NAME", "Currency of the totals, such as EUR.")
@define_repeatable_option("--segment COL", "Break the metrics down by this column.")
@define_repeatable_option("--monotone COL:up|down", "Make the risk monotonic in this column.")
@define_list_option("--models LIST", "Any of blend, boosting, logistic and points.")
@define_list_option("--treatments LIST", "Any of none, weights, bagging and the samplers, or all.")
@define_option(
    "--max-rows N", "Subsample the majority class above N rows. [default: 300000]", type=int
)
@language_option
@seed_option
@jobs_option
@scheduler_option
@output_directory_option
@define_option(
    "--fail-on warn|fail",
    "Exit with 1 if a check has this status or a more severe one.",
    type=click.Choice(["warn", "fail"]),
)
@config_option
@json_option
@add_read_options
def evaluate(
    data: str, out: Path | None, as_json: bool, fail_on: str | None, **options: Any
) -> None:
    """Compare strategies on DATA and name the cheapest at each cost ratio.

    Writes a checklist, a report, the results and a policy to deploy.
    """
    given_options = {name: value for name, value in options.items() if value is not None}
    with open_report_renderer(options["jobs"]) as renderer:
        # An unusable output directory is reported before any model is fitted.
        output_directory = resolve_output_directory(out, get_source_name(data), data)
        with show_progress() as progress:
            result = costkit.evaluate(data, progress=progress, **given_options)
            result.write_with_renderer(output_directory, renderer)

    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(result.summary())
    click.echo(f"Wrote the report, checklist, results and policy to {output_directory}", err=True)

    failed_titles = _find_failed_check_titles(result.evaluation, fail_on)
    if failed_titles:
        click.echo(f"These checks did not pass: {'; '.join(failed_titles)}.", err=True)
    if failed_titles or not result.evaluation.meets_floors:
        raise SystemExit(1)


def _find_failed_check_titles(evaluation: Evaluation, fail_on: str | None) -> list[str]:
    """Return the distinct titles of the checks whose status is `fail_on` or more severe."""
    if fail_on is None:
        return []
    titles = [check.title for check in evaluation.checks if check.status in (fail_on, "fail")]
    return list(dict.fromkeys(titles))
