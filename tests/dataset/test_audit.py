"""Identifiers, copied rows and leaks must not produce savings that new data would not have."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from costkit import InputError

from samples import build_test_dataset, evaluate_table, get_check, make_noise_table, make_payments


def assert_no_savings(result):
    savings = [scenario.recommended.savings.value for scenario in result.evaluation.scenarios]
    assert savings == [0, 0, 0]


def oversample_positives(frame, repeat_count=5):
    repeats = np.where(frame["label"] == "fraud", repeat_count, 1)
    return frame.loc[frame.index.repeat(repeats)]


def add_unique_key(frame):
    return frame.assign(key=np.sin(np.arange(len(frame))))


def make_boolean_table(row_count, effect):
    """Return ten boolean columns. Where the first three are true, the log-odds rise by `effect`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((row_count, 10)) < 0.5).add_prefix("q")
    probabilities = expit(-3 + effect * (frame["q0"] & frame["q1"] & frame["q2"]))
    return frame.assign(label=np.where(rng.random(row_count) < probabilities, "fraud", "ok"))


def test_audit_drops_counters_identifiers_constants_and_recodings_with_reasons():
    frame, _ = make_payments()
    rng = np.random.default_rng(0)
    frame = frame.assign(
        row=np.arange(2000),
        ticket=rng.permutation(9000)[:2000],
        key=[f"K{value:x}" for value in rng.integers(2**40, size=2000)],
        country="DE",
        outcome=frame["label"].map({"ok": "paid", "fraud": "charged back"}),
    )
    expected_reasons = {
        "row": "running",
        "ticket": "identifier",
        "key": "identifier",
        "country": "same",
        "outcome": "recoding",
    }

    data = evaluate_table(frame).to_dict()["data"]
    assert list(data["features"]) == ["a", "b", "channel", "amount"]
    for name, expected_reason in expected_reasons.items():
        assert expected_reason in data["dropped"][name]

    assert "row" in evaluate_table(frame, keep="row").to_dict()["data"]["features"]


def test_audit_drops_uniform_integers_unless_they_predict_the_label():
    frame, _ = make_payments()
    frame["account"] = np.random.default_rng(1).integers(10**8, size=2000)
    frame["cents"] = frame["a"].rank(method="first") * 50_021 + frame.index % 97
    assert list(build_test_dataset(frame).features.dropped) == ["account"]


@pytest.mark.parametrize("default_value", [None, "UNKNOWN"])
def test_audit_keeps_identifier_whose_default_value_predicts_the_label(default_value):
    frame = make_noise_table(3000)
    default_rates = np.where(frame["label"] == "fraud", 0.5, 0.01)
    has_default = np.random.default_rng(1).random(3000) < default_rates
    identifiers = [f"R{index:x}z" for index in range(3000)]
    frame["ref"] = np.where(has_default, default_value, identifiers)
    assert evaluate_table(frame, models="logistic").at().savings.value > 0.3


def test_evaluate_raises_with_the_reason_when_audit_drops_every_column():
    frame = make_noise_table().assign(n=range(1500))[["n", "label"]]
    with pytest.raises(InputError, match=r"No column is left.*running number"):
        evaluate_table(frame)


@pytest.mark.parametrize(
    "frame", [make_noise_table(prevalence=0.03), make_boolean_table(3000, effect=0)]
)
def test_evaluate_reports_no_savings_on_oversampled_noise(frame):
    oversampled = oversample_positives(frame)
    result = evaluate_table(oversampled.assign(n=range(len(oversampled))))
    assert_no_savings(result)
    assert "oversampled" in get_check(result, "copies").message


def test_find_copies_ignores_rows_that_repeat_by_chance():
    result = evaluate_table(make_boolean_table(5000, effect=3))
    assert result.to_dict()["data"]["copied_rows"] == 0
    assert result.at().savings.value > 0.45


@pytest.mark.parametrize("step", [1, 0.25, pd.Timedelta(hours=1)])
def test_evaluate_reports_no_savings_on_noise_sorted_by_label_with_a_row_counter(step):
    start = pd.Timestamp("2020-01-01") if isinstance(step, pd.Timedelta) else 7
    counter = [start + index * step for index in range(1500)]
    frame = make_noise_table().sort_values("label").assign(n=counter)
    assert_no_savings(evaluate_table(frame))


def test_evaluate_reports_no_savings_on_repeated_customers_with_group():
    customers = make_noise_table(400).rename_axis("customer")
    frame = customers.loc[np.arange(400).repeat(8)].reset_index()
    frame[["x0", "x1"]] += np.random.default_rng(1).normal(0, 0.01, (3200, 2))
    assert_no_savings(evaluate_table(frame, group="customer"))


