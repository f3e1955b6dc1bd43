"""Simulated fraud tables for examples and first experiments."""

from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.log_odds import sigmoid
from costkit.errors import InputError

_START_TIME = np.datetime64("2026-01-01", "s")
_SECONDS_PER_DAY = 86_400
_MEAN_PAYMENTS_PER_CARD_DAY = 0.83
_USUAL_TERMINAL_COUNT = 4
# Cardholders use other terminals too, so that a new terminal alone does not identify a theft.
_RANDOM_TERMINAL_RATE = 0.1
_LOG_AMOUNT_NOISE = 0.4

# Compromised terminals, stolen cards and noise make about 1.1%, 0.7% and 0.2% of the rows fraud.
_COMPROMISE_INTERVAL_DAYS = 1900
_COMPROMISE_DURATION_DAYS = (21, 28)
_COMPROMISED_FRAUD_RATE = 0.85
_THEFTS_PER_CARD_DAY = 0.001
_PAYMENTS_PER_THEFT = (3, 9)
_THEFT_DURATION_DAYS = 0.25
_THEFT_AMOUNT_MULTIPLIERS = (2.5, 6)
_UNEXPLAINED_FRAUD_RATE = 0.002


def make_fraud(rows: int = 8000, seed: int = 0) -> pd.DataFrame:
    """Simulate card payments, about 2% of them fraud. No row is real.

    Parameters
    ----------
    rows : int, default 8000
        The number of payments.
    seed : int, default 0
        The random seed. The defaults give ``examples/simulated_fraud.csv``.

    Examples
    --------
    >>> from costkit import make_fraud
    >>> make_fraud()["outcome"].value_counts().to_dict()
    {'ok': 7828, 'fraud': 172}
    """
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(3.8, 1.1, rows).round(2)
    hour = rng.normal(14, 5, rows).round().astype(int) % 24
    channel = rng.choice(["shop", "web", "app", "phone"], rows, p=[0.45, 0.3, 0.2, 0.05])
    merchant = rng.choice(["food", "fuel", "travel", "electronics", "gift cards"], rows)
    account_days = rng.exponential(700, rows).astype(int)
    is_new_device = rng.random(rows) < 0.12
    distance = rng.lognormal(2, 1.5, rows).round(1)
    is_distance_missing = rng.random(rows) < 0.05

    log_odds = (
        -7.4
        + 0.9 * np.log(amount / 45)
        + 1.8 * (hour < 6)
        + 2.6 * (is_new_device & (channel != "shop"))
        + 1.5 * np.isin(merchant, ["electronics", "gift cards"])
        + 2.2 * np.exp(-account_days / 120)
        + 0.9 * np.log1p(distance / 7)
    )
    is_fraud = rng.random(rows) < sigmoid(log_odds)

    return pd.DataFrame(
        {
            "payment_id": [f"P{index:05}" for index in range(rows)],
            "amount": amount,
            "hour": hour,
            "channel": channel,
            "merchant": merchant,
            "account_days": account_days,
            "new_device": np.where(is_new_device, "yes", "no"),
            "km_from_home": np.where(is_distance_missing, np.nan, distance),
            "outcome": np.where(is_fraud, "fraud", "ok"),
        }
    )


def make_card_log(
    days: int = 120, *, cards: int = 300, terminals: int = 400, seed: int = 0
) -> pd.DataFrame:
    """Simulate a log of card payments, sorted by time, about 2% of them fraud. No row is real.

    Most fraud is predictable only from earlier rows. A terminal is compromised for 3 to 4 weeks,
    during which most of its payments are fraud. A stolen card makes extra payments within 6 hours,
    outside its usual terminals and at several times its usual amount. The expected fraud rate is
    the same on each day and for all arguments.

    Parameters
    ----------
    days : int, default 120
        The length of the log, which starts on 2026-01-01.
    cards : int, default 300
        The number of cards. The average card makes 5 payments in 6 days.
    terminals : int, default 400
        The number of terminals, at least 5.
    seed : int, default 0
        The random seed.

    Examples
    --------
    >>> from costkit import make_card_log
    >>> log = make_card_log()
    >>> list(log.columns)
    ['time', 'card', 'terminal', 'amount', 'outcome']
    >>> log["outcome"].value_counts().to_dict()
    {'ok': 29562, 'fraud': 610}
    """
    _validate_size("days", days, minimum=1)
    _validate_size("cards", cards, minimum=1)
    _validate_size("terminals", terminals, minimum=_USUAL_TERMINAL_COUNT + 1)

    rng = np.random.default_rng(seed)
    simulator = _PaymentSimulator(days, cards, terminals, rng)
    regular_payments = simulator.draw_regular_payments()
    theft_payments = simulator.draw_theft_payments()
    payments = _Payments(*map(np.concat, zip(regular_payments, theft_payments, strict=True)))

    order = np.argsort(payments.times)
    seconds = (payments.times[order] * _SECONDS_PER_DAY).astype("timedelta64[s]")
    card_names = pd.Index([f"C{index:04}" for index in range(cards)])
    # A card's usual terminals have adjacent indices, which the names must not reveal.
    terminal_names = pd.Index([f"T{index:04}" for index in rng.permutation(terminals)])
    outcome_names = pd.Index(["ok", "fraud"])
    return pd.DataFrame(
        {
            "time": _START_TIME + seconds,
            "card": card_names.take(payments.card_indices[order]),
            "terminal": terminal_names.take(payments.terminal_indices[order]),
            "amount": payments.amounts[order].round(2),
            "outcome": outcome_names.take(payments.is_fraud[order].astype(int)),
        }
    )


