"""Decides whether the folds of a dated table go forward in time."""

from dataclasses import replace

from costkit.dataset.columns import find_candidate_kinds
from costkit.dataset.dataset import Dataset
from costkit.dataset.groupings import find_period_groups
from costkit.dataset.timeline import DriftSettings, Timeline, detect_timeline
from costkit.dataset.transience import find_transient_columns
from costkit.errors import InputError
from costkit.evaluation.splitting.drift import DriftTest
from costkit.evaluation.splitting.folds import build_outer_splitter, draw_outer_splits
from costkit.models.model import Learner
from costkit.parallel import ParallelMap
from costkit.results.evaluation import Dependence
from costkit.text import format_noun_count


def resolve_time_order(
    dataset: Dataset, learners: tuple[Learner, ...], parallel_map: ParallelMap
) -> tuple[Dataset, Dependence | None]:
    """Return the dataset with a timeline if one is given or needed, and the evidence for that."""
    if dataset.timeline:
        drift_test = DriftTest(dataset, dataset.timeline, learners, parallel_map)
        return _apply_timeline(dataset, dataset.timeline, drift_test.is_trending()), None

    kinds = find_candidate_kinds(dataset.table, dataset.frame, dataset.options)
    timeline = detect_timeline(dataset.frame, kinds)
    if timeline is None or timeline.column in dataset.kept_columns:
        return dataset, None
    column = timeline.column
    if dataset.features.kinds.get(column) == "number":
        dataset = dataset.assign_feature(column, "trend", dataset.frame[column])

    drift_test = DriftTest(dataset, timeline, learners, parallel_map)
    comparison = drift_test.compare_folds()
    if comparison is None:
        return _drop_time_feature(dataset, column), None
    is_trending = drift_test.is_trending()
    if not (comparison.is_forward_worse or is_trending):
        return replace(dataset, stable_time_column=column), None

    resolved = None if is_trending else _group_bursts(dataset, timeline, learners, parallel_map)
    resolved = resolved or _apply_timeline(dataset, timeline, is_trending)
    try:
        draw_outer_splits(build_outer_splitter(resolved), resolved.targets, dataset.options.seed)
    except InputError:
        return _drop_time_feature(dataset, column), None
    return resolved, Dependence("time", column, *comparison.gap)


def _group_bursts(
    dataset: Dataset, timeline: Timeline, learners: tuple[Learner, ...], parallel_map: ParallelMap
) -> Dataset | None:
    """Return the dataset for random folds of whole periods, unless forward folds are worse.

    Whole periods suffice if the base rate merely has bursts, of which forward folds would see too
    few to estimate it.
    """
    column = timeline.column
    is_positive = dataset.targets.is_positive
    period_groups = find_period_groups(timeline.times, is_positive)
    other_kinds = {name: kind for name, kind in dataset.features.kinds.items() if name != column}
    if period_groups is None or not other_kinds:
        return None
    if find_transient_columns(dataset.frame, other_kinds, timeline.times, is_positive):
        return None

    # The latest period's positive rate does not predict the next one's, so the trend is removed.
    grouped = dataset.add_grouping(period_groups)
    if dataset.features.kinds.get(column) == "date":
        grouped = grouped.assign_feature(column, "calendar", dataset.frame[column])
    elif column in dataset.features.kinds:
        grouped = grouped.drop_features({column: "a time, whose later values no model has seen"})
    comparison = DriftTest(grouped, timeline, learners, parallel_map).compare_folds()
    return None if comparison is None or comparison.is_forward_worse else grouped


def _drop_time_feature(dataset: Dataset, column: str) -> Dataset:
    """Drop a time on which forward folds cannot be drawn, since random ones would reward it."""
    if column not in dataset.features.kinds:
        return dataset
    return dataset.drop_features({column: "the positives come from too few periods"})


def _apply_timeline(dataset: Dataset, timeline: Timeline, is_trending: bool) -> Dataset:
    """Return the dataset for forward folds. Periods that differ in risk become its groups."""
    drift_settings = DriftSettings(is_trending=is_trending)
    dataset = replace(dataset, timeline=timeline, drift_settings=drift_settings)
    if timeline.undated_row_count:
        rows = format_noun_count(timeline.undated_row_count, "row")
        note = f"Took {rows} without a plausible {timeline.column!r} as the earliest."
        dataset = replace(dataset, row_notes=[*dataset.row_notes, note])
    period_groups = find_period_groups(timeline.times, dataset.targets.is_positive)
    return dataset if period_groups is None else dataset.add_grouping(period_groups)
