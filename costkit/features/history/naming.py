"""The phrases from which the names of history features are composed."""

from typing import NamedTuple

from costkit.features.history.streams import Subset

# The units of a duration on a time column of dates, in days, the longest first.
DAYS_PER_UNIT = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}


class FeatureNamer(NamedTuple):
    """`positive_name` is the user's word for a positive row, such as "fraud"."""

    time_column: str
    has_dates: bool
    positive_name: str = "positive"

    def format_event(self, subset: Subset) -> str:
        if subset == "positive":
            return f"{self.positive_name} case"
        return f"non-{self.positive_name} case" if subset == "negative" else "event"

    def format_scope(
        self, entity: tuple[str, ...], window: float, *, is_delayed: bool = False
    ) -> str:
        """Return a phrase such as "for this terminal in the last 7 known days"."""
        owner = "for this " + " and ".join(entity) if entity else "overall"
        return f"{owner} in {self.format_window(window, is_delayed=is_delayed)}"

    def format_window(self, window: float, *, is_delayed: bool = False) -> str:
        count, unit = self._split_duration(window)
        words = ["the last"]
        if count != "1":
            words.append(count)
        if is_delayed:
            words.append("known")
        words.append(self._format_unit_name(unit, is_plural=count != "1"))
        return " ".join(words)

    def format_unit(self, length: float) -> str:
        """Return the plural name of the unit of this `length`, such as "hours"."""
        _, unit = self._split_duration(length)
        return self._format_unit_name(unit, is_plural=True)

    def format_duration(self, duration: float) -> str:
        count, unit = self._split_duration(duration)
        return f"{count} {self._format_unit_name(unit, is_plural=count != '1')}"

    def _split_duration(self, duration: float) -> tuple[str, str]:
        """Return the number and the unit of `duration`, such as "3" and "hour"."""
        if not self.has_dates:
            return f"{duration:.10g}", "unit"
        unit = find_largest_unit(duration)
        return f"{round(duration / DAYS_PER_UNIT[unit], 1):g}", unit

    def _format_unit_name(self, unit: str, *, is_plural: bool) -> str:
        name = f"{unit}s" if is_plural else unit
        return name if self.has_dates else f"{name} of {self.time_column}"


def find_largest_unit(days: float) -> str:
    """Return the longest unit of `DAYS_PER_UNIT` that fits in `days`, or else the shortest."""
    return next((name for name, length in DAYS_PER_UNIT.items() if length <= days), "second")
