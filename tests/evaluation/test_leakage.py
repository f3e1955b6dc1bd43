"""No row is scored by anything that learnt from it: model, encoder, rule or selection."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from costkit.dataset.splitters import StratifiedSplitter
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.evaluation.decisions import Decisions
from costkit.evaluation.selection import StrategySelector
from costkit.evaluation.splitting.folds import build_outer_splitter, draw_outer_splits
from costkit.evaluation.training.built_in_models import BuiltInModels
from costkit.evaluation.training.grid import build_grid
from costkit.evaluation.training.score_columns import ScoreColumns
from costkit.evaluation.training.trainer import Trainer
from costkit.features.columns import ColumnView
from costkit.features.cross_fitting import CrossFittingLabels
from costkit.features.derived import HashedCategory
from costkit.features.table import ColumnEncoder, TableEncoder
from costkit.models.boosting import fit_small_boosting
from costkit.models.cross_validation import CrossValidator
from costkit.models.model import MODELS
from costkit.models.treatments import TREATMENTS

from samples import (
    build_test_comparison,
    build_test_dataset,
    build_test_targets,
    evaluate_table,
    make_mixed_type_table,
    make_noise_table,
    make_rare_events,
)
from signals import make_signal_table, make_unit_price_signal

FRAME = make_mixed_type_table()
SCORE_COLUMNS = ["risk", "points"]


def score_test_rows(frame, split, treatments="none", **options):
    """Return each model's log-odds for the test rows of one split."""
    dataset = build_test_dataset(frame, **options)
    validator = CrossValidator([split])
    if "score" in options:
        source = ScoreColumns(dataset, validator)
    else:
        grid = build_grid(["all"], [treatments])
        source = BuiltInModels(dataset, Trainer(dataset, fit_small_boosting), grid, validator)
    return {model.id: model.log_odds for model in source.cross_predict_grid(source.grid).models}


def draw_splits(frame, **options):
    dataset = build_test_dataset(frame, **options)
    return draw_outer_splits(build_outer_splitter(dataset), dataset.targets, seed=0)


def flip_labels(frame, row_indices):
    flipped_labels = frame["label"].map({"ok": "fraud", "fraud": "ok"})
    return frame.assign(label=frame["label"].mask(frame.index.isin(row_indices), flipped_labels))


def assert_equal_scores(actual, expected, selector=slice(None)):
    assert actual.keys() == expected.keys()
    for model_id, log_odds in actual.items():
        expected_log_odds = expected[model_id][..., selector]
        np.testing.assert_array_equal(log_odds[..., selector], expected_log_odds, str(model_id))


def test_sample_frame_exercises_every_encoder():
    encoder_types = set()
    for dataset in (build_test_dataset(FRAME), build_test_dataset(FRAME, score=SCORE_COLUMNS)):
        table_encoder = Trainer(dataset, fit_small_boosting).all_rows.encoder
        encoder_types |= {type(encoder) for _, encoder in table_encoder.columns}
    assert encoder_types == set(ColumnEncoder.__args__)


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_scores_are_independent_of_test_labels_under_each_treatment(treatment):
    split = draw_splits(FRAME)[0]
    expected = score_test_rows(FRAME, split, treatment)
    actual = score_test_rows(flip_labels(FRAME, split.test), split, treatment)
    assert {model_id.name for model_id in expected} == set(MODELS)
    assert_equal_scores(actual, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"score": SCORE_COLUMNS},
        {"weight": "amount"},
        {"prevalence": 0.01},
        {"group": "shop"},
        {"time": "day"},
        {"time": "day", "group": "shop"},
        {"cost_fp": 2, "cost_fn": "amount", "treatments": "cost-oversample"},
    ],
    ids=" ".join,
)
def test_scores_are_independent_of_labels_outside_the_training_rows(options):
    for split in draw_splits(FRAME, **options)[:5]:
        unseen_indices = FRAME.index.difference(split.train)
        expected = score_test_rows(FRAME, split, **options)
        actual = score_test_rows(flip_labels(FRAME, unseen_indices), split, **options)
        for model_id, log_odds in expected.items():
            np.testing.assert_allclose(actual[model_id], log_odds, atol=1e-9)


def test_scores_depend_on_training_labels():
    split = draw_splits(FRAME)[0]
    original = score_test_rows(FRAME, split)
    changed = score_test_rows(flip_labels(FRAME, split.train[:5]), split)
    for model_id, log_odds in original.items():
        assert (log_odds != changed[model_id]).any(axis=-1).all()


