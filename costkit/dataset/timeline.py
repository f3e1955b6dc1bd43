"""The time of each row, and the detection of the column that records it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.decision.arrays import Floats, Ints
from costkit.decision.periods import parse_delay
from costkit.errors import InputError
from costkit.text import split_name

_MAX_MISSING_FRACTION = 0.05
_MIN_DISTINCT_TIMES = 4
# An outlier is this many interdecile ranges beyond the first or the last decile.
_OUTLIER_MARGIN = 3
# A date column with a longer range holds dates of birth, and new rows fall inside that range.
_MAX_RANGE_DAYS = 25 * 365
# A numeric time with a wider range, a century, does not count days.
_MAX_DAY_NUMBER_RANGE = 36_525

# The name of a numeric time column is a unit, as in "day", "order_day" or "week_number". Any other
# prefix may indicate a duration, as in "wait_time" or "tenure_month".
_EVENT_WORDS = (
    "event transaction trans txn tx order sale purchase payment invoice visit booking claim "
    "application record observation snapshot report calendar created time"
)
_TIME_UNITS = "t ts dt time timestamp epoch date step period hour day week fortnight month quarter"
_NUMERIC_TIME_NAME = re.compile(
    rf"(?:(?:{'|'.join(_EVENT_WORDS.split())}) )?(?P<unit>{'|'.join(_TIME_UNITS.split())})"
    r"(?: (?:number|num|nr|no|index|idx|id))?"
)
# A column that stays within these values is a position in a calendar cycle, which recurs.
_CYCLE_LENGTHS = {"time": 24, "hour": 24, "day": 31, "week": 53, "month": 12, "quarter": 4}
# The years 2000 to 2040.
_MIN_UNIX_TIME = 9.46e8
_MAX_UNIX_TIME = 2.21e9
_MIN_WEEK_CODE = 2000_00
_MAX_WEEK_CODE = 2040_00
# Rows arrive throughout a table's period, whereas a measured duration has thin tails. So each of
# these equal parts of the range must hold this fraction of the rows.
_RANGE_PART_COUNT = 6
_MIN_PART_FRACTION = 0.05

_MIN_ENTITY_COUNT = 20
_MIN_CONSTANT_FRACTION = 0.9
# Two dates' means or standard deviations are equal within this many standard deviations.
_DATE_TOLERANCE = 0.25


class Timeline(NamedTuple):
    """The `times` in `column`, in days if it holds dates, and how long a label takes to arrive."""

    column: str
    times: Floats
    label_delay: float = 0
    # The number of rows without a usable time, which have the earliest one in `times`.
    undated_row_count: int = 0

    def take(self, row_indices: Ints) -> Timeline:
        return self._replace(times=self.times[row_indices])


class DriftSettings(NamedTuple):
    """How a temporal run allows for drift. The defaults suit a table without any."""

    # Whether the risks have a trend, so that only the latest rows represent new ones.
    is_trending: bool = False
    # The age, in the unit of the times, at which a training row has half the weight of the latest.
    half_life: float | None = None
    # The kind of feature that the time column is, if it is one.
    time_kind: str | None = None
    # The columns whose levels predict the label only within a period.
    transient_columns: tuple[str, ...] = ()


def detect_timeline(frame: pd.DataFrame, kinds: Mapping[str, str]) -> Timeline | None:
    """Return the times of the column of `kinds` that records when each row's event occurred."""
    dates = {}
    numbers = {}
    for name, kind in kinds.items():
        if kind == "date":
            dates[name] = _mask_outlier_times(convert_column_to_floats(frame[name]))
        elif kind == "number" and _is_numeric_time(frame[name]):
            numbers[name] = convert_column_to_floats(frame[name])

    candidates = {name: days for name, days in dates.items() if _is_event_date(days)} or numbers
    if not candidates:
        return None
    column = _select_event_time(frame, candidates)
    times = candidates[column]
    # Rows without a time count as the earliest, so no forward fold tests them.
    filled_times = np.nan_to_num(times, nan=np.nanmin(times))
    return Timeline(column, filled_times, undated_row_count=int(np.isnan(times).sum()))


def clip_outlier_times(times: Floats) -> Floats:
    """Return `times` limited to the range of those that are not outliers."""
    ordinary_times = _mask_outlier_times(times)
    return times.clip(np.nanmin(ordinary_times), np.nanmax(ordinary_times))


def validate_delay_unit(label_delay: str | float | None, time_column: pd.Series) -> None:
    """Raise `InputError` if `label_delay` has a unit, as "30d" does, but the times are not days."""
    if label_delay is None or time_column.dtype.kind == "M":
        return
    has_unit = parse_delay(label_delay) > 0 and str(label_delay).strip()[-1].isalpha()
    if not has_unit:
        return
    times = clip_outlier_times(convert_column_to_floats(time_column))
    if np.nanmax(times) - np.nanmin(times) >= _MAX_DAY_NUMBER_RANGE:
        raise InputError(
            f"`label_delay` is {label_delay!r}, but the numbers in {time_column.name!r} are not "
            "days. Give the delay as a bare number in that column's unit, such as 86400 for one "
            "day in seconds."
        )


