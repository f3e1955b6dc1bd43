"""A history that does not cover the rows to decide is refused, or gives a warning."""

import pandas as pd
import pytest

from costkit import CostkitWarning, InputError, OnlinePolicy

from event_logs import FUTURE, LOG, PAST, evaluate_log, evaluate_past, get_time, predict_future

SHORT_HISTORY = PAST[PAST["time"] >= get_time(47)]
STALE_HISTORY = PAST[PAST["time"] < get_time(46.5)]
BATCH = FUTURE[:300]


def predict_batch(history, **options):
    return evaluate_past().policy.predict(BATCH, history=history, **options)


def predict_online(history, **options):
    online = OnlinePolicy(evaluate_past().policy, history=history, **options)
    return pd.DataFrame(map(online.decide_one, BATCH[:3].to_dict("records")))


parametrize_interfaces = pytest.mark.parametrize("predict", [predict_batch, predict_online])


@parametrize_interfaces
def test_missing_history_is_refused_with_the_span_and_the_columns(predict):
    span = evaluate_past().policy.history.span
    with pytest.raises(InputError, match=f"every event of the {span:g} days") as error:
        predict(None)
    for expected_text in ("`history`", "'time'", "'terminal'", "'label'"):
        assert expected_text in str(error.value)


@parametrize_interfaces
@pytest.mark.parametrize(
    ("history", "expected_message"),
    [
        (SHORT_HISTORY, f"too short: it has no event from .* to {SHORT_HISTORY['time'].min()}"),
        (STALE_HISTORY, f"stale: it has no event from {STALE_HISTORY['time'].max()} to 2026-02-18"),
    ],
    ids=["short", "stale"],
)
def test_incomplete_history_is_refused_with_the_gap_and_the_fix(predict, history, expected_message):
    span = evaluate_past().policy.history.span
    with pytest.raises(InputError, match=expected_message) as error:
        predict(history)
    assert f"{span:g} days" in str(error.value)
    assert "`accept_change='time'`" in str(error.value)


@parametrize_interfaces
@pytest.mark.filterwarnings("ignore:No event from .* has a label")
@pytest.mark.parametrize("history", [SHORT_HISTORY, STALE_HISTORY], ids=["short", "stale"])
def test_incomplete_history_is_used_with_accept_change(predict, history):
    predictions = predict(history, accept_change="time")
    assert predictions["probability"].between(0, 1).all()


@parametrize_interfaces
def test_history_of_exactly_the_span_gives_the_predictions_of_the_whole_log(predict):
    span = pd.Timedelta(days=evaluate_past().policy.history.span)
    predictions = predict(PAST[PAST["time"] >= BATCH["time"].min() - span])
    expected = predict_future()["probability"][: len(predictions)]
    assert predictions["probability"].tolist() == pytest.approx(expected.tolist(), rel=1e-9)


@parametrize_interfaces
@pytest.mark.parametrize(
    ("history", "expected_message"),
    [
        (PAST.assign(label=None), "`history` has no label in 'label'"),
        (PAST.drop(columns="label"), "In `history`: .*'label'"),
        (PAST.drop(columns="terminal"), "In `history`: .*'terminal'"),
        (PAST.assign(time=PAST["time"].shift()), "In `history`: The time 'time' is missing"),
        (PAST.assign(label=PAST["label"].replace("ok", "open")), "In `history`: .*'open'"),
        (PAST[:0], "history"),
        (PAST.assign(label=PAST["label"].replace("ok", None)), "only positive labels"),
        (PAST.assign(terminal=None), "In `history`: Column 'terminal' has changed"),
    ],
    ids=[
        "no-labels",
        "no-label-column",
        "no-entity",
        "missing-time",
        "unknown-label",
        "empty",
        "only-positives",
        "missing-entity",
    ],
)
def test_invalid_history_is_refused_with_the_cause(predict, history, expected_message):
    with pytest.raises(InputError, match=expected_message):
        predict(history)


def test_predict_refuses_a_short_history_with_one_stray_early_event():
    stray_event = PAST[:1].assign(time=pd.Timestamp("1970-01-01"))
    with pytest.raises(InputError, match="too short"):
        predict_batch(pd.concat([stray_event, PAST[-300:]]))


def test_predict_warns_of_a_gap_within_the_history():
    is_in_outage = PAST["time"].between(get_time(44), get_time(46))
    with pytest.warns(CostkitWarning, match="no event from 2026-02-1"):
        predict_batch(PAST[~is_in_outage])


def test_predict_refuses_a_batch_whose_entity_is_missing_in_every_row():
    with pytest.raises(InputError, match="Column 'terminal' has changed"):
        evaluate_past().policy.predict(BATCH.assign(terminal=None), history=PAST)


def test_predict_reads_the_history_with_the_missing_tokens_of_training():
    labels = PAST["label"].mask(PAST["time"] > get_time(47), "pending")
    history = PAST.assign(label=labels)
    policy = evaluate_log(history, missing="pending").policy
    expected = policy.predict(BATCH[:20], history=PAST)
    assert policy.predict(BATCH[:20], history=history).equals(expected)


def test_predict_refuses_a_stale_history_although_the_training_log_had_an_outage():
    is_in_outage = PAST["time"].between(get_time(10), get_time(20))
    policy = evaluate_log(PAST[~is_in_outage]).policy
    with pytest.raises(InputError, match="stale"):
        policy.predict(FUTURE[-20:], history=PAST)


def test_predict_refuses_a_history_with_other_identifiers_unless_accepted():
    history = PAST.assign(terminal=PAST["terminal"].str.removeprefix("TERM"))
    with pytest.raises(InputError, match=r"'terminal' of 0% .*`accept_change='terminal'`"):
        predict_batch(history)
    assert len(predict_batch(history, accept_change="terminal")) == len(BATCH)


def test_predict_accepts_a_few_rows_of_new_entities():
    batch = BATCH[:3].assign(card="new card", terminal="new terminal")
    predictions = evaluate_past().policy.predict(batch, history=PAST)
    assert predictions["probability"].between(0, 1).all()


@parametrize_interfaces
def test_history_without_recent_mature_labels_gives_a_warning(predict):
    history = PAST.assign(label=PAST["label"].where(PAST["time"] < get_time(44)))
    with pytest.warns(CostkitWarning, match="No event from 2026-02-1.* has a label in 'label'"):
        predict(history)


def test_predict_warns_if_an_unlabelled_batch_is_longer_than_the_label_delay():
    with pytest.warns(CostkitWarning, match="although the label delay has passed"):
        evaluate_past().policy.predict(FUTURE.drop(columns="label"), history=PAST)


def test_predict_refuses_a_row_without_a_time():
    batch = BATCH.assign(time=BATCH["time"].shift())
    with pytest.raises(InputError, match="The time 'time' is missing"):
        evaluate_past().policy.predict(batch, history=LOG)
