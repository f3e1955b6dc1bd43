"""Detection of target leakage: columns that predict the label too well to precede it."""

from collections.abc import Mapping

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.decision.arrays import Bools, Floats, Ints

_MAX_SAMPLED_NEGATIVES = 20_000

# A column is a leakage candidate from this single-column ROC AUC,
_MIN_LEAKAGE_AUC = 0.98
# or if its missing rate differs by more than this between the classes,
_MAX_MISSING_RATE_GAP = 0.6
# or if more than this fraction of the positives have values that no negative has.
_MAX_EXCLUSIVE_FRACTION = 0.2
_MAX_EXCLUSIVE_LEVELS = 10
_MIN_EXCLUSIVE_ROWS = 20

# A column is dominant if its ROC AUC exceeds the minimum, and every other's by the margin.
_MIN_DOMINANT_AUC = 0.78
_MIN_AUC_MARGIN = 0.14


def find_leakage_candidates(
    frame: pd.DataFrame, kinds: Mapping[str, str], is_positive: Bools, groups: Ints
) -> tuple[dict[str, str], str | None]:
    """Find the columns of `kinds` that may leak the label.

    Returns
    -------
    reasons : dict
        The evidence against each candidate, the strongest predictor first.
    dominant_column : str or None
        A column that is not a candidate but predicts far better than all others. A leak often
        does, but so does a patient's age.
    """
    negative_indices = np.flatnonzero(~is_positive)
    stride = 1 + len(negative_indices) // _MAX_SAMPLED_NEGATIVES
    sample_indices = np.concatenate([np.flatnonzero(is_positive), negative_indices[::stride]])
    sample = frame.iloc[sample_indices]
    sample_is_positive = is_positive[sample_indices]
    folds = pd.factorize(groups[sample_indices])[0] % 2

    auc_by_name = {}
    reason_by_name = {}
    for name, kind in kinds.items():
        column = sample[name]
        bins = _assign_bins(column, kind)
        auc = _compute_out_of_fold_auc(bins, sample_is_positive, folds)
        auc_by_name[name] = auc
        reason = _describe_leakage(column, kind, bins, auc, sample_is_positive)
        if reason:
            reason_by_name[name] = reason

    ranked_names = sorted(auc_by_name, key=auc_by_name.__getitem__, reverse=True)
    reasons = {name: reason_by_name[name] for name in ranked_names if name in reason_by_name}
    if len(ranked_names) <= 2 or ranked_names[0] in reasons:
        return reasons, None

    # With few independent positives, some column has a far higher AUC by chance.
    positive_group_count = len(np.unique(groups[is_positive]))
    margin = _MIN_AUC_MARGIN + 0.3 / np.sqrt(positive_group_count)
    best_name, runner_up_name = ranked_names[:2]
    min_auc = max(_MIN_DOMINANT_AUC, auc_by_name[runner_up_name] + margin)
    dominant_column = best_name if auc_by_name[best_name] > min_auc else None
    return reasons, dominant_column


def is_constant_in_one_class(column: pd.Series, y: Ints) -> bool:
    """Return whether one class nearly always has one value, such as 0, and the others do not."""
    codes, _ = pd.factorize(column.values, use_na_sentinel=False)
    if np.bincount(codes).max() < 0.9 * np.bincount(y).min():
        return False

    for label in np.unique(y):
        is_in_class = y == label
        differs_from_mode = codes != np.bincount(codes[is_in_class]).argmax()
        rate_in_class = differs_from_mode[is_in_class].mean()
        rate_elsewhere = differs_from_mode[~is_in_class].mean()

        count_elsewhere = differs_from_mode[~is_in_class].sum()
        expected_count_in_class = rate_elsewhere * is_in_class.sum()
        is_significant = count_elsewhere >= 5 and expected_count_in_class > 10
        if is_significant and rate_in_class < 0.05 and rate_elsewhere > 0.15 + 15 * rate_in_class:
            return True
    return False


def _describe_leakage(
    column: pd.Series, kind: str, bins: Ints, auc: float, is_positive: Bools
) -> str | None:
    """Return the first evidence that `column` leaks the label, worded for the report."""
    is_missing = pd.isna(column.values)
    positive_missing_rate = is_missing[is_positive].mean()
    negative_missing_rate = is_missing[~is_positive].mean()
    if abs(positive_missing_rate - negative_missing_rate) > _MAX_MISSING_RATE_GAP:
        return (
            f"it is missing in {positive_missing_rate:.0%} of the rare rows and "
            f"{negative_missing_rate:.0%} of the others"
        )

    if auc >= _MIN_LEAKAGE_AUC:
        return f"alone it predicts the label with a ROC AUC of {auc:.2f}"

    exclusive_fraction = _compute_exclusive_fraction(bins, is_positive)
    if exclusive_fraction > _MAX_EXCLUSIVE_FRACTION:
        return f"some of its values occur in rare rows alone, {exclusive_fraction:.0%} of them"

    if kind == "number" and is_constant_in_one_class(column, is_positive.astype(int)):
        return "it has one value in nearly all rows of one label, but not of the other"
    return None


def _assign_bins(column: pd.Series, kind: str) -> Ints:
    """Return each row's quantile bin for numbers and dates, and its level otherwise."""
    if kind not in ("number", "date"):
        return pd.factorize(column, use_na_sentinel=False)[0]

    values = convert_column_to_floats(column)
    # The positives come first in the sample, so the leading rows add bin edges for their class.
    bin_edges = np.union1d(_compute_bin_edges(values), _compute_bin_edges(values[:200]))
    # NaN sorts after infinity, and so gets a bin of its own.
    return np.append(bin_edges, np.inf).searchsorted(values)


def _compute_bin_edges(values: Floats) -> Floats:
    """Return up to 16 evenly spaced order statistics of the finite `values`."""
    sorted_values = np.sort(values[np.isfinite(values)])
    stride = 1 + len(sorted_values) // 16
    return sorted_values[::stride]


def _compute_out_of_fold_auc(bins: Ints, is_positive: Bools, folds: Ints) -> float:
    """Return the ROC AUC of each bin's positive rate, estimated on the other of two `folds`."""
    prevalence = is_positive.mean()
    scores = np.zeros(len(bins))
    for fold in (0, 1):
        is_test = folds == fold
        row_counts = np.bincount(bins, ~is_test)
        positive_counts = np.bincount(bins, ~is_test & is_positive)
        smoothed_rates = (positive_counts + prevalence) / (row_counts + 1)
        scores[is_test] = smoothed_rates[bins[is_test]]

    # Over thousands of columns, the rank sum is far faster than a threshold sweep.
    negative_scores = np.sort(scores[~is_positive])
    positive_scores = scores[is_positive]
    lower_counts = negative_scores.searchsorted(positive_scores)
    lower_or_equal_counts = negative_scores.searchsorted(positive_scores, "right")
    mean_rank = (lower_counts + lower_or_equal_counts).mean() / 2
    return float(mean_rank / len(negative_scores))


def _compute_exclusive_fraction(bins: Ints, is_positive: Bools) -> float:
    """Return the fraction of the positives in bins without negatives; 0 if there are many bins."""
    row_counts = np.bincount(bins)
    if np.count_nonzero(row_counts) > _MAX_EXCLUSIVE_LEVELS:
        return 0.0
    positive_counts = np.bincount(bins, is_positive)
    is_exclusive = (positive_counts == row_counts) & (row_counts >= _MIN_EXCLUSIVE_ROWS)
    return float(positive_counts[is_exclusive].sum() / is_positive.sum())
