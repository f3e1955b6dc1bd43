"""Treatments are screened on small models of a subsample; the best one runs at full size."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import costkit
from costkit.dataset.splitters import StratifiedSplitter
from costkit.evaluation.training import screening
from costkit.evaluation.training.grid import build_grid, draw_screening_sample
from costkit.models.forest import Forest
from costkit.models.training_set import TrainingSet
from costkit.models.treatments import DEFAULT_TREATMENTS

from samples import (
    build_test_comparison,
    build_test_targets,
    evaluate_table,
    get_check,
    make_payments,
    make_rare_events,
)


@pytest.mark.parametrize(
    ("class_counts", "expected"),
    [([900, 100], [900, 100]), ([36_000, 4000], [2700, 300]), ([59_700, 300], [19_900, 100])],
)
def test_screening_sample_keeps_the_imbalance_and_enough_positives(class_counts, expected):
    y = np.repeat([0, 1], class_counts)
    splitter = StratifiedSplitter.for_independent_rows(len(y))
    training_set = TrainingSet(y[:, None], y, y, y, y, splitter, np.zeros(1, int))
    assert np.bincount(draw_screening_sample(training_set, 0).y).tolist() == expected


@pytest.mark.parametrize(
    ("noise_scales", "expected"),
    [
        ({"boosting/none": 2, "logistic/none": 2, "boosting/smote": 0}, "smote"),
        ({"boosting/none": 1, "logistic/none": 2, "boosting/smote": 1}, None),
        ({"boosting/none": 0, "logistic/none": 3, "logistic/smote": 1}, None),
    ],
)
def test_best_treatment_must_clearly_beat_every_untreated_model(noise_scales, expected):
    risks, y = make_rare_events()
    rng = np.random.default_rng(1)
    scores = {"blend/none": logit(risks)}
    for name, scale in noise_scales.items():
        scores[name] = logit(risks) + rng.normal(0, scale, len(y))
    comparison = build_test_comparison(build_test_targets(y), scores, screened_models=noise_scales)
    assert screening.select_best_treatment(comparison) == expected


def test_report_lists_every_treatment_and_marks_the_screened_models(tmp_path):
    result = costkit.evaluate(make_payments(6000, intercept=-2.5)[0], "label", ratios=10)
    candidates = result.evaluation.candidates
    screened_names = set(result.evaluation.screening.candidate_names)
    assert {candidate.treatment for candidate in candidates} == set(DEFAULT_TREATMENTS)
    assert {candidate.name for candidate in candidates} - screened_names == {"blend/none"}
    assert "at most 3,000 rows" in get_check(result, "treatment").message

    result.write(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "boosting/smote (screening)" in page
    assert "blend/none (screening)" not in page


def test_best_treatment_is_fitted_at_full_size(monkeypatch):
    monkeypatch.setattr(screening, "select_best_treatment", lambda comparison: "weights")
    evaluation = costkit.evaluate(make_payments()[0], "label", treatments="none,weights").evaluation
    strategies = {entry.strategy for entry in evaluation.scenarios[0].strategies}
    assert evaluation.screening.best_treatment == "weights"
    assert "blend/weights/expected-cost" in strategies


def test_grid_of_named_models_has_no_screening():
    grid = build_grid(["boosting"], ["none", "smote"])
    model_names = [str(model_id) for entry in grid for model_id in entry.model_ids]
    assert model_names == ["boosting/none", "boosting/smote"]
    assert not any(entry.is_screening for entry in grid)


def count_forest_trees(frame):
    (members,) = evaluate_table(frame, models="blend").policy.models["blend/none"].scorers
    return sum(len(member.roots) for member in members if isinstance(member, Forest))


def test_blend_has_a_large_forest_only_if_it_lowers_the_log_loss():
    rng = np.random.default_rng(0)
    cluster_indices = rng.integers(600, size=4000)
    X = rng.normal(size=(600, 6))[cluster_indices] + rng.normal(0, 0.1, (4000, 6))
    labels = np.where(cluster_indices < 40, "fraud", "ok")
    clustered_frame = pd.DataFrame(X).add_prefix("x").assign(label=labels)
    assert count_forest_trees(make_payments()[0]) == 0
    assert count_forest_trees(clustered_frame) > 20
