"""The values that `templates/report.j2` lays out below the overview.

The template reads these records instead of the evaluation, because Jinja is not type-checked.
"""

from dataclasses import dataclass
from typing import TypedDict

from costkit.report import tables
from costkit.report.ageing import build_ageing_table, describe_ageing, select_backtest
from costkit.report.approval import describe_financial_impact, describe_savings_over_current_rule
from costkit.report.constraints import describe_constraints
from costkit.report.costs import (
    describe_costs,
    describe_profitable_ratio_range,
    describe_sensitivity,
)
from costkit.report.evidence import (
    describe_score_columns,
    describe_user_estimators,
    describe_validation,
)
from costkit.report.formats import TextTable, format_count, format_percent, quote_name
from costkit.report.history import describe_delayed_windows, describe_history_file
from costkit.report.messages import format_message
from costkit.report.phrases import format_positive_rows, get_reporting_scale, prefix_with_scenario
from costkit.report.sentences import describe_recommendation, describe_scenario
from costkit.report.treatments import (
    describe_screening,
    describe_treatment_effects,
    format_treatment_notes,
)
from costkit.results.evaluation import Evaluation
from costkit.results.scenarios import Scenario


@dataclass(frozen=True)
class CurrentRuleContent:
    """The comparison of one scenario's recommendation with the user's current rule."""

    paragraphs: list[str]
    changed_decision_table: TextTable


@dataclass(frozen=True)
class ScenarioContent:
    """The parts of the report that repeat for each scenario. None means that one does not apply."""

    name: str
    heading_suffix: str  # " at 1:10", or "" if there is only one scenario.
    rule_paragraphs: list[str]
    action_table: TextTable | None
    has_overlapping_actions: bool
    current_rule: CurrentRuleContent | None
    sensitivity: str
    treatment_table: TextTable | None
    segment_table: TextTable | None
    strategy_tables: tables.StrategyTables
    confusion_table: TextTable


@dataclass(frozen=True)
class AgeingContent:
    """The backtest of the scenario that needs retraining soonest."""

    heading_suffix: str
    paragraphs: list[str]
    table: TextTable


@dataclass(frozen=True)
class HistoryContent:
    """The history features that the policy uses, and what it needs in order to compute them."""

    features: list[str]
    paragraphs: list[str]


class SliderStep(TypedDict):
    """What `templates/slider.js` shows at one measured cost ratio."""

    ratio: str
    sentence: str
    counts: list[str]  # The cells of the confusion table, row by row.


@dataclass(frozen=True)
class SliderContent:
    steps: list[SliderStep]
    initial_index: int


@dataclass(frozen=True)
class TrainingContent:
    """The sections that need a trained model, and so do not apply to score columns."""

    treatment_summary: str
    treatment_notes: list[str]
    importance_table: TextTable
    effect_columns: list[str]  # Quoted, in the order of the figures "effect_1", "effect_2", ...


@dataclass(frozen=True)
class DetailsContent:
    """The last section: metrics, the columns of the input, and how to reproduce the run."""

    model_name: str
    metric_table: TextTable
    candidate_table: TextTable
    calibration_table: TextTable
    reliability_table: TextTable
    reading_notes: list[str]
    column_type_table: TextTable
    derived_features: list[str]
    command: str
    user_estimators: list[str]
    seed: int
    versions: str
    data_sha256: str


@dataclass(frozen=True)
class ReportContent:
    scenarios: list[ScenarioContent]
    positive_rows: str
    recommends_model: bool
    is_informative: bool
    has_constraints: bool
    has_capacity: bool
    scorecard_table: TextTable | None
    cost_summary: str
    slider: SliderContent
    ageing: AgeingContent | None
    training: TrainingContent | None
    history: HistoryContent | None
    screening_paragraphs: list[str]
    validation_paragraphs: list[str]
    details: DetailsContent


def build_report_content(evaluation: Evaluation) -> ReportContent:
    constraints = evaluation.setting.constraints
    cost_sentences = [*describe_costs(evaluation), describe_profitable_ratio_range(evaluation)]
    validation_paragraphs = [
        *describe_validation(evaluation),
        *describe_user_estimators(evaluation),
        *describe_score_columns(evaluation),
    ]
    return ReportContent(
        scenarios=[
            _build_scenario_content(scenario, evaluation) for scenario in evaluation.scenarios
        ],
        positive_rows=format_positive_rows(evaluation),
        recommends_model=evaluation.scenarios[0].recommended.uses_model,
        is_informative=evaluation.model.is_informative,
        has_constraints=bool(constraints),
        has_capacity=bool(constraints.capacity),
        scorecard_table=tables.build_scorecard_table(evaluation) if evaluation.scorecard else None,
        cost_summary=" ".join(cost_sentences),
        slider=_build_slider_content(evaluation),
        ageing=_build_ageing_content(evaluation),
        training=None if evaluation.data.scores else _build_training_content(evaluation),
        history=_build_history_content(evaluation),
        screening_paragraphs=describe_screening(evaluation),
        validation_paragraphs=validation_paragraphs,
        details=_build_details_content(evaluation),
    )


