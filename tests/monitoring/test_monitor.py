"""The verdicts of `monitor`, the label coverage that they need, and the recalibrated policy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.special import expit, logit

import costkit
from costkit import CostMatrix, InputError, Policy
from costkit.monitoring.refits import Refits
from costkit.results.monitoring import Alternative
from costkit.results.record import Estimate

from samples import evaluate_table, make_payments, make_three_class_problem

COSTS = CostMatrix(fp=1, fn=10)


def make_month(row_count=6000, seed=1, shift=0.0, amount_effect=0.0, start="2025-01-01"):
    """Return 28 days of payments.

    `shift` is added to every row's log-odds, which changes the base rate. `amount_effect` is added
    for large amounts only, which is a relationship that the policy has not learnt.
    """
    frame, probabilities = make_payments(row_count, seed)
    log_odds = logit(probabilities) + shift + amount_effect * (frame["amount"] > 200)
    is_positive = np.random.default_rng([seed, 1]).random(row_count) < expit(log_odds)
    days = pd.Timestamp(start) + pd.to_timedelta(frame.index * 28 // row_count, "D")
    return frame.assign(label=np.where(is_positive, "fraud", "ok"), day=days)


def predict_flags(policy, frame, ratio=None):
    return policy.predict(frame, ratio)["decision"] == "fraud"


@pytest.fixture(scope="module")
def result():
    return evaluate_table(make_payments(6000)[0], models="logistic", ratios=10)


@pytest.fixture(scope="module")
def policy(result):
    return result.policy


@pytest.mark.parametrize(
    ("frame", "expected_verdict"),
    [
        pytest.param(make_month(), "keep", id="no change"),
        pytest.param(
            make_month().query("a > -0.5 and channel != 'shop'"), "keep", id="covariate shift"
        ),
        pytest.param(make_month(shift=1.3), "recalibrate", id="higher base rate"),
        pytest.param(make_month(shift=-1.5), "recalibrate", id="lower base rate"),
        pytest.param(make_month(amount_effect=3), "retrain", id="new relationship"),
        pytest.param(make_month().assign(a=np.nan), "fix-data", id="missing column"),
        pytest.param(
            make_month().assign(label=make_month(seed=2)["label"]), "retrain", id="random labels"
        ),
        pytest.param(make_month(100), "wait", id="few rows"),
        pytest.param(make_month(shift=2).drop(columns="label"), "wait", id="no labels"),
    ],
)
def test_monitor_gives_expected_verdict_for_each_change(policy, frame, expected_verdict):
    assert costkit.monitor(policy, frame).verdict == expected_verdict


@pytest.mark.parametrize("undated_count", [10, 6000])
def test_rows_without_time_are_reported_and_in_no_period(policy, undated_count):
    frame = make_month()
    frame.loc[: undated_count - 1, "day"] = pd.NaT
    monitoring = costkit.monitor(policy, frame, by="day:week")

    assert sum(period.row_count for period in monitoring.findings.slices) == 6000 - undated_count
    assert monitoring.findings.overall.outcomes.row_count == 6000
    assert f"{undated_count:,} rows have no “day”" in monitoring.summary()


def test_significant_shift_that_changes_no_decision_gives_keep(policy):
    findings = costkit.monitor(policy, make_month(shift=1.3), ratio=10_000).findings
    assert findings.verdict == "keep"
    assert findings.trial.recalibration.log_likelihood_gain > 20


def test_monitor_costs_match_predict_and_evaluation(result):
    frame = make_month()
    findings = costkit.monitor(result.policy, frame, by="channel", ratio=13).findings

    is_flagged = predict_flags(result.policy, frame, 13)
    is_positive = frame["label"] == "fraud"
    row_costs = 13 * (is_positive & ~is_flagged) + (is_flagged & ~is_positive)
    assert findings.overall.outcomes.cost_per_row.value == pytest.approx(row_costs.mean())

    costs_by_channel = {
        segment.name: segment.outcomes.cost_per_row.value for segment in findings.slices
    }
    assert costs_by_channel == pytest.approx(row_costs.groupby(frame["channel"]).mean().to_dict())

    evaluated_interval = result.at(13).cost_per_row.interval
    assert findings.reference.ratio_metrics.interval == pytest.approx(evaluated_interval)


@pytest.mark.parametrize(
    ("last_month", "expected_verdict"),
    [(make_month(shift=1.5), "recalibrate"), (make_month().assign(a=0.0), "fix-data")],
)
def test_change_in_last_month_is_not_diluted_by_earlier_months(
    policy, last_month, expected_verdict
):
    earlier_months = [
        make_month(3000, seed=month, start=f"2024-{month:02}-01") for month in range(2, 13)
    ]
    frame = pd.concat([last_month, *earlier_months])
    findings = costkit.monitor(policy, frame, by="day:month").findings
    assert findings.verdict == expected_verdict
    assert findings.slices[-1].name == "2025-01"
    assert len(findings.slices) == 12


def test_drift_is_ordered_by_column_effect(policy):
    frame = make_month().drop(columns="label")
    drifted_frame = frame.assign(a=frame["a"] + 0.5, amount=frame["amount"] * 3)
    monitoring = costkit.monitor(policy, drifted_frame)

    column_drifts = monitoring.findings.drift
    drift_by_column = {record.column: record.drift for record in column_drifts}
    # The total variation distance between two normals that are half a deviation apart.
    assert drift_by_column["a"] == pytest.approx(0.197, abs=0.03)
    assert drift_by_column["amount"] > drift_by_column["a"]
    assert column_drifts[0].column == "a"
    assert monitoring.findings.overall.outcomes is None
    assert monitoring.policy is None


def test_selective_labels_give_wait_and_no_cost_estimate(policy):
    frame = make_month(20_000, shift=1.3)
    is_flagged = predict_flags(policy, frame)
    labels = frame["label"]
    is_positive = labels == "fraud"
    cases = [
        (frame.assign(label=labels.where(is_flagged)), "flagged"),
        (frame.assign(label=labels.where(is_flagged, "ok")), "flagged"),
        (frame.assign(label=labels.where(is_flagged | is_positive)), "flagged"),
        (frame[is_flagged], "flagged"),
        (frame.assign(label=labels.mask(is_flagged)), "passed"),
        (frame.assign(label=labels.where(is_positive)), "positives"),
    ]
    for selected_frame, expected_coverage in cases:
        monitoring = costkit.monitor(policy, selected_frame)
        assert monitoring.verdict == "wait"
        assert monitoring.findings.coverage == expected_coverage
        assert monitoring.findings.overall.outcomes.cost_per_row is None
        assert monitoring.policy is None
        assert "audit" in monitoring.summary() or "at random" in monitoring.summary()


def test_audit_of_requested_size_makes_labels_representative(policy):
    frame = make_month(20_000, shift=1.3)
    predictions = policy.predict(frame)
    is_flagged = predictions["decision"] == "fraud"
    labels = frame["label"]

    findings = costkit.monitor(policy, frame.assign(label=labels.where(is_flagged))).findings
    audit_size = findings.audit_size
    assert audit_size == np.ceil(10 / predictions["probability"][~is_flagged].mean())

    is_audited = frame.index.isin(frame.index[~is_flagged][:audit_size])
    audited_frame = frame.assign(label=labels.where(is_flagged | is_audited))
    findings = costkit.monitor(policy, audited_frame).findings
    assert findings.coverage == "audited"
    assert findings.verdict == "recalibrate"
    estimated_cost = findings.overall.outcomes.cost_per_row
    true_cost = COSTS.total(labels == "fraud", is_flagged) / len(frame)
    assert estimated_cost.low < true_cost < estimated_cost.high


def test_updated_policy_achieves_estimated_savings_on_new_rows(policy, tmp_path):
    monitoring = costkit.monitor(policy, make_month(shift=1.5), update=tmp_path / "new.json")
    updated_policy = Policy.load(tmp_path / "new.json")
    frame = make_month(40_000, seed=2, shift=1.5)
    is_positive = frame["label"] == "fraud"

    original_cost = COSTS.total(is_positive, predict_flags(policy, frame))
    updated_cost = COSTS.total(is_positive, predict_flags(updated_policy, frame))
    estimated = monitoring.findings.trial.recalibration.savings
    actual_savings = 1 - updated_cost / original_cost
    assert actual_savings == pytest.approx(estimated.value, abs=estimated.high - estimated.low)

    mean_probability = updated_policy.predict(frame)["probability"].mean()
    assert mean_probability == pytest.approx(is_positive.mean(), rel=0.05)

    second_monitoring = costkit.monitor(updated_policy, frame)
    assert second_monitoring.verdict == "keep"
    assert "in line with" in second_monitoring.summary()

    ratios = (1, 7, 50, 900)
    flag_counts = [predict_flags(updated_policy, frame[:2000], ratio).sum() for ratio in ratios]
    assert flag_counts == sorted(set(flag_counts))


def test_updated_policy_keeps_the_capacity():
    frame, _ = make_payments(4000)
    policy = evaluate_table(frame, models="logistic", ratios=3, capacity="10%").policy
    updated_policy = costkit.monitor(policy, make_month(shift=1.5)).policy
    is_flagged = predict_flags(updated_policy, make_month(seed=3, shift=1.5))
    assert is_flagged.mean() == pytest.approx(0.1, abs=0.015)


def test_policy_with_minimum_recall_reports_violation_and_rejects_update():
    frame, _ = make_payments(4000)
    policy = evaluate_table(frame, models="logistic", ratios=3, min_recall=0.8).policy
    assert costkit.monitor(policy, make_month(shift=3)).findings.cause == "floor"
    with pytest.raises(InputError, match=r"minimum recall of 0\.8\. Omit `update`"):
        costkit.monitor(policy, make_month(shift=1.5), update="new.json")


def test_monitor_uses_the_weight_column_of_the_evaluation():
    def add_weights(frame):
        return frame.assign(w=np.where(frame["label"] == "ok", 5, 1))

    frame = add_weights(make_month(seed=0))
    policy = evaluate_table(frame, models="logistic", weight="w", ratios=50).policy
    monitoring = costkit.monitor(policy, add_weights(make_month()))
    assert monitoring.verdict == "keep"
    updated_prevalence = monitoring.policy.promise.prevalence
    assert updated_prevalence == pytest.approx(policy.promise.prevalence, rel=0.15)


def test_monitor_applies_the_daily_capacity_of_the_evaluation():
    frame = make_month(3000, seed=0)
    policy = evaluate_table(
        frame, models="logistic", time="day", capacity="5/day", ratios=50
    ).policy
    findings = costkit.monitor(policy, make_month()).findings
    assert findings.overall.flag_rate == pytest.approx(5 * 28 / 6000)


def test_updated_policy_profiles_an_accepted_change(policy):
    frame = make_month()
    frame["a"] = frame["a"].where(frame.index % 4 == 0)
    updated_policy = costkit.monitor(policy, frame, accept_change="a").policy
    assert len(updated_policy.predict(frame)) == 6000


def test_multiclass_policy_is_recalibrated_to_new_class_rates():
    training_frame, costs = make_three_class_problem()
    policy = evaluate_table(training_frame, costs=costs, models="logistic").policy
    frame, _ = make_three_class_problem(9000, 1)
    assert costkit.monitor(policy, frame).verdict == "keep"

    shifted_frame = frame[(frame["label"] != "well") | (frame.index % 6 == 0)]
    monitoring = costkit.monitor(policy, shifted_frame)
    assert monitoring.findings.trial.recalibration.is_recommended

    predictions = monitoring.policy.predict(shifted_frame)
    for label in policy.costs.labels:
        class_rate = np.mean(shifted_frame["label"] == label)
        assert predictions[f"probability_{label}"].mean() == pytest.approx(class_rate, abs=0.01)


def test_repeated_rows_of_a_group_do_not_trigger_retraining():
    def make_repeated_visits(seed):
        customers, _ = make_payments(1200, seed)
        customers["customer"] = [f"c{seed}-{index}" for index in range(1200)]
        visits = pd.concat([customers] * 6, ignore_index=True)
        visit_numbers = visits.index // 1200
        return visits.assign(amount=visits["amount"] + visit_numbers / 100)

    frame = make_repeated_visits(0)
    policy = evaluate_table(frame, models="logistic", group="customer", ratios=10).policy
    assert costkit.monitor(policy, make_repeated_visits(1)).verdict in ("keep", "wait")


def test_monitor_command_writes_files_and_exits_by_verdict(policy, costkit_command):
    policy.save("policy.json")
    original_bytes = Path("policy.json").read_bytes()
    make_month().to_csv("same.csv", index=False)
    make_month(shift=1.5).assign(tag="<b>$x$").to_csv("shifted.csv", index=False)

    assert costkit_command("monitor policy.json same.csv --by day").stdout.startswith("Keep")

    command = "monitor policy.json shifted.csv --by tag --update new.json --out m --json"
    printed_document = json.loads(costkit_command(command, 1).stdout)
    assert printed_document == json.loads(Path("m/monitor.json").read_text())
    assert printed_document["verdict"] == "recalibrate"
    assert ">&lt;b&gt;$x$</td>" in Path("m/monitor.html").read_text("utf-8")
    assert Policy.load("new.json").promise.prevalence > 2 * policy.promise.prevalence
    assert Path("policy.json").read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--update policy.json", "another --update"),
        ("--update other.csv", "not written by costkit"),
        ("--by channel:month", "holds no dates"),
        ("--target channel", "the policy's labels are"),
        ("--target lable", "Did you mean"),
    ],
)
def test_monitor_command_rejects_invalid_option(policy, costkit_command, options, message):
    policy.save("policy.json")
    original_bytes = Path("policy.json").read_bytes()
    make_month().to_csv("same.csv", index=False)
    make_month(100).to_csv("other.csv", index=False)

    assert message in costkit_command(f"monitor policy.json same.csv {options}", 2).stderr
    assert Path("policy.json").read_bytes() == original_bytes


def test_decision_column_determines_which_rows_were_flagged(policy):
    frame = make_month(20_000)
    frame["decision"] = policy.predict(frame, ratio=40)["decision"]
    was_flagged = frame["decision"] == "fraud"
    selected_frame = frame.assign(label=frame["label"].where(was_flagged))
    findings = costkit.monitor(policy, selected_frame).findings

    is_different = policy.predict(frame)["decision"] != frame["decision"]
    assert findings.coverage == "flagged"
    assert findings.disagreement_rate == pytest.approx(is_different.mean())


def test_decision_column_with_other_values_is_ignored(policy):
    findings = costkit.monitor(policy, make_month().assign(decision="escalated")).findings
    assert findings.verdict == "keep"
    assert findings.disagreement_rate == 0


@pytest.mark.parametrize(
    ("frame", "by", "message"),
    [
        (make_month()[:0], None, "no rows"),
        (
            make_month().assign(day=pd.date_range("2025-01-01", periods=6000, freq="h")),
            "day:hour",
            "6,000 periods",
        ),
    ],
)
def test_monitor_rejects_unusable_table(policy, frame, by, message):
    with pytest.raises(InputError, match=message):
        costkit.monitor(policy, frame, by=by)


def test_policy_without_reference_metrics_is_monitored_and_updated(policy):
    legacy_policy = replace(policy, promise=None, profiles={})
    monitoring = costkit.monitor(legacy_policy, make_month(shift=1.3), "label")
    assert legacy_policy.promised(10) is None
    assert monitoring.verdict == "recalibrate"
    assert monitoring.findings.reference is None
    assert "stored no reference metrics" in monitoring.summary()
    assert costkit.monitor(monitoring.policy, make_month(seed=2, shift=1.3)).verdict == "keep"


def test_large_savings_with_small_likelihood_gain_give_wait(policy, monkeypatch):
    savings = Estimate(0.06, (-0.02, 0.14))
    alternative = Alternative(
        savings, savings, expected_savings=0.06, log_likelihood_gain=4.0, is_recommended=False
    )
    monkeypatch.setattr(Refits, "recalibration", alternative)
    findings = costkit.monitor(policy, make_month()).findings
    assert findings.verdict == "wait"
    assert findings.cause == "doubt"
