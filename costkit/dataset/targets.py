"""`Targets`: the labels, weights, groups and costs that decisions are evaluated against."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from costkit.decision.arrays import Bools, Floats, Ints, RowSelector, safe_divide, validate_weights
from costkit.decision.costs import CostMatrix


@dataclass(frozen=True)
class Targets:
    """The labelled rows without their features.

    Attributes
    ----------
    y
        Each row's class code. Class 0 is the negative class.
    sample_weight, class_weight
        A row represents `sample_weight * class_weight[y]` rows of the population. Models are
        fitted with `sample_weight` alone, so that the total weight reflects the sample size.
    groups
        Each row's group code. The rows of a group, such as copies, are not independent.
    costs
        The costs, evaluated for these rows.
    savings_origin
        Each row's cost at which savings are 100%. See `CostMatrix.savings_origin`.
    """

    y: Ints
    sample_weight: Floats
    class_weight: Floats
    groups: Ints
    costs: CostMatrix
    savings_origin: Floats

    @classmethod
    def from_labels(
        cls,
        y: Ints,
        weights: Floats,
        groups: Ints,
        costs: CostMatrix,
        prevalence: float | None = None,
    ) -> Self:
        """Factor `weights` into class weights, and sample weights with mean 1 in each class.

        With `prevalence`, the class weights are rescaled to give that weighted positive rate.
        """
        class_totals = np.bincount(y, weights)
        class_weight = class_totals / np.bincount(y)
        sample_weight = weights / class_weight[y]
        if prevalence is not None:
            requested_totals = np.array([1 - prevalence, prevalence]) * class_totals.sum()
            class_weight *= requested_totals / class_totals

        population_weights = sample_weight * class_weight[y]
        savings_origin = costs.savings_origin(y, population_weights)
        weighted_costs = costs.weighted(population_weights)
        return cls(y, sample_weight, class_weight, groups, weighted_costs, savings_origin)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, selector: RowSelector) -> Targets:
        return Targets(
            y=self.y[selector],
            sample_weight=self.sample_weight[selector],
            class_weight=self.class_weight,
            groups=self.groups[selector],
            costs=self.costs.take(selector),
            savings_origin=self.savings_origin[selector],
        )

    @cached_property
    def weights(self) -> Floats:
        """The number of population rows that each row represents."""
        return self.sample_weight * self.class_weight[self.y]

    @cached_property
    def is_positive(self) -> Bools:
        """Whether each row belongs to any class but 0."""
        return self.y > 0

    @cached_property
    def prevalence(self) -> float:
        """The positive rate in the population."""
        return self.compute_mean(self.is_positive)

    @cached_property
    def effective_positive_count(self) -> int:
        """The number of positives divided by the design effect, but at least one per group."""
        variance_inflation = max(compute_design_effect(self.is_positive, self.groups), 1)
        effective_count = int(self.is_positive.sum() / variance_inflation)
        positive_group_count = len(np.unique(self.groups[self.is_positive]))
        return max(positive_group_count, effective_count)

    @cached_property
    def effective_cluster_size(self) -> float:
        """The number of rows that are equivalent to one independent row."""
        return float(self.is_positive.sum() / self.effective_positive_count)

    def compute_mean(self, values: np.ndarray) -> float:
        """Return the population mean of one value per row."""
        return float(np.average(values, weights=self.weights))

    def compute_mean_cost(self, actions: Ints, ratio: float) -> float:
        """Return the mean cost of `actions`, with the costs rescaled to the cost ratio `ratio`."""
        total_cost = self.costs.scale_to_ratio(ratio).total(self.y, actions, self.weights)
        return total_cost / float(self.weights.sum())

    def sum_by_group(self, values: Floats) -> Floats:
        """Return each group's sum of `values`, in no particular order, zero-padded to `len`."""
        row_indices, group_codes = self._multi_row_groups
        if not len(row_indices):
            return values
        sums = values.copy()
        sums[row_indices] = np.bincount(group_codes, values[row_indices], len(row_indices))
        return sums

    @cached_property
    def _multi_row_groups(self) -> tuple[Ints, Ints]:
        """The indices of the rows in groups of several rows, and their group codes from 0."""
        group_sizes = np.bincount(self.groups)
        row_indices = np.flatnonzero(group_sizes[self.groups] > 1)
        _, group_codes = np.unique(self.groups[row_indices], return_inverse=True)
        return row_indices, group_codes


def compute_design_effect(is_positive: Bools, groups: Ints) -> float:
    """Return the factor by which `groups` inflate the variance of the prevalence (Kish 1965)."""
    residuals = is_positive - is_positive.mean()
    group_residuals = np.bincount(groups, residuals)
    return float(safe_divide(group_residuals @ group_residuals, residuals @ residuals))


def balanced_weights(y: ArrayLike, sample_weight: ArrayLike | None = None) -> Floats:
    """Return n / (number of classes × class size) for each class, in sorted label order.

    Parameters
    ----------
    y : array-like
        Labels of any type.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import balanced_weights
    >>> balanced_weights(["fraud"] + ["ok"] * 4).tolist()
    [2.5, 0.625]
    """
    _, codes = np.unique(np.asarray(y), return_inverse=True)
    class_totals = np.bincount(codes, validate_weights(sample_weight, len(codes)))
    return class_totals.sum() / (len(class_totals) * class_totals)
