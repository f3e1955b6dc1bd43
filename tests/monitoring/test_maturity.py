"""Labels that are too recent to be final (`label_delay`)."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.special import expit

import costkit
from costkit import InputError, Policy

from samples import evaluate_table

START = pd.Timestamp("2025-01-01")
RELEASED_DIRECTORY = Path(__file__).parents[1] / "released/format-4/capacity-per-period"


def make_table(row_count, day_count, seed):
    """Return rows with final labels and no drift, with equally many on each day."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
    probabilities = expit(-3 + 1.2 * frame["a"] - 0.8 * frame["b"] + 0.4 * frame["c"])
    labels = (rng.random(row_count) < probabilities).astype(int)
    dates = START + pd.to_timedelta(frame.index * day_count // row_count, "D")
    return frame.assign(label=labels, date=dates)


def delay_positives(frame, seed):
    """Return the table as of its last day. A positive reads 0 for its first 5 to 30 days."""
    ages = (frame["date"].max() - frame["date"]).dt.days
    delays = np.random.default_rng([seed, 1]).uniform(5, 30, len(frame))
    return frame.assign(label=frame["label"].where(ages >= delays, 0))


def evaluate_policy(table, **options):
    options = {"time": "date", "label_delay": "30d"} | options
    return evaluate_table(table, models="logistic", ratios=10, **options).policy


def predict_flags(policy, frame):
    return policy.predict(frame)["decision"] == 1


def compute_recall_and_cost(policy, frame):
    is_flagged = predict_flags(policy, frame)
    is_positive = frame["label"] == 1
    row_costs = 10 * (is_positive & ~is_flagged) + (is_flagged & ~is_positive)
    return is_flagged[is_positive].mean(), row_costs.mean()


@pytest.fixture(scope="module")
def policy():
    return evaluate_policy(make_table(6000, 730, seed=0))


@pytest.fixture
def table():
    """50 rows on each of days 0 to 59. Those of days 0 to 29, the first 1,500, are mature."""
    return make_table(3000, 60, seed=1)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_late_positives_change_neither_verdict_nor_update(policy, seed):
    frame = delay_positives(make_table(6000, 60, seed), seed)
    test_table = make_table(30_000, 60, seed=99)
    recall, cost = compute_recall_and_cost(policy, test_table)

    monitoring = costkit.monitor(policy, frame)
    updated_recall, updated_cost = compute_recall_and_cost(monitoring.policy, test_table)
    assert monitoring.verdict in ("keep", "wait")
    assert updated_recall > recall - 0.05
    assert updated_cost < 1.02 * cost

    without_delay = costkit.monitor(policy, frame, label_delay=0)
    biased_recall, _ = compute_recall_and_cost(without_delay.policy, test_table)
    assert without_delay.verdict == "recalibrate"
    assert biased_recall < recall - 0.05


def test_higher_base_rate_in_mature_rows_gives_recalibrate(policy):
    frame = make_table(12_000, 60, seed=1)
    frame = frame[(frame["label"] == 1) | (frame.index % 4 == 0)]
    assert costkit.monitor(policy, delay_positives(frame, seed=1)).verdict == "recalibrate"


def test_outcomes_use_mature_rows_and_flag_rate_uses_all_rows(policy, table):
    monitoring = costkit.monitor(policy, table)
    overall = monitoring.findings.overall

    _, expected_cost = compute_recall_and_cost(policy, table[:1500])
    assert overall.outcomes.row_count == 1500
    assert overall.outcomes.positive_count == table["label"][:1500].sum()
    assert overall.outcomes.cost_per_row.value == pytest.approx(expected_cost)
    assert overall.flag_rate == pytest.approx(predict_flags(policy, table).mean())
    assert monitoring.to_dict()["maturity"]["immature_rows"] == 1500


def test_immature_labels_do_not_affect_findings(policy, table):
    inverted = table.assign(label=table["label"].where(table.index < 1500, 1 - table["label"]))
    assert costkit.monitor(policy, inverted).to_dict() == costkit.monitor(policy, table).to_dict()


def test_periods_have_outcomes_only_for_mature_rows(policy, table):
    findings = costkit.monitor(policy, table, by="date:month").findings
    january, february, march = findings.slices
    assert (january.row_count, january.outcomes.row_count) == (31 * 50, 30 * 50)
    assert february.outcomes is march.outcomes is None
    assert (findings.trial.first_period, findings.trial.row_count) == ("2025-01", 1500)


def test_summary_and_page_report_immature_rows(policy, table, tmp_path):
    monitoring = costkit.monitor(policy, table)
    page = (monitoring.write(tmp_path) / "monitor.html").read_text("utf-8")
    for text in (monitoring.summary(), page):
        assert "1,500 rows are within the label delay (30 days)" in text
        assert "--label-delay 0" in text


@pytest.mark.parametrize(("label_delay", "expected_count"), [(0, 3000), ("1w", 2650), (1, 2950)])
def test_label_delay_argument_overrides_stored_delay(policy, table, label_delay, expected_count):
    monitoring = costkit.monitor(policy, table, label_delay=label_delay)
    assert monitoring.findings.overall.outcomes.row_count == expected_count
    assert monitoring.policy.label_delay == 30


def test_saved_update_keeps_stored_delay(policy, table, tmp_path):
    costkit.monitor(policy, table, update=tmp_path / "new.json")
    assert Policy.load(tmp_path / "new.json").label_delay == 30


def test_released_policy_has_no_delay_and_its_update_stores_the_given_one():
    assert Policy.load(RELEASED_DIRECTORY).label_delay == 0
    data_path = RELEASED_DIRECTORY / "labelled.csv.gz"
    monitoring = costkit.monitor(RELEASED_DIRECTORY, data_path, label_delay="2d")
    assert monitoring.findings.maturity.immature_row_count > 0
    assert monitoring.policy.label_delay == 2


def test_only_immature_rows_give_wait_without_update_or_audit(policy, table, tmp_path):
    monitoring = costkit.monitor(policy, table[:1500], update=tmp_path / "new.json")
    assert (monitoring.verdict, monitoring.findings.cause) == ("wait", "immature")
    assert monitoring.findings.maturity.immature_row_count == 1500
    assert "audit" not in monitoring.summary()
    assert not (tmp_path / "new.json").exists()


def test_invalid_column_in_immature_rows_gives_fix_data(policy, table):
    table.loc[1500:, "a"] = np.nan
    assert costkit.monitor(policy, table).verdict == "fix-data"


def test_immature_rows_that_are_all_unflagged_do_not_make_labels_selective(policy):
    frame = make_table(6000, 40, seed=1)
    frame = frame[(frame.index < 1500) | ~predict_flags(policy, frame)]
    findings = costkit.monitor(policy, frame).findings
    assert (findings.coverage, findings.audit_size) == ("all", None)
    assert findings.overall.outcomes.observed_rate.value == pytest.approx(
        frame["label"][:1500].mean()
    )


def test_selective_mature_labels_give_an_audit_of_mature_rows(policy, table):
    table["label"] = table["label"].where(predict_flags(policy, table))
    monitoring = costkit.monitor(policy, table)
    assert monitoring.findings.coverage == "flagged"
    assert "older than the label delay" in monitoring.summary()


def test_prevalence_is_estimated_on_mature_rows_and_weights_all_rows(policy):
    population = make_table(20_000, 60, seed=1)
    sample = population[(population["label"] == 1) | (population.index % 5 == 0)]
    findings = costkit.monitor(policy, sample, prevalence=population["label"].mean()).findings

    mature_rate = sample.loc[:9999, "label"].mean()
    population_flag_rate = predict_flags(policy, population).mean()
    assert findings.reweighting.sample_prevalence == pytest.approx(mature_rate)
    assert findings.overall.flag_rate == pytest.approx(population_flag_rate, abs=0.02)


def test_rows_without_time_are_immature_and_in_no_period(policy, table):
    table.loc[:9, "date"] = pd.NaT
    monitoring = costkit.monitor(policy, table, by="date:month")
    findings = monitoring.findings

    assert (findings.maturity.immature_row_count, findings.maturity.undated_row_count) == (1510, 10)
    assert findings.overall.row_count == 3000
    assert (findings.slices[0].row_count, findings.slices[0].outcomes.row_count) == (1540, 1490)
    assert "have no time (10 of them)" in monitoring.summary()


def test_delay_is_in_the_unit_of_a_numeric_time_column(table):
    table["date"] = table.index // 100
    numeric_policy = evaluate_policy(table, label_delay="2")
    monitoring = costkit.monitor(numeric_policy, table)
    assert monitoring.findings.maturity.immature_row_count == 200
    assert "label delay (2) of the latest “date”, 29," in monitoring.summary()


def test_time_column_may_be_a_policy_input_and_spelled_differently(policy, table):
    input_policy = replace(policy, types=policy.types | dict([policy.time]))
    renamed = table.rename(columns={"date": "Date"})
    for candidate in (policy, input_policy):
        findings = costkit.monitor(candidate, renamed, by="d").findings
        assert findings.maturity.immature_row_count == 1500


def test_labels_without_times_raise_unless_delay_is_zero(policy, table):
    for frame in (table.drop(columns="date"), table.assign(date=pd.NaT)):
        with pytest.raises(InputError, match=r"'date'.*`label_delay=0`"):
            costkit.monitor(policy, frame)
        assert costkit.monitor(policy, frame, label_delay=0).findings.maturity is None


def test_table_without_labels_needs_no_time_column(policy, table):
    frame = table.drop(columns="date")
    for unlabelled in (frame.drop(columns="label"), frame.assign(label=np.nan)):
        assert costkit.monitor(policy, unlabelled).findings.cause == "unlabelled"


def test_label_delay_raises_for_policy_without_time_column(policy, table):
    with pytest.raises(InputError, match="Evaluate again with `time`"):
        costkit.monitor(replace(policy, time=None, label_delay=0), table, label_delay="30d")


def test_outlier_date_is_immature_and_is_not_the_latest_time(policy, table):
    table["date"] = table["date"].dt.strftime("%Y-%m-%d")
    table.loc[0, "date"] = "9999-12-31"
    maturity = costkit.monitor(policy, table).findings.maturity
    assert maturity.immature_row_count == 1501
    assert maturity.latest_time == "2025-03-01"


def test_delay_with_unit_raises_for_time_column_in_seconds(table):
    table["date"] = table.index // 100 * 86_400
    numeric_policy = evaluate_policy(table, label_delay="172800")
    with pytest.raises(InputError, match="is '2d', but the numbers in 'date' are not days"):
        costkit.monitor(numeric_policy, table, label_delay="2d")

    for label_delay in (None, "172800", 172_800):
        findings = costkit.monitor(numeric_policy, table, label_delay=label_delay).findings
        assert findings.maturity.immature_row_count == 200
    assert costkit.monitor(numeric_policy, table, label_delay="0d").findings.maturity is None


def test_delay_with_unit_applies_to_day_numbers_with_outlier_and_missing_value(table):
    table["date"] = table.index // 100
    numeric_policy = evaluate_policy(table, label_delay="2")
    table["date"] = [99_999_999, np.nan, *table["date"][2:]]
    maturity = costkit.monitor(numeric_policy, table, label_delay="1w").findings.maturity
    assert maturity.immature_row_count == 702
    assert maturity.latest_time == "29"
