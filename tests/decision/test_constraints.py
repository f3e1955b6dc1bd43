"""Each `Constraint` on cases computed by hand, and the contract that they share."""

import numpy as np
import pytest
from scipy.stats import binomtest

from costkit import CostMatrix
from costkit.decision.calibration import Probabilities
from costkit.decision.capacity import Capacity
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.constraints import FoldOperatingPoints, build_constraint
from costkit.decision.operating_point import OperatingPoint, find_operating_point

# Flagging gains 10 * risk - 1, so the last two rows have a negative gain.
BINARY_COSTS = CostMatrix(fp=1, fn=9)
THREE_ACTIONS = CostMatrix(
    {"ok": {"pass": 0, "review": 1, "block": 9}, "bad": {"pass": 50, "review": 5, "block": 0}}
)
RISKS = np.array([0.9, 0.8, 0.6, 0.5, 0.3, 0.2, 0.05, 0.01])
Y = np.array([1, 1, 0, 0, 0, 0, 0, 0])
DAYS = np.array([0.0, 0, 0, 0, 1, 1, 1, 1])
WEIGHTS = np.ones(8)
ONE_PER_DAY = Capacity(1, 1, is_fraction=False, period="day")
ONE_REVIEW_IN_EIGHT = Capacity(1, 1 / 8, is_fraction=True)


def build_sample_constraint(constraints):
    """Return the constraint for the eight rows, where any minimum needs seven flags."""
    queues = [capacity.build_queue(DAYS, WEIGHTS) for capacity in constraints.queues]
    point = OperatingPoint(7 / 8, recall=1, precision=0.2, is_binding=True, is_attainable=True)
    operating_points = FoldOperatingPoints([slice(None)], lambda fit_index: point)
    return build_constraint(constraints, WEIGHTS, queues, operating_points)


CASES = {
    "none": (ConstraintSettings(), BINARY_COSTS, [1, 1, 1, 1, 1, 1, 0, 0]),
    "capacity": (ConstraintSettings(capacity=0.25), BINARY_COSTS, [1, 1, 0, 0, 0, 0, 0, 0]),
    "spare capacity": (ConstraintSettings(capacity=1.0), BINARY_COSTS, [1, 1, 1, 1, 1, 1, 0, 0]),
    "daily": (
        ConstraintSettings(0.25, queues=(ONE_PER_DAY,)),
        BINARY_COSTS,
        [1, 0, 0, 0, 1, 0, 0, 0],
    ),
    "minimum": (ConstraintSettings(min_recall=0.9), BINARY_COSTS, [1, 1, 1, 1, 1, 1, 1, 0]),
    "daily minimum": (
        ConstraintSettings(0.25, min_recall=0.5, queues=(ONE_PER_DAY,)),
        BINARY_COSTS,
        [1, 0, 0, 0, 1, 0, 0, 0],
    ),
    # A review saves 5.4 at a risk of 0.2, which is more than at any other.
    "by action": (
        ConstraintSettings(queues=(ONE_REVIEW_IN_EIGHT,)),
        THREE_ACTIONS,
        [2, 2, 2, 2, 2, 1, 0, 0],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_decide_gives_the_cheapest_actions_within_the_constraint(name):
    constraints, costs, expected = CASES[name]
    assert build_sample_constraint(constraints).decide(RISKS, costs).tolist() == expected


@pytest.mark.parametrize("name", ["none", "capacity", "spare capacity", "minimum", "by action"])
def test_fitted_rule_repeats_the_decisions_row_by_row(name):
    constraints, costs, expected = CASES[name]
    rule = build_sample_constraint(constraints).fit_rule(RISKS, costs, WEIGHTS)
    assert rule(Probabilities(RISKS, RISKS), costs).tolist() == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("none", {"flag-none": True, "flag-all": True}),
        ("capacity", {"flag-none": True, "flag-random": True}),
        ("spare capacity", {"flag-none": True, "flag-all": True}),
        ("minimum", {"flag-none": False, "flag-all": True}),
        ("daily minimum", {"flag-none": False, "flag-random": False}),
        ("by action", {"always-pass": True, "fill-review": False, "always-block": True}),
    ],
)
def test_baselines_are_selectable_only_if_they_can_meet_the_constraint(name, expected):
    constraints, costs, _ = CASES[name]
    baselines = build_sample_constraint(constraints).get_baselines(Y, costs)
    assert {baseline.name: baseline.is_selectable for baseline in baselines} == expected
    assert [baseline.action for baseline in baselines] == list(range(costs.n_actions))


def test_flag_random_costs_its_expectation():
    constraint = build_sample_constraint(ConstraintSettings(capacity=0.25))
    _, flag_random = constraint.get_baselines(Y, BINARY_COSTS)
    row_costs = flag_random.compute_costs(BINARY_COSTS.by_action(Y))
    assert row_costs == pytest.approx([0.75 * 9] * 2 + [0.25] * 6)
    assert flag_random.draw_actions(Y).sum() == 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [("none", {}), ("minimum", {}), ("capacity", {1: 5}), ("daily", {1: (7 + 1) / 2})],
)
def test_marginal_value_is_the_gain_of_the_best_rejected_row(name, expected):
    constraints, costs, actions = CASES[name]
    values = build_sample_constraint(constraints).compute_marginal_values(
        RISKS, costs, np.array(actions)
    )
    assert values == pytest.approx(expected)


def find_point(design_effect=1, **constraints):
    """Search 1,000 rows. The 200 of positive gain hold 50 of 100 positives."""
    gains = np.arange(200.0, -800, -1)
    is_positive = np.isin(np.arange(1000), [*range(50), *range(500, 550)])
    settings = ConstraintSettings(**constraints)
    return find_operating_point(settings, is_positive, gains, np.ones(1000), design_effect)


def compute_wilson_bound(successes, trials):
    return binomtest(successes, trials).proportion_ci(0.9545, "wilson").low


def test_operating_point_is_not_binding_if_the_profitable_rows_meet_the_constraints():
    point = find_point(min_recall=0.39, capacity=0.3)
    assert point.flag_rate == 0.2
    assert point.is_attainable
    assert not point.is_binding
    assert point.recall == pytest.approx(compute_wilson_bound(50, 100), abs=1e-4)
    assert point.precision == pytest.approx(compute_wilson_bound(50, 200), abs=1e-4)


def test_operating_point_moves_until_the_lower_bound_meets_the_minimum():
    assert compute_wilson_bound(83, 100) < 0.75 < compute_wilson_bound(84, 100)
    assert find_point(min_recall=0.75).flag_rate == pytest.approx(0.534)
    assert compute_wilson_bound(50, 82) < 0.5 < compute_wilson_bound(50, 81)
    assert find_point(min_precision=0.5).flag_rate == pytest.approx(0.081)
    assert find_point(capacity=0.1).flag_rate == pytest.approx(0.1)
    assert find_point(min_recall=1).flag_rate == 1


def test_operating_point_has_a_wider_margin_for_dependent_rows():
    independent_rate = find_point(min_recall=0.75).flag_rate
    assert find_point(min_recall=0.75, design_effect=4).flag_rate > independent_rate


def test_unattainable_minimum_gives_the_nearest_operating_point():
    point = find_point(min_precision=0.99)
    assert point.flag_rate == 0.05
    assert not point.is_attainable
