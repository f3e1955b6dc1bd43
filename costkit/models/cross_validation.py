"""The cross-validation loop, shared by every source of scores and by the estimators."""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from costkit.dataset.splitters import Split
from costkit.decision.arrays import Floats, Ints
from costkit.decision.strategy_id import ModelId
from costkit.parallel import ParallelMap
from costkit.progress import SILENT_PROGRESS, Progress


class SplitScores(NamedTuple):
    """Each model's log-odds for one split's test rows. A failed treatment leaves only a note.

    `notes` are keyed by treatment. `estimator` is the fitted estimator, if the caller retains it.
    """

    log_odds: dict[ModelId, Floats]
    notes: dict[str, str]
    estimator: Any = None


# A task holds its own training and test rows, so that it can run on another machine.
type Task = Callable[[], SplitScores]


class OutOfFoldPredictions(NamedTuple):
    """The log-odds, by scored class, member and row, of each model that every split could fit."""

    log_odds: dict[ModelId, Floats]
    notes: dict[str, str]
    estimators: list[Any]


class CrossValidator:
    """Runs tasks on fixed `splits`. They are built on `local_map` and run on `worker_map`.

    Predictions are in the order of `row_indices`, which is sorted by fold and then by index.
    `folds` has the fold of each of those rows.
    """

    def __init__(
        self,
        splits: list[Split],
        local_map: ParallelMap = map,
        worker_map: ParallelMap = map,
        progress: Progress = SILENT_PROGRESS,
    ) -> None:
        self.splits = splits
        self.local_map = local_map
        self.worker_map = worker_map
        self._progress = progress

        test_indices = np.concatenate([split.test for split in splits])
        folds = np.concatenate([np.full(len(split.test), split.fold) for split in splits])
        self._order = np.lexsort([test_indices, folds])
        self.row_indices: Ints = test_indices[self._order]
        self.folds: Ints = folds[self._order]

    def with_splits(self, splits: list[Split]) -> CrossValidator:
        """Return a validator for other `splits`, on the same workers."""
        return CrossValidator(splits, self.local_map, self.worker_map, self._progress)

    def cross_predict(self, build_tasks: Callable[[Split], list[Task]]) -> OutOfFoldPredictions:
        """Run the tasks of every split. Each split must have the same tasks, longest first."""
        tasks_by_split = self.local_map(build_tasks, self.splits)
        # The long tasks of all splits start first, and the short ones fill the idle workers.
        tasks = [*corresponding_tasks for corresponding_tasks in zip(*tasks_by_split, strict=True)]

        log_odds_parts_by_model = defaultdict(list)
        notes: dict[str, str] = {}
        estimators = []
        for done_count, scores in enumerate(self.worker_map(operator.call, tasks), start=1):
            for model_id, split_log_odds in scores.log_odds.items():
                log_odds_parts_by_model[model_id].append(split_log_odds)
            # A treatment's notes differ between splits only in their counts, so the last is kept.
            notes |= scores.notes
            estimators.append(scores.estimator)
            self._progress.step("Fitting", done_count, len(tasks))

        log_odds = {}
        for model_id, parts in log_odds_parts_by_model.items():
            if len(parts) == len(self.splits):
                log_odds[model_id] = np.concatenate(parts, axis=-1).take(self._order, axis=-1)
        return OutOfFoldPredictions(log_odds, notes, estimators)
