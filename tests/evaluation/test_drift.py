"""On a dated table, the reported savings hold on later rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from costkit.dataset.splitters import TemporalSplitter
from costkit.dataset.timeline import Timeline
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.evaluation.fold_plan import build_fold_plan
from costkit.evaluation.splitting.drift import has_trend
from costkit.evaluation.training.encoding import encode_training_rows
from costkit.evaluation.training.temporal import compute_recency_weights
from costkit.features.columns import ColumnView
from costkit.features.cross_fitting import CrossFittingLabels
from costkit.features.derived import Deviation
from costkit.features.table import TableEncoder

import drifting_tables
from dependent_tables import START_DATE, compute_true_savings
from samples import build_test_dataset, build_test_targets, evaluate_table


def build_case(generator, seed=0):
    return generator(np.random.default_rng(seed))


def evaluate_case(case, **options):
    """Return the result, and its policy's true savings in the next quarter."""
    options = {"models": "logistic", "treatments": "none"} | options
    result = evaluate_table(case.table.drop(columns="p"), ratios=10, **options)
    return result, compute_true_savings(result.policy, case.test_table, 10)


def count_days(table):
    return (table["date"] - START_DATE).dt.days


@pytest.mark.parametrize("options", [{}, {"time": "date"}], ids=["detected", "given"])
def test_rotating_relation_gets_recency_weights_and_a_claim_that_holds(options):
    errors = []
    for seed in range(6):
        case = build_case(drifting_tables.make_rotating_relation, seed)
        result, true_savings = evaluate_case(case, **options)
        assert result.evaluation.temporal.half_life < 100
        assert true_savings > 0.25
        errors.append(result.at().savings.value - true_savings)
    assert abs(np.mean(errors)) < 0.05


def test_shop_that_is_risky_for_one_quarter_is_not_learnt_unless_kept():
    case = build_case(drifting_tables.make_quarterly_shops)
    result, true_savings = evaluate_case(case)
    assert result.evaluation.temporal.transient_columns == ["shop"]
    assert "shop" not in result.policy.types
    assert result.at().savings.value < true_savings + 0.05

    kept_result, _ = evaluate_case(case, keep="shop")
    assert "shop" in kept_result.policy.types


def test_merchant_whose_risk_lasts_is_learnt():
    case = build_case(drifting_tables.make_stable_merchants)
    result, true_savings = evaluate_case(case, time="date")
    assert not result.evaluation.temporal.transient_columns
    assert true_savings > 0.2


@pytest.mark.parametrize(
    "encode_time",
    [
        lambda table: table["date"],
        count_days,
        lambda table: table["date"].dt.strftime("%Y%m").astype(int),
        lambda table: 1_672_617_600 + 86_400 * count_days(table),
    ],
    ids=["date", "day number", "month", "Unix time"],
)
def test_risky_fortnights_give_a_claim_that_holds_in_any_encoding_of_time(encode_time):
    def replace_date(table):
        return table.assign(period=encode_time(table)).drop(columns="date")

    case = build_case(drifting_tables.make_risky_fortnights).transform_tables(replace_date)
    result, true_savings = evaluate_case(case, models="boosting")
    (dependence,) = result.evaluation.dependences
    assert (dependence.kind, dependence.column) == ("time", "period")
    assert result.at().savings.value < true_savings + 0.1
    assert true_savings > -0.1


