"""Treatments of class imbalance. Each maps a training set to one or more sets to fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from costkit.dataset.targets import balanced_weights
from costkit.models.bagging import draw_balanced_bags
from costkit.models.training_set import TrainingSet
from costkit.sampling import SAMPLERS
from costkit.seeds import create_row_rng

# The training sets to fit, and notes about them for the user.
TreatmentResult = tuple[list[TrainingSet], tuple[str, ...]]
# A treatment takes a training set and a seed.
Treatment = Callable[[TrainingSet, int], TreatmentResult]

DEFAULT_TREATMENTS = (
    "none",
    "weights",
    "bagging",
    "oversample",
    "undersample",
    "smote",
    "borderline-smote",
)
_BAG_COUNT = 10
# After class weights or a sampler, each larger class is subsampled to about this many rows, and
# reweighted to keep its expected total weight. That bounds the time of a fit. The value is a
# heuristic: beyond it, accuracy is limited by the number of distinct minority rows.
_MAX_ROWS_PER_CLASS = 40_000


def _apply_no_treatment(training_set: TrainingSet, seed: int) -> TreatmentResult:
    return [training_set], ()


def _apply_class_weights(training_set: TrainingSet, seed: int) -> TreatmentResult:
    class_weights = balanced_weights(training_set.y, training_set.weights)
    weights = training_set.weights * class_weights[training_set.y]
    weighted_set = training_set._replace(weights=weights)
    return [weighted_set.subsample(_MAX_ROWS_PER_CLASS, seed)], ()


def _apply_bagging(training_set: TrainingSet, seed: int) -> TreatmentResult:
    bags = draw_balanced_bags(training_set.y, _BAG_COUNT, create_row_rng(seed))
    return [training_set.take(row_indices) for row_indices in bags], ()


def _apply_sampler(sampler_name: str, training_set: TrainingSet, seed: int) -> TreatmentResult:
    sampler = SAMPLERS[sampler_name](seed)
    is_categorical = training_set.level_counts > 0  # A numeric feature has a level count of 0.
    X, y, source_indices, notes = sampler.resample(
        training_set.X,
        training_set.y,
        categorical=is_categorical,
        cost=training_set.misclassification_costs,
    )

    # The source of a synthetic row is the parent that it was interpolated from. The row inherits
    # that parent's weight, cost and group.
    source_set = training_set.take(source_indices)
    has_synthetic_rows = not np.array_equal(X, source_set.X, equal_nan=True)
    if has_synthetic_rows:
        resampled_set = source_set._replace(X=X, y=y)
    else:
        # A row drawn n times is equivalent to one row with n times the weight, which fits faster.
        draw_counts = np.bincount(source_indices, minlength=len(training_set.y))
        weighted_set = training_set._replace(weights=training_set.weights * draw_counts)
        resampled_set = weighted_set.take(draw_counts > 0)
        if (draw_counts == 1).all():
            notes = (*notes, "It changed nothing.")
    return [resampled_set.subsample(_MAX_ROWS_PER_CLASS, seed)], notes


# In order of preference, simplest first. The first of the requested treatments is the default,
# which another one replaces only if its cost is significantly lower.
TREATMENTS: dict[str, Treatment] = {
    "none": _apply_no_treatment,
    "weights": _apply_class_weights,
    "bagging": _apply_bagging,
    **{name: partial(_apply_sampler, name) for name in SAMPLERS},
}
