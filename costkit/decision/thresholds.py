"""Exact threshold search over every distinct score and both constant rules."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from costkit.decision.arrays import Floats, validate_labels_and_scores, validate_weights
from costkit.decision.costs import CostMatrix
from costkit.decision.metrics import METRICS, Metric, sweep_thresholds, validate_and_sweep
from costkit.errors import CostkitWarning, build_unknown_name_error


def threshold_table(
    y: ArrayLike,
    scores: ArrayLike,
    costs: CostMatrix | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Tabulate the counts, metrics and cost of `score >= threshold`, from flag-none to flag-all.

    Parameters
    ----------
    y, scores : array-like
        Labels as 0 and 1, and scores that are higher for positives.
    costs : CostMatrix, optional
        Adds the column `cost`, the total cost.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import CostMatrix, threshold_table
    >>> table = threshold_table([0, 1, 0], [0.1, 0.2, 0.9], CostMatrix(fp=1, fn=10))
    >>> table[["threshold", "recall", "cost"]]
       threshold  recall  cost
    0        inf     0.0  10.0
    1        0.9     0.0  11.0
    2        0.2     1.0   1.0
    3        0.1     1.0   2.0
    """
    thresholds, counts = validate_and_sweep(y, scores, sample_weight, all_scores=True)
    columns = {"threshold": thresholds, **vars(counts), "flag_rate": counts.flag_rate}
    columns |= {name: metric(counts) for name, metric in METRICS.items()}

    if costs is not None:
        _, gains = _sweep_gains(y, scores, costs, sample_weight, all_scores=True)
        flag_none_cost = costs.constant_totals(y, sample_weight)[0]
        columns["cost"] = flag_none_cost - gains

    # The last threshold, -inf, is redundant: the lowest score already flags every row.
    return pd.DataFrame(columns).iloc[:-1]


def best_threshold(
    y: ArrayLike,
    scores: ArrayLike,
    objective: CostMatrix | str | Metric,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Find the threshold with the least cost or the highest metric for `score >= threshold`.

    It is inf for flag-none and -inf for flag-all.

    Parameters
    ----------
    y, scores : array-like
        Labels as 0 and 1, and scores that are higher for positives.
    objective : CostMatrix, str or callable
        Costs, the name of a metric of `Confusion` such as "f1", or a function of a `Confusion`
        that false positives never improve.
    sample_weight : array-like, optional
        The number of rows that each row represents.

    Examples
    --------
    >>> from costkit import CostMatrix, best_threshold
    >>> y, scores = [0, 1, 0, 1, 0], [0.1, 0.2, 0.3, 0.4, 0.9]
    >>> best_threshold(y, scores, "f1"), best_threshold(y, scores, CostMatrix(fp=10, fn=1))
    (0.2, inf)
    """
    if isinstance(objective, CostMatrix):
        thresholds, gains = _sweep_gains(y, scores, objective, sample_weight)
        return select_best_threshold(thresholds, gains)

    metric = _resolve_metric(objective)
    thresholds, counts = validate_and_sweep(y, scores, sample_weight)
    threshold = select_best_threshold(thresholds, metric(counts))
    if np.isinf(threshold):
        flagged = "nobody" if threshold > 0 else "everyone"
        warnings.warn(
            f"The best rule is constant: it flags {flagged}. "
            "To weigh both kinds of error, tune for a CostMatrix.",
            CostkitWarning,
            stacklevel=2,
        )
    return threshold


def select_best_threshold(thresholds: Floats, objective_values: Floats) -> float:
    """Return the one of the decreasing `thresholds` that maximises `objective_values`.

    Ties go to flag-none, then to flag-all, then to the threshold that flags fewer rows.
    """
    best_index = int(objective_values.argmax())
    ties_with_flag_all = objective_values[-1] == objective_values[best_index]
    if best_index > 0 and ties_with_flag_all:
        return float(thresholds[-1])
    return float(thresholds[best_index])


def _resolve_metric(objective: str | Metric) -> Metric:
    if not isinstance(objective, str):
        return objective
    if objective not in METRICS:
        raise build_unknown_name_error("metric", objective, METRICS)
    return METRICS[objective]


def _sweep_gains(
    y: ArrayLike,
    scores: ArrayLike,
    costs: CostMatrix,
    sample_weight: ArrayLike | None,
    *,
    all_scores: bool = False,
) -> tuple[Floats, Floats]:
    """Return decreasing thresholds, and the cost that each one saves over flag-none."""
    if costs.is_binary and not costs.is_per_row:
        thresholds, counts = validate_and_sweep(y, scores, sample_weight, all_scores=all_scores)
        gain_per_negative, gain_per_positive = costs.gain([0, 1])
        return thresholds, counts.fp * gain_per_negative + counts.tp * gain_per_positive

    # With the rows that gain from a flag as positives, weighted by the size of the gain, `tp` sums
    # the gains and `fp` the losses.
    is_positive, scores = validate_labels_and_scores(y, scores)
    row_gains = costs.gain(is_positive) * validate_weights(sample_weight, len(scores))
    thresholds, totals = sweep_thresholds(
        row_gains > 0, scores, np.abs(row_gains), all_scores=all_scores
    )
    return thresholds, totals.tp - totals.fp
