"""The stored fields of a policy. The predictor reads them, and `Policy` adds the public methods."""

from msgspec import Struct, field

from costkit.decision.arrays import Ints
from costkit.decision.calibration import Calibration
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.costs import CostMatrix
from costkit.features.history.spec import HistorySpec
from costkit.features.table import TableEncoder
from costkit.io.cells.column import ColumnType
from costkit.models.model import Model
from costkit.policy.calibrated_model import CalibratedModel
from costkit.policy.profiles import ColumnProfile
from costkit.policy.reference_metrics import RatioMetrics, ReferenceMetrics
from costkit.policy.schedule import Schedule
from costkit.policy.user_estimators import UserEstimator


class PolicyData(Struct, frozen=True, eq=False, kw_only=True):
    """The content of `policy.json`. Dicts of models are keyed by "model/treatment"."""

    # The type of each input column.
    types: dict[str, ColumnType]
    encoder: TableEncoder
    models: dict[str, Model]
    calibrations: dict[str, Calibration]
    costs: CostMatrix
    # `cost_ratio` and `right_actions` (the cheapest action by class) are those of the training
    # rows. With costs per row, the mean costs of a batch must not replace them.
    cost_ratio: float
    right_actions: Ints
    # The constraints: capacities, and the minimum recall and precision.
    limits: ConstraintSettings
    schedule: Schedule
    default_ratio: float
    # The original values of the actions, if those are labels that were numbers or booleans.
    action_values: list[bool | int | float] | None = None
    target: str | None = None
    # The name and type of the evaluation's time column.
    time: tuple[str, ColumnType] | None = None
    # How long after its `time` a row's label is final: in days, or in a numeric column's unit.
    label_delay: float = 0
    # The features that are computed from a log of earlier events, if there are any.
    history: HistorySpec | None = None
    # The user estimators among `models`.
    own_models: dict[str, UserEstimator] = field(default_factory=dict)
    # Only the columns that have a profile are validated.
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    # The reference metrics, or None if the file has none.
    promise: ReferenceMetrics | None = None

    def get_model(self, name: str) -> CalibratedModel:
        # `name` is a key of `models`. A docstring would publish this method in the reference.
        user_estimator = self.own_models.get(name)
        encoder = self.encoder if user_estimator is None else user_estimator.encoder
        return CalibratedModel(encoder, self.models[name], self.calibrations[name])

    def promised(self, ratio: float) -> RatioMetrics | None:
        """Return the cost and the flag rate that were measured out of fold, if they are stored.

        Parameters
        ----------
        ratio : float
            Between measured ratios, the decisions of the nearest one are priced at this one.
        """
        if self.promise is None:
            return None
        index = self.schedule.find_nearest_index(ratio)
        measured_ratio = self.schedule.choices[index].ratio
        return self.promise.ratio_metrics[index].shift_ratio(ratio - measured_ratio)
