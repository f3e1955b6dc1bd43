"""A log of monthly snapshots, whose steps are regular in months but not in days."""

import numpy as np
import pandas as pd
import pytest

import costkit

CUSTOMER_COUNT = 150
MONTHS = pd.date_range("2024-01-01", periods=24, freq="MS")


def make_snapshots():
    """Return snapshots in which a customer's usage in the month before predicts the label."""
    rng = np.random.default_rng(0)
    usage = rng.lognormal(3, 1, (len(MONTHS) + 1, CUSTOMER_COUNT)).round(1)
    is_positive = rng.random(usage[1:].shape) < np.where(usage[:-1] > 50, 0.6, 0.03)
    return pd.DataFrame(
        {
            "month": MONTHS.repeat(CUSTOMER_COUNT),
            "customer": np.tile([f"C{index}" for index in range(CUSTOMER_COUNT)], len(MONTHS)),
            "usage": usage[1:].ravel(),
            "churn": is_positive.ravel(),
        }
    )


LOG = make_snapshots()
PAST = LOG[:-CUSTOMER_COUNT]
BATCH = LOG[-CUSTOMER_COUNT:]


@pytest.fixture(scope="module")
def policy():
    options = {"models": "logistic", "treatments": "none", "ratios": 3}
    return costkit.evaluate(PAST, "churn", time="month", entity="customer", **options).policy


def test_evaluate_on_monthly_snapshots_uses_a_window_that_always_holds_last_month(policy):
    assert "total usage for this customer in the last 31 days" in policy.history.features


def test_predict_refuses_a_history_that_lacks_last_month(policy):
    with pytest.raises(costkit.InputError, match="stale"):
        policy.predict(BATCH, history=PAST[:-CUSTOMER_COUNT])


def test_predict_refuses_other_units_in_an_amount_that_only_history_features_use(policy):
    with pytest.raises(costkit.InputError, match="Column 'usage' has changed"):
        policy.predict(BATCH.assign(usage=100 * BATCH["usage"]), history=PAST)
    with pytest.raises(costkit.InputError, match="In `history`: Column 'usage' has changed"):
        policy.predict(BATCH, history=PAST.assign(usage=100 * PAST["usage"]))
