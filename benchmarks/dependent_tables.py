"""Generators of tables with dependent rows, and of independent tables that resemble them.

Each generator takes a random generator and `signal`, the coefficient of the column `x0` in the
log-odds, and returns a `Case`. Every table has the labels in `label` and the true probabilities
in `p`.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from costkit.sampling import SMOTE

TEST_ROW_COUNT = 20_000
FEATURE_COLUMNS = [f"x{index}" for index in range(6)]
START_DATE = pd.Timestamp("2023-01-02")

# Gives a prevalence of about 8%.
_BASE_LOG_ODDS = -2.45
_ROWS_PER_WEEK = 80
_TRAIN_WEEK_COUNT = 60
_TEST_WEEK_COUNT = 240


@dataclass(frozen=True)
class Case:
    """A training `table`, a `test_table`, and the `options` for `evaluate`.

    The rows of `test_table` come from new subjects and later dates.
    """

    table: pd.DataFrame
    test_table: pd.DataFrame
    options: dict = field(default_factory=dict)

    def transform_tables(self, transform):
        """Return the case with `transform` applied to the training table and then the test rows."""
        return Case(transform(self.table), transform(self.test_table), self.options)


def compute_true_savings(policy, test_table, ratio):
    """Compute the policy's expected savings under the true probabilities of `test_table`."""
    is_flagged = policy.predict(test_table, ratio)["decision"] == "fraud"
    flag_costs = 1 - test_table["p"]
    pass_costs = ratio * test_table["p"]
    cost = np.where(is_flagged, flag_costs, pass_costs).sum()
    return 1 - cost / min(flag_costs.sum(), pass_costs.sum())


def _draw_rows(row_count, rng, signal, log_odds_offsets=0.0):
    """Draw independent rows with standard normal features."""
    features = rng.normal(size=(row_count, len(FEATURE_COLUMNS)))
    table = pd.DataFrame(features, columns=FEATURE_COLUMNS)
    # The term in `signal**2` keeps the prevalence roughly independent of `signal`.
    intercept = _BASE_LOG_ODDS - signal**2 / 3
    probabilities = expit(intercept + signal * table["x0"] + log_odds_offsets)
    labels = np.where(rng.random(row_count) < probabilities, "fraud", "ok")
    return table.assign(p=probabilities, label=labels)


def _draw_dated_rows(rng, signal, weekly_offsets, first_week=0):
    """Draw rows with a `date`, whose log-odds are shifted by their week's offset."""
    week_count = len(weekly_offsets)
    row_count = _ROWS_PER_WEEK * week_count
    weeks = rng.integers(week_count, size=row_count)
    weekdays = rng.integers(7, size=row_count)
    dates = START_DATE + pd.to_timedelta(7 * (first_week + weeks) + weekdays, "D")
    return _draw_rows(row_count, rng, signal, weekly_offsets[weeks]).assign(date=dates)


def _make_dated_case(rng, signal, train_offsets, test_offsets):
    train_table = _draw_dated_rows(rng, signal, train_offsets)
    test_table = _draw_dated_rows(rng, signal, test_offsets, first_week=len(train_offsets))
    return Case(train_table, test_table)


def _repeat_rows(table, repeat_counts):
    return table.loc[table.index.repeat(repeat_counts)].reset_index(drop=True)


def make_extracts(rng, signal):
    """Make three copies of each row, which differ only in the column `extract`."""
    train_table = _repeat_rows(_draw_rows(1200, rng, signal), 3)
    train_table["extract"] = list("abc") * 1200
    test_table = _draw_rows(TEST_ROW_COUNT, rng, signal).assign(extract="c")
    return Case(train_table, test_table)


def make_discrete_extracts(rng, signal):
    """Make the same copies with features rounded to a few values, as in a questionnaire."""

    def round_features(table):
        return table.assign(**(1.5 * table[FEATURE_COLUMNS]).round())

    return make_extracts(rng, signal).transform_tables(round_features)


def make_near_duplicates(rng, signal, noise_scale=0.01):
    """Make five copies of each row, with normal noise added to the features."""
    train_table = _repeat_rows(_draw_rows(800, rng, signal), 5)
    noise_shape = (len(train_table), len(FEATURE_COLUMNS))
    train_table[FEATURE_COLUMNS] += rng.normal(0, noise_scale, noise_shape)
    return Case(train_table, _draw_rows(TEST_ROW_COUNT, rng, signal))


