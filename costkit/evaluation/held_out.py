"""Each row's out-of-fold probability and decision, which are kept in memory and never saved."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
lazy import pandas as pd

from costkit.dataset.dataset import Dataset
from costkit.decision.arrays import Floats, Ints
from costkit.decision.calibration import compute_positive_probability
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.ratio_sweep import RatioResult
from costkit.policy.policy import Policy
from costkit.policy.predictor import build_probability_columns


class _RatioPredictions(NamedTuple):
    probabilities: Floats
    actions: Ints


@dataclass(frozen=True)
class HeldOut:
    """The tested rows, at `input_row_indices` of an input with the index `input_index`.

    `predictions` has one entry per ratio of the policy's schedule. `estimator_probabilities` are
    by estimator name.
    """

    input_row_indices: Ints
    folds: Ints
    predictions: list[_RatioPredictions]
    estimator_probabilities: dict[str, Floats]
    input_index: pd.Index

    @classmethod
    def from_results(
        cls, dataset: Dataset, comparison: Comparison, results: list[RatioResult]
    ) -> Self:
        plan = comparison.plan
        fold_sizes = [fold.stop - fold.start for fold in plan.folds]
        table_row_indices = dataset.frame.index[plan.test_indices]
        predictions = [
            _RatioPredictions(result.candidate.probabilities.calibrated, result.selection.actions)
            for result in results
        ]
        return cls(
            input_row_indices=dataset.table.row_indices[table_row_indices],
            folds=np.arange(len(fold_sizes)).repeat(fold_sizes),
            predictions=predictions,
            estimator_probabilities={
                user_candidate.id.name: user_candidate.probabilities.calibrated
                for user_candidate in comparison.user_candidates
            },
            input_index=dataset.table.index,
        )

    def to_frame(self, policy: Policy, ratio: float) -> pd.DataFrame:
        """Return one row per input row, with missing values where it was not tested."""
        probabilities, actions = self.predictions[policy.schedule.find_nearest_index(ratio)]
        columns: dict[str, np.ndarray] = {"fold": self.folds}
        columns |= build_probability_columns(policy, probabilities)
        columns["decision"] = np.take(policy.action_values or policy.costs.actions, actions)
        for name, estimator_probabilities in self.estimator_probabilities.items():
            columns[f"probability_{name}"] = compute_positive_probability(estimator_probabilities)

        tested_rows = pd.DataFrame(columns, index=self.input_row_indices)
        all_rows = tested_rows.reindex(range(len(self.input_index)))
        return all_rows.set_axis(self.input_index)
