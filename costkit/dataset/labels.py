"""Encoding of a target column as class codes.

Labels are compared by their normalised key, so "Yes" and "YES " are spellings of one label.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
lazy import pandas as pd
lazy from pandas.api.types import infer_dtype

from costkit.decision.arrays import Ints
from costkit.errors import InputError
from costkit.io.cells.categories import find_boolean_tokens
from costkit.io.cells.column import ColumnType
from costkit.io.cells.strings import FALSE_TOKENS, MISSING_TOKENS, TRUE_TOKENS
from costkit.text import (
    convert_to_strings,
    format_noun_count,
    format_quoted_list,
    normalize_value,
    quote_text,
)

# The class index of a row whose label is not known.
UNLABELLED = -1

_BOOLEAN_EQUIVALENTS = {"true": "1", "false": "0", "1": "true", "0": "false"}
_NUMERIC_DTYPES = ("integer", "floating", "mixed-integer-float", "boolean")
_MAX_LABELS_IN_MESSAGE = 12
_MAX_LABELS_IN_CLASS_NAME = 4


@dataclass(frozen=True)
class EncodedLabels:
    """Each row's class code, the name of each class, and messages for the user.

    An unlabelled row has code -1. With two classes, 0 is negative and 1 is positive.
    """

    codes: np.ndarray
    names: tuple[str, ...]
    notes: list[str]


class LabelDecoder(Struct, frozen=True):
    """Reads the label `column` of new rows. `classes` has the class of each normalised label."""

    column: str
    classes: dict[str, int]
    missing_tokens: tuple[str, ...] = ()

    @property
    def column_type(self) -> ColumnType:
        return ColumnType(
            "category", missing=self.missing_tokens, truth=find_boolean_tokens(self.classes)
        )

    def decode(self, labels: pd.Series) -> Ints:
        """Return each row's class index. A missing label, or "NA", gives `UNLABELLED`."""
        codes, levels = pd.factorize(labels)
        level_classes = [self.decode_level(level) for level in levels]
        # A missing value has the code -1, which selects the appended entry.
        return np.array([*level_classes, UNLABELLED])[codes]

    def decode_level(self, level: str) -> int:
        key = normalize_value(level)
        if key in self.classes:
            return self.classes[key]
        if key in ("", "na"):
            return UNLABELLED
        raise InputError(
            f"Column {self.column!r} holds {quote_text(level)}, and the policy's labels are "
            f"{format_quoted_list(list(self.classes))}. If it means not yet known, give "
            f"`missing={level!r}`."
        )


