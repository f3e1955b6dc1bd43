"""The rows of an event log, reduced to the numbers that history features are computed from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
lazy import pandas as pd

from costkit.dataset.labels import UNLABELLED, LabelDecoder
from costkit.decision.arrays import Bools, Ints
from costkit.errors import InputError
from costkit.features.columns import ColumnView
from costkit.features.hashing import MISSING_KEY, hash_text
from costkit.io.cells.column import ColumnType
from costkit.text import normalize_value

# Dates are whole microseconds, so that an event exactly at the edge of a window is never rounded
# to its other side.
_TICKS_PER_DAY = 86_400e6
# A larger amount, in multiples of its resolution, is clipped so that sums fit in 64 bits.
_MAX_AMOUNT_STEPS = 1e12


class Events(NamedTuple):
    """Several events as arrays, or one event as scalars.

    `times` are in ticks. `labels` are 1 for a positive, 0 for a negative, or `UNLABELLED`. `values`
    has each column as floats, with NaN if missing: an amount in multiples of its resolution, an
    identifier as its number or its hash, and the time as a whole number of days.
    """

    times: Any
    labels: Any
    values: dict[str, Any]

    @classmethod
    def concatenate(cls, parts: Sequence[Events]) -> Events:
        times = np.hstack([part.times for part in parts])
        labels = np.hstack([part.labels for part in parts])
        values = {
            name: np.hstack([part.values[name] for part in parts]) for name in parts[0].values
        }
        return cls(times, labels, values)

    def take(self, selector: Ints | Bools | slice) -> Events:
        values = {name: column[selector] for name, column in self.values.items()}
        return Events(self.times[selector], self.labels[selector], values)

    def sort_by_time(self) -> Events:
        is_sorted = (self.times[1:] >= self.times[:-1]).all()
        return self if is_sorted else self.take(np.argsort(self.times))

    def iter_events(self) -> Iterator[Events]:
        """Yield each event as Python scalars."""
        names = list(self.values)
        columns = [self.times, self.labels, *self.values.values()]
        for time, label, *values in zip(*(column.tolist() for column in columns), strict=True):
            yield Events(time, label, dict(zip(names, values, strict=True)))


class EventSchema(Struct, frozen=True, eq=False, dict=True):
    """How the rows of a log become `Events`."""

    time_column: str
    # The type of each column that is read, including the time but not the label.
    types: dict[str, ColumnType]
    # Amounts are rounded to multiples of these. Sums of integers are exact, so they depend neither
    # on the order of addition nor on any event outside the window.
    resolutions: dict[str, float]
    # None if no feature reads labels.
    labels: LabelDecoder | None = None
    label_delay: float = 0

    @cached_property
    def has_dates(self) -> bool:
        return self.types[self.time_column].kind == "date"

    @cached_property
    def ticks_per_unit(self) -> float:
        """The ticks in a day, or 1 for a numeric time."""
        return _TICKS_PER_DAY if self.has_dates else 1.0

    @cached_property
    def delay_in_ticks(self) -> float:
        return self.convert_to_ticks(self.label_delay)

    @property
    def labelled_types(self) -> dict[str, ColumnType]:
        """`types`, with the label column if any feature reads it."""
        if self.labels is None:
            return self.types
        return self.types | {self.labels.column: self.labels.column_type}

    def convert_to_ticks(self, duration: float) -> float:
        """Convert a number of days, or of the numeric time's unit."""
        return float(round(duration * _TICKS_PER_DAY)) if self.has_dates else duration

    def convert_frame(self, frame: pd.DataFrame) -> Events:
        """Convert typed rows. Without a label column, they are unlabelled."""
        columns = ColumnView(frame)
        times = columns.get_numbers(self.time_column)
        if not np.isfinite(times).all():
            raise self._build_missing_time_error()
        if self.has_dates:
            times = np.rint(times * _TICKS_PER_DAY)

        labels = np.full(len(frame), UNLABELLED, np.int8)
        if self.labels is not None and self.labels.column in frame:
            labels[:] = self.labels.decode(frame[self.labels.column]).clip(max=1)

        values = {name: self._convert_column(name, columns) for name in self.types}
        return Events(times, labels, values)

    def convert_record(self, record: Mapping[str, Any], label: int) -> Events:
        """Convert one row that `parse_record` has typed, to the values of `convert_frame`."""
        time = record[self.time_column]
        if not math.isfinite(time):
            raise self._build_missing_time_error()
        values = {name: self._convert_cell(name, record[name]) for name in self.types}
        return Events(self.convert_to_ticks(time), label, values)

    @np.errstate(over="ignore")
    def _convert_column(self, name: str, columns: ColumnView) -> Any:
        if name == self.time_column:
            return columns.get_numbers(name) // 1
        if name in self.resolutions:
            steps = columns.get_numbers(name) / self.resolutions[name]
            return np.rint(steps.clip(-_MAX_AMOUNT_STEPS, _MAX_AMOUNT_STEPS))
        if self.types[name].kind in ("number", "date"):
            return columns.get_numbers(name)
        keys = columns.get_keys(name)
        return np.where(keys == MISSING_KEY, np.nan, keys)

    def _convert_cell(self, name: str, cell: float | str) -> float:
        if isinstance(cell, str):
            return float(hash_text(normalize_value(cell))) if cell else math.nan
        if name == self.time_column:
            return cell // 1
        if name not in self.resolutions or math.isnan(cell):
            return cell
        steps = cell / self.resolutions[name]
        return float(round(min(max(steps, -_MAX_AMOUNT_STEPS), _MAX_AMOUNT_STEPS)))

    def _build_missing_time_error(self) -> InputError:
        return InputError(
            f"The time {self.time_column!r} is missing or infinite in some rows, and a history "
            "is ordered by it. Fill or remove them."
        )
