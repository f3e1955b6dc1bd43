"""Rows that depend on each other are assigned to one fold, and independent rows are not grouped."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit.dataset.groupings import combine_groupings, find_candidate_groupings
from costkit.dataset.splitters import StratifiedSplitter, TemporalSplitter
from costkit.dataset.targets import compute_design_effect
from costkit.evaluation.splitting.dependence import group_dependent_rows
from costkit.models.boosting import fit_small_boosting

import dependent_tables
from samples import build_test_dataset, evaluate_table, get_check, make_noise_table
from signals import make_numeric_code_signal, make_signal_table


def build_case(generator, signal=0):
    return generator(np.random.default_rng(0), signal)


def evaluate_case(case, **options):
    """Evaluate the table of `case` without its true probabilities, the column `p`."""
    return evaluate_table(case.table.drop(columns="p"), ratios=10, **case.options | options)


@pytest.mark.parametrize(
    ("generator", "expected_kind"),
    [
        (dependent_tables.make_extracts, "copies"),
        (dependent_tables.make_discrete_extracts, "copies"),
        (dependent_tables.make_near_duplicates, "copies"),
        (dependent_tables.make_customers, "subject"),
        (dependent_tables.make_customers_with_integer_ids, "subject"),
        (dependent_tables.make_customers_without_ids, "subject"),
        (dependent_tables.make_customers_with_label_noise, "subject"),
        (dependent_tables.make_outbreaks, "time"),
    ],
)
def test_dependent_rows_without_signal_are_detected_and_give_no_savings(generator, expected_kind):
    result = evaluate_case(build_case(generator), models="boosting")
    assert result.at().savings.value == 0

    (dependence,) = result.evaluation.dependences
    assert dependence.kind == expected_kind
    assert dependence.savings_on_seen > 0.2
    assert dependence.savings_on_new < 0.05
    assert f" {dependence.savings_on_seen:.0%} " in result.summary()


@pytest.mark.parametrize(
    "generator",
    [
        dependent_tables.make_customers,
        dependent_tables.make_near_duplicates,
        dependent_tables.make_long_outbreaks,
    ],
)
def test_savings_on_dependent_rows_with_signal_match_those_on_new_rows(generator):
    case = build_case(generator, signal=1.5)
    result = evaluate_case(case, models="logistic")
    reported_savings = result.at().savings
    true_savings = dependent_tables.compute_true_savings(result.policy, case.test_table, 10)
    assert reported_savings.low - 0.05 < true_savings < reported_savings.high + 0.05
    assert true_savings > 0.1


@pytest.mark.parametrize(
    "generator",
    [
        dependent_tables.make_merchants,
        dependent_tables.make_reference_numbers,
        dependent_tables.make_dates_of_birth,
    ],
)
@pytest.mark.filterwarnings("ignore:Levels that the policy does not know")
def test_column_whose_values_recur_in_production_remains_a_feature(generator):
    case = build_case(generator)
    result = evaluate_case(case, models="logistic")
    assert not result.evaluation.dependences
    assert not result.evaluation.data.dropped
    assert result.at().savings.value > 0.05
    assert dependent_tables.compute_true_savings(result.policy, case.test_table, 10) > 0.05


def test_column_that_only_positives_have_is_not_a_candidate_grouping():
    table = make_noise_table()
    table["claim"] = (table.index % 9).where(table["label"] == "fraud")
    is_positive = table["claim"].notna().to_numpy()
    assert not list(find_candidate_groupings(table, {"x0": "number"}, is_positive))


def test_codes_with_mixed_labels_are_not_detected_as_subjects():
    table, _ = make_signal_table(make_numeric_code_signal, 4000, seed=0)
    assert not evaluate_table(table, models="boosting").evaluation.dependences


@pytest.mark.parametrize(
    "generator", [dependent_tables.make_customers, dependent_tables.make_customers_with_integer_ids]
)
def test_subject_identifier_is_dropped_unless_listed_in_keep(generator):
    case = build_case(generator)

    default_result = evaluate_case(case, models="logistic")
    assert list(default_result.evaluation.data.dropped) == ["customer"]
    assert get_check(default_result, "groups").command == "--keep customer"

    result_with_identifier = evaluate_case(case, models="logistic", keep="customer")
    assert not result_with_identifier.evaluation.dependences
    assert result_with_identifier.at().savings.value > 0.9


@pytest.mark.parametrize("options", [{"drop": "customer"}, {"group": "other"}, {"time": "other"}])
def test_subjects_are_grouped_despite_drop_group_or_time(options):
    case = build_case(dependent_tables.make_customers)
    case.table["other"] = np.random.default_rng(1).integers(100, size=len(case.table))
    result = evaluate_case(case, models="boosting", **options)
    assert result.at().savings.value == 0


def test_group_dependent_rows_detects_few_subjects_with_many_rows():
    rng = np.random.default_rng(0)
    patients = np.arange(24).repeat(1500)
    patient_means = rng.normal(size=(24, 9))
    X = patient_means[patients] + rng.normal(size=(len(patients), 9))
    table = pd.DataFrame(X).add_prefix("x")
    table["patient"] = patients
    table["label"] = np.where(patients % 4 == 0, "fraud", "ok")

    _, (dependence,) = group_dependent_rows(build_test_dataset(table), fit_small_boosting)
    assert dependence.column == "patient"
    assert dependence.savings_on_seen > dependence.savings_on_new + 0.2


def test_column_that_is_constant_per_subject_is_not_a_leakage_candidate():
    table = build_case(dependent_tables.make_customers).table[:1000].drop(columns="p")
    result = evaluate_table(table, models="logistic")
    assert not result.evaluation.data.leakage_candidates


def test_duplicates_share_a_fold_under_an_unrelated_group():
    case = build_case(dependent_tables.make_duplicates_with_unrelated_group)
    assert evaluate_case(case, models="boosting").at().savings.value == 0


@pytest.mark.parametrize(
    ("generator", "expects_temporal_folds"),
    [
        (dependent_tables.make_stationary_dated_rows, False),
        (dependent_tables.make_long_outbreaks, False),
        (dependent_tables.make_outbreaks_with_week_numbers, True),
        (dependent_tables.make_rising_base_rate, True),
    ],
)
def test_folds_are_temporal_only_if_periods_are_correlated(generator, expects_temporal_folds):
    evaluation = evaluate_case(build_case(generator, signal=1), models="boosting").evaluation
    # Temporal folds never test the earliest rows.
    has_untested_rows = evaluation.model.test_row_count < evaluation.data.row_count
    assert has_untested_rows == expects_temporal_folds


def test_date_that_only_positives_have_is_dropped():
    table = make_noise_table()
    day_offsets = np.where(table["label"] == "fraud", 400, np.arange(len(table)) % 300)
    table["date"] = dependent_tables.START_DATE + pd.to_timedelta(day_offsets, "D")

    result = evaluate_table(table, models="logistic")
    assert list(result.evaluation.data.dropped) == ["date"]
    assert result.at().savings.value == 0


@given(
    seed=st.integers(0, 99),
    first_group_count=st.sampled_from([20, 300]),
    second_group_count=st.sampled_from([100, 900]),
    is_temporal=st.booleans(),
)
def test_splits_separate_the_groups_of_two_crossed_groupings(
    seed, first_group_count, second_group_count, is_temporal
):
    row_count = 1000
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.2).astype(int)
    times = rng.random(row_count) if is_temporal else None
    first_groups, _ = pd.factorize(rng.integers(first_group_count, size=row_count))
    second_groups, _ = pd.factorize(rng.integers(second_group_count, size=row_count))

    groupings = combine_groupings([first_groups], second_groups)
    splitter = TemporalSplitter(groupings, times) if is_temporal else StratifiedSplitter(groupings)
    splits = splitter.split(y, 5, rng)

    for train_indices, test_indices, _ in splits:
        assert len(train_indices) > 30
        for groups in (first_groups, second_groups):
            assert set(groups[train_indices]).isdisjoint(groups[test_indices])

    all_test_indices = np.concatenate([split.test for split in splits])
    assert len(set(all_test_indices)) == len(all_test_indices)
    assert len(all_test_indices) >= (600 if is_temporal else row_count)


def test_nested_groupings_merge_into_the_coarser_one():
    fine_groups = np.arange(12) // 2
    coarse_groups = np.arange(12) // 4
    (groups,) = combine_groupings([fine_groups], coarse_groups)
    assert groups.tolist() == coarse_groups.tolist()


def test_design_effect_of_duplicates_equals_the_group_size():
    is_positive = np.repeat([True, False, False], 4)
    groups = np.arange(12) // 4
    assert compute_design_effect(is_positive, groups) == pytest.approx(4)