class _LabelCounts:
    """The labels of a column, by key.

    Attributes
    ----------
    counts
        The weighted number of rows per key, in descending order.
    spellings
        The most frequent spelling of each key.
    column_description
        How messages refer to the column.
    """

    def __init__(self, column: pd.Series, weights: np.ndarray | None) -> None:
        self.column_description = "the target" if column.name is None else f"column {column.name!r}"
        self._value_codes, values = pd.factorize(column)
        self._weights = np.ones(len(column)) if weights is None else np.asarray(weights)
        self._value_keys = [normalize_value(str(value)) for value in values]

        # The shift by 1 gives missing values (code -1) a bin of their own.
        value_totals = np.bincount(self._value_codes + 1, self._weights, len(values) + 1)[1:]
        self.spellings: dict[str, str] = {}
        key_totals: dict[str, float] = {}
        for index in np.argsort(-value_totals, kind="stable"):
            key = self._value_keys[index]
            if key not in MISSING_TOKENS:
                self.spellings.setdefault(key, str(values[index]).strip())
                key_totals[key] = key_totals.get(key, 0) + value_totals[index]

        sorted_keys = sorted(key_totals, key=lambda key: -key_totals[key])
        self.counts = {key: round(key_totals[key]) for key in sorted_keys}

    def __str__(self) -> str:
        return self.format_labels(list(self.counts))

    def format_labels(self, keys: Sequence[str]) -> str:
        """Return a list for messages, such as "'ok' (98 rows), 'fraud' (2 rows)"."""
        items = []
        for key in keys[:_MAX_LABELS_IN_MESSAGE]:
            row_count_text = format_noun_count(self.counts[key], "row")
            items.append(f"{quote_text(self.spellings[key])} ({row_count_text})")

        text = ", ".join(items)
        omitted_count = len(keys) - len(items)
        return f"{text} and {omitted_count:,} more" if omitted_count else text

    def resolve_key(self, label: object) -> str:
        """Return the key of a label that the user named. `True` matches 1, and 1 matches `True`."""
        key = normalize_value(str(label))
        equivalent_key = _BOOLEAN_EQUIVALENTS.get(key, key)
        if key not in self.counts and equivalent_key in self.counts:
            return equivalent_key
        return key

    def discard_na_label(self, requested_keys: Sequence[str]) -> None:
        """Treat "NA" as R's missing value if it was not requested and two other labels exist."""
        if len(self.counts) > 2 and "na" not in requested_keys:
            self.counts.pop("na", None)

    def validate_label_count(self) -> None:
        """Raise unless the column has at least two labels."""
        if len(self.counts) < 2:
            contents = f"only one label, {self}" if self.counts else "no labels"
            raise InputError(
                f"Two classes are required, but {self.column_description} has {contents}. "
                "Check `target`, or add rows of both classes."
            )

    def encode(self, keys_by_class: Sequence[Sequence[str]], names: Sequence[str]) -> EncodedLabels:
        """Return each row's index in `keys_by_class`, or -1 if its key is not listed."""
        class_by_key: dict[str, int] = {}
        for class_code, keys in enumerate(keys_by_class):
            class_by_key |= dict.fromkeys(keys, class_code)

        class_by_value = [class_by_key.get(key, -1) for key in self._value_keys]
        # The code of a missing value is -1, which selects the last entry.
        codes = np.array([*class_by_value, -1])[self._value_codes]

        notes = []
        unlabelled_count = round(self._weights[codes < 0].sum())
        if unlabelled_count:
            row_count_text = format_noun_count(unlabelled_count, "row")
            notes.append(f"Left out {row_count_text} with no label in {self.column_description}.")
        return EncodedLabels(codes, tuple(names), notes)


def encode_binary_labels(
    column: pd.Series,
    positive: Sequence[object] = (),
    negative: Sequence[object] = (),
    weights: np.ndarray | None = None,
) -> EncodedLabels:
    """Encode `column` as two classes. By default the minority label is the positive class."""
    label_counts = _LabelCounts(column, weights)
    positive_keys = _resolve_requested_keys(label_counts, positive, "positive")
    negative_keys = _resolve_requested_keys(label_counts, negative, "negative")
    conflicting = [label_counts.spellings[key] for key in positive_keys if key in negative_keys]
    if conflicting:
        raise InputError(
            f"{format_quoted_list(conflicting)} is given as both `positive` and `negative`. "
            "Choose one."
        )

    requested_keys = positive_keys + negative_keys
    label_counts.discard_na_label(requested_keys)
    positive_keys, negative_keys = _complete_classes(label_counts, positive_keys, negative_keys)

    keys_by_class = [negative_keys, positive_keys]
    class_names = [_format_class_name(label_counts, keys) for keys in keys_by_class]
    labels = label_counts.encode(keys_by_class, class_names)

    if not requested_keys:
        labels.notes.append(
            f"Took {label_counts.format_labels(positive_keys)} as the positive label and "
            f"{label_counts.format_labels(negative_keys)} as the negative; `positive` changes that."
        )
    for class_name, keys in (("positive", positive_keys), ("negative", negative_keys)):
        if len(keys) > 1:
            labels.notes.append(f"Counted as {class_name}: {label_counts.format_labels(keys)}.")
    return labels


def encode_listed_labels(
    column: pd.Series, names: Sequence[str], weights: np.ndarray | None = None
) -> EncodedLabels:
    """Encode `column` with one class for each of `names`, the labels of a cost matrix."""
    label_counts = _LabelCounts(column, weights)
    keys = [label_counts.resolve_key(name) for name in names]
    duplicates = [str(name) for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]
    if duplicates:
        raise InputError(
            f"The labels {format_quoted_list(duplicates)} are spellings of one label. List it once."
        )

    label_counts.discard_na_label(keys)
    unlisted_keys = [key for key in label_counts.counts if key not in keys]
    if unlisted_keys:
        raise InputError(
            f"The costs do not list {label_counts.format_labels(unlisted_keys)} of "
            f"{label_counts.column_description}, which holds {label_counts}. Add each label to "
            "the cost file, or leave its rows out with `missing`."
        )
    label_counts.validate_label_count()

    class_names = []
    absent_names = []
    for key, name in zip(keys, names, strict=True):
        class_name = label_counts.spellings.get(key, str(name))
        class_names.append(class_name)
        if key not in label_counts.counts:
            absent_names.append(class_name)

    labels = label_counts.encode([[key] for key in keys], class_names)
    if absent_names:
        labels.notes.append(f"No row has the label {format_quoted_list(absent_names)}.")
    return labels


