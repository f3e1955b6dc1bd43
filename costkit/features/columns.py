"""Access to input columns in the representations that encoders and derived columns read.

A column can be read as floats, as hash keys, as categorical levels or as texts.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.decision.arrays import Floats, Ints
from costkit.features.hashing import MISSING_KEY, hash_numbers, hash_texts
from costkit.text import normalize_value

type _Converter = Callable[[pd.Series], np.ndarray]


class ColumnView:
    """A view of some rows of a frame.

    Floats and hash keys are computed once per column, for the whole frame. The views that `take`
    returns share that cache.
    """

    def __init__(self, frame: pd.DataFrame, row_selector: Ints | slice = slice(None)) -> None:
        self._frame = frame
        self._row_selector = row_selector
        self._cache: dict[tuple[_Converter, str], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._frame.index[self._row_selector])

    def __getitem__(self, name: str) -> pd.Series:
        return self._frame[name].iloc[self._row_selector]

    def take(self, row_indices: Ints) -> ColumnView:
        """Return a view of the rows at `row_indices`, which are relative to this view."""
        frame_indices = np.arange(len(self._frame))[self._row_selector]
        view = ColumnView(self._frame, frame_indices[row_indices])
        view._cache = self._cache
        return view

    def get_numbers(self, name: str) -> Floats:
        """Return a column as floats, with dates in days and NaN for missing values."""
        return self._convert_column(name, convert_column_to_floats)

    def get_keys(self, name: str) -> Ints:
        """Return the hash key of each value, and `MISSING_KEY` for missing values."""
        return self._convert_column(name, _hash_column)

    def get_levels(self, name: str) -> tuple[list[str], Ints]:
        """Return a categorical column's normalised levels and each row's index into them.

        The index of a missing value is -1.
        """
        categorical = self._frame[name].array
        levels = [normalize_value(level) for level in categorical.categories]
        return levels, categorical.codes[self._row_selector]

    def get_texts(self, name: str) -> list[str]:
        """Return a text column, with "" for missing values."""
        return self[name].fillna("").tolist()

    def _convert_column(self, name: str, converter: _Converter) -> np.ndarray:
        cache_key = (converter, name)
        if cache_key not in self._cache:
            self._cache[cache_key] = converter(self._frame[name])
        return self._cache[cache_key][self._row_selector]


class SingleRowView(ColumnView):
    """The same interface for a single row, without the overhead of building a frame.

    `values` maps each column name to a float, a normalised level or a text.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._key_cache: dict[str, Ints] = {}

    def __len__(self) -> int:
        return 1

    def get_numbers(self, name: str) -> Floats:
        return np.array([self._values[name]])

    def get_keys(self, name: str) -> Ints:
        if name not in self._key_cache:
            self._key_cache[name] = _hash_value(self._values[name])
        return self._key_cache[name]

    def get_levels(self, name: str) -> tuple[list[str], Ints]:
        return [self._values[name]], np.zeros(1, int)

    def get_texts(self, name: str) -> list[str]:
        return [self._values[name]]


def _hash_column(column: pd.Series) -> Ints:
    is_float_or_date = column.dtype.kind in "fM"
    if is_float_or_date:
        return hash_numbers(convert_column_to_floats(column))

    level_indices, levels = pd.factorize(column)
    level_keys = hash_texts(map(normalize_value, levels.tolist()))
    # A missing value has index -1, which selects the appended key.
    return np.append(level_keys, MISSING_KEY)[level_indices]


def _hash_value(value: str | float) -> Ints:
    if not isinstance(value, str):
        return hash_numbers(np.array([value]))
    if not value:
        return np.array([MISSING_KEY])
    return hash_texts([value])
