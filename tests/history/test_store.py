"""`EventStore` gives exactly the values of `EventIndex`, and holds a bounded number of events."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from costkit.dataset.labels import UNLABELLED

from history_cases import (
    EXTREME_AMOUNTS,
    LogFormat,
    Row,
    assert_features_equal,
    build_store,
    compute_by_index,
    compute_by_store,
    draw_formats,
    draw_logs,
)

# A step of 0.1 makes the edges of windows depend on rounding.
FORMATS = draw_formats(numeric_steps=(1.0, 0.1))


def fill_store(log_format, events):
    store = build_store(log_format.schema, log_format.build_features())
    for event in events.iter_events():
        store.add_event(event)
    return store


def compute_expected_features(log_format, events, rows):
    return compute_by_index(log_format.schema, log_format.build_features(), events, rows)


def make_long_log(row_count):
    """Return a sorted log of about 4 rows per step, no two of which have the same amount."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(row_count // 4, size=row_count))
    cards, terminals = rng.choice([0, 1, 2, 3, None], (2, row_count))
    labels = rng.choice(["ok", "fraud", None], row_count)
    return list(map(Row, times, cards, terminals, range(row_count), labels, strict=True))


@given(FORMATS, draw_logs(EXTREME_AMOUNTS))
def test_compute_features_equals_the_index_for_any_insertion_order(log_format, log):
    events = log_format.convert_rows(log)
    store = fill_store(log_format, events)
    expected = compute_expected_features(log_format, events, events)
    assert_features_equal(compute_by_store(store, events), expected)


@given(FORMATS, draw_logs(EXTREME_AMOUNTS), st.data())
def test_set_label_with_late_and_corrected_labels_equals_the_index(log_format, log, data):
    # Equal events are indistinguishable to `set_label`. Extreme amounts are equal once clipped.
    distinct_log = list({row[:3]: row for row in log}.values())
    events = log_format.convert_rows(distinct_log)
    row_count = len(distinct_log)
    labels = st.lists(st.sampled_from([UNLABELLED, 0, 1]), min_size=row_count, max_size=row_count)
    store = fill_store(log_format, events._replace(labels=np.array(data.draw(labels))))

    for event in data.draw(st.permutations(list(events.iter_events()))):
        assert store.set_label(event)
    expected = compute_expected_features(log_format, events, events)
    assert_features_equal(compute_by_store(store, events), expected)


@given(draw_formats(), draw_logs(), st.integers(0, 10))
def test_evict_before_equals_the_index_of_the_remaining_events(log_format, log, step_count):
    events = log_format.convert_rows(log)
    (time,) = log_format.convert_rows([log[0]._replace(time=step_count)]).times
    store = fill_store(log_format, events)
    store.evict_before(time)

    expected = compute_expected_features(log_format, events.take(events.times >= time), events)
    assert_features_equal(compute_by_store(store, events), expected)


def test_set_label_gives_each_copy_of_an_event_its_own_label():
    log_format = LogFormat()
    copies = [Row(1, 1, 1, 5.0, label) for label in ("fraud", "ok", "fraud")]
    events = log_format.convert_rows(copies)
    store = fill_store(log_format, events._replace(labels=np.full(3, UNLABELLED)))
    for event in events.iter_events():
        store.set_label(event)

    rows = log_format.convert_rows([Row(2, 1, 1, 5.0, None)])
    expected = compute_expected_features(log_format, events, rows)
    assert_features_equal(compute_by_store(store, rows), expected)


def test_set_label_for_an_unknown_event_returns_false():
    log_format = LogFormat()
    store = fill_store(log_format, log_format.convert_rows([Row(1, 1, 1, 5.0, None)]))
    (unknown_event,) = log_format.convert_rows([Row(1, 2, 1, 5.0, "fraud")]).iter_events()
    assert not store.set_label(unknown_event)


def test_compute_features_on_a_stream_with_late_labels_equals_the_index_across_evictions():
    log_format = LogFormat("date", delay_steps=3)
    events = log_format.convert_rows(make_long_log(1200))
    store = build_store(log_format.schema, log_format.build_features())
    delay = log_format.schema.convert_to_ticks(log_format.schema.label_delay)

    unlabelled_events = []
    values = []
    for event in events.iter_events():
        # Each label arrives at the last moment.
        while unlabelled_events and unlabelled_events[0].times <= event.times - delay:
            assert store.set_label(unlabelled_events.pop(0))
        values.append(store.compute_features(event))
        store.add_event(event._replace(labels=UNLABELLED))
        unlabelled_events.append(event)

    assert store.complete_since > events.times[0]
    expected = compute_expected_features(log_format, events, events)
    assert_features_equal(pd.DataFrame(values, dtype=float), expected)


def test_add_event_slightly_out_of_order_keeps_every_event_that_a_window_needs():
    log_format = LogFormat(delay_steps=3)
    events = log_format.convert_rows(make_long_log(1200))
    arrival_times = events.times + np.random.default_rng(0).uniform(0, 2, 1200)
    events = events.take(np.argsort(arrival_times))
    store = build_store(log_format.schema, log_format.build_features())

    for index, event in enumerate(events.iter_events()):
        if index % 32 == 1:
            rows = events.take(slice(index, index + 1))
            expected = compute_expected_features(log_format, events.take(slice(index)), rows)
            assert_features_equal(compute_by_store(store, rows), expected)
        store.add_event(event)
    assert store.complete_since > events.times.min()


def test_add_event_with_a_far_future_time_evicts_no_recent_event():
    log_format = LogFormat()
    log = make_long_log(600)
    for index in range(1, len(log), 2):
        log[index] = log[index]._replace(time=10**6)
    events = log_format.convert_rows(log)
    store = fill_store(log_format, events)

    rows = events.take(slice(-2, -1))
    expected = compute_expected_features(log_format, events, rows)
    assert_features_equal(compute_by_store(store, rows), expected)
