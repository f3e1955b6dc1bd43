"""The options that override the reader's detection of a table's format."""

from collections.abc import Sequence
from dataclasses import dataclass

from costkit.errors import InputError
from costkit.text import convert_to_strings

SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma"}
_SEPARATOR_BY_NAME = {
    **{name: separator for separator, name in SEPARATOR_NAMES.items()},
    "\\t": "\t",
    "space": " ",
}
_CHOICES_BY_OPTION = {
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy"),
    "totals": ("skip", "keep"),
}


@dataclass(frozen=True)
class ReadOptions:
    """The options that `read_table` documents. Unset options are detected from the table."""

    encoding: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    header_line: int | None = None
    no_header: bool = False
    rename_repeats: bool = False
    skip_lines: Sequence[int] = ()
    totals: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", convert_to_strings(self.missing))
        object.__setattr__(self, "categorical", convert_to_strings(self.categorical))
        if self.separator is not None:
            object.__setattr__(self, "separator", _parse_separator(self.separator))

        for name, choices in _CHOICES_BY_OPTION.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise InputError(f"`{name}` is {choices[0]!r} or {choices[1]!r}, not {value!r}.")
        if self.no_header and self.header_line is not None:
            raise InputError("`no_header=True` and `header_line` contradict each other. Give one.")

    def check_skip_lines(self, line_count: int) -> None:
        """Raise `InputError` if an element of `skip_lines` is outside 1 to `line_count`."""
        for line_number in self.skip_lines:
            if not 1 <= line_number <= line_count:
                raise InputError(
                    f"`skip_lines={line_number}` is out of range: the last line is "
                    f"{line_count:,}. Omit it."
                )


def parse_line_numbers(value: int | Sequence[int]) -> tuple[int, ...]:
    """Return the argument `skip_lines`, which may be a single number, as a tuple."""
    return tuple(int(text) for text in convert_to_strings(value))


def _parse_separator(value: str) -> str:
    """Return the separator character for `value`, which is a character or its name."""
    separator = _SEPARATOR_BY_NAME.get(value.lower(), value)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(
            "`separator` is one ASCII character, or comma, semicolon, tab, pipe or space, "
            f"not {value!r}."
        )
    return separator
