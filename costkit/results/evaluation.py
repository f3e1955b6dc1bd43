"""The top-level records of `results.json`, and the recommendation at any cost ratio."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.costs import compute_savings
from costkit.decision.periods import Volume
from costkit.decision.ratios import format_ratio, parse_ratio
from costkit.decision.rules import Constant, LeastExpectedCost
from costkit.policy.schedule import Choice, ConstantCost, Schedule
from costkit.results.approval import EffectCurve, ScorecardRow, Totals
from costkit.results.diagnostics import ModelDiagnostics, ModelQuality
from costkit.results.history import HistorySummary
from costkit.results.record import Estimate, Interval, Record
from costkit.results.scenarios import Recommendation, Scenario
from costkit.results.temporal import TemporalSummary

Status = Literal["pass", "warn", "fail", "ask"]

# Two ratios are equal within this relative difference.
_RATIO_TOLERANCE = 1e-9


class DataSummary(Record):
    """The evaluated table: its size, its labels and the use of each column."""

    name: str
    sha256: str
    row_count: int = field(name="rows")
    positive_count: int = field(name="positives")
    positive_label: str | None
    target: str
    labels: list[str]
    class_counts: list[int] = field(name="rows_by_label")
    prevalence: float
    # None if all rows were used.
    sampled_row_count: int | None = field(name="sampled_rows")
    # The type of each feature.
    features: dict[str, str]
    # The reason for each column that was dropped.
    dropped: dict[str, str]
    # The kind of each score column: "probability" or "score".
    scores: dict[str, str]
    # The score columns in which a lower value means a higher risk.
    decreasing_scores: list[str] = field(name="falling_scores")
    # The reason for each column that may leak the label.
    leakage_candidates: dict[str, str] = field(name="suspects")
    duplicate_row_count: int = field(name="copied_rows")
    is_oversampled: bool = field(name="oversampled")
    possible_groups: list[str]
    notes: list[str]
    # Descriptions of the features that the policy computes from other columns.
    derived: Sequence[str] = ()
    # For a sampled table: the fraction by which the unused rows would lower the log loss.
    unused_rows_gain: Estimate | None = field(default=None, name="worth_of_unused_rows")
    # A column that is far more predictive than any other, but is not a leakage candidate.
    dominant_column: str | None = field(default=None, name="strongest")
    # The date features without missing values.
    possible_times: Sequence[str] = ()
    # The detected time column, if it showed no drift and the folds are therefore random.
    stable_time_column: str | None = None


class CostSummary(Record):
    """The cost matrix of the evaluation."""

    # Whether the costs were given as amounts, not as ratios.
    is_explicit: bool = field(name="given")
    is_per_row: bool = field(name="per_row")
    is_binary: bool = field(name="binary")
    actions: list[str]
    formulas: list[list[str]]
    mean_table: list[list[float]] = field(name="typical")
    ratio: float
    savings_origin: float = field(name="zero_line")
    # With costs per row: the fewest positives that carry half of the false negative cost.
    half_cost_positive_count: int | None = field(
        default=None, name="positives_with_half_the_stakes"
    )


class Setting(Record):
    """The costs, the constraints and the other options that define the decision problem."""

    costs: CostSummary
    constraints: ConstraintSettings = field(name="limits")
    positive_was_given: bool
    group: str | None
    time: str | None
    weight: str | None
    prevalence: float | None
    capacity: str | None
    current: str | None = None
    # The evidence, if any, that the current rule determined which rows have labels.
    selective_labels: str | None = None
    volume: Volume | None = None
    monotone: dict[str, int] = field(default_factory=dict)
    label_delay: str | None = None


class Screening(Record):
    """The screening of the treatments with small models on a subsample."""

    # The candidates, as "model/treatment", whose metrics come from the screening.
    candidate_names: list[str] = field(name="setups")
    # The largest number of rows that those were fitted on.
    max_row_count: int = field(name="most_rows")
    # The treatment that was then fitted on the full training folds.
    best_treatment: str | None = field(name="winner")


class Dependence(Record):
    """A dependence that the folds respect, and a small model's savings with and without it."""

    kind: Literal["subject", "copies", "time"]
    column: str | None
    savings_on_seen: float
    savings_on_new: float


class Run(Record):
    """What is needed to reproduce the evaluation."""

    command: str
    seed: int
    versions: dict[str, str]
    # As in `config.toml`.
    options: dict[str, Any] = field(default_factory=dict)
    # A description of each user estimator.
    estimators: dict[str, str] = field(default_factory=dict)

    @property
    def language(self) -> str:
        return self.options.get("lang", "en")


class Check(Record):
    """One item of the checklist. The status "ask" means that the table cannot answer it."""

    name: str
    section: str
    title: str
    status: Status
    message: str
    fix: str
    # A whole command, or options to add to the evaluation's.
    command: str


