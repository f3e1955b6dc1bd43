"""The common interface of built-in models, user estimators and score columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from costkit.decision.arrays import Floats, Ints
from costkit.decision.calibration import Calibration
from costkit.decision.strategy_id import ModelId
from costkit.models.cross_validation import CrossValidator
from costkit.policy.calibrated_model import CalibratedModel
from costkit.policy.user_estimators import UserEstimator


@dataclass(frozen=True, eq=False)
class CrossValidatedModel:
    """A model's out-of-fold `log_odds`, of shape (scored classes, blend members, rows).

    A binary problem has one scored class. `refit_state` is what the `source` needs to refit the
    model. If `is_screening`, it is a small model of a subsample.
    """

    id: ModelId
    log_odds: Floats
    source: ScoreSource
    refit_state: Any
    is_screening: bool = False


class SourceScores(NamedTuple):
    """The models that could be fitted, and the notes of their treatments."""

    models: list[CrossValidatedModel]
    notes: dict[str, str]


class ScoreScale(NamedTuple):
    """A scale on which users can apply a threshold by hand, with its value in each dataset row."""

    name: str
    values: Floats | Ints
    is_discrete: bool


@dataclass(frozen=True, eq=False)
class RefittedModel:
    """A model for the policy. `X` holds the encoded rows on which its thresholds are located."""

    calibrated_model: CalibratedModel
    X: Floats
    has_raw_probability: bool = True
    has_column_effects: bool = True
    scale: ScoreScale | None = None
    user_estimator: UserEstimator | None = None


class ScoreSource(Protocol):
    """Scores the rows of one dataset, on the splits of one `CrossValidator`."""

    def cross_predict(self) -> SourceScores:
        """Return the out-of-fold scores of each of its models."""

    def cross_predict_model(self, model: CrossValidatedModel, validator: CrossValidator) -> Floats:
        """Return the log-odds of `model` on the splits of another `validator`."""

    def refit(self, model: CrossValidatedModel, calibration: Calibration) -> RefittedModel:
        """Return the model fitted to all rows, with its `calibration`."""

    def encode_out_of_fold_rows(self, model: CrossValidatedModel) -> Floats:
        """Return the refitted model's input for the rows of `model.log_odds`."""

    def compute_importances(self, model: RefittedModel) -> dict[str, float]:
        """Return each column's fraction of the total permutation importance, largest first."""
