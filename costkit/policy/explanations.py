"""Explanations of a row's risk: each input column's contribution to the model's log-odds."""

from collections import defaultdict
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.decision.arrays import Bools, Floats, safe_divide
from costkit.errors import InputError
from costkit.features.columns import ColumnView
from costkit.features.derived import HashedCategoryGroup, get_input_columns
from costkit.features.target_encoder import OneHotRegression
from costkit.io.cells.strings import cast_to_text
from costkit.io.streaming import Batch
from costkit.policy.calibrated_model import CalibratedModel

_MAX_REASONS = 20
_MAX_CELL_CHARACTERS = 60
_MAX_DECIMALS = 4
# Added to each coefficient's magnitude, so that all-zero coefficients give an equal split.
_EPSILON = 1e-9


def validate_reasons(calibrated_model: CalibratedModel, reason_count: int) -> None:
    """Raise unless `reason_count` is in range and the model can compute contributions."""
    if not isinstance(reason_count, Integral) or not 1 <= reason_count <= _MAX_REASONS:
        raise InputError(
            f"`reasons` is a number from 1 to {_MAX_REASONS}, such as 3, not {reason_count!r}."
        )
    if not calibrated_model.model.supports_contributions:
        raise InputError(
            "This policy was saved without the training statistics that `reasons` needs. "
            "Evaluate again."
        )


def compute_column_contributions(
    calibrated_model: CalibratedModel, frame: pd.DataFrame
) -> dict[str, Floats]:
    """Return each input column's contribution to the log-odds of each row.

    A row's contributions add up to its log-odds minus those of an average row. The contribution
    of a derived column is split equally among the columns that it is computed from.
    """
    columns = ColumnView(frame)
    table_encoder = calibrated_model.encoder
    X = table_encoder.transform(columns)
    feature_contributions = _compute_feature_contributions(calibrated_model, X)

    # Each encoder produces a block of adjacent features.
    block_ends = np.cumsum([len(encoder.level_counts) for _, encoder in table_encoder.columns])
    blocks = np.split(feature_contributions, block_ends[:-1], axis=1)

    column_contributions: dict[str, Floats] = defaultdict(lambda: np.zeros(len(frame)))
    for (source, encoder), block in zip(table_encoder.columns, blocks, strict=True):
        for component, values in _split_by_component(source, encoder, block.sum(axis=1), columns):
            names = get_input_columns(component)
            for name in names:
                column_contributions[name] += values / len(names)
    return dict(column_contributions)


def format_reasons(
    column_contributions: dict[str, Floats], is_high_risk: Bools, batch: Batch, reason_count: int
) -> np.ndarray:
    """Return texts such as "amount = 950 raises the risk", of shape (row_count, reason_count).

    The columns are ordered by descending contribution where `is_high_risk`, and by ascending
    contribution elsewhere. A column that contributes nothing comes last, as None.
    """
    names = list(column_contributions)
    contribution_matrix = np.column_stack(list(column_contributions.values()))
    row_count = len(contribution_matrix)
    row_indices = np.arange(row_count)

    priorities = contribution_matrix * np.where(is_high_risk, 1.0, -1.0)[:, None]
    priorities[contribution_matrix == 0] = -np.inf
    ranked_columns = np.argsort(-priorities, axis=1, kind="stable")[:, :reason_count]

    # All cells in column-major order, so that one `take` selects a different column in each row.
    cells = pa.concat_arrays([_get_cell_texts(batch, name) for name in names])
    reasons = np.full((row_count, reason_count), None, object)
    for rank, column_indices in enumerate(ranked_columns.T):
        selected_names = pa.array(names).take(column_indices)
        selected_cells = _format_cells(cells.take(column_indices * row_count + row_indices))
        selected_contributions = contribution_matrix[row_indices, column_indices]
        effects = pc.if_else(selected_contributions > 0, " raises the risk", " lowers the risk")
        # The last argument is the separator.
        texts = pc.binary_join_element_wise(selected_names, " = ", selected_cells, effects, "")
        reasons[:, rank] = np.where(
            selected_contributions == 0, None, texts.to_numpy(zero_copy_only=False)
        )
    return reasons


def _compute_feature_contributions(calibrated_model: CalibratedModel, X: Floats) -> Floats:
    """Return the contributions of the encoded features to the blended log-odds, shaped as `X`.

    With more than two classes, the log-odds are the mean over the minority classes minus those
    of the majority class.
    """
    blend_weights = calibrated_model.calibration.blend_weights
    class_coefficients = [1.0]
    if len(blend_weights) > 1:
        minority_count = len(blend_weights) - 1
        class_coefficients = [-1.0] + [1 / minority_count] * minority_count

    feature_contributions = np.zeros(X.shape)
    classes = zip(class_coefficients, blend_weights, calibrated_model.model.scorers, strict=True)
    for coefficient, member_weights, members in classes:
        for weight, member in zip(member_weights, members, strict=True):
            if weight:
                feature_contributions += coefficient * weight * member.compute_contributions(X)
    return feature_contributions


def _split_by_component(
    source: Any, encoder: object, source_contributions: Floats, columns: ColumnView
) -> Iterator[tuple[Any, Floats]]:
    """Yield the components of an encoder's `source`, each with its part of the contributions.

    A one-hot regression on several categories is split in proportion to the magnitude of each
    category's coefficient in the row. Any other source is a single component.
    """
    if not (isinstance(source, HashedCategoryGroup) and isinstance(encoder, OneHotRegression)):
        yield source, source_contributions
        return
    lookups = zip(encoder.lookups, source(columns), strict=True)
    magnitudes = np.abs([lookup(keys) for lookup, keys in lookups]) + _EPSILON
    fractions = safe_divide(magnitudes, magnitudes.sum(axis=0))
    yield from zip(source.categories, fractions * source_contributions, strict=True)


def _get_cell_texts(batch: Batch, name: str) -> pa.Array:
    """Return an input column as the user wrote it, or a history feature as rounded numbers."""
    if name in batch.column_indices:
        return cast_to_text(batch.raw_cells[batch.column_indices[name]])
    codes, values = pd.factorize(batch.frame[name].round(_MAX_DECIMALS), use_na_sentinel=False)
    return pa.array([_format_history_value(value) for value in values], pa.string()).take(codes)


def _format_history_value(value: float) -> str:
    if np.isnan(value):
        return "(none)"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _format_cells(cells: pa.Array) -> pa.Array:
    """Return the cells trimmed and truncated, with "(missing)" for an empty one."""
    trimmed = pc.utf8_trim_whitespace(cells)
    truncated = pc.utf8_slice_codeunits(trimmed, 0, _MAX_CELL_CHARACTERS)
    return pc.if_else(pc.equal(trimmed, ""), "(missing)", truncated)