def _mask_outlier_times(times: Floats) -> Floats:
    """Return `times` with NaN for each one that is far from the rest, as 9999-12-31 is."""
    finite_times = times[np.isfinite(times)]
    if not len(finite_times):
        return times
    low, high = np.quantile(finite_times, [0.1, 0.9])
    if low == high:
        return times
    margin = _OUTLIER_MARGIN * (high - low)
    return np.where((times < low - margin) | (times > high + margin), np.nan, times)


def _has_enough_times(times: Floats) -> bool:
    is_finite = np.isfinite(times)
    if np.isinf(times).any() or 1 - is_finite.mean() > _MAX_MISSING_FRACTION:
        return False
    return len(pd.unique(times[is_finite])) >= _MIN_DISTINCT_TIMES


def _is_event_date(days: Floats) -> bool:
    if not _has_enough_times(days):
        return False
    return bool(np.ptp(np.nanquantile(days, [0.01, 0.99])) < _MAX_RANGE_DAYS)


def _is_numeric_time(column: pd.Series) -> bool:
    """Return whether `column` holds a running time, such as a day number or Unix time."""
    values = convert_column_to_floats(column)
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return False
    if _is_week_code(finite_values):
        return _has_enough_times(values)

    is_unix_time = _MIN_UNIX_TIME < finite_values.min() <= finite_values.max() < _MAX_UNIX_TIME
    if not (is_unix_time or _has_time_name(str(column.name), float(finite_values.max()))):
        return False
    part_counts, _ = np.histogram(finite_values, _RANGE_PART_COUNT)
    return _has_enough_times(values) and bool(part_counts.min() >= _MIN_PART_FRACTION * len(values))


def _is_week_code(values: Floats) -> bool:
    """Return whether each value is a year followed by a week, as in 202352."""
    if not _MIN_WEEK_CODE < values.min() <= values.max() < _MAX_WEEK_CODE:
        return False
    return bool((values % 100).max() <= _CYCLE_LENGTHS["week"])


def _has_time_name(name: str, max_value: float) -> bool:
    """Return whether `name` is that of a time, in a unit whose cycle `max_value` exceeds."""
    match = _NUMERIC_TIME_NAME.fullmatch(split_name(name))
    return match is not None and max_value > _CYCLE_LENGTHS.get(match["unit"], 0)


def _select_event_time(frame: pd.DataFrame, candidates: dict[str, Floats]) -> str:
    """Return the candidate with the most signs of being the time of the event.

    An event's time varies among the rows of one customer, unlike a sign-up or an expiry date. It
    has the smallest spread, since a table is exported for a period of events. And it is the latest,
    since a row's other dates mostly precede it. No sign is reliable alone; the first breaks ties.
    """
    if len(candidates) == 1:
        return next(iter(candidates))
    spreads = {name: float(np.nanstd(times)) for name, times in candidates.items()}
    means = {name: float(np.nanmean(times)) for name, times in candidates.items()}
    min_spread = min(spreads.values())
    tolerance = _DATE_TOLERANCE * min_spread
    entity_attributes = _find_entity_attributes(frame, candidates)

    def get_sort_key(name: str) -> tuple[int, bool, float]:
        varies_within_entities = name not in entity_attributes
        is_narrowest = spreads[name] <= min_spread + tolerance
        is_latest = means[name] >= max(means.values()) - tolerance
        criterion_count = sum([varies_within_entities, is_narrowest, is_latest])
        return criterion_count, varies_within_entities, -spreads[name]

    return max(candidates, key=get_sort_key)


def _find_entity_attributes(frame: pd.DataFrame, candidates: dict[str, Floats]) -> set[str]:
    """Return the candidates that are constant within some column's levels, while others vary."""
    attributes = set()
    for name in frame.columns.difference(list(candidates)):
        codes, levels = pd.factorize(frame[name])
        if not _MIN_ENTITY_COUNT <= len(levels) <= len(frame) / 2:
            continue
        constant_names = {
            candidate for candidate, times in candidates.items() if _is_constant_by(codes, times)
        }
        if len(constant_names) < len(candidates):
            attributes |= constant_names
    return attributes


def _is_constant_by(codes: Ints, times: Floats) -> bool:
    """Return whether nearly all rows have the time of one other row with the same code."""
    time_by_code = np.empty(codes.max() + 2)  # The last entry is for a missing level, code -1.
    time_by_code[codes] = times
    return bool(np.mean(time_by_code[codes] == times) > _MIN_CONSTANT_FRACTION)
