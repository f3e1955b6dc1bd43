"""Prediction for a whole source, batch by batch: a DataFrame, a file or a directory of parts."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

lazy import pyarrow as pa

from costkit.frames import convert_to_pandas
from costkit.io.cells.column import ColumnType
from costkit.io.directories import PartFile
from costkit.io.options import ReadOptions
from costkit.io.sources import Source
from costkit.io.streaming import Batch, stream_table
from costkit.parallel import ParallelMap, open_thread_map, resolve_thread_count
from costkit.policy.history import UNUSED_HISTORY_NOTE, FeatureSupplier, History
from costkit.policy.input_validation import InputValidator
from costkit.policy.predictions import Predictions
from costkit.policy.predictor import Predictor

_MAX_SINGLE_THREADED_ROWS = 100_000


@dataclass(frozen=True)
class StreamingPredictor:
    """Reads a source in batches, and applies `predictor` to them through `map_batches`.

    The methods append the reader's warnings to `notes`, and add each batch to the `validator`.
    """

    predictor: Predictor
    read_options: ReadOptions = field(default_factory=ReadOptions)
    map_batches: ParallelMap = map
    history: FeatureSupplier | None = None

    def load_history(self, history: Source | None, source: Source) -> tuple[Self, list[str]]:
        """Return a predictor for `source` that has the history features, and any warnings."""
        spec = self.predictor.policy.history
        if spec is None:
            return self, [] if history is None else [UNUSED_HISTORY_NOTE]
        loaded = History.from_sources(spec, self.predictor, history, source, self.read_options)
        return replace(self, history=loaded), loaded.notes

    def read_batches(
        self,
        source: Source | PartFile,
        notes: list[str],
        validator: InputValidator | None = None,
        extra_types: Mapping[str, ColumnType] | None = None,
    ) -> Iterator[Batch]:
        """Yield batches with the columns that the predictor needs, and those of `extra_types`."""
        types = dict(extra_types or {})
        if self.predictor.time_column is not None:
            time_name, time_type = self.predictor.time_column
            types[time_name] = time_type
        input_types, missing_column_hints = self._get_input_types()
        types |= input_types

        for batch in stream_table(source, types, self.read_options, notes, missing_column_hints):
            if validator is not None:
                validator.add_batch(self.predictor.policy, batch.frame)
            yield batch if self.history is None else self.history.add_features(batch)

    def predict_batches(
        self,
        source: Source | PartFile,
        notes: list[str],
        validator: InputValidator | None = None,
        allocated: Predictions | None = None,
    ) -> Iterator[tuple[pa.Table, Predictions]]:
        """Yield each batch's raw cells and predictions.

        `allocated` is the source's result from `allocate_capacities`. If it is given, only the
        reasons remain to be computed.
        """
        batches = self.read_batches(source, notes, validator)
        yield from self.map_batches(self._complete_batch, _pair_batches(batches, allocated))

    def predict_source(
        self,
        source: Source | PartFile,
        notes: list[str],
        validator: InputValidator | None = None,
        allocated: Predictions | None = None,
    ) -> Predictions:
        """Return the predictions of `predict_batches`, concatenated."""
        batches = self.predict_batches(source, notes, validator, allocated)
        return Predictions.from_batches([predictions for _, predictions in batches])

    def allocate_capacities(
        self,
        sources: Sequence[Source | PartFile],
        report_note: Callable[[str], object],
        map_sources: ParallelMap = map,
    ) -> Sequence[Predictions | None]:
        """Return each source's predictions within the capacities.

        Under a capacity a row's action depends on all other rows, so this reads every source once
        before anything is written. Without capacities, it reads nothing and every entry is None.
        """
        predictor = self.predictor
        if not predictor.capacities:
            return [None] * len(sources)

        first_pass = replace(self, predictor=replace(predictor, reason_count=0))
        unconstrained_by_source = list(map_sources(first_pass._predict_without_notes, sources))
        predictions = Predictions.from_batches(unconstrained_by_source)
        constraint = predictor.build_constraint(predictions)
        predictions, notes = predictor.allocate_capacities(predictions, constraint)
        for note in notes:
            report_note(note)

        allocated_by_source = []
        for source_predictions in unconstrained_by_source:
            allocated, predictions = predictions.split_at(len(source_predictions.actions))
            allocated_by_source.append(allocated)
        return allocated_by_source

    def _predict_without_notes(self, source: Source | PartFile) -> Predictions:
        """Return the predictions and discard the notes, which the second pass produces again."""
        return self.predict_source(source, notes=[])

    def _complete_batch(
        self, task: tuple[Batch, Predictions | None]
    ) -> tuple[pa.Table, Predictions]:
        batch, predictions = task
        if predictions is None:
            predictions = self.predictor.predict_batch(batch)
        return batch.raw_cells, self.predictor.add_reasons(batch, predictions)

    def _get_input_types(self) -> tuple[dict[str, ColumnType], dict[str, str]]:
        """Return the types of the model's and costs' columns, and hints for missing ones."""
        policy = self.predictor.policy
        user_estimator = self.predictor.user_estimator
        if user_estimator is None:
            return policy.types, {}

        # The score columns replace the features, except those that a cost formula reads.
        types = {name: policy.types[name] for name in policy.costs.columns(policy.types)}
        types |= dict.fromkeys(user_estimator.score_columns, ColumnType("number", "."))
        hint = user_estimator.describe_score_columns(self.predictor.choice.model)
        return types, dict.fromkeys(user_estimator.score_columns, hint)


def predict_frame(
    streaming_predictor: StreamingPredictor, frame: Any
) -> tuple[Predictions, list[str]]:
    """Validate and predict a DataFrame. Return the predictions and the warnings to issue."""
    predictor = streaming_predictor.predictor
    source = add_user_estimator_scores(predictor, frame)
    logger = logging.getLogger("costkit")
    (allocated,) = streaming_predictor.allocate_capacities([source], logger.info)

    notes = list(predictor.notes)
    validator = InputValidator()
    with _open_parallel_map(len(frame)) as parallel_map:
        streaming_predictor = replace(streaming_predictor, map_batches=parallel_map)
        predictions = streaming_predictor.predict_source(source, notes, validator, allocated)
    notes += validator.validate_columns(predictor.policy, predictor.accepted_columns)
    return predictions, notes


def add_user_estimator_scores(predictor: Predictor, source: Any) -> Any:
    """Return a frame with its score columns, if a user estimator decides and is in memory.

    Any other source is returned unchanged.
    """
    user_estimator = predictor.user_estimator
    if user_estimator is None or user_estimator.fitted is None or isinstance(source, str | Path):
        return source
    return convert_to_pandas(source).assign(**user_estimator.compute_score_columns(source))


def _open_parallel_map(row_count: int) -> AbstractContextManager[ParallelMap]:
    if row_count > _MAX_SINGLE_THREADED_ROWS:
        return open_thread_map(resolve_thread_count(None), streaming=True)
    return nullcontext(map)


def _pair_batches(
    batches: Iterator[Batch], predictions: Predictions | None
) -> Iterator[tuple[Batch, Predictions | None]]:
    """Yield each batch with its rows of `predictions`, which cover the whole source."""
    for batch in batches:
        batch_predictions = None
        if predictions is not None:
            batch_predictions, predictions = predictions.split_at(len(batch.raw_cells))
        yield batch, batch_predictions
