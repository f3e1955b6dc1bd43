"""Estimates how much the rows that a sample left out would improve the model."""

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import StratifiedSplitter
from costkit.decision.arrays import Bools, Floats
from costkit.decision.log_odds import sigmoid
from costkit.decision.metrics import compute_row_log_losses
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.training.encoding import encode_training_rows
from costkit.features.columns import ColumnView
from costkit.models.model import Learner
from costkit.models.training_set import TrainingSet
from costkit.parallel import ParallelMap
from costkit.results.record import Estimate
from costkit.seeds import create_row_rng

_FOLD_COUNT = 4  # One of them is held out.


def estimate_gain_from_unused_rows(
    dataset: Dataset, learner: Learner, parallel_map: ParallelMap
) -> Estimate:
    """Return the relative drop in log loss, from fits to the whole sample and to half of it.

    If the excess error falls as 1/n, halving the rows loses as much as unlimited rows would gain.
    """
    targets = dataset.targets
    seed = dataset.options.seed
    columns = ColumnView(dataset.frame)
    # The question is one of sample size, so the split is random even in a temporal run.
    splitter = StratifiedSplitter([targets.groups])
    split = splitter.hold_out(targets.y, _FOLD_COUNT, create_row_rng(seed))
    encoder, training_set = encode_training_rows(dataset, columns, split.train, None)
    X_test = encoder.transform(columns.take(split.test))
    test_targets = targets[split.test]

    # Only the classes that were sampled have unused rows, so only those are halved.
    # The class counts are sums of sampling weights, so 0.5 absorbs their rounding errors.
    is_class_sampled = dataset.class_counts > np.bincount(targets.y) + 0.5
    full_set = training_set._replace(y=targets.is_positive[split.train].astype(int))
    half_set = _halve_rows(full_set, is_class_sampled[training_set.y], seed)

    def compute_test_losses(subset: TrainingSet) -> Floats:
        scorer = learner(subset, seed=seed, is_bag_member=False)
        losses = compute_row_log_losses(test_targets.is_positive, sigmoid(scorer(X_test)))
        return test_targets.sample_weight * losses

    full_losses, half_losses = parallel_map(compute_test_losses, [full_set, half_set])
    halving_loss = estimate_quotient(test_targets, half_losses - full_losses, full_losses)
    unused_fraction = 1 - len(targets) / dataset.class_counts.sum()
    return halving_loss.scale_by(float(unused_fraction))


def _halve_rows(training_set: TrainingSet, is_halved: Bools, seed: int) -> TrainingSet:
    """Drop a random half of the rows `is_halved`, and double the weight of the other half."""
    weights = training_set.weights * (1 + is_halved)
    is_drawn = create_row_rng(seed).random(len(is_halved)) < 0.5
    return training_set._replace(weights=weights).take(~is_halved | is_drawn)
