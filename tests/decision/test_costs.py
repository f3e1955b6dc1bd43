"""`CostMatrix`, and the parsing of cost ratios."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit import CostMatrix, InputError
from costkit.decision.ratios import parse_ratio


def test_threshold_at_ratio_ten_is_one_eleventh():
    costs = CostMatrix(fp=1, fn=10)
    assert costs.threshold == 1 / 11
    assert costs.decide([0.09, 1 / 11, 0.095]).tolist() == [0, 0, 1]


def test_threshold_accounts_for_the_costs_of_correct_decisions():
    assert CostMatrix(fp=5, fn=20, tp=4, tn=1).threshold == pytest.approx(4 / 20)


def test_total_and_savings_match_a_worked_example():
    costs = CostMatrix(fp=1, fn=10)
    y = [1, 1, 0, 0, 0]
    decisions = [1, 0, 1, 0, 0]
    assert costs.total(y, decisions) == 11
    assert costs.savings(y, decisions) == pytest.approx(1 - 11 / 3)
    assert costs.total(y, decisions, sample_weight=[1, 2, 3, 1, 1]) == 23


def test_savings_are_relative_to_perfect_decisions_when_the_baseline_is_a_gain():
    assert CostMatrix(fp=1, fn=0, tp=-10).savings([1, 0, 0], [1, 0, 1]) == 0.5


def test_threshold_is_per_row_for_per_row_costs():
    costs = CostMatrix(fp=2, fn=[2, 98, 1], tp=[0, 0, 2])
    assert costs.threshold.tolist() == [0.5, 0.02, 1]
    assert costs.decide([0.1, 0.1, 0.99]).tolist() == [0, 1, 0]


def test_expected_reads_table_rows_as_true_classes():
    costs = CostMatrix([[0, 1, 1], [2, 0, 1], [20, 20, 0]])
    probabilities = [[0.7, 0.2, 0.1]]
    assert costs.expected(probabilities)[0] == pytest.approx([2.4, 2.7, 0.9])
    assert costs.decide(probabilities).tolist() == [2]


def test_decide_selects_the_review_action_for_intermediate_probabilities():
    costs = CostMatrix([[0, 2, 10], [100, 5, 0]])
    assert costs.decide([0.01, 0.2, 0.9]).tolist() == [0, 1, 2]


def test_rescaling_to_a_ratio_changes_only_the_false_negative_cost():
    scaled = CostMatrix(fp=3, fn=22, tp=2, tn=1).scale_to_ratio(20)
    assert scaled.table.tolist() == [[1, 3], [42, 2]]
    assert scaled.ratio == 20


def test_for_rows_evaluates_formulas_in_row_order():
    costs = CostMatrix(fp=2, fn="0.5*amount")
    frame = pd.DataFrame({"amount": [4, 196]})
    assert costs.for_rows(frame).threshold.tolist() == [0.5, 0.02]
    assert costs.for_rows(frame[::-1]).threshold.tolist() == [0.02, 0.5]


def test_decide_raises_for_unevaluated_formulas():
    with pytest.raises(InputError, match="for_rows"):
        CostMatrix(fp=2, fn="0.5*amount").decide([0.1, 0.1])


def test_load_accepts_named_actions_in_any_order(tmp_path):
    path = tmp_path / "costs.toml"
    path.write_text("[truth]\nok = {stop = 1, go = 0}\nfraud = {go = 9, stop = 0}")
    costs = CostMatrix.load(path)
    assert [costs.actions[action] for action in costs.decide([0.05, 0.2])] == ["go", "stop"]


def test_names_survive_dataframe_input_and_repr_round_trip():
    mapping = {"fraud": {"stop": 0, "go": 9}, "ok": {"stop": True, "go": 0}}
    from_frame = CostMatrix(pd.DataFrame(mapping).T)
    from_repr = eval(repr(CostMatrix(mapping)))
    for costs in (from_frame, from_repr):
        assert costs.labels == ["fraud", "ok"]
        assert costs.actions == ["stop", "go"]
        assert costs.table.tolist() == [[0, 9], [1, 0]]


def test_take_preserves_the_ratio_of_all_rows():
    subset = CostMatrix(fp=1, fn=[10, 30]).take(np.array([0]))
    assert subset.ratio == 20
    assert subset.scale_to_ratio(40).table.tolist() == [[[0, 1], [20, 0]]]


@given(st.floats(0, 1), st.floats(0.01, 100), st.floats(0.01, 100), st.floats(-5, 0))
def test_decide_minimises_expected_cost(probability, fp, fn, tp):
    costs = CostMatrix(fp=fp, fn=fn, tp=tp)
    (expected_costs,) = costs.expected([probability])
    (action,) = costs.decide([probability])
    assert expected_costs[action] <= expected_costs.min() + 1e-9


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda: CostMatrix(fp=-1, fn=-9), "may not cost less"),
        (lambda: CostMatrix(fp=1, fn=np.nan), "finite"),
        (lambda: CostMatrix([[0, None], [1, 0]]), "finite"),
        (lambda: CostMatrix(fp=1), "fp and fn"),
        (lambda: CostMatrix(fp=[1, 2], fn=[1, 2, 3]), "differ in length"),
        (lambda: CostMatrix(fp=1, fn=10).decide([0, 1000]), "Calibrate"),
        (lambda: CostMatrix(fp=1, fn=[1, 2]).decide([0.5]), "for 2 rows"),
        (lambda: CostMatrix(fp=1, fn=10).total(["ok"], [1]), "named labels"),
    ],
)
def test_cost_matrix_raises_with_the_cause_for_invalid_input(invalid_call, expected_message):
    with pytest.raises(InputError, match=expected_message):
        invalid_call()


@pytest.mark.parametrize(
    ("text", "expected"), [("1:100", 100), ("100", 100), (100, 100), ("2:1", 0.5)]
)
def test_parse_ratio_accepts_pairs_and_single_numbers(text, expected):
    assert parse_ratio(text) == expected


@pytest.mark.parametrize("text", ["ten", "1:0", "-1:-5", "1:2:3", "inf", "nan", ""])
def test_parse_ratio_raises_for_malformed_or_non_positive_values(text):
    with pytest.raises(InputError, match="not a cost ratio"):
        parse_ratio(text)
