"""A live log: the recent events of each entity, which give the windows of one row at a time."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from costkit.dataset.labels import UNLABELLED
from costkit.features.history.events import Events
from costkit.features.history.spec import HistorySpec
from costkit.features.history.streams import Stream

# Events are kept for this multiple of the span, so that a row may arrive somewhat out of order.
RETENTION_FACTOR = 1.1
# Old events are evicted whenever the store has grown by this fraction, which amortises the scan.
_EVICTION_GROWTH = 0.25
_MIN_EVICTION_INTERVAL = 256


class EventStore:
    """Holds the events that the features of `spec` can still reach. It is not thread-safe."""

    def __init__(self, spec: HistorySpec) -> None:
        self._spec = spec
        # No event from this time on has been evicted.
        self.complete_since = -math.inf
        self._series: dict[Stream, dict[tuple[float, ...], _Series]] = defaultdict(dict)
        # The labels of the events that have a time and values, which only copies share.
        self._labels: dict[tuple[Any, ...], list[int]] = {}
        self._unscanned_times: list[float] = []
        self._eviction_interval = _MIN_EVICTION_INTERVAL
        # Computing the features once registers their streams.
        self.compute_features(Events(0.0, UNLABELLED, dict.fromkeys(spec.schema.types, 0.0)))

    def compute_features(self, row: Events) -> dict[str, float]:
        """Return the values that `EventIndex` gives for `row`."""
        past = _RowPast(self._spec, self._series, row)
        values = {name: feature.compute(past) for name, feature in self._spec.features.items()}
        if any(map(math.isnan, row.values.values())):
            for name, feature in self._spec.features.items():
                if not Stream(feature.entity).includes(row):
                    values[name] = math.nan
        return values

    def add_event(self, event: Events) -> None:
        for stream in self._series:
            if stream.includes(event):
                self._get_series(stream, event).insert(event.times, _get_value(stream, event))
        self._labels.setdefault(_get_identity(event), []).append(event.labels)

        self._unscanned_times.append(event.times)
        if len(self._unscanned_times) >= self._eviction_interval:
            # Counting back from the earliest of them keeps one mistyped time from evicting all.
            retention = self._spec.schema.convert_to_ticks(RETENTION_FACTOR * self._spec.span)
            self.evict_before(min(self._unscanned_times) - retention)

    def set_label(self, event: Events) -> bool:
        """Give its label to the stored event that equals `event`. Return whether there is one.

        Among copies, it goes to an unlabelled one. If there is none, it replaces a label.
        """
        labels = self._labels.get(_get_identity(event))
        if labels is None:
            return False
        index = labels.index(UNLABELLED) if UNLABELLED in labels else -1
        previous = event._replace(labels=labels[index])
        labels[index] = event.labels
        for stream in self._series:
            was_included = stream.includes(previous)
            if stream.includes(event) == was_included:
                continue
            series = self._get_series(stream, event)
            update = series.remove if was_included else series.insert
            update(event.times, _get_value(stream, event))
        return True

    def evict_before(self, time: float) -> None:
        self.complete_since = max(self.complete_since, time)
        for stream, series_by_key in self._series.items():
            for series in series_by_key.values():
                series.evict_before(time)
            self._series[stream] = {
                key: series for key, series in series_by_key.items() if series.times
            }
        self._labels = {
            identity: labels for identity, labels in self._labels.items() if identity[0] >= time
        }
        self._unscanned_times = []
        growth = round(_EVICTION_GROWTH * len(self._labels))
        self._eviction_interval = max(_MIN_EVICTION_INTERVAL, growth)

    def _get_series(self, stream: Stream, event: Events) -> _Series:
        series_by_key = self._series[stream]
        key = _get_key(stream, event)
        if key not in series_by_key:
            series_by_key[key] = _Series()
        return series_by_key[key]


class _Series:
    """The events of one entity in one stream, in order of time."""

    __slots__ = ("_totals", "times", "values")

    def __init__(self) -> None:
        self.times: list[float] = []
        self.values: list[float] = []
        # Entry i + 1 exceeds entry i by the value of event i. It is extended when it is read.
        self._totals = [0]

    def insert(self, time: float, value: float) -> None:
        index = bisect_right(self.times, time)
        self.times.insert(index, time)
        self.values.insert(index, value)
        del self._totals[index + 1 :]

    def remove(self, time: float, value: float) -> None:
        index = self.values.index(value, bisect_left(self.times, time))
        del self.times[index]
        del self.values[index]
        del self._totals[index + 1 :]

    def evict_before(self, time: float) -> None:
        count = bisect_left(self.times, time)
        del self.times[:count]
        del self.values[:count]
        self._totals = self._totals[count:] or [0]

    def sum_values(self, start: int, end: int) -> int:
        totals = self._totals
        for value in self.values[len(totals) - 1 : end]:
            totals.append(totals[-1] + int(value))
        return totals[end] - totals[start]


_EMPTY_SERIES = _Series()


@dataclass(slots=True)
class _RowWindow:
    """The slice from `start` to `end` of a series."""

    series: _Series
    start: int
    end: int

    @property
    def event_count(self) -> int:
        return self.end - self.start

    @property
    def first_time(self) -> float:
        return self.series.times[self.start] if self.end > self.start else math.nan

    @property
    def last_time(self) -> float:
        return self.series.times[self.end - 1] if self.end > self.start else math.nan

    @property
    def total(self) -> int:
        return self.series.sum_values(self.start, self.end)

    @property
    def distinct_count(self) -> int:
        return len(set(self.series.values[self.start : self.end]))

    def select_after(self, time: float) -> _RowWindow:
        if math.isnan(time):
            return self
        start = bisect_right(self.series.times, time, self.start, self.end)
        return _RowWindow(self.series, start, self.end)


class _RowPast:
    """The windows of one row."""

    def __init__(
        self, spec: HistorySpec, series: dict[Stream, dict[Any, _Series]], row: Events
    ) -> None:
        self.schema = spec.schema
        self.rows = row
        self._series = series
        self._ends: dict[Stream, tuple[_Series, float, int]] = {}

    def select_window(self, stream: Stream, length: float) -> _RowWindow:
        series, end_time, end = self._ends.get(stream) or self._search_end(stream)
        start = bisect_left(series.times, end_time - self.schema.convert_to_ticks(length))
        return _RowWindow(series, start, end)

    def _search_end(self, stream: Stream) -> tuple[_Series, float, int]:
        """Return the row's series, and the time and the index at which all its windows end."""
        series = self._series[stream].get(_get_key(stream, self.rows), _EMPTY_SERIES)
        delay = 0.0 if stream.subset == "all" else self.schema.delay_in_ticks
        end_time = self.rows.times - delay
        search = bisect_right if delay else bisect_left
        self._ends[stream] = (series, end_time, search(series.times, end_time))
        return self._ends[stream]


def _get_key(stream: Stream, event: Events) -> tuple[float, ...]:
    return tuple([event.values[name] for name in stream.entity])


def _get_value(stream: Stream, event: Events) -> float:
    return 0.0 if stream.column is None else event.values[stream.column]


def _get_identity(event: Events) -> tuple[Any, ...]:
    """Return the event's time and values, with None for NaN, which would not equal itself."""
    return (event.times, *[None if math.isnan(value) else value for value in event.values.values()])
