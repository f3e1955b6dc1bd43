"""The choice of strategy, on out-of-fold scores of known quality."""

import numpy as np
import pytest
from scipy.special import logit

from costkit.decision.constraint_settings import ConstraintSettings
from costkit.evaluation.ratio_sweep import evaluate_ratio

from samples import build_test_comparison, build_test_targets, make_rare_events

RISKS, Y = make_rare_events(20_000)


def make_log_odds(noise_scale=0, seed=1):
    return logit(RISKS) + np.random.default_rng(seed).normal(0, noise_scale, len(RISKS))


def select_strategy(scores, ratio=20, constraints=None):
    comparison = build_test_comparison(build_test_targets(Y), scores, constraints)
    return evaluate_ratio(comparison, ratio, is_requested=True)


def get_status(result, strategy):
    return next(entry.status for entry in result.ranking if entry.strategy == strategy)


def test_best_of_many_equal_models_does_not_replace_the_default():
    scores = {"blend/none": make_log_odds(1)}
    scores |= {f"boosting/t{index}": make_log_odds(1, seed=index + 2) for index in range(12)}
    result = select_strategy(scores)
    assert result.ranking[0].strategy != "blend/none/expected-cost"
    assert result.choice.strategy == "blend/none/expected-cost"
    assert result.recommendation.verdict == "tie"


def test_clearly_cheaper_model_replaces_the_default():
    result = select_strategy({"blend/none": make_log_odds(4), "boosting/smote": make_log_odds()})
    assert result.choice.model == "boosting/smote"
    assert get_status(result, "blend/none/expected-cost") == "dearer"


def test_default_without_a_blend_has_the_lowest_log_loss():
    scores = {"boosting/none": make_log_odds(0.5), "logistic/none": make_log_odds()}
    assert select_strategy(scores).choice.strategy == "logistic/none/expected-cost"


def test_shifted_log_odds_are_calibrated_to_the_same_decisions():
    actions = select_strategy({"blend/none": make_log_odds()}).selection.actions
    shifted_actions = select_strategy({"blend/none": make_log_odds() + 4}).selection.actions
    assert (actions == shifted_actions).mean() > 0.999
    assert (actions == (RISKS > 1 / 21)).mean() > 0.98


@pytest.mark.parametrize(("ratio", "expected"), [(10, "flag-none"), (100, "flag-all")])
def test_uninformative_scores_select_the_cheaper_constant(ratio, expected):
    scores = {"blend/none": np.random.default_rng(5).normal(size=len(Y))}
    recommendation = select_strategy(scores, ratio).recommendation
    assert recommendation.strategy == expected
    assert not recommendation.uses_model
    assert recommendation.savings.value == 0


def test_model_stays_selected_despite_a_few_expensive_false_negatives():
    log_odds = make_log_odds()
    log_odds[np.flatnonzero(Y)[:3]] = -9
    recommendation = select_strategy({"blend/none": log_odds}, ratio=1000).recommendation
    assert recommendation.uses_model
    assert recommendation.savings.value < 0 < recommendation.savings.high


def test_model_with_negligible_expected_savings_is_not_selected():
    result = select_strategy({"blend/none": make_log_odds().clip(min=-6)}, ratio=10_000)
    assert result.recommendation.strategy == "flag-all"


def test_minimum_recall_excludes_flag_none_and_holds_out_of_fold():
    result = select_strategy({"blend/none": make_log_odds()}, 1, ConstraintSettings(min_recall=0.8))
    assert get_status(result, "flag-none") == "breaks a limit"
    assert 0.8 < result.recommendation.recall < 0.86
    assert result.recommendation.savings.value < 0


def test_minimum_precision_excludes_flag_all_and_holds_out_of_fold():
    result = select_strategy(
        {"blend/none": make_log_odds()}, 1000, ConstraintSettings(min_precision=0.2)
    )
    assert get_status(result, "flag-all") == "breaks a limit"
    assert 0.2 < result.recommendation.precision < 0.24
