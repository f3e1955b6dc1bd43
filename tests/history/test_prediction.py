"""`Policy.predict` with `history`: how the batch and the history form one log."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from costkit import CostkitWarning, InputError, OnlinePolicy, Policy, Result

from event_logs import (
    FUTURE,
    LOG,
    PAST,
    evaluate_log,
    evaluate_past,
    get_time,
    predict_future,
    record_features,
)
from history_cases import assert_features_equal


@pytest.fixture
def policy():
    return evaluate_past().policy


def assert_predictions_equal(actual, expected):
    np.testing.assert_allclose(actual["probability"], expected["probability"], rtol=1e-9)
    assert list(actual["decision"]) == list(expected["decision"])


def compute_features(policy, batch, history):
    with record_features() as frames:
        policy.predict(batch, history=history)
    return pd.concat(frames)


def convert_to_aware_times(times):
    return times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tehran")


def format_with_alternating_offsets(times):
    zones = ["America/New_York", "Asia/Kolkata", "UTC"]
    utc_times = times.dt.tz_localize("UTC")
    return [time.tz_convert(zones[index % 3]).isoformat() for index, time in utc_times.items()]


@pytest.mark.parametrize("overlap_count", [0, 1, 100])
def test_predict_extends_the_history_by_the_later_rows_of_the_batch(policy, overlap_count):
    predictions = policy.predict(FUTURE, history=LOG[: len(PAST) + overlap_count])
    assert_predictions_equal(predictions, predict_future())


@pytest.mark.parametrize("included_count", [0, 1, 5])
def test_predict_with_a_history_that_ends_within_a_tied_time_counts_each_row_once(
    policy, included_count
):
    # Each row has a copy, which is a separate event.
    batch = FUTURE.loc[FUTURE.index.repeat(2)].reset_index(drop=True)
    batch.loc[:9, "time"] = batch["time"][0]
    history = pd.concat([PAST, batch[:included_count]])
    expected = compute_features(policy, batch, pd.concat([PAST, batch]))
    assert_features_equal(compute_features(policy, batch, history), expected)


def test_predict_with_a_far_future_event_in_the_history_still_adds_the_batch(policy):
    # The batch is too short to count as a gap, and has a burst of payments by one card.
    batch = FUTURE[FUTURE["time"].between(get_time(48.75), get_time(49))]
    history = LOG[: batch.index[0]]
    mistyped_event = history[:1].assign(time=pd.Timestamp("2062-01-01"))
    predictions = policy.predict(batch, history=pd.concat([history, mistyped_event]))
    assert_predictions_equal(predictions, predict_future().loc[batch.index])


def test_predict_is_independent_of_the_order_of_the_batch_and_the_history(policy):
    batch = FUTURE.sample(frac=1, random_state=0)
    predictions = policy.predict(batch, history=PAST.sample(frac=1, random_state=1))
    assert_predictions_equal(predictions.sort_index(), predict_future())


def test_predict_with_the_whole_log_as_history_uses_no_later_row_or_immature_label(policy):
    for index in FUTURE.index[FUTURE["label"] == "fraud"][::15]:
        row = LOG.loc[[index]]
        known_log = LOG[:index].copy()
        is_immature = known_log["time"] > row["time"].item() - pd.Timedelta(days=2)
        known_log.loc[is_immature, "label"] = None
        expected = policy.predict(row.drop(columns="label"), history=known_log)
        assert_predictions_equal(predict_future().loc[[index]], expected)


def test_predict_depends_on_the_mature_labels_of_the_history(policy):
    batch = FUTURE[FUTURE["time"] < get_time(50)]
    with pytest.warns(CostkitWarning, match="0.0% of the labels in 'label' are positive"):
        predictions = policy.predict(batch, history=PAST.assign(label="ok"))
    differences = predict_future()["probability"] - predictions["probability"]
    assert differences.max() > 0.2


@pytest.mark.parametrize("convert_times", [convert_to_aware_times, format_with_alternating_offsets])
def test_history_with_time_zones_gives_the_predictions_of_utc(policy, convert_times):
    log = LOG.assign(time=convert_times(LOG["time"]))
    past = log[: len(PAST)]
    future = log[len(PAST) :]
    assert_predictions_equal(policy.predict(future, history=PAST), predict_future())
    assert_predictions_equal(policy.predict(FUTURE, history=past), predict_future())

    online = OnlinePolicy(policy, history=past)
    decisions = pd.DataFrame(map(online.decide_one, future[:30].to_dict("records")))
    assert_predictions_equal(decisions, predict_future()[:30])


def test_evaluate_with_offsets_in_text_gives_the_features_of_utc(policy):
    past = PAST.assign(time=format_with_alternating_offsets(PAST["time"]))
    offset_policy = evaluate_log(past).policy
    expected = compute_features(policy, FUTURE, PAST)
    assert_features_equal(compute_features(offset_policy, FUTURE, past), expected)


@pytest.mark.parametrize("source_kind", ["frame", "csv"])
def test_history_keeps_18_digit_identifiers_distinct(source_kind, tmp_path):
    log = LOG.copy()
    for name in ("card", "terminal"):
        log[name] = 900_000_000_000_000_000 + log[name].str[-3:].astype(int)
    history = log[: len(PAST)]
    batch = log[len(PAST) :][:50]
    if source_kind == "csv":
        history.to_csv(tmp_path / "past.csv", index=False)
        history = tmp_path / "past.csv"
    policy = evaluate_log(history).policy

    text_batch = FUTURE[:50]
    expected = compute_features(policy, text_batch, PAST)
    assert_features_equal(compute_features(policy, batch, history), expected)
    online = OnlinePolicy(policy, history=history)
    decisions = pd.DataFrame(map(online.decide_one, batch.to_dict("records")))
    assert_predictions_equal(decisions, policy.predict(batch, history=history))


def test_predict_with_polars_frames_returns_polars(policy):
    predictions = policy.predict(pl.from_pandas(FUTURE), history=pl.from_pandas(PAST))
    assert isinstance(predictions, pl.DataFrame)
    assert_predictions_equal(predictions, predict_future())


def test_predict_with_an_empty_batch_returns_no_rows(policy):
    assert policy.predict(FUTURE[:0], history=PAST).empty


def test_predict_warns_of_a_history_that_the_policy_does_not_use(evaluated_directory):
    policy = Policy.load(evaluated_directory / "out")
    batch = pd.read_csv(evaluated_directory / "payments.csv", nrows=5)
    with pytest.warns(CostkitWarning, match="`history` was not read"):
        predictions = policy.predict(batch, history=PAST)
    assert predictions.equals(policy.predict(batch))


def test_decide_one_refuses_a_policy_with_history_and_names_online_policy(policy):
    with pytest.raises(InputError, match=r"OnlinePolicy\(policy, history=log\)"):
        policy.decide_one(FUTURE.iloc[0].to_dict())


def test_load_restores_the_history_features_and_the_predictions(tmp_path):
    result = evaluate_past()
    loaded = Result.load(result.write(tmp_path))
    assert loaded.to_dict() == result.to_dict()
    assert loaded.policy.history.features == result.policy.history.features
    assert loaded.policy.predict(FUTURE, history=LOG).equals(predict_future())


def test_save_writes_no_entity_value_and_no_event(policy, tmp_path):
    policy.save(tmp_path / "policy.json")
    saved_text = (tmp_path / "policy.json").read_text().lower()
    entity_values = {*PAST["card"].str.lower(), *PAST["terminal"].str.lower()}
    assert not {value for value in entity_values if value in saved_text}

    # The first time is stored, as the start of the log.
    ticks = PAST["time"][1:].astype("datetime64[us]").astype(int)
    time_texts = [*ticks.astype(str), *(ticks / 86_400e6).astype(str), *PAST["time"].astype(str)]
    assert not {text for text in time_texts if text in saved_text}
