"""The history features to try on a log, over windows that suit the pace of its entities."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costkit.decision.arrays import Floats
from costkit.features.history.definitions import (
    AmountMean,
    AmountRatio,
    AmountShift,
    AmountTotal,
    DistinctCount,
    EventCount,
    HistoryFeature,
    MeanInterval,
    PositiveRate,
    StreakAge,
    StreakLength,
    TimeSinceEvent,
)
from costkit.features.history.index import EventIndex
from costkit.features.history.naming import DAYS_PER_UNIT, find_largest_unit

# Round lengths that grow by factors of about 3: in days, and in the unit of a numeric time.
_CALENDAR_WINDOWS = (
    *(seconds * DAYS_PER_UNIT["second"] for seconds in (1, 10)),
    *(minutes * DAYS_PER_UNIT["minute"] for minutes in (1, 5, 15)),
    *(hours * DAYS_PER_UNIT["hour"] for hours in (1, 3, 12)),
    *(1.0, 3.0, 7.0, 14.0, 30.0, 90.0, 180.0, 365.0, 730.0, 1825.0),
)
# For monthly snapshots: each always holds the same number of earlier months.
_MONTHLY_WINDOWS = (31.0, 62.0, 92.0, 184.0, 366.0, 731.0, 1827.0)
_MIN_DAYS_PER_MONTH = 28
_NUMERIC_WINDOWS = tuple(
    float(f"{mantissa}e{exponent}") for exponent in range(-6, 18) for mantissa in (1, 3)
)
# Of the lengths that suit a log, the longest are all tried, and every second one below them.
_LONG_WINDOW_COUNT = 6
_SHORT_WINDOW_COUNT = 4
# The shortest window holds an earlier event for at least this fraction of the rows.
_MIN_OCCUPIED_FRACTION = 0.05
# The whole log's windows hold at least this many positives on average, or they would be noise.
_MIN_OVERALL_POSITIVES = 20
# A distinct count of a single row visits every event in its window.
_MAX_DISTINCT_WINDOW_EVENTS = 200
_MIN_ACTIVE_DAYS_WINDOW = 7
_MAX_PACE_ROWS = 20_000


@dataclass(frozen=True)
class CandidateGenerator:
    """Proposes features of the log in `index`, which covers the duration `span`.

    `categories` are the columns, other than `entities`, whose values can be new to an entity.
    `prevalence` is None if labels may not be used.
    """

    index: EventIndex
    span: float
    entities: Sequence[str]
    categories: Sequence[str]
    prevalence: float | None

    def generate_features(self) -> Iterator[HistoryFeature]:
        for name in self.entities:
            yield from self._generate_for_entity(name)
        yield from self._generate_for_whole_log()

    @cached_property
    def _time_step(self) -> float:
        """The median time since the log's previous distinct time."""
        return float(np.median(self._measure_intervals(())))

    @property
    def _round_lengths(self) -> Sequence[float]:
        if not self.index.schema.has_dates:
            return _NUMERIC_WINDOWS
        return _MONTHLY_WINDOWS if self._time_step >= _MIN_DAYS_PER_MONTH else _CALENDAR_WINDOWS

    def _generate_for_entity(self, name: str) -> Iterator[HistoryFeature]:
        entity = (name,)
        intervals = self._measure_intervals(entity)
        if not len(intervals):
            return
        windows = self._choose_windows(float(np.quantile(intervals, _MIN_OCCUPIED_FRACTION)))
        typical_interval = float(np.median(intervals))
        # Means and rates need windows that usually hold an event.
        long_windows = [window for window in windows if window >= typical_interval] or windows[-1:]
        unit = self._choose_unit(typical_interval)

        yield TimeSinceEvent(entity, windows[-1], "all", "last", unit)
        for window in self._select_complete_windows(windows):
            yield EventCount(entity, window, "all")
        for window in long_windows:
            yield MeanInterval(entity, window, unit)
        yield from self._generate_amount_features(entity, windows, long_windows)
        yield from self._generate_pair_features(name, windows, typical_interval)
        yield from self._generate_label_features(entity, long_windows)

    def _generate_amount_features(
        self, entity: tuple[str, ...], windows: list[float], long_windows: list[float]
    ) -> Iterator[HistoryFeature]:
        # A usual amount takes one of the longest windows, and a recent one must be clearly shorter.
        for column in self.index.schema.resolutions:
            for window in long_windows[-3:]:
                yield AmountRatio(entity, window, column, "all")
            for window in self._select_complete_windows(windows):
                yield AmountTotal(entity, window, column)
            for window in windows[:-2]:
                yield AmountShift(entity, windows[-1], column, window)
            if self.prevalence is not None:
                yield AmountRatio(entity, windows[-1], column, "negative")
                for window in long_windows[-2:]:
                    yield AmountMean(entity, window, column, "positive")

    def _generate_pair_features(
        self, name: str, windows: list[float], typical_interval: float
    ) -> Iterator[HistoryFeature]:
        complete_windows = self._select_complete_windows(windows)
        max_window = _MAX_DISTINCT_WINDOW_EVENTS * typical_interval
        distinct_windows = [window for window in complete_windows if window <= max_window]
        for column in [*self.entities, *self.categories]:
            if column == name:
                continue
            pair = tuple(sorted([name, column]))
            yield EventCount(pair, complete_windows[-1], "all")
            for window in distinct_windows[::-2]:
                yield DistinctCount((name,), window, column)

        schema = self.index.schema
        for window in distinct_windows:
            if schema.has_dates and window >= _MIN_ACTIVE_DAYS_WINDOW:
                yield DistinctCount((name,), window, schema.time_column)

    def _generate_label_features(
        self, entity: tuple[str, ...], windows: list[float]
    ) -> Iterator[HistoryFeature]:
        if self.prevalence is None:
            return
        unit = self._choose_unit(windows[-1] / 10)
        yield StreakLength(entity, windows[-1])
        yield StreakAge(entity, windows[-1], unit)
        yield TimeSinceEvent(entity, windows[-1], "positive", "last", unit)
        yield TimeSinceEvent(entity, windows[-1], "negative", "last", unit)
        for window in windows:
            yield PositiveRate(entity, window, self.prevalence)
        for window in self._select_complete_windows(windows):
            yield EventCount(entity, window, "positive")
            yield TimeSinceEvent(entity, window, "positive", "first", unit)

    def _generate_for_whole_log(self) -> Iterator[HistoryFeature]:
        events = self.index.events
        positive_count = np.count_nonzero(events.labels == 1) or len(events.times) / 100
        min_length = max(self._time_step, self.span * _MIN_OVERALL_POSITIVES / positive_count)
        windows = self._choose_windows(min_length)
        for window in self._select_complete_windows(windows)[:3]:
            yield EventCount((), window, "all")
            if self.prevalence is not None:
                yield PositiveRate((), window, self.prevalence)

    def _measure_intervals(self, entity: tuple[str, ...]) -> Floats:
        """Return the times since an entity's previous event, for some rows that have one."""
        events = self.index.events
        rows = events.take(slice(None, None, len(events.times) // _MAX_PACE_ROWS + 1))
        feature = TimeSinceEvent(entity, self.span, "all", "last", unit=1)
        intervals = self.index.compute_features({"interval": feature}, rows)["interval"]
        return intervals[~np.isnan(intervals)]

    def _choose_windows(self, min_length: float) -> list[float]:
        """Return round lengths in ascending order, up to the first that covers the whole log."""
        lengths = self._round_lengths
        possible_lengths = lengths[: bisect_left(lengths, self.span) + 1]
        windows = [length for length in possible_lengths if length >= min_length]
        if not windows:
            return [possible_lengths[-1]]
        short_windows = windows[:-_LONG_WINDOW_COUNT]
        thinned_windows = short_windows[::-2][:_SHORT_WINDOW_COUNT]
        return sorted(thinned_windows) + windows[-_LONG_WINDOW_COUNT:]

    def _select_complete_windows(self, windows: list[float]) -> list[float]:
        """Return the windows that lie within the log for most of its rows.

        In a longer one, a count would grow with the age of the log, and later rows would exceed it.
        """
        return [window for window in windows if window <= self.span / 2] or windows[:1]

    def _choose_unit(self, typical_duration: float) -> float:
        """Return the unit in which such durations are easiest to read."""
        if not self.index.schema.has_dates:
            return 1.0
        return DAYS_PER_UNIT[find_largest_unit(typical_duration)]