def make_noisy_duplicates(rng, signal):
    """Make near-duplicates with as much noise as data augmentation adds."""
    return make_near_duplicates(rng, signal, noise_scale=0.06)


def make_duplicates_with_unrelated_group(rng, signal):
    """Make four copies of some rows, and declare an unrelated column as the `group`."""
    repeat_counts = np.where(np.arange(1500) < 600, 4, 1)
    train_table = _repeat_rows(_draw_rows(1500, rng, signal), repeat_counts)
    train_table["office"] = rng.integers(200, size=len(train_table))
    return Case(train_table, _draw_rows(TEST_ROW_COUNT, rng, signal), {"group": "office"})


def make_customers(rng, signal, format_id="K-{}".format, *, has_equal_sizes=True):
    """Make several rows per customer, which share their label and their first three features."""

    def draw_panel(customer_numbers):
        customer_count = len(customer_numbers)
        table = _draw_rows(customer_count, rng, signal)
        table["customer"] = [format_id(number) for number in customer_numbers]
        repeat_counts = 8 if has_equal_sizes else rng.geometric(0.2, customer_count)
        table = _repeat_rows(table, repeat_counts)
        table[FEATURE_COLUMNS[3:]] = rng.normal(size=(len(table), 3))
        return table

    customer_numbers = 10_000 + rng.permutation(90_000)
    return Case(draw_panel(customer_numbers[:700]), draw_panel(customer_numbers[700:6000]))


def make_customers_with_integer_ids(rng, signal):
    """Make customers whose identifier is an integer."""
    return make_customers(rng, signal, format_id=int)


def make_customers_without_ids(rng, signal):
    """Make customers without an identifier column."""
    case = make_customers(rng, signal)
    return case.transform_tables(lambda table: table.drop(columns="customer"))


def make_customers_with_label_noise(rng, signal):
    """Make customers with unequal numbers of rows, and flip 2% of the labels."""
    case = make_customers(rng, signal, has_equal_sizes=False)
    train_table = case.table
    is_flipped = rng.random(len(train_table)) < 0.02
    flipped_labels = train_table["label"][is_flipped].map({"ok": "fraud", "fraud": "ok"})
    train_table.loc[is_flipped, "label"] = flipped_labels
    test_table = case.test_table.assign(p=0.02 + 0.96 * case.test_table["p"])
    return Case(train_table, test_table)


