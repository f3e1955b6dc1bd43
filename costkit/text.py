"""Normalisation and lookup of names and values, and formatting of user text for messages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Context

from costkit.errors import InputError, build_unknown_name_error

# Maps Arabic, Persian and Devanagari digits and typographic signs to ASCII, maps two Arabic
# letters to their Persian forms, and deletes zero-width and text-direction characters.
_CHARACTER_REPLACEMENTS = str.maketrans(
    "٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹०१२३४५६७८९٫٪؟−–—’يك",
    "0123456789" * 3 + ".%?---'یک",
    "\u200b\u200c\u200e\u200f\u061c\u202a\u202b\u202c\u2060\ufeff",
)
# Excludes a comma before exactly three digits, which may be a thousands separator, and an unsigned
# exponent, because `1E5` may be a product code.
_UNAMBIGUOUS_NUMBER = re.compile(r"[+-]?\d+(\.\d*|,(?!\d{3}$)\d+)?(e[+-]\d\d?)?", re.ASCII)
_MAX_QUOTED_LENGTH = 60
# A camelCase boundary, or a run of characters other than letters.
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+")


def clean_text(text: str) -> str:
    """Return `text` case-folded, with ASCII digits and signs and with whitespace collapsed."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_CHARACTER_REPLACEMENTS)
    words = text.replace("\0", "").casefold().split()
    return " ".join(words)


def split_name(name: str) -> str:
    """Return the words of a column name, cleaned and spaced: "order day" for "OrderDay2"."""
    return clean_text(_WORD_BOUNDARY.sub(" ", name))


def normalize_value(text: str) -> str:
    """Return the key that all spellings of one label or level share.

    For example, "Yes" and "YES " have the key "yes", and "1" and "1.0" have the key "1".
    """
    key = clean_text(text)
    if not _UNAMBIGUOUS_NUMBER.fullmatch(key):
        return key

    # The precision covers every digit, so that long identifiers are not rounded to one key.
    context = Context(prec=len(key))
    number = context.create_decimal(key.replace(",", "."))
    if number.is_zero():
        return "0"  # Also for negative zero.
    return f"{number.normalize(context):f}"


def find_column_index(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name` in the column `names`, or None if it is absent.

    An exact match takes precedence over one that ignores case and whitespace. Raise `InputError`
    if several columns match equally well.
    """
    for compute_key in (str.strip, clean_text):
        key = compute_key(name)
        indices = [index for index, other in enumerate(names) if compute_key(other) == key]
        if len(indices) > 1:
            matching_names = [names[index] for index in indices]
            raise InputError(
                f"The name {name!r} matches columns {indices[0] + 1} and {indices[1] + 1} "
                f"({format_quoted_list(matching_names)}). Give the exact name, rename one "
                "column, or give `rename_repeats=True` if the names are identical."
            )
        if indices:
            return indices[0]
    return None


def resolve_column_name(name: str, names: Sequence[str]) -> str:
    """Return the element of the column `names` that matches `name`, or raise `InputError`."""
    column_index = find_column_index(str(name), names)
    if column_index is None:
        raise build_unknown_name_error("column", str(name), names)
    return names[column_index]


def make_unique_name(name: str, existing_names: Iterable[str]) -> str:
    """Return the first of "name", "name_2", "name_3", ... that is not in `existing_names`.

    The comparison ignores case and whitespace.
    """
    existing_keys = {clean_text(existing_name) for existing_name in existing_names}
    candidate = name
    suffix = 1
    while clean_text(candidate) in existing_keys:
        suffix += 1
        candidate = f"{name}_{suffix}"
    return candidate


def quote_text(text: str) -> str:
    """Return `text` in quotes, truncated to a length that suits a message."""
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - len("...")] + "..."
    return repr(text)


def format_quoted_list(texts: Sequence[str], max_items: int = 8) -> str:
    """Return the first `max_items` of `texts` quoted and comma-separated, and count the others."""
    joined = ", ".join(map(quote_text, texts[:max_items]))
    if len(texts) > max_items:
        return f"{joined} and {len(texts) - max_items:,} more"
    return joined


def format_noun_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the regular plural, as in "2 rows"."""
    plural_suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural_suffix}"


def convert_to_strings(value: object) -> tuple[str, ...]:
    """Convert a scalar or iterable argument to a tuple of unique strings, omitting None."""
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(dict.fromkeys(str(item) for item in items if item is not None))
