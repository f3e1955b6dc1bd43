"""End-to-end use cases of `evaluate` and `predict`, from fraud detection to a clinical study."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from samples import make_payments, make_three_class_problem


def run_evaluate(costkit_command, frame, options, exit_code):
    """Save `frame` and evaluate it into out/, by default without treatments."""
    frame.to_csv("data.csv", index=False)
    if "--score" not in options and "--treatments" not in options:
        options += " --treatments none"
    arguments = f"evaluate data.csv --target label --out out --json {options}"
    return costkit_command(arguments, exit_code)


@pytest.fixture
def evaluate(costkit_command):
    """A function that runs `costkit evaluate` on a frame and returns the results."""

    def evaluate_frame(frame, options, exit_code=0):
        return json.loads(run_evaluate(costkit_command, frame, options, exit_code).stdout)

    return evaluate_frame


@pytest.fixture
def predict(costkit_command):
    """A function that runs `costkit predict` with the last policy and returns its table."""

    def predict_frame(frame, options=""):
        frame.to_csv("new.csv", index=False)
        costkit_command(f"predict out/policy.json new.csv --out predictions.csv {options}")
        return pd.read_csv("predictions.csv")

    return predict_frame


def get_recommendation(results):
    """Return the recommendation of the first scenario."""
    return results["scenarios"][0]["recommended"]


def is_flagged(predictions):
    return predictions["decision"] == "fraud"


def test_per_row_costs_flag_rows_whose_expected_loss_exceeds_review_cost(evaluate, predict):
    frame, _ = make_payments()

    results = evaluate(frame, "--cost-fp 5 --cost-tp 5 --cost-fn 0.75*amount+2")

    recommendation = get_recommendation(results)
    min_profitable_ratio, max_profitable_ratio = results["pays_between"]
    assert "amount" in results["data"]["features"]
    assert recommendation["savings"] > 0.3
    assert min_profitable_ratio < recommendation["ratio"] < max_profitable_ratio

    predictions = predict(frame)
    expected_loss = predictions["probability"] * (0.75 * frame["amount"] + 2)
    assert (is_flagged(predictions) == (expected_loss > 5)).all()


def test_cost_column_that_leaks_the_label_is_rejected(costkit_command):
    frame, _ = make_payments()
    frame["loss"] = frame["amount"] * (frame["label"] == "fraud")

    result = run_evaluate(costkit_command, frame, "--cost-fp 5 --cost-fn loss", exit_code=2)

    assert "'loss' gives the label away" in result.stderr


def test_capacity_flags_rows_with_highest_expected_saving(evaluate, predict):
    frame, _ = make_payments()

    results = evaluate(frame, "--cost-fp 1 --cost-fn amount --capacity 100")

    recommendation = get_recommendation(results)
    assert 0.04 < recommendation["flag_rate"] <= 0.05
    assert recommendation["baseline"] == "flag-dearest"
    assert recommendation["limits"]["one_more_review"] > 1
    assert is_flagged(predict(frame)).mean() == pytest.approx(0.05, abs=0.015)

    predictions = predict(frame, "--capacity 20")
    expected_saving = predictions["probability"] * (frame["amount"] + 1) - 1
    assert set(expected_saving.nlargest(20).index) == set(np.flatnonzero(is_flagged(predictions)))

    unconstrained_predictions = predict(frame, "--capacity 100%")
    assert (is_flagged(unconstrained_predictions) == (expected_saving > 0)).all()


def test_temporal_split_reports_lower_savings_when_signal_reverses(evaluate):
    frame = make_payments(3000)[0].drop(columns=["b", "channel"])
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index // 10, "D")
    frame["customer"] = np.random.default_rng(0).integers(300, size=3000)

    stationary_results = evaluate(frame, "--time day --group customer")
    stationary_savings = get_recommendation(stationary_results)["savings"]
    assert list(stationary_results["data"]["features"]) == ["a", "amount"]
    assert stationary_savings > 0.2

    frame.loc[1500:, "a"] *= -1
    reversed_savings = get_recommendation(evaluate(frame, "--time day"))["savings"]
    assert reversed_savings < stationary_savings - 0.1


def test_cost_matrix_with_review_action_uses_all_three_actions(evaluate, predict, costkit_command):
    Path("costs.toml").write_text(
        '[truth.fraud]\napprove = "amount"\nreview = 3\nblock = 0\n'
        "[truth.ok]\napprove = 0\nreview = 3\nblock = 10\n"
    )
    frame, _ = make_payments()

    assert get_recommendation(evaluate(frame, "--costs costs.toml"))["savings"] > 0.2
    assert set(predict(frame)["decision"]) == {"approve", "review", "block"}

    result = run_evaluate(costkit_command, frame, "--costs costs.toml --capacity 5%", exit_code=2)
    assert "two actions" in result.stderr


def test_binary_cost_matrix_equals_ratio_in_any_key_order(evaluate):
    Path("costs.toml").write_text("[truth]\nfraud = {stop = 0, go = 10}\nok = {go = 0, stop = 1}")
    frame, _ = make_payments(800)

    from_matrix = get_recommendation(evaluate(frame, "--costs costs.toml"))
    from_ratio = get_recommendation(evaluate(frame, "--ratios 10"))

    assert from_matrix == from_ratio


def test_three_classes_get_the_action_with_lowest_expected_cost(evaluate, predict):
    frame, costs_by_label = make_three_class_problem()
    toml_lines = []
    for label, costs_by_action in costs_by_label.items():
        for action, cost in costs_by_action.items():
            toml_lines.append(f"truth.{label}.{action} = {cost}")
    Path("costs.toml").write_text("\n".join(toml_lines))

    results = evaluate(frame, "--costs costs.toml --treatments none,smote,bagging")

    recommendation = get_recommendation(results)
    assert recommendation["baseline"] == "always-watch"
    assert recommendation["savings"] > 0.5
    assert "truth is “ill”, deciding “home” costs 50" in Path("out/report.md").read_text()

    predictions = predict(frame)
    probabilities = predictions[[f"probability_{label}" for label in costs_by_label]]
    expected_costs = probabilities @ pd.DataFrame(costs_by_label).T.to_numpy()
    expected_actions = np.take(["home", "watch", "treat"], expected_costs.idxmin(axis=1))
    assert (expected_actions == predictions["decision"]).all()


def test_enriched_sample_with_sixty_positives_is_calibrated_to_population(evaluate, predict):
    population, _ = make_payments(20_000, intercept=-5)
    is_positive = population["label"] == "fraud"
    prevalence = is_positive.mean()
    sample = pd.concat([population[is_positive][:60], population[~is_positive][:240]])

    results = evaluate(sample, f"--prevalence {prevalence} --ratios 10 --min-recall 0.8")

    constraint_results = get_recommendation(results)["limits"]
    assert constraint_results["attainable"]
    assert constraint_results["recall_interval"][1] > 0.8

    calibration = results["model"]["after_calibration"]
    assert calibration["slope"]["interval"][0] < 1 < calibration["slope"]["interval"][1]
    assert calibration["intercept"]["interval"][0] < 0 < calibration["intercept"]["interval"][1]

    decision_curve = results["model"]["decision_curve"]
    assert decision_curve["model"][10] > max(decision_curve["all"][10], 0)

    predictions = predict(population)
    recall = is_flagged(predictions)[is_positive].mean()
    assert predictions["probability"].mean() == pytest.approx(prevalence, rel=0.3)
    assert 0.8 < recall < 0.97


def test_class_weights_equal_prevalence_and_zero_weight_equals_dropped_row(evaluate):
    frame, _ = make_payments(900)
    weights = np.where(frame["label"] == "ok", 4.0, 1)
    weights[:100] = 0
    prevalence = weights[frame["label"] == "fraud"].sum() / weights.sum()

    with_weights = get_recommendation(evaluate(frame.assign(w=weights), "--weight w"))
    with_prevalence = get_recommendation(evaluate(frame[100:], f"--prevalence {prevalence}"))

    assert with_weights["interval"] == pytest.approx(with_prevalence["interval"])


def test_unattainable_minimum_precision_exits_1_and_writes_outputs(evaluate, costkit_command):
    frame, _ = make_payments()

    evaluate(frame.drop(columns="a"), "--ratios 10 --min-precision 0.95", exit_code=1)

    saved_results = json.loads(Path("out/results.json").read_text())
    assert not get_recommendation(saved_results)["limits"]["attainable"]
    assert "The nearest that can be met" in Path("out/report.md").read_text()

    make_payments(20)[0].to_csv("new.csv", index=False)
    assert "does not meet the minimum recall" in costkit_command("predict out new.csv").stderr


def test_score_columns_are_compared_diagnosed_and_calibrated(evaluate, predict):
    frame, true_risk = make_payments(6000)
    frame = frame.assign(weak=frame["b"], true=true_risk, inflated=expit(logit(true_risk) + 2))

    results = evaluate(frame, "--score weak --score true --score inflated")

    strategy = get_recommendation(results)["strategy"]
    assert strategy.startswith(("score:true/", "score:inflated/"))

    score_checks = [check for check in results["checks"] if check["name"] == "scores"]
    messages = " ".join(check["message"] for check in score_checks)
    assert "“weak” falls as the risk rises. Reversed, it is not a probability" in messages
    assert "“true” behaves like" in messages
    assert "“inflated” lies between" in messages

    assert np.abs(predict(frame)["probability"] - true_risk).mean() < 0.01


@pytest.mark.parametrize(
    "convert_to_score",
    [lambda risk: 1000 * risk, lambda risk: 600 - 40 * logit(risk)],
    ids=["increasing", "decreasing"],
)
def test_score_on_any_scale_is_calibrated(evaluate, predict, convert_to_score):
    frame, true_risk = make_payments(6000)
    frame["points"] = convert_to_score(true_risk)

    threshold = get_recommendation(evaluate(frame, "--score points"))["score_threshold"]
    predictions = predict(frame[["points"]])

    assert np.abs(predictions["probability"] - true_risk).mean() < 0.012
    direction = 1 if threshold["rising"] else -1
    is_past_threshold = direction * (frame["points"] - threshold["value"]) >= 0
    assert (is_past_threshold == is_flagged(predictions)).mean() > 0.9995


def test_predict_with_prevalence_shifts_log_odds_by_a_constant(evaluate, predict):
    frame, true_risk = make_payments()
    frame["p"] = true_risk
    training_prevalence = evaluate(frame, "--score p")["data"]["prevalence"]

    original = predict(frame)
    shifted = predict(frame, "--prevalence 0.3")

    shift = logit(shifted["probability"]) - logit(original["probability"])
    assert shift.to_numpy() == pytest.approx(logit(0.3) - logit(training_prevalence), abs=1e-3)
    assert ((shifted["probability"] > 1 / 11) == is_flagged(shifted)).all()


def test_gains_give_same_decisions_and_savings_as_equivalent_losses(evaluate):
    frame, _ = make_payments()

    with_gains = get_recommendation(evaluate(frame, "--cost-fp 1 --cost-fn 0 --cost-tp -10"))
    with_losses = get_recommendation(evaluate(frame, "--ratios 10"))

    assert with_gains["cost_per_row"] < 0
    assert with_gains["counts"] == with_losses["counts"]
    assert with_gains["savings_interval"] == pytest.approx(with_losses["savings_interval"])


def test_non_binding_capacity_does_not_change_minimum_recall_decisions(evaluate, predict):
    frame, _ = make_payments()

    evaluate(frame, "--ratios 2 --min-recall 0.9 --capacity 70%")

    assert "which is the cost of the minimum recall" in Path("out/report.md").read_text()
    assert predict(frame, "--capacity 70%")["decision"].equals(predict(frame)["decision"])


def test_tied_scores_fill_capacity_independently_of_row_order(evaluate):
    frame, _ = make_payments()
    frame["grade"] = (frame["a"] > 0.5).astype(int)
    frame = frame.sort_values("label")

    recommendation = get_recommendation(evaluate(frame, "--score grade --capacity 10%"))

    top_grade_prevalence = (frame.loc[frame["grade"] == 1, "label"] == "fraud").mean()
    assert recommendation["flag_rate"] == 0.1
    assert recommendation["precision"] == pytest.approx(top_grade_prevalence, abs=0.1)


def test_reported_score_threshold_reproduces_policy_decisions(evaluate, predict):
    frame, true_risk = make_payments(6000)
    frame["p"] = np.round(true_risk * 30) / 30

    recommendation = get_recommendation(evaluate(frame, "--score p --ratios 18"))

    threshold = recommendation["score_threshold"]["value"]
    assert ((frame["p"] >= threshold) == is_flagged(predict(frame))).all()


def test_merged_labels_get_a_decision_name_that_lists_them(evaluate, predict):
    frame, _ = make_payments()
    frame["label"] = np.where(frame["label"] == "ok", frame.index % 3, 3 + frame.index % 2)

    evaluate(frame, "--score a --positive 3 --positive 4 --negative 0 --negative 1 --negative 2")

    assert set(predict(frame)["decision"]) == {"3 or 4", "0, 1 or 2"}


def test_serial_dates_and_long_identifiers_do_not_change_results(evaluate):
    frame, _ = make_payments(600)
    rng = np.random.default_rng(0)
    days = rng.integers(700, size=600)
    customers = rng.integers(100, size=600)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    serial_dates = 45292 + days  # 45292 is 2024-01-01 in a spreadsheet.
    long_identifiers = customers - 9 * 10**18
    options = "--group who --models logistic"

    expected = evaluate(frame.assign(day=dates, who=customers), options)
    actual = evaluate(frame.assign(day=serial_dates, who=long_identifiers), options)

    assert get_recommendation(actual) == get_recommendation(expected)
