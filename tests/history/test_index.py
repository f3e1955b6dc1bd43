"""`EventIndex` equals a brute-force reference and pandas, and never reads a row's future."""

from datetime import timedelta
from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit import make_card_log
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
from costkit.features.history.events import Events, EventSchema
from costkit.io.cells.column import ColumnType
from costkit.io.streaming import stream_table

from history_cases import (
    EXTREME_AMOUNTS,
    HOURS_PER_STEP,
    LABELS,
    START_TIME,
    LogFormat,
    Row,
    assert_features_equal,
    compute_by_index,
    draw_formats,
    draw_logs,
)

LABELS_BY_SUBSET = {"positive": {"fraud"}, "negative": {"ok"}, "labelled": {"fraud", "ok"}}


def divide(numerator, denominator):
    with np.errstate(all="ignore"):
        return np.float64(numerator) / denominator


def get_value(row, column):
    if column == "time":
        return (START_TIME + timedelta(hours=row.time * HOURS_PER_STEP)).date()
    return getattr(row, column)


def compute_reference_value(feature, row, log, log_format):
    """Compute a feature by scanning `log`, with all durations in whole steps."""
    if any(getattr(row, name) is None for name in feature.entity):
        return nan

    def select_events(subset="all", window=feature.window):
        delay = 0 if subset == "all" else log_format.delay_steps
        max_age = delay + round(window / log_format.step)
        return [
            event
            for event in log
            if max(delay, 1) <= row.time - event.time <= max_age
            and all(getattr(event, name) == getattr(row, name) for name in feature.entity)
            and (subset == "all" or event.label in LABELS_BY_SUBSET[subset])
        ]

    def select_ages(subset="all"):
        return [row.time - event.time for event in select_events(subset)]

    def select_values(subset="all", window=feature.window):
        values = [get_value(event, feature.column) for event in select_events(subset, window)]
        return [value for value in values if value is not None]

    def compute_mean(subset="all", window=feature.window):
        values = select_values(subset, window)
        return divide(sum(values), len(values))

    def select_streak_ages():
        negative_age = min(select_ages("negative"), default=np.inf)
        return [age for age in select_ages("positive") if age < negative_age]

    match feature:
        case EventCount():
            return len(select_events(feature.subset))
        case TimeSinceEvent(position="first"):
            return max(select_ages(feature.subset), default=nan)
        case TimeSinceEvent(position="last"):
            return min(select_ages(feature.subset), default=nan)
        case MeanInterval():
            intervals = np.diff(sorted([0, *select_ages()]))
            return divide(intervals.sum(), len(intervals))
        case DistinctCount():
            return len(set(select_values()))
        case AmountTotal():
            return sum(select_values())
        case AmountMean():
            return compute_mean(feature.subset)
        case AmountRatio():
            return nan if row.amount is None else divide(row.amount, compute_mean(feature.subset))
        case AmountShift():
            return divide(compute_mean(window=feature.recent_window), compute_mean())
        case PositiveRate():
            positive_count = len(select_events("positive"))
            return (positive_count + 2 * feature.prior) / (len(select_events("labelled")) + 2)
        case StreakLength():
            return len(select_streak_ages())
        case StreakAge():
            return max(select_streak_ages(), default=nan)
    raise NotImplementedError(feature)


def compute_features(log_format, log, rows):
    return compute_by_index(
        log_format.schema,
        log_format.build_features(),
        log_format.convert_rows(log),
        log_format.convert_rows(rows),
    )


@given(draw_formats(), draw_logs(), draw_logs(min_size=0))
def test_compute_features_equals_the_brute_force_reference(log_format, log, other_rows):
    rows = log + other_rows[:4]
    expected = {
        name: [compute_reference_value(feature, row, log, log_format) for row in rows]
        for name, feature in log_format.build_features().items()
    }
    actual = compute_features(log_format, log, rows)
    assert_features_equal(actual, pd.DataFrame(expected, dtype=float), rtol=1e-12)


@given(draw_formats(), draw_logs(EXTREME_AMOUNTS), draw_logs(EXTREME_AMOUNTS, 0), st.data())
def test_compute_features_ignores_later_rows_tied_rows_and_immature_labels(
    log_format, log, added_rows, data
):
    row = data.draw(st.sampled_from(log))
    changed_log = [row._replace(label=data.draw(LABELS))]
    for event in log:
        age = row.time - event.time
        if 0 < age < log_format.delay_steps:
            changed_log.append(event._replace(label=data.draw(LABELS)))
        elif age > 0:
            changed_log.append(event)
    # These replace every later or tied row of `log`.
    changed_log += [event._replace(time=row.time + event.time // 4) for event in added_rows]
    shuffled_log = data.draw(st.permutations(changed_log))

    expected = compute_features(log_format, log, [row])
    actual = compute_features(log_format, shuffled_log, changed_log)
    assert_features_equal(actual[:1], expected)


@pytest.mark.parametrize("amount", [1e308, np.inf, -np.inf])
@pytest.mark.parametrize(("time", "card"), [(0, 1), (21, 0)], ids=["expired", "other-card"])
def test_compute_features_ignores_an_extreme_amount_outside_the_window(amount, time, card):
    log = [Row(time, 1, 1, 0.25 * time, "ok") for time in range(20, 26)]
    extreme_row = Row(time, card, 1, amount, "ok")
    expected = compute_features(LogFormat(), log, log).filter(like="'card'")
    actual = compute_features(LogFormat(), [extreme_row, *log], log).filter(like="'card'")
    assert_features_equal(actual, expected)


def test_compute_features_of_many_rows_equals_that_of_a_subset():
    rng = np.random.default_rng(0)
    row_count = 300_000
    times = np.sort(rng.integers(100_000, size=row_count)).astype(float)
    cards = rng.integers(50, size=row_count).astype(float)
    events = Events(times, np.zeros(row_count, np.int8), {"card": cards})
    features = {"count": EventCount(("card",), 100, "all")}
    schema = LogFormat().schema

    all_values = compute_by_index(schema, features, events, events)
    expected = compute_by_index(schema, features, events, events.take(slice(None, None, 97)))
    assert_features_equal(all_values[::97], expected)


@pytest.mark.parametrize("entity", [("card",), ("card", "terminal")])
def test_compute_features_equals_grouped_rolling_windows_of_pandas(entity):
    log = make_card_log(30, cards=40, terminals=40)
    # Whole hours give tied times, and events at the edge of a window.
    log["time"] = log["time"].dt.floor("h")
    kinds = {"time": "date", "card": "category", "terminal": "category", "amount": "number"}
    types = {name: ColumnType(kind) for name, kind in kinds.items()}
    schema = EventSchema("time", types, resolutions={"amount": 0.01})
    (batch,) = stream_table(log, types)
    events = schema.convert_frame(batch.frame)
    features = {"count": EventCount(entity, 3, "all"), "sum": AmountTotal(entity, 3, "amount")}

    windows = log.set_index("time").groupby(list(entity))["amount"].rolling("3D", closed="left")
    expected = windows.agg(["count", "sum"]).fillna(0)
    grouped_order = log.sort_values([*entity, "time"], kind="stable").index
    actual = compute_by_index(schema, features, events, events).loc[grouped_order]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
