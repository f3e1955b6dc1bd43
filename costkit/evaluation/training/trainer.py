"""Fits the entries of a grid: on the training rows of each split, and finally on all rows."""

from functools import cached_property, partial

import numpy as np

# Imported before any thread starts: concurrent imports of scikit-learn can see partial modules.
import sklearn.tree  # noqa: F401

from costkit.dataset.dataset import Dataset
from costkit.dataset.splitters import Split
from costkit.decision.arrays import Floats, Ints
from costkit.evaluation.training.encoding import EncodedRows, encode_training_rows
from costkit.evaluation.training.grid import GridEntry
from costkit.features.columns import ColumnView
from costkit.models.cross_validation import (
    CrossValidator,
    OutOfFoldPredictions,
    SplitScores,
    Task,
)
from costkit.models.model import Learner, Model, fit_models
from costkit.models.training_set import TrainingSet
from costkit.parallel import ParallelMap


class Trainer:
    """Encodes each split of a dataset once. `proxy_learner` selects the derived columns."""

    def __init__(self, dataset: Dataset, proxy_learner: Learner | None) -> None:
        self._dataset = dataset
        self._proxy_learner = proxy_learner
        self._seed = dataset.options.seed
        self._columns = ColumnView(dataset.frame)
        self._encoded_splits: dict[bytes, tuple[TrainingSet, Floats]] = {}

    @cached_property
    def all_rows(self) -> EncodedRows:
        """The encoder and training set of the whole dataset, which only the policy's models see."""
        return self._encode(np.arange(len(self._columns)))

    def cross_predict(
        self, grid: list[GridEntry], validator: CrossValidator
    ) -> OutOfFoldPredictions:
        return validator.cross_predict(partial(self._build_tasks, grid))

    def refit(self, entry: GridEntry, model_name: str, worker_map: ParallelMap) -> Model:
        """Return one model of `entry`, fitted to all rows, as plain data."""
        training_sets, _ = entry.apply_treatment(self.all_rows.training_set, self._seed)
        learners = {model_name: entry.models[model_name]}
        models = fit_models(learners, training_sets, self._seed, worker_map)
        return models[model_name].to_serializable()

    def transform(self, row_indices: Ints) -> Floats:
        """Return some rows as the policy would encode them, without cross-fitting."""
        return self.all_rows.encoder.transform(self._columns.take(row_indices))

    def _build_tasks(self, grid: list[GridEntry], split: Split) -> list[Task]:
        cache_key = split.test.tobytes()
        if cache_key not in self._encoded_splits:
            encoder, training_set = self._encode(split.train)
            X_test = encoder.transform(self._columns.take(split.test))
            self._encoded_splits[cache_key] = (training_set, X_test)
        training_set, X_test = self._encoded_splits[cache_key]
        return [partial(_fit_and_score, entry, training_set, X_test, self._seed) for entry in grid]

    def _encode(self, train_indices: Ints) -> EncodedRows:
        return encode_training_rows(
            self._dataset, self._columns, train_indices, self._proxy_learner
        )


def _fit_and_score(
    entry: GridEntry, training_set: TrainingSet, X_test: Floats, seed: int
) -> SplitScores:
    try:
        training_sets, treatment_notes = entry.apply_treatment(training_set, seed)
    except (ValueError, MemoryError) as error:
        return SplitScores({}, {entry.treatment: f"It failed: {error}"})
    models = fit_models(entry.models, training_sets, seed)
    log_odds = {model_id: models[model_id.name](X_test) for model_id in entry.model_ids}
    notes = {entry.treatment: treatment_notes[-1]} if treatment_notes else {}
    return SplitScores(log_odds, notes)
