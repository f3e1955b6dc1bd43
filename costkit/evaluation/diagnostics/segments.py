"""The recommended decisions within each segment, and tests for segments with worse metrics."""

from dataclasses import dataclass

import numpy as np
lazy import pandas as pd
lazy from scipy.special import ndtri

from costkit.dataset.targets import Targets
from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.decision.calibration import compute_positive_probability
from costkit.evaluation.diagnostics.binning import bin_column
from costkit.evaluation.estimation import find_flagged_rows
from costkit.evaluation.intervals import estimate_quotient
from costkit.evaluation.ratio_costs import RatioCosts
from costkit.results.approval import Segment

_BIN_COUNT = 4
_MAX_SEGMENTS_PER_COLUMN = 24
# The chance of any false discovery in a run, divided among all tails by Bonferroni's correction.
_FAMILY_ERROR_RATE = 0.05
_TAILS_PER_SEGMENT = 3  # One for recall, and two for calibration.
# A significant difference is reported only from this size.
_MIN_RECALL_GAP = 0.1
_MIN_RISK_FACTOR = 1.25


def compute_segments(
    costs: RatioCosts, actions: Ints, probabilities: Floats, frame: pd.DataFrame
) -> list[Segment]:
    """Return the segments of each column of `frame`, which holds the test rows."""
    binned_columns = {
        str(name): bin_column(column, _BIN_COUNT, _MAX_SEGMENTS_PER_COLUMN)
        for name, column in frame.items()
    }
    segment_count = sum(len(bins.categories) for bins in binned_columns.values())
    if not segment_count:
        return []

    analysis = _SegmentAnalysis(
        costs,
        actions,
        row_costs=costs.compute_row_costs(actions),
        is_flagged=find_flagged_rows(costs.targets, actions),
        risks=compute_positive_probability(probabilities),
        z_threshold=-ndtri(_FAMILY_ERROR_RATE / _TAILS_PER_SEGMENT / segment_count),
    )
    segments = []
    for column_name, bins in binned_columns.items():
        for code, value in enumerate(bins.categories):
            segments.append(analysis.describe_segment(column_name, value, bins.codes == code))
    return segments


@dataclass(frozen=True)
class _SegmentAnalysis:
    """The decisions on all test rows, from which a mask selects each segment."""

    costs: RatioCosts
    actions: Ints
    row_costs: Floats
    is_flagged: Bools
    risks: Floats
    z_threshold: float

    def describe_segment(self, column_name: str, value: str, row_mask: Bools) -> Segment:
        targets = self.costs.targets[row_mask]
        weights = targets.weights
        positive_weights = weights * targets.is_positive
        is_flagged = self.is_flagged[row_mask]
        risks = self.risks[row_mask]

        # Each interval allows for one unseen positive, which gets the most expensive action.
        unseen_weight = self.costs.positive_weight
        unseen_cost = self.costs.positive_costs[np.unique(self.actions[row_mask])].max()
        cost = estimate_quotient(
            targets, self.row_costs[row_mask], weights, (unseen_cost, unseen_weight)
        )
        flag_rate = estimate_quotient(targets, weights * is_flagged, weights)
        observed_rate = estimate_quotient(
            targets, positive_weights, weights, (unseen_weight, unseen_weight)
        )
        recall = estimate_quotient(
            targets, positive_weights * is_flagged, positive_weights, (0, unseen_weight)
        )
        has_positives = positive_weights.any()

        worse_metrics = []
        if self._has_lower_recall(row_mask):
            worse_metrics.append("recall")
        if self._is_miscalibrated(targets, risks):
            worse_metrics.append("calibration")
        return Segment(
            column=column_name,
            value=value,
            row_count=len(targets),
            positive_count=int(targets.is_positive.sum()),
            cost_per_row=cost.value,
            interval=cost.interval,
            flag_rate=flag_rate.value,
            flag_rate_interval=flag_rate.clip_interval(0, 1).interval,
            recall=recall.value if has_positives else None,
            recall_interval=recall.clip_interval(0, 1).interval if has_positives else None,
            predicted_rate=targets.compute_mean(risks),
            observed_rate=observed_rate.value,
            observed_interval=observed_rate.clip_interval(0, 1).interval,
            worse_metrics=worse_metrics,
        )

    def _has_lower_recall(self, row_mask: Bools) -> bool:
        """Test the segment's recall against that of all other rows."""
        targets = self.costs.targets
        positive_weights = targets.weights * targets.is_positive
        inside_weights = positive_weights * row_mask
        outside_weights = positive_weights * ~row_mask
        if not (inside_weights.any() and outside_weights.any()):
            return False
        contrast = outside_weights / outside_weights.sum() - inside_weights / inside_weights.sum()
        recall_gap = contrast @ self.is_flagged

        # The larger of the cluster-robust and the binomial variance.
        recall = np.average(self.is_flagged, weights=positive_weights)
        group_residuals = targets.sum_by_group(contrast * (self.is_flagged - recall))
        binomial_variance = recall * (1 - recall) * contrast @ contrast
        standard_error = np.sqrt(max(group_residuals @ group_residuals, binomial_variance))
        return bool(recall_gap > max(_MIN_RECALL_GAP, self.z_threshold * standard_error))

    def _is_miscalibrated(self, targets: Targets, risks: Floats) -> bool:
        """Test the segment's positive rate against its mean predicted risk."""
        residuals = targets.weights * (targets.is_positive - risks)
        group_residuals = targets.sum_by_group(residuals)
        binomial_variance = targets.weights**2 @ (risks * (1 - risks))
        standard_error = np.sqrt(max(group_residuals @ group_residuals, binomial_variance))
        is_significant = abs(residuals.sum()) > self.z_threshold * standard_error

        risk_factor = safe_divide(targets.prevalence, targets.compute_mean(risks))
        is_small = 1 / _MIN_RISK_FACTOR < risk_factor < _MIN_RISK_FACTOR
        return bool(is_significant and not is_small)
