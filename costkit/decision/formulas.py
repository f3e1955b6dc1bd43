"""Cost formulas such as `0.75*amount+2`: sums of products, parsed and never run as code."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Floats
from costkit.errors import InputError, build_unknown_name_error
from costkit.text import normalize_value

# Returns the values of the column with the given name.
type ColumnGetter = Callable[[str], Floats]

_NUMBER_PATTERN = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_OPERAND_END_PATTERN = r"(?=\s*(?:[-+*/]|$))"
_NAME_OPERAND_PATTERN = rf"\s*[-+*/]\s*([^\W\d][\w .]*?){_OPERAND_END_PATTERN}"
_NEVER_MATCHING_PATTERN = "(?!)"


class Term(NamedTuple):
    """A coefficient times the product of some columns."""

    coefficient: float
    columns: tuple[str, ...] = ()


def parse_formula(text: str, column_names: Iterable[str]) -> list[Term]:
    """Return the terms whose sum is the formula `text`."""
    terms: list[Term] = []
    for operator, operand in _tokenize(text, column_names):
        if operator == "+":
            terms.append(Term(1.0))
        elif operator == "-":
            terms.append(Term(-1.0))
        elif operator == "/":
            if isinstance(operand, str) or operand == 0:
                raise _build_syntax_error(text)
            operand = 1 / operand

        coefficient, columns = terms[-1]
        if isinstance(operand, str):
            terms[-1] = Term(coefficient, (*columns, operand))
        else:
            terms[-1] = Term(coefficient * operand, columns)

    if not all(math.isfinite(term.coefficient) for term in terms):
        raise _build_syntax_error(text)
    return terms


def evaluate_formula(text: str, frame: pd.DataFrame) -> Floats:
    """Return one value per row of `frame`, or a 0-d array if the formula reads no column."""
    column_names = [name for name in frame if isinstance(name, str)]
    terms = parse_formula(text, column_names)
    return evaluate_terms(terms, lambda name: _read_cost_column(frame[name]))


def evaluate_terms(terms: Iterable[Term], get_column: ColumnGetter) -> Floats:
    """Return the sum of `terms`, as for `evaluate_formula`."""
    products = (math.prod(map(get_column, term.columns), start=term.coefficient) for term in terms)
    return np.asarray(sum(products))


def _tokenize(text: str, column_names: Iterable[str]) -> Iterator[tuple[str, str | float]]:
    """Yield (operator, operand) pairs. An operand is a number or a column name.

    Column names may contain spaces and operators, so the longest matching name is used.
    """
    # Among names with the same key, the one spelled exactly as in `text` sorts last and wins.
    sorted_names = sorted(column_names, key=lambda name: name in text)
    name_by_key = {normalize_value(name): name for name in sorted_names}
    escaped_keys = [re.escape(key) for key in sorted(name_by_key, key=len, reverse=True)]
    column_pattern = "|".join(escaped_keys) or _NEVER_MATCHING_PATTERN
    token_pattern = re.compile(
        rf"\s*([-+*/])\s*(?:({_NUMBER_PATTERN})|({column_pattern})){_OPERAND_END_PATTERN}"
    )

    remaining = normalize_value(text)
    if not remaining.startswith(("+", "-")):
        remaining = "+" + remaining

    while remaining:
        token = token_pattern.match(remaining)
        if token is None:
            name_match = re.match(_NAME_OPERAND_PATTERN, remaining)
            if name_match:
                raise build_unknown_name_error("column", name_match[1], name_by_key.values())
            raise _build_syntax_error(text)

        operator, number, key = token.groups()
        operand = float(number) if number else name_by_key[key]
        yield operator, operand
        remaining = remaining[token.end() :]


def _read_cost_column(column: pd.Series) -> Floats:
    """Return the values of `column`. Raise unless all of them are finite numbers."""
    if column.dtype.kind not in "biuf":
        raise InputError(
            f"The cost column {column.name!r} does not hold numbers. Name one that does."
        )

    values = column.to_numpy(float, na_value=np.nan)
    invalid_index = column.index[~np.isfinite(values)]
    if len(invalid_index):
        row_key = invalid_index[0]
        location = (
            f"data row {row_key + 1}" if isinstance(row_key, Integral) else f"row {row_key!r}"
        )
        raise InputError(
            f"The cost column {column.name!r} is missing or infinite in {location}. "
            "Every row needs a cost: fill in the missing values."
        )
    return values


def _build_syntax_error(text: str) -> InputError:
    return InputError(
        f"Cannot read the cost {text!r}. Give a number, a column, or a sum of products such as "
        "0.75*amount+2, with a decimal point, no brackets and division by numbers only."
    )
