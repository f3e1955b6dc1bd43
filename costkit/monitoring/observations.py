"""The monitored rows: their columns, the policy's predictions, and the labels that exist."""

from dataclasses import dataclass

import numpy as np
lazy import pandas as pd

from costkit.dataset.labels import UNLABELLED
from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats, Ints
from costkit.decision.costs import CostMatrix
from costkit.monitoring.coverage import LabelCoverage
from costkit.policy.predictor import Predictor
from costkit.policy.reference_metrics import Reweighting
from costkit.results.monitoring import LabelMaturity


@dataclass(frozen=True, kw_only=True)
class Observations:
    """All monitored rows. Each array has one entry per row of `frame`."""

    predictor: Predictor
    frame: pd.DataFrame
    # As `predict` gives them.
    probabilities: Floats
    actions: Ints
    costs: CostMatrix
    # The class index, or `UNLABELLED` if the label is missing or immature.
    y: Ints
    maturity: LabelMaturity | None
    # How many rows of the population each row represents. It includes any `reweighting`.
    weights: Floats
    reweighting: Reweighting | None
    # Rows of one group are not independent.
    groups: Ints
    coverage: LabelCoverage
    # The maximum fraction of rows to flag, or None if the policy has no capacity.
    max_flag_rate: float | None
    # The fraction of rows that the table's `decision` column flags differently than `actions`.
    disagreement_rate: float
    slice_column: str | None
    notes: list[str]

    def select_labelled(self, row_indices: Ints) -> Ints:
        """Return those of `row_indices` that have a label."""
        return row_indices[self.y[row_indices] != UNLABELLED]

    def build_targets(self, row_indices: Ints) -> Targets:
        """Return the targets of labelled rows. Unlike in training, a class may be absent."""
        y = self.y[row_indices]
        costs = self.costs.take(row_indices)
        weights = self.weights[row_indices] * self.coverage.label_weights[row_indices]
        class_weight = np.ones(costs.n_classes)
        savings_origin = costs.savings_origin(y, weights)
        return Targets(y, weights, class_weight, self.groups[row_indices], costs, savings_origin)
