"""Parsing and formatting of cost ratios, written as false positive cost : false negative cost."""

from costkit.errors import InputError

_MIN_COST = 1e-15
_MAX_COST = 1e15


class RatioRange(float):
    """A cost ratio between `low` and `high`. Its value as a float is their geometric mean."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.10g}..{self.high:.10g}"


def parse_ratio_or_range(text: str) -> float:
    """Parse a ratio as `parse_ratio` does, or a `RatioRange` from "50..200" or "1:50..1:200"."""
    if ".." not in text:
        return parse_ratio(text)

    message = f"{text!r} is not a range of ratios. Write the lower first: 50..200."
    try:
        low, high = map(parse_ratio, text.split(".."))
    except ValueError:
        raise InputError(message) from None
    if not low < high:
        raise InputError(message)

    ratio_range = RatioRange((low * high) ** 0.5)
    ratio_range.low = low
    ratio_range.high = high
    return ratio_range


def parse_ratio(text: str | float) -> float:
    """Return false negative cost / false positive cost, from "1:100", "100" or 100."""
    message = (
        f"{text!r} is not a cost ratio. Write false alarm : miss with two positive numbers, "
        "such as 1:100, or just 100."
    )
    left_text, colon, right_text = str(text).rpartition(":")
    try:
        false_positive_cost = float(left_text) if colon else 1.0
        false_negative_cost = float(right_text)
    except ValueError:
        raise InputError(message) from None

    if not all(_MIN_COST < cost < _MAX_COST for cost in (false_positive_cost, false_negative_cost)):
        raise InputError(message)
    return false_negative_cost / false_positive_cost


def format_ratio(ratio: float) -> str:
    """Format `ratio` as "1:100", with four significant digits and no exponent below 1e10."""
    rounded_ratio = float(f"{ratio:.4g}")
    return f"1:{rounded_ratio:.10g}"
