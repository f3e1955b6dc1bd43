"""Capacities, costs, reasons, segments and monotone constraints with history features."""

import numpy as np
import pandas as pd

from event_logs import (
    FUTURE,
    LOG,
    PAST,
    evaluate_log,
    evaluate_past,
    evaluate_past_with_row_costs,
    predict_future,
)
from option_pairs import THREE_CLASSES


def test_predict_with_a_capacity_flags_the_most_probable_rows():
    predictions = evaluate_past().policy.predict(FUTURE, history=PAST, capacity=10)
    flagged_index = predictions.index[predictions["decision"] == "fraud"]
    assert set(flagged_index) == set(predict_future()["probability"].nlargest(10).index)


def test_predict_with_a_capacity_per_day_flags_the_most_probable_rows_of_each_day():
    predictions = evaluate_past().policy.predict(FUTURE, history=PAST, capacity="2/day")
    unconstrained = predict_future()
    ranks = unconstrained["probability"].groupby(FUTURE["time"].dt.date).rank(ascending=False)
    expected = (ranks <= 2) & (unconstrained["decision"] == "fraud")
    assert expected.sum() < (unconstrained["decision"] == "fraud").sum()
    assert (predictions["decision"] == "fraud").tolist() == expected.tolist()


def test_predict_with_row_costs_flags_where_the_expected_loss_is_higher():
    predictions = evaluate_past_with_row_costs().policy.predict(FUTURE, history=PAST)
    probabilities = predictions["probability"]
    expected = probabilities * FUTURE["amount"] > (1 - probabilities) * 10
    assert 0 < expected.sum() < len(FUTURE)
    assert (predictions["decision"] == "fraud").tolist() == expected.tolist()


def test_predict_with_reasons_names_history_features_and_their_values():
    policy = evaluate_past().policy
    predictions = policy.predict(FUTURE, history=PAST, reasons=2)
    assert predictions["probability"].equals(predict_future()["probability"])

    reasons = predictions.nlargest(20, "probability")["reason_1"]
    assert reasons.str.startswith(tuple(policy.history.features)).all()
    assert reasons.str.contains(r"= (?:-?\d|\(none\))").all()


def test_evaluate_with_a_segment_reports_every_tested_row():
    result = evaluate_past()
    segments = result.evaluation.scenarios[0].segments
    expected = PAST["channel"][result.out_of_fold()["decision"].notna()].value_counts()
    assert {segment.value: segment.row_count for segment in segments} == expected.to_dict()


def test_monotone_holds_although_the_history_of_the_column_is_predictive():
    rng = np.random.default_rng(0)
    # Fraud has low amounts for its card, which a ratio to the card's mean would reveal.
    usual_amounts = 1.05 ** LOG["card"].str[-3:].astype(int)
    multipliers = np.where(LOG["label"] == "fraud", 0.2, 1) * rng.lognormal(0, 0.2, len(LOG))
    log = LOG.assign(amount=(usual_amounts * multipliers).round(2))
    policy = evaluate_log(log[: len(PAST)], monotone="amount:up").policy
    assert policy.history is not None

    batch = log[len(PAST) :][:50]
    probabilities = []
    for amount in (0.1, 1, 10, 100):
        changed_batch = batch.assign(amount=amount)
        predictions = policy.predict(changed_batch, history=log, accept_change=list(policy.types))
        probabilities.append(predictions["probability"])
    assert np.diff(probabilities, axis=0).min() >= -1e-12


def test_evaluate_with_three_classes_decides_by_history():
    is_disputed = (LOG["label"] == "fraud") & (LOG["channel"] == "web")
    log = LOG.assign(label=LOG["label"].mask(is_disputed, "disputed"))
    past = log[: len(PAST)]
    future = log[len(PAST) :]
    policy = evaluate_log(past, ratios=None, costs=THREE_CLASSES).policy
    assert policy.history.schema.labels is not None

    predictions = policy.predict(future, history=past)
    costs = pd.DataFrame(THREE_CLASSES).T.loc[future["label"]].set_axis(future.index)
    cost = sum(costs.loc[index, action] for index, action in predictions["decision"].items())
    assert cost < 0.8 * costs.sum().min()
    assert predictions["decision"].nunique() == 3
