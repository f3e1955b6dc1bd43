"""Queues, the assignment among several actions, and the parsing of capacities and periods."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit

from costkit import CostMatrix, InputError
from costkit.dataset.audit import convert_column_to_floats
from costkit.decision.allocation import assign_actions, compute_shadow_prices
from costkit.decision.capacity import Capacity, parse_capacities
from costkit.decision.periods import Volume, compute_period_indices, parse_delay

THREE_ACTIONS = CostMatrix(
    {"ok": {"pass": 0, "review": 1, "block": 9}, "bad": {"pass": 50, "review": 5, "block": 0}}
)
parse_three_action_capacities = partial(parse_capacities, costs=THREE_ACTIONS)


def build_daily_queue(rows_per_day, days, weights):
    return Capacity(1, rows_per_day, False, "day").build_queue(days, weights)


def test_daily_queue_matches_values_computed_by_hand():
    days = np.array([0.1, 0.9, 0.5, 1.2, 1.3, 1.4])
    gains = np.array([5.0, 9, 5, -1, 3, 2])
    queue = build_daily_queue(2, days, np.ones(6))
    is_admitted = queue.admit(gains > 0, gains, np.arange(6))
    assert is_admitted.tolist() == [1, 1, 0, 0, 1, 1]
    assert queue.compute_ranks(gains, np.arange(6)).tolist() == [2, 1, 3, 3, 1, 2]
    assert queue.compute_admission_chances(gains) == pytest.approx([0.5, 1, 0.5, 0, 1, 1])
    assert queue.compute_marginal_gains(gains, ~is_admitted).tolist() == [5, 0]


def test_percentage_capacity_loses_no_row_to_rounding():
    (capacity,) = parse_capacities("29%", CostMatrix(fp=1, fn=2))
    gains = np.ones(100)
    queue = capacity.build_queue(None, np.ones(100))
    assert queue.admit(gains > 0, gains, np.arange(100)).sum() == 29


@pytest.mark.parametrize(
    ("period", "last_time", "first_time"),
    [
        ("hour", "2024-01-01 08:59:59", "2024-01-01 09:00"),
        ("week", "2024-01-07 23:59", "2024-01-08"),
        ("quarter", "2024-03-31", "2024-04-01"),
    ],
)
def test_periods_change_at_calendar_boundaries(period, last_time, first_time):
    times = pd.Series([pd.Timestamp(last_time), pd.Timestamp(first_time)])
    assert np.diff(compute_period_indices(convert_column_to_floats(times), period)) == [1]


@given(st.integers(0, 1000), st.integers(1, 8), st.none() | st.integers(1, 8))
def test_assign_actions_meets_each_capacity_and_matches_a_linear_program(
    seed, max_reviews, max_blocks
):
    expected_costs = THREE_ACTIONS.expected(np.random.default_rng(seed).beta(0.5, 1.5, 30))
    max_counts = {1: max_reviews, 2: max_blocks} if max_blocks else {1: max_reviews}
    queues = [
        Capacity(action, count, False).build_queue(None, np.ones(30))
        for action, count in max_counts.items()
    ]
    actions = assign_actions(expected_costs, queues, np.arange(30))
    assert all(np.sum(actions == action) <= count for action, count in max_counts.items())

    optimum = linprog(
        expected_costs.ravel(),
        A_ub=[np.tile(np.arange(3) == action, 30) for action in max_counts],
        b_ub=list(max_counts.values()),
        A_eq=np.eye(30).repeat(3, axis=1),
        b_eq=np.ones(30),
    )
    total_cost = expected_costs[range(30), actions].sum()
    assert total_cost == pytest.approx(optimum.fun, rel=0.04 if max_blocks else 1e-9)


def test_shadow_prices_fill_each_capacity_when_rows_are_decided_independently():
    expected_costs = THREE_ACTIONS.expected(np.random.default_rng(0).beta(0.5, 3, 5000))
    capacities = [Capacity(1, 0.1, True), Capacity(2, 0.02, True)]
    queues = [capacity.build_queue(None, np.ones(5000)) for capacity in capacities]
    prices = compute_shadow_prices(expected_costs, queues, np.arange(5000))[0]
    actions = (expected_costs + prices).argmin(axis=1)
    assert np.bincount(actions)[1:] / 5000 == pytest.approx([0.1, 0.02], abs=1e-9)


def test_capacities_volumes_and_delays_accept_common_spellings():
    capacities = parse_three_action_capacities("Review=1,500/day, block:1%")
    assert capacities == [Capacity(1, 1500, False, "day"), Capacity(2, 0.01, True)]
    for text in ("20000/month", "20,000 / Month", "20k/year"):
        assert Volume.from_text(text).rows == 20_000
    for text in ("14", "14d", "2 weeks", "336h"):
        assert parse_delay(text) == 14


@pytest.mark.parametrize(
    ("parse", "text", "example"),
    [
        (Volume.from_text, "20000", "20000/month"),
        (parse_delay, "soon", "30d"),
        (parse_three_action_capacities, "review=50/fortnight", "50/day"),
        (parse_three_action_capacities, "review=2.5", "such as 200"),
        (parse_three_action_capacities, "review=120%", "such as 5%"),
        (parse_three_action_capacities, "50", "block=50"),
        (parse_three_action_capacities, "revue=5", "'review'"),
        (parse_three_action_capacities, "pass=5,review=5,block=5", "no `capacity`"),
    ],
)
def test_invalid_text_raises_with_a_valid_example(parse, text, example):
    with pytest.raises(InputError, match=example):
        parse(text)


def test_admission_chances_of_a_sample_match_values_computed_by_hand():
    # One period with 2 slots. A positive, then two negatives that each represent 3 rows.
    gains = np.array([3.0, 2, 1])
    weights = np.array([1.0, 3, 3])
    queue = build_daily_queue(2, np.zeros(3), weights)
    # No unsampled row is expected ahead of the first two, and the third has no slot left.
    assert queue.compute_admission_chances(gains) == pytest.approx([1, 1, 0])
    # With the positive last and 3 slots, it needs none of the Poisson(4) unsampled rows ahead.
    queue = build_daily_queue(3, np.zeros(3), weights[::-1])
    assert queue.compute_admission_chances(gains)[2] == pytest.approx(np.exp(-4), rel=0.01)


@pytest.mark.parametrize("burstiness", [0, 1])
@pytest.mark.parametrize(("capacity", "sampling_weight"), [(3, 3.2), (3, 20), (20, 10)])
def test_queue_of_a_sample_has_the_recall_of_the_queue_of_all_rows(
    capacity, sampling_weight, burstiness
):
    rng = np.random.default_rng(0)
    days = rng.integers(1000, size=300_000)
    log_odds = rng.normal(-6, 1.8, len(days)) + burstiness * rng.normal(size=1000)[days]
    gains = expit(log_odds)
    is_positive = rng.random(len(days)) < gains
    weights = np.where(is_positive, 1, sampling_weight)
    is_sampled = rng.random(len(days)) < 1 / weights

    def compute_recall(selector, row_weights):
        queue = build_daily_queue(capacity, days[selector].astype(float), row_weights)
        is_admitted = queue.admit(gains[selector] > 0, gains[selector], np.arange(len(row_weights)))
        return is_admitted[is_positive[selector]].mean()

    expected = compute_recall(slice(None), np.ones(len(days)))
    assert compute_recall(is_sampled, weights[is_sampled]) == pytest.approx(expected, abs=0.025)
