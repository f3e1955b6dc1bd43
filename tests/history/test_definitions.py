"""The value and the name of each history feature, worked out by hand."""

from math import nan
from typing import get_args

import pytest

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
from costkit.features.history.naming import FeatureNamer

from history_cases import LogFormat, Row, build_store, compute_by_index, compute_by_store

CARD = ("card",)
PAIR = ("card", "terminal")
LOG = [
    Row(0, card=1, terminal=1, amount=10, label="ok"),
    Row(1, card=1, terminal=2, amount=20, label="fraud"),
    Row(2, card=2, terminal=1, amount=100, label="fraud"),
    Row(3, card=1, terminal=1, amount=30, label="ok"),
    Row(5, card=1, terminal=1, amount=40, label="fraud"),
    Row(6, card=1, terminal=3, amount=None, label=None),
    Row(8, card=1, terminal=2, amount=60, label="fraud"),
    Row(9, card=1, terminal=2, amount=50, label="ok"),
    Row(10, card=1, terminal=1, amount=70, label="fraud"),
    Row(11, card=1, terminal=1, amount=1000, label="fraud"),
]
ROW = Row(10, card=1, terminal=1, amount=80, label=None)

# At a label delay of 2, a window of length 7 has the events of [3, 10) and the labels of [1, 8].
EXPECTED_VALUES = [
    (EventCount(CARD, 7, "all"), 5),
    (EventCount(CARD, 6.75, "all"), 4),
    (EventCount(CARD, 0.75, "all"), 0),
    (EventCount(PAIR, 7, "all"), 2),
    (EventCount((), 8, "all"), 6),
    (EventCount(CARD, 7, "positive"), 3),
    (EventCount(CARD, 6.75, "positive"), 2),
    (EventCount(CARD, 7, "negative"), 1),
    (TimeSinceEvent(CARD, 7, "all", "last", unit=1), 1),
    (TimeSinceEvent(CARD, 7, "all", "first", unit=2), 3.5),
    (TimeSinceEvent(CARD, 7, "positive", "last", unit=1), 2),
    (TimeSinceEvent(CARD, 7, "positive", "first", unit=1), 9),
    (TimeSinceEvent(CARD, 7, "negative", "last", unit=1), 7),
    (TimeSinceEvent(CARD, 4, "negative", "last", unit=1), nan),
    (MeanInterval(CARD, 7, unit=1), 7 / 5),
    (DistinctCount(CARD, 7, "terminal"), 3),
    (DistinctCount(CARD, 2, "terminal"), 1),
    (AmountTotal(CARD, 7, "amount"), 180),
    (AmountMean(CARD, 7, "amount", "all"), 45),
    (AmountMean(CARD, 7, "amount", "positive"), 40),
    (AmountRatio(CARD, 7, "amount", "all"), 80 / 45),
    (AmountRatio(CARD, 7, "amount", "negative"), 80 / 30),
    (AmountShift(CARD, 7, "amount", recent_window=2), 55 / 45),
    (PositiveRate(CARD, 7, prior=0.5), 4 / 6),
    (StreakLength(CARD, 7), 2),
    (StreakAge(CARD, 7, unit=1), 5),
]
EXPECTED_NAMES = {
    "events for this card in the last 7 days": EventCount(CARD, 7, "all"),
    "events for this card and terminal in the last day": EventCount(PAIR, 1, "all"),
    "events overall in the last 15 minutes": EventCount((), 15 / 1440, "all"),
    "fraud cases for this card in the last 7 known days": EventCount(CARD, 7, "positive"),
    "hours since the last event for this card in the last 3 days": TimeSinceEvent(
        CARD, 3, "all", "last", unit=1 / 24
    ),
    "days since the first non-fraud case for this card in the last 7 known days": TimeSinceEvent(
        CARD, 7, "negative", "first", unit=1
    ),
    "mean seconds between events for this card in the last hour": MeanInterval(
        CARD, 1 / 24, unit=1 / 86_400
    ),
    "distinct terminal values for this card in the last 7 days": DistinctCount(CARD, 7, "terminal"),
    "days with an event for this card in the last 7 days": DistinctCount(CARD, 7, "time"),
    "total amount for this card in the last 12 hours": AmountTotal(CARD, 0.5, "amount"),
    "mean amount of fraud cases for this card in the last 7 known days": AmountMean(
        CARD, 7, "amount", "positive"
    ),
    "amount against the mean for this card in the last 7 days": AmountRatio(
        CARD, 7, "amount", "all"
    ),
    "mean amount for this card in the last day against the last 30 days": AmountShift(
        CARD, 30, "amount", recent_window=1
    ),
    "fraud rate for this card in the last known day": PositiveRate(CARD, 1, prior=0.5),
    "current streak of fraud cases for this card in the last 7 known days": StreakLength(CARD, 7),
    "days since the fraud streak began for this card in the last 7 known days": StreakAge(
        CARD, 7, unit=1
    ),
}


