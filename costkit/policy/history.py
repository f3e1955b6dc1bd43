"""The log that precedes the rows to decide: reading it, extending it by them, and validating it."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
lazy import pandas as pd

from costkit.dataset.labels import UNLABELLED
from costkit.decision.arrays import Bools, Ints
from costkit.decision.log_odds import logit
from costkit.errors import InputError
from costkit.features.history.coverage import (
    describe_gaps,
    describe_requirement,
    describe_unknown_entities,
    find_end_time,
    validate_end,
    validate_start,
)
from costkit.features.history.events import Events
from costkit.features.history.index import EventIndex
from costkit.features.history.spec import HistorySpec
from costkit.io.options import ReadOptions
from costkit.io.sources import Source
from costkit.io.streaming import Batch, stream_table
from costkit.policy.input_validation import InputValidator
from costkit.policy.predictor import Predictor

UNUSED_HISTORY_NOTE = "This policy has no history features, so `history` was not read."
# Between the positives of a history and those of training.
_MAX_ODDS_RATIO = 10


class FeatureSupplier(Protocol):
    def add_features(self, batch: Batch) -> Batch:
        """Return `batch` with a column for each history feature in its frame."""


@dataclass(frozen=True)
class History:
    """The indexed log from which the features of `spec` are computed, and warnings about it."""

    spec: HistorySpec
    index: EventIndex
    notes: list[str]

    @classmethod
    def from_sources(
        cls,
        spec: HistorySpec,
        predictor: Predictor,
        history: Source | None,
        data: Source,
        options: ReadOptions,
    ) -> Self:
        """Read `history` and the later rows of `data`. Raise unless they cover its windows."""
        rows = _read_rows(spec, data, options)
        first_time = rows.times.min(initial=np.inf)
        past_events, notes = read_history(spec, predictor, history, options, first_time)
        end_time = find_end_time(spec, past_events.times)
        new_events = rows.take(_find_new_rows(rows, past_events, end_time))
        index = EventIndex(spec.schema, Events.concatenate([past_events, new_events]))
        if not len(rows.times):
            return cls(spec, index, [])

        accepted_columns = predictor.accepted_columns
        if spec.schema.time_column not in accepted_columns:
            if len(new_events.times):
                validate_end(spec, end_time, new_events.times.min())
            validate_start(spec, past_events.times, first_time)
            notes += describe_gaps(spec, index.events, rows.times)
        if message := describe_unknown_entities(spec, rows, past_events, accepted_columns):
            raise InputError(message)
        return cls(spec, index, notes)

    def add_features(self, batch: Batch) -> Batch:
        rows = self.spec.schema.convert_frame(batch.frame[list(self.spec.schema.types)])
        columns = self.index.compute_features(self.spec.features, rows)
        return replace(batch, frame=batch.frame.assign(**columns))


def read_history(
    spec: HistorySpec,
    predictor: Predictor,
    history: Source | None,
    options: ReadOptions,
    first_row_time: float = np.inf,
) -> tuple[Events, list[str]]:
    """Return the events of `history` in order of time, and any warnings.

    Those before `first_row_time` are validated against the training rows.
    """
    types = spec.schema.labelled_types
    if history is None:
        raise InputError(
            f"This policy has history features. {describe_requirement(spec)} Give the log so far "
            f"as `history`, with the columns {', '.join(map(repr, types))}."
        )
    validator = InputValidator()
    parts = []
    try:
        for batch in stream_table(history, types, options):
            part = spec.schema.convert_frame(batch.frame)
            validator.add_batch(predictor.policy, batch.frame[part.times < first_row_time])
            parts.append(part)
        validator.validate_columns(predictor.policy, predictor.accepted_columns)
    except InputError as error:
        raise InputError(f"In `history`: {error}") from error

    events = Events.concatenate(parts)
    if not len(events.times):
        raise InputError(f"`history` has a header but no rows. {describe_requirement(spec)}")
    if spec.schema.labels is None:
        return events.sort_by_time(), []
    column = spec.schema.labels.column
    _validate_labels(column, events.labels)
    is_mature = events.times <= first_row_time - spec.schema.delay_in_ticks
    return events.sort_by_time(), _describe_label_shift(column, events.labels[is_mature], predictor)


def _validate_labels(column: str, labels: Ints) -> None:
    """Raise if there are no labels, or if only positives have one, as in a list of chargebacks."""
    if (labels == UNLABELLED).all():
        raise InputError(
            f"`history` has no label in {column!r}, and the policy's features read earlier labels. "
            "Add those that are known."
        )
    if UNLABELLED in labels and 0 not in labels:
        raise InputError(
            f"`history` has only positive labels in {column!r}, and a missing one means not yet "
            "known. Give the other events their negative label."
        )


def _describe_label_shift(column: str, labels: Ints, predictor: Predictor) -> list[str]:
    """Return a warning if the positive rate of `labels` is far from that in training."""
    reference = predictor.policy.promise
    known_labels = labels[labels != UNLABELLED]
    if reference is None or column in predictor.accepted_columns:
        return []
    # The pseudo-events keep a short history from differing by chance.
    pseudo_count = 1 / reference.prevalence
    smoothed_rate = (np.count_nonzero(known_labels) + 1) / (len(known_labels) + pseudo_count)
    log_odds = logit(np.array([smoothed_rate, reference.prevalence]))
    if np.ptp(log_odds) <= np.log(_MAX_ODDS_RATIO):
        return []
    return [
        f"In `history`, {known_labels.mean():.1%} of the labels in {column!r} are positive. In "
        f"training, {reference.prevalence:.1%} were. Check the export."
    ]


def _read_rows(spec: HistorySpec, source: Source, options: ReadOptions) -> Events:
    """Return the rows to decide as events. They need no label column."""
    schema = spec.schema
    label_columns = schema.labelled_types.keys() - schema.types.keys()
    batches = stream_table(source, schema.labelled_types, options, optional_columns=label_columns)
    return Events.concatenate([schema.convert_frame(batch.frame) for batch in batches])


def _find_new_rows(rows: Events, past_events: Events, end_time: float) -> Bools:
    """Return the mask of the `rows` that the history lacks: those from its `end_time` on.

    It may have some of them, if it ends partway through tied rows. They are matched by value.
    """
    is_new = rows.times >= end_time
    last_events = past_events.take(past_events.times >= end_time)
    is_tied = np.isin(rows.times, last_events.times)
    is_new[is_tied] = ~_number_occurrences(rows.take(is_tied)).isin(
        _number_occurrences(last_events)
    )
    return is_new


def _number_occurrences(events: Events) -> pd.MultiIndex:
    """Return each event's hash, and the number of earlier events with the same values."""
    frame = pd.DataFrame(np.column_stack([events.times, *events.values.values()]))
    hashes = pd.util.hash_pandas_object(frame, index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])
