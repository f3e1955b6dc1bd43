"""The records of `monitor.json`."""

from typing import Literal

from msgspec import field

from costkit.policy.reference_metrics import RatioMetrics, Reweighting
from costkit.results.record import Estimate, Record

MonitoringVerdict = Literal["keep", "recalibrate", "retrain", "fix-data", "wait"]
# Which rows have labels. Only "all" and "audited" are representative of all rows.
Coverage = Literal["all", "audited", "flagged", "passed", "positives", "none"]


class Outcomes(Record):
    """The metrics of the labelled rows. The optional ones need representative labels."""

    row_count: int = field(name="rows")
    positive_count: int = field(name="positives")
    predicted_rate: float = field(name="predicted")
    observed_rate: Estimate = field(name="observed")
    cost_per_row: Estimate | None = None
    recall: Estimate | None = None
    precision: Estimate | None = None
    roc_auc: float | None = None


class Slice(Record):
    """The metrics of all rows, of one period or of one segment."""

    name: str
    row_count: int = field(name="rows")
    flag_rate: float
    # The mean predicted probability of the positive class.
    mean_risk: float = field(name="risk")
    outcomes: Outcomes | None
    # The important columns that violate their profiles.
    invalid_columns: list[str] = field(name="broken")


class Alternative(Record):
    """What a refitted model saves over its baseline on held-out rows.

    `savings` are measured with the labels, and `expected_savings` with the model's own
    probabilities. Both are fractions of the baseline's cost.
    """

    savings: Estimate
    saved_per_row: Estimate
    expected_savings: float
    log_likelihood_gain: float = field(name="evidence")
    is_recommended: bool = field(name="pays")


class RefitTrial(Record):
    """Both refits on the latest labelled rows.

    The baseline of `recalibration` is the current policy. That of `retraining` is the recalibrated
    one.
    """

    # The name of the first period, or None if the rows were not split by time.
    first_period: str | None = field(name="since")
    row_count: int = field(name="rows")
    positive_count: int = field(name="positives")
    recalibration: Alternative
    retraining: Alternative
    has_ranking_collapsed: bool = field(name="has_collapsed")


class ViolationRecord(Record):
    """The stored form of a `ColumnViolation`, with the same fields in the same order."""

    column: str
    reference: str = field(name="then")
    observed: str = field(name="now")
    is_important: bool = field(name="matters")


class ColumnDrift(Record):
    """`drift` is the fraction of rows that would have to change to match the column's profile."""

    column: str
    drift: float
    # `drift` times the column's fraction of all columns' effects.
    weighted_drift: float = field(name="weighted")


class ReferenceSummary(Record):
    """The policy's reference metrics for the monitored ratio and model."""

    ratio_metrics: RatioMetrics = field(name="expectation")
    prevalence: float
    roc_auc: float


class LabelMaturity(Record):
    """The rows within `label_delay` of `latest_time`, whose labels count as not yet known."""

    time_column: str
    latest_time: str
    label_delay: float
    # False if `label_delay` is in the unit of a numeric time column.
    is_in_days: bool
    immature_row_count: int = field(name="immature_rows")
    # How many of the immature rows have no time.
    undated_row_count: int = field(name="undated_rows")


class MonitoringFindings(Record):
    """The whole of `monitor.json`. `cause` identifies the rule that gave the `verdict`."""

    verdict: MonitoringVerdict
    cause: str
    # The name of the monitored table.
    name: str
    ratio: str
    strategy: str
    coverage: Coverage
    # How many randomly chosen rows to label for the labels to become representative.
    audit_size: int | None = field(name="audit_rows")
    # The fraction of rows whose `decision` in the table differs from the policy's.
    disagreement_rate: float = field(name="differing")
    # None, as is `score_drift`, if the policy has no reference metrics.
    reference: ReferenceSummary | None = field(name="promised")
    overall: Slice
    # The column that defines the slices.
    slice_column: str | None = field(name="by")
    period: str | None
    slices: list[Slice]
    trial: RefitTrial | None
    violations: list[ViolationRecord] = field(name="broken")
    score_drift: float | None
    drift: list[ColumnDrift]
    notes: list[str]
    reweighting: Reweighting | None = None
    # None without a label delay, or without labels.
    maturity: LabelMaturity | None = None
