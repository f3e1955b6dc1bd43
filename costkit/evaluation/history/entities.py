"""Detection of the columns that identify recurring entities, for a run that names none."""

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import is_named_like_id
from costkit.dataset.columns import find_candidate_kinds
from costkit.dataset.dataset import Dataset

_MAX_ENTITY_COLUMNS = 3
_MIN_ENTITY_COUNT = 40
# The fraction of rows whose entity has occurred before.
_MIN_RECURRENCE_RATE = 0.25
# Adjacent values of a measurement are about equally frequent, unlike those of an identifier.
_MAX_NEIGHBOUR_CORRELATION = 0.4
# A fine measurement, such as a mileage, also repeats a few times by chance.
_MIN_ROWS_PER_NUMERIC_CODE = 4
_MAX_COLUMN_CORRELATION = 0.5
_MAX_CORRELATION_ROWS = 2000


def detect_entities(dataset: Dataset) -> list[str]:
    """Return the likely entity columns: first those named like an ID, then the most diverse."""
    frame = dataset.frame
    kinds = find_candidate_kinds(dataset.table, frame, dataset.options)
    if dataset.options.splitting.group:
        kinds[dataset.table.resolve_column(dataset.options.splitting.group)] = "category"

    entity_counts = {}
    for name, kind in kinds.items():
        if kind not in ("number", "category"):
            continue
        counts = frame[name].value_counts(sort=False)
        is_recurring = counts.sum() - len(counts) >= _MIN_RECURRENCE_RATE * len(frame)
        if len(counts) < _MIN_ENTITY_COUNT or not is_recurring:
            continue
        is_identifier = kind == "category" or is_named_like_id(name)
        if is_identifier or (_is_numeric_code(counts) and not _is_correlated(frame, name)):
            entity_counts[name] = len(counts)

    names = sorted(entity_counts, key=lambda name: (is_named_like_id(name), entity_counts[name]))
    return names[::-1][:_MAX_ENTITY_COLUMNS]


def _is_numeric_code(counts: pd.Series) -> bool:
    """Return whether the numbers that index `counts` are whole, and arbitrary in their order."""
    values = counts.index.to_numpy()
    if not (np.isfinite(values).all() and np.array_equal(values, values.round())):
        return False
    if counts.mean() < _MIN_ROWS_PER_NUMERIC_CODE:
        return False
    log_counts = np.log(counts.sort_index().to_numpy())
    deviations = log_counts - log_counts.mean()
    autocovariance = deviations[1:] @ deviations[:-1]
    return bool(autocovariance <= _MAX_NEIGHBOUR_CORRELATION * (deviations @ deviations))


def _is_correlated(frame: pd.DataFrame, name: str) -> bool:
    """Return whether the size of a number follows that of another column, as a price's does."""
    sample = frame.iloc[:: len(frame) // _MAX_CORRELATION_ROWS + 1]
    ranks = sample.select_dtypes("number").rank()
    # Unlike `corrwith`, `corr` gives no warning for a constant or an empty column.
    correlations = pd.Series({other: ranks[[name, other]].corr().iloc[0, 1] for other in ranks})
    return bool((correlations.drop(name).abs() > _MAX_COLUMN_CORRELATION).any())
