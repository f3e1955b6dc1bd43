"""Calendar periods, and the volumes and delays that are expressed in them."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from costkit.decision.arrays import Floats, Ints
from costkit.errors import InputError

DAYS_PER_PERIOD = {
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 30.4375,
    "quarter": 91.3125,
    "year": 365.25,
}
_MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
# 1 January 1970 was a Thursday.
_DAYS_FROM_MONDAY_TO_EPOCH = 3
# Keeps a time that is exactly on a period boundary from being rounded into the previous period.
_ROUNDING_TOLERANCE = 1e-9

_GROUPED_INTEGER_PATTERN = r"[1-9]\d{0,2}(?:[, _]\d{3})+"
_DECIMAL_PATTERN = r"\d+(?:\.\d+)?"
_VOLUME_PATTERN = (
    rf"(?P<number>{_GROUPED_INTEGER_PATTERN}|{_DECIMAL_PATTERN})(?P<suffix>[km]?)"
    rf" ?/ ?(?P<period>{'|'.join(DAYS_PER_PERIOD)})"
)
_SUFFIX_MULTIPLIERS = {"": 1, "k": 1e3, "m": 1e6}
_DELAY_PATTERN = rf"(?P<number>{_DECIMAL_PATTERN}) ?(?P<unit>[a-z]*)"


def compute_period_indices(days: Floats, period: str) -> Ints:
    """Return the index of the calendar `period` of each time, given in days since 1970.

    A week starts on Monday.
    """
    if period in _MONTHS_PER_PERIOD:
        dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
        months = dates.astype("datetime64[M]").astype(np.int64)
        return months // _MONTHS_PER_PERIOD[period]

    elapsed_periods = (days + _DAYS_FROM_MONDAY_TO_EPOCH) / DAYS_PER_PERIOD[period]
    return np.floor(elapsed_periods + _ROUNDING_TOLERANCE).astype(np.int64)


def compute_duration_in_days(days: Floats) -> float:
    """Return the number of days that the times cover, counting one median step for the last."""
    steps = np.diff(np.unique(days))
    if not len(steps):
        return 1.0
    return float(steps.sum() + np.median(steps))


@dataclass(frozen=True)
class Volume:
    """A number of `rows` per `period`, or in total if that is None. `unit` is the currency."""

    rows: float
    period: str | None
    unit: str = ""

    @classmethod
    def from_text(cls, text: str, unit: str = "") -> Self:
        """Parse a volume such as "20000/month", "20,000/month" or "20k/month"."""
        match = re.fullmatch(_VOLUME_PATTERN, str(text).strip().lower())
        if match:
            number = float(re.sub("[, _]", "", match["number"]))
            if number:
                return cls(number * _SUFFIX_MULTIPLIERS[match["suffix"]], match["period"], unit)
        raise InputError(
            f"{str(text)!r} is not a volume. Give `volume` rows per hour, day, week, month, "
            "quarter or year, such as 20000/month."
        )

    def compute_rows_per(self, period: str) -> float:
        """Convert the volume to a number of rows per `period`."""
        return self.rows * DAYS_PER_PERIOD[period] / DAYS_PER_PERIOD[self.period or period]


def parse_delay(text: str | float) -> float:
    """Return the days in "30d" or "2 weeks". A bare number is in the unit of the time column."""
    match = re.fullmatch(_DELAY_PATTERN, str(text).strip().lower())
    if match:
        number = float(match["number"])
        if not match["unit"]:
            return number
        # Any prefix of the plural is accepted: "w", "week" and "weeks".
        for period, days in DAYS_PER_PERIOD.items():
            if f"{period}s".startswith(match["unit"]):
                return number * days
    raise InputError(f"{str(text)!r} is not a delay. Give `label_delay` such as 30d or 2w.")
