"""The check of what the history of a log's entities adds, or would add."""

from collections.abc import Iterator

from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.history import describe_history
from costkit.results.evaluation import Evaluation, Status


@register_check("history", section="Data")
def check_history(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report the savings from history features, and ask if another run could raise them."""
    description = describe_history(evaluation)
    if description is None:
        return
    status: Status = "ask" if description.advice else "pass"
    yield CheckOutcome(status, description.finding, description.advice, description.command)
