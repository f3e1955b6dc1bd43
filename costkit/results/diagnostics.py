"""The records of a model's ranking and calibration quality, and of the report's curves."""

from typing import Literal

from msgspec import field

from costkit.results.record import Estimate, Interval, Record

Effect = Literal["better", "worse", "no clear difference"]


class ModelQuality(Record):
    """The out-of-fold metrics of one model under one treatment."""

    model: str
    treatment: str
    auprc: float
    roc_auc: float
    log_loss: float
    brier: float
    # The mean probability before and after calibration.
    mean_raw: float
    mean_calibrated: float
    raw_is_calibrated: bool
    is_informative: bool = field(name="informative")
    # How its log loss compares with that of the same model without the treatment.
    effect: Effect | None

    @property
    def name(self) -> str:
        """The key of the model in a policy, as "model/treatment"."""
        return f"{self.model}/{self.treatment}"


class ReliabilityBin(Record):
    """One bin of a reliability diagram: its predicted and its observed rate of positives."""

    predicted_rate: float = field(name="predicted")
    observed_rate: float = field(name="observed")
    # The interval of `observed_rate`.
    interval: Interval
    row_count: int = field(name="rows")
    positive_count: int = field(name="positives")


class Reliability(Record):
    """The calibration intercept and slope of some probabilities, and their reliability diagram."""

    intercept: Estimate
    slope: Estimate | None
    bins: list[ReliabilityBin]


class DefaultThreshold(Record):
    """The metrics of flagging above a probability of 0.5, as a classifier's `predict` does."""

    accuracy: float
    recall: float


class PrecisionRecallCurve(Record):
    recall: list[float]
    precision: list[float]


class DecisionCurve(Record):
    """The net benefit by threshold: of the `model`, with its interval, and of flagging all rows."""

    threshold: list[float]
    model: list[float]
    low: list[float]
    high: list[float]
    flag_all: list[float] = field(name="all")


class CostCurve(Record):
    """The cost of flagging at each threshold, divided by that of the cheaper constant action."""

    threshold: list[float]
    relative_cost: list[float]


class CapacityCurve(Record):
    """The savings over using no model, if the capacity is each fraction of the rows."""

    capacity: list[float] = field(name="share")
    savings: list[float]


class ModelDiagnostics(ModelQuality):
    """The metrics and curves of the model that the first scenario uses."""

    # As "model/treatment".
    candidate_name: str = field(name="setup")
    # The rows that have an out-of-fold prediction, and their effective number of positives.
    test_row_count: int = field(name="judged_rows")
    test_positive_count: int = field(name="judged_positives")
    prevalence: float
    default_threshold_metrics: DefaultThreshold = field(name="at_one_half")
    # None for a score that is not a probability.
    before_calibration: Reliability | None
    after_calibration: Reliability
    precision_recall: PrecisionRecallCurve
    decision_curve: DecisionCurve
    cost_by_threshold: list[CostCurve]
    capacity_curve: CapacityCurve | None

    @property
    def reliability(self) -> dict[str, Reliability]:
        """The reliability "before" calibration, if there is one, and "after" it."""
        if self.before_calibration is None:
            return {"after": self.after_calibration}
        return {"before": self.before_calibration, "after": self.after_calibration}
