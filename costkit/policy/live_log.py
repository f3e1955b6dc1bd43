"""The state of an `OnlinePolicy`, with the checks that it covers each row."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
lazy import pandas as pd

from costkit.dataset.labels import UNLABELLED
from costkit.errors import CostkitWarning, InputError
from costkit.features.history.coverage import (
    describe_gaps,
    describe_unknown_entities,
    find_end_time,
    format_period,
    format_time,
    validate_end,
    validate_start,
)
from costkit.features.history.events import Events
from costkit.features.history.spec import HistorySpec
from costkit.features.history.store import RETENTION_FACTOR, EventStore
from costkit.io.record import parse_record
from costkit.io.streaming import stream_table

# The entities of this many first rows are looked up in the history.
_ENTITY_CHECK_ROW_COUNT = 200


class LiveLog:
    """An `EventStore` that takes users' rows, and refuses those whose windows it does not cover."""

    def __init__(
        self, spec: HistorySpec, events: Events, accepted_columns: Collection[str]
    ) -> None:
        self.schema = spec.schema
        self._spec = spec
        self._accepted_columns = accepted_columns
        self._allows_gaps = self.schema.time_column in accepted_columns
        self._span = self.schema.convert_to_ticks(spec.span)
        labels = self.schema.labels
        self._label_types = {} if labels is None else {labels.column: labels.column_type}

        self._latest_time = find_end_time(spec, events.times)
        if not self._allows_gaps:
            self._validate_history(events)
        self._first_events: list[Events] = []
        # It is released once `_first_events` have been compared with it.
        self._history: Events | None = events

        start_time = self._latest_time - RETENTION_FACTOR * self._span
        self._store = EventStore(spec)
        self._store.evict_before(start_time)
        for event in events.take(events.times >= start_time).iter_events():
            self._store.add_event(event)

    def convert_row(self, row: Mapping[str, Any], record: Mapping[str, Any] | None) -> Events:
        """Return `row` as an event. `record` is its result from `parse_record`."""
        labels = self.schema.labels
        if record is not None and (labels is None or labels.column not in row):
            return self.schema.convert_record(record, UNLABELLED)
        parsed_label = parse_record(row, self._label_types)
        if record is not None and labels is not None and parsed_label is not None:
            label = min(labels.decode_level(parsed_label[labels.column]), 1)
            return self.schema.convert_record(record, label)

        frame = pd.DataFrame([dict(row)])
        types = self.schema.labelled_types
        (batch,) = stream_table(frame, types, optional_columns=self._label_types)
        (event,) = self.schema.convert_frame(batch.frame).iter_events()
        return event

    def compute_features(self, event: Events) -> dict[str, float]:
        if event.times - self._span < self._store.complete_since:
            earliest_time = format_time(self._spec, self._store.complete_since + self._span)
            raise InputError(
                f"The row's time, {format_time(self._spec, event.times)}, is before "
                f"{earliest_time}, so its history is no longer in memory. Decide it by predict."
            )
        if event.times - self._latest_time > self._spec.max_gap_in_ticks and not self._allows_gaps:
            self._check_gap(event.times)
        return self._store.compute_features(event)

    def add_event(self, event: Events) -> None:
        self._store.add_event(event)
        # If rows that are a whole span earlier still arrive, the latest time was mistyped.
        if not self._latest_time - self._span < event.times < self._latest_time:
            self._latest_time = event.times
        if self._history is not None:
            self._check_entities(event, self._history)

    def set_label(self, event: Events) -> None:
        is_evicted = event.times < self._store.complete_since
        if not is_evicted and not self._store.set_label(event):
            raise InputError(
                f"No event at {format_time(self._spec, event.times)} has this row's values of "
                f"{', '.join(map(repr, self.schema.types))}. Give a row that was decided, or that "
                "is in `history`."
            )

    def _validate_history(self, events: Events) -> None:
        validate_start(self._spec, events.times, self._latest_time)
        for note in describe_gaps(self._spec, events, np.array([self._latest_time])):
            warnings.warn(note, CostkitWarning, stacklevel=4)

    def _check_entities(self, event: Events, history: Events) -> None:
        """Warn once if `history` has hardly any entity of the first events."""
        self._first_events.append(event)
        if len(self._first_events) < _ENTITY_CHECK_ROW_COUNT:
            return
        self._history = None
        rows = Events.concatenate(self._first_events)
        if message := describe_unknown_entities(self._spec, rows, history, self._accepted_columns):
            warnings.warn(message, CostkitWarning, stacklevel=4)

    def _check_gap(self, time: float) -> None:
        """Refuse a stale history. A later gap gives a warning, since a service must outlive it."""
        if not self._first_events:
            validate_end(self._spec, self._latest_time, time)
        period = format_period(self._spec, self._latest_time, time)
        message = f"There was no event {period}. If some were lost, start from a complete history."
        warnings.warn(message, CostkitWarning, stacklevel=4)
