"""The comparison with the rule in use (`current`), and totals per period (`volume`)."""

import numpy as np
import pytest

import costkit
from costkit import CostMatrix, InputError

from samples import evaluate_table, get_check, make_payments

ROW_COUNT = 3000
MONTHLY_VOLUME = 6000
TABLE, _ = make_payments(ROW_COUNT)
IS_FRAUD = TABLE["label"] == "fraud"
IS_CURRENTLY_FLAGGED = TABLE["b"] < -1


@pytest.fixture(scope="module")
def result():
    return evaluate_table(
        TABLE.assign(today=np.where(IS_CURRENTLY_FLAGGED, "yes", "no")),
        models="logistic",
        ratios=10,
        current="today",
        volume=f"{MONTHLY_VOLUME}/month",
        unit="EUR",
        drop="channel",
        segment="channel",
    )


def test_savings_over_the_current_rule_match_the_out_of_fold_decisions(result):
    is_flagged = result.out_of_fold()["decision"] == "fraud"
    costs = CostMatrix(fp=1, fn=10)
    model_cost = costs.total(IS_FRAUD, is_flagged)
    current_cost = costs.total(IS_FRAUD, IS_CURRENTLY_FLAGGED)

    (scenario,) = result.evaluation.scenarios
    comparison = scenario.current
    assert comparison.cost_per_row == pytest.approx(current_cost / ROW_COUNT)
    assert comparison.savings.value == pytest.approx(1 - model_cost / current_cost)
    assert 0 < comparison.savings.low < comparison.savings.value < comparison.savings.high


def test_changed_decisions_add_up_to_the_cost_difference(result):
    is_flagged = result.out_of_fold()["decision"] == "fraud"
    is_new_true_positive = is_flagged & ~IS_CURRENTLY_FLAGGED & IS_FRAUD
    comparison = result.evaluation.scenarios[0].current
    swaps = comparison.swaps
    assert swaps.true_positives_gained == pytest.approx(is_new_true_positive.mean())

    false_negative_reduction = swaps.true_positives_gained - swaps.true_positives_lost
    false_positive_reduction = swaps.false_positives_removed - swaps.false_positives_added
    cost_difference = 10 * false_negative_reduction + false_positive_reduction
    assert cost_difference == pytest.approx(comparison.saved_per_row.value)


def test_current_column_is_not_a_feature_and_passes_its_check(result):
    assert "today" not in result.evaluation.data.features
    assert get_check(result, "current").status == "pass"


@pytest.mark.parametrize("ratio", [10, 13])
def test_totals_equal_the_rates_times_the_volume(result, ratio):
    prevalence = IS_FRAUD.mean()
    baseline_cost = MONTHLY_VOLUME * min(ratio * prevalence, 1 - prevalence)

    recommendation = result.at(ratio)
    totals = recommendation.totals
    expected_cost = MONTHLY_VOLUME * recommendation.cost_per_row.value
    assert recommendation.total_cost == pytest.approx(expected_cost)
    assert totals.savings.value == pytest.approx(baseline_cost - recommendation.total_cost)
    assert totals.catches + totals.misses == pytest.approx(MONTHLY_VOLUME * prevalence)
    assert totals.alerts == pytest.approx(MONTHLY_VOLUME * recommendation.flag_rate)


def test_comparison_and_totals_appear_in_the_json_the_summary_and_the_report(result, tmp_path):
    loaded = costkit.Result.load(result.write(tmp_path))
    assert loaded.evaluation.scenarios == result.evaluation.scenarios

    stored_comparison = loaded.to_dict()["scenarios"][0]["current"]
    assert {"cost_per_row", "savings", "savings_interval"} < set(stored_comparison)

    report = (tmp_path / "report.md").read_text("utf-8")
    for text in (loaded.summary(), report):
        assert "less than today’s rule" in text
        assert " EUR " in text
        assert "per month" in text


@pytest.mark.parametrize(
    ("labels", "expected_bias"),
    [
        (TABLE["label"].mask(TABLE["a"] > 1), "unlabelled"),
        (TABLE["label"].where(TABLE["a"] > 1, "ok"), "only flagged"),
        (TABLE["label"].mask(TABLE["a"] > 1, "ok"), "none flagged"),
    ],
)
def test_labels_that_depend_on_the_current_rule_give_a_warning(labels, expected_bias):
    table = TABLE.assign(label=labels, today=np.where(TABLE["a"] > 1, "review", None))
    result = evaluate_table(table, score="b", current="today", ratios=10)
    assert result.evaluation.setting.selective_labels == expected_bias
    assert get_check(result, "current").status == "warn"


def test_current_column_of_zeros_and_ones_is_rejected_if_one_is_the_negative_label():
    table = TABLE.assign(label=(~IS_FRAUD).astype(int), today=(TABLE["a"] > 1).astype(int))
    with pytest.raises(InputError, match="as flag and pass"):
        evaluate_table(table, models="logistic", current="today")
