"""Turns some rows of a dataset into a training set, with the derived columns that help."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.decision.arrays import Floats, Ints
from costkit.decision.calibrators import Platt
from costkit.decision.log_odds import logit
from costkit.evaluation.splitting.folds import build_inner_splitter
from costkit.evaluation.training.temporal import compute_recency_weights, resolve_temporal_features
from costkit.features.columns import ColumnView
from costkit.features.cross_fitting import CrossFittingLabels
from costkit.features.derived import DerivedColumn, Deviation, get_input_columns
from costkit.features.screening import screen_numeric_columns
from costkit.features.selection import DerivedColumnSelection, select_derived_columns
from costkit.features.table import TableEncoder
from costkit.models.model import Learner
from costkit.models.training_set import TrainingSet
from costkit.seeds import create_row_rng

# The selection of derived columns runs on a sample, and needs enough positives to test them.
_MAX_ROWS_PER_CLASS = 12_000
_MIN_POSITIVES = 20
_SELECTION_FOLD_COUNT = 2
# Forward splits do not test their first period, so they need more.
_SELECTION_PERIOD_COUNT = 4


class EncodedRows(NamedTuple):
    encoder: TableEncoder
    training_set: TrainingSet


def encode_training_rows(
    dataset: Dataset, columns: ColumnView, train_indices: Ints, proxy_learner: Learner | None
) -> EncodedRows:
    """Fit an encoder to the rows `train_indices` of `columns`, which are those of the dataset.

    Derived columns are selected by the errors of `proxy_learner`; without one there are none.
    """
    targets = dataset.targets[train_indices]
    columns = columns.take(train_indices)
    splitter = build_inner_splitter(dataset).take(train_indices)
    labels = CrossFittingLabels(targets.is_positive, splitter)
    all_kinds, durations = resolve_temporal_features(dataset)
    kinds = screen_numeric_columns(
        columns, all_kinds, targets.is_positive, dataset.monotone_directions
    )
    encoder, X = TableEncoder.fit_transform(columns, kinds, labels, durations)

    weights, misclassification_costs = compute_training_weights(dataset, train_indices)
    half_life = dataset.drift_settings.half_life
    if dataset.timeline and half_life:
        weights *= compute_recency_weights(dataset.timeline.times[train_indices], half_life)
    monotone_directions = {
        index: dataset.monotone_directions[name]
        for index, name in enumerate(encoder.source_names)
        if name in dataset.monotone_directions
    }
    training_set = TrainingSet(
        X,
        targets.y,
        weights,
        misclassification_costs,
        train_indices,
        splitter,
        encoder.level_counts,
        scorecard_bin_edges=encoder.scorecard_bin_edges,
        monotone_directions=monotone_directions,
    )
    if proxy_learner is None or not training_set.can_hold_out(_MIN_POSITIVES):
        return EncodedRows(encoder, training_set)

    # Nothing is derived from a monotone column, since it could violate the constraint, nor from a
    # history feature, since that would add little and be unreadable.
    excluded_names = {*dataset.monotone_directions, *dataset.history_columns}
    ranked_kinds = {
        name: kinds[name]
        for name in rank_columns(encoder, training_set)
        if name in kinds and name not in excluded_names
    }
    # The usual amount of a transient column's level can last, although its risk does not.
    transient_columns = dataset.drift_settings.transient_columns
    ranked_kinds |= {name: dataset.features.kinds[name] for name in transient_columns}

    def is_allowed(candidate: DerivedColumn) -> bool:
        source = candidate.amount if isinstance(candidate, Deviation) else candidate
        is_persistent = set(get_input_columns(source)).isdisjoint(transient_columns)
        return is_persistent and candidate not in durations

    derived_columns, joint_categories = _select_derived_columns(
        columns, ranked_kinds, is_allowed, training_set, proxy_learner, dataset.options.seed
    )
    derived_columns = [derived.refit(columns) for derived in derived_columns]
    encoder, X_derived = encoder.fit_derived_columns(
        derived_columns, joint_categories, columns, labels
    )
    # Joining the transposes keeps the matrix in column-major order.
    X = np.concatenate([X.T, X_derived.T]).T
    return EncodedRows(encoder, training_set._replace(X=X, level_counts=encoder.level_counts))


def rank_columns(encoder: TableEncoder, training_set: TrainingSet) -> list[str]:
    """Return the names of the encoder's inputs, by descending univariate association."""
    order = np.argsort(-training_set.compute_univariate_scores(), kind="stable")
    return list(dict.fromkeys(encoder.source_names[order].tolist()))


def compute_training_weights(dataset: Dataset, train_indices: Ints) -> tuple[Floats, Floats]:
    """Return each training row's weight and its misclassification cost at the first ratio."""
    targets = dataset.targets[train_indices]
    y = targets.y
    # Normalise to a mean of 1 per class on these rows: means over all rows depend on test labels.
    class_means = np.bincount(y, targets.sample_weight) / np.bincount(y)
    weights = targets.sample_weight / class_means[y]
    # Single precision removes the division's rounding noise, which could decide a tie in a tree.
    weights = weights.astype(np.float32).astype(float)

    action_costs = targets.costs.scale_to_ratio(dataset.ratios[0]).by_action(y)
    return weights, np.ptp(action_costs, axis=1)


def _select_derived_columns(
    columns: ColumnView,
    kinds: dict[str, str],
    is_allowed: Callable[[DerivedColumn], bool],
    training_set: TrainingSet,
    learner: Learner,
    seed: int,
) -> DerivedColumnSelection:
    y = (training_set.y > 0).astype(int)
    sampling_rates = _MAX_ROWS_PER_CLASS / np.bincount(y)
    is_sampled = create_row_rng(seed).random(len(y)) < sampling_rates[y]
    sample_indices = np.flatnonzero(is_sampled)
    sample = training_set._replace(y=y).take(sample_indices)
    log_odds = _cross_predict_unweighted(sample, learner, seed)
    is_tested = ~np.isnan(log_odds)
    if not is_tested.any():
        return DerivedColumnSelection([], [])
    tested_columns = columns.take(sample_indices[is_tested])
    is_positive = sample.y[is_tested] > 0
    return select_derived_columns(
        tested_columns, kinds, is_positive, log_odds[is_tested], is_allowed
    )


def _cross_predict_unweighted(training_set: TrainingSet, learner: Learner, seed: int) -> Floats:
    """Return each row's out-of-fold log-odds, or NaN if no usable split tests it."""
    y = training_set.y
    splitter = training_set.splitter
    rng = create_row_rng(seed)
    if splitter.is_forward:
        splits = splitter.split_unstratified(_SELECTION_PERIOD_COUNT, rng)
    else:
        splits = splitter.split(y, _SELECTION_FOLD_COUNT, rng)

    unweighted = training_set._replace(weights=np.ones(len(y)))
    log_odds = np.full(len(y), np.nan)
    for train_indices, test_indices, _ in splits:
        if any(len(np.unique(y[indices])) < 2 for indices in (train_indices, test_indices)):
            continue
        scorer = learner(unweighted.take(train_indices), seed=seed, is_bag_member=False)
        scores = scorer(training_set.X[test_indices])
        if splitter.is_forward:
            # Without this, a change in the base rate would make every candidate significant.
            curve = Platt().fit_curve(scores, y[test_indices] > 0, np.ones(len(scores)))
            scores = logit(curve(scores))
        log_odds[test_indices] = scores
    return log_odds
