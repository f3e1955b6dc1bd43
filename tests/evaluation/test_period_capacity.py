"""A capacity per period, such as `capacity="4/day"`."""

import pytest

from samples import evaluate_table, make_timestamped_payments

TABLE = make_timestamped_payments()
DATES = TABLE["day"].dt.date


def count_daily_maximum(decisions, action):
    """Return the largest number of rows that get `action` on one day."""
    return (decisions == action).groupby(DATES).sum().max()


def test_daily_capacity_flags_the_rows_of_highest_expected_saving_on_every_day():
    result = evaluate_table(
        TABLE, models="logistic", cost_fp=1, cost_fn="amount", time="day", capacity="4/day"
    )
    assert count_daily_maximum(result.out_of_fold()["decision"], "fraud") == 4
    assert result.at().baseline == "flag-dearest"

    queue = result.policy.predict(TABLE, capacity="4/day")
    expected_savings = queue["probability"] * (TABLE["amount"] + 1) - 1
    expected_ranks = expected_savings.groupby(DATES).rank(ascending=False)
    assert queue["expected_saving"].tolist() == pytest.approx(expected_savings.tolist())
    assert queue["rank"].tolist() == expected_ranks.tolist()
    assert (queue["decision"] == "fraud").tolist() == (queue["rank"] <= 4).tolist()

    marginal_value = expected_savings[queue["rank"] == 5].mean()
    assert result.at().constraint_result.marginal_value == pytest.approx(marginal_value, rel=0.25)


def test_daily_capacity_with_a_volume_equals_a_capacity_rate():
    table = TABLE.drop(columns="day")
    daily_result = evaluate_table(table, score="a", capacity="5/day", volume="700/week", ratios=10)
    rate_result = evaluate_table(table, score="a", capacity="5%", ratios=10)
    assert daily_result.at().savings == rate_result.at().savings


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": "91/month"},
        {"capacity": "1096/year"},
        {"capacity": "30/day", "volume": "600/day"},
        {"capacity": "30/day", "volume": "600/day", "prevalence": 0.04},
    ],
)
def test_equivalent_capacities_give_the_same_flag_rate_for_any_period_and_volume(options):
    result = evaluate_table(TABLE, score="a", time="day", ratios=50, **options)
    assert result.at().flag_rate == pytest.approx(0.05, abs=0.003)


def test_each_action_is_limited_by_its_capacity():
    costs = {
        "fraud": {"approve": "amount", "review": 3, "block": 0},
        "ok": {"approve": 0, "review": 3, "block": 10},
    }
    capacities = {"review": "3/day", "block": "2%"}
    result = evaluate_table(TABLE, models="logistic", costs=costs, time="day", capacity=capacities)

    out_of_fold_decisions = result.out_of_fold().dropna()["decision"]
    batch_decisions = result.policy.predict(TABLE, capacity=capacities)["decision"]
    for decisions in (out_of_fold_decisions, batch_decisions):
        assert count_daily_maximum(decisions, "review") == 3
        assert (decisions == "block").mean() == pytest.approx(0.02, abs=0.001)

    # Without `capacity`, `predict` decides each row alone and meets the capacities on average.
    action_rates = result.policy.predict(TABLE)["decision"].value_counts(normalize=True)
    assert action_rates["review"] == pytest.approx(0.05, abs=0.012)
    assert action_rates["block"] == pytest.approx(0.02, abs=0.012)

    recommendation = result.at()
    assert recommendation.baseline.startswith("fill-")
    assert recommendation.savings.low > 0
    assert list(recommendation.constraint_result.marginal_values_by_action) == ["review", "block"]
