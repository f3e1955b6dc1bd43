"""Whether a log covers the windows of the rows to decide. Times are in ticks, and sorted.

A history that starts too late or ends too early is refused. A gap within it only gives a warning,
since an outage or a holiday cannot be filled and stays within the windows for long.
"""

from collections.abc import Collection

import numpy as np
lazy import pandas as pd

from costkit.dataset.labels import UNLABELLED
from costkit.decision.arrays import Floats
from costkit.errors import InputError
from costkit.features.history.events import Events
from costkit.features.history.naming import FeatureNamer
from costkit.features.history.spec import HistorySpec

_MIN_EXPECTED_RECURRENCES = 20
_MIN_RELATIVE_RECURRENCE = 0.1
_NEGLIGIBLE_SPAN_FRACTION = 0.005
# At most this fraction of a history's events can lie before its start, or after its end.
_MAX_MISTYPED_FRACTION = 0.01


def describe_requirement(spec: HistorySpec) -> str:
    namer = FeatureNamer(spec.schema.time_column, spec.schema.has_dates)
    return f"The policy needs every event of the {namer.format_duration(spec.span)} before a row."


def find_end_time(spec: HistorySpec, event_times: Floats) -> float:
    """Return when a history ends, not counting a few events after a gap, such as mistyped ones."""
    latest_times = event_times[-2 - int(_MAX_MISTYPED_FRACTION * len(event_times)) :]
    precedes_gap = np.diff(latest_times, append=np.inf) > spec.max_gap_in_ticks
    return float(latest_times[precedes_gap.argmax()])


def validate_start(spec: HistorySpec, event_times: Floats, first_row_time: float) -> None:
    """Raise if there is a gap at the required start, and at most stray events precede it."""
    required_start = _find_required_start(spec, first_row_time)
    earlier_count = int(event_times.searchsorted(required_start))
    if earlier_count > _MAX_MISTYPED_FRACTION * len(event_times):
        return
    history_start = float(event_times[earlier_count])
    if history_start - required_start > spec.max_gap_in_ticks:
        raise _build_gap_error(spec, "too short", required_start, history_start, first_row_time)


def validate_end(spec: HistorySpec, history_end: float, next_time: float) -> None:
    """Raise if there is a gap before `next_time`, the time of the first row after the history."""
    # On a busy log, the minutes that an export or a restart takes are a gap, but a harmless one.
    negligible_gap = spec.schema.convert_to_ticks(_NEGLIGIBLE_SPAN_FRACTION * spec.span)
    if next_time - history_end > max(spec.max_gap_in_ticks, negligible_gap):
        raise _build_gap_error(spec, "stale", history_end, next_time, next_time)


def describe_gaps(spec: HistorySpec, events: Events, row_times: Floats) -> list[str]:
    """Return a warning if the windows of `row_times` have a period without events or labels."""
    schema = spec.schema
    start = _find_required_start(spec, float(row_times.min()))
    end = float(row_times.max())
    if period := _find_gap(spec, events.times, start, end):
        return [
            f"The log has no event {period}. If some are missing, the features of later rows are "
            f"wrong. If not, `accept_change={schema.time_column!r}` removes this warning."
        ]
    if schema.labels is None:
        return []
    label_times = events.times[events.labels != UNLABELLED]
    if period := _find_gap(spec, label_times, start, end - schema.delay_in_ticks):
        return [
            f"No event {period} has a label in {schema.labels.column!r}, although the label delay "
            "has passed. The features of later rows lack those labels."
        ]
    return []


def compute_recurrence_rate(column: str, rows: Events, past_events: Events) -> float:
    """Return the fraction of `rows` whose value in `column` occurs among `past_events`."""
    return float(pd.Series(rows.values[column]).isin(past_events.values[column]).mean())


def describe_unknown_entities(
    spec: HistorySpec, rows: Events, past_events: Events, accepted_columns: Collection[str]
) -> str | None:
    """Return a message if the history has hardly any entity of `rows`, as when IDs differ."""
    for column, expected_rate in spec.recurrence_rates.items():
        entity_count = len(pd.unique(rows.values[column]))
        if column in accepted_columns or expected_rate * entity_count < _MIN_EXPECTED_RECURRENCES:
            continue
        rate = compute_recurrence_rate(column, rows, past_events)
        if rate < _MIN_RELATIVE_RECURRENCE * expected_rate:
            return (
                f"The history has the {column!r} of {rate:.0%} of these rows. In training, it had "
                f"that of {expected_rate:.0%}. Use the same format in both or, if the values are "
                f"new, go on with `accept_change={column!r}`."
            )
    return None


def format_time(spec: HistorySpec, ticks: float) -> str:
    if not spec.schema.has_dates:
        return np.format_float_positional(ticks, trim="-")
    timestamp = np.datetime64(int(ticks), "us").astype("datetime64[s]")
    return str(timestamp).replace("T", " ").removesuffix(" 00:00:00")


def format_period(spec: HistorySpec, start: float, end: float) -> str:
    return f"from {format_time(spec, start)} to {format_time(spec, end)}"


def _find_required_start(spec: HistorySpec, row_time: float) -> float:
    to_ticks = spec.schema.convert_to_ticks
    return max(row_time - to_ticks(spec.span), to_ticks(spec.start_time))


def _find_gap(spec: HistorySpec, times: Floats, start: float, end: float) -> str | None:
    """Describe the longest period from `start` to `end` without a time, if it is a gap."""
    first_index, last_index = times.searchsorted([start, end])
    boundaries = np.concatenate([[start], times[first_index:last_index], [end]])
    lengths = np.diff(boundaries)
    index = int(lengths.argmax())
    if lengths[index] <= spec.max_gap_in_ticks:
        return None
    return format_period(spec, boundaries[index], boundaries[index + 1])


def _build_gap_error(
    spec: HistorySpec, defect: str, start: float, end: float, row_time: float
) -> InputError:
    required_period = format_period(spec, _find_required_start(spec, row_time), row_time)
    return InputError(
        f"The history is {defect}: it has no event {format_period(spec, start, end)}. "
        f"{describe_requirement(spec)} Give a `history` {required_period} or, if nothing happened "
        f"in the gap, go on with `accept_change={spec.schema.time_column!r}`."
    )
