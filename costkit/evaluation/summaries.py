"""The table and the options of an evaluation, as its results describe them."""

import numpy as np

from costkit.dataset.audit import is_named_like_id
from costkit.dataset.dataset import Dataset
from costkit.dataset.leakage import find_leakage_candidates
from costkit.dataset.targets import Targets
from costkit.errors import convert_parameters_to_options
from costkit.evaluation.fold_plan import FoldPlan, compute_horizon
from costkit.features.encoders import ScoreEncoder
from costkit.features.table import TableEncoder
from costkit.results.evaluation import CostSummary, DataSummary, Setting
from costkit.results.record import Estimate
from costkit.results.temporal import TemporalSummary

# A column that is named like an identifier is suggested as `group` if it has more values than this.
_MIN_GROUP_COUNT = 20


def summarize_data(
    dataset: Dataset, encoder: TableEncoder, unused_rows_gain: Estimate | None
) -> DataSummary:
    """Describe the table. Its messages name options as the report's commands spell them."""
    table = dataset.table
    frame = dataset.frame
    targets = dataset.targets
    labels = list(dataset.costs.labels)
    class_counts = dataset.class_counts.round().astype(int).tolist()
    kinds = {name: table.types[name].kind for name in frame if name in dataset.features.kinds}
    # A history feature cannot leak, and `Evaluation.history` lists it.
    kinds = {name: kind for name, kind in kinds.items() if name not in dataset.history_columns}
    leakage_candidates, dominant_column = find_leakage_candidates(
        frame, kinds, targets.is_positive, targets.groups
    )

    # A temporal run can also derive features from its time column.
    used_names = {*kinds, *encoder.input_names}.difference(dataset.history_columns)
    feature_kinds = {name: table.types[name].kind for name in frame if name in used_names}

    score_kinds = dataset.features.kinds if dataset.options.search.score else {}
    decreasing_scores = [
        name for name in score_kinds if ScoreEncoder.fit(frame[name], targets.is_positive).sign < 0
    ]
    identifier_names = [
        name for name in kinds if is_named_like_id(name) and name not in dataset.entity_columns
    ]
    date_names = [name for name, kind in kinds.items() if kind == "date"]
    return DataSummary(
        name=table.name,
        sha256=table.digest,
        row_count=sum(class_counts),
        positive_count=sum(class_counts[1:]),
        positive_label=labels[1] if len(labels) == 2 else None,
        target=table.resolve_column(dataset.options.data.target),
        labels=labels,
        class_counts=class_counts,
        prevalence=targets.prevalence,
        sampled_row_count=None if table.weights is None else len(targets),
        features=feature_kinds,
        dropped={
            name: convert_parameters_to_options(reason)
            for name, reason in dataset.features.dropped.items()
            if name not in used_names
        },
        scores=score_kinds,
        decreasing_scores=decreasing_scores,
        leakage_candidates=leakage_candidates,
        dominant_column=dominant_column,
        duplicate_row_count=len(targets) - len(np.unique(dataset.copies.groups)),
        is_oversampled=dataset.copies.is_oversampled,
        possible_groups=[
            name for name in identifier_names if frame[name].nunique() > _MIN_GROUP_COUNT
        ],
        possible_times=[name for name in date_names if frame[name].notna().all()],
        stable_time_column=dataset.stable_time_column,
        notes=[convert_parameters_to_options(note) for note in dataset.notes],
        derived=_describe_derived_columns(encoder, kinds),
        unused_rows_gain=unused_rows_gain,
    )


def summarize_setting(dataset: Dataset) -> Setting:
    options = dataset.options
    has_named_labels = bool(
        options.data.positive or options.data.negative or options.costs.matrix.labels
    )
    label_delay = options.splitting.label_delay
    current_decisions = dataset.current_decisions
    return Setting(
        costs=_summarize_costs(dataset),
        constraints=dataset.constraints,
        positive_was_given=has_named_labels or dataset.costs.n_classes > 2,
        group=options.splitting.group,
        time=options.splitting.time,
        weight=options.data.weight,
        prevalence=options.data.prevalence,
        capacity=options.constraints.capacity,
        current=options.report.current,
        selective_labels=current_decisions.selection_bias if current_decisions else None,
        volume=dataset.volume,
        monotone=dataset.monotone_directions,
        label_delay=None if label_delay is None else str(label_delay),
    )


def summarize_temporal_run(dataset: Dataset, plan: FoldPlan) -> TemporalSummary | None:
    timeline = dataset.timeline
    if timeline is None:
        return None
    settings = dataset.drift_settings
    return TemporalSummary(
        column=timeline.column,
        is_in_days=dataset.table.types[timeline.column].kind == "date",
        horizon=compute_horizon(plan, timeline.times),
        is_trending=settings.is_trending,
        half_life=settings.half_life,
        transient_columns=settings.transient_columns,
    )


def _describe_derived_columns(encoder: TableEncoder, kinds: dict[str, str]) -> tuple[str, ...]:
    """Name each derived column. One with the name of a feature is its target encoding."""
    names = []
    for source, _ in encoder.columns:
        name = str(source)
        if isinstance(source, str) or kinds.get(name) == "category":
            continue
        names.append(f"{name} as a code" if name in kinds else name)
    return tuple(names)


def _summarize_costs(dataset: Dataset) -> CostSummary:
    targets = dataset.targets
    costs = targets.costs
    is_per_row = costs.is_per_row
    return CostSummary(
        is_explicit=dataset.options.costs.has_explicit_costs,
        is_per_row=is_per_row,
        is_binary=costs.is_binary,
        actions=list(costs.actions),
        formulas=[list(row) for row in dataset.costs.formulas],
        mean_table=costs.mean_table.tolist(),
        ratio=costs.ratio,
        savings_origin=targets.compute_mean(targets.savings_origin),
        half_cost_positive_count=_count_half_cost_positives(targets) if is_per_row else None,
    )


def _count_half_cost_positives(targets: Targets) -> int:
    """Return the fewest positives that hold half of all positives' misclassification cost."""
    misclassification_costs = np.ptp(targets.costs.by_action(targets.y), axis=1) * targets.weights
    descending_costs = np.sort(misclassification_costs[targets.is_positive])[::-1]
    cumulative_costs = descending_costs.cumsum()
    return int(cumulative_costs.searchsorted(cumulative_costs[-1] / 2)) + 1
