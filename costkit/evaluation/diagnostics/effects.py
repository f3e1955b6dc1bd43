"""How the risk changes with each of the main columns, by the deployed model's contributions."""

from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.dataset import Dataset
from costkit.decision.arrays import Floats
from costkit.evaluation.diagnostics.binning import MISSING, OTHER, bin_column
from costkit.evaluation.training.score_source import RefittedModel
from costkit.policy.explanations import compute_column_contributions
from costkit.results.approval import EffectCurve
from costkit.seeds import create_row_rng

_SAMPLE_SIZE = 2000
_MAX_CURVES = 8
_BIN_COUNT = 8
_MAX_LEVELS = 9
_MIN_ROWS_PER_BIN = 10  # Fewer would be noise, and their level might identify a person.
# A curve is monotone if its net change is this fraction of its total variation, which lets steps
# against the trend make up a fifth.
_MIN_TREND = 0.6


class ColumnEffects(NamedTuple):
    """`sizes` are the standard deviations of the contributions. The largest have `curves`."""

    sizes: dict[str, float]
    curves: dict[str, EffectCurve]


def compute_column_effects(model: RefittedModel, dataset: Dataset) -> ColumnEffects:
    """Return the effects of the model's columns, or none if it only passes a score through."""
    if not model.has_column_effects:
        return ColumnEffects({}, {})
    calibrated_model = model.calibrated_model
    if not calibrated_model.calibration.is_informative:
        return ColumnEffects(dict.fromkeys(calibrated_model.encoder.input_names, 0.0), {})

    sample_indices = np.sort(create_row_rng(0).permutation(len(dataset.frame))[:_SAMPLE_SIZE])
    frame = dataset.frame.iloc[sample_indices]
    column_contributions = compute_column_contributions(calibrated_model, frame)
    sizes = {name: float(values.std()) for name, values in column_contributions.items()}

    curves = {}
    for name in sorted(sizes, key=lambda name: -sizes[name])[:_MAX_CURVES]:
        if sizes[name]:
            kind = dataset.table.types[name].kind
            importance = sizes[name] / sum(sizes.values())
            curves[name] = _build_curve(frame[name], kind, column_contributions[name], importance)
    return ColumnEffects(sizes, curves)


def _build_curve(
    column: pd.Series, kind: str, row_contributions: Floats, importance: float
) -> EffectCurve:
    # A column that is mostly missing gets fewer bins, so that they are large enough to show.
    bin_count = int(np.clip(column.count() // (2 * _MIN_ROWS_PER_BIN), 2, _BIN_COUNT))
    bins = bin_column(column, bin_count, _MAX_LEVELS)
    row_counts = np.bincount(bins.codes)
    is_shown = (row_counts >= _MIN_ROWS_PER_BIN) & (kind != "text")
    all_means = np.bincount(bins.codes, row_contributions) / row_counts
    means = all_means[is_shown]
    labels = bins.categories[is_shown]

    is_ordered = kind != "category"
    direction = "mixed"
    if is_ordered:
        direction = _find_direction(means[~labels.isin([MISSING, OTHER])])
    return EffectCurve(
        direction, labels.tolist(), means.round(3).tolist(), round(importance, 3), is_ordered
    )


def _find_direction(means: Floats) -> str:
    steps = np.diff(means)
    trend = steps.sum() / (np.abs(steps).sum() or 1)
    if abs(trend) <= _MIN_TREND:
        return "mixed"
    return "up" if trend > 0 else "down"
