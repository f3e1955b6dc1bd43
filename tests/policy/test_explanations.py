"""Reasons come from additive contributions, and name the input's columns and values."""

import numpy as np
import pandas as pd
import pytest

import costkit
from costkit import InputError
from costkit.evaluation.training.encoding import encode_training_rows
from costkit.features.columns import ColumnView
from costkit.io.streaming import stream_table
from costkit.models.model import MODELS, fit_models
from costkit.policy.explanations import compute_column_contributions

from samples import build_test_dataset, evaluate_table, make_mixed_type_table, make_payments


@pytest.mark.parametrize("model_name", ["blend", "points"])
def test_learner_contributions_sum_to_log_odds_up_to_a_constant(model_name):
    dataset = build_test_dataset(make_mixed_type_table(600).drop(columns=["risk", "points"]))
    _, training_set = encode_training_rows(dataset, ColumnView(dataset.frame), np.arange(600), None)
    model = fit_models({model_name: MODELS[model_name]}, [training_set], 0)[model_name]
    (members,) = model.to_serializable().scorers

    for member in members:
        log_odds = member(training_set.X)
        residuals = log_odds - member.compute_contributions(training_set.X).sum(axis=1)
        assert np.ptp(residuals) < 0.01
        assert log_odds.std() > 0.01


def test_derived_features_are_attributed_to_input_columns():
    frame = make_mixed_type_table(700).drop(columns=["risk", "points"])
    policy = evaluate_table(frame, models="logistic").policy
    calibrated_model = policy.get_model("logistic/none")
    (batch,) = stream_table(frame, policy.types)

    column_contributions = compute_column_contributions(calibrated_model, batch.frame)

    X = calibrated_model.encoder.transform(ColumnView(batch.frame))
    log_odds = calibrated_model.model(X)[0, 0]
    assert set(column_contributions) == set(frame) - {"label"}
    assert np.ptp(log_odds - sum(column_contributions.values())) < 1e-6


def test_reasons_name_column_and_quote_value_verbatim(evaluated_directory, costkit_command):
    csv_text = "a,b,channel,amount\n3.50,0,shop,50\n0,-3.5,shop,50\n-3,0,shop,\n"
    command = f"predict {evaluated_directory}/out - --reasons 2 --capacity 2 --out d.csv"
    costkit_command(command, stdin=csv_text)

    output = pd.read_csv("d.csv")
    assert list(output)[4:] == [
        "probability",
        "decision",
        "expected_saving",
        "rank",
        "reason_1",
        "reason_2",
    ]
    assert output["reason_1"].tolist() == [
        "a = 3.50 raises the risk",
        "b = -3.5 raises the risk",
        "a = -3 lowers the risk",
    ]


def test_reasons_change_no_decision_and_are_independent_of_batch(evaluated_directory):
    policy = costkit.Policy.load(evaluated_directory / "out")
    frame, _ = make_payments(200, seed=1)
    explained = policy.predict(frame, reasons=3)
    pd.testing.assert_frame_equal(explained.iloc[:, :2], policy.predict(frame))
    pd.testing.assert_frame_equal(explained[7:8], policy.predict(frame[7:8], reasons=3))
    assert policy.predict(frame[:0], reasons=3, capacity=1).shape == (0, 7)


def test_predict_rejects_zero_reasons(evaluated_directory):
    policy = costkit.Policy.load(evaluated_directory / "out")
    with pytest.raises(InputError, match="such as 3"):
        policy.predict(make_payments(200, seed=1)[0], reasons=0)


def test_results_hold_direction_and_curve_of_main_columns(evaluated_directory):
    effects = costkit.Result.load(evaluated_directory / "out").evaluation.effects
    directions = [(name, curve.direction) for name, curve in effects.items()]
    assert directions[:2] == [("a", "up"), ("b", "down")]

    channel_curve = effects["channel"]
    log_odds_by_level = dict(zip(channel_curve.values, channel_curve.log_odds, strict=True))
    assert log_odds_by_level["web"] - log_odds_by_level["shop"] == pytest.approx(1, abs=0.5)
