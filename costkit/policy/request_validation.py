"""Checks of a prediction request's arguments against the policy that should serve it."""

from collections.abc import Sequence

from costkit.decision.capacity import Capacity
from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.options import validate_fraction
from costkit.policy.data import PolicyData


def validate_prevalence(policy: PolicyData, prevalence: float) -> None:
    """Raise unless the policy has two classes and `prevalence` is between 0 and 1."""
    if policy.costs.n_classes != 2:
        raise InputError(
            f"`prevalence` needs a policy with two labels, not {policy.costs.n_classes}. Omit it."
        )
    validate_fraction("prevalence", prevalence)


def validate_prevalence_change(policy: PolicyData, capacities: Sequence[Capacity]) -> None:
    """Raise if predicting at another prevalence would invalidate the policy's constraints.

    A stored capacity is ignored if the request's `capacities` replace it.
    """
    uses_stored_constraint = bool(policy.limits) and not capacities
    if policy.limits.has_minimums or uses_stored_constraint:
        raise InputError(
            "This policy's constraints were fitted at the evaluated base rate, so `prevalence` "
            "would violate them. Evaluate again with `prevalence`."
        )


def resolve_time_column(
    policy: PolicyData, capacities: Sequence[Capacity], time: str | None
) -> tuple[str, ColumnType] | None:
    """Return the name and type of the date column, or None if no capacity has a period.

    `time` is the requested column. It defaults to the time column of the evaluation.
    """
    if not any(capacity.period for capacity in capacities):
        if time is not None:
            raise InputError("`time` is for a `capacity` per period, such as 50/day. Omit it.")
        return None

    time_column = policy.time
    if time is not None:
        time_column = (time, policy.types.get(time, ColumnType("date")))
    if time_column is None or time_column[1].kind != "date":
        raise InputError("A `capacity` per period needs a column of dates. Name it with `time`.")
    return time_column