def make_outbreaks(rng, signal, weeks_per_period=1):
    """Make dated rows whose positive rate is high in a random 15% of the periods."""

    def draw_weekly_offsets(week_count):
        period_ranks = rng.permutation(week_count // weeks_per_period)
        is_outbreak = period_ranks < 0.15 * week_count / weeks_per_period
        return np.where(is_outbreak, 2.25, -1.44).repeat(weeks_per_period)

    train_offsets = draw_weekly_offsets(_TRAIN_WEEK_COUNT)
    test_offsets = draw_weekly_offsets(_TEST_WEEK_COUNT)
    return _make_dated_case(rng, signal, train_offsets, test_offsets)


def make_long_outbreaks(rng, signal):
    """Make outbreaks that last three weeks."""
    return make_outbreaks(rng, signal, weeks_per_period=3)


def make_outbreaks_with_week_numbers(rng, signal):
    """Make outbreaks with a second column that reveals the period."""

    def add_week_numbers(table):
        return table.assign(week=(table["date"] - START_DATE).dt.days // 7)

    return make_outbreaks(rng, signal).transform_tables(add_week_numbers)


def make_fraud_rings(rng, signal):
    """Make three-week outbreaks, each with all its frauds in one shop."""

    def add_shops(table):
        periods = (table["date"] - START_DATE).dt.days // 21
        is_outbreak = table["p"].groupby(periods).transform("mean") > 0.2
        is_fraud = table["label"] == "fraud"
        random_shops = rng.integers(500, size=len(table))
        shops = np.where(is_outbreak & is_fraud, 37 * periods % 500, random_shops)
        # `shop` depends on the label, so `p` is not the conditional probability. Use the label.
        return table.assign(shop=[f"S{shop}" for shop in shops], p=is_fraud.astype(float))

    return make_long_outbreaks(rng, signal).transform_tables(add_shops)


def make_rising_base_rate(rng, signal):
    """Make dated rows whose base rate rises during training, and then stays high."""
    train_offsets = np.linspace(-1.5, 1, _TRAIN_WEEK_COUNT)
    return _make_dated_case(rng, signal, train_offsets, np.ones(_TEST_WEEK_COUNT))


def make_smote_oversampled_rows(rng, signal):
    """Make a table that was oversampled with SMOTE, rounded and shuffled."""
    original_table = _draw_rows(3000, rng, signal)
    sampler = SMOTE(sampling_strategy=0.5, random_state=0)
    X, labels = sampler.fit_resample(original_table[FEATURE_COLUMNS], original_table["label"])
    train_table = X.round(3).assign(label=labels, p=0).sample(frac=1, random_state=0)
    return Case(train_table, _draw_rows(TEST_ROW_COUNT, rng, signal))


def make_independent_rows(rng, signal):
    """Make independent rows with no further columns."""
    return Case(_draw_rows(4000, rng, signal), _draw_rows(TEST_ROW_COUNT, rng, signal))


def make_merchants(rng, signal):
    """Make independent rows from merchants that differ in risk and recur in the test rows."""
    merchant_risks = rng.uniform(0.01, 0.3, 200)
    merchant_offsets = np.log(merchant_risks / (1 - merchant_risks)) - _BASE_LOG_ODDS

    def draw_table(row_count):
        merchant_indices = rng.integers(len(merchant_risks), size=row_count)
        table = _draw_rows(row_count, rng, signal, merchant_offsets[merchant_indices])
        return table.assign(merchant=[f"M{index}" for index in merchant_indices])

    return Case(draw_table(10_000), draw_table(TEST_ROW_COUNT))


def make_reference_numbers(rng, signal):
    """Make independent rows with a mostly missing reference number whose presence is predictive."""

    def draw_table(row_count):
        has_reference = rng.random(row_count) < 0.07
        table = _draw_rows(row_count, rng, signal, np.where(has_reference, 2.8, -0.65))
        reference_numbers = rng.integers(2**40, size=row_count)
        table["ref"] = np.where(has_reference, reference_numbers, None)
        return table.astype({"ref": "category"})

    return Case(draw_table(4000), draw_table(TEST_ROW_COUNT))


def make_dates_of_birth(rng, signal):
    """Make independent rows with a predictive date that is not the time of the row."""

    def draw_table(row_count):
        ages = rng.uniform(18, 90, row_count)
        birth_dates = START_DATE - pd.to_timedelta((365 * ages).round(), "D")
        return _draw_rows(row_count, rng, signal, (ages - 60) / 20).assign(born=birth_dates)

    return Case(draw_table(4000), draw_table(TEST_ROW_COUNT))


def make_stationary_dated_rows(rng, signal):
    """Make independent, dated rows with a constant base rate."""
    return _make_dated_case(rng, signal, np.zeros(_TRAIN_WEEK_COUNT), np.zeros(_TEST_WEEK_COUNT))


CASE_GENERATORS = {
    # Dependent rows.
    "extracts": make_extracts,
    "discrete_extracts": make_discrete_extracts,
    "near_duplicates": make_near_duplicates,
    "noisy_duplicates": make_noisy_duplicates,
    "duplicates_with_unrelated_group": make_duplicates_with_unrelated_group,
    "customers": make_customers,
    "customers_with_integer_ids": make_customers_with_integer_ids,
    "customers_without_ids": make_customers_without_ids,
    "customers_with_label_noise": make_customers_with_label_noise,
    "outbreaks": make_outbreaks,
    "long_outbreaks": make_long_outbreaks,
    "outbreaks_with_week_numbers": make_outbreaks_with_week_numbers,
    "fraud_rings": make_fraud_rings,
    "rising_base_rate": make_rising_base_rate,
    "smote_oversampled": make_smote_oversampled_rows,
    # Independent rows, which must not be grouped.
    "independent": make_independent_rows,
    "merchants": make_merchants,
    "reference_numbers": make_reference_numbers,
    "dates_of_birth": make_dates_of_birth,
    "stationary_dates": make_stationary_dated_rows,
}
