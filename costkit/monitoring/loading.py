"""Reading of the monitored table, which is predicted exactly as `predict` would do it."""

from dataclasses import replace

import numpy as np
lazy import pandas as pd

from costkit.dataset.groupings import encode_groups, find_episode_groups
from costkit.dataset.labels import UNLABELLED
from costkit.decision.arrays import Bools, Floats, Ints, validate_weights
from costkit.decision.calibration import compute_positive_probability
from costkit.decision.constraints import FlagQueue
from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.formats.header import build_column_names
from costkit.io.sources import Source, open_table
from costkit.io.streaming import Batch
from costkit.monitoring.columns import MonitoredColumns, SliceRequest
from costkit.monitoring.coverage import assess_coverage
from costkit.monitoring.labels import build_label_decoder, parse_logged_flags
from costkit.monitoring.maturity import find_mature_rows
from costkit.monitoring.observations import Observations
from costkit.monitoring.reweighting import compute_row_weights, find_reweighting
from costkit.policy.data import PolicyData
from costkit.policy.input_validation import InputValidator, restore_categorical_dtypes
from costkit.policy.predictions import Predictions
from costkit.policy.predictor import Predictor
from costkit.policy.streaming import StreamingPredictor


def load_observations(
    streaming_predictor: StreamingPredictor,
    source: Source,
    target: str | None,
    slice_request: SliceRequest,
    prevalence: float | None,
    label_delay: float,
) -> Observations:
    """Read and predict all rows of `source`. `target` and `prevalence` are as for `monitor`.

    `label_delay` is in days, or in the unit of a numeric time column.
    """
    predictor = streaming_predictor.predictor
    policy = predictor.policy
    header = _read_header(streaming_predictor, source)
    columns = MonitoredColumns.from_header(policy, header, target, slice_request)
    if columns.has_time_column:
        # A stored rule cannot enforce a capacity per period, so apply it as `predict` does.
        predictor = predictor.with_capacities(policy.limits.batch_capacities)
        streaming_predictor = replace(streaming_predictor, predictor=predictor)

    extra_types = columns.build_types(policy, label_delay)
    frame, predictions, notes = _read_and_predict(streaming_predictor, source, extra_types)
    weights = validate_weights(frame[columns.weight] if columns.weight else None, len(frame))
    predictions, max_flag_rate = _apply_capacities(predictor, predictions)
    # The rule may be that of a nearby ratio, but the costs are those that were requested.
    costs = predictor.compute_costs(frame, predictor.ratio)

    recorded_y = _read_labels(policy, frame, columns.target, weights)
    has_labels = (recorded_y != UNLABELLED).any()
    is_mature, maturity = find_mature_rows(policy, frame, label_delay if has_labels else 0)
    # Immature positives are discarded too: keeping only those would bias the positive rate.
    y = np.where(is_mature, recorded_y, UNLABELLED)

    # The logged decisions, not the recomputed ones, determined which rows were labelled.
    is_flagged = predictor.is_flagged(predictions.actions)
    was_flagged = _read_logged_flags(policy, frame, columns.decision, default=is_flagged)
    coverage = assess_coverage(
        y,
        compute_positive_probability(predictions.probabilities),
        was_flagged,
        is_mature,
        has_only_flagged_rows=_has_only_flagged_rows(predictor, was_flagged[is_mature]),
    )

    reweighting = None
    if coverage.is_representative:
        is_labelled = y != UNLABELLED
        labelled_weights = (weights * coverage.label_weights)[is_labelled]
        reweighting = find_reweighting(y[is_labelled], labelled_weights, prevalence, policy.promise)
    if reweighting is not None:
        # Immature rows were sampled by their recorded labels too, and count for the flag rate.
        weights = weights * compute_row_weights(recorded_y, reweighting)

    return Observations(
        predictor=predictor,
        frame=frame,
        probabilities=predictions.probabilities,
        actions=predictions.actions,
        costs=costs,
        y=y,
        maturity=maturity,
        weights=weights,
        reweighting=reweighting,
        groups=_build_groups(policy, frame, columns.group, y),
        coverage=coverage,
        max_flag_rate=max_flag_rate,
        disagreement_rate=float(np.mean(is_flagged != was_flagged)),
        slice_column=columns.slice_column,
        notes=notes,
    )


def _read_header(streaming_predictor: StreamingPredictor, source: Source) -> list[str]:
    input_columns = list(streaming_predictor.predictor.policy.types)
    read_options = streaming_predictor.read_options
    with open_table(source, input_columns, read_options, []) as table:
        return build_column_names(table.header, read_options)


def _read_and_predict(
    streaming_predictor: StreamingPredictor, source: Source, extra_types: dict[str, ColumnType]
) -> tuple[pd.DataFrame, Predictions, list[str]]:
    """Return all rows, their predictions before any capacity, and the reader's notes."""
    predictor = streaming_predictor.predictor

    def predict_batch(batch: Batch) -> tuple[pd.DataFrame, Predictions]:
        return batch.frame, predictor.predict_batch(batch)

    notes: list[str] = []
    validator = InputValidator()
    batches = streaming_predictor.read_batches(source, notes, validator, extra_types)
    results = streaming_predictor.map_batches(predict_batch, batches)
    frames, batch_predictions = zip(*results, strict=True)

    frame = restore_categorical_dtypes(predictor.policy, pd.concat(frames))
    if not len(frame):
        raise InputError("The table has a header but no rows. Check the export that made it.")
    notes += validator.describe_unknown_levels()
    return frame, Predictions.from_batches(batch_predictions), notes


def _apply_capacities(
    predictor: Predictor, predictions: Predictions
) -> tuple[Predictions, float | None]:
    """Return the predictions within the capacities, and the flag rate that those allow."""
    max_flag_rate = predictor.policy.limits.capacity
    if predictor.capacities:
        constraint = predictor.build_constraint(predictions)
        predictions, _ = predictor.allocate_capacities(predictions, constraint)
        if isinstance(constraint, FlagQueue):
            max_flag_rate = constraint.max_flag_rate
    return predictions, max_flag_rate


def _read_labels(
    policy: PolicyData, frame: pd.DataFrame, target: str | None, weights: Floats
) -> Ints:
    """Return each row's class index. A row of weight 0 counts as unlabelled."""
    if not target:
        return np.full(len(frame), UNLABELLED)
    y = build_label_decoder(policy, target).decode(frame[target])
    y[weights == 0] = UNLABELLED
    return y


def _read_logged_flags(
    policy: PolicyData, frame: pd.DataFrame, decision_column: str | None, default: Bools
) -> Bools:
    if not decision_column:
        return default
    logged_flags = parse_logged_flags(policy, frame[decision_column])
    return default if logged_flags is None else logged_flags


def _build_groups(policy: PolicyData, frame: pd.DataFrame, column: str | None, y: Ints) -> Ints:
    """Return the units that intervals treat as independent, and that the refits keep whole."""
    if column:
        return encode_groups(frame[column])
    if policy.history is None:
        return np.arange(len(frame))
    # History features identify an entity's rows, so a refit would memorise a split episode.
    return find_episode_groups(frame[policy.history.entity_columns], y > 0)


def _has_only_flagged_rows(predictor: Predictor, was_flagged: Bools) -> bool:
    """Return whether nearly all rows are flagged, although the policy usually flags a minority."""
    ratio_metrics = predictor.policy.promised(predictor.ratio)
    if ratio_metrics is None or not len(was_flagged):
        return False
    return bool(ratio_metrics.flag_rate < 0.5 and was_flagged.mean() > 0.95)
