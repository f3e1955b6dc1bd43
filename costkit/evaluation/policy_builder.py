"""Builds the policy: refits the selected models, and fits each ratio's rule to its constraint.

A ratio is a cost ratio: the cost of a false negative divided by that of a false positive.
A candidate's `final_fit` is not the refitted model. It is the calibration and the rules that were
fitted to all of the candidate's out-of-fold scores, and the refitted model reuses them.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace
lazy import pandas as pd

from costkit.dataset.dataset import Dataset
from costkit.dataset.labels import parse_label_values
from costkit.decision.arrays import Floats
from costkit.decision.baselines import build_constant_baselines
from costkit.decision.strategy_id import ModelId
from costkit.evaluation.calibration import Candidate
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.estimation import compute_baseline_cost
from costkit.evaluation.ratio_sweep import RatioResult
from costkit.evaluation.reference_metrics import build_profiles
from costkit.evaluation.training.score_source import RefittedModel
from costkit.features.history.spec import HistorySpec
from costkit.features.table import TableEncoder
from costkit.frames import find_frame_column
from costkit.io.cells.categories import find_boolean_tokens
from costkit.io.cells.column import ColumnType
from costkit.policy.policy import Policy
from costkit.policy.reference_metrics import ReferenceMetrics
from costkit.policy.schedule import Choice, Schedule

# A probability that this many rows share is barely overfitted, so its in-sample value is used.
_MIN_TIED_ROWS = 20

type RefittedModels = Mapping[ModelId, RefittedModel]


def refit_selected_models(results: list[RatioResult]) -> RefittedModels:
    """Fit each model that some ratio uses to all rows."""
    refitted_models = {}
    for candidate in dict.fromkeys(result.candidate for result in results):
        model = candidate.model
        # `source` is the `ScoreSource` of the model: built-in, user estimator or score column.
        refitted_models[model.id] = model.source.refit(model, candidate.final_fit.calibration)
    return refitted_models


def build_schedule(
    comparison: Comparison, results: list[RatioResult], models: RefittedModels
) -> Schedule:
    """Return the strategy for each ratio, and the cost of taking each action in every row."""
    test_targets = comparison.targets
    baselines = build_constant_baselines(test_targets.costs)
    constant_costs = [compute_baseline_cost(test_targets, baseline) for baseline in baselines]
    is_constrained = bool(comparison.plan.constraints)
    if is_constrained:
        choices = _fit_constrained_choices(comparison, results, models)
    else:
        choices = [result.choice for result in results]
    return Schedule(choices, constant_costs, is_constrained)


def build_policy(
    dataset: Dataset,
    user_frame: Any,
    *,
    encoder: TableEncoder,
    models: RefittedModels,
    schedule: Schedule,
    default_ratio: float,
    effect_sizes: Mapping[str, float],
    reference_metrics: ReferenceMetrics,
    history: HistorySpec | None,
) -> Policy:
    """Assemble the policy.

    `user_frame` is the DataFrame that the user passed, if any. `effect_sizes` has the standard
    deviation of each column's contribution to the log-odds.
    """
    table = dataset.table
    target = table.resolve_column(dataset.options.data.target)
    column_names = dict.fromkeys([*encoder.input_names, *dataset.costs.columns(dataset.frame)])
    if history is not None:
        column_names |= dict.fromkeys(history.schema.types)
        effect_sizes = _credit_history_inputs(effect_sizes, history)
    types = {
        name: _get_column_type(dataset, name)
        for name in column_names
        if name not in dataset.history_columns
    }

    time_name_and_type = None
    if dataset.timeline:
        time_column = dataset.timeline.column
        time_name_and_type = (time_column, table.types[time_column])

    # If the actions are the class labels, in any order, `predict` returns them in the target's
    # type: the integer 1, not the name "1".
    action_values = None
    actions_are_labels = set(dataset.costs.actions) == set(dataset.costs.labels)
    if actions_are_labels:
        target_column = None if user_frame is None else find_frame_column(user_frame, target)
        action_values = parse_label_values(dataset.costs.actions, target_column)

    by_name = {str(model_id): model for model_id, model in models.items()}
    user_estimators = {
        name: model.user_estimator for name, model in by_name.items() if model.user_estimator
    }
    # `limits`, `own_models` and `promise` are public field names, and keys of policy.json.
    return Policy(
        types=types,
        encoder=encoder,
        models={name: model.calibrated_model.model for name, model in by_name.items()},
        calibrations={name: model.calibrated_model.calibration for name, model in by_name.items()},
        costs=dataset.costs,
        cost_ratio=dataset.targets.costs.ratio,
        right_actions=dataset.targets.costs.right_actions,
        limits=dataset.constraints,
        schedule=schedule,
        default_ratio=default_ratio,
        action_values=action_values,
        target=target,
        time=time_name_and_type,
        label_delay=dataset.options.splitting.delay,
        history=history,
        own_models=user_estimators,
        profiles=build_profiles(dataset, column_names, effect_sizes),
        promise=reference_metrics,
    )


def _credit_history_inputs(sizes: Mapping[str, float], history: HistorySpec) -> dict[str, float]:
    """Add each history feature's effect to the columns that it reads, which are validated."""
    credited_sizes = dict(sizes)
    for name, feature in history.features.items():
        for column in feature.columns:
            credited_sizes[column] = credited_sizes.get(column, 0) + sizes.get(name, 0)
    return credited_sizes


