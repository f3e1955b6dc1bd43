"""The checklist: general advice for each check, and its outcomes for one evaluation."""

# Importing these modules registers their checks.
from costkit.report.checks import (  # noqa: F401
    costs,
    data,
    deployment,
    history,
    model,
    strategy,
    validation,
)
from costkit.report.checks.registry import (
    REGISTERED_CHECKS,
    CheckDefinition,
    CheckMessages,
    CheckOutcome,
)
from costkit.results.evaluation import Check, Evaluation

_SECTION_ORDER = (
    "Costs",
    "Data",
    "Validation",
    "Metrics",
    "Probabilities",
    "Treatment",
    "Strategy",
    "Deployment",
    "Monitoring",
)
# The sort is stable, so the checks of a section stay in the order of their definitions.
_CHECKLIST = sorted(
    REGISTERED_CHECKS, key=lambda definition: _SECTION_ORDER.index(definition.section)
)


def run_checks(evaluation: Evaluation) -> list[Check]:
    """Return the outcomes of all checks, in the current language and in playbook order."""
    checks = []
    for definition in _CHECKLIST:
        messages = CheckMessages(definition.identifier)
        for outcome in definition.function(evaluation, messages):
            checks.append(_build_check(definition, outcome))
    return checks


def build_general_checks() -> list[Check]:
    """Return every check with its general advice, for a playbook without an evaluation."""
    checks = []
    for definition in _CHECKLIST:
        advice = CheckMessages(definition.identifier).format("advice")
        checks.append(_build_check(definition, CheckOutcome("ask", advice)))
    return checks


def _build_check(definition: CheckDefinition, outcome: CheckOutcome) -> Check:
    return Check(
        name=definition.identifier,
        section=definition.section,
        title=CheckMessages(definition.identifier).format("title"),
        status=outcome.status,
        message=outcome.message,
        fix=outcome.fix,
        command=outcome.command,
    )


def get_warnings(evaluation: Evaluation) -> list[Check]:
    """Return the checks that need attention: suspected leaks, then failures, then the rest."""
    warnings = [check for check in evaluation.checks if check.status in ("warn", "fail")]
    return sorted(warnings, key=_get_severity_order)


def _get_severity_order(check: Check) -> tuple[bool, bool]:
    return check.name != "leaks", check.status != "fail"


def get_most_severe_check(evaluation: Evaluation) -> Check | None:
    """Return the one check that the report's first screen shows.

    Without any warning, that is the question about a dominant column, if there is one.
    """
    for check in get_warnings(evaluation):
        # The first screen reports a lack of signal in any case.
        if check.name != "ranking":
            return check
    for check in evaluation.checks:
        if check.name == "leaks" and check.command:
            return check
    return None
