"""Cross-validation of a small model on a sample, for the tests that precede an evaluation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import Split
from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats, Ints, safe_divide
from costkit.decision.calibration import Calibration
from costkit.decision.calibrators import BayesianPlatt
from costkit.decision.metrics import compute_row_log_losses
from costkit.decision.strategy_id import UNTREATED
from costkit.evaluation.training.grid import GridEntry
from costkit.evaluation.training.trainer import Trainer
from costkit.models.cross_validation import CrossValidator
from costkit.models.model import Learner
from costkit.parallel import ParallelMap
from costkit.seeds import create_row_rng

_MIN_SAMPLED_GROUPS = 200


class Sample(NamedTuple):
    """Some rows of a dataset. The binary `targets` weight them to represent all of its rows."""

    row_indices: Ints
    targets: Targets

    def take_from(self, dataset: Dataset) -> Dataset:
        return replace(
            dataset,
            frame=dataset.frame.iloc[self.row_indices],
            targets=self.targets,
            groupings=[groups[self.row_indices] for groups in dataset.groupings],
            timeline=dataset.timeline and dataset.timeline.take(self.row_indices),
        )


class ProxyScores(NamedTuple):
    """The out-of-fold `log_odds` of the rows at `row_indices`, and those rows' `targets`."""

    row_indices: Ints
    targets: Targets
    log_odds: Floats

    def fit_calibration(self) -> Calibration:
        targets = self.targets
        calibrator = BayesianPlatt(targets.groups)
        return Calibration.fit(
            calibrator, self.log_odds, targets.y, targets.sample_weight, targets.class_weight
        )

    def predict_risks(self) -> Floats:
        """Return the risks under a calibration that is fitted to these scores."""
        return self.fit_calibration().predict_calibrated(self.log_odds)


class LossDifference(NamedTuple):
    """By how much some risks lower a log loss: in standard errors, and as a fraction of it."""

    z_score: float
    fraction: float


class SavingsGap(NamedTuple):
    """A small model's savings on groups or periods that it was trained on, and on new ones."""

    on_seen_groups: float
    on_new_groups: float


def draw_sample(targets: Targets, max_rows_per_class: int, groups: Ints | None = None) -> Sample:
    """Return a two-stage sample: whole `groups`, if there are any, then rows within them."""
    if groups is None:
        groups = np.arange(len(targets))
    rng = create_row_rng(0)
    y = targets.is_positive.astype(int)

    # Groups with a positive row and groups without one are sampled at separate rates.
    group_strata = (np.bincount(groups, y) > 0).astype(int)
    rates_for_rows = max_rows_per_class / np.bincount(group_strata[groups]).clip(min=1)
    rates_for_groups = _MIN_SAMPLED_GROUPS / np.bincount(group_strata).clip(min=1)
    stratum_rates = np.maximum(rates_for_rows, rates_for_groups).clip(max=1)
    group_rates = stratum_rates[group_strata]
    is_group_drawn = rng.random(len(group_rates)) < group_rates
    is_in_drawn_group = is_group_drawn[groups]

    # Large groups can still exceed the row limit, so their rows are thinned.
    class_counts = np.bincount(y, is_in_drawn_group).clip(min=1)
    row_rates = np.minimum(1, max_rows_per_class / class_counts)[y]
    is_row_drawn = rng.random(len(y)) < row_rates

    row_indices = np.flatnonzero(is_in_drawn_group & is_row_drawn)
    weights = targets.weights / group_rates[groups] / row_rates
    sampled = targets[row_indices]
    binary_targets = Targets.from_labels(
        y[row_indices], weights[row_indices], sampled.groups, sampled.costs
    )
    return Sample(row_indices, binary_targets)


def cross_predict_proxy(
    dataset: Dataset,
    splits: list[Split],
    learners: tuple[Learner, ...],
    parallel_map: ParallelMap = map,
    *,
    derive_columns: bool = False,
) -> ProxyScores | None:
    """Return the scores of a blend of `learners`, or None if some split lacks a class."""
    y = dataset.targets.y
    usable_by_split = [len(split.test) and len(np.unique(y[split.train])) == 2 for split in splits]
    if not (splits and all(usable_by_split)):
        return None
    validator = CrossValidator(splits, parallel_map, parallel_map)
    targets = dataset.targets[validator.row_indices]
    if len(np.unique(targets.y)) < 2:
        return None

    trainer = Trainer(dataset, proxy_learner=learners[0] if derive_columns else None)
    grid = [GridEntry(UNTREATED, {"blend": learners})]
    (log_odds,) = trainer.cross_predict(grid, validator).log_odds.values()
    return ProxyScores(validator.row_indices, targets, log_odds)


def compare_log_losses(
    targets: Targets, risks: Floats, reference_risks: Floats, groups: Ints | None = None
) -> LossDifference:
    """Return the drop in log loss from `reference_risks` to `risks`, clustered by any `groups`."""
    losses = targets.weights * compute_row_log_losses(targets.y, risks)
    reference_losses = targets.weights * compute_row_log_losses(targets.y, reference_risks)
    differences = reference_losses - losses
    deviations = differences
    if groups is not None:
        # Without centring, a real difference would inflate its own variance in a few large groups.
        deviations = np.bincount(groups, differences - differences.mean())
    z_score = safe_divide(differences.sum(), np.sqrt(deviations @ deviations))
    return LossDifference(float(z_score), float(differences.sum() / reference_losses.sum()))


def compute_proxy_savings(
    dataset: Dataset, row_indices: Ints, weights: Floats, risks: Floats
) -> float:
    """Return the savings of deciding by `risks`, divided among minority labels by frequency."""
    targets = dataset.targets[row_indices]
    costs = targets.costs.scale_to_ratio(dataset.ratios[0])
    minority_weights = np.bincount(targets.y, weights, costs.n_classes)[1:]
    minority_probabilities = np.outer(risks, minority_weights / minority_weights.sum())
    probabilities = np.column_stack([1 - risks, minority_probabilities])
    return costs.savings(targets.y, costs.decide(probabilities), weights)