class Evaluation(Record):
    """The whole of `results.json`. `sweep` and `schedule` follow the measured ratios, ascending."""

    data: DataSummary
    setting: Setting
    scenarios: Sequence[Scenario]
    # The widest contiguous range of ratios in which the savings' interval is above 0.
    profitable_ratio_range: Interval | None = field(name="pays_between")
    sweep: Sequence[Recommendation]
    candidates: Sequence[ModelQuality] = field(name="setups")
    treatment_notes: dict[str, list[str]]
    model: ModelDiagnostics
    # The permutation importance of each column in `model`, as a fraction of their sum.
    feature_importances: dict[str, float] = field(name="drivers")
    schedule: Schedule
    run: Run
    checks: Sequence[Check]
    screening: Screening | None = field(default=None, name="race")
    dependences: Sequence[Dependence] = ()
    # By user estimator: the columns that the saved policy reads instead of calling it.
    score_columns: dict[str, list[str]] = field(default_factory=dict)
    effects: dict[str, EffectCurve] = field(default_factory=dict)
    scorecard: Sequence[ScorecardRow] = field(default=(), name="card")
    # Set if the folds go forward in time.
    temporal: TemporalSummary | None = None
    # None unless `entity` was given, or a dated table has recurring entities.
    history: HistorySummary | None = None

    @property
    def meets_floors(self) -> bool:
        """Whether the minimum recall and precision are attainable at every requested ratio."""
        constraint_results = (scenario.recommended.constraint_result for scenario in self.scenarios)
        return all(result.is_attainable for result in constraint_results if result is not None)

    def get_recommendation(self, ratio: float | str | None = None) -> Recommendation:
        """Return the recommendation at `ratio`, by default at the first requested one.

        Between measured ratios, the decisions of the nearest one are priced at `ratio`.
        """
        if ratio is None:
            return self.scenarios[0].recommended
        ratio = parse_ratio(ratio)
        choice = self.schedule.select_choice(ratio)
        measured = self._find_measured_recommendation(ratio, choice)
        if abs(ratio / measured.ratio - 1) <= _RATIO_TOLERANCE:
            return measured

        recommendation = self._reprice_at_ratio(measured, ratio)
        recommendation = replace(recommendation, strategy=choice.strategy)
        recommendation = add_totals(recommendation, self.setting, self.schedule)
        # The threshold of the plain expected-cost rule follows the ratio. A tuned one is fixed.
        if measured.threshold is not None and choice.rule == LeastExpectedCost():
            return replace(recommendation, threshold=1 / (1 + choice.ratio), score_threshold=None)
        return recommendation

    def _find_measured_recommendation(self, ratio: float, choice: Choice) -> Recommendation:
        """Return the entry of `sweep` whose decisions `choice` takes at `ratio`."""
        nearest = self.sweep[self.schedule.find_nearest_index(ratio)]
        if isinstance(choice.rule, Constant) and choice.strategy != nearest.strategy:
            # The cheapest constant action changes between `ratio` and the nearest measured one.
            for recommendation in self.sweep:
                if recommendation.strategy == choice.strategy:
                    return recommendation
        return nearest

    def _reprice_at_ratio(self, measured: Recommendation, ratio: float) -> Recommendation:
        """Return the same decisions at `ratio`. Each interval is shifted with its value."""
        cost_difference = measured.cost_per_ratio * (ratio - measured.ratio)
        cost = measured.cost_value + cost_difference
        cost_interval = tuple(bound + cost_difference for bound in measured.cost_interval)

        baseline = _select_baseline(self.schedule, measured, ratio)
        exact_savings = compute_savings(
            cost, baseline.compute_cost(ratio), self.setting.costs.savings_origin
        )
        savings = round(float(exact_savings), 8) + 0.0  # The addition turns -0.0 into 0.0.
        savings_interval = tuple(
            bound + savings - measured.savings_value for bound in measured.savings_interval
        )
        return replace(
            measured,
            ratio=ratio,
            name=format_ratio(ratio),
            baseline=baseline.strategy,
            cost_value=cost,
            cost_interval=cost_interval,
            savings_value=savings,
            savings_interval=savings_interval,
        )


def add_totals(
    recommendation: Recommendation, setting: Setting, schedule: Schedule
) -> Recommendation:
    """Return `recommendation` with its totals for the volume, if the evaluation has one."""
    volume = setting.volume
    if volume is None:
        return recommendation
    ratio = recommendation.ratio
    baseline_cost = _select_baseline(schedule, recommendation, ratio).compute_cost(ratio)
    avoidable_cost = abs(baseline_cost - setting.costs.savings_origin)
    flagged, true_positives, false_negatives = recommendation.counts.fractions
    totals = Totals(
        cost=recommendation.cost_per_row.scale_by(volume.rows),
        savings=recommendation.savings.scale_by(avoidable_cost * volume.rows),
        alerts=volume.rows * flagged,
        catches=volume.rows * true_positives,
        misses=volume.rows * false_negatives,
    )
    return replace(recommendation, total_cost=totals.cost.value, totals=totals)


def _select_baseline(schedule: Schedule, measured: Recommendation, ratio: float) -> ConstantCost:
    """Return the cheapest constant at `ratio` or, under constraints, `measured`'s baseline."""
    if measured.constraint_result is not None:
        return measured.constraint_result.baseline
    return min(schedule.constants, key=lambda constant: constant.compute_cost(ratio))
