"""`evaluate` with `entity`: which history it uses, and what that saves."""

import numpy as np
import pandas as pd
import pytest

import costkit
from costkit import InputError

from event_logs import (
    FUTURE,
    LOG,
    PAST,
    START_TIME,
    evaluate_log,
    evaluate_past,
    get_time,
    record_features,
)
from history_cases import assert_features_equal


def uses_labels(policy):
    return any(feature.uses_labels for feature in policy.history.features.values())


@pytest.mark.parametrize("max_rows", [None, 1000])
def test_evaluate_trains_on_the_features_that_predict_computes_from_the_whole_log(max_rows):
    log = PAST.sample(frac=1, random_state=0, ignore_index=True)
    log.loc[::11, "label"] = None
    log.loc[::37, "card"] = None
    log.loc[::41, "amount"] = None
    with record_features() as training_frames:
        result = evaluate_log(log, max_rows=max_rows)
    with record_features() as prediction_frames:
        result.policy.predict(log, history=log)

    # The selected features are computed last, in one call per entity.
    entities = {feature.entity for feature in result.policy.history.features.values()}
    training_features = pd.concat(training_frames[-len(entities) :], axis=1)
    prediction_features = pd.concat(prediction_frames).loc[training_features.index]
    labelled_count = log["label"].count()
    assert len(training_features) == (result.evaluation.data.sampled_row_count or labelled_count)
    assert (len(training_features) < labelled_count) == (max_rows is not None)
    assert_features_equal(training_features, prediction_features)


def test_evaluate_on_the_card_log_claims_savings_that_hold_on_later_rows():
    log = costkit.make_card_log(120, cards=100, terminals=150).rename(columns={"outcome": "label"})
    is_past = log["time"] < get_time(80)
    future = log[~is_past]
    result = evaluate_log(log[is_past], label_delay="3d", ratios=10)
    is_fraud = future["label"] == "fraud"
    is_flagged = result.policy.predict(future, history=log)["decision"] == "fraud"
    cost = (is_flagged & ~is_fraud).sum() + 10 * (~is_flagged & is_fraud).sum()
    savings = 1 - cost / (10 * is_fraud.sum())

    summary = result.evaluation.history
    assert summary.savings_with > summary.savings_without + 0.15
    assert savings > 0.25
    assert result.at().savings.low <= savings <= result.at().savings.high


def test_evaluate_records_the_history_that_the_policy_uses():
    result = evaluate_past()
    summary = result.evaluation.history
    assert summary.is_requested
    assert summary.is_used
    assert summary.allows_labels
    assert list(summary.entities) == ["card", "terminal"]
    assert list(summary.features) == list(result.policy.history.features)
    assert summary.span == pytest.approx(result.policy.history.span)
    assert set(summary.features) & result.evaluation.feature_importances.keys()


def test_evaluate_without_label_delay_uses_no_label():
    result = evaluate_log(PAST, label_delay=None)
    policy = result.policy
    assert not result.evaluation.history.allows_labels
    assert not uses_labels(policy)

    unlabelled_log = LOG.drop(columns="label")
    predictions = policy.predict(unlabelled_log[len(PAST) :], history=unlabelled_log)
    assert predictions.equals(policy.predict(FUTURE, history=LOG))


def test_evaluate_with_zero_label_delay_and_only_time_entity_and_label_uses_labels():
    columns = ["time", "terminal", "label"]
    policy = evaluate_log(PAST[columns], entity="terminal", label_delay="0").policy
    assert uses_labels(policy)

    probabilities = policy.predict(FUTURE[columns], history=PAST[columns])["probability"]
    mean_probabilities = probabilities.groupby(FUTURE["label"]).mean()
    assert mean_probabilities["fraud"] > 2 * mean_probabilities["ok"]


@pytest.mark.parametrize("seed", [0, 1])
def test_evaluate_with_random_labels_selects_no_history_feature(seed):
    labels = np.random.default_rng(seed).permutation(PAST["label"])
    result = evaluate_log(PAST.assign(label=labels))
    assert result.evaluation.history.is_requested
    assert not result.evaluation.history.is_used
    assert result.policy.history is None
    assert len(result.policy.predict(FUTURE)) == len(FUTURE)


def test_evaluate_with_a_numeric_time_gives_a_policy_that_decides_online_and_in_batches():
    log = LOG.assign(time=(LOG["time"] - START_TIME) / pd.Timedelta(hours=1))
    past = log[: len(PAST)]
    batch = log[len(PAST) :][:100]
    result = evaluate_log(past, label_delay="48")
    assert not result.evaluation.history.is_in_days

    online = costkit.OnlinePolicy(result.policy, history=past)
    probabilities = [online.decide_one(row)["probability"] for row in batch.to_dict("records")]
    expected = result.policy.predict(batch, history=past)["probability"]
    np.testing.assert_allclose(probabilities, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"time": None, "label_delay": None}, "`entity` is ordered by `time`"),
        ({"entity": "crad"}, "Did you mean 'card'"),
        ({"entity": "time"}, "given to `time` and `entity`"),
        ({"entity": "label"}, "given to `target` and `entity`"),
        ({"entity": list("abcdefghi")}, "at most 8 `entity` columns, not 9"),
    ],
)
def test_evaluate_with_an_invalid_entity_names_the_cause(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        evaluate_log(PAST, **options)
