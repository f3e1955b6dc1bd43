"""A whole log, indexed to give the windows of many rows by binary search.

An event's key is the complex number `entity code + time * 1j`. NumPy orders those by their real and
then their imaginary part, so each window is a slice of a stream's sorted keys.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Floats, Ints
from costkit.features.history.definitions import HistoryFeature
from costkit.features.history.events import Events, EventSchema
from costkit.features.history.streams import Stream

# Rows are processed in chunks of this size, which bounds the memory of intermediate arrays.
_CHUNK_SIZE = 2**14


class EventIndex:
    """Computes features for any rows, whether or not they are among its `events`.

    Each stream is indexed at its first use.
    """

    def __init__(self, schema: EventSchema, events: Events) -> None:
        self.schema = schema
        self.events = events.sort_by_time()
        self._entities: dict[tuple[str, ...], _EntityIndex] = {}
        self._streams: dict[Stream, _StreamIndex] = {}

    def compute_features(
        self, features: Mapping[str, HistoryFeature], rows: Events
    ) -> dict[str, Floats]:
        """Return the values of each feature. They are NaN for a row whose entity is missing."""
        columns: dict[str, Floats] = {name: np.empty(len(rows.times)) for name in features}
        for entity, entity_features in group_by_entity(features).items():
            codes = self.get_entity_index(entity).find_codes(rows)
            row_order = _argsort_codes(codes)
            for start in range(0, len(row_order), _CHUNK_SIZE):
                row_indices = row_order[start : start + _CHUNK_SIZE]
                past = _BatchPast(self, rows.take(row_indices), codes[row_indices])
                has_entity = Stream(entity).includes(past.rows)
                for name, feature in entity_features.items():
                    with np.errstate(all="ignore"):
                        values = feature.compute(past)
                    columns[name][row_indices] = np.where(has_entity, values, np.nan)
        return columns

    def get_entity_index(self, entity: tuple[str, ...]) -> _EntityIndex:
        if entity not in self._entities:
            self._entities[entity] = _EntityIndex(entity, self.events)
        return self._entities[entity]

    def get_stream_index(self, stream: Stream) -> _StreamIndex:
        if stream not in self._streams:
            self._streams[stream] = _StreamIndex(
                stream, self.get_entity_index(stream.entity), self.events
            )
        return self._streams[stream]


def group_by_entity(
    features: Mapping[str, HistoryFeature],
) -> dict[tuple[str, ...], dict[str, HistoryFeature]]:
    groups: dict[tuple[str, ...], dict[str, HistoryFeature]] = {}
    for name, feature in features.items():
        groups.setdefault(feature.entity, {})[name] = feature
    return groups


class _EntityIndex:
    """The sorted `keys` of all events for one tuple of entity columns, and the events' `order`."""

    def __init__(self, entity: tuple[str, ...], events: Events) -> None:
        self._entity = entity
        codes, levels = pd.factorize(self._combine_columns(events), use_na_sentinel=False)
        self._levels = pd.Index(levels)
        self.order = _argsort_codes(codes)
        self.keys = _pair_numbers(codes[self.order], events.times[self.order])

    def find_codes(self, rows: Events) -> Ints:
        """Return each row's entity code, or -1 if no event has its entity."""
        return self._levels.get_indexer(self._combine_columns(rows))

    def _combine_columns(self, events: Events) -> np.ndarray:
        columns = [events.values[name] for name in self._entity]
        if len(columns) == 2:
            return _pair_numbers(*columns)
        return columns[0] if columns else np.zeros(len(events.times))


