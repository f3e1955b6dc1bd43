"""The history features. Each is defined once, for a batch and for a single row alike.

A feature has an `entity`, the columns whose values an event must share with the row, and a `window`
length. `compute` returns its values, and `describe` its name in reports and reasons.
"""

import math
from typing import Any, Literal

from msgspec import Struct

from costkit.features.history.naming import FeatureNamer
from costkit.features.history.streams import Past, Stream, Window

_PSEUDO_EVENT_COUNT = 2


class _BaseFeature(Struct, frozen=True):
    entity: tuple[str, ...]
    window: float

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, apart from the time and the label."""
        return self.entity

    @property
    def uses_labels(self) -> bool:
        return False


class _SubsetFeature(_BaseFeature, frozen=True):
    subset: Literal["all", "positive", "negative"]

    @property
    def uses_labels(self) -> bool:
        return self.subset != "all"


class _ColumnFeature(_BaseFeature, frozen=True):
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.entity, self.column)


class EventCount(_SubsetFeature, frozen=True, tag="count"):
    """The number of events. With two entity columns, 0 marks a pair that is seen first."""

    def compute(self, past: Past) -> Any:
        return past.select_window(Stream(self.entity, self.subset), self.window).event_count

    def describe(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.window, is_delayed=self.uses_labels)
        return f"{namer.format_event(self.subset)}s {scope}"


class TimeSinceEvent(_SubsetFeature, frozen=True, tag="age"):
    """The age of the first or the last event, in multiples of `unit`."""

    position: Literal["first", "last"]
    unit: float

    def compute(self, past: Past) -> Any:
        window = past.select_window(Stream(self.entity, self.subset), self.window)
        time = window.first_time if self.position == "first" else window.last_time
        return _compute_age(past, time, self.unit)

    def describe(self, namer: FeatureNamer) -> str:
        event = f"the {self.position} {namer.format_event(self.subset)}"
        scope = namer.format_scope(self.entity, self.window, is_delayed=self.uses_labels)
        return f"{namer.format_unit(self.unit)} since {event} {scope}"


class MeanInterval(_BaseFeature, frozen=True, tag="interval"):
    """The mean time between consecutive events up to the row, in multiples of `unit`."""

    unit: float

    def compute(self, past: Past) -> Any:
        window = past.select_window(Stream(self.entity), self.window)
        return _divide(_compute_age(past, window.first_time, self.unit), window.event_count)

    def describe(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.window)
        return f"mean {namer.format_unit(self.unit)} between events {scope}"


class DistinctCount(_ColumnFeature, frozen=True, tag="distinct"):
    """The number of distinct values of `column`."""

    def compute(self, past: Past) -> Any:
        stream = Stream(self.entity, column=self.column)
        return past.select_window(stream, self.window).distinct_count

    def describe(self, namer: FeatureNamer) -> str:
        is_day = self.column == namer.time_column
        subject = "days with an event" if is_day else f"distinct {self.column} values"
        return f"{subject} {namer.format_scope(self.entity, self.window)}"


class AmountTotal(_ColumnFeature, frozen=True, tag="total"):
    """The sum of the amount in `column`."""

    def compute(self, past: Past) -> Any:
        window = past.select_window(Stream(self.entity, column=self.column), self.window)
        return window.total * past.schema.resolutions[self.column]

    def describe(self, namer: FeatureNamer) -> str:
        return f"total {self.column} {namer.format_scope(self.entity, self.window)}"


class _MeanFeature(_ColumnFeature, frozen=True):
    subset: Literal["all", "positive", "negative"]

    @property
    def uses_labels(self) -> bool:
        return self.subset != "all"

    def _compute_subset_mean(self, past: Past) -> Any:
        return _compute_mean(past, Stream(self.entity, self.subset, self.column), self.window)

    def _format_scope(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.window, is_delayed=self.uses_labels)
        return f"of {namer.format_event(self.subset)}s {scope}" if self.uses_labels else scope


class AmountMean(_MeanFeature, frozen=True, tag="mean"):
    """The mean of the amount in `column`."""

    def compute(self, past: Past) -> Any:
        return self._compute_subset_mean(past) * past.schema.resolutions[self.column]

    def describe(self, namer: FeatureNamer) -> str:
        return f"mean {self.column} {self._format_scope(namer)}"


class AmountRatio(_MeanFeature, frozen=True, tag="ratio"):
    """The row's amount, divided by the entity's mean."""

    def compute(self, past: Past) -> Any:
        return _divide(past.rows.values[self.column], self._compute_subset_mean(past))

    def describe(self, namer: FeatureNamer) -> str:
        return f"{self.column} against the mean {self._format_scope(namer)}"


class AmountShift(_ColumnFeature, frozen=True, tag="shift"):
    """The entity's mean amount in `recent_window`, divided by its mean in `window`."""

    recent_window: float

    def compute(self, past: Past) -> Any:
        stream = Stream(self.entity, column=self.column)
        recent_mean = _compute_mean(past, stream, self.recent_window)
        return _divide(recent_mean, _compute_mean(past, stream, self.window))

    def describe(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.recent_window)
        return f"mean {self.column} {scope} against {namer.format_window(self.window)}"


