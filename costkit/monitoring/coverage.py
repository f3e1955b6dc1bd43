"""Label coverage: whether the labelled rows represent all rows.

A policy's decisions often determine which rows are labelled (Lakkaraju et al. 2017).
"""

import math
from typing import NamedTuple

import numpy as np

from costkit.dataset.labels import UNLABELLED
from costkit.decision.arrays import Bools, Floats, Ints, safe_divide
from costkit.results.monitoring import Coverage

# An audit is sized to this many expected positives: it detects a doubled rate with 80% power.
_AUDIT_POSITIVES = 10
_MIN_AUDIT_ROWS = 30
# An audit is accepted if it has this fraction of the required rows.
_MIN_AUDIT_COMPLETION = 0.8
# With this many expected positives, the probability of observing none is below 1%.
_MIN_EXPECTED_POSITIVES = 5


class LabelCoverage(NamedTuple):
    """Which rows have labels, and the weights that correct for their selection."""

    kind: Coverage
    # How many rows each row's label represents: the inverse of the rate at which it was labelled.
    label_weights: Floats
    # How many randomly chosen rows to label for the labels to become representative, if known.
    audit_size: int | None = None

    @property
    def is_representative(self) -> bool:
        """Whether the weighted labels represent all rows."""
        return self.kind in ("all", "audited")


def assess_coverage(
    y: Ints, risks: Floats, is_flagged: Bools, is_mature: Bools, *, has_only_flagged_rows: bool
) -> LabelCoverage:
    """Compare the labels of the flagged and the unflagged rows, among the mature rows.

    An immature row lacks its label whatever its decision was, so it is no evidence of selection.
    `risks` are the predicted probabilities of the positive class.
    """
    coverage = _compare_strata(
        y[is_mature],
        risks[is_mature],
        is_flagged[is_mature],
        has_only_flagged_rows=has_only_flagged_rows,
    )
    label_weights = np.ones(len(y))
    label_weights[is_mature] = coverage.label_weights
    return coverage._replace(label_weights=label_weights)


def _compare_strata(
    y: Ints, risks: Floats, is_flagged: Bools, *, has_only_flagged_rows: bool
) -> LabelCoverage:
    is_labelled = y != UNLABELLED
    unit_weights = np.ones(len(y))
    if not is_labelled.any():
        return LabelCoverage("none", unit_weights)
    if has_only_flagged_rows:
        return LabelCoverage("flagged", unit_weights)
    if _has_only_positive_labels(y, is_labelled):
        return LabelCoverage("positives", unit_weights, _compute_audit_size(risks))

    # The two strata are the unflagged rows (0) and the flagged rows (1).
    strata = is_flagged.astype(int)
    label_rates = safe_divide(np.bincount(strata, is_labelled, 2), np.bincount(strata, minlength=2))
    label_weights = safe_divide(1, label_rates)[strata]

    # If one stratum lacks labels, the coverage is named after the other.
    kinds_if_unlabelled: tuple[Coverage, Coverage] = ("flagged", "passed")
    for stratum, kind_if_unlabelled in enumerate(kinds_if_unlabelled):
        is_in_stratum = strata == stratum
        if not is_in_stratum.any():
            continue
        audit_size = _compute_audit_size(risks[is_in_stratum])
        stratum_counts = _LabelCounts.from_mask(y, risks, is_labelled & is_in_stratum)

        if label_rates[stratum] < label_rates.max() / 2:
            if _is_complete_audit(stratum_counts, audit_size):
                return LabelCoverage("audited", label_weights)
            return LabelCoverage(kind_if_unlabelled, unit_weights, audit_size)

        other_counts = _LabelCounts.from_mask(y, risks, is_labelled & ~is_in_stratum)
        if _is_filled_with_negatives(stratum_counts, other_counts):
            return LabelCoverage(kind_if_unlabelled, unit_weights, audit_size)
    return LabelCoverage("all", label_weights)


class _LabelCounts(NamedTuple):
    """Counts of the labelled rows of one stratum."""

    row_count: int
    positive_count: int
    expected_positive_count: float

    @classmethod
    def from_mask(cls, y: Ints, risks: Floats, row_mask: Bools) -> _LabelCounts:
        return cls(
            row_count=int(row_mask.sum()),
            positive_count=int(np.count_nonzero(y[row_mask])),
            expected_positive_count=float(risks[row_mask].sum()),
        )


def _has_only_positive_labels(y: Ints, is_labelled: Bools) -> bool:
    if is_labelled.all() or is_labelled.sum() < _AUDIT_POSITIVES:
        return False
    return bool((y[is_labelled] > 0).all())


def _is_complete_audit(counts: _LabelCounts, audit_size: int) -> bool:
    """Return whether a stratum's few labels can be a random sample of sufficient size."""
    # Labels also come from complaints, but nearly all of those are positive.
    max_positive_count = max(counts.row_count / 2, 3 * counts.expected_positive_count)
    is_random = counts.positive_count < max_positive_count
    return is_random and counts.row_count >= _MIN_AUDIT_COMPLETION * audit_size


def _is_filled_with_negatives(counts: _LabelCounts, other_counts: _LabelCounts) -> bool:
    """Return whether a stratum's rows seem to be recorded as negative without being checked."""
    # If the model overestimates the risk in the other stratum, expect fewer positives here too.
    calibration_ratio = safe_divide(
        other_counts.positive_count, other_counts.expected_positive_count
    )
    expected_count = counts.expected_positive_count * min(float(calibration_ratio), 1)
    return counts.positive_count == 0 and expected_count >= _MIN_EXPECTED_POSITIVES


def _compute_audit_size(risks: Floats) -> int:
    """Return how many of these rows are expected to hold `_AUDIT_POSITIVES` positives."""
    required_count = math.ceil(_AUDIT_POSITIVES / risks.mean())
    return min(max(required_count, _MIN_AUDIT_ROWS), len(risks))
