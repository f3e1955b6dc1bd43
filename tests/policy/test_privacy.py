"""A saved policy discloses no individual training row."""

import numpy as np
import pandas as pd
import pytest

from costkit.features.columns import ColumnView
from costkit.io.loading import load_table
from costkit.models.linear import LinearScorer

from samples import evaluate_table, make_mixed_type_table, make_payments


def test_saved_policy_has_no_rare_level_or_word_in_plain_text(tmp_path):
    frame = make_mixed_type_table(900)
    frame["email"] = [f"person{index // 3}@example.org" for index in range(900)]
    frame.loc[:2, "channel"] = "rare.channel"
    frame.loc[:2, "note"] += " zeitgeist"
    policy = evaluate_table(frame).policy
    policy.save(tmp_path / "policy.json")

    saved_text = (tmp_path / "policy.json").read_text()
    assert {"email", "note", "channel"} <= policy.types.keys()
    for private_text in ("person", "rare.channel", "zeitgeist"):
        assert private_text not in saved_text


def test_saved_policy_has_no_extreme_value_in_plain_text(tmp_path):
    frame, _ = make_payments(900)
    frame.loc[0, "amount"] = 987_654.32
    evaluate_table(frame).policy.save(tmp_path / "policy.json")
    assert "987654" not in (tmp_path / "policy.json").read_text()


@pytest.mark.parametrize("positive_count", [6, 200])
def test_kernel_landmarks_differ_from_every_training_row(positive_count):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 6))).add_prefix("x")
    frame["label"] = np.where(frame["x0"].rank() <= positive_count, "fraud", "ok")
    policy = evaluate_table(frame, models="blend").policy

    members = policy.models["blend/none"].scorers[0]
    (kernel,) = (
        member for member in members if isinstance(member, LinearScorer) and len(member.landmarks)
    )
    X = policy.encoder.transform(ColumnView(load_table(frame, target="label").frame))
    # The design matrix has the intercept first, and then the space of the landmarks.
    training_points = kernel.build_design_matrix(X)[:, 1 : 1 + kernel.landmarks.shape[1]]
    distances = np.linalg.norm(training_points[:, None] - kernel.landmarks, axis=2)
    assert distances.min() > 0.1