class _StreamIndex:
    """The sorted `keys` of the events of one stream."""

    def __init__(self, stream: Stream, entity_index: _EntityIndex, events: Events) -> None:
        self._stream = stream
        self._events = events
        self._order = entity_index.order
        self._repeats: dict[float, tuple[Ints, Ints]] = {}
        is_included = stream.includes(events)
        # Unlike a mask, the slice shares the memory of the keys.
        self._selector = slice(None) if np.all(is_included) else is_included[self._order]
        self.keys = entity_index.keys[self._selector]

    def search_keys(self, keys: np.ndarray, side: Literal["left", "right"] = "left") -> Ints:
        """Return the insertion indices of `keys`, which are in order of their entities."""
        # Searching only the slice of these entities takes fewer steps, all within the cache.
        start, end = self.keys.searchsorted([keys[0].real - 0.5, keys[-1].real + 0.5])
        return start + self.keys[start:end].searchsorted(keys, side)

    @cached_property
    def cumulative_totals(self) -> Ints:
        """The sums of the first 0, 1, 2, ... values. An overflow cancels in their differences."""
        totals = np.zeros(len(self.keys) + 1, np.int64)
        np.cumsum(self._gather_values().astype(np.int64), out=totals[1:])
        return totals

    def get_repeats(self, length: float) -> tuple[Ints, Ints]:
        """Find the consecutive events of an entity with one value, at most `length` ticks apart.

        Return the sorted indices of the earlier and of the later event of each such pair.
        """
        if length not in self._repeats:
            entity_codes = self.keys.real
            times = self.keys.imag
            values = self._gather_values()
            # The sort is stable, and `keys` are in order of entity and time.
            order = np.argsort(values, kind="stable")
            earlier = order[:-1]
            later = order[1:]
            is_repeat = values[earlier] == values[later]
            is_repeat &= entity_codes[earlier] == entity_codes[later]
            is_repeat &= times[earlier] >= times[later] - length
            self._repeats[length] = (np.sort(earlier[is_repeat]), np.sort(later[is_repeat]))
        return self._repeats[length]

    def _gather_values(self) -> Floats:
        return self._events.values[str(self._stream.column)][self._order[self._selector]]


class _BatchPast:
    """The windows of `rows`, for the streams of the entity in which they have these `codes`."""

    def __init__(self, index: EventIndex, rows: Events, codes: Ints) -> None:
        self.schema = index.schema
        self.rows = rows
        self._index = index
        self._codes = codes
        self._windows: dict[tuple[Stream, float], _BatchWindow] = {}
        self._ends: dict[Stream, Ints] = {}

    def select_window(self, stream: Stream, length: float) -> _BatchWindow:
        if (stream, length) not in self._windows:
            self._windows[stream, length] = self._search_window(stream, length)
        return self._windows[stream, length]

    def _search_window(self, stream: Stream, length: float) -> _BatchWindow:
        stream_index = self._index.get_stream_index(stream)
        delay = 0.0 if stream.subset == "all" else self.schema.delay_in_ticks
        end_keys = _pair_numbers(self._codes, self.rows.times - delay)
        if stream not in self._ends:
            self._ends[stream] = stream_index.search_keys(
                end_keys, side="right" if delay else "left"
            )
        length_in_ticks = self.schema.convert_to_ticks(length)
        starts = stream_index.search_keys(end_keys - complex(0, length_in_ticks))
        return _BatchWindow(stream_index, self._codes, starts, self._ends[stream], length_in_ticks)


@dataclass(frozen=True)
class _BatchWindow:
    """The slices from `starts` to `ends` of a stream, each at most `length` ticks long."""

    stream_index: _StreamIndex
    codes: Ints
    starts: Ints
    ends: Ints
    length: float

    @property
    def event_count(self) -> Ints:
        return self.ends - self.starts

    @property
    def first_time(self) -> Floats:
        return self._gather_times(self.starts)

    @property
    def last_time(self) -> Floats:
        return self._gather_times(self.ends - 1)

    @property
    def total(self) -> Ints:
        totals = self.stream_index.cumulative_totals
        return totals[self.ends] - totals[self.starts]

    @property
    def distinct_count(self) -> Ints:
        # A repeat is no longer than the window, so one that starts before it also ends before its
        # end. The difference therefore counts the repeats that lie within it.
        earlier, later = self.stream_index.get_repeats(self.length)
        repeat_counts = later.searchsorted(self.ends) - earlier.searchsorted(self.starts)
        return self.event_count - repeat_counts

    def select_after(self, time: Floats) -> _BatchWindow:
        keys = _pair_numbers(self.codes, np.nan_to_num(time, nan=-np.inf))
        starts = self.stream_index.search_keys(keys, side="right")
        return replace(self, starts=starts.clip(self.starts, self.ends))

    def _gather_times(self, indices: Ints) -> Floats:
        has_events = self.ends > self.starts
        times = np.full(len(indices), np.nan)
        times[has_events] = self.stream_index.keys.imag[indices[has_events]]
        return times


def _pair_numbers(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `first + second * 1j`, without the product that would turn infinity into NaN."""
    pairs = np.empty(len(first), complex)
    pairs.real = first
    pairs.imag = second
    return pairs


def _argsort_codes(codes: Ints) -> Ints:
    """Return the stable order of `codes`. Sorting values is many times faster than `argsort`."""
    count = max(len(codes), 1)
    return np.sort(codes * count + np.arange(len(codes))) % count
