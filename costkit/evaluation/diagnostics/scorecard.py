"""The rows of a scorecard, stated in the columns and values of the input table."""

from itertools import pairwise

import numpy as np

from costkit.features.encoders import OrdinalEncoder, QuantileEncoder
from costkit.models.model import Model
from costkit.models.scorecard import Characteristic, Scorecard
from costkit.policy.calibrated_model import CalibratedModel
from costkit.results.approval import ScorecardRow


def find_scorecard(model: Model) -> Scorecard | None:
    """Return the model's scorer if it is a single scorecard, for two classes."""
    first_scorer = model.scorers[0][0]
    if len(model.scorers) == 1 and isinstance(first_scorer, Scorecard):
        return first_scorer
    return None


def build_scorecard_rows(model: CalibratedModel) -> list[ScorecardRow]:
    """Return one row per condition, or none if the model is not a scorecard."""
    scorecard = find_scorecard(model.model)
    if scorecard is None:
        return []
    scorecard_rows = []
    for characteristic in scorecard.characteristics:
        name, encoder = model.encoder.feature_origins[characteristic.column]
        if isinstance(encoder, OrdinalEncoder):
            conditions = _describe_levels(characteristic, encoder)
        else:
            assert isinstance(encoder, QuantileEncoder)
            conditions = _describe_bins(characteristic, encoder)
        for condition, points in conditions:
            scorecard_rows.append(ScorecardRow(str(name), condition, int(points)))
    return scorecard_rows


def _describe_levels(
    characteristic: Characteristic, encoder: OrdinalEncoder
) -> list[tuple[str, int]]:
    """Return one condition for each distinct number of points, with the levels that have it."""
    levels = np.array(encoder.spellings)
    *level_points, other_points = characteristic.points.tolist()
    conditions = []
    for points in sorted(set(level_points) - {other_points}):
        matching_levels = levels[np.equal(level_points, points)]
        conditions.append((", ".join(matching_levels), points))
    return [*conditions, ("any other, or missing", other_points)]


def _describe_bins(
    characteristic: Characteristic, encoder: QuantileEncoder
) -> list[tuple[str, int]]:
    """Return one condition per bin, with the edges mapped back to the column's values."""
    assert characteristic.bin_edges is not None
    knot_indices = encoder.scores.astype(np.float32).searchsorted(characteristic.bin_edges)
    edges = [f"{value:.12g}" for value in encoder.values[knot_indices]]
    conditions = ["any value"]
    if edges:
        inner_bins = [f"above {low}, up to {high}" for low, high in pairwise(edges)]
        conditions = [f"up to {edges[0]}", *inner_bins, f"above {edges[-1]}"]
    return list(zip([*conditions, "missing"], characteristic.points.tolist(), strict=True))
