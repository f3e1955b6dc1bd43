"""A small event log whose history is highly predictive, and cached evaluations of it."""

from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd

import costkit
from costkit.features.history.index import EventIndex

START_TIME = pd.Timestamp("2026-01-01")
TRAINING_DAYS = 48
HISTORY_OPTIONS = {"time": "time", "entity": ["card", "terminal"], "label_delay": "2d"}

_DAY_COUNT = 64
_PAYMENTS_PER_DAY = 36
_CARD_COUNT = 100
_TERMINAL_COUNT = 45
_COMPROMISE_DAYS = 12
_BURSTS_PER_DAY = 0.75
_PAYMENTS_PER_BURST = 4


def make_payment_log(seed=0):
    """Return 64 days of payments, sorted by their distinct times.

    Earlier labels reveal the fraud at compromised terminals, and earlier times reveal that in a
    card's burst of payments. No column of a row does.
    """
    rng = np.random.default_rng(seed)
    regular_count = _DAY_COUNT * _PAYMENTS_PER_DAY
    burst_count = round(_DAY_COUNT * _BURSTS_PER_DAY)
    burst_starts = np.linspace(0.5, _DAY_COUNT - 0.5, burst_count)
    burst_days = burst_starts[:, None] + rng.uniform(0, 0.03, (burst_count, _PAYMENTS_PER_BURST))
    burst_cards = rng.integers(_CARD_COUNT, size=burst_count).repeat(_PAYMENTS_PER_BURST)
    days = np.concat([rng.uniform(0, _DAY_COUNT, regular_count), burst_days.ravel()])
    cards = np.concat([rng.integers(_CARD_COUNT, size=regular_count), burst_cards])
    row_count = len(days)

    terminals = rng.integers(_TERMINAL_COUNT, size=row_count)
    compromise_starts = 3 * rng.permutation(_TERMINAL_COUNT) - _COMPROMISE_DAYS
    compromise_ages = days - compromise_starts[terminals]
    is_compromised = (compromise_ages >= 0) & (compromise_ages < _COMPROMISE_DAYS)
    is_fraud = rng.random(row_count) < np.where(is_compromised, 0.9, 0.005)
    is_fraud[regular_count:] = True

    log = pd.DataFrame(
        {
            "time": START_TIME + pd.to_timedelta(days, "D").round("s"),
            "card": [f"CARD{card:03}" for card in cards],
            "terminal": [f"TERM{terminal:03}" for terminal in terminals],
            "amount": rng.lognormal(3.5, 0.6, row_count).round(2),
            "channel": rng.choice(["web", "shop"], row_count),
            "label": np.where(is_fraud, "fraud", "ok"),
        }
    )
    return log.drop_duplicates("time").sort_values("time", ignore_index=True)


def get_time(day):
    return START_TIME + pd.Timedelta(days=day)


LOG = make_payment_log()
PAST = LOG[LOG["time"] < get_time(TRAINING_DAYS)]
FUTURE = LOG[len(PAST) :]


def evaluate_log(log, **options):
    """Evaluate with `HISTORY_OPTIONS` and, for speed, a single model."""
    defaults = HISTORY_OPTIONS | {"models": "logistic", "treatments": "none", "ratios": 3}
    return costkit.evaluate(log, "label", **(defaults | options))


@cache
def evaluate_past():
    """Return the evaluation of `PAST`, whose policy uses earlier labels."""
    result = evaluate_log(PAST, segment="channel")
    assert result.policy.history.schema.labels is not None
    return result


@cache
def evaluate_past_with_row_costs():
    result = evaluate_log(PAST, ratios=None, cost_fp=10, cost_fn="amount", monotone="amount:up")
    assert result.policy.history is not None
    return result


@cache
def predict_future():
    """Return the predictions for `FUTURE` from the whole labelled log."""
    return evaluate_past().policy.predict(FUTURE, history=LOG)


@contextmanager
def record_features():
    """Yield a list that receives each result of `compute_features`, indexed by time in ticks."""
    frames = []
    compute_features = EventIndex.compute_features

    def compute_and_record(index, features, rows):
        columns = compute_features(index, features, rows)
        frames.append(pd.DataFrame(columns, index=rows.times))
        return columns

    with patch.object(EventIndex, "compute_features", compute_and_record):
        yield frames
