"""Users' scikit-learn estimators as a `ScoreSource`.

They are fitted to the table's own columns, on the same folds and under the same treatments as the
built-in models. Their scores are then encoded like score columns.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import msgspec
import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import CONSTANT_COLUMN_REASON
from costkit.dataset.dataset import Dataset
from costkit.dataset.labels import parse_label_values
from costkit.dataset.splitters import Split
from costkit.decision.arrays import Floats, Ints
from costkit.decision.calibration import Calibration, get_scored_classes
from costkit.decision.strategy_id import BUILT_IN_MODEL_NAMES, UNTREATED, ModelId, SourceKind
from costkit.errors import InputError
from costkit.evaluation.training.encoding import compute_training_weights
from costkit.evaluation.training.estimator_fitting import RawRows, fit_and_score, fit_estimator
from costkit.evaluation.training.importances import MAX_COLUMNS, normalize_importances, sample_rows
from costkit.evaluation.training.score_source import (
    CrossValidatedModel,
    RefittedModel,
    SourceScores,
)
from costkit.features.columns import ColumnView
from costkit.features.encoders import ProbabilityEncoder, ScoreEncoder
from costkit.features.table import TableEncoder
from costkit.frames import (
    convert_to_input_backend,
    convert_to_pandas,
    find_frame_column,
    get_column_labels,
    select_frame_columns,
    take_rows,
)
from costkit.io.cells.column import ColumnType
from costkit.models.cross_validation import CrossValidator, Task
from costkit.models.model import Model, Passthrough
from costkit.policy.calibrated_model import CalibratedModel
from costkit.policy.user_estimators import (
    FittedEstimator,
    UserEstimator,
    compute_estimator_scores,
    get_scoring_method,
)
from costkit.seeds import create_row_rng
from costkit.text import make_unique_name

# A slash or a colon would make a model's identifier ambiguous.
_NAME_PATTERN = re.compile(r"\w[^/:]*")


class _EncodedScores(NamedTuple):
    """The `refit_state` of a user estimator: its score encoder and encoded out-of-fold scores."""

    encoder: TableEncoder
    X: Floats


class UserEstimators:
    """Each estimator of the options under each of `treatments`.

    `user_frame` is the DataFrame that the user passed, or None for a file.
    """

    def __init__(
        self,
        dataset: Dataset,
        user_frame: Any,
        treatments: Sequence[str],
        validator: CrossValidator,
    ) -> None:
        self._dataset = dataset
        self._validator = validator
        self._seed = dataset.options.seed
        self._estimators = dataset.options.search.estimators
        for name in self._estimators:
            if name in BUILT_IN_MODEL_NAMES or not _NAME_PATTERN.fullmatch(name):
                raise InputError(f"A model cannot be called {name!r}. Try a word such as 'mine'.")
        self._model_ids = [
            ModelId(SourceKind.USER_ESTIMATOR, name, treatment)
            for name, treatment in product(self._estimators, dict.fromkeys(treatments))
        ]

        self._labels = _get_label_values(dataset, user_frame)
        scored_classes = get_scored_classes(len(self._labels))
        self._scored_labels = [self._labels[index] for index in scored_classes]
        self._X, self._column_types = _select_features(dataset, user_frame)

    def cross_predict(self) -> SourceScores:
        predictions = self._validator.cross_predict(partial(self._build_tasks, self._model_ids))
        models = []
        for model_id, scores in predictions.log_odds.items():
            refit_state = self._encode_scores(model_id, scores)
            log_odds = _build_passthrough_model(refit_state.encoder)(refit_state.X)
            models.append(CrossValidatedModel(model_id, log_odds, self, refit_state))
        return SourceScores(models, predictions.notes)

    def cross_predict_model(self, model: CrossValidatedModel, validator: CrossValidator) -> Floats:
        predictions = validator.cross_predict(partial(self._build_tasks, [model.id]))
        frame = self._build_score_frame(model.id, predictions.log_odds[model.id])
        encoder = model.refit_state.encoder
        return _build_passthrough_model(encoder)(encoder.transform(ColumnView(frame)))

    def refit(self, model: CrossValidatedModel, calibration: Calibration) -> RefittedModel:
        all_rows = self._take_rows(np.arange(len(self._dataset.targets)))
        estimator = self._estimators[model.id.name]
        fitted = fit_estimator(estimator, model.id.treatment, all_rows, self._seed)
        fitted_estimator = FittedEstimator(
            fitted, get_column_labels(self._X), self._scored_labels, self._column_types
        )
        method = get_scoring_method(fitted)
        encoder, X = model.refit_state
        return RefittedModel(
            CalibratedModel(encoder, _build_passthrough_model(encoder), calibration),
            X,
            has_raw_probability=method != "decision_function",
            has_column_effects=False,
            user_estimator=UserEstimator(encoder, method, fitted_estimator),
        )

    def encode_out_of_fold_rows(self, model: CrossValidatedModel) -> Floats:
        """Return the out-of-fold scores, since the refitted estimator has seen every row."""
        return model.refit_state.X

    def compute_importances(self, model: RefittedModel) -> dict[str, float]:
        """Measure the mean change in the estimator's scores when one column is shuffled."""
        assert model.user_estimator and model.user_estimator.fitted
        estimator = model.user_estimator.fitted.estimator
        rng = create_row_rng(0)
        sample = take_rows(self._X, sample_rows(self._dataset.targets.y, rng))
        scores = compute_estimator_scores(estimator, sample, self._scored_labels)
        frame = convert_to_pandas(sample)
        permutation = rng.permutation(len(frame))

        names = get_column_labels(self._X)[:MAX_COLUMNS]
        changes = []
        for name in names:
            variant = frame.copy()
            variant[name] = frame[name].array.take(permutation)
            X_variant = convert_to_input_backend(sample, variant, preserve_types=True)
            variant_scores = compute_estimator_scores(estimator, X_variant, self._scored_labels)
            changes.append(float(np.abs(variant_scores - scores).mean()))
        return normalize_importances([str(name) for name in names], changes)

    def _build_tasks(self, model_ids: list[ModelId], split: Split) -> list[Task]:
        training_rows = self._take_rows(split.train)
        X_test = take_rows(self._X, split.test)
        first_treatment = self._model_ids[0].treatment
        return [
            partial(
                fit_and_score,
                model_id,
                self._estimators[model_id.name],
                training_rows,
                X_test,
                scored_labels=self._scored_labels,
                seed=self._seed,
                is_required=model_id.treatment == first_treatment,
            )
            for model_id in model_ids
        ]

    def _take_rows(self, row_indices: Ints) -> RawRows:
        y = np.take(self._labels, self._dataset.targets.y[row_indices])
        weights, misclassification_costs = compute_training_weights(self._dataset, row_indices)
        return RawRows(take_rows(self._X, row_indices), y, weights, misclassification_costs)

    def _encode_scores(self, model_id: ModelId, scores: Floats) -> _EncodedScores:
        """Fit an encoder to out-of-fold `scores`, by scored class, member and row."""
        frame = self._build_score_frame(model_id, scores)
        is_positive = self._dataset.targets.is_positive[self._validator.row_indices]
        method = get_scoring_method(self._estimators[model_id.name])
        # Bagging turns margins into probabilities.
        is_margin = method == "decision_function" and model_id.treatment != "bagging"
        encoder_type: Any = ScoreEncoder if is_margin else ProbabilityEncoder

        column_encoders: list[Any] = []
        for name in frame:
            column_encoder = encoder_type.fit(frame[name], is_positive)
            # The direction is known, so the labels have no influence on the encoding.
            column_encoders.append((name, msgspec.structs.replace(column_encoder, sign=1.0)))
        encoder = TableEncoder(column_encoders)
        return _EncodedScores(encoder, encoder.transform(ColumnView(frame)))

    def _build_score_frame(self, model_id: ModelId, scores: Floats) -> pd.DataFrame:
        return pd.DataFrame(scores[:, 0].T, columns=self._name_score_columns(model_id))

    def _name_score_columns(self, model_id: ModelId) -> list[str]:
        """Return the columns from which a saved policy reads this model's scores."""
        prefix = model_id.name
        if model_id.treatment != UNTREATED:
            prefix = f"{prefix}_{model_id.treatment}"
        names = [prefix]
        if len(self._scored_labels) > 1:
            names = [f"{prefix}_{label}" for label in self._scored_labels]
        return [make_unique_name(name, self._dataset.frame) for name in names]