def assert_value(feature, expected, *, log=LOG, row=ROW, delay=2):
    """Assert that both the index and the store of `log` give the `expected` value for `row`."""
    log_format = LogFormat(delay_steps=delay)
    features = {"feature": feature}
    events = log_format.convert_rows(log)
    rows = log_format.convert_rows([row])
    store = build_store(log_format.schema, features)
    for event in events.iter_events():
        store.add_event(event)

    index_values = compute_by_index(log_format.schema, features, events, rows)
    store_values = compute_by_store(store, rows)
    assert index_values["feature"].item() == pytest.approx(expected, nan_ok=True)
    assert store_values["feature"].item() == pytest.approx(expected, nan_ok=True)


def test_cases_cover_every_feature_class():
    feature_classes = set(get_args(HistoryFeature))
    assert {type(feature) for feature, _ in EXPECTED_VALUES} == feature_classes
    assert set(map(type, EXPECTED_NAMES.values())) == feature_classes
    assert set(map(type, LogFormat().build_features().values())) == feature_classes


@pytest.mark.parametrize(("feature", "expected"), EXPECTED_VALUES, ids=repr)
def test_compute_gives_the_hand_worked_value(feature, expected):
    assert_value(feature, expected)


@pytest.mark.parametrize(("delay", "expected_age"), [(2, 2), (2.25, 5)])
def test_compute_uses_a_label_from_exactly_one_delay_on(delay, expected_age):
    assert_value(TimeSinceEvent(CARD, 7, "positive", "last", unit=1), expected_age, delay=delay)


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (EventCount(CARD, 7, "positive"), 2),
        (PositiveRate(CARD, 7, prior=0.5), 3 / 6),
        (TimeSinceEvent(CARD, 7, "negative", "last", unit=1), 1),
        (StreakLength(CARD, 7), 0),
        (StreakAge(CARD, 7, unit=1), nan),
    ],
    ids=repr,
)
def test_compute_without_delay_uses_earlier_labels_but_no_tied_one(feature, expected):
    assert_value(feature, expected, delay=0)


@pytest.mark.parametrize("labels", [("ok", "fraud"), ("fraud", "ok")])
def test_streak_excludes_a_positive_that_is_tied_with_a_negative(labels):
    tied_rows = [Row(4, 1, 1, 10, label) for label in labels]
    assert_value(StreakLength(CARD, 7), 1, log=[*tied_rows, Row(5, 1, 1, 10, "fraud")])


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (EventCount(PAIR, 7, "all"), 0),
        (DistinctCount(CARD, 7, "terminal"), 0),
        (AmountTotal(CARD, 7, "amount"), 0),
        (PositiveRate(CARD, 7, prior=0.1), 0.1),
        (MeanInterval(CARD, 7, unit=1), nan),
        (AmountRatio(CARD, 7, "amount", "all"), nan),
    ],
    ids=repr,
)
def test_compute_for_a_new_entity_gives_the_value_of_an_empty_window(feature, expected):
    assert_value(feature, expected, row=ROW._replace(card=99))


@pytest.mark.parametrize(("entity", "expected"), [(CARD, nan), (PAIR, nan), (("terminal",), 3)])
def test_compute_for_a_missing_card_gives_nan_only_for_features_of_the_card(entity, expected):
    log = [*LOG, Row(7, None, 1, 10, "ok")]
    assert_value(EventCount(entity, 7, "all"), expected, log=log, row=ROW._replace(card=None))


@pytest.mark.parametrize("expected_name", EXPECTED_NAMES)
def test_describe_names_the_quantity_the_entity_and_the_window(expected_name):
    namer = FeatureNamer("time", has_dates=True, positive_name="fraud")
    assert EXPECTED_NAMES[expected_name].describe(namer) == expected_name


def test_describe_with_a_numeric_time_uses_the_column_as_unit():
    feature = TimeSinceEvent(CARD, 30, "all", "last", unit=1)
    name = feature.describe(FeatureNamer("step", has_dates=False))
    assert name == "units of step since the last event for this card in the last 30 units of step"
