"""User estimators. A policy in memory calls them, and a saved policy reads score columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct
lazy import pandas as pd

from costkit.decision.arrays import Floats
from costkit.errors import InputError
from costkit.features.table import TableEncoder
from costkit.text import format_quoted_list
lazy from costkit.frames import get_column_labels, select_frame_columns
lazy from costkit.io.cells.column import ColumnType
lazy from costkit.io.streaming import stream_table

# In order of preference.
_SCORING_METHODS = ("predict_proba", "decision_function", "predict")


class FittedEstimator:
    """A fitted `estimator` with its input `columns` and the `labels` to score. It is never saved.

    If it was fitted on a file, `types` has that file's column types, to which new rows are
    converted. This is a plain class because msgspec would serialise the fields of a dataclass.
    """

    def __init__(
        self,
        estimator: Any,
        columns: list[Any],
        labels: list[Any],
        types: Mapping[str, ColumnType] | None,
    ) -> None:
        self.estimator = estimator
        self.columns = columns
        self.labels = labels
        self.types = types

    def __call__(self, frame: Any) -> Floats:
        """Return the scores of the frame's rows, of shape (len(labels), row_count)."""
        if self.types is not None:
            frame = _convert_columns(frame, self.types)
        column_labels = get_column_labels(frame)
        missing_columns = [str(name) for name in self.columns if name not in column_labels]
        if missing_columns:
            raise InputError(
                f"The table lacks {format_quoted_list(missing_columns)}, which your model was "
                "fitted on."
            )
        if not len(frame):
            return np.empty((len(self.labels), 0))
        X = select_frame_columns(frame, self.columns)
        return compute_estimator_scores(self.estimator, X, self.labels)


class UserEstimator(Struct, frozen=True, eq=False):
    """A user estimator as a policy holds it. `fitted` is None once the policy has been saved.

    `encoder` reads one score column per scored label, with the output of the estimator's `method`.
    """

    encoder: TableEncoder
    method: str
    fitted: FittedEstimator | None = None

    @property
    def score_columns(self) -> list[str]:
        """The names of the score columns."""
        return [str(name) for name, _ in self.encoder.columns]

    def compute_score_columns(self, frame: Any) -> dict[str, Floats]:
        """Return the score columns by name, or {} if the estimator is not in memory."""
        if self.fitted is None:
            return {}
        return dict(zip(self.score_columns, self.fitted(frame), strict=True))

    def describe_score_columns(self, model_name: str) -> str:
        """Return the message that tells the user how to supply scores to a saved policy."""
        return (
            f"A saved policy does not hold your model {model_name!r}. Where that model decides, "
            f"the policy reads the output of its {self.method} for the minority label from "
            f"{format_quoted_list(self.score_columns)}: keep Policy.estimators, and add the "
            "column as Policy.own_scores does."
        )


def get_scoring_method(estimator: Any) -> str:
    """Return the name of the most informative scoring method that `estimator` has."""
    return next(method for method in _SCORING_METHODS if hasattr(estimator, method))


def compute_estimator_scores(estimator: Any, X: Any, labels: list[Any]) -> Floats:
    """Return the estimator's scores for `labels`, of shape (len(labels), row_count)."""
    method = get_scoring_method(estimator)
    scores = np.asarray(getattr(estimator, method)(X))
    classes = np.asarray(estimator.classes_)
    if method == "predict":
        scores = scores[:, None] == classes
    elif scores.ndim == 1:
        # A binary `decision_function` returns only the margin of the second class.
        scores = np.outer(scores, [-1, 1])
    class_indices = [classes.tolist().index(label) for label in labels]
    return scores.T[class_indices].astype(float)


def _convert_columns(frame: Any, types: Mapping[str, ColumnType]) -> pd.DataFrame:
    """Return the columns in `types`, converted as they would be when read from a file."""
    converted = pd.concat([batch.frame for batch in stream_table(frame, types)])
    categorical_names = [
        name for name, column_type in types.items() if column_type.kind == "category"
    ]
    return converted.astype(dict.fromkeys(categorical_names, "category"))
