"""The reference metrics: what the evaluation measured out of fold, for `monitor` to compare."""

from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from costkit.policy.profiles import NumericProfile


class RatioMetrics(Struct, frozen=True):
    """The metrics at one cost ratio.

    `interval` is the confidence interval of `cost_per_row`, and `cost_per_ratio` is the
    derivative of `cost_per_row` with respect to the ratio.
    """

    cost_per_row: float
    interval: tuple[float, float]
    cost_per_ratio: float
    flag_rate: float
    recall: float

    def shift_ratio(self, ratio_difference: float) -> Self:
        """Return the metrics of the same decisions at a ratio higher by `ratio_difference`."""
        cost_difference = self.cost_per_ratio * ratio_difference
        low, high = self.interval
        return replace(
            self,
            cost_per_row=self.cost_per_row + cost_difference,
            interval=(low + cost_difference, high + cost_difference),
        )


class ScoreMetrics(Struct, frozen=True):
    """One model's ROC AUC, and the distribution of its positive-class probabilities."""

    roc_auc: float
    risk_profile: NumericProfile = field(name="risks")


class Reweighting(Struct, frozen=True):
    """The positive rate of a table, and the `prevalence` that its rows were weighted to."""

    sample_prevalence: float
    prevalence: float


class ReferenceMetrics(Struct, frozen=True):
    """The reference metrics of a policy, and the settings for reading the labels of new rows."""

    # One for each of the schedule's choices.
    ratio_metrics: list[RatioMetrics] = field(name="expectations")
    # By model name.
    score_metrics: dict[str, ScoreMetrics] = field(name="scores")
    prevalence: float
    # The number of independent positives that the calibration was fitted on.
    positive_count: int = field(name="positives")
    # The class index of each normalised spelling of a label.
    classes: dict[str, int]
    # The column whose equal values mark dependent rows, and the column of row weights.
    group: str | None = None
    weight: str | None = None
    # Set if the evaluation had a `prevalence`.
    reweighting: Reweighting | None = None
