"""Decisions for one row at a time, without a frame where that is possible."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

lazy import pandas as pd

from costkit.errors import CostkitWarning, InputError
from costkit.io.streaming import Batch
from costkit.policy.data import PolicyData
from costkit.policy.predictions import Predictions
from costkit.policy.predictor import Predictor
from costkit.policy.streaming import StreamingPredictor, predict_frame


class RowDecider:
    """Decides single rows by `policy`, and validates each distinct request only once."""

    def __init__(self, policy: PolicyData) -> None:
        self._policy = policy
        self._action_values = policy.action_values or policy.costs.actions
        self.get_predictor = lru_cache(typed=True)(self._build_predictor)

    def decide(
        self,
        predictor: Predictor,
        row: Mapping[str, Any],
        record: Mapping[str, Any] | None,
        history_features: Mapping[str, float],
    ) -> dict[str, Any]:
        """Return the output columns of `row`. `record` is its result from `parse_record`."""
        predictions = None
        if record is not None:
            predictions = predictor.predict_row({**record, **history_features})
        if predictions is None:
            predictions = _predict_as_batch(predictor, row, history_features)
        columns = predictor.build_output_columns(predictions, self._action_values)
        return {name: values.item() for name, values in columns.items()}

    def _build_predictor(
        self, ratio: float | str | None, prevalence: float | None, reasons: int | None
    ) -> Predictor:
        return Predictor.from_request(self._policy, ratio, prevalence=prevalence, reasons=reasons)


def validate_row(row: object) -> None:
    if not hasattr(row, "keys") or hasattr(row, "columns"):
        raise InputError(f"Pass one row as a dict, not {type(row).__name__}. Or use predict.")


class _FixedFeatures(NamedTuple):
    """The history features of the only row of a batch."""

    values: Mapping[str, float]

    def add_features(self, batch: Batch) -> Batch:
        return replace(batch, frame=batch.frame.assign(**self.values))


def _predict_as_batch(
    predictor: Predictor, row: Mapping[str, Any], history_features: Mapping[str, float]
) -> Predictions:
    streaming_predictor = StreamingPredictor(predictor, history=_FixedFeatures(history_features))
    predictions, notes = predict_frame(streaming_predictor, pd.DataFrame([dict(row)]))
    for note in notes:
        warnings.warn(note, CostkitWarning, stacklevel=4)
    return predictions