@pytest.mark.parametrize("options", [{}, {"time": "date"}], ids=["detected", "given"])
def test_four_snapshots_with_a_trend_get_forward_folds(options):
    def round_dates(table):
        return table.assign(date=START_DATE + pd.to_timedelta(count_days(table) // 182 * 182, "D"))

    case = build_case(drifting_tables.make_falling_rate).transform_tables(round_dates)
    result, _ = evaluate_case(case, **options)
    assert result.evaluation.temporal.horizon == 182


def test_stable_table_keeps_random_folds_and_its_savings():
    case = build_case(drifting_tables.make_stable_risks)
    result, true_savings = evaluate_case(case)
    _, undated_savings = evaluate_case(case, drop="date")
    assert result.evaluation.temporal is None
    assert result.evaluation.data.stable_time_column == "date"
    assert true_savings > undated_savings - 0.02


def test_later_day_numbers_pass_input_validation():
    case = build_case(drifting_tables.make_stable_risks)
    case = case.transform_tables(lambda table: table.assign(date=count_days(table)))
    result, _ = evaluate_case(case)
    assert "date" in result.policy.types
    assert len(result.policy.predict(case.test_table.assign(date=9000))) == len(case.test_table)


def test_second_column_that_counts_time_is_not_learnt():
    case = build_case(drifting_tables.make_rising_rate)
    case = case.transform_tables(lambda table: table.assign(week=count_days(table) // 7))
    result, _ = evaluate_case(case)
    assert result.evaluation.temporal.transient_columns == ["week"]
    assert "week" not in result.policy.types


def test_time_column_gives_its_distance_from_another_date():
    case = build_case(drifting_tables.make_short_notice_bookings)
    result, true_savings = evaluate_case(case, time="date", models="boosting")
    data = result.evaluation.data
    assert "days from booked to date" in data.derived
    assert "date" in data.features
    assert not data.dropped
    assert true_savings > 0.65


def test_time_column_gives_the_hour_unless_it_is_dropped():
    case = build_case(drifting_tables.make_night_risk)
    _, true_savings = evaluate_case(case, time="date", models="boosting")
    result, savings_without_hour = evaluate_case(case, time="date", drop="date", models="boosting")
    assert "date" not in result.policy.types
    assert true_savings > savings_without_hour + 0.2


def test_time_column_without_effect_is_not_needed_to_predict():
    result, _ = evaluate_case(build_case(drifting_tables.make_stable_risks), time="date")
    assert "date" not in result.policy.types
    assert result.evaluation.temporal.half_life is None


@pytest.mark.parametrize(
    "generator", [drifting_tables.make_falling_rate, drifting_tables.make_fading_relation]
)
def test_trend_restricts_the_estimates_to_the_latest_rows(generator):
    case = build_case(generator)
    result, true_savings = evaluate_case(case)
    assert result.evaluation.temporal.is_trending
    assert count_days(case.table)[result.out_of_fold()["fold"].notna()].min() > 400
    assert result.at().savings.low < true_savings


def test_ageing_backtest_recommends_retraining_under_drift():
    result, _ = evaluate_case(build_case(drifting_tables.make_rotating_relation), time="date")
    horizon = result.evaluation.temporal.horizon
    ageing = result.evaluation.scenarios[0].ageing
    first, *_, last = ageing.periods

    # Five periods hold 60% of the positives of 728 days.
    assert horizon == pytest.approx(87, rel=0.15)
    assert last.end_age == pytest.approx(5 * horizon)
    assert first.savings == first.retrained_savings
    assert last.savings.high < last.retrained_savings.low
    assert horizon <= ageing.retraining_age < 2.5 * horizon


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"score": "a", "models": (), "treatments": ()},
        {"models": {"mine": LogisticRegression()}},
        {"capacity": "5%"},
    ],
    ids=["built-in", "score", "user estimator", "capacity"],
)
def test_ageing_backtest_finds_no_loss_in_a_stable_table(options):
    result, _ = evaluate_case(build_case(drifting_tables.make_stable_risks), time="date", **options)
    ageing = result.evaluation.scenarios[0].ageing
    assert ageing.retraining_age is None
    for period in ageing.periods:
        assert period.savings.value == pytest.approx(period.retrained_savings.value, abs=0.1)


def test_training_features_do_not_depend_on_later_labels():
    table = build_case(drifting_tables.make_stable_merchants).table.drop(columns="p")
    days = count_days(table).to_numpy()

    def encode(labels):
        dataset = build_test_dataset(table.assign(label=labels), time="date", label_delay="30d")
        row_indices = np.arange(len(table))
        return encode_training_rows(
            dataset, ColumnView(dataset.frame), row_indices, None
        ).training_set.X

    expected = encode(table["label"])
    actual = encode(table["label"].where(days < 400, "ok"))
    np.testing.assert_array_equal(actual[days < 430], expected[days < 430])
    assert (actual[days > 600] != expected[days > 600]).any()


def test_level_counts_and_deviations_do_not_depend_on_later_rows():
    rng = np.random.default_rng(0)
    times = np.arange(2000.0)
    labels = CrossFittingLabels(rng.random(2000) < 0.2, TemporalSplitter([np.arange(2000)], times))
    customers = rng.integers(40, size=2000)
    amounts = rng.lognormal(size=2000)

    def encode(customers, amounts):
        frame = pd.DataFrame({"customer": pd.Categorical(customers.astype(str)), "amount": amounts})
        columns = ColumnView(frame)
        encoder, X = TableEncoder.fit_transform(columns, {"customer": "category"}, labels)
        deviation = Deviation.fit("amount", "customer", columns)
        _, X_derived = encoder.fit_derived_columns([deviation], [], columns, labels)
        return X[200:1000], X_derived[200:1000, 0]

    X, deviations = encode(customers, amounts)
    is_changed = (times >= 1000) & (customers < 20)
    changed_X, changed_deviations = encode(
        customers + 20 * is_changed, amounts * (1 + 9 * is_changed)
    )
    np.testing.assert_array_equal(changed_X, X)
    # The quantile transform differs, but it preserves the order of the values.
    assert pd.Series(deviations).corr(pd.Series(changed_deviations), "spearman") > 0.999


def test_hold_out_tests_the_latest_positives_after_the_label_delay():
    y = (np.arange(100) % 10 == 0).astype(int)
    splitter = TemporalSplitter([np.arange(100)], np.arange(100.0), label_delay=5)
    split = splitter.hold_out(y, 5, np.random.default_rng(0))
    assert split.train.tolist() == list(range(75))
    assert split.test.tolist() == list(range(80, 100))


def test_strategy_selection_uses_only_labels_that_are_known():
    row_indices = np.arange(100)
    timeline = Timeline("time", row_indices.astype(float), label_delay=5)
    targets = build_test_targets(row_indices % 2)
    plan = build_fold_plan(row_indices, row_indices // 20, targets, ConstraintSettings(), timeline)

    selection_rows = []
    for calibration_set in plan.calibration_sets:
        is_included = np.zeros(80, bool)
        for cohort, is_in_set in zip(plan.cohorts, calibration_set.cohort_mask, strict=True):
            is_included[cohort.selector] = is_in_set
        selection_rows.append(plan.test_indices[is_included].tolist())
    assert selection_rows == [list(range(20, end)) for end in (20, 35, 55, 75, 100)]


def test_recency_weights_halve_per_half_life_and_sum_to_the_effective_size():
    weights = compute_recency_weights(np.array([0.0, 10, 20]), half_life=10)
    # The weights 1/4, 1/2 and 1 have the effective size (7/4)² / (21/16) = 7/3.
    assert weights.tolist() == pytest.approx([1 / 3, 2 / 3, 4 / 3])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, np.nan, 4, 5.1], True),
        ([100, 101, 102, 103], False),
        ([1, 1, 1, 1, 1, 9], False),
        ([1, 2, 3], False),
    ],
    ids=["trend", "small", "burst", "short"],
)
def test_has_trend_needs_a_large_and_steady_change(values, expected):
    assert has_trend(np.array(values, float)) == expected
