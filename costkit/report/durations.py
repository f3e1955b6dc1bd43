"""Rounded durations of a temporal run, in calendar units or in the unit of its time column."""

import math
from typing import NamedTuple

from costkit.decision.periods import DAYS_PER_PERIOD
from costkit.report.formats import format_count, format_number, quote_name
from costkit.report.messages import format_message
from costkit.results.temporal import TemporalSummary

# With fewer whole units than this, rounding would change a duration too much.
MIN_UNIT_COUNT = 2


class DurationUnit(NamedTuple):
    """A key of the message table `[duration]`, and its `length` in the unit of stored durations."""

    name: str
    length: float
    column: str

    def format_number(self, duration: float) -> str:
        """Return `duration` in this unit, without the unit's name."""
        unit_count = duration / self.length
        # A calendar unit is selected to suit the duration, whereas the column's unit is fixed.
        min_rounded_count = 10 if self.name == "column_unit" else 1
        if unit_count >= min_rounded_count:
            return format_number(round(unit_count))
        return format_number(unit_count, significant_digits=2)

    def append_name(self, amount: str) -> str:
        """Return `amount`, a formatted number or range, followed by the unit's name."""
        return format_message(
            f"duration.{self.name}",
            amount=amount,
            column=quote_name(self.column),
            count=1 if amount == "1" else None,
        )


def select_duration_unit(duration: float, temporal: TemporalSummary) -> DurationUnit:
    """Return the largest unit of which `duration` has at least `MIN_UNIT_COUNT`."""
    if not temporal.is_in_days:
        return DurationUnit("column_unit", 1, temporal.column)
    for name in ("year", "month", "week", "day"):
        if duration >= MIN_UNIT_COUNT * DAYS_PER_PERIOD[name]:
            return DurationUnit(name, DAYS_PER_PERIOD[name], temporal.column)
    return DurationUnit("hour", DAYS_PER_PERIOD["hour"], temporal.column)


def format_duration(duration: float, temporal: TemporalSummary) -> str:
    """Return a phrase such as "3 months" or "90 units of “step”"."""
    unit = select_duration_unit(duration, temporal)
    return unit.append_name(unit.format_number(duration))


def format_minimum_duration(duration: float, column: str, *, is_in_days: bool) -> str:
    """Return `duration` rounded up to whole days or hours, or unrounded in the unit of `column`."""
    if not is_in_days:
        unit = DurationUnit("column_unit", 1, column)
        return unit.append_name(format_number(duration, significant_digits=12))

    name = "day" if duration >= MIN_UNIT_COUNT else "hour"
    unit = DurationUnit(name, DAYS_PER_PERIOD[name], column)
    # A stored duration is rounded, so that 1 hour can be 1.0000000001 hours.
    unit_count = round(duration / unit.length, 6)
    return unit.append_name(format_count(math.ceil(unit_count)))
