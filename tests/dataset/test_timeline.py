"""Detection of the time column, and of columns whose levels are risky only for a while."""

import numpy as np
import pandas as pd
import pytest

from costkit import InputError
from costkit.dataset.timeline import clip_outlier_times, detect_timeline
from costkit.dataset.transience import compute_persistence, find_transient_columns

from samples import build_test_dataset, make_noise_table

ROW_COUNT = 3000
RNG = np.random.default_rng(0)
DAYS = RNG.integers(700, size=ROW_COUNT)
CUSTOMERS = RNG.integers(100, size=ROW_COUNT)


def convert_to_dates(days):
    return pd.Timestamp("2023-01-02") + pd.to_timedelta(days, "D")


def detect_column(**columns):
    frame = pd.DataFrame(columns)
    kinds = {name: "date" if frame[name].dtype.kind == "M" else "number" for name in frame}
    timeline = detect_timeline(frame, kinds)
    return timeline and timeline.column


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("day", DAYS),
        ("OrderDay", DAYS),
        ("week_number", DAYS // 7),
        ("step", DAYS),
        ("x", 1_672_617_600 + 86_400 * DAYS),
        ("x", convert_to_dates(DAYS).strftime("%Y%W").astype(int)),
    ],
)
def test_detect_timeline_recognizes_numeric_times(name, values):
    assert detect_column(**{name: values}) == name


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("day", DAYS % 31 + 1),
        ("month", DAYS % 12 + 1),
        ("day_of_year", DAYS % 365),
        ("wait_time", DAYS),
        ("tenure_month", DAYS // 10),
        ("calls_per_day", DAYS),
        ("response_time", RNG.lognormal(5, 1, ROW_COUNT)),
        ("terminal", DAYS),
        ("day", np.full(ROW_COUNT, np.nan)),
        ("born", convert_to_dates(-30 * DAYS)),
        ("closed", convert_to_dates(np.where(DAYS % 2, DAYS, np.nan))),
        ("exported", convert_to_dates(DAYS % 2)),
    ],
)
def test_detect_timeline_ignores_cycles_durations_and_other_dates(name, values):
    assert detect_column(**{name: values}) is None


@pytest.mark.parametrize(
    "other_days",
    [
        RNG.integers(-2000, 0, 100)[CUSTOMERS],
        RNG.integers(0, 700, 100)[CUSTOMERS],
        RNG.integers(700, 2000, 100)[CUSTOMERS],
        DAYS - RNG.integers(600, size=ROW_COUNT),
    ],
    ids=["sign-up", "same range", "expiry", "booking"],
)
def test_detect_timeline_prefers_the_event_date(other_days):
    dates = {"a": convert_to_dates(other_days), "event": convert_to_dates(DAYS)}
    assert detect_column(customer=CUSTOMERS, **dates) == "event"


def test_detect_timeline_prefers_the_event_date_although_it_is_constant_per_batch():
    signups = convert_to_dates(-RNG.integers(2000, size=ROW_COUNT))
    assert detect_column(batch=DAYS, a=signups, event=convert_to_dates(DAYS)) == "event"


def test_detect_timeline_treats_a_missing_time_as_the_earliest():
    days = np.append(np.arange(100.0, 200), np.nan)
    timeline = detect_timeline(pd.DataFrame({"day": days}), {"day": "number"})
    assert timeline.times[-1] == 100
    assert timeline.undated_row_count == 1


def test_detect_timeline_treats_a_placeholder_date_as_missing():
    dates = np.datetime64("2023-01-02", "us") + DAYS.astype("timedelta64[D]")
    dates[::40] = np.datetime64("9999-12-31")
    timeline = detect_timeline(pd.DataFrame({"date": dates}), {"date": "date"})
    assert np.ptp(timeline.times) < 700
    assert timeline.undated_row_count == 75


def test_clip_outlier_times_removes_a_mistyped_year():
    times = np.append(np.arange(1000.0), 3e6)
    assert clip_outlier_times(times).max() == 999


def test_label_delay_with_a_unit_is_rejected_for_a_time_in_seconds():
    table = make_noise_table()
    table["x"] = 1_672_617_600 + 3600 * table.index
    with pytest.raises(InputError, match="are not days"):
        build_test_dataset(table, time="x", label_delay="7d")
    assert build_test_dataset(table, time="x", label_delay="604800").timeline.label_delay == 604_800


@pytest.mark.parametrize(("has_fixed_levels", "expected"), [(True, 1), (False, -1 / 9)])
def test_compute_persistence_matches_hand_worked_values(has_fixed_levels, expected):
    # In each period, all rows of one of ten levels are positive. The residuals are 0.9 and -0.1,
    # so their covariance is 0.09 for the same risky level, and -0.01 for two different ones.
    periods, codes, _ = np.indices((10, 10, 20)).reshape(3, -1)
    is_positive = codes == (0 if has_fixed_levels else periods)
    assert compute_persistence(codes, periods, is_positive) == pytest.approx(expected)


def test_compute_persistence_is_none_for_levels_without_effect():
    is_positive = np.random.default_rng(1).random(ROW_COUNT) < 0.1
    assert compute_persistence(CUSTOMERS, DAYS // 70, is_positive) is None


def test_find_transient_columns_keeps_an_integer_whose_magnitude_matters():
    rng = np.random.default_rng(0)
    periods = rng.integers(10, size=20_000)
    prices = rng.integers(200, size=20_000)
    shops = rng.integers(200, size=20_000)
    is_risky = rng.random((2, 10, 200)) < 0.05
    risks = 0.0005 * prices + 0.4 * is_risky[0, periods, prices] + 0.4 * is_risky[1, periods, shops]
    is_positive = rng.random(20_000) < risks

    frame = pd.DataFrame({"price": prices, "shop": shops})
    kinds = dict.fromkeys(frame, "number")
    assert find_transient_columns(frame, kinds, periods, is_positive) == ("shop",)
