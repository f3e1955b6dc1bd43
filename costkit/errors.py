"""The exception and warning classes, and the formatting of parameter names in messages.

A message is written once, for Python, with each parameter in backticks: "Give `skip_lines=3`."
The command line passes it through `convert_parameters_to_options`, and shows "Give --skip-line 3."
"""

import ast
import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 32

# Options whose name does not follow from that of the parameter.
_IRREGULAR_OPTION_NAMES = {"skip_lines": "--skip-line", "as_json": "--json"}

_STRING_LITERAL = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUE_LITERAL = rf"{_STRING_LITERAL}|True|-?\d+(?:\.\d+)?"
# User text is quoted. The first alternative consumes it, so that backticks in it are not converted.
_QUOTED_TEXT_OR_PARAMETER = re.compile(
    rf"(?<!\w){_STRING_LITERAL}|`(?P<name>[a-z_]+)(?:=(?P<value>{_VALUE_LITERAL}))?`"
)
# An escaped backslash is matched too, so that it does not start an escape sequence.
_ESCAPED_BACKSLASH_OR_JOINER = re.compile(r"\\(?:\\|u(?P<code_point>200[cd]))")


class InputError(ValueError):
    """Raised for input that costkit cannot use. The message names the cause and the fix.

    Examples
    --------
    >>> from costkit import CostMatrix
    >>> CostMatrix(fp=1)
    Traceback (most recent call last):
    costkit.errors.InputError: Give either fp and fn, or a table of true classes by actions.
    """

    def __init__(self, message: str) -> None:
        super().__init__(_unescape_joiners(message))


class CostkitWarning(UserWarning):
    """Issued when a call completes, but its result may differ from what was requested.

    Examples
    --------
    >>> import warnings
    >>> from costkit import CostkitWarning, best_threshold
    >>> with warnings.catch_warnings(action="ignore", category=CostkitWarning):
    ...     best_threshold([0, 1, 0], [0.1, 0.2, 0.3], "recall")  # would warn: it flags everyone
    -inf
    """


def build_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for an unknown `name`, which suggests the closest valid name or lists them.

    `kind` is the noun for the message, such as "column".
    """
    names_by_casefold = {candidate.casefold(): candidate for candidate in valid_names}
    cause = f"There is no {kind} {name!r}."

    close_matches = get_close_matches(name.casefold(), names_by_casefold, n=1)
    if close_matches:
        return InputError(f"{cause} Did you mean {names_by_casefold[close_matches[0]]!r}?")

    choices = [repr(candidate) for candidate in names_by_casefold.values()]
    if len(choices) > _MAX_LISTED_NAMES:
        choices = [*choices[:_MAX_LISTED_NAMES], "..."]
    return InputError(f"{cause} Choose from {', '.join(choices)}.")


def format_option(name: str, value: object = True) -> str:
    """Return the parameter `name` as a shell-quoted option, which is a flag if `value` is True."""
    option_name = _IRREGULAR_OPTION_NAMES.get(name, "--" + name.replace("_", "-"))
    if value is True:
        return option_name
    return f"{option_name} {shlex.quote(str(value))}"


def convert_parameters_to_options(message: str) -> str:
    """Return `message` with each parameter in backticks replaced by its command-line option."""

    def convert_match(match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0]
        if match["value"] is None:
            return format_option(match["name"])
        return format_option(match["name"], ast.literal_eval(match["value"]))

    return _QUOTED_TEXT_OR_PARAMETER.sub(convert_match, _unescape_joiners(message))


def _unescape_joiners(message: str) -> str:
    """Restore the zero-width joiners and non-joiners that `repr` escaped in `message`.

    They are part of words in Persian and other scripts.
    """

    def unescape_match(match: re.Match[str]) -> str:
        code_point = match["code_point"]
        return chr(int(code_point, 16)) if code_point else match[0]

    return _ESCAPED_BACKSLASH_OR_JOINER.sub(unescape_match, message)
