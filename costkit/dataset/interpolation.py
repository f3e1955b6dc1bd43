"""Detection of files that were oversampled with SMOTE.

A synthetic row lies on the line segment between two real rows of its class.
"""

from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from costkit.dataset.copies import select_continuous_columns
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.errors import InputError
from costkit.seeds import create_row_rng

_PROBE_COUNT = 100
_NEIGHBOR_COUNT = 20
_MIN_COLUMNS = 3
_MAX_COLUMNS = 30
_LARGE_SAMPLE_SIZE = 50_000
# If many rows were generated from few, all neighbours of a row lie on its own segment, so its
# control point does too. In a small sample, the neighbours come from several segments.
_SMALL_SAMPLE_SIZE = 300
# Tolerated deviations from a straight line, in radians. Coarser rounding needs a larger one.
_ANGLE_TOLERANCES = np.array([0.02, 0.06, 0.15, 0.3])
_MIN_INTERPOLATED_FRACTION = 0.17


def reject_interpolated_rows(frame: pd.DataFrame, y: Ints, label_names: Sequence[str]) -> None:
    """Raise if far more rows are interpolated in one class than in another.

    Some tables have collinear rows by nature, but then in every class.
    """
    X = np.nan_to_num(select_continuous_columns(frame, _MAX_COLUMNS))
    if X.shape[1] < _MIN_COLUMNS:
        return

    labels = range(len(label_names))
    fractions = np.array([_estimate_interpolated_fraction(X[y == label]) for label in labels])
    if fractions.max() > _MIN_INTERPOLATED_FRACTION + 3 * fractions.min():
        label_name = label_names[int(fractions.argmax())]
        raise InputError(
            "The file seems to have been balanced with SMOTE or a method like it: at least "
            f"{fractions.max():.0%} of the {label_name!r} rows lie on a straight line "
            "between two others. Such rows make noise look predictable, and hide the real base "
            "rate. Give the original file: costkit tries SMOTE itself, on training rows only."
        )


def _estimate_interpolated_fraction(X: Floats) -> float:
    """Return the fraction of rows that lie between two others, in excess of chance."""
    sample_indices = create_row_rng(0).permutation(len(X))[:_LARGE_SAMPLE_SIZE]
    X = pd.DataFrame(X[sample_indices]).drop_duplicates().to_numpy()
    if len(X) < 3 * _NEIGHBOR_COUNT:
        return 0.0

    centered = X - np.median(X, axis=0)
    interdecile_ranges = np.ptp(np.quantile(X, [0.1, 0.9], axis=0), axis=0)
    spreads = np.where(interdecile_ranges > 0, interdecile_ranges, centered.std(axis=0))
    scaled = centered / spreads.clip(min=1e-40)

    fractions = [0.0]
    for size in {min(_LARGE_SAMPLE_SIZE, len(X)), min(_SMALL_SAMPLE_SIZE, len(X))}:
        fractions.append(_compute_excess_collinearity(centered[:size], scaled[:size]))
    return max(fractions)


def _compute_excess_collinearity(unscaled: Floats, scaled: Floats) -> float:
    """Return the fraction of probe rows between two neighbours, minus twice the chance fraction.

    The chance fraction is high where rows fill a plane. It is measured at control points: each
    probe, displaced by a random combination of the offsets to its neighbours.
    """
    probes = scaled[:_PROBE_COUNT, None]
    # SMOTE may have searched for neighbours in either space. Shape: (space, probe, neighbour,
    # column).
    offsets = np.array([scaled[_find_probe_neighbors(X)] - probes for X in (unscaled, scaled)])

    coefficient_shape = (*offsets.shape[:2], 1, _NEIGHBOR_COUNT)
    coefficients = create_row_rng(0).normal(0, 0.4 / _NEIGHBOR_COUNT**0.5, coefficient_shape)
    control_offsets = offsets - coefficients @ offsets

    observed_fractions = _is_between_neighbors(offsets).any(axis=0).mean(axis=0)
    chance_fractions = _is_between_neighbors(control_offsets).any(axis=0).mean(axis=0)
    return float(np.max(observed_fractions - 2 * chance_fractions))


def _find_probe_neighbors(X: Floats) -> Ints:
    """Return the indices of the nearest neighbours of the first `_PROBE_COUNT` rows."""
    # The squared norm of the probe is omitted, since it does not affect the ranking.
    distances = (X * X).sum(axis=1) - 2 * X[:_PROBE_COUNT] @ X.T
    np.fill_diagonal(distances, np.inf)
    return np.argpartition(distances, _NEIGHBOR_COUNT, axis=1)[:, :_NEIGHBOR_COUNT]


def _is_between_neighbors(offsets: Floats) -> Bools:
    """Return whether two of a point's offsets to its neighbours have opposite directions.

    `offsets` has shape (..., neighbour, column), and the result (..., angle tolerance). Offsets of
    equal length, or in one or two columns only, indicate a grid or a trend and do not count.
    """
    lengths = np.linalg.norm(offsets, axis=-1, keepdims=True).clip(min=1e-100)
    directions = offsets / lengths
    changed_column_counts = np.count_nonzero(np.abs(directions) > 0.02, axis=-1, keepdims=True)
    directions *= changed_column_counts >= _MIN_COLUMNS

    # 1 for a pair of exactly opposite offsets.
    opposite_cosines = -directions @ directions.swapaxes(-1, -2)
    length_ratios = lengths / lengths.swapaxes(-1, -2)
    equal_length_cosines = opposite_cosines * (np.abs(length_ratios - 1) < 0.05)

    min_cosines = np.cos(_ANGLE_TOLERANCES)
    max_cosine = opposite_cosines.max(axis=(-1, -2))[..., None]
    max_equal_length_cosine = equal_length_cosines.max(axis=(-1, -2))[..., None]
    return (max_cosine > min_cosines) & (max_equal_length_cosine < min_cosines)
