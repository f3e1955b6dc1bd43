"""`evaluate` without `entity` measures what the history of recurring entities would save."""

import numpy as np
import pytest

from event_logs import FUTURE, PAST, evaluate_log


@pytest.mark.parametrize(
    "options", [{}, {"time": None, "label_delay": None}], ids=["given-time", "detected-time"]
)
def test_evaluate_without_entity_records_the_potential_and_uses_no_history(options):
    result = evaluate_log(PAST, entity=(), **options)
    summary = result.evaluation.history
    assert not summary.is_requested
    assert not summary.is_used
    assert summary.time_column == "time"
    assert summary.allows_labels == (not options)
    assert "card" in summary.entities
    assert set(summary.entities) <= {"card", "terminal"}
    assert options or "terminal" in summary.entities
    assert summary.savings_with > summary.savings_without

    assert result.policy.history is None
    assert result.evaluation.data.features.keys() <= set(PAST.columns)
    assert result.policy.decide_one(FUTURE.iloc[0].to_dict())["decision"] in ("ok", "fraud")


def test_evaluate_without_a_recurring_entity_records_no_history():
    table = PAST.drop(columns=["card", "terminal"])
    table["payment_id"] = [f"P{index}" for index in range(len(table))]
    table["age"] = np.random.default_rng(0).normal(45, 12, len(table)).round()
    # Each price recurs, like an identifier, but follows the cost.
    table["price"] = np.random.default_rng(1).choice(np.arange(0, 5000, 37), len(table))
    table["cost"] = 0.8 * table["price"] + table["amount"]
    assert evaluate_log(table, entity=()).evaluation.history is None


def test_evaluate_without_entity_detects_an_unnamed_numeric_identifier():
    table = PAST.assign(terminal=PAST["terminal"].str.removeprefix("TERM").astype(int), constant=1)
    assert "terminal" in evaluate_log(table, entity=()).evaluation.history.entities


def test_evaluate_without_entity_accepts_an_infinite_numeric_time():
    times = np.arange(len(PAST), dtype=float)
    times[5] = np.inf
    result = evaluate_log(PAST.assign(time=times), entity=(), label_delay=None)
    assert result.policy.history is None


def test_evaluate_without_a_time_column_records_no_history():
    result = evaluate_log(PAST.drop(columns="time"), entity=(), time=None, label_delay=None)
    assert result.evaluation.history is None
