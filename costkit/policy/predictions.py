"""The arrays that a predictor produces for a set of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Floats, Ints


class Predictions(NamedTuple):
    """Arrays with one entry per row. One that was not requested has the shape (row_count, 0).

    Under a capacity, `relative_costs` (by row and action) and `days` (the time, for a capacity
    per period) are the inputs of the allocation. `expected_savings` and `ranks` are its outputs.
    """

    probabilities: Floats
    actions: Ints
    relative_costs: Floats
    days: Floats
    expected_savings: Floats
    ranks: Ints
    reasons: np.ndarray

    @classmethod
    def from_actions(cls, probabilities: Floats, actions: Ints) -> Predictions:
        """Return predictions in which all the optional arrays are empty."""
        empty: np.ndarray = np.empty((len(actions), 0))
        return cls(probabilities, actions, empty, empty, empty, empty, empty)

    @classmethod
    def from_batches(cls, batches: Sequence[Predictions]) -> Predictions:
        """Return the concatenation of `batches`."""
        arrays_by_field = zip(*batches, strict=True)
        return cls._make(np.concatenate(arrays) for arrays in arrays_by_field)

    def split_at(self, row_count: int) -> tuple[Predictions, Predictions]:
        """Return the first `row_count` rows, and the remaining ones."""
        head = Predictions._make(array[:row_count] for array in self)
        tail = Predictions._make(array[row_count:] for array in self)
        return head, tail
