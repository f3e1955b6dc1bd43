"""Samplers that draw each row in proportion to its misclassification cost."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from costkit.decision.arrays import Floats
from costkit.errors import InputError
from costkit.sampling.base import Sampler
from costkit.sampling.data import SamplerData, Samples
from costkit.sampling.random_state import RandomStateLike
from costkit.sampling.validation import validate_costs


class _BaseCostProportionateSampler(Sampler):
    """Draws each row in proportion to its misclassification cost.

    class_costs : dict of label to float, default=inverse class frequencies
        The misclassification cost of each class. It is ignored if `fit_resample` gets a `cost`.
    """

    class_costs: Mapping[Any, float] | None = None
    random_state: RandomStateLike = None
    __metadata_request__fit_resample: ClassVar = {"cost": True}

    @property
    def reads_values(self) -> bool:
        return False

    @abstractmethod
    def _compute_expected_copies(self, data: SamplerData, costs: Floats) -> Floats:
        """Compute the expected number of copies of each row, given the cost of each row."""

    def _resample(self, data: SamplerData) -> Samples:
        costs = self._resolve_class_costs(data)[data.y] if data.costs is None else data.costs
        if not costs.any():
            raise InputError(
                "`cost` is 0 for every row, so no row can be drawn. Give at least one cost above 0."
            )

        # Stochastic rounding: adding uniform noise and truncating preserves the expected value.
        expected_copies = self._compute_expected_copies(data, costs)
        copy_counts = (expected_copies + data.rng.random(len(costs))).astype(np.intp)

        drawn_sizes = np.bincount(data.y, weights=copy_counts, minlength=len(data.classes))
        is_emptied = (drawn_sizes == 0) & (data.class_sizes > 0)
        for class_code in np.flatnonzero(is_emptied).tolist():
            data.notes.append(
                f"No row of {data.format_class(class_code)} was drawn, "
                "so its row with the highest cost was kept."
            )
            highest_cost_index = np.where(data.y == class_code, costs, -1).argmax()
            copy_counts[highest_cost_index] = 1

        return Samples(np.repeat(np.arange(len(costs)), copy_counts))

    def _resolve_class_costs(self, data: SamplerData) -> Floats:
        """Return the validated cost of each class, indexed by class code."""
        if self.class_costs is None:
            return 1 / np.maximum(data.class_sizes, 1)

        costs_by_label = self.class_costs if isinstance(self.class_costs, Mapping) else {}
        costs_by_code = {data.encode_label(label): cost for label, cost in costs_by_label.items()}
        if len(costs_by_code) < len(data.classes):
            raise InputError(
                f"class_costs={self.class_costs!r} omits a class. "
                f"Give a dict with a cost for each of {data.classes.tolist()}."
            )

        ordered_costs = [costs_by_code[code] for code in sorted(costs_by_code)]
        return validate_costs(ordered_costs, len(ordered_costs), "class_costs", unit="class")


class CostProportionateRejectionSampler(_BaseCostProportionateSampler):
    """Keeps each row with probability cost / maximum cost (Zadrozny, Langford and Abe 2003).

    Parameters
    ----------
    class_costs, random_state

    Examples
    --------
    >>> from costkit.sampling import CostProportionateRejectionSampler
    >>> CostProportionateRejectionSampler().fit_resample([[1], [2], [3]], [0, 0, 1], cost=[0, 5, 5])
    ([[2], [3]], [0, 1])
    """

    def _compute_expected_copies(self, data: SamplerData, costs: Floats) -> Floats:
        return costs / costs.max()


class CostProportionateOverSampler(_BaseCostProportionateSampler):
    """Repeats each row cost / minimum positive cost times, with stochastic rounding.

    Parameters
    ----------
    max_growth : float, default=20
        The maximum ratio of expected output rows to input rows. Above it, all copy counts are
        scaled down in proportion.
    class_costs, random_state

    Examples
    --------
    >>> from costkit.sampling import CostProportionateOverSampler
    >>> CostProportionateOverSampler(class_costs={0: 2, 1: 6}).fit_resample([[1], [9]], [0, 1])
    ([[1], [9], [9], [9]], [0, 1, 1, 1])
    """

    max_growth: float = 20

    def _compute_expected_copies(self, data: SamplerData, costs: Floats) -> Floats:
        expected_copies = costs / costs[costs > 0].min()
        growth = expected_copies.mean()
        if growth <= self.max_growth:
            return expected_copies

        data.notes.append(
            f"These costs would multiply the row count by {growth:,.0f}. The factor was limited to "
            f"about max_growth={self.max_growth:g}, so some low-cost rows were dropped."
        )
        return expected_copies * (self.max_growth / growth)