@pytest.mark.parametrize(
    "options", [{"treatments": "smote"}, {"score": SCORE_COLUMNS}], ids=" ".join
)
def test_scores_are_independent_of_other_test_rows(options):
    split = draw_splits(FRAME)[0]
    other_indices = split.test[10:]
    frame = FRAME.copy()
    frame.loc[other_indices, ["a", "amount", "points"]] *= 50
    frame.loc[other_indices, ["channel", "shop", "note"]] = ["post", "s7", "urgent w1 w2 w3"]
    frame.loc[other_indices, "day"] += pd.Timedelta(days=900)
    expected = score_test_rows(FRAME, split, **options)
    actual = score_test_rows(frame, split, **options)
    assert_equal_scores(actual, expected, slice(10))


def test_target_encodings_are_independent_of_the_labels_of_a_rows_group():
    dataset = build_test_dataset(FRAME)
    columns = ColumnView(dataset.frame)
    groups = np.arange(len(FRAME)) // 5
    is_in_group = groups == 3

    def encode(is_positive):
        labels = CrossFittingLabels(is_positive, StratifiedSplitter([groups]))
        kinds = {"shop": "category", "note": "text"}
        encoder, X = TableEncoder.fit_transform(columns, kinds, labels)
        _, X_derived = encoder.fit_derived_columns(
            [HashedCategory(("shop", "channel"))], [], columns, labels
        )
        return np.hstack([X, X_derived])

    is_positive = dataset.targets.is_positive
    is_unchanged = encode(is_positive) == encode(is_positive ^ is_in_group)
    assert is_unchanged[is_in_group].all()
    # Only the two frequency columns are independent of all labels.
    assert is_unchanged.all(axis=0).tolist() == [False, True, False, False, True, False]


def test_derived_columns_and_early_stopping_are_independent_of_test_labels():
    frame, _ = make_signal_table(make_unit_price_signal, 9000, seed=0)
    split = draw_splits(frame)[0]
    assert (frame["label"].iloc[split.train] == "fraud").sum() > 300
    actual = score_test_rows(flip_labels(frame, split.test), split)
    assert_equal_scores(actual, score_test_rows(frame, split))


@pytest.mark.parametrize(
    "constraints",
    [ConstraintSettings(), ConstraintSettings(min_recall=0.9), ConstraintSettings(capacity=0.05)],
)
@pytest.mark.parametrize("is_temporal", [False, True])
def test_calibration_and_rules_of_a_fold_are_independent_of_its_labels(constraints, is_temporal):
    risks, y = make_rare_events(10_000)
    noisy_log_odds = logit(risks) + np.random.default_rng(1).normal(0, 3, len(y))
    scores = {"blend/none": noisy_log_odds, "logistic/none": logit(risks)}
    folds = np.arange(len(y)) // 2000
    is_changed = folds >= 2 if is_temporal else folds == 2
    changed_y = np.where(is_changed, noisy_log_odds > -3, y)

    def predict_third_fold(labels):
        targets = build_test_targets(labels)
        comparison = build_test_comparison(targets, scores, constraints, is_temporal)
        fold = comparison.plan.folds[-3]
        probabilities = [
            candidate.probabilities.calibrated[fold] for candidate in comparison.candidates
        ]
        if constraints.capacity:  # All folds share the capacity, so decisions may change.
            return probabilities
        decisions = Decisions(comparison, 20, comparison.candidates)
        return [*probabilities, decisions.actions[:, fold]]

    for actual, expected in zip(predict_third_fold(changed_y), predict_third_fold(y), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("is_temporal", [False, True])
def test_strategy_for_a_fold_is_selected_without_that_fold(is_temporal):
    risks, y = make_rare_events(20_000)
    is_third_fold = np.arange(len(y)) // 4000 == 2
    perfect_in_third_fold = np.where(is_third_fold, 8.0 * y - 8, logit(risks))
    scores = {"blend/none": logit(risks), "boosting/none": perfect_in_third_fold}
    comparison = build_test_comparison(build_test_targets(y), scores, is_temporal=is_temporal)
    decisions = Decisions(comparison, 20, comparison.candidates)
    selection = StrategySelector(decisions).select()

    fold = comparison.plan.folds[-3]
    default_index = decisions.get_expected_cost_index(comparison.final_default)
    assert decisions.strategies[selection.strategy_index].id.model.name == "boosting"
    assert (selection.actions[fold] == decisions.actions[default_index, fold]).all()


def test_high_cardinality_column_shows_no_signal_on_noise():
    shop_numbers = np.random.default_rng(1).integers(1000, size=3000)
    frame = make_noise_table(3000).assign(shop=[f"s{number}" for number in shop_numbers])
    evaluation = evaluate_table(frame, treatments="none,oversample,smote,bagging").evaluation
    assert all(abs(model.roc_auc - 0.5) < 0.06 for model in evaluation.candidates)
    assert not any(scenario.recommended.uses_model for scenario in evaluation.scenarios)
