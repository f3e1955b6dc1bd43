"""One evaluation, from a dataset to its results and its policy. Each stage returns a value."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from costkit.dataset.dataset import Dataset
from costkit.errors import convert_parameters_to_options
from costkit.evaluation.ageing import AgeingBacktest
from costkit.evaluation.comparison import Comparison, calibrate_models
from costkit.evaluation.diagnostics.effects import compute_column_effects
from costkit.evaluation.diagnostics.model_quality import (
    compute_model_diagnostics,
    compute_model_quality,
)
from costkit.evaluation.diagnostics.scorecard import build_scorecard_rows
from costkit.evaluation.diagnostics.thresholds import ThresholdLocator
from costkit.evaluation.drift_tuning import mark_transient_features, tune_drift_settings
from costkit.evaluation.fold_plan import FoldPlan, build_fold_plan
from costkit.evaluation.held_out import HeldOut
from costkit.evaluation.history.selection import HistorySelector
from costkit.evaluation.history.stage import run_history_stage
from costkit.evaluation.history.training_log import SourceStreamer
from costkit.evaluation.policy_builder import (
    RefittedModels,
    build_policy,
    build_schedule,
    refit_selected_models,
)
from costkit.evaluation.ratio_sweep import RatioResult, evaluate_ratios
from costkit.evaluation.reference_metrics import compute_reference_metrics
from costkit.evaluation.rounding import round_record
from costkit.evaluation.scenarios import (
    SENSITIVITY_FACTORS,
    ScenarioRequest,
    build_scenario,
    resolve_requests,
)
from costkit.evaluation.splitting.dependence import group_dependent_rows
from costkit.evaluation.splitting.folds import build_outer_splitter, draw_outer_splits
from costkit.evaluation.summaries import summarize_data, summarize_setting, summarize_temporal_run
from costkit.evaluation.training.built_in_models import BuiltInModels
from costkit.evaluation.training.grid import GridEntry, choose_proxy_learner
from costkit.evaluation.training.score_columns import ScoreColumns
from costkit.evaluation.training.score_source import SourceScores
from costkit.evaluation.training.screening import run_screening
from costkit.evaluation.training.trainer import Trainer
from costkit.evaluation.training.user_estimators import UserEstimators
from costkit.features.table import TableEncoder
from costkit.models.cross_validation import CrossValidator
from costkit.models.model import MODELS
from costkit.parallel import ParallelMap
from costkit.policy.policy import Policy
from costkit.policy.schedule import Schedule
from costkit.progress import Progress
from costkit.results.evaluation import Evaluation, Run, Screening, Setting, add_totals
from costkit.results.record import Estimate, Interval
from costkit.results.scenarios import Recommendation

# Every evaluation measures these ratios, so that `pick` and `predict` can serve any other.
_RATIO_MANTISSAS = (1, 1.5, 2, 2.5, 3, 4, 5, 7)
_STANDARD_RATIOS = (
    *(0.1, 0.2, 0.5),
    *(float(mantissa * 10**exponent) for exponent in range(4) for mantissa in _RATIO_MANTISSAS),
    10_000.0,
)


@dataclass(frozen=True)
class EvaluationJob:
    """What to evaluate. `user_frame` is the DataFrame that the user passed, or None for a file.

    `stream_source` reads the whole table again, of which `dataset` may be a sample.
    """

    dataset: Dataset
    grid: list[GridEntry]
    user_frame: Any
    run: Run
    unused_rows_gain: Estimate | None
    stream_source: SourceStreamer


class _ModelSearch(NamedTuple):
    """The calibrated models, the policy's encoder, and the notes of the treatments."""

    comparison: Comparison
    encoder: TableEncoder
    screening: Screening | None
    notes: dict[str, str]


def run_evaluation(
    job: EvaluationJob, *, local_map: ParallelMap, worker_map: ParallelMap, progress: Progress
) -> tuple[Evaluation, Policy, HeldOut]:
    """Return the results, the policy and the out-of-fold predictions of `job`.

    Models are fitted on `worker_map`, which may be a cluster. The rest runs on `local_map`.
    """
    # Split the rows, so that test rows are as new to a model as production rows will be.
    proxy_learner = choose_proxy_learner(job.grid)
    dataset, dependences = group_dependent_rows(job.dataset, proxy_learner, local_map)
    for note in dataset.notes:
        progress.note(note)
    splits = draw_outer_splits(build_outer_splitter(dataset), dataset.targets, dataset.options.seed)
    validator = CrossValidator(splits, local_map, worker_map, progress)

    # Choose the features that predict later rows.
    dataset = mark_transient_features(dataset)
    history = run_history_stage(
        dataset, job.stream_source, HistorySelector(proxy_learner, local_map)
    )
    dataset = tune_drift_settings(history.dataset, proxy_learner, local_map)

    # Fit and calibrate the models.
    search = _search_models(dataset, job.grid, job.user_frame, validator)
    comparison = search.comparison
    unrestricted = _compare_unrestricted_model(dataset, job.grid[0], comparison.plan, validator)

    # Select a strategy at each ratio.
    requests = resolve_requests(dataset, comparison)
    requested_ratios = [request.ratio for request in requests]
    ratios = _list_ratios(requests)
    results = evaluate_ratios(comparison, ratios, requested_ratios, local_map)

    # Build the policy. The model of the first requested ratio is the one that is explained.
    models = refit_selected_models(results)
    schedule = build_schedule(comparison, results, models)
    main_candidate = results[ratios.index(requested_ratios[0])].candidate
    main_model = models[main_candidate.id]
    effects = compute_column_effects(main_model, dataset)
    reference_metrics = compute_reference_metrics(dataset, comparison.targets, results, dependences)
    policy = build_policy(
        dataset,
        job.user_frame,
        encoder=search.encoder,
        models=models,
        schedule=schedule,
        default_ratio=requested_ratios[0],
        effect_sizes=effects.sizes,
        reference_metrics=reference_metrics,
        history=history.spec,
    )

    # Describe the results.
    qualities = local_map(partial(compute_model_quality, comparison), comparison.candidates)
    setting = summarize_setting(dataset)
    results_by_ratio = _add_thresholds_and_totals(results, models, schedule, setting, dataset)
    recommendations = [result.recommendation for result in results_by_ratio.values()]
    backtest = AgeingBacktest(dataset, comparison, validator) if dataset.timeline else None
    evaluation = Evaluation(
        data=summarize_data(dataset, search.encoder, job.unused_rows_gain),
        setting=setting,
        scenarios=[
            build_scenario(request, results_by_ratio, dataset, comparison, unrestricted, backtest)
            for request in requests
        ],
        profitable_ratio_range=_find_profitable_range(recommendations),
        sweep=recommendations,
        treatment_notes={
            name: [convert_parameters_to_options(note)] for name, note in search.notes.items()
        },
        model=compute_model_diagnostics(
            comparison, main_candidate, requested_ratios, main_model.has_raw_probability
        ),
        feature_importances=main_candidate.model.source.compute_importances(main_model),
        candidates=list(qualities),
        schedule=schedule,
        run=job.run,
        checks=[],
        screening=search.screening,
        dependences=dependences,
        score_columns={name: model.score_columns for name, model in policy.own_models.items()},
        effects=effects.curves,
        scorecard=build_scorecard_rows(main_model.calibrated_model) or (),
        temporal=summarize_temporal_run(dataset, comparison.plan),
        history=history.summary,
    )
    # `schedule` must equal the policy's and `run` must be reproducible, so neither is rounded.
    rounded = msgspec.structs.replace(round_record(evaluation), schedule=schedule, run=job.run)
    return rounded, policy, HeldOut.from_results(dataset, comparison, results)


