"""Generators of dated tables whose risks drift in several ways, and of stable ones.

A generator takes a random generator and returns a `Case`. Its table has 6,000 rows over two years,
and its test rows are those of the next quarter. Time runs from 0 to 1 within the table.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from dependent_tables import START_DATE, TEST_ROW_COUNT, Case

ROW_COUNT = 6000
TABLE_DAYS = 728
TEST_DAYS = 91


def _make_case(rng, compute_log_odds, add_columns=None):
    """Draw a table and its test rows. `compute_log_odds` takes the columns and the time."""

    def draw_table(row_count, first_day, day_count):
        days = first_day + day_count * rng.random(row_count)
        table = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
        table["date"] = START_DATE + pd.to_timedelta(days.astype(int), "D")
        if add_columns:
            table = table.assign(**add_columns(table))
        probabilities = expit(np.asarray(compute_log_odds(table, days / TABLE_DAYS)))
        labels = np.where(rng.random(row_count) < probabilities, "fraud", "ok")
        return table.assign(p=probabilities, label=labels)

    table = draw_table(ROW_COUNT, 0, TABLE_DAYS)
    return Case(table, draw_table(TEST_ROW_COUNT, TABLE_DAYS, TEST_DAYS))


def _draw_codes(rng, name, level_count):
    """Return a function that adds a column of `level_count` equally frequent codes."""

    def add_codes(table):
        codes = rng.integers(level_count, size=len(table))
        return {name: pd.Categorical.from_codes(codes, [f"K{i}" for i in range(level_count)])}

    return add_codes


def make_stable_risks(rng):
    """Make rows whose risk does not depend on time."""
    return _make_case(rng, lambda table, time: -4.2 + 2 * table["a"])


def make_stable_merchants(rng):
    """Make rows from 100 merchants, each with a risk that lasts."""
    offsets = rng.normal(size=100)

    def compute_log_odds(table, time):
        return -3.8 + table["a"] + offsets[table["merchant"].cat.codes]

    return _make_case(rng, compute_log_odds, _draw_codes(rng, "merchant", 100))


def make_rotating_relation(rng):
    """Make a risk that moves from the column `a` to `b`, and on to the opposite of `a`."""

    def compute_log_odds(table, time):
        angle = np.radians(135) * time
        return -4.2 + 2 * (table["a"] * np.cos(angle) + table["b"] * np.sin(angle))

    return _make_case(rng, compute_log_odds)


def make_abrupt_change(rng):
    """Make a risk that moves from `a` to `b` halfway through the table. `c` keeps its effect."""

    def compute_log_odds(table, time):
        return -4.2 + 1.6 * np.where(time < 0.5, table["a"], table["b"]) + table["c"]

    return _make_case(rng, compute_log_odds)


def make_fading_relation(rng):
    """Make a risk whose dependence on `a` falls steadily, as when fraudsters adapt."""

    def compute_log_odds(table, time):
        slope = 2.2 - 1.4 * time
        return -2.8 + slope * table["a"] - slope**2 / 3 + 0.7 * table["b"]

    return _make_case(rng, compute_log_odds)


def make_rising_rate(rng):
    """Make a base rate that rises steadily."""
    return _make_case(rng, lambda table, time: -4.8 + 1.5 * table["a"] + 1.5 * time)


def make_falling_rate(rng):
    """Make a base rate that falls steadily."""
    return _make_case(rng, lambda table, time: -2.8 + 1.5 * table["a"] - 1.5 * time)


def make_shifting_column(rng):
    """Make a fixed relation to a column whose mean rises."""

    def add_drifting_column(table):
        return {"a": table["a"] + (table["date"] - START_DATE).dt.days / TABLE_DAYS}

    return _make_case(rng, lambda table, time: -4.5 + 1.5 * table["a"], add_drifting_column)


def make_quarterly_shops(rng):
    """Make 20 shops, of which another one is very risky in each quarter."""
    risky_shops = rng.permutation(20)

    def compute_log_odds(table, time):
        is_risky = table["shop"].cat.codes == risky_shops[(8 * time).astype(int)]
        return -4.5 + table["a"] + 5 * is_risky

    return _make_case(rng, compute_log_odds, _draw_codes(rng, "shop", 20))


def make_compromised_terminals(rng):
    """Make 150 terminals, each of which is very risky for six weeks at a random time."""
    start_times = rng.uniform(-0.06, 1.2, 150)

    def compute_log_odds(table, time):
        elapsed_times = time - start_times[table["terminal"].cat.codes]
        is_compromised = (elapsed_times > 0) & (elapsed_times < 0.06)
        return -4.2 + 1.5 * table["a"] + 4 * is_compromised

    return _make_case(rng, compute_log_odds, _draw_codes(rng, "terminal", 150))


def make_risky_fortnights(rng):
    """Make a base rate that is much higher in a random 12% of the fortnights."""
    is_risky = rng.random(60) < 0.12

    def compute_log_odds(table, time):
        return -4.5 + table["a"] + 4 * is_risky[(52 * time).astype(int)]

    return _make_case(rng, compute_log_odds)


def make_short_notice_bookings(rng):
    """Make a risk that depends only on the days between a booking and the row's date."""

    def add_booking_dates(table):
        lead_days = rng.integers(60, size=len(table))
        return {"booked": table["date"] - pd.to_timedelta(lead_days, "D")}

    def compute_log_odds(table, time):
        lead_days = (table["date"] - table["booked"]).dt.days
        return np.where(lead_days < 4, 0.4, -4.6)

    return _make_case(rng, compute_log_odds, add_booking_dates)


def make_night_risk(rng):
    """Make a stable risk that is high in the first hours of each day."""

    def add_hours(table):
        return {"date": table["date"] + pd.to_timedelta(rng.integers(24, size=len(table)), "h")}

    def compute_log_odds(table, time):
        return -4.2 + table["a"] + 3 * (table["date"].dt.hour < 4)

    return _make_case(rng, compute_log_odds, add_hours)


DRIFT_GENERATORS = {
    "stable_risks": make_stable_risks,
    "stable_merchants": make_stable_merchants,
    "short_notice_bookings": make_short_notice_bookings,
    "night_risk": make_night_risk,
    "rotating_relation": make_rotating_relation,
    "abrupt_change": make_abrupt_change,
    "fading_relation": make_fading_relation,
    "rising_rate": make_rising_rate,
    "falling_rate": make_falling_rate,
    "shifting_column": make_shifting_column,
    "quarterly_shops": make_quarterly_shops,
    "compromised_terminals": make_compromised_terminals,
    "risky_fortnights": make_risky_fortnights,
}
