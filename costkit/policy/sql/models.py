"""Scorers and their calibration as SQL expressions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from costkit.decision.calibration import Calibration
from costkit.features.encoders import OrdinalEncoder, QuantileEncoder
from costkit.models.boosted_trees import BoostedTrees
from costkit.models.forest import NEGATIVE_SMOOTHING, Forest
from costkit.models.linear import RBF_CENTERS, LinearScorer
from costkit.models.model import BaggedScorer, Scorer
from costkit.models.scorecard import Characteristic, Scorecard
from costkit.models.tree_nodes import CATEGORY_CODE_COUNT, TreeNodes
from costkit.policy.sql.features import FeatureWriter
from costkit.policy.sql.syntax import (
    NotExportableError,
    format_case,
    format_float,
    format_interpolation,
    format_subquery,
    format_sum,
)

# NULL is replaced with a value below or above every threshold, to send it left or right.
_MAX_THRESHOLD = 1e30
_BELOW_ALL_THRESHOLDS = -99
_ABOVE_ALL_THRESHOLDS = 1e31


def format_probability(
    writer: FeatureWriter, members: Sequence[Scorer], calibration: Calibration
) -> str:
    """Return a scalar subquery for the calibrated probability of a binary model."""
    (blend_weights,) = calibration.blend_weights
    (curve,) = calibration.curves
    weighted_scores = [
        f"{format_float(weight)} * {_format_scorer(writer, member)}"
        for weight, member in zip(blend_weights, members, strict=True)
        if weight
    ]
    # The scorers are formatted first, because that determines which features are needed.
    features = writer.format_feature_subquery()
    blend = format_subquery({"z": format_sum(weighted_scores)}, source=features)

    calibrated_log_odds = curve.log_odds + compute_prior_shift(calibration)
    log_odds = format_interpolation("s.z", curve.scores, calibrated_log_odds)
    return f"(SELECT 1 / (1 + exp(-({log_odds})))\nFROM {blend} AS s)"


def compute_prior_shift(calibration: Calibration) -> float:
    """Return the log-odds that correct a binary model from the sample to the population."""
    negative_shift, positive_shift = np.log(calibration.prior / calibration.sample_prior)
    return float(positive_shift - negative_shift)


def format_total_points(writer: FeatureWriter, scorecard: Scorecard) -> str:
    """Return the sum of a scorecard's points, as conditions on the unencoded input columns."""
    terms = [
        _format_characteristic(writer, characteristic)
        for characteristic in scorecard.characteristics
    ]
    return "\n+ ".join(terms) or "0"


def format_scorecard_probability(
    scorecard: Scorecard, calibration: Calibration, points: str
) -> str:
    """Return a lookup of the calibrated probability by the total in the column `points`."""
    max_total = sum(characteristic.points.max() for characteristic in scorecard.characteristics)
    totals = np.arange(max_total + 1)
    log_odds = scorecard.convert_to_log_odds(totals)
    probabilities = calibration.predict_calibrated(log_odds[None, None])
    clauses = [
        f"  WHEN {total} THEN {format_float(probability)}"
        for total, probability in zip(totals, probabilities, strict=True)
    ]
    return "\n".join([f"CASE {points}", *clauses, "END"])


def _format_characteristic(writer: FeatureWriter, characteristic: Characteristic) -> str:
    source, encoder = writer.feature_origins[characteristic.column]
    name = str(source)
    points = [str(value) for value in characteristic.points]
    if isinstance(encoder, OrdinalEncoder):
        branches = writer.build_level_branches(name, encoder, points)
        return format_case(branches, default=points[-1], separator="\n  ")

    assert isinstance(encoder, QuantileEncoder)
    assert characteristic.bin_edges is not None
    *bin_points, last_bin_points, missing_points = points
    branches = [(f"{writer.format_numeric_column(name)} IS NULL", missing_points)]
    value = writer.format_float_cast(name)
    for edge, result in zip(characteristic.bin_edges, bin_points, strict=True):
        branches.append((f"{value} <= {format_float(encoder.find_max_value(edge))}", result))
    return format_case(branches, default=last_bin_points, separator="\n  ")


def _format_scorer(writer: FeatureWriter, scorer: Scorer) -> str:
    """Return the log-odds of `scorer`."""
    match scorer:
        case BoostedTrees():
            return _format_tree_sum(writer, scorer.nodes)
        case Forest():
            return _format_forest(writer, scorer)
        case LinearScorer():
            return _format_linear_scorer(writer, scorer)
        case BaggedScorer():
            return _format_bagged_scorer(writer, scorer)
        case Scorecard():
            raise NotExportableError("bagged scorecards")
        case _:
            raise NotExportableError("a score column")


def _format_forest(writer: FeatureWriter, forest: Forest) -> str:
    vote_sum = _format_tree_sum(writer, forest.nodes)
    tree_count = format_float(len(forest.roots))
    smoothed_vote = f"({vote_sum} / {tree_count} + {format_float(forest.positive_smoothing)})"
    total_weight = 1 + NEGATIVE_SMOOTHING + forest.positive_smoothing
    return _format_logit(smoothed_vote, total_weight)


