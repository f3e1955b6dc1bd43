"""Parsing of free text and of categories, whose equivalent spellings are merged into one level."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from costkit.io.cells.column import RawColumn, format_missing_notes
from costkit.io.cells.strings import FALSE_TOKENS, MISSING_TOKENS, TRUE_TOKENS
from costkit.text import normalize_value, quote_text

_MAX_BOOLEAN_LEVELS = 4  # Such as yes, no, unknown and "does not apply".


def compute_level_key(text: str, missing_tokens: Sequence[str]) -> str:
    """Return the normalised `text`, or an empty string if it is a missing value."""
    key = normalize_value(text)
    if key in MISSING_TOKENS or (missing_tokens and key in map(normalize_value, missing_tokens)):
        return ""
    return key


def compute_level_keys(column: RawColumn) -> list[str]:
    """Return the level key of each string in `column.unique_texts`."""
    return [compute_level_key(text, column.missing_tokens) for text in column.unique_texts]


def find_boolean_tokens(levels: Collection[str]) -> tuple[str, ...]:
    """Return the normalised `levels` that mean true or false, or () if the column is not boolean.

    A boolean column has few levels, and tokens for both true and false: "F" alone may be a sex.
    """
    if len(levels) > _MAX_BOOLEAN_LEVELS:
        return ()
    keys = set(map(normalize_value, levels))
    true_keys = keys & TRUE_TOKENS
    false_keys = keys & FALSE_TOKENS
    if not true_keys or not false_keys:
        return ()
    return tuple(sorted(true_keys | false_keys, reverse=True))


def map_boolean_token(text: str, boolean_tokens: Sequence[str]) -> str:
    """Return the element of `boolean_tokens` with the same truth value as `text`, or else `text`.

    "-1" is never mapped, because it may also mean unknown.
    """
    if not boolean_tokens:
        return text
    key = normalize_value(text)
    if key in boolean_tokens or key == "-1":
        return text

    for token in boolean_tokens:
        are_both_true = token in TRUE_TOKENS and key in TRUE_TOKENS
        are_both_false = token in FALSE_TOKENS and key in FALSE_TOKENS
        if are_both_true or are_both_false:
            return token
    return text


def map_boolean_column(column: RawColumn, boolean_tokens: Sequence[str]) -> RawColumn:
    """Return `column` with each token for true or false mapped to one of `boolean_tokens`."""
    mapped_texts = [map_boolean_token(text, boolean_tokens) for text in column.unique_texts]
    if mapped_texts == column.unique_texts:
        return column
    return replace(column, cells=pa.array(mapped_texts).take(column.dictionary_encoded.indices))


def parse_categories(column: RawColumn) -> tuple[pd.Categorical, list[str]]:
    """Return `column` as a Categorical, and notes on missing values and merged spellings.

    The levels are sorted by key, and each is named by its most frequent spelling.
    """
    texts = column.unique_texts
    keys = compute_level_keys(column)

    level_by_key: dict[str, str] = {}
    merged_indices = []
    indices_by_frequency = np.argsort(-np.bincount(column.codes), kind="stable")
    for index in indices_by_frequency.tolist():
        if not keys[index]:
            continue
        spelling = texts[index].strip()
        level = level_by_key.setdefault(keys[index], spelling)
        if spelling != level:
            merged_indices.append(index)

    code_by_key = {key: code for code, key in enumerate(sorted(level_by_key))}
    code_by_text_index = np.array([code_by_key.get(key, -1) for key in keys], dtype=np.int32)
    level_codes = code_by_text_index[column.codes]
    levels = pd.Index([level_by_key[key] for key in code_by_key], dtype="str")

    missing_texts = [text for text, key in zip(texts, keys, strict=True) if not key]
    notes = format_missing_notes(missing_texts)
    if merged_indices:
        index = merged_indices[0]
        example = f"{quote_text(texts[index])} and {quote_text(level_by_key[keys[index]])}"
        notes.append(f"Took spellings such as {example} as one value")
    return pd.Categorical.from_codes(level_codes, levels, validate=False), notes


def parse_free_text(column: RawColumn) -> tuple[pd.api.extensions.ExtensionArray, list[str]]:
    """Return the stripped cells with LF line endings, and notes on missing values."""
    text = pd.Series(column.text, dtype="str").str.strip()
    text = text.str.replace(r"\r\n?", "\n", regex=True)
    missing_mask = text.str.lower().isin(MISSING_TOKENS | column.missing_keys)
    return text.mask(missing_mask).array, format_missing_notes(text[missing_mask].unique())
