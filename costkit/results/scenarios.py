"""The records of one cost ratio: the recommendation, and the strategies it was compared with."""

from collections.abc import Sequence
from typing import Literal

from msgspec import field

from costkit.policy.schedule import ConstantCost
from costkit.results.approval import CurrentRule, Segment, Totals
from costkit.results.record import Estimate, Interval, Record
from costkit.results.temporal import Ageing

# How a strategy compares with the recommended one.
StrategyStatus = Literal["picked", "same", "tie", "dearer", "breaks a limit"]
# How clearly the recommended strategy is the cheapest.
SelectionVerdict = Literal["winner", "tie", "too few positives", "no rival"]


class Performance(Record):
    """A strategy's weighted out-of-fold metrics. Savings are over the cheapest baseline."""

    strategy: str
    # The file stores a value and its interval under two keys. The properties join them.
    cost_value: float = field(name="cost_per_row")
    cost_interval: Interval = field(name="interval")
    savings_value: float = field(name="savings")
    savings_interval: Interval
    flag_rate: float
    recall: float
    precision: float

    @property
    def cost_per_row(self) -> Estimate:
        return Estimate(self.cost_value, self.cost_interval)

    @property
    def savings(self) -> Estimate:
        return Estimate(self.savings_value, self.savings_interval)


class RankedStrategy(Performance):
    status: StrategyStatus = field(name="standing")


class ConfusionCounts(Record):
    """A weighted confusion matrix."""

    tp: float
    fp: float
    fn: float
    tn: float

    @property
    def total(self) -> float:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def fractions(self) -> tuple[float, float, float]:
        """The flagged rows, true positives and false negatives, as fractions of all rows."""
        total = self.total
        return (self.tp + self.fp) / total, self.tp / total, self.fn / total


class AttainablePoint(Record):
    """A flag rate, with the minimum recall and precision that it would meet."""

    flag_rate: float
    recall: float
    precision: float


class ConstraintResult(Record, kw_only=True):
    """How well the constraints were met on rows that the rule was not fitted on."""

    is_attainable: bool = field(name="attainable")
    recall_interval: Interval
    precision_interval: Interval
    # No evaluation sets this. It preserves the key of a loaded file that has it.
    flag_rate_alone: float | None = None
    # The expected saving from a capacity of one more row.
    marginal_value: float | None = field(default=None, name="one_more_review")
    # The fraction that is flagged of the rows tied at the threshold.
    tie_fraction: float = field(default=1.0, name="tie_share")
    # If the constraints are not attainable: the nearest operating point.
    nearest: AttainablePoint | None = None
    # The cheapest strategy without a model, under the constraints.
    baseline: ConstantCost
    # By action: the expected saving from a capacity of one more row in a period.
    marginal_values_by_action: dict[str, float] | None = field(default=None, name="one_more")


class ScoreThreshold(Record):
    """The rule as a threshold on the user's score `column`."""

    column: str
    # Whether the rows at or above `value` are flagged, instead of those at or below it.
    is_increasing: bool = field(name="rising")
    value: float


class Recommendation(Performance):
    """The strategy for one cost ratio. Its metrics are out of fold, and include its selection.

    Attributes
    ----------
    strategy, baseline : str
        "model/treatment/rule", or a strategy without a model, as the baseline of the savings is.
    savings, cost_per_row : Estimate
        Each has a `value`, and a 90% interval from `low` to `high`.
    flag_rate, recall, precision, counts, metrics
        The metrics of the decisions. `metrics` has those of `Confusion`, by name.
    threshold : float or None
        The calibrated probability from which rows are flagged, if it is the same for all rows.
    verdict : {"winner", "tie", "too few positives", "no rival"}
        A tie means that `ties` other strategies cost about the same.
    totals : Totals or None
        With a volume: the cost, savings, alerts, catches and misses in one period.
    worst_regret : float or None
        For a range of ratios: the largest fraction by which it costs more than the best rule.
    """

    ratio: float
    name: str
    uses_model: bool
    verdict: SelectionVerdict
    ties: int
    baseline: str
    # The slope of the cost per row in the ratio, for the same decisions.
    cost_per_ratio: float
    counts: ConfusionCounts
    actions_by_label: list[list[float]]
    metrics: dict[str, float]
    threshold: float | None
    score_threshold: ScoreThreshold | None
    constraint_result: ConstraintResult | None = field(default=None, name="limits")
    total_cost: float | None = None
    totals: Totals | None = None
    worst_regret: float | None = None

    def __repr__(self) -> str:
        names = ("name", "strategy", "savings", "cost_per_row", "threshold", "verdict")
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"Recommendation({arguments})"


class Sensitivity(Record):
    """The cost of the same decisions if a false negative really costs `factor` times as much."""

    factor: float
    cost_per_row: float
    # The regret against the best decisions for that cost: per row, and as a fraction.
    regret: float = field(name="lost")
    relative_regret: float = field(name="lost_share")


class PairedComparison(Record):
    """What a user estimator saves over a built-in strategy on the same rows."""

    model: str
    strategy: str
    # The built-in strategy.
    baseline: str = field(name="rival")
    saved_per_row: Estimate
    savings: Estimate
    verdict: Literal["cheaper", "tie", "dearer"]


class TreatmentEffect(Record):
    """What a treatment saves over the same model untreated, with calibration and without."""

    treatment: str
    model: str
    savings: Estimate
    uncalibrated: Estimate


class ActionRange(Record):
    """The range of `risks` at which `action` is taken or, unless `is_exact`, their central 90%."""

    action: str
    risks: Interval | None
    # The fraction of rows that get the action.
    row_fraction: float = field(name="share")
    is_exact: bool


class Scenario(Record):
    """The results at one requested ratio. `strategies` are in ascending order of cost."""

    name: str
    ratio: float
    recommended: Recommendation
    sensitivity: Sequence[Sensitivity]
    strategies: Sequence[RankedStrategy]
    # One for each user estimator.
    own_models: Sequence[PairedComparison] = ()
    current: CurrentRule | None = None
    segments: Sequence[Segment] = ()
    # The fraction by which `monotone` or a scorecard raises the cost.
    constraint_cost: Estimate | None = None
    treatments: Sequence[TreatmentEffect] = ()
    actions: Sequence[ActionRange] = ()
    # Set in a temporal run of several test periods, if the recommendation uses a model.
    ageing: Ageing | None = None
