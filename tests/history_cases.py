"""Small logs, schemas and features for the tests of `EventIndex` and `EventStore`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from costkit.dataset.labels import LabelDecoder
from costkit.features.history.definitions import (
    AmountMean,
    AmountRatio,
    AmountShift,
    AmountTotal,
    DistinctCount,
    EventCount,
    MeanInterval,
    PositiveRate,
    StreakAge,
    StreakLength,
    TimeSinceEvent,
)
from costkit.features.history.events import EventSchema
from costkit.features.history.index import EventIndex
from costkit.features.history.spec import HistorySpec
from costkit.features.history.store import EventStore
from costkit.io.cells.column import ColumnType
from costkit.io.streaming import stream_table

START_TIME = pd.Timestamp("2026-01-01")
# A step of a time column of dates. As a number of days, it has no exact binary representation.
HOURS_PER_STEP = 5
ENTITIES = [(), ("card",), ("card", "terminal")]


class Row(NamedTuple):
    """An event whose `time` is a whole number of steps. None is a missing value."""

    time: int
    card: int | None
    terminal: int | None
    amount: float | None
    label: str | None


class LogFormat(NamedTuple):
    """How `Row`s are written in a table, and the label delay in steps."""

    time_kind: str = "number"
    entity_kind: str = "category"
    delay_steps: int = 0
    numeric_step: float = 1.0

    @property
    def step(self):
        """The length of a step, in days or in the unit of a numeric time."""
        return HOURS_PER_STEP / 24 if self.time_kind == "date" else self.numeric_step

    @property
    def schema(self):
        types = {
            "time": ColumnType(self.time_kind),
            "card": ColumnType(self.entity_kind),
            "terminal": ColumnType(self.entity_kind),
            "amount": ColumnType("number"),
        }
        labels = LabelDecoder("label", {"ok": 0, "fraud": 1})
        return EventSchema("time", types, {"amount": 0.25}, labels, self.delay_steps * self.step)

    def convert_rows(self, rows):
        """Return `rows` as `Events`, by way of the table reader."""
        frame = pd.DataFrame(rows, columns=Row._fields)
        if self.time_kind == "date":
            frame["time"] = START_TIME + pd.to_timedelta(frame["time"] * HOURS_PER_STEP, "h")
        else:
            frame["time"] = frame["time"] * self.step
        for name in ("card", "terminal", "amount"):
            frame[name] = frame[name].astype(float)
        if self.entity_kind == "category":
            for name in ("card", "terminal"):
                frame[name] = frame[name].map("ID{:.0f}".format, na_action="ignore")

        (batch,) = stream_table(frame, self.schema.labelled_types)
        return self.schema.convert_frame(batch.frame)

    def build_features(self):
        """Return features of every class, for each of `ENTITIES`, by their `repr`."""
        features = []
        for entity in ENTITIES:
            features += _build_entity_features(entity, self.step)
        if self.time_kind == "date":
            features.append(DistinctCount(("card",), 8 * self.step, "time"))
        return {repr(feature): feature for feature in features}


def _build_entity_features(entity, step):
    short_window = 3 * step
    window = 8 * step
    return [
        EventCount(entity, short_window, "all"),
        EventCount(entity, window, "positive"),
        EventCount(entity, short_window, "negative"),
        TimeSinceEvent(entity, window, "all", "last", step),
        TimeSinceEvent(entity, window, "positive", "first", step),
        TimeSinceEvent(entity, window, "negative", "last", step),
        MeanInterval(entity, window, step),
        DistinctCount(entity, short_window, "terminal"),
        DistinctCount(entity, window, "terminal"),
        AmountTotal(entity, window, "amount"),
        AmountMean(entity, window, "amount", "positive"),
        AmountRatio(entity, window, "amount", "all"),
        AmountRatio(entity, window, "amount", "negative"),
        AmountShift(entity, window, "amount", short_window),
        PositiveRate(entity, window, 0.25),
        StreakLength(entity, window),
        StreakAge(entity, window, step),
    ]


LABELS = st.sampled_from(["ok", "fraud", None])
ORDINARY_AMOUNTS = st.sampled_from([1.0, 2.25, 40.5, 0.0, -1.0, None])
EXTREME_AMOUNTS = ORDINARY_AMOUNTS | st.sampled_from([0.1, 1e-300, 3e17, 1e308, np.inf, -np.inf])


def draw_formats(numeric_steps=(1.0,)):
    return st.builds(
        LogFormat,
        st.sampled_from(["number", "date"]),
        st.sampled_from(["category", "number"]),
        st.sampled_from([0, 1, 3]),
        st.sampled_from(numeric_steps),
    )


def draw_logs(amounts=ORDINARY_AMOUNTS, min_size=8):
    """Return a strategy for unsorted logs with many tied times and missing values."""
    identifiers = st.sampled_from([0, 1, 2, None])
    rows = st.builds(Row, st.integers(0, 16), identifiers, identifiers, amounts, LABELS)
    return st.lists(rows, min_size=min_size, max_size=24)


def compute_by_index(schema, features, events, rows):
    """Return the features of `rows` from an `EventIndex` of `events`, as a frame."""
    return pd.DataFrame(EventIndex(schema, events).compute_features(features, rows))


def build_store(schema, features):
    """Return an empty `EventStore`."""
    spec = HistorySpec(schema, features, start_time=0, max_gap=np.inf, recurrence_rates={})
    return EventStore(spec)


def compute_by_store(store, rows):
    return pd.DataFrame([store.compute_features(row) for row in rows.iter_events()], dtype=float)


def assert_features_equal(actual, expected, rtol=0):
    """Assert that two frames of features are equal, by default exactly. NaN equals NaN."""
    assert actual.shape == expected.shape
    is_equal = np.isclose(actual[expected.columns], expected, rtol=rtol, atol=0, equal_nan=True)
    differences = {
        name: (actual[name].tolist(), expected[name].tolist())
        for name in expected.columns[~is_equal.all(axis=0)]
    }
    assert not differences, differences
