"""Metrics of decisions (from confusion counts) and of scores (from their ranks or values)."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from costkit.decision.arrays import (
    Bools,
    Floats,
    safe_divide,
    validate_codes,
    validate_labels_and_scores,
    validate_probabilities,
    validate_weights,
)


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix and its metrics. A metric whose denominator is 0 is 0.

    The metrics are `accuracy`, `precision`, `recall`, `specificity`, `f1`, `f2`, `f_beta(beta)`,
    `mcc`, `g_mean`, `balanced_accuracy` and `flag_rate`.

    Parameters
    ----------
    tp, fp, fn, tn : float or ndarray
        The weighted counts of one rule, or arrays with one count per rule.

    Examples
    --------
    >>> from costkit import Confusion
    >>> counts = Confusion.of(y=[1, 1, 0, 0], decisions=[1, 0, 0, 0])
    >>> print(counts.precision, counts.recall)
    1.0 0.5
    """

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @classmethod
    def of(cls, y: ArrayLike, decisions: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Compute the confusion matrix of binary decisions.

        Parameters
        ----------
        y, decisions : array-like
            Labels and flags, as 0 and 1 or booleans.
        sample_weight : array-like, optional
            The number of rows that each row represents.
        """
        actions = validate_codes(decisions, 2, "Decisions")
        is_positive, flags = validate_labels_and_scores(y, actions)
        weights = validate_weights(sample_weight, len(is_positive))
        return cls.from_masks(is_positive, flags == 1, weights)

    @classmethod
    def from_masks(cls, is_positive: Bools, is_flagged: Bools, weights: Floats) -> Self:
        # The internal counterpart of `of`, which skips validation.
        cell_indices = 2 * is_positive.view(np.int8) + is_flagged
        counts: Floats = np.bincount(cell_indices, weights, minlength=4)
        tn, fp, fn, tp = counts
        return cls(tp, fp, fn, tn)

    @property
    def total(self) -> Floats:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def flag_rate(self) -> Floats:
        return safe_divide(self.tp + self.fp, self.total)

    @property
    def accuracy(self) -> Floats:
        return safe_divide(self.tp + self.tn, self.total)

    @property
    def precision(self) -> Floats:
        return safe_divide(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        return safe_divide(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Floats:
        return safe_divide(self.tn, self.tn + self.fp)

    def f_beta(self, beta: float) -> Floats:
        weighted_tp = (1 + beta**2) * self.tp
        return safe_divide(weighted_tp, weighted_tp + beta**2 * self.fn + self.fp)

    @property
    def f1(self) -> Floats:
        return self.f_beta(1)

    @property
    def f2(self) -> Floats:
        return self.f_beta(2)

    @property
    def mcc(self) -> Floats:
        flagged = self.tp + self.fp
        passed = self.tn + self.fn
        positives = self.tp + self.fn
        negatives = self.tn + self.fp
        determinant = self.tp * self.tn - self.fp * self.fn
        return safe_divide(determinant, np.sqrt(flagged * positives * negatives * passed))

    @property
    def g_mean(self) -> Floats:
        return np.sqrt(self.recall * self.specificity)

    @property
    def balanced_accuracy(self) -> Floats:
        return (self.recall + self.specificity) / 2


Metric = Callable[[Confusion], Floats]

_METRIC_NAMES = (
    "accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "f2",
    "mcc",
    "g_mean",
    "balanced_accuracy",
)
METRICS: dict[str, Metric] = {name: attrgetter(name) for name in _METRIC_NAMES}


def sweep_thresholds(
    is_positive: Bools, scores: Floats, weights: Floats | None = None, *, all_scores: bool = False
) -> tuple[Floats, Confusion]:
    """Return decreasing thresholds, and the confusion counts of `score >= threshold` at each.

    The thresholds run from inf (flag none) to -inf (flag all). In between they are the scores of
    the positives, since any other threshold only adds false positives to the next higher one.
    With `all_scores`, every distinct score is a threshold.
    """
    distinct_scores = np.unique(scores if all_scores else scores[is_positive])
    thresholds = np.concatenate([[np.inf], distinct_scores[::-1], [-np.inf]])
    tp = _sum_weights_at_or_above(thresholds, scores, weights, is_positive)
    fp = _sum_weights_at_or_above(thresholds, scores, weights, ~is_positive)
    return thresholds, Confusion(tp=tp, fp=fp, fn=tp[-1] - tp, tn=fp[-1] - fp)


def validate_and_sweep(
    y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None, *, all_scores: bool = False
) -> tuple[Floats, Confusion]:
    """Validate a user's arguments, and pass them to `sweep_thresholds`."""
    is_positive, scores = validate_labels_and_scores(y, scores)
    weights = None if sample_weight is None else validate_weights(sample_weight, len(scores))
    return sweep_thresholds(is_positive, scores, weights, all_scores=all_scores)


def _sum_weights_at_or_above(
    thresholds: Floats, scores: Floats, weights: Floats | None, row_mask: Bools
) -> Floats:
    """Return the total weight of the rows in `row_mask` that score at least each threshold."""
    scores = scores[row_mask]
    if weights is None or not scores.size:
        return _count_at_or_above(thresholds, np.sort(scores)).astype(float)

    weights = weights[row_mask]
    if weights.min() == weights.max():
        # Equal weights avoid `argsort`, which is many times slower than `sort`.
        return _count_at_or_above(thresholds, np.sort(scores)) * weights[0]

    order = np.argsort(scores)
    cumulative_weights = np.append(0, np.cumsum(weights[order][::-1]))
    return cumulative_weights[_count_at_or_above(thresholds, scores[order])]


def _count_at_or_above(thresholds: Floats, sorted_scores: Floats) -> np.ndarray:
    return len(sorted_scores) - np.searchsorted(sorted_scores, thresholds)


def auprc(y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute average precision: the area under the precision-recall curve, not interpolated.

    Parameters
    ----------
    y, scores : array-like
        Labels as 0 and 1, and scores that are higher for positives.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import auprc
    >>> round(auprc([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9]), 3)
    0.833
    """
    _, counts = validate_and_sweep(y, scores, sample_weight)
    return float(np.diff(counts.recall) @ counts.precision[1:])


def roc_auc(y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the probability that a positive scores higher than a negative; a tie counts half.

    Parameters
    ----------
    y, scores : array-like
        Labels as 0 and 1, and scores that are higher for positives.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import roc_auc
    >>> round(roc_auc([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9]), 3)
    0.75
    """
    _, counts = validate_and_sweep(y, scores, sample_weight, all_scores=True)
    return float(np.trapezoid(counts.recall, 1 - counts.specificity))


def log_loss(y: ArrayLike, p: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the mean negative logarithm of the probability given to the true class.

    Parameters
    ----------
    y, p : array-like
        Labels as 0 and 1, and probabilities of the positive class.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import log_loss
    >>> round(log_loss([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9]), 3)
    0.544
    """
    is_positive, p = validate_labels_and_scores(y, validate_probabilities(p))
    weights = validate_weights(sample_weight, len(p))
    return float(np.average(compute_row_log_losses(is_positive, p), weights=weights))


def compute_row_log_losses(y: np.ndarray, probabilities: Floats) -> Floats:
    """Return each row's log loss. `probabilities` has shape (rows,) or (rows, classes)."""
    if probabilities.ndim == 1:
        likelihoods = np.where(y, probabilities, 1 - probabilities)
    else:
        likelihoods = probabilities[np.arange(len(y)), y]
    return -np.log(likelihoods.clip(min=np.finfo(float).eps))


def brier_score(y: ArrayLike, p: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the mean squared difference between probability and label.

    Parameters
    ----------
    y, p : array-like
        Labels as 0 and 1, and probabilities of the positive class.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import brier_score
    >>> round(brier_score([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9]), 3)
    0.188
    """
    is_positive, p = validate_labels_and_scores(y, validate_probabilities(p))
    weights = validate_weights(sample_weight, len(p))
    return float(np.average((p - is_positive) ** 2, weights=weights))
