"""The history stage: adds features for `entity`, or else measures what that option would save."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costkit.dataset.audit import convert_column_to_floats
from costkit.dataset.columns import find_candidate_kinds
from costkit.dataset.dataset import Dataset
from costkit.dataset.timeline import detect_timeline
from costkit.evaluation.drift_tuning import mark_transient_features
from costkit.evaluation.history.entities import detect_entities
from costkit.evaluation.history.selection import HistorySelection, HistorySelector
from costkit.evaluation.history.training_log import SourceStreamer, TrainingLog
from costkit.features.history.spec import HistorySpec
from costkit.results.history import HistorySummary

# Indexing a log takes memory for every event, which a run without `entity` must not risk.
_MAX_UNREQUESTED_EVENTS = 5_000_000


class HistoryResult(NamedTuple):
    """The dataset to evaluate, the `spec` of any features that it gained, and the evidence."""

    dataset: Dataset
    spec: HistorySpec | None = None
    summary: HistorySummary | None = None


def run_history_stage(
    dataset: Dataset, stream_source: SourceStreamer, selector: HistorySelector
) -> HistoryResult:
    entities = dataset.entity_columns
    if not entities:
        return HistoryResult(
            dataset, summary=_evaluate_detected_entities(dataset, stream_source, selector)
        )

    log = TrainingLog.from_dataset(dataset, entities, stream_source)
    selection = selector.select_features(dataset, log)
    summary = _summarize(log, entities, selection, is_requested=True)
    if not selection.names:
        return HistoryResult(dataset, summary=summary)
    columns = log.compute_columns(selection.names, dataset.frame)
    spec = log.build_spec(selection.names)
    return HistoryResult(dataset.add_history_columns(columns, log.feature_kinds), spec, summary)


def _evaluate_detected_entities(
    dataset: Dataset, stream_source: SourceStreamer, selector: HistorySelector
) -> HistorySummary | None:
    """Select features as if `entity` named the detected entities, if the table has any."""
    options = dataset.options
    if options.history_conflict or len(dataset.table.index) > _MAX_UNREQUESTED_EVENTS:
        return None
    timeline = dataset.timeline
    if timeline is None:
        kinds = find_candidate_kinds(dataset.table, dataset.frame, options)
        timeline = detect_timeline(dataset.frame, kinds)
    if (
        timeline is None
        or not np.isfinite(convert_column_to_floats(dataset.frame[timeline.column])).all()
    ):
        return None
    entities = [name for name in detect_entities(dataset) if name != timeline.column]
    if not entities:
        return None

    if dataset.timeline is None:
        dataset = mark_transient_features(replace(dataset, timeline=timeline))
    log = TrainingLog.from_dataset(dataset, entities, stream_source)
    selection = selector.select_features(dataset, log)
    return _summarize(log, entities, selection, is_requested=False)


def _summarize(
    log: TrainingLog, entities: list[str], selection: HistorySelection, *, is_requested: bool
) -> HistorySummary:
    schema = log.schema
    features = [log.candidates[name] for name in selection.names]
    used_entities = [
        name for name in entities if any(name in feature.entity for feature in features)
    ]
    return HistorySummary(
        is_requested=is_requested,
        entities=used_entities or entities,
        time_column=schema.time_column,
        is_in_days=schema.has_dates,
        allows_labels=schema.labels is not None,
        uses_labels=any(feature.uses_labels for feature in features),
        candidate_count=len(log.candidates),
        features=selection.names,
        span=log.build_spec(selection.names).span if selection.names else None,
        savings_without=selection.savings_without,
        savings_with=selection.savings_with,
    )