def _search_models(
    dataset: Dataset, grid: list[GridEntry], user_frame: Any, validator: CrossValidator
) -> _ModelSearch:
    """Cross-validate and calibrate the models of every source, and screen the treatments."""
    # User estimators go first, so that an error in one is raised before the long fits.
    user_scores = SourceScores([], {})
    if dataset.options.search.estimators:
        treatments = [entry.treatment for entry in grid]
        user_scores = UserEstimators(dataset, user_frame, treatments, validator).cross_predict()
    source = _build_main_source(dataset, grid, validator)
    main_scores = source.cross_predict()

    plan = build_fold_plan(
        validator.row_indices,
        validator.folds,
        dataset.targets,
        dataset.constraints,
        dataset.timeline,
        is_trending=dataset.drift_settings.is_trending,
    )
    validated_models = main_scores.models + user_scores.models
    candidates = calibrate_models(plan, validated_models, validator.local_map)

    screening = run_screening(dataset, Comparison(plan, candidates), source)
    best_treatment_candidates = calibrate_models(plan, screening.scores.models)
    notes = main_scores.notes | user_scores.notes | screening.scores.notes
    comparison = Comparison(plan, candidates + best_treatment_candidates)
    return _ModelSearch(comparison, source.encoder, screening.summary, notes)


def _build_main_source(
    dataset: Dataset, grid: list[GridEntry], validator: CrossValidator
) -> BuiltInModels:
    if dataset.options.search.score:
        return ScoreColumns(dataset, validator)
    return BuiltInModels(dataset, Trainer(dataset, choose_proxy_learner(grid)), grid, validator)


def _compare_unrestricted_model(
    dataset: Dataset, first_entry: GridEntry, plan: FoldPlan, validator: CrossValidator
) -> Comparison | None:
    """Cross-validate the model that would run without `monotone`, or in place of a scorecard."""
    model_names = list(first_entry.models)
    is_scorecard = model_names == ["points"]
    if not (is_scorecard or dataset.monotone_directions):
        return None
    name = "blend" if is_scorecard else model_names[0]
    grid = [GridEntry(first_entry.treatment, {name: MODELS[name]})]
    source = _build_main_source(replace(dataset, monotone_directions={}), grid, validator)
    return Comparison(plan, calibrate_models(plan, source.cross_predict_grid(grid).models))


def _list_ratios(requests: list[ScenarioRequest]) -> list[float]:
    ratios = set(_STANDARD_RATIOS)
    for request in requests:
        ratios.update(request.ratio * factor for factor in (1, *SENSITIVITY_FACTORS))
    return sorted(ratios)


def _add_thresholds_and_totals(
    results: list[RatioResult],
    models: RefittedModels,
    schedule: Schedule,
    setting: Setting,
    dataset: Dataset,
) -> dict[float, RatioResult]:
    """Return the results by ratio, with the policy's thresholds and the totals for the volume."""
    locator = ThresholdLocator(dataset.targets.costs)
    completed = {}
    for result, choice in zip(results, schedule.choices, strict=True):
        model = models[result.candidate.id]
        recommendation = locator.add_thresholds(result.recommendation, choice, model)
        recommendation = add_totals(recommendation, setting, schedule)
        completed[choice.ratio] = result._replace(recommendation=recommendation)
    return completed


def _find_profitable_range(recommendations: list[Recommendation]) -> Interval | None:
    """Return the widest contiguous range of ratios at which the savings' interval is above 0."""
    ranges = []
    for is_profitable, group in groupby(recommendations, key=lambda entry: entry.savings.low > 0):
        ratios = [recommendation.ratio for recommendation in group]
        if is_profitable:
            ranges.append((ratios[0], ratios[-1]))
    return max(ranges, key=lambda bounds: bounds[1] / bounds[0], default=None)
