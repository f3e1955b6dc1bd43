"""The built-in models as a `ScoreSource`."""

from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.decision.arrays import Floats
from costkit.decision.calibration import Calibration, compute_positive_probability
from costkit.decision.calibrators import Platt
from costkit.decision.metrics import compute_row_log_losses
from costkit.errors import InputError
from costkit.evaluation.diagnostics.scorecard import find_scorecard
from costkit.evaluation.training.encoding import rank_columns
from costkit.evaluation.training.grid import GridEntry
from costkit.evaluation.training.importances import MAX_COLUMNS, normalize_importances, sample_rows
from costkit.evaluation.training.score_source import (
    CrossValidatedModel,
    RefittedModel,
    ScoreScale,
    SourceScores,
)
from costkit.evaluation.training.trainer import Trainer
from costkit.features.table import TableEncoder
from costkit.models.cross_validation import CrossValidator
from costkit.models.forest import fit_forest, fit_small_forest
from costkit.policy.calibrated_model import CalibratedModel
from costkit.seeds import create_row_rng

# The drop in the blend's total log loss, in nats, from which the small forest is kept, and from
# which it is replaced by a full one. A forest that adds nothing would only add noise to the low
# risks on which high cost ratios depend.
_MIN_GAIN_TO_KEEP_FOREST = 5.0
_MIN_GAIN_TO_GROW_FOREST = 30.0
_MIN_RELATIVE_GAIN_TO_GROW_FOREST = 0.01
_COLUMNS_PER_BATCH = 32


class BuiltInModels:
    """The models of a `grid`. A model's `refit_state` is its `GridEntry`."""

    def __init__(
        self, dataset: Dataset, trainer: Trainer, grid: list[GridEntry], validator: CrossValidator
    ) -> None:
        self.grid = grid
        self._dataset = dataset
        self._trainer = trainer
        self._validator = validator

    @property
    def encoder(self) -> TableEncoder:
        """The encoder of the policy."""
        return self._trainer.all_rows.encoder

    def cross_predict(self) -> SourceScores:
        # All rows are encoded for `refit` on a spare thread while the folds are fitted.
        pending_encoding = self._validator.local_map(attrgetter("all_rows"), [self._trainer])
        models, notes = self.cross_predict_grid(self.grid)
        if not models:
            treatment, note = next(iter(notes.items()))
            raise InputError(f"{treatment}: {note} Choose other `treatments`.")

        first_model = models[0]
        if first_model.id.is_blend and first_model.refit_state is self.grid[0]:
            first_model = self._resize_forest(first_model)
        next(pending_encoding)  # Waits for the encoding, and raises its error.
        return SourceScores([first_model, *models[1:]], notes)

    def cross_predict_grid(self, grid: list[GridEntry]) -> SourceScores:
        """Return the scores of the models in `grid`, exactly as it defines them."""
        predictions = self._trainer.cross_predict(grid, self._validator)
        models = []
        for entry in grid:
            for model_id in entry.model_ids:
                log_odds = predictions.log_odds.get(model_id)
                if log_odds is not None:
                    model = CrossValidatedModel(model_id, log_odds, self, entry, entry.is_screening)
                    models.append(model)
        return SourceScores(models, predictions.notes)

    def cross_predict_model(self, model: CrossValidatedModel, validator: CrossValidator) -> Floats:
        entry: GridEntry = model.refit_state
        name = model.id.name
        grid = [entry._replace(models={name: entry.models[name]})]
        return self._trainer.cross_predict(grid, validator).log_odds[model.id]

    def refit(self, model: CrossValidatedModel, calibration: Calibration) -> RefittedModel:
        fitted = self._trainer.refit(model.refit_state, model.id.name, self._validator.worker_map)
        X = self._trainer.all_rows.training_set.X
        scale = None
        if scorecard := find_scorecard(fitted):
            scale = ScoreScale("points", scorecard.compute_total_points(X), is_discrete=True)
        return RefittedModel(CalibratedModel(self.encoder, fitted, calibration), X, scale=scale)

    def encode_out_of_fold_rows(self, model: CrossValidatedModel) -> Floats:
        return self._validated_rows

    def compute_importances(self, model: RefittedModel) -> dict[str, float]:
        """Measure the mean change in the risk when one column is shuffled."""

        def predict_risks(X: Floats) -> Floats:
            probabilities = model.calibrated_model.predict_encoded(X)
            return compute_positive_probability(probabilities.calibrated)

        encoder, training_set = self._trainer.all_rows
        source_names = encoder.source_names
        rng = create_row_rng(0)
        X = training_set.X[sample_rows(training_set.y, rng)]
        X_shuffled = rng.permutation(X)
        risks = predict_risks(X)

        names = rank_columns(encoder, training_set)[:MAX_COLUMNS]
        changes = []
        for start in range(0, len(names), _COLUMNS_PER_BATCH):
            batch_names = names[start : start + _COLUMNS_PER_BATCH]
            variants = [np.where(source_names == name, X_shuffled, X) for name in batch_names]
            variant_risks = predict_risks(np.concatenate(variants)).reshape(len(variants), -1)
            changes += np.abs(variant_risks - risks).mean(axis=1).tolist()
        return normalize_importances(names, changes)

    @cached_property
    def _validated_rows(self) -> Floats:
        return self._trainer.transform(self._validator.row_indices)

    def _resize_forest(self, blend: CrossValidatedModel) -> CrossValidatedModel:
        """Return the blend without its small forest, with it, or with a full one, by its gain."""
        entry: GridEntry = blend.refit_state
        learners = list(entry.models["blend"])
        forest_index = learners.index(fit_small_forest)
        without_forest = np.delete(blend.log_odds, forest_index, axis=1)
        loss = self._compute_total_log_loss(blend.log_odds)
        gain = self._compute_total_log_loss(without_forest) - loss

        if gain < _MIN_GAIN_TO_KEEP_FOREST:
            del learners[forest_index]
            log_odds = without_forest
        elif gain > max(_MIN_GAIN_TO_GROW_FOREST, _MIN_RELATIVE_GAIN_TO_GROW_FOREST * loss):
            learners[forest_index] = fit_forest
            forest_entry = GridEntry(entry.treatment, {"blend": (fit_forest,)})
            (forest,) = self.cross_predict_grid([forest_entry]).models
            log_odds = blend.log_odds.copy()
            log_odds[:, [forest_index]] = forest.log_odds
        else:
            return blend
        refit_state = entry._replace(models={"blend": tuple(learners)})
        return replace(blend, log_odds=log_odds, refit_state=refit_state)

    def _compute_total_log_loss(self, log_odds: Floats) -> float:
        """Return the total log loss after Platt scaling, at the sample's class frequencies."""
        targets = self._dataset.targets[self._validator.row_indices]
        class_weight = np.ones(targets.costs.n_classes)
        calibration = Calibration.fit(
            Platt(), log_odds, targets.y, targets.sample_weight, class_weight
        )
        losses = compute_row_log_losses(targets.y, calibration.predict_calibrated(log_odds))
        return float(targets.sample_weight @ losses)
