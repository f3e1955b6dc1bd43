"""Parsing and evaluation of cost formulas."""

import numpy as np
import pandas as pd
import pytest

from costkit import InputError
from costkit.decision.formulas import evaluate_formula

FRAME = pd.DataFrame({"amount": [4.0, 8], "net-loss, EUR": [1.0, 2], "partial": [1, np.nan]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2.5", 2.5),
        ("-1e-2", -0.01),
        (" AMOUNT ", [4, 8]),
        ("0.75*amount+2", [5, 8]),
        ("amount / 4 - net-loss, EUR * 2", [-1, -2]),
        ("amount*net-loss, EUR", [4, 16]),
    ],
)
def test_evaluate_formula_computes_sums_of_products(text, expected):
    assert evaluate_formula(text, FRAME).tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("2*amout", "Did you mean 'amount'"),
        ("print(1)", "Cannot read the cost"),
        ("amount**2", "Cannot read the cost"),
        ("1/amount", "division by numbers"),
        ("amount/0", "Cannot read the cost"),
        ("0,75*amount", "decimal point"),
        ("", "Cannot read the cost"),
        ("partial", "'partial' is missing or infinite"),
    ],
)
def test_evaluate_formula_raises_with_the_cause_for_invalid_input(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        evaluate_formula(text, FRAME)


def test_evaluate_formula_prefers_the_exact_spelling_among_names_differing_in_case():
    frame = pd.DataFrame({"b": [1], "B": [2]})
    assert evaluate_formula("3*b", frame).item() == 3
    assert evaluate_formula("3*B", frame).item() == 6
