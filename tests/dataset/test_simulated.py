"""The simulated event log of `make_card_log`."""

import pandas as pd
import pytest

from costkit import InputError, make_card_log, roc_auc

START = pd.Timestamp("2026-01-01")


def make_labelled_log(**arguments):
    log = make_card_log(**arguments)
    return log.assign(is_fraud=log["outcome"] == "fraud", day=(log["time"] - START).dt.days)


def test_default_log_is_sorted_and_has_documented_columns():
    log = make_card_log()
    assert list(log) == ["time", "card", "terminal", "amount", "outcome"]
    assert len(log) == pytest.approx(30_000, rel=0.03)
    assert log["time"].is_monotonic_increasing
    assert log["time"].between(START, START + pd.Timedelta(days=120), inclusive="left").all()
    assert log["time"].dtype == "datetime64[s]"
    assert log["card"].str.fullmatch(r"C\d{4}").all()
    assert log["terminal"].str.fullmatch(r"T\d{4}").all()
    assert log["amount"].equals(log["amount"].round(2))
    assert set(log["outcome"]) == {"ok", "fraud"}


def test_seed_determines_log():
    assert make_card_log(10, seed=1).equals(make_card_log(10, seed=1))
    assert not make_card_log(10, seed=1).equals(make_card_log(10, seed=2))


@pytest.mark.parametrize(
    ("days", "cards", "terminals"), [(120, 300, 400), (5, 20_000, 4000), (2000, 50, 20)]
)
def test_fraud_rate_is_independent_of_size(days, cards, terminals):
    log = make_labelled_log(days=days, cards=cards, terminals=terminals)
    assert log["is_fraud"].mean() == pytest.approx(0.02, abs=0.004)


def test_fraud_rate_is_stationary():
    log = make_labelled_log(days=40, cards=20_000, terminals=10_000)
    daily_rates = log.groupby("day")["is_fraud"].mean()
    assert daily_rates.between(0.015, 0.025).all()


def test_terminal_history_predicts_fraud_better_than_amount():
    log = make_labelled_log()
    was_previous_fraud = log.groupby("terminal")["is_fraud"].shift(fill_value=False)
    amount_auc = roc_auc(log["is_fraud"], log["amount"])
    assert amount_auc < roc_auc(log["is_fraud"], was_previous_fraud.astype(float))


def test_bursts_of_high_amounts_at_new_terminals_are_fraud():
    log = make_labelled_log()
    by_card = log.groupby("card")
    is_in_burst = by_card["time"].diff() < pd.Timedelta(hours=6)
    is_high_amount = log["amount"] > 3 * by_card["amount"].transform("median")
    is_new_terminal = ~log.duplicated(["card", "terminal"])

    matching_labels = log["is_fraud"][is_in_burst & is_high_amount & is_new_terminal]
    assert len(matching_labels) > 80
    assert matching_labels.mean() > 0.9


@pytest.mark.parametrize(
    ("name", "value"), [("days", 0), ("days", 1.5), ("cards", -1), ("terminals", 4)]
)
def test_invalid_size_raises(name, value):
    with pytest.raises(InputError, match=f"`{name}` must be an integer"):
        make_card_log(**{name: value})
