"""Derived columns: their values and names, and the selection of the significant ones."""

import numpy as np
import pandas as pd
import pytest

from costkit.features.columns import ColumnView
from costkit.features.derived import (
    Deviation,
    Difference,
    Duration,
    HashedCategory,
    Match,
    Product,
    Ratio,
)
from costkit.features.selection import select_derived_columns

from samples import evaluate_table, make_noise_table
from signals import (
    compute_fraction_of_optimal_savings,
    make_country_mismatch_signal,
    make_date_difference_signal,
    make_level_pair_signal,
    make_numeric_code_signal,
    make_signal_table,
    make_unit_price_signal,
)

COLUMNS = ColumnView(
    pd.DataFrame(
        {
            "paid": [10.0, 30.0, np.nan],
            "count": [2.0, 3.0, 1.0],
            "from": pd.to_datetime(["2024-02-27", "2024-01-01", None]),
            "to": pd.to_datetime(["2024-03-01", "2023-12-31", "2024-01-01"]),
            "card": pd.Categorical(["NL", "DE", None]),
            "shop": pd.Categorical(["nl ", "FR", None]),
        }
    )
)


@pytest.mark.parametrize(
    ("derived_column", "expected_values", "expected_name"),
    [
        (Ratio("paid", "count"), [5, 10, np.nan], "paid per count"),
        (Product("paid", "count"), [20, 90, np.nan], "paid times count"),
        (Difference("paid", "count"), [8, 27, np.nan], "paid minus count"),
        (Duration("from", "to"), [3, -1, np.nan], "days from from to to"),
        (Match("card", "shop"), [1, 0, np.nan], "card equals shop"),
    ],
)
def test_derived_column_has_expected_values_and_name(
    derived_column, expected_values, expected_name
):
    np.testing.assert_array_equal(derived_column(COLUMNS), expected_values)
    assert str(derived_column) == expected_name


def test_category_pair_key_depends_on_column_order():
    frame = pd.DataFrame({"a": list("xyxx"), "b": list("yxyx")}).astype("category")
    keys = HashedCategory(("a", "b"))(ColumnView(frame))
    level_indices, _ = pd.factorize(keys)
    assert level_indices.tolist() == [0, 1, 0, 2]


def test_deviation_is_relative_to_median_of_level_with_enough_rows():
    train = pd.DataFrame({"item": list("aaaaab"), "paid": [1.0, 2, 2, 8, 200, 7]})
    test = pd.DataFrame({"item": list("aabc"), "paid": [6.0, -1, 7, 7]})
    deviation = Deviation.fit("paid", "item", ColumnView(train))
    ratios_to_median = np.exp(deviation(ColumnView(test)))
    np.testing.assert_allclose(ratios_to_median, [3, np.nan, np.nan, np.nan], rtol=0.01)


@pytest.mark.parametrize(
    ("make_signal", "name_fragment"),
    [
        (make_date_difference_signal, "days from insured to claimed"),
        (make_country_mismatch_signal, " equals "),
        (make_numeric_code_signal, "branch as a code"),
        (make_unit_price_signal, "paid per count against the usual for its item"),
        (make_level_pair_signal, " with "),
    ],
)
def test_evaluate_derives_and_names_planted_signal(make_signal, name_fragment):
    frame, _ = make_signal_table(make_signal, 10_000, seed=0)
    result = evaluate_table(frame, ratios=10)
    assert compute_fraction_of_optimal_savings(result.policy, make_signal) > 0.85
    assert any(name_fragment in name for name in result.evaluation.data.derived)


def test_evaluate_derives_no_column_from_noise():
    rng = np.random.default_rng(1)
    frame = make_noise_table(4000)
    for index in range(1, 5):
        frame[f"n{index}"] = rng.integers(5, 40 * index, len(frame))
    assert not evaluate_table(frame).evaluation.data.derived


def test_selection_skips_signal_that_log_odds_already_explain():
    frame, probabilities = make_signal_table(make_date_difference_signal, 4000, seed=0)
    kinds = {"insured": "date", "claimed": "date"}
    is_positive = (frame["label"] == "fraud").to_numpy()

    constant_log_odds = np.full(len(frame), -3.0)
    selection = select_derived_columns(ColumnView(frame), kinds, is_positive, constant_log_odds)
    assert selection.derived == [Duration("insured", "claimed")]

    true_log_odds = np.log(probabilities / (1 - probabilities))
    selection = select_derived_columns(ColumnView(frame), kinds, is_positive, true_log_odds)
    assert not selection.derived


@pytest.mark.filterwarnings("ignore:Levels that the policy does not know")
def test_predict_on_extreme_values_is_independent_of_batch_size():
    frame, _ = make_signal_table(make_unit_price_signal, 4000, seed=0)
    policy = evaluate_table(frame, ratios=10).policy
    batch = frame[:3].assign(
        item=["new", None, "item3"], count=[0, np.nan, np.inf], paid=[0, -5, np.inf]
    )

    row_predictions = pd.concat([policy.predict(batch[index : index + 1]) for index in range(3)])
    pd.testing.assert_frame_equal(row_predictions, policy.predict(batch))
    assert row_predictions["probability"].between(0, 1).all()
    assert policy.predict(batch[:0]).empty
