"""The sample of a large table grows only if the learning curve shows a gain from more rows."""

import numpy as np
import pandas as pd
import pytest

from samples import evaluate_table, make_payments


@pytest.fixture
def small_row_limits(monkeypatch):
    """Lower the default sample to 1,000 rows, and the enlarged sample to 2,500."""
    monkeypatch.setattr("costkit.api.evaluate._DEFAULT_ROW_LIMITS", (1000, 2500))


def make_checkerboard(row_count):
    """Return a table labelled by the cells of an 8 x 8 grid: it takes many rows to learn."""
    X = np.random.default_rng(0).integers(8, size=(row_count, 2))
    is_fraud_cell = np.random.default_rng(1).random((8, 8)) < 0.4
    is_fraud = is_fraud_cell[X[:, 0], X[:, 1]]
    return pd.DataFrame(X).add_prefix("x").assign(label=np.where(is_fraud, "fraud", "ok"))


@pytest.mark.usefixtures("small_row_limits")
def test_sample_grows_if_the_learning_curve_still_falls():
    result = evaluate_table(make_checkerboard(8000), models="boosting", ratios=2)
    assert result.evaluation.data.sampled_row_count == 2500


@pytest.mark.usefixtures("small_row_limits")
def test_sample_keeps_its_size_if_the_learning_curve_is_flat():
    table, _ = make_payments(8000)
    result = evaluate_table(table, models="logistic", ratios=2)
    assert result.evaluation.data.sampled_row_count == 1000
    assert abs(result.evaluation.data.unused_rows_gain.value) < 0.03


@pytest.mark.usefixtures("small_row_limits")
def test_explicit_max_rows_is_the_limit_even_if_it_equals_the_default():
    result = evaluate_table(make_checkerboard(8000), models="boosting", max_rows=1000, ratios=2)
    assert result.evaluation.data.sampled_row_count == 1000


def test_explicit_max_rows_of_300000_is_kept_in_the_saved_command():
    table, _ = make_payments(500)
    result = evaluate_table(table, models="logistic", max_rows=300_000)
    assert "--max-rows 300000" in result.evaluation.run.command