def _build_scenario_content(scenario: Scenario, evaluation: Evaluation) -> ScenarioContent:
    rule_paragraphs = [
        describe_scenario(scenario, evaluation),
        *describe_constraints(scenario, evaluation),
        *describe_financial_impact(scenario, evaluation),
    ]
    treatment_table = None
    if scenario.treatments:
        treatment_table = tables.build_treatment_table(scenario, evaluation)

    return ScenarioContent(
        name=scenario.name,
        heading_suffix=_format_heading_suffix(scenario, evaluation),
        rule_paragraphs=rule_paragraphs,
        action_table=tables.build_action_table(scenario) if scenario.actions else None,
        has_overlapping_actions=bool(scenario.actions) and not scenario.actions[0].is_exact,
        current_rule=_build_current_rule_content(scenario, evaluation),
        sensitivity=describe_sensitivity(scenario, evaluation),
        treatment_table=treatment_table,
        segment_table=tables.build_segment_table(scenario) if scenario.segments else None,
        strategy_tables=tables.build_strategy_tables(scenario, evaluation),
        confusion_table=tables.build_confusion_table(scenario.recommended, evaluation),
    )


def _format_heading_suffix(scenario: Scenario, evaluation: Evaluation) -> str:
    return f" at {scenario.name}" if len(evaluation.scenarios) > 1 else ""


def _build_ageing_content(evaluation: Evaluation) -> AgeingContent | None:
    backtest = select_backtest(evaluation)
    if backtest is None:
        return None
    return AgeingContent(
        heading_suffix=_format_heading_suffix(backtest.scenario, evaluation),
        paragraphs=describe_ageing(evaluation),
        table=build_ageing_table(backtest),
    )


def _build_history_content(evaluation: Evaluation) -> HistoryContent | None:
    history = evaluation.history
    if history is None or not history.is_used:
        return None
    deployment = f"{describe_history_file(history)} {format_message('history.online')}"
    return HistoryContent(
        features=list(history.features),
        paragraphs=[*describe_delayed_windows(history, evaluation), deployment],
    )


def _build_current_rule_content(
    scenario: Scenario, evaluation: Evaluation
) -> CurrentRuleContent | None:
    current_rule = scenario.current
    if current_rule is None:
        return None

    savings = describe_savings_over_current_rule(current_rule, scenario, evaluation)
    rates = format_message(
        "current_rule.rates",
        flag_rate=format_percent(current_rule.flag_rate),
        recall=format_percent(current_rule.recall),
    )
    scale = get_reporting_scale(scenario.recommended, evaluation)
    return CurrentRuleContent(
        paragraphs=[prefix_with_scenario(savings, scenario, evaluation), rates],
        changed_decision_table=tables.build_changed_decision_table(current_rule, scale),
    )


def _build_slider_content(evaluation: Evaluation) -> SliderContent:
    steps = []
    for recommendation in evaluation.sweep:
        counts = [*map(format_count, row) for row in recommendation.actions_by_label]
        sentence = describe_recommendation(recommendation, evaluation)
        steps.append(SliderStep(ratio=recommendation.name, sentence=sentence, counts=counts))

    ratios = [step["ratio"] for step in steps]
    initial_ratio = evaluation.scenarios[0].recommended.name
    return SliderContent(steps, initial_index=ratios.index(initial_ratio))


def _build_training_content(evaluation: Evaluation) -> TrainingContent:
    return TrainingContent(
        treatment_summary=describe_treatment_effects(evaluation),
        treatment_notes=list(format_treatment_notes(evaluation).values()),
        importance_table=tables.build_importance_table(evaluation),
        effect_columns=[quote_name(column) for column in evaluation.effects],
    )


def _build_details_content(evaluation: Evaluation) -> DetailsContent:
    data = evaluation.data
    run = evaluation.run
    return DetailsContent(
        model_name=evaluation.model.candidate_name,
        metric_table=tables.build_metric_table(evaluation),
        candidate_table=tables.build_candidate_table(evaluation),
        calibration_table=tables.build_calibration_table(evaluation),
        reliability_table=tables.build_reliability_table(evaluation),
        reading_notes=data.notes,
        column_type_table=tables.build_column_type_table(evaluation),
        derived_features=list(data.derived),
        command=run.command,
        user_estimators=[f"{name}: {description}" for name, description in run.estimators.items()],
        seed=run.seed,
        versions=", ".join(f"{package} {version}" for package, version in run.versions.items()),
        data_sha256=data.sha256,
    )
