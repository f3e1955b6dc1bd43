"""A column before and after parsing, and the record of its type that a policy stores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import pyarrow as pa

from costkit.io.cells.strings import NUMERIC_MISSING_TOKENS, cast_to_text
from costkit.text import clean_text, normalize_value, quote_text

DTYPE_BY_KIND = {
    "number": "float64",
    "category": "category",
    "date": "datetime64[us]",
    "text": "str",
}
# A convention is a decimal mark for numbers, or an order of day and month for dates.
CONVENTIONS_BY_KIND = {"number": (".", ","), "date": ("dmy", "mdy")}
SAMPLE_SIZE = 24


@dataclass(frozen=True)
class ColumnType:
    """The kind of a column and its format in the training file.

    The field names are keys in policy.json.

    Attributes
    ----------
    kind : str
        "number", "category", "date" or "text". A source may also declare "string", which stands
        for any kind except "number".
    convention : str or None
        The decimal mark of numbers, or "dmy" or "mdy" for dates.
    unit : str
        The prefix or suffix of each number, such as "%", "$" or "kg".
    separator : str or None
        The field separator of the file from which the decimal mark was inferred.
    missing : tuple of str
        Additional missing-value tokens that the user gave.
    code_page : str or None
        The encoding of the file, unless it was Unicode.
    largest : float or None
        For percentages and durations, the maximum absolute value to one significant digit. It
        determines the scale of later numbers that have no unit, such as 12.5 against 0.125.
    truth : tuple of str
        For a boolean column, its tokens for true and false.
    """

    kind: str
    convention: str | None = None
    unit: str = ""
    separator: str | None = None
    missing: tuple[str, ...] = ()
    code_page: str | None = None
    largest: float | None = None
    truth: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", tuple(self.missing))
        object.__setattr__(self, "truth", tuple(self.truth))

    def replace_boolean_tokens(self, boolean_tokens: tuple[str, ...]) -> Self:
        """Return a copy whose tokens for true and false are `boolean_tokens`."""
        return replace(self, truth=boolean_tokens)


@dataclass
class RawColumn:
    """The unparsed cells of a column, with their source locations for error messages."""

    name: str
    cells: pa.Array
    line_numbers: np.ndarray
    format_location: Callable[[int], str] = "row {}".format
    missing_tokens: Sequence[str] = ()  # From the user, in addition to the built-in tokens.

    @cached_property
    def text(self) -> pa.Array:
        """The cells as strings."""
        return cast_to_text(self.cells)

    @cached_property
    def dictionary_encoded(self) -> pa.DictionaryArray:
        """The cells as dictionary-encoded strings."""
        return self.text.dictionary_encode()

    @cached_property
    def unique_texts(self) -> list[str]:
        """The distinct strings, in order of first occurrence."""
        return self.dictionary_encoded.dictionary.to_pylist()

    @cached_property
    def codes(self) -> np.ndarray:
        """For each row, the index of its string in `unique_texts`."""
        return self.dictionary_encoded.indices.to_numpy()

    @cached_property
    def sample(self) -> list[str]:
        """The non-missing strings of a few evenly spaced rows, to exclude a kind cheaply."""
        row_count = len(self.cells)
        row_indices = np.linspace(0, row_count - 1, min(row_count, SAMPLE_SIZE), dtype=int)
        texts = cast_to_text(self.cells.take(row_indices)).to_pylist()
        return [text for text in texts if not self.is_missing(text)]

    @cached_property
    def missing_keys(self) -> frozenset[str]:
        """The normalised `missing_tokens`."""
        return frozenset(map(normalize_value, self.missing_tokens))

    def is_missing(self, text: str) -> bool:
        """Return whether `text` is a missing value in a column of numbers or dates."""
        if clean_text(text) in NUMERIC_MISSING_TOKENS:
            return True
        return bool(self.missing_tokens) and normalize_value(text) in self.missing_keys

    def get_text(self, row_index: int) -> str:
        """Return the string of one cell."""
        return self.text[row_index].as_py()

    def describe_cell(self, row_index: int) -> str:
        """Return the start of an error message, such as "Line 3 has 'x' in column 'a'"."""
        location = self.format_location(self.line_numbers[row_index])
        # `str.capitalize` would lower the case of a file name in the location.
        location = location[0].upper() + location[1:]
        return f"{location} has {quote_text(self.get_text(row_index))} in column {self.name!r}"


@dataclass
class ParsedColumn:
    """The kind of a column and, for numbers and dates, its values under each convention.

    A value is NaN or NaT where the cell is missing or is invalid under that convention.
    """

    kind: str
    values_by_convention: dict[str, np.ndarray] = field(default_factory=dict)
    missing_mask: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))
    notes: list[str] = field(default_factory=list)
    unit: str = ""

    @classmethod
    def from_values(cls, kind: str, values: np.ndarray, conventions: Sequence[str]) -> Self:
        """Build a column that has the same `values` under all of the `conventions`."""
        return cls(kind, dict.fromkeys(conventions, values), np.isnan(values))

    @classmethod
    def from_text(
        cls, kind: str, column: RawColumn, parse_text: Callable[[str], Sequence[Any]]
    ) -> Self:
        """Build a column by calling `parse_text` once for each distinct non-missing string.

        `parse_text` takes a cleaned string, and returns a value or None for each of the two
        conventions of `kind`.
        """
        is_missing = []
        missing_texts = []
        value_pairs: list[Sequence[Any]] = []
        for text in column.unique_texts:
            if column.is_missing(text):
                is_missing.append(True)
                missing_texts.append(text)
                value_pairs.append((None, None))
            else:
                is_missing.append(False)
                value_pairs.append(parse_text(clean_text(text)))

        unique_values = np.array(value_pairs, dtype=DTYPE_BY_KIND[kind]).reshape(-1, 2)
        values_by_convention = {
            convention: unique_values[column.codes, index]
            for index, convention in enumerate(CONVENTIONS_BY_KIND[kind])
        }
        missing_mask = np.array(is_missing, dtype=bool)[column.codes]
        return cls(kind, values_by_convention, missing_mask, format_missing_notes(missing_texts))

    def compute_invalid_mask(self, convention: str) -> np.ndarray:
        """Return the mask of cells that are neither missing nor valid under `convention`."""
        return np.isnan(self.values_by_convention[convention]) & ~self.missing_mask

    @cached_property
    def unparsed_mask(self) -> np.ndarray:
        """The mask of cells that are invalid under every convention."""
        masks = [self.compute_invalid_mask(convention) for convention in self.values_by_convention]
        return np.logical_and.reduce(masks)

    @cached_property
    def best_conventions(self) -> list[str]:
        """The conventions with the fewest invalid cells."""
        invalid_counts = {
            convention: self.compute_invalid_mask(convention).sum()
            for convention in self.values_by_convention
        }
        min_count = min(invalid_counts.values(), default=0)
        return [convention for convention, count in invalid_counts.items() if count == min_count]

    @property
    def best_values(self) -> np.ndarray:
        """The values under the first of the `best_conventions`."""
        return self.values_by_convention[self.best_conventions[0]]

    @property
    def inferred_convention(self) -> str | None:
        """The convention that parses more cells than any other, if there is one."""
        return self.best_conventions[0] if len(self.best_conventions) == 1 else None

    def find_first_ambiguous_row(self) -> int | None:
        """Return the index of the first row that has a different value under each convention."""
        value_arrays = list(self.values_by_convention.values())
        first = value_arrays[0]
        last = value_arrays[-1]
        if first is last:
            return None
        row_indices = np.flatnonzero((first != last) & ~np.isnan(first) & ~np.isnan(last))
        return int(row_indices[0]) if len(row_indices) else None


def format_missing_notes(texts: Sequence[str]) -> list[str]:
    """Return a note for each distinct non-empty string in `texts`, which were read as missing."""
    tokens = sorted({text.strip() for text in texts} - {""})
    return [f"Read {quote_text(token)} as missing" for token in tokens]
