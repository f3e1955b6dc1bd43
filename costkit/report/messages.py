"""Message lookup in the catalogues of `templates/messages`, with English as the fallback."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import Any

from costkit.errors import build_unknown_name_error

DEFAULT_LANGUAGE = "en"

# The blocks from Hebrew to Arabic Extended-A, which include Syriac and Thaana; the Hebrew and
# Arabic presentation forms; and Arabic Presentation Forms-B.
_RIGHT_TO_LEFT_CHARACTER = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]")
# pyproject.toml installs the repository's `templates` directory as the package `costkit_templates`.
_CATALOGUE_DIRECTORY = files("costkit_templates") / "messages"
_CURRENT_LANGUAGE = ContextVar("language", default=DEFAULT_LANGUAGE)


@contextmanager
def use_language(language: str) -> Iterator[None]:
    """Format all messages in `language` inside the `with` block."""
    validate_language(language)
    with _CURRENT_LANGUAGE.set(language):
        yield


def validate_language(language: str) -> None:
    """Raise an `InputError` if there is no catalogue for `language`."""
    available_languages = sorted(
        path.name.removesuffix(".toml")
        for path in _CATALOGUE_DIRECTORY.iterdir()
        if path.name.endswith(".toml")
    )
    if language not in available_languages:
        raise build_unknown_name_error("language", language, available_languages)


def format_message(key: str, /, **values: object) -> str:
    """Return the message `key` in the current language, with `values` in its placeholders.

    If the value `count` is 1, the singular form "<key>_one" is used where it exists.
    """
    catalogue = load_catalogue(_CURRENT_LANGUAGE.get())
    # "direction" is not a message, but the catalogue's writing direction: "ltr" or "rtl".
    if catalogue["direction"] == "rtl":
        values = {name: _isolate_left_to_right(value) for name, value in values.items()}

    if key not in catalogue:
        catalogue = load_catalogue(DEFAULT_LANGUAGE)
    template = catalogue[key]
    if values.get("count") == 1:
        template = catalogue.get(f"{key}_one", template)
    return template.format(**values)


def get_table_header(key: str) -> list[str]:
    """Return the cells of the message `key`, which separates them with " | "."""
    return format_message(key).split(" | ")


def has_message(key: str) -> bool:
    return key in load_catalogue(DEFAULT_LANGUAGE)


def has_right_to_left_characters(text: str) -> bool:
    return _RIGHT_TO_LEFT_CHARACTER.search(text) is not None


@cache
def load_catalogue(language: str) -> dict[str, str]:
    """Return the message templates of `language` by dotted key, such as "rule.capacity"."""
    text = (_CATALOGUE_DIRECTORY / f"{language}.toml").read_text("utf-8")
    return _flatten_table(tomllib.loads(text))


def _flatten_table(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    templates: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            templates |= _flatten_table(value, f"{prefix}{key}.")
        else:
            templates[prefix + key] = value
    return templates


def _isolate_left_to_right(value: object) -> object:
    """Wrap left-to-right text in a Unicode directional isolate.

    Without it, a right-to-left sentence reorders the characters of values such as -5% and 1:10.
    """
    if isinstance(value, str) and value and not has_right_to_left_characters(value):
        return f"\N{LEFT-TO-RIGHT ISOLATE}{value}\N{POP DIRECTIONAL ISOLATE}"
    return value
