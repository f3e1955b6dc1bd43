"""Formatting of SQL fragments. Every name and value from a user is quoted here."""

from collections.abc import Iterable, Sequence
from typing import SupportsFloat

from costkit.decision.arrays import Floats

# A CASE branch: its condition and its result.
type Branch = tuple[str, str]

# Databases limit the depth of an expression, and a flat sum of n terms has depth n.
_MAX_TERMS_PER_SUM = 32


class NotExportableError(Exception):
    """Raised for a part of a policy that SQL cannot express. The message is its noun phrase."""


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def format_float(value: SupportsFloat) -> str:
    """Return a floating-point literal, in parentheses if it is negative."""
    literal = repr(float(value))
    # Without an exponent, DuckDB parses the literal as a DECIMAL of limited precision.
    if "e" not in literal:
        literal += "e0"
    return f"({literal})" if literal.startswith("-") else literal


def format_in(expression: str, texts: Iterable[str]) -> str:
    """Return the condition that `expression` equals one of `texts`."""
    literals = [quote_string(text) for text in sorted(set(texts))]
    return f"{expression} IN ({', '.join(literals)})"


def format_case(branches: Sequence[Branch], default: str = "NULL", separator: str = " ") -> str:
    """Return a CASE expression, or just `default` if there are no branches."""
    if not branches:
        return default
    clauses = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    return separator.join(["CASE", *clauses, f"ELSE {default} END"])


def format_sum(terms: Sequence[str]) -> str:
    """Return the sum of `terms`. A long sum is split into halves recursively."""
    if not terms:
        return "0"
    if len(terms) == 1:
        return terms[0]
    if len(terms) > _MAX_TERMS_PER_SUM:
        middle = len(terms) // 2
        terms = [format_sum(terms[:middle]), format_sum(terms[middle:])]
    return f"({' + '.join(terms)})"


def format_interpolation(x: str, knots: Floats, values: Floats) -> str:
    """Return the equivalent of `numpy.interp(x, knots, values)`, which is NULL if `x` is."""
    branches = [(f"{x} <= {format_float(knots[0])}", format_float(values[0]))]
    for index in range(len(knots) - 1):
        left_knot, right_knot = knots[index : index + 2]
        slope = (values[index + 1] - values[index]) / (right_knot - left_knot)
        offset = f"({x} - {format_float(left_knot)})"
        line = f"{format_float(values[index])} + {offset} * {format_float(slope)}"
        branches.append((f"{x} < {format_float(right_knot)}", line))
    branches.append((f"{x} IS NOT NULL", format_float(values[-1])))
    return format_case(branches)


def format_subquery(expressions: dict[str, str], source: str | None = None) -> str:
    """Return a one-row subquery of the named `expressions`, which can refer to `source` as `s`."""
    columns = [f"{expression} AS {name}" for name, expression in expressions.items()]
    select_list = ",\n".join(columns) or "1 AS unused"
    if source is None:
        return f"(SELECT {select_list})"
    # The OFFSET stops the optimiser from inlining each expression at every reference to it.
    return f"(SELECT {select_list}\nFROM {source} AS s LIMIT 1 OFFSET 0)"
