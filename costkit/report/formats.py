"""Formatting of numbers, lists and text tables, and escaping of user-supplied text.

Numbers get no more digits than their uncertainty supports. Each kind of quantity has one function,
so that it has the same format in every output.
"""

import math
import re
from collections.abc import Iterable

from costkit.report.messages import format_message, has_right_to_left_characters
from costkit.results.record import Estimate

# Rows of cells. The first row is the header.
type TextTable = list[list[str]]

_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*\[\]<>|~$#&@]
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore, unless it is inside a word
    | (?<=www)\.                  # an automatic link
    | :(?=//|\w+:)                # a URL scheme or an emoji code
    """,
    re.VERBOSE,
)
# Also line separators and bidirectional overrides.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e]")


def format_number(value: float, significant_digits: int = 3) -> str:
    """Return `value` with thousands separators and without trailing zeros."""
    rounded = float(f"{value:.{significant_digits}g}") + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    return f"{rounded:,.12f}".rstrip("0").rstrip(".")


def format_count(value: float) -> str:
    return f"{round(value):,}"


def format_percent(fraction: float) -> str:
    """Return a whole percentage, with decimals only below 10% and between 99% and 100%."""
    if abs(fraction) < 0.0995:
        significant_digits = 2 if abs(fraction) >= 0.00995 else 1
        return format_number(100 * fraction, significant_digits) + "%"
    if 0.99 < fraction < 1 - 1e-9:
        # Keep one significant digit of the distance to 100%.
        remaining_percent = float(f"{100 * (1 - fraction):.1g}")
        return format_number(100 - remaining_percent, 9) + "%"
    return format_whole_percent(fraction)


def format_whole_percent(fraction: float) -> str:
    return f"{round(fraction * 100):,}%"


def format_threshold(probability: float) -> str:
    """Return a percentage with two significant digits, so that readers can apply the threshold."""
    if probability > 0.99:
        return format_percent(probability)
    return format_number(100 * probability, 2) + "%"


def format_estimate(estimate: Estimate, unit: str = "") -> str:
    """Return the value and its interval, rounded to the magnitude of a third of the width."""
    interval_width = estimate.high - estimate.low
    if interval_width < 1e-12:
        return append_unit(format_number(estimate.value), unit)

    decimals = -math.floor(math.log10(interval_width / 3))
    value = _format_rounded(estimate.value, decimals)
    low = _format_rounded(estimate.low, decimals)
    high = _format_rounded(estimate.high, decimals)
    return _append_interval(append_unit(value, unit), low, high)


def format_savings(savings: Estimate) -> str:
    """Return relative savings and their interval in whole percents, which is their precision."""
    return _append_interval(
        format_whole_percent(savings.value),
        format_whole_percent(savings.low),
        format_whole_percent(savings.high),
    )


def format_rate(rate: Estimate) -> str:
    """Return a fraction, such as a recall or a flag rate, and its interval as percentages."""
    return _append_interval(
        format_percent(rate.value), format_percent(rate.low), format_percent(rate.high)
    )


def format_cost_change(savings: Estimate) -> str:
    """Return relative savings as a phrase such as "12% (8% to 15%) less"."""
    key = "less" if savings.value >= 0 else "more"
    return format_message(key, percentage=format_savings(get_magnitude(savings)))


def get_magnitude(estimate: Estimate) -> Estimate:
    """Return `estimate`, negated together with its interval if its value is negative."""
    return estimate if estimate.value >= 0 else estimate.scale_by(-1)


def append_unit(amount: str, unit: str) -> str:
    return f"{amount} {unit}".rstrip()


def _format_rounded(value: float, decimals: int) -> str:
    rounded = round(value, decimals) + 0  # Adding 0 turns -0.0 into 0.0.
    return f"{rounded:,.{max(decimals, 0)}f}"


def _append_interval(value: str, low: str, high: str) -> str:
    if low == high:
        return value
    return format_message("interval", value=value, low=low, high=high)


def join_items(items: Iterable[str]) -> str:
    """Return "a, b, c"."""
    return format_message("list_separator").join(items)


def join_alternatives(alternatives: Iterable[str]) -> str:
    """Return "a, b or c"."""
    return _join_with_message("either_or", alternatives)


def join_conjunction(items: Iterable[str]) -> str:
    """Return "a, b and c"."""
    return _join_with_message("conjunction", items)


def _join_with_message(key: str, items: Iterable[str]) -> str:
    *leading, last = items
    if not leading:
        return last
    return format_message(key, first=join_items(leading), last=last)


def join_paragraphs(paragraphs: Iterable[list[str]]) -> str:
    """Return terminal text from lists of lines, with an empty line between non-empty lists."""
    return "\n\n".join(
        "\n".join(map(replace_control_characters, lines)) for lines in paragraphs if lines
    )


def capitalize_first(text: str) -> str:
    """Return `text` with an upper-case first letter. `str.capitalize` would lower the rest."""
    return text[:1].upper() + text[1:]


def drop_empty_columns(table: TextTable) -> TextTable:
    """Return `table` without the columns that have no text below their header."""
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def align_columns(table: TextTable) -> list[str]:
    """Return one line per row, with each cell padded to the width of its column."""
    column_widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        cells = [cell.ljust(width) for cell, width in zip(row, column_widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return lines


def replace_control_characters(text: object) -> str:
    """Return `text` with a space in place of each line break or other control character."""
    return _CONTROL_CHARACTERS.sub(" ", str(text))


def quote_name(name: object) -> str:
    """Return a user-supplied column name, label or action in quotation marks."""
    text = replace_control_characters(name)
    if has_right_to_left_characters(text):
        # The isolate keeps the name from reordering the sentence around it.
        text = f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"
    return format_message("quoted", text=text)


def escape_markdown(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", replace_control_characters(text))


def format_code_span(text: str) -> str:
    """Return a Markdown code span whose fence is longer than any run of backticks in `text`."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    padding = " " if longest_run else ""
    return f"{fence}{padding}{replace_control_characters(text)}{padding}{fence}"