def _fit_constrained_choices(
    comparison: Comparison, results: list[RatioResult], models: RefittedModels
) -> list[Choice]:
    @cache
    def get_probabilities(candidate: Candidate) -> Floats:
        return _simulate_new_probabilities(candidate, models[candidate.id])

    choices = []
    for result in results:
        choice = result.choice
        if result.recommendation.uses_model:
            calibration_targets = result.candidate.final_fit.targets
            constraint = comparison.build_constraint(result.candidate, choice.ratio)
            costs = calibration_targets.costs.scale_to_ratio(choice.ratio)
            probabilities = get_probabilities(result.candidate)
            rule = constraint.fit_rule(probabilities, costs, calibration_targets.weights)
            choice = replace(choice, rule=rule)
        choices.append(choice)
    return choices


def _simulate_new_probabilities(candidate: Candidate, refitted: RefittedModel) -> Floats:
    """Return probabilities that are distributed as the refitted model's will be on new rows.

    They are out of fold, because the refitted model is overconfident on its own training rows.
    A row keeps its refitted probability if at least `_MIN_TIED_ROWS` rows have the same one,
    because a threshold that flags a fraction of those rows must match their value exactly.
    """
    out_of_fold = candidate.final_fit.predict_calibration_set()
    if out_of_fold.ndim == 2:
        # With more than two classes, the rule adds a shadow price to each action's cost, and has
        # no threshold to match.
        return out_of_fold
    X = candidate.model.source.encode_out_of_fold_rows(candidate.model)
    in_sample = refitted.calibrated_model.predict_encoded(X).calibrated
    value_codes, _ = pd.factorize(in_sample.round(12))
    tie_sizes = np.bincount(value_codes)[value_codes]
    return np.where(tie_sizes >= _MIN_TIED_ROWS, in_sample, out_of_fold)


def _get_column_type(dataset: Dataset, name: str) -> ColumnType:
    """Return the type by which the policy reads a column, with its tokens for true and false."""
    levels = _get_levels(dataset.frame[name])
    return dataset.table.types[name].replace_boolean_tokens(find_boolean_tokens(levels))


def _get_levels(column: pd.Series) -> Collection[str]:
    """Return the values of `column` in which to search for boolean tokens.

    A numeric column of 0 and 1 counts as boolean, so that new rows may spell it "yes" or "true".
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.categories
    is_indicator = column.dtype.kind == "f" and column.dropna().isin([0, 1]).all()
    return ["0", "1"] if is_indicator else []
