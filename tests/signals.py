"""Tables whose signal lies in a relation between columns, to test the derived features.

A signal generator takes a row count and a random generator. It returns a dict of columns and the
mask of the high-risk rows, about 7% of all. Whatever must be equal in the training and test tables,
such as the list of high-risk codes, is drawn with a fixed seed.
"""

import numpy as np
import pandas as pd


def make_date_difference_signal(row_count, rng):
    """Return two dates. The risk is high if they are fewer than 8 days apart."""
    insured = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1460, size=row_count), "D")
    days_to_claim = rng.integers(120, size=row_count)
    claimed = insured + pd.to_timedelta(days_to_claim, "D")
    return {"insured": insured, "claimed": claimed}, days_to_claim < 8


def make_country_mismatch_signal(row_count, rng):
    """Return two columns of 60 country codes. The risk is high if they differ."""
    card_indices, random_indices = rng.integers(60, size=(2, row_count))
    shop_indices = np.where(rng.random(row_count) < 0.07, random_indices, card_indices)
    countries = np.array([first + second for first in "ABCDEFGHIJ" for second in "UVWXYZ"])
    columns = {"card": countries[card_indices], "shop": countries[shop_indices]}
    return columns, card_indices != shop_indices


def make_numeric_code_signal(row_count, rng):
    """Return 400 four-digit codes. The risk is high for 28 of them, whatever their magnitude."""
    codes = 1000 + np.random.default_rng(0).permutation(9000)[:400]
    code_indices = rng.integers(400, size=row_count)
    return {"branch": codes[code_indices]}, code_indices < 28


def make_unit_price_signal(row_count, rng):
    """Return orders. The risk is high if the unit price is 60% above the item's list price."""
    item_indices = rng.integers(150, size=row_count)
    quantities = rng.integers(1, 30, size=row_count)
    is_high_risk = rng.random(row_count) < 0.07

    list_prices = np.random.default_rng(0).lognormal(3, 1.2, 150)
    markups = np.where(is_high_risk, 1.6, 1)
    unit_prices = list_prices[item_indices] * rng.lognormal(0, 0.08, row_count) * markups

    columns = {
        "item": np.char.add("item", item_indices.astype(str)),
        "count": quantities,
        "paid": (unit_prices * quantities).round(2),
    }
    return columns, is_high_risk


def make_level_pair_signal(row_count, rng):
    """Return two columns of 12 levels. The risk is high for 10 of the 144 pairs of levels."""
    plan_indices, region_indices = rng.integers(12, size=(2, row_count))
    is_high_risk_pair = np.random.default_rng(0).permutation(144) < 10
    levels = np.array(list("abcdefghijkl"))
    columns = {"plan": levels[plan_indices], "region": levels[region_indices]}
    return columns, is_high_risk_pair[12 * plan_indices + region_indices]


def make_signal_table(make_signal, row_count, seed, noise_column_count=2):
    """Return a labelled table with a signal and noise columns, and each row's true probability."""
    rng = np.random.default_rng([seed, 1])
    columns, is_high_risk = make_signal(row_count, rng)
    for index in range(noise_column_count):
        columns[f"noise{index}"] = rng.normal(size=row_count).round(3)

    probabilities = np.where(is_high_risk, 0.55, 0.01)
    columns["label"] = np.where(rng.random(row_count) < probabilities, "fraud", "ok")
    return pd.DataFrame(columns), probabilities


def compute_fraction_of_optimal_savings(policy, make_signal, noise_column_count=2, ratio=10):
    """Return the expected savings of `policy` on new rows, divided by those of the Bayes rule."""
    test_table, probabilities = make_signal_table(
        make_signal, 20_000, seed=10**6, noise_column_count=noise_column_count
    )
    is_flagged = policy.predict(test_table, ratio)["decision"] == "fraud"
    flag_costs = 1 - probabilities
    pass_costs = ratio * probabilities

    baseline_cost = min(flag_costs.sum(), pass_costs.sum())
    policy_cost = np.where(is_flagged, flag_costs, pass_costs).sum()
    bayes_cost = np.minimum(flag_costs, pass_costs).sum()
    return (baseline_cost - policy_cost) / (baseline_cost - bayes_cost)
