"""Fits a user's scikit-learn estimator under a treatment."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from costkit.dataset.targets import balanced_weights
from costkit.decision.arrays import Floats
from costkit.decision.strategy_id import UNTREATED, ModelId
from costkit.errors import InputError
from costkit.estimators.balanced_bagging import BalancedBaggingClassifier
from costkit.frames import get_column_labels, take_rows
from costkit.models.cross_validation import SplitScores
from costkit.parallel import limit_threads
from costkit.policy.user_estimators import compute_estimator_scores
from costkit.sampling import SAMPLERS
from costkit.sampling.parameters import find_sample_weight_parameter
from costkit.seeds import create_row_rng


class RawRows(NamedTuple):
    """Training rows with the user's own columns and labels, not encoded."""

    X: Any
    y: np.ndarray
    weights: Floats
    misclassification_costs: Floats


def fit_and_score(
    model_id: ModelId,
    estimator: Any,
    training_rows: RawRows,
    X_test: Any,
    *,
    scored_labels: list[Any],
    seed: int,
    is_required: bool,
) -> SplitScores:
    """Return the scores of `X_test`. A failure raises if `is_required`, and is a note otherwise."""
    try:
        with limit_threads("openmp", 1):  # The folds already use every core.
            fitted = fit_estimator(estimator, model_id.treatment, training_rows, seed)
            scores = compute_estimator_scores(fitted, X_test, scored_labels)
        if not np.isfinite(scores).all():
            raise ValueError("Some of its scores are missing or infinite.")
    except Exception as error:
        if not is_required:
            return SplitScores({}, {str(model_id): f"It failed: {error}"})
        column_names = get_column_labels(X_test)
        raise InputError(
            f"The model {model_id.name!r} failed on the columns {column_names}: {error}\n"
            "It gets the features as they are, so put any encoding into a Pipeline. If it needs a "
            "column that was left out as an identifier, give `keep`."
        ) from error
    return SplitScores({model_id: scores[:, None]}, {})


def fit_estimator(estimator: Any, treatment: str, training_rows: RawRows, seed: int) -> Any:
    """Return a clone of `estimator`, fitted under `treatment`."""
    X, y, weights, misclassification_costs = training_rows
    estimator = _clone_with_seed(estimator, seed)
    if treatment == "bagging":
        estimator = BalancedBaggingClassifier(estimator, n_jobs=1, random_state=seed)
    elif treatment == "weights":
        _, class_indices = np.unique(y, return_inverse=True)
        weights = weights * balanced_weights(y, weights)[class_indices]
    elif treatment != UNTREATED:
        sampler = SAMPLERS[treatment](seed)
        X, y, _ = sampler.fit_resample_quietly(X, y, cost=misclassification_costs, scale=True)
        weights = weights[sampler.sample_indices_]
    return _fit_weighted(estimator, X, y, weights, seed)


def _clone_with_seed(estimator: Any, seed: int) -> Any:
    """Return a clone in which every unset `random_state`, nested ones too, is `seed`."""
    seeds = {}
    for name, value in estimator.get_params().items():
        if name.split("__")[-1] == "random_state" and value is None:
            seeds[name] = seed
    return clone(estimator).set_params(**seeds)


def _fit_weighted(estimator: Any, X: Any, y: np.ndarray, weights: Floats, seed: int) -> Any:
    if (weights == 1).all():
        return estimator.fit(X, y)
    if parameter := find_sample_weight_parameter(estimator):
        return estimator.fit(X, y, **{parameter: weights})

    # Without a weight parameter, systematic sampling repeats each row in proportion to its weight.
    cumulative_weights = np.cumsum(weights) + create_row_rng(seed).random()
    repeat_counts = np.diff(cumulative_weights.astype(int), prepend=0)
    row_indices = np.arange(len(y)).repeat(repeat_counts)
    return estimator.fit(take_rows(X, row_indices), y[row_indices])
