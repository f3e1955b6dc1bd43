"""Columns of precomputed scores as a `ScoreSource`."""

from dataclasses import replace

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.decision.calibration import Calibration
from costkit.decision.strategy_id import UNTREATED, SourceKind
from costkit.evaluation.training.built_in_models import BuiltInModels
from costkit.evaluation.training.grid import GridEntry, LearnersByModel
from costkit.evaluation.training.score_source import CrossValidatedModel, RefittedModel, ScoreScale
from costkit.evaluation.training.trainer import Trainer
from costkit.models.cross_validation import CrossValidator
from costkit.models.model import Passthrough


class ScoreColumns(BuiltInModels):
    """One model per feature of the dataset, whose learners pass the encoded score through."""

    def __init__(self, dataset: Dataset, validator: CrossValidator) -> None:
        trainer = Trainer(dataset, proxy_learner=None)
        source_names = trainer.all_rows.encoder.source_names
        # The calibration shifts log-odds from the sample's prevalence to the population's. A score
        # is already on the population's scale, so the offset cancels that shift.
        negative_log_weight, positive_log_weight = np.log(dataset.targets.class_weight).tolist()
        offset = negative_log_weight - positive_log_weight

        models: LearnersByModel = {}
        for name in dataset.features.kinds:
            column_indices = np.flatnonzero(source_names == name).tolist()
            models[name] = tuple(Passthrough(index, offset).fit for index in column_indices)
        grid = [GridEntry(UNTREATED, models, source=SourceKind.SCORE_COLUMN)]
        super().__init__(dataset, trainer, grid, validator)

    def refit(self, model: CrossValidatedModel, calibration: Calibration) -> RefittedModel:
        column = model.id.name
        return replace(
            super().refit(model, calibration),
            has_raw_probability=self._dataset.features.kinds[column] == "probability",
            has_column_effects=False,
            scale=ScoreScale(column, self._dataset.frame[column].to_numpy(), is_discrete=False),
        )
