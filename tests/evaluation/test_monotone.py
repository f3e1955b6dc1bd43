"""Monotone constraints (`monotone`)."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from samples import evaluate_table


def make_loans(row_count=1200):
    """Return loans whose risk rises with debt over income, and has a peak at a debt of 0.7."""
    rng = np.random.default_rng(0)
    debt, income, other = rng.lognormal(0, 0.6, (3, row_count))
    is_in_peak = np.abs(debt - 0.7) < 0.15
    probabilities = expit(-3 + 1.2 * np.log(debt / income) + 2.5 * is_in_peak)
    label = np.where(rng.random(row_count) < probabilities, "fraud", "ok")
    return pd.DataFrame({"debt": debt, "income": income, "other": other, "label": label})


def compute_probability_steps(policy, table, column):
    """Return the changes in each row's probability as `column` rises through 50 values."""
    grid = np.geomspace(0.01, 50, 50)
    repeated = table.loc[table.index.repeat(len(grid))]
    repeated[column] = np.tile(grid, len(table))
    probabilities = policy.predict(repeated)["probability"].to_numpy()
    return np.diff(probabilities.reshape(len(table), len(grid)))


@pytest.mark.parametrize(
    "options", [{"treatments": "none"}, {"models": "blend,points", "treatments": "bagging"}]
)
def test_monotone_constraint_holds_exactly_on_non_monotone_data(options):
    table = make_loans()
    result = evaluate_table(table, monotone={"debt": "up", "income": "down"}, ratios=5, **options)

    for column, direction in (("debt", 1), ("income", -1)):
        steps = direction * compute_probability_steps(result.policy, table[:60], column)
        assert steps.min() >= -1e-15
        assert steps.max() > 0.01

    assert result.evaluation.scenarios[0].constraint_cost.value > 0.03
    assert "With the monotone constraints it costs" in result.summary()
