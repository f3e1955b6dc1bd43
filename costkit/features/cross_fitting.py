"""Cross-fitting for supervised encoders: inner splits, and a sparse logistic regression.

A training row is encoded by a fit that used neither its own label nor those of its group.
Otherwise the learners would overrate the encoded column.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from costkit.dataset.splitters import Splitter
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.log_odds import logit, sigmoid
from costkit.seeds import create_row_rng

_REGRESSION_FOLD_COUNT = 5
_INTERCEPT_PRIOR_SCALE = 1e3
_LBFGS_OPTIONS = {"maxiter": 25, "maxcor": 5, "ftol": 1e-4}


class CrossFittingLabels(NamedTuple):
    """The binary labels of the training rows, and the splitter that draws their inner folds."""

    is_positive: Bools
    splitter: Splitter

    def iter_splits(self, fold_count: int) -> Iterator[tuple[Bools, Ints]]:
        """Yield the mask of the training rows and the indices of the test rows of each split.

        A row can be in neither. A temporal splitter, for example, never tests the first period.
        """
        for split in self.splitter.split_unstratified(fold_count, create_row_rng(0)):
            train_mask = np.zeros(len(self.is_positive), bool)
            train_mask[split.train] = True
            yield train_mask, split.test


def cross_fit_logistic(
    design: Any, labels: CrossFittingLabels, compute_prior_scales: Callable[[Bools], Floats]
) -> tuple[Floats, Floats]:
    """Fit a sparse logistic regression on each inner split.

    `compute_prior_scales` maps a split's training mask to the `prior_scales` of its fit.

    Return the coefficients for new rows, and each row's out-of-fold log-odds without the
    intercept. Those of a row that no split tests are NaN.
    """

    def fit_coefficients(train_mask: Bools) -> Floats:
        prior_scales = compute_prior_scales(train_mask)
        return fit_sparse_logistic(design, labels.is_positive, train_mask, prior_scales)

    row_count = len(labels.is_positive)
    out_of_fold = np.full(row_count, np.nan)
    coefficients_by_split = []
    for train_mask, test_indices in labels.iter_splits(_REGRESSION_FOLD_COUNT):
        coefficients = fit_coefficients(train_mask)
        out_of_fold[test_indices] = (design @ coefficients)[test_indices]
        coefficients_by_split.append(coefficients)

    if labels.splitter.is_forward:
        # Forward splits never train on the latest rows, which matter most for new ones.
        return fit_coefficients(np.ones(row_count, bool)), out_of_fold
    # The mean of the random splits' fits is as good as a fit to all rows, and saves one.
    return np.mean(coefficients_by_split, axis=0), out_of_fold


def fit_sparse_logistic(
    design: Any, is_positive: Bools, train_mask: Bools, prior_scales: Floats
) -> Floats:
    """Return the maximum a posteriori coefficients on the rows in `train_mask`.

    `design` is a sparse matrix or a linear operator. Each coefficient has a normal prior whose
    standard deviation is its entry of `prior_scales`; a scale of 0 fixes the coefficient at 0. An
    intercept is fitted but not returned.
    """
    train_count = train_mask.sum()
    prevalence = (is_positive[train_mask].sum() + 0.5) / (train_count + 1)
    base_log_odds = logit(prevalence)

    # Diagonal preconditioning, which cuts the iterations severalfold: L-BFGS optimises
    # `coefficients / step_sizes`. The intercept is the last entry of each vector.
    term_totals = np.append(design.T @ train_mask.astype(float), train_count + 1)
    curvatures = prevalence * (1 - prevalence) * term_totals
    scales = np.append(prior_scales, _INTERCEPT_PRIOR_SCALE)
    precision_ratios = 1 + curvatures * scales**2
    step_sizes = scales / np.sqrt(precision_ratios)
    penalties = 1 / precision_ratios

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        coefficients = parameters * step_sizes
        probabilities = sigmoid(design @ coefficients[:-1] + coefficients[-1] + base_log_odds)
        penalty_gradient = penalties * parameters

        likelihoods = np.where(is_positive, probabilities, 1 - probabilities)
        loss = -np.log(likelihoods) @ train_mask + penalty_gradient @ parameters / 2

        residuals = (probabilities - is_positive) * train_mask
        data_gradient = np.append(design.T @ residuals, residuals.sum())
        return loss, data_gradient * step_sizes + penalty_gradient

    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(len(step_sizes)),
        jac=True,
        method="L-BFGS-B",
        options=_LBFGS_OPTIONS,
    )
    return (solution.x * step_sizes)[:-1]