def _get_label_values(dataset: Dataset, user_frame: Any) -> list[Any]:
    """Return the labels in the type that the user's frame has them."""
    target_column = None
    if user_frame is not None:
        target = dataset.table.resolve_column(dataset.options.data.target)
        target_column = find_frame_column(user_frame, target)
    return parse_label_values(dataset.costs.labels, target_column) or list(dataset.costs.labels)


def _select_features(dataset: Dataset, user_frame: Any) -> tuple[Any, dict[str, ColumnType] | None]:
    """Return the estimators' input and, if it was read from a file, the types of its columns."""
    # A column that is hidden from the built-in models could leak the label here too.
    dropped = dataset.features.dropped
    constant_names = [name for name, reason in dropped.items() if reason == CONSTANT_COLUMN_REASON]
    usable_names = {*dataset.features.kinds, *constant_names}

    if user_frame is None:
        frame = dataset.frame
        row_indices = np.arange(len(frame))
        all_types = dataset.table.types
        column_types = {name: all_types[name] for name in all_types if name in usable_names}
    else:
        frame = user_frame
        row_indices = dataset.table.row_indices[dataset.frame.index]
        column_types = None
    names = [name for name in get_column_labels(frame) if str(name).strip() in usable_names]
    return take_rows(select_frame_columns(frame, names), row_indices), column_types


def _build_passthrough_model(encoder: TableEncoder) -> Model:
    """Return the model whose members are the encoded columns of each score."""
    scorers: list[Any] = []
    for name, _ in encoder.columns:
        column_indices = np.flatnonzero(encoder.source_names == name).tolist()
        scorers.append([Passthrough(index) for index in column_indices])
    return Model(scorers)
