"""The registry of check functions, and the types that they take and yield."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from costkit.report.messages import format_message
from costkit.results.evaluation import Evaluation, Status


class CheckOutcome(NamedTuple):
    """One result of a check. `command` is a whole command, or options to add to the user's."""

    status: Status
    message: str
    fix: str = ""
    command: str = ""


class CheckMessages(NamedTuple):
    """Access to the table `[check.<identifier>]` of the message catalogue."""

    identifier: str

    def format(self, key: str, /, **values: object) -> str:
        return format_message(f"check.{self.identifier}.{key}", **values)


# A check yields any number of outcomes, and none if it does not apply to the evaluation.
type CheckFunction = Callable[[Evaluation, CheckMessages], Iterator[CheckOutcome]]


class CheckDefinition(NamedTuple):
    identifier: str
    section: str
    function: CheckFunction


REGISTERED_CHECKS: list[CheckDefinition] = []


def register_check(identifier: str, *, section: str) -> Callable[[CheckFunction], CheckFunction]:
    """Return a decorator that adds a check function to the step `section` of the playbook.

    `identifier` is stored as the check's name in `results.json`, so it must not change. The
    catalogue needs a table `[check.<identifier>]` with at least `title` and `advice`.
    """

    def register_function(function: CheckFunction) -> CheckFunction:
        REGISTERED_CHECKS.append(CheckDefinition(identifier, section, function))
        return function

    return register_function
