"""Refits on windows of the most recent labelled rows, and the selection of one of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Ints
from costkit.monitoring.observations import Observations
from costkit.monitoring.refits import FOLD_COUNT, Refits
from costkit.parallel import ParallelMap
from costkit.results.monitoring import RefitTrial

# A refit needs this many positives, and as many negatives.
_MIN_CLASS_ROWS = 20
# The long window has enough positives for a precise estimate. The short one detects a recent
# change, which the long one would dilute.
_WINDOW_POSITIVES = (400, 3 * _MIN_CLASS_ROWS)


class Period(NamedTuple):
    """Consecutive rows in time. The `name` is None for a table that is not split by time."""

    name: str | None
    row_indices: Ints


def run_trials(
    observations: Observations, periods: Sequence[Period], parallel_map: ParallelMap
) -> tuple[RefitTrial, Refits] | tuple[None, None]:
    """Return the trial with the most severe result and its refits, if the labels allow any.

    `periods` are in ascending order of time.
    """
    results = []
    for window in _select_windows(observations, periods):
        refits = Refits(observations, window.row_indices)
        if not refits.has_all_classes_in_folds:
            continue
        trial = RefitTrial(
            window.name,
            len(window.row_indices),
            int(np.count_nonzero(observations.y[window.row_indices])),
            recalibration=refits.recalibration,
            retraining=refits.evaluate_retraining(parallel_map),
            has_ranking_collapsed=refits.has_ranking_collapsed,
        )
        results.append((trial, refits))
    if not results:
        return None, None
    return max(results, key=lambda result: _get_severity(result[0]))


def _select_windows(observations: Observations, periods: Sequence[Period]) -> Iterator[Period]:
    """Yield a window of labelled rows for each count in `_WINDOW_POSITIVES`.

    A window consists of the fewest latest periods that hold that many positives, and has the name
    of its first period. A window with too few rows of a class is skipped.
    """
    y = observations.y
    labelled_indices = [observations.select_labelled(period.row_indices) for period in periods]
    positive_counts = [np.count_nonzero(y[row_indices]) for row_indices in labelled_indices]
    cumulative_from_latest = np.cumsum(positive_counts[::-1])
    period_counts = np.searchsorted(cumulative_from_latest, _WINDOW_POSITIVES) + 1
    start_indices = (len(periods) - period_counts).clip(min=0)

    for start_index in dict.fromkeys(start_indices.tolist()):
        row_indices = np.concatenate(labelled_indices[start_index:])
        class_counts = np.bincount(y[row_indices], minlength=observations.costs.n_classes)
        minority_count = min(class_counts[0], class_counts[1:].sum())
        if minority_count >= _MIN_CLASS_ROWS and class_counts.min() >= FOLD_COUNT:
            yield Period(periods[start_index].name, row_indices)


def _get_severity(trial: RefitTrial) -> tuple[bool, bool, bool]:
    """Return a sort key that is highest for the trial with the most severe result."""
    return (
        trial.retraining.is_recommended,
        trial.has_ranking_collapsed,
        trial.recalibration.is_recommended,
    )
