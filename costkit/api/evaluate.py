"""`evaluate`: read a table, compare strategies on it, and select one for each cost ratio."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
lazy import pandas as pd

from costkit.api.default_progress import open_progress
from costkit.api.paths import format_path, is_rereadable_path
from costkit.api.result import Result
from costkit.dataset.dataset import Dataset
from costkit.decision.costs import CostMatrix
from costkit.errors import InputError
from costkit.evaluation.pipeline import EvaluationJob, run_evaluation
from costkit.evaluation.training.grid import GridEntry, build_grid, choose_proxy_learner
from costkit.evaluation.training.learning_curve import estimate_gain_from_unused_rows
from costkit.frames import convert_to_input_backend
from costkit.io.files import ensure_rereadable
from costkit.io.loading import get_source_name, load_table
from costkit.io.options import ReadOptions, parse_line_numbers
from costkit.io.sources import Source
from costkit.io.streaming import stream_table
from costkit.models.model import MODELS
from costkit.options import (
    ConstraintOptions,
    CostOptions,
    DataOptions,
    Options,
    ReportOptions,
    SearchOptions,
    SplitOptions,
)
from costkit.parallel import ParallelMap, open_cluster_map, open_thread_map, resolve_job_count
from costkit.progress import Progress
from costkit.report.checks import run_checks
from costkit.report.commands import format_evaluate_command
from costkit.report.messages import validate_language
from costkit.results.evaluation import Run
from costkit.results.record import Estimate

# Without `max_rows`, the second limit applies if the unused rows would lower the log loss by
# at least `_MIN_LOG_LOSS_GAIN`.
_DEFAULT_ROW_LIMITS = (300_000, 750_000)
_MIN_LOG_LOSS_GAIN = 0.01
_MIN_LEARNING_CURVE_ROWS = 40  # Of each class.
_LIBRARIES = ("lightgbm", "numpy", "pandas", "scipy")


def evaluate(
    data: Source,
    target: str,
    *,
    positive: object = (),
    negative: object = (),
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    ratios: float | str | Sequence[float | str] = (),
    costs: CostMatrix | Mapping[Any, Mapping[Any, float | str]] | str | Path | None = None,
    cost_fp: float | str | None = None,
    cost_fn: float | str | None = None,
    cost_tp: float | str | None = None,
    cost_tn: float | str | None = None,
    capacity: int | str | Mapping[str, int | str] | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
    group: str | None = None,
    time: str | None = None,
    entity: str | Sequence[str] = (),
    weight: str | None = None,
    prevalence: float | None = None,
    score: str | Sequence[str] = (),
    models: str | Mapping[str, Any] | Sequence[Any] = (),
    treatments: str | Sequence[str] = (),
    current: str | None = None,
    volume: str | None = None,
    unit: str | None = None,
    segment: str | Sequence[str] = (),
    monotone: str | Sequence[str] | Mapping[str, str] = (),
    label_delay: str | None = None,
    lang: str = "en",
    max_rows: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    header_line: int | None = None,
    no_header: bool = False,
    rename_repeats: bool = False,
    skip_lines: int | Sequence[int] = (),
    totals: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
) -> Result:
    """Compare strategies on a table, and select the cheapest at each cost ratio.

    Parameters
    ----------
    data : DataFrame, str or Path
        The table, in pandas, polars or Arrow, or its file.
    target : str
        The column of labels.
    positive, negative : label or list of labels, optional
        The labels of each class. By default the minority label is positive.
    drop : str or list of str, optional
        Columns to exclude from the features, such as one known only after the outcome.
    keep : str or list of str, optional
        Columns to use although they look like identifiers, because their values recur in new rows.
    ratios : float, str or list of them, default (10, 100, 1000)
        False alarm : miss, as 100 or "1:100". A range, "50..200", gets one rule for all of it.
    costs : CostMatrix, dict, str or Path, optional
        Instead of `ratios`: a matrix, a dict of label to action to cost, its JSON text, or a cost
        file. If a matrix has no label names, its first row is the negative class, and more than two
        classes are in sorted order.
    cost_fp, cost_fn, cost_tp, cost_tn : float or str, optional
        Instead of `ratios`: numbers, columns or formulas such as "0.75*amount+2".
    capacity : int, str or dict, optional
        Flag at most this many of the table's rows, a percentage such as "5%", or with `time` or
        `volume` "50/day". Among more than two actions, give one by action: {"review": "50/day"}.
    min_recall, min_precision : float, optional
        Minimums that the rule must meet, with a margin so that they hold on new rows.
    group : str, optional
        A column, such as a customer ID. Rows with the same value stay in one fold.
    time : str, optional
        A column of dates or numbers by which to train on the past and test on the future. By
        default, a detected one is used if the table drifts.
    entity : str or list of str, optional
        Columns that identify a card, a merchant or the like in a log with `time`. Features of each
        one's earlier rows are added where they help, and of earlier labels if `label_delay` is
        given. The policy then needs a `history` to decide.
    weight : str, optional
        A column of row weights. Rows of weight 0 are excluded.
    prevalence : float, optional
        The fraction of positives in the population, if it is not the table's.
    score : str or list of str, optional
        Columns of your own models' scores, which are compared instead of fitting any model.
    models : str, dict or list of them, optional
        Any of "blend", "boosting", "logistic" and "points", each fitted on the full training folds
        under every treatment. By default the blend runs untreated, and the treatments are screened
        on small models. A dict of name to scikit-learn classifier or Pipeline adds user estimators,
        which are also fitted under every treatment.
    treatments : str or list of str, optional
        Any of "none", "weights", "bagging" and the names in `costkit.sampling.SAMPLERS`, or "all".
    current : str, optional
        A column with the current rule's decisions, to compare with. It is never a feature.
    volume, unit : str, optional
        Rows per period, as "20000/month", and the name of the currency, for totals.
    segment : str or list of str, optional
        Columns by whose values to break the metrics down, even if they are dropped.
    monotone : str, list of str or dict, optional
        Columns with which the risk may only rise or fall, as "debt:up" or {"income": "down"}.
    label_delay : str, optional
        How long after its `time` a row's label is known, as "30d", or "0" for at once.
    max_rows : int, optional
        Beyond this many rows, the majority class is sampled and weighted. By default 300,000, or
        750,000 if a learning curve shows that more rows would help.
    lang : {"en", "fa"}, default "en"
        The language of the report's first screen and of the playbook.
    seed : int, default 0
        The same input and seed give the same results.
    jobs : int, optional
        The number of threads; by default one per core. It does not change the results.
    scheduler : str, optional
        The address of a Dask scheduler on which to fit.
    progress : Progress, optional
        Receives each step and note. By default a notebook shows them; elsewhere notes are logged.
    encoding, sheet, separator, header_line, no_header, rename_repeats : optional
        The location and layout of the table in a file, as for `read_table`.
    skip_lines, totals, decimal, date_order, missing, categorical : optional
        How its rows and cells are parsed, as for `read_table`.

    Returns
    -------
    Result

    Examples
    --------
    >>> from costkit import CostMatrix, evaluate, make_fraud
    >>> payments = make_fraud()
    >>> result = evaluate(payments, "outcome", ratios=[10, 100])
    >>> result.at(10).strategy, result.at(10).savings.low > 0
    ('blend/none/expected-cost', True)
    >>> by_amount = CostMatrix(fp=5, fn="amount", tp=5)
    >>> evaluate(payments, "outcome", costs=by_amount, treatments="none").at().uses_model
    True
    """
    options = Options(
        data=DataOptions.from_arguments(
            target=target,
            positive=positive,
            negative=negative,
            drop=drop,
            keep=keep,
            weight=weight,
            prevalence=prevalence,
        ),
        costs=CostOptions.from_arguments(
            ratios=ratios,
            cost_fp=cost_fp,
            cost_fn=cost_fn,
            cost_tp=cost_tp,
            cost_tn=cost_tn,
            costs=costs,
        ),
        constraints=ConstraintOptions.from_arguments(
            capacity=capacity, min_recall=min_recall, min_precision=min_precision
        ),
        splitting=SplitOptions.from_arguments(
            group=group, time=time, label_delay=label_delay, entity=entity
        ),
        search=SearchOptions.from_arguments(
            score=score, models=models, treatments=treatments, monotone=monotone
        ),
        report=ReportOptions.from_arguments(
            current=current, volume=volume, unit=unit, segment=segment, lang=lang
        ),
        seed=seed,
        max_rows=max_rows,
    )
    read_options = ReadOptions(
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header_line=header_line,
        no_header=no_header,
        rename_repeats=rename_repeats,
        skip_lines=parse_line_numbers(skip_lines),
        totals=totals,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
        categorical=categorical,
    )
    if scheduler and options.search.score:
        raise InputError("`scheduler` distributes fits, and with `score` there are none. Omit it.")
    validate_language(lang)
    grid = build_grid(options.search.models, options.search.treatments)

    path = Path(data) if isinstance(data, str | Path) else None
    config = options.to_config(read_options)
    saved_command, displayed_command = _format_commands(path, options, config)
    run = _build_run_record(options, saved_command, config)

    with (
        open_progress(progress) as progress,
        open_thread_map(resolve_job_count(jobs)) as local_map,
        open_cluster_map(scheduler) if scheduler else nullcontext(local_map) as worker_map,
        ensure_rereadable(data) as source,
    ):
        data_name = get_source_name(data)
        load_dataset = partial(_load_dataset, source, data_name, options, read_options, progress)
        dataset, unused_rows_gain = _load_enough_rows(load_dataset, options, grid, local_map)
        user_frame = None if path else data
        stream_source = partial(stream_table, source, options=read_options)
        job = EvaluationJob(dataset, grid, user_frame, run, unused_rows_gain, stream_source)
        evaluation, policy, held_out = run_evaluation(
            job, local_map=local_map, worker_map=worker_map, progress=progress
        )

    checked_evaluation = replace(evaluation, checks=run_checks(evaluation))
    empty_frame = convert_to_input_backend(data, pd.DataFrame())
    return Result(checked_evaluation, policy, path, held_out, empty_frame, displayed_command)


def _build_run_record(options: Options, command: str, config: dict[str, Any]) -> Run:
    versions = {name: version(name) for name in ("costkit", *_LIBRARIES)}
    estimator_descriptions = {}
    for name, estimator in options.search.estimators.items():
        estimator_descriptions[name] = " ".join(repr(estimator).split())
    return Run(command, int(options.seed), versions, config, estimator_descriptions)


def _format_commands(
    path: Path | None, options: Options, config: dict[str, Any]
) -> tuple[str, str]:
    """Return the command to save in the results, and the one to run in the working directory.

    The first names no directory, so that the results do not depend on the project's location.
    """
    saved_data = "DATA"
    displayed_data = "DATA"
    if path and is_rereadable_path(path):
        saved_data = path.name
        displayed_data = format_path(path)
    displayed_config = dict(config)
    costs = options.costs.costs
    if isinstance(costs, str | Path) and is_rereadable_path(Path(costs)):
        displayed_config["costs"] = format_path(Path(costs))
    saved_command = format_evaluate_command(saved_data, config)
    displayed_command = format_evaluate_command(displayed_data, displayed_config)
    return saved_command, displayed_command


def _load_dataset(
    source: Source,
    name: str,
    options: Options,
    read_options: ReadOptions,
    progress: Progress,
    max_rows: int,
) -> Dataset:
    table = load_table(
        source,
        target=options.data.target,
        options=read_options,
        max_rows=max_rows,
        seed=options.seed,
        progress=partial(progress.step, "Reading"),
        is_required=options.requires_column,
    )
    table.name = name
    return Dataset.from_table(table, options)


def _load_enough_rows(
    load_dataset: Callable[[int], Dataset],
    options: Options,
    grid: list[GridEntry],
    parallel_map: ParallelMap,
) -> tuple[Dataset, Estimate | None]:
    """Return the dataset and, if it is a sample, the estimated gain from the unused rows.

    `load_dataset` takes a row limit. The gain is a relative reduction in log loss.
    """
    row_limits = _DEFAULT_ROW_LIMITS if options.max_rows is None else (options.max_rows,)
    for max_rows in row_limits:
        dataset = load_dataset(max_rows)
        is_sample = dataset.table.weights is not None
        has_enough_rows = np.bincount(dataset.targets.y).min() >= _MIN_LEARNING_CURVE_ROWS
        if options.search.score or not (is_sample and has_enough_rows):
            return dataset, None
        learner = choose_proxy_learner(grid, MODELS)
        gain = estimate_gain_from_unused_rows(dataset, learner, parallel_map)
        if gain.low <= 0 or gain.value < _MIN_LOG_LOSS_GAIN:
            break
    return dataset, Estimate(round(gain.value, 6), (round(gain.low, 6), round(gain.high, 6)))
