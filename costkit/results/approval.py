"""The records for a policy's approval: totals, the current rule, segments and column effects."""

from msgspec import field

from costkit.results.record import Estimate, Interval, Record


class Totals(Record):
    """The totals for one period's volume. `savings` are over the cheapest baseline.

    `alerts`, `catches` and `misses` count flagged rows, true positives and false negatives.
    """

    cost: Estimate
    savings: Estimate
    alerts: float
    catches: float
    misses: float


class Swaps(Record):
    """The rows that the policy decides differently than the current rule, as fractions of all."""

    true_positives_gained: float = field(name="newly_caught")
    true_positives_lost: float = field(name="no_longer_caught")
    false_positives_removed: float = field(name="alarms_saved")
    false_positives_added: float = field(name="alarms_added")


class CurrentRule(Record):
    """The user's current rule on the test rows. The savings are the recommendation's over it."""

    cost_per_row: float
    savings_value: float = field(name="savings")
    savings_interval: Interval
    saved_per_row: Estimate
    flag_rate: float
    recall: float
    swaps: Swaps

    @property
    def savings(self) -> Estimate:
        return Estimate(self.savings_value, self.savings_interval)


class Segment(Record):
    """The recommendation's metrics on the rows where `column` has `value`."""

    column: str
    value: str
    row_count: int = field(name="rows")
    positive_count: int = field(name="positives")
    cost_per_row: float
    # The interval of `cost_per_row`.
    interval: Interval
    flag_rate: float
    flag_rate_interval: Interval
    recall: float | None
    recall_interval: Interval | None
    # The rates of positives.
    predicted_rate: float = field(name="predicted")
    observed_rate: float = field(name="observed")
    observed_interval: Interval
    # The metrics that are significantly worse in this segment: "recall", "calibration" or both.
    worse_metrics: list[str] = field(name="worse")


class EffectCurve(Record):
    """A column's mean contribution to the `log_odds` at each of its bins or levels, `values`."""

    # "up", "down" or "mixed".
    direction: str
    values: list[str]
    log_odds: list[float]
    # The spread of its contributions, as a fraction of the sum over all columns.
    importance: float = field(default=0.0, name="share")
    is_ordered: bool = False


class ScorecardRow(Record):
    """One row of a scorecard: the `points` that are added if `column` meets `condition`."""

    column: str
    condition: str
    points: int