def test_evaluate_finds_no_signal_in_noise_with_smote():
    result = evaluate_table(make_noise_table(), treatments="smote")
    assert_no_savings(result)
    candidates = result.to_dict()["setups"]
    assert all(abs(candidate["roc_auc"] - 0.5) < 0.08 for candidate in candidates)
    assert get_check(result, "ranking").status == "fail"


@pytest.mark.parametrize("leak_type", ["value", "missingness", "flag"])
def test_leakage_warning_comes_first_in_summary_and_report(leak_type, tmp_path):
    frame, _ = make_payments()
    jitter = np.random.default_rng(1).normal(size=2000)
    is_fraud = frame["label"] == "fraud"
    leaking_columns = {
        "value": jitter + 6 * is_fraud,
        "missingness": np.where(is_fraud | (jitter > 2), jitter, np.nan),
        "flag": is_fraud & (jitter > 0),
    }
    frame["later"] = leaking_columns[leak_type]

    result = evaluate_table(frame)
    assert result.summary().startswith("WARN: “later” may leak")

    report_path = result.write(tmp_path) / "report.md"
    first_paragraph = report_path.read_text().split("\n\n")[1]
    assert "--drop later" in first_paragraph


def test_evaluate_uses_high_cardinality_text_heavy_tailed_and_date_columns():
    rng = np.random.default_rng(0)
    row_count = 6000
    shop = rng.integers(1500, size=row_count)
    is_urgent = rng.random(row_count) < 0.2
    log_size = rng.normal(size=row_count)
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=row_count), "D")
    log_odds = -5 + 3 * (shop % 7 == 0) + 2 * is_urgent + log_size + 2 * (dates.day_of_week == 6)

    words = np.char.add("w", rng.integers(300, size=(row_count, 5)).astype(str))
    notes = []
    for row_words, row_is_urgent in zip(words, is_urgent, strict=True):
        suffix = " URGENT!" if row_is_urgent else ""
        notes.append(" ".join(row_words) + suffix)

    frame = pd.DataFrame(
        {
            "shop": np.char.add("s", shop.astype(str)),
            "note": notes,
            "size": np.where(log_size > 2.5, np.inf, np.exp(20 * log_size)),
            "day": dates,
            "label": np.where(rng.random(row_count) < expit(log_odds), "fraud", "ok"),
        }
    )

    results = evaluate_table(frame).to_dict()
    expected_kinds = {"shop": "category", "note": "text", "size": "number", "day": "date"}
    assert results["data"]["features"] == expected_kinds
    assert min(results["drivers"].values()) > 0.07


@pytest.mark.parametrize(
    "frame",
    [
        oversample_positives(make_noise_table(2000, prevalence=0.01), repeat_count=100),
        oversample_positives(make_noise_table(1000, prevalence=0.05), repeat_count=30),
        add_unique_key(oversample_positives(make_noise_table(prevalence=0.03))),
    ],
    ids=["few distinct positives", "positives are the majority", "unique key added afterwards"],
)
def test_find_copies_detects_oversampling_in_edge_cases(frame):
    result = evaluate_table(frame)
    assert result.to_dict()["data"]["oversampled"]
    assert_no_savings(result)


@pytest.mark.parametrize("sort_columns", [["label", "a"], ["cents"]])
def test_audit_keeps_a_measurement_that_the_file_is_sorted_by(sort_columns):
    frame, _ = make_payments()
    frame["cents"] = (frame["a"] * 1e6).round() + frame.index % 97
    result = evaluate_table(frame.sort_values(sort_columns), models="logistic")
    assert result.to_dict()["data"]["dropped"] == {}


@pytest.mark.parametrize(("positive_loss_rate", "negative_loss_rate"), [(0.4, 0), (1, 0.02)])
def test_evaluate_rejects_a_cost_column_that_leaks_the_label(
    positive_loss_rate, negative_loss_rate
):
    frame, _ = make_payments()
    loss_rates = np.where(frame["label"] == "fraud", positive_loss_rate, negative_loss_rate)
    has_loss = np.random.default_rng(9).random(2000) < loss_rates
    frame["loss"] = frame["amount"] * has_loss

    with pytest.raises(InputError, match="gives the label away"):
        evaluate_table(frame, cost_fp=1, cost_fn="loss")
    assert "loss" in evaluate_table(frame).to_dict()["data"]["suspects"]
