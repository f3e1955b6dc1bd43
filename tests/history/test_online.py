"""`OnlinePolicy` decides a stream of events as `Policy.predict` decides the log."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from costkit import CostkitWarning, InputError, OnlinePolicy, Policy
from costkit.features.history.store import EventStore

from event_logs import (
    FUTURE,
    PAST,
    evaluate_past,
    evaluate_past_with_row_costs,
    get_time,
    predict_future,
)

LABEL_DELAY = pd.Timedelta(days=2)
FIRST_ROW = FUTURE.drop(columns="label").iloc[0].to_dict()


@pytest.fixture
def policy():
    return evaluate_past().policy


@pytest.fixture
def online(policy):
    return OnlinePolicy(policy, history=PAST)


def decide_rows(online, frame, **options):
    return pd.DataFrame([online.decide_one(row, **options) for row in frame.to_dict("records")])


def assert_decisions_equal(actual, expected):
    pd.testing.assert_frame_equal(
        actual, expected.reset_index(drop=True), check_dtype=False, rtol=1e-9, atol=0
    )


def test_decide_one_with_labelled_rows_equals_predict(online):
    assert_decisions_equal(decide_rows(online, FUTURE), predict_future())


def test_decide_one_with_ties_missing_values_and_microseconds_equals_predict(policy, online):
    batch = FUTURE[:200].reset_index(drop=True)
    batch["time"] = batch["time"].dt.ceil("2h") + pd.Timedelta(microseconds=123_457)
    batch.loc[::7, "card"] = None
    batch.loc[::11, "terminal"] = None
    batch.loc[::13, "amount"] = None
    expected = policy.predict(batch, history=PAST, accept_change=list(policy.types))
    assert_decisions_equal(decide_rows(online, batch), expected)


def test_decide_one_with_rows_for_the_table_reader_equals_predict(online):
    rows = FUTURE[:120].to_dict("records")
    for row in rows[::6]:
        # `parse_record` accepts neither of these.
        row["amount"] = Decimal(str(row["amount"]))
        row["time"] = row["time"].strftime("%Y/%m/%d %H:%M:%S")
    decisions = pd.DataFrame(map(online.decide_one, rows))
    assert_decisions_equal(decisions, predict_future()[:120])


def test_decide_one_with_reasons_and_a_ratio_equals_predict(policy, online):
    expected = policy.predict(FUTURE[:15], 20, history=PAST, reasons=2)
    assert_decisions_equal(decide_rows(online, FUTURE[:15], ratio=20, reasons=2), expected)


def test_add_label_within_the_label_delay_gives_the_predictions_of_the_labelled_log(policy):
    is_mature = PAST["time"] <= PAST["time"].max() - LABEL_DELAY
    online = OnlinePolicy(policy, history=PAST.assign(label=PAST["label"].where(is_mature)))
    pending_rows = deque(PAST[~is_mature].to_dict("records"))
    decisions = []
    for row in FUTURE.to_dict("records"):
        while pending_rows[0]["time"] <= row["time"] - LABEL_DELAY:
            mature_row = pending_rows.popleft()
            label = mature_row.pop("label")
            online.add_label(mature_row, label)
        decisions.append(online.decide_one(row | {"label": None}))
        pending_rows.append(row)
    assert_decisions_equal(pd.DataFrame(decisions), predict_future())


def test_add_label_corrects_the_labels_of_the_history(policy):
    online = OnlinePolicy(policy, history=PAST.assign(label="ok"), accept_change="label")
    for row in PAST[PAST["label"] == "fraud"].to_dict("records"):
        online.add_label(row, "fraud")
    assert_decisions_equal(decide_rows(online, FUTURE[:100]), predict_future()[:100])


def test_decide_one_without_add_event_repeats_a_decision_and_keeps_the_history(online):
    for index, row in enumerate(FUTURE[:100].to_dict("records")):
        decision = online.decide_one(row)
        assert online.decide_one(row, add_event=False) == decision
        assert decision["probability"] == pytest.approx(predict_future()["probability"].iloc[index])


def test_decide_one_warns_once_if_the_history_has_other_identifiers(policy):
    online = OnlinePolicy(policy, history=PAST.assign(terminal="X" + PAST["terminal"]))
    with pytest.warns(CostkitWarning, match="'terminal' of 0%") as records:
        decide_rows(online, FUTURE[:300])
    assert len(records) == 1


def test_add_label_refuses_an_unknown_event_and_an_unknown_label(online):
    online.decide_one(FIRST_ROW)
    with pytest.raises(InputError, match=r"No event at 2026-02-18 .* Give a row that was decided"):
        online.add_label(FIRST_ROW | {"terminal": "unknown"}, "fraud")
    with pytest.raises(InputError, match="holds 'maybe'"):
        online.add_label(FIRST_ROW, "maybe")


@pytest.mark.parametrize(
    ("invalid_values", "options"),
    [
        ({"amount": None}, {}),
        ({"amount": "many"}, {}),
        ({"label": "maybe"}, {}),
        ({"time": None}, {}),
        ({}, {"reasons": -1}),
    ],
    ids=["missing-cost", "invalid-amount", "unknown-label", "missing-time", "invalid-reasons"],
)
def test_decide_one_that_raises_adds_no_event(invalid_values, options):
    policy = evaluate_past_with_row_costs().policy
    online = OnlinePolicy(policy, history=PAST)
    with pytest.raises(InputError):
        online.decide_one(FIRST_ROW | invalid_values, **options)

    later_row = FIRST_ROW | {"time": FIRST_ROW["time"] + pd.Timedelta(minutes=1)}
    reference = OnlinePolicy(policy, history=PAST)
    assert online.decide_one(later_row) == reference.decide_one(later_row)


def test_decide_one_adds_the_event_to_the_history(policy, online):
    online.decide_one(FIRST_ROW)
    later_row = FIRST_ROW | {"time": FIRST_ROW["time"] + pd.Timedelta(minutes=1)}
    reference = OnlinePolicy(policy, history=PAST)
    assert online.decide_one(later_row) != reference.decide_one(later_row)


def test_decide_one_on_a_long_stream_stores_only_recent_events(policy, online, monkeypatch):
    added_events = []
    add_event = EventStore.add_event

    def add_and_record_event(store, event):
        added_events.append((store, event))
        add_event(store, event)

    monkeypatch.setattr(EventStore, "add_event", add_and_record_event)
    events_per_day = 6
    days = np.arange(3000) / events_per_day
    stream = FUTURE.sample(len(days), replace=True, random_state=0)
    stream["time"] = FIRST_ROW["time"] + pd.to_timedelta(days, "D").round("s")
    decide_rows(online, stream)

    # `set_label` returns whether the event is still stored.
    stored_count = sum(store.set_label(event) for store, event in added_events)
    window_count = policy.history.span * events_per_day
    assert len(added_events) == len(stream)
    assert window_count <= stored_count <= 2 * window_count + 600


def test_decide_one_from_several_threads_equals_predict(policy, online):
    # Rows of one time do not affect each other, so the order within each group is immaterial.
    batch = FUTURE[:400].assign(time=FUTURE["time"].dt.ceil("4h"))
    decisions = []
    with ThreadPoolExecutor(4) as executor:
        for _, tied_rows in batch.groupby("time"):
            decisions += executor.map(online.decide_one, tied_rows.to_dict("records"))
    assert_decisions_equal(pd.DataFrame(decisions), policy.predict(batch, history=PAST))


def test_decide_one_with_a_slightly_late_row_equals_predict(online):
    decide_rows(online, FUTURE[1:4])
    assert_decisions_equal(decide_rows(online, FUTURE[:1]), predict_future()[:1])


def test_decide_one_refuses_a_row_whose_history_was_evicted(online):
    with pytest.raises(InputError, match=r"2026-01-11, is before .* Decide it by predict"):
        online.decide_one(FIRST_ROW | {"time": get_time(10)})


def test_decide_one_after_a_gap_in_a_live_stream_warns_and_continues(online):
    online.decide_one(FIRST_ROW)
    with pytest.warns(CostkitWarning, match="no event from 2026-02-18 .* to 2026-02-25"):
        online.decide_one(FIRST_ROW | {"time": get_time(55)})
    assert 0 < online.decide_one(FIRST_ROW | {"time": get_time(55.01)})["probability"] < 1


def test_decide_one_after_a_far_future_row_still_warns_of_a_gap(online):
    online.decide_one(FIRST_ROW)
    with pytest.warns(CostkitWarning, match="to 2062-01-01"):
        online.decide_one(FIRST_ROW | {"time": pd.Timestamp("2062-01-01")})
    online.decide_one(FUTURE.iloc[1].to_dict())
    with pytest.warns(CostkitWarning, match="to 2026-02-25"):
        online.decide_one(FIRST_ROW | {"time": get_time(55)})


def test_decide_one_refuses_a_frame(online):
    with pytest.raises(InputError, match="one row as a dict"):
        online.decide_one(FUTURE[:1])


def test_online_policy_from_files_equals_predict(policy, tmp_path):
    policy.save(tmp_path / "policy.json")
    PAST.to_csv(tmp_path / "past.csv", index=False)
    online = OnlinePolicy(tmp_path, history=tmp_path / "past.csv")
    assert_decisions_equal(decide_rows(online, FUTURE[:20]), predict_future()[:20])


def test_online_policy_without_history_features_equals_decide_one(evaluated_directory):
    policy = Policy.load(evaluated_directory / "out")
    row = pd.read_csv(evaluated_directory / "payments.csv", nrows=1).iloc[0].to_dict()
    with pytest.warns(CostkitWarning, match="`history` was not read"):
        online = OnlinePolicy(policy, history=PAST)
    online.add_label(row, "fraud")
    assert online.decide_one(row) == policy.decide_one(row)