def parse_label_values(
    names: Sequence[str], source_column: pd.Series | None = None
) -> list[Any] | None:
    """Parse the class `names` as booleans, integers or floats.

    Return None if they are none of these, or if `source_column` holds text.
    """
    has_float_source = False
    if source_column is not None:
        is_categorical = isinstance(source_column.dtype, pd.CategoricalDtype)
        source_values = source_column.cat.categories if is_categorical else source_column
        if infer_dtype(source_values) not in _NUMERIC_DTYPES:
            return None
        has_float_source = source_column.dtype.kind == "f"

    keys = [normalize_value(name) for name in names]
    if set(keys) == {"true", "false"}:
        return [key == "true" for key in keys]
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", key) for key in keys):
        return None
    if has_float_source or any("." in key for key in keys):
        return [float(key) for key in keys]
    return [int(key) for key in keys]


def _format_class_name(label_counts: _LabelCounts, keys: list[str]) -> str:
    """Return one name for a class of one or more labels, such as "late or lost"."""
    names = [label_counts.spellings[key] for key in keys]
    if len(names) == 1:
        return names[0]
    if len(names) > _MAX_LABELS_IN_CLASS_NAME:
        listed_count = _MAX_LABELS_IN_CLASS_NAME - 1
        names = [*names[:listed_count], f"{len(names) - listed_count:,} others"]
    return f"{', '.join(names[:-1])} or {names[-1]}"


def _resolve_requested_keys(
    label_counts: _LabelCounts, requested_labels: Sequence[object], parameter: str
) -> list[str]:
    """Return the distinct keys of the labels given to `parameter`. Raise for an unknown label."""
    keys = []
    for label in convert_to_strings(requested_labels):
        key = label_counts.resolve_key(label)
        if label_counts.counts and key not in label_counts.counts:
            raise InputError(
                f"There is no label {label!r} in {label_counts.column_description}, which holds "
                f"{label_counts}. Give `{parameter}` one of these."
            )
        keys.append(key)
    return list(dict.fromkeys(keys))


def _complete_classes(
    label_counts: _LabelCounts, positive_keys: list[str], negative_keys: list[str]
) -> tuple[list[str], list[str]]:
    """Return the positive and the negative keys. An empty class gets the one unassigned label."""
    label_counts.validate_label_count()
    assigned_keys = positive_keys + negative_keys
    unassigned_keys = [key for key in label_counts.counts if key not in assigned_keys]
    empty_class_count = [positive_keys, negative_keys].count([])
    if len(unassigned_keys) > empty_class_count:
        raise InputError(
            f"There are {len(label_counts.counts):,} labels in {label_counts.column_description}: "
            f"{label_counts}. Assign each to a class with `positive` or `negative` (both can be "
            "repeated), leave its rows out with `missing`, or give the costs of all classes with "
            "`costs`."
        )
    if len(unassigned_keys) < empty_class_count:
        raise InputError(
            f"All labels of {label_counts.column_description} are assigned to one class: "
            f"{label_counts}. Leave one out."
        )

    if not assigned_keys:
        positive_keys = [_select_default_positive(label_counts)]
        unassigned_keys.remove(positive_keys[0])
    return positive_keys or unassigned_keys, negative_keys or unassigned_keys


def _select_default_positive(label_counts: _LabelCounts) -> str:
    """Return the less frequent of two keys. On a tie, choose "yes" over "no" and their synonyms."""
    first_key, second_key = label_counts.counts
    if label_counts.counts[second_key] < label_counts.counts[first_key]:
        return second_key
    if first_key in TRUE_TOKENS and second_key in FALSE_TOKENS:
        return first_key
    if second_key in TRUE_TOKENS and first_key in FALSE_TOKENS:
        return second_key
    raise InputError(
        f"Neither label of {label_counts.column_description} is rarer: {label_counts}. "
        "Give `positive`."
    )