def _validate_size(name: str, value: int, minimum: int) -> None:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(f"`{name}` must be an integer of at least {minimum}, not {value!r}.")


class _Payments(NamedTuple):
    """Unsorted payments. `times` are in days since the start of the log."""

    times: Floats
    card_indices: Ints
    terminal_indices: Ints
    amounts: Floats
    is_fraud: Bools


class _PaymentSimulator:
    """Draws payments from cards that each have a rate, a usual amount and usual terminals."""

    def __init__(
        self, day_count: int, card_count: int, terminal_count: int, rng: np.random.Generator
    ) -> None:
        self._day_count = day_count
        self._card_count = card_count
        self._terminal_count = terminal_count
        self._rng = rng
        relative_rates = rng.gamma(3, size=card_count)
        self._daily_rates = _MEAN_PAYMENTS_PER_CARD_DAY * relative_rates / relative_rates.mean()
        self._usual_amounts = rng.lognormal(3.5, 0.9, card_count)
        # Even spacing gives the terminals similar traffic, which stabilises the fraud rate.
        self._first_usual_terminals = rng.permutation(card_count) * terminal_count // card_count

    def draw_regular_payments(self) -> _Payments:
        """Draw the cardholders' payments, including the fraud at compromised terminals."""
        rng = self._rng
        payment_counts = rng.poisson(self._daily_rates * self._day_count)
        card_indices = np.repeat(np.arange(self._card_count), payment_counts)
        row_count = len(card_indices)
        times = rng.uniform(0, self._day_count, row_count)

        has_random_terminal = rng.random(row_count) < _RANDOM_TERMINAL_RATE
        offset_limits = np.where(has_random_terminal, self._terminal_count, _USUAL_TERMINAL_COUNT)
        terminal_indices = self._get_terminal_indices(card_indices, rng.integers(offset_limits))

        is_compromised = self._draw_compromise_mask(terminal_indices, times)
        fraud_rates = np.where(is_compromised, _COMPROMISED_FRAUD_RATE, _UNEXPLAINED_FRAUD_RATE)
        is_fraud = rng.random(row_count) < fraud_rates
        amounts = self._draw_amounts(card_indices)
        return _Payments(times, card_indices, terminal_indices, amounts, is_fraud)

    def draw_theft_payments(self) -> _Payments:
        """Draw the bursts of payments with stolen cards."""
        rng = self._rng
        # One theft per interval, from before the log starts, keeps the fraud rate stationary.
        interval = 1 / (_THEFTS_PER_CARD_DAY * self._card_count)
        interval_starts = np.arange(-_THEFT_DURATION_DAYS, self._day_count, interval)
        theft_count = len(interval_starts)
        theft_times = interval_starts + rng.uniform(0, interval, theft_count)
        stolen_cards = rng.integers(self._card_count, size=theft_count)
        payment_counts = rng.integers(*_PAYMENTS_PER_THEFT, theft_count, endpoint=True)

        delays = rng.uniform(0, _THEFT_DURATION_DAYS, payment_counts.sum())
        times = np.repeat(theft_times, payment_counts) + delays
        is_in_log = (times >= 0) & (times < self._day_count)
        card_indices = np.repeat(stolen_cards, payment_counts)[is_in_log]
        row_count = len(card_indices)

        offsets = rng.integers(_USUAL_TERMINAL_COUNT, self._terminal_count, row_count)
        terminal_indices = self._get_terminal_indices(card_indices, offsets)
        multipliers = rng.uniform(*_THEFT_AMOUNT_MULTIPLIERS, row_count)
        amounts = multipliers * self._draw_amounts(card_indices)
        is_fraud = np.ones(row_count, bool)
        return _Payments(times[is_in_log], card_indices, terminal_indices, amounts, is_fraud)

    def _get_terminal_indices(self, card_indices: Ints, offsets: Ints) -> Ints:
        """Return each row's terminal. An offset below `_USUAL_TERMINAL_COUNT` gives a usual one."""
        return (self._first_usual_terminals[card_indices] + offsets) % self._terminal_count

    def _draw_amounts(self, card_indices: Ints) -> Floats:
        noise = self._rng.lognormal(0, _LOG_AMOUNT_NOISE, len(card_indices))
        return self._usual_amounts[card_indices] * noise

    def _draw_compromise_mask(self, terminal_indices: Ints, times: Floats) -> Bools:
        """Return whether each row's terminal is compromised at the row's time.

        Each terminal is compromised once per cycle. The starts are spread evenly over the cycle,
        so that about the same fraction of the terminals is compromised on each day.
        """
        rng = self._rng
        terminal_count = self._terminal_count
        phases = (rng.permutation(terminal_count) + rng.random(terminal_count)) / terminal_count
        start_times = phases * _COMPROMISE_INTERVAL_DAYS
        durations = rng.uniform(*_COMPROMISE_DURATION_DAYS, terminal_count)
        days_since_start = (times - start_times[terminal_indices]) % _COMPROMISE_INTERVAL_DAYS
        return days_since_start < durations[terminal_indices]