def _format_bagged_scorer(writer: FeatureWriter, scorer: BaggedScorer) -> str:
    probabilities = [
        f"1 / (1 + exp(-{_format_scorer(writer, member)}))" for member in scorer.members
    ]
    return _format_logit(format_sum(probabilities), len(scorer.members))


def _format_logit(numerator: str, denominator: float) -> str:
    """Return logit(numerator / denominator), in a form that has the long `numerator` only once."""
    return f"(-ln({format_float(denominator)} / {numerator} - 1))"


def _format_tree_sum(writer: FeatureWriter, nodes: TreeNodes) -> str:
    """Return the sum over all trees of the value of the leaf that a row reaches."""
    tree_bounds = [*nodes.roots.tolist(), len(nodes.values)]
    trees = [_format_subtree(writer, nodes, root, end) for root, end in pairwise(tree_bounds)]
    return format_sum(trees)


def _format_subtree(writer: FeatureWriter, nodes: TreeNodes, root: int, end: int) -> str:
    """Return a CASE expression for the subtree that consists of the nodes `root:end`.

    Only the smaller child of a split is nested, and the larger one continues the same CASE. The
    nesting depth is then logarithmic in the number of leaves, which every parser accepts.
    """
    branches = []
    while nodes.right_children[root]:
        condition = _format_left_condition(writer, nodes, root)
        left_child = root + 1
        right_child = int(nodes.right_children[root])
        left_size = right_child - left_child
        right_size = end - right_child
        if left_size > right_size:
            branches.append((f"NOT {condition}", _format_subtree(writer, nodes, right_child, end)))
            root = left_child
            end = right_child
        else:
            branches.append((condition, _format_subtree(writer, nodes, left_child, right_child)))
            root = right_child
    return format_case(branches, default=format_float(nodes.values[root]))


def _format_left_condition(writer: FeatureWriter, nodes: TreeNodes, split: int) -> str:
    """Return the condition under which a row goes left at the node `split`."""
    value = writer.reference_feature(nodes.features[split])
    left_categories = int(nodes.left_categories[split])
    if left_categories:
        codes = [str(code) for code in range(CATEGORY_CODE_COUNT) if (left_categories >> code) & 1]
        return f"{value} IN ({', '.join(codes)})"

    null_value = _BELOW_ALL_THRESHOLDS if nodes.missing_goes_left[split] else _ABOVE_ALL_THRESHOLDS
    threshold = _compute_float64_threshold(nodes.values[split])
    return f"COALESCE({value}, {null_value}) <= {format_float(threshold)}"


def _compute_float64_threshold(threshold: float) -> float:
    """Return t such that x <= t in float64 agrees with float32(x) <= `threshold`.

    Models receive their features in float32, so t is the midpoint of the two float32 values on
    either side of `threshold`.
    """
    nearest = np.float32(min(threshold, _MAX_THRESHOLD))
    direction = np.inf if float(nearest) <= threshold else -np.inf
    opposite = np.nextafter(nearest, np.float32(direction))
    return (float(nearest) + float(opposite)) / 2


def _format_linear_scorer(writer: FeatureWriter, scorer: LinearScorer) -> str:
    base_terms = _format_base_terms(writer, scorer)
    kernel_terms = []
    for landmark in scorer.landmarks:
        squared_differences = [
            f"power({term} - {format_float(coordinate)}, 2)"
            for term, coordinate in zip(base_terms, landmark, strict=True)
        ]
        squared_distance = format_sum(squared_differences)
        kernel_terms.append(f"exp({format_float(-scorer.gamma)} * {squared_distance})")

    terms = ["1", *base_terms, *kernel_terms]
    products = [
        f"{format_float(coefficient)} * {term}"
        for coefficient, term in zip(scorer.coefficients, terms, strict=True)
    ]
    return format_sum(products)


def _format_base_terms(writer: FeatureWriter, scorer: LinearScorer) -> list[str]:
    """Return the terms between the intercept and the kernels, in the design matrix's order."""

    def format_imputed(feature: int) -> str:
        return f"COALESCE({writer.reference_feature(feature)}, 0)"

    terms = [format_imputed(feature) for feature in scorer.features[scorer.level_counts == 0]]

    for feature in scorer.features[scorer.missing_indicator_indices]:
        terms.append(_format_indicator(f"{writer.reference_feature(feature)} IS NULL"))

    for feature, level_count in zip(scorer.features, scorer.level_counts, strict=True):
        for code in range(level_count):
            terms.append(_format_indicator(f"{writer.reference_feature(feature)} = {code}"))

    for center in RBF_CENTERS:
        for feature in scorer.smooth_features:
            terms.append(f"exp(-power({format_imputed(feature)} - {format_float(center)}, 2))")
    return terms


def _format_indicator(condition: str) -> str:
    return format_case([(condition, "1")], default="0")
