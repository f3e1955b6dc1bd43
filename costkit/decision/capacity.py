"""Capacities, and the text that users write them in: "200", "5%" or "review=50/day"."""

import re
from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from msgspec import Struct, field

from costkit.decision.allocation import TOLERANCE_FACTOR, Queue
from costkit.decision.arrays import Floats
from costkit.decision.costs import CostMatrix
from costkit.decision.periods import (
    DAYS_PER_PERIOD,
    compute_duration_in_days,
    compute_period_indices,
)
from costkit.errors import InputError, build_unknown_name_error
from costkit.text import convert_to_strings, find_column_index

_CAPACITY_PATTERN = re.compile(
    r"(?:(?P<action>.+?) ?[=:] ?)?"
    r"(?P<amount>[\d.]+) ?(?P<percent>%?)"
    rf"(?: ?/ ?(?P<period>{'|'.join(DAYS_PER_PERIOD)}))?"
)
_DECIMAL_PATTERN = re.compile(r"\d*\.?\d+")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}(?:[/,]|$))")


class Capacity(Struct, frozen=True):
    """The largest `amount` of rows that may get one action, as a count or as a fraction."""

    action: int
    amount: float
    is_fraction: bool = field(name="is_share")
    period: str | None = None

    def build_queue(self, days: Floats | None, weights: Floats, *, pro_rata: bool = False) -> Queue:
        """Return the queue of rows whose times are `days`.

        With `pro_rata`, the first and last period get less capacity if they hold fewer rows than
        an average period, since a history usually covers only a part of them.
        """
        periods = np.zeros(len(weights), np.intp)
        if self.period and days is not None:
            _, periods = np.unique(compute_period_indices(days, self.period), return_inverse=True)
        period_weights = np.bincount(periods, weights)

        multipliers = period_weights if self.is_fraction else np.ones(len(period_weights))
        if pro_rata and self.period and days is not None and not self.is_fraction:
            duration_in_days = compute_duration_in_days(days)
            average_weight = weights.sum() * DAYS_PER_PERIOD[self.period] / duration_in_days
            outer_periods = [0, -1]
            covered_fractions = period_weights[outer_periods] / average_weight
            multipliers[outer_periods] = np.minimum(covered_fractions, 1)
        capacities = multipliers * self.amount * TOLERANCE_FACTOR

        # A capacity per period is never combined with user weights, so these come from sampling.
        is_sample = bool(self.period and weights.max() > 1)
        return Queue(self.action, periods, capacities, weights, is_sample)


def format_capacity(capacity: object) -> str | None:
    """Return one capacity, a list of them or a dict by action in the command line's syntax."""
    if isinstance(capacity, Mapping):
        capacity = [f"{action}={amount}" for action, amount in capacity.items()]
    return ",".join(convert_to_strings(capacity)) or None


def parse_capacities(text: str, costs: CostMatrix) -> list[Capacity]:
    """Parse "200", "5%", "50/day" or, with more than two actions, "review=50/day,block=1%"."""
    capacities: dict[int, Capacity] = {}
    for item in _THOUSANDS_SEPARATOR.sub("", text).split(","):
        capacity = _parse_capacity(item.strip(), costs)
        is_pass_action = costs.is_binary and capacity.action == 0
        if capacity.action in capacities or is_pass_action:
            raise InputError("Give one `capacity` for each action, and none for letting rows pass.")
        capacities[capacity.action] = capacity
    if len(capacities) == costs.n_actions:
        raise InputError("Some action must have no `capacity`, to take the rows that are left.")
    return list(capacities.values())


def _parse_capacity(text: str, costs: CostMatrix) -> Capacity:
    match = _CAPACITY_PATTERN.fullmatch(text)
    if match is None or not _is_valid_amount(match["amount"], bool(match["percent"])):
        raise InputError(
            f"{text!r} is not a capacity. Give `capacity` a number of rows, such as 200, a "
            "percentage up to 100, such as 5%, or either per period, such as 50/day."
        )
    action = _find_action(match["action"], text, costs)
    is_percentage = bool(match["percent"])
    amount = Fraction(match["amount"]) / (100 if is_percentage else 1)
    return Capacity(action, float(amount), is_percentage, match["period"])


def _is_valid_amount(text: str, is_percentage: bool) -> bool:
    if not _DECIMAL_PATTERN.fullmatch(text):
        return False
    amount = Fraction(text)
    if is_percentage:
        return 0 < amount <= 100
    return amount > 0 and amount.is_integer()


def _find_action(name: str | None, text: str, costs: CostMatrix) -> int:
    """Return the index of the action `name`. With two actions, flagging is the default."""
    if name is not None:
        action = find_column_index(name, costs.actions)
        if action is None:
            raise build_unknown_name_error("action", name, costs.actions)
        return action
    if not costs.is_binary:
        example = costs.actions[-1] if costs.actions else 1
        raise InputError(
            "With more than two actions or labels, `capacity` names its action, as in "
            f"{example}={text}."
        )
    return 1