class _LabelFeature(_BaseFeature, frozen=True):
    @property
    def uses_labels(self) -> bool:
        return True


class PositiveRate(_LabelFeature, frozen=True, tag="rate"):
    """The fraction of positives among the known labels and some pseudo-events of rate `prior`."""

    prior: float

    def compute(self, past: Past) -> Any:
        positives = past.select_window(Stream(self.entity, "positive"), self.window)
        labelled = past.select_window(Stream(self.entity, "labelled"), self.window)
        positive_count = positives.event_count + _PSEUDO_EVENT_COUNT * self.prior
        return positive_count / (labelled.event_count + _PSEUDO_EVENT_COUNT)

    def describe(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.window, is_delayed=True)
        return f"{namer.positive_name} rate {scope}"


class _StreakFeature(_LabelFeature, frozen=True):
    def _select_streak(self, past: Past) -> Window:
        """Return the positives that no known negative follows."""
        positives = past.select_window(Stream(self.entity, "positive"), self.window)
        negatives = past.select_window(Stream(self.entity, "negative"), self.window)
        return positives.select_after(negatives.last_time)


class StreakLength(_StreakFeature, frozen=True, tag="streak"):
    """The number of consecutive positives among the latest known labels."""

    def compute(self, past: Past) -> Any:
        return self._select_streak(past).event_count

    def describe(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.window, is_delayed=True)
        return f"current streak of {namer.format_event('positive')}s {scope}"


class StreakAge(_StreakFeature, frozen=True, tag="streak-age"):
    """The time since the first of those positives, in multiples of `unit`."""

    unit: float

    def compute(self, past: Past) -> Any:
        return _compute_age(past, self._select_streak(past).first_time, self.unit)

    def describe(self, namer: FeatureNamer) -> str:
        scope = namer.format_scope(self.entity, self.window, is_delayed=True)
        return (
            f"{namer.format_unit(self.unit)} since the {namer.positive_name} streak began {scope}"
        )


HistoryFeature = (
    EventCount
    | TimeSinceEvent
    | MeanInterval
    | DistinctCount
    | AmountTotal
    | AmountMean
    | AmountRatio
    | AmountShift
    | PositiveRate
    | StreakLength
    | StreakAge
)


def _compute_mean(past: Past, stream: Stream, length: float) -> Any:
    window = past.select_window(stream, length)
    return _divide(window.total, window.event_count)


def _divide(numerator: Any, denominator: Any) -> Any:
    """Divide as NumPy does, but at the speed of Python's operator for a single row."""
    try:
        return numerator / denominator
    except ZeroDivisionError:
        return numerator * math.inf


def _compute_age(past: Past, time: Any, unit: float) -> Any:
    return (past.rows.times - time) / (unit * past.schema.ticks_per_unit)
