"""`Dataset`: a table resolved against the options, as the input of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import find_identifiers
from costkit.dataset.columns import (
    FeatureSet,
    read_timeline,
    read_weights,
    resolve_monotone_directions,
    select_features,
)
from costkit.dataset.constraints import Workload, resolve_constraints
from costkit.dataset.copies import Copies, find_copies
from costkit.dataset.costs import prepare_costs, resolve_labels_and_costs
from costkit.dataset.current_decisions import CurrentDecisions, read_current_decisions
from costkit.dataset.groupings import combine_groupings, encode_groups
from costkit.dataset.interpolation import reject_interpolated_rows
from costkit.dataset.targets import Targets, compute_design_effect
from costkit.dataset.timeline import DriftSettings, Timeline
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.costs import CostMatrix
from costkit.decision.periods import Volume
from costkit.errors import InputError
from costkit.io.cells.column import ColumnType
from costkit.io.loading import LoadedTable
from costkit.options import DEFAULT_RATIOS, Options


@dataclass(frozen=True)
class Dataset:
    """The rows of a table that have a label and a positive weight, ready to be evaluated.

    Attributes
    ----------
    table, options
        The inputs. `table` still includes the excluded rows.
    frame, targets
        The columns and the labels of the usable rows. `targets.costs` are evaluated for these
        rows, and confidence intervals treat `targets.groups` as the independent units.
    features
        The columns of `frame` that models may use.
    timeline
        The rows' times, if the folds go forward in time.
    copies
        The rows that are exact copies of each other.
    groupings
        Arrays of group codes, the coarsest first. No split trains on a group that it tests.
    costs
        The costs as the user wrote them, with formulas not evaluated.
    constraints
        The capacity, minimum recall and minimum precision.
    class_counts
        The number of usable rows in each class, before any sampling.
    row_notes
        Messages for the user about reading the table and selecting its rows.
    monotone_directions
        The direction, 1 or -1, of each `monotone` feature.
    volume
        The number of rows that the report states its totals for.
    table_prevalence
        The weighted positive rate, before `prevalence` is applied.
    current_decisions
        The decisions in the `current` column.
    drift_settings
        How a temporal run allows for drift.
    stable_time_column
        The detected time column, if it showed no drift and the folds are therefore random.
    history_columns
        The features of `frame` that were computed from earlier rows, and are not in the source.
    """

    table: LoadedTable
    options: Options
    frame: pd.DataFrame
    features: FeatureSet
    targets: Targets
    timeline: Timeline | None
    copies: Copies
    groupings: list[Ints]
    costs: CostMatrix
    constraints: ConstraintSettings
    class_counts: Floats
    row_notes: list[str]
    monotone_directions: dict[str, int]
    volume: Volume | None
    table_prevalence: float
    current_decisions: CurrentDecisions | None
    drift_settings: DriftSettings = field(default_factory=DriftSettings)
    stable_time_column: str | None = None
    history_columns: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, table: LoadedTable, options: Options) -> Self:
        """Resolve `options` against `table`. Raise `InputError` if they are incompatible."""
        usable = _select_usable_rows(table, options)
        features = select_features(table, usable.frame, usable.y, options)
        copies = _detect_copies(usable, features, options)
        groupings = _build_groupings(table, usable, copies, options)
        targets = _build_targets(usable, groupings, options)

        timeline = read_timeline(table, usable.frame, options.splitting)
        monotone_directions = resolve_monotone_directions(table, features, options)

        row_count = float(usable.class_counts.sum())
        volume = _resolve_volume(options, round(row_count))
        dates = timeline.times if timeline and _has_unweighted_dates(table, options) else None
        workload = Workload(row_count, targets.weights, dates, volume)
        constraints = resolve_constraints(options.constraints, usable.costs, workload)

        _validate_segment_columns(table, options)
        current_decisions = _resolve_current_decisions(table, usable, targets, options)

        return cls(
            table=table,
            options=options,
            frame=usable.frame,
            features=features,
            targets=targets,
            timeline=timeline,
            copies=copies,
            groupings=groupings,
            costs=usable.costs,
            constraints=constraints,
            class_counts=usable.class_counts,
            row_notes=[*table.notes, *usable.notes],
            monotone_directions=monotone_directions,
            volume=volume,
            table_prevalence=float(np.average(usable.y > 0, weights=usable.weights)),
            current_decisions=current_decisions,
        )

    @property
    def notes(self) -> list[str]:
        """All messages for the user about the rows and the features."""
        return self.row_notes + self.features.notes

    @property
    def ratios(self) -> list[float]:
        """The cost ratios to evaluate: the requested ones, or that of the explicit costs."""
        if self.options.costs.has_explicit_costs:
            return [self.targets.costs.ratio]
        return list(self.options.costs.ratios or DEFAULT_RATIOS)

    @property
    def kept_columns(self) -> list[str]:
        """The columns in `keep`, as the table spells them."""
        return [self.table.resolve_column(name) for name in self.options.data.keep]

    @property
    def entity_columns(self) -> list[str]:
        """The columns in `entity`, as the table spells them."""
        return list(dict.fromkeys(map(self.table.resolve_column, self.options.splitting.entity)))

    @property
    def allows_time_features(self) -> bool:
        """Whether the run is temporal, and its time column is not in `drop`."""
        dropped_columns = map(self.table.resolve_column, self.options.data.drop)
        return self.timeline is not None and self.timeline.column not in dropped_columns

    def assign_feature(self, column: str, kind: str, values: object) -> Self:
        """Return a copy in which `column` holds `values`, and is a feature of this `kind`."""
        frame = self.frame.assign(**{column: values})
        features = self.features._replace(kinds=self.features.kinds | {column: kind})
        return replace(self, frame=frame, features=features)

    def add_history_columns(self, columns: Mapping[str, Floats], kinds: Mapping[str, str]) -> Self:
        """Return a copy in which `columns` are numeric features, each of its kind in `kinds`."""
        frame = pd.concat([self.frame, pd.DataFrame(columns, self.frame.index)], axis=1)
        feature_kinds = self.features.kinds | {name: kinds[name] for name in columns}
        types = self.table.types | dict.fromkeys(columns, ColumnType("number"))
        return replace(
            self,
            table=replace(self.table, types=types),
            frame=frame,
            features=self.features._replace(kinds=feature_kinds),
            history_columns=tuple(columns),
        )

    def add_grouping(self, groups: Ints) -> Self:
        """Return a copy whose splits also keep each of `groups` together."""
        groupings = combine_groupings(self.groupings, groups)
        strongest_groups = _select_strongest_grouping(groupings, self.targets.is_positive)
        targets = replace(self.targets, groups=strongest_groups)
        return replace(self, targets=targets, groupings=groupings)

    def drop_features(self, reasons: dict[str, str]) -> Self:
        """Return a copy without the features in `reasons`, which maps a column to the reason."""
        return replace(self, features=self.features.drop_features(reasons))

    def drop_group_identifiers(self, groups: Ints) -> Self:
        """Return a copy without the features that identify `groups`.

        Such an identifier repeats within a group, so the audit runs on one row per group.
        """
        _, first_indices = np.unique(groups, return_index=True)
        protected_names = self.kept_columns
        kinds = {
            name: kind for name, kind in self.features.kinds.items() if name not in protected_names
        }
        is_positive = self.targets.is_positive[first_indices]
        names = find_identifiers(self.frame.iloc[first_indices], kinds, is_positive)
        reasons = dict.fromkeys(names, "an identifier of rows that stay in one fold")
        return self.drop_features(reasons)


class _UsableRows(NamedTuple):
    """The rows that have a label and a positive weight, and the costs matched to their labels."""

    frame: pd.DataFrame
    y: Ints
    weights: Floats
    class_counts: Floats
    costs: CostMatrix
    notes: list[str]
    has_weight: Bools  # One entry per row of the table.
    is_labelled: Bools  # One entry per row that has a weight.


def _select_usable_rows(table: LoadedTable, options: Options) -> _UsableRows:
    """Encode the labels, exclude the rows without a label or weight, and validate the costs."""
    target = table.resolve_column(options.data.target)
    # A row of a sampled table represents several rows of the file.
    sampling_weights = np.ones(len(table.frame)) if table.weights is None else table.weights
    weights = sampling_weights
    if options.data.weight is not None:
        weights = sampling_weights * read_weights(table, options.data.weight)
    has_weight = weights > 0

    target_column = _filter_rows(table.frame, has_weight)[target]
    labels, costs = resolve_labels_and_costs(target_column, sampling_weights[has_weight], options)
    notes = list(labels.notes)
    if not has_weight.all():
        notes.append(f"Left out {np.count_nonzero(~has_weight):,} rows of weight 0.")

    is_labelled = labels.codes >= 0
    is_usable = has_weight.copy()
    is_usable[has_weight] = is_labelled
    frame = _filter_rows(table.frame, is_usable)
    y = labels.codes[is_labelled].astype(np.intp)

    class_counts: Floats = np.bincount(y, sampling_weights[is_usable], costs.n_classes)
    if not class_counts.all():
        absent_label = costs.labels[int(class_counts.argmin())]
        raise InputError(f"No usable row has the label {absent_label!r}. Every label needs rows.")

    has_named_actions = bool(options.costs.matrix.labels)
    costs = prepare_costs(costs, frame, y, target, reorder_actions=has_named_actions)
    return _UsableRows(
        frame, y, weights[is_usable], class_counts, costs, notes, has_weight, is_labelled
    )


def _filter_rows(frame: pd.DataFrame, row_mask: Bools) -> pd.DataFrame:
    """Return the rows in `row_mask`, without the categories that only the other rows have."""
    if row_mask.all():
        return frame
    filtered = frame[row_mask].copy()
    for name in filtered.select_dtypes("category"):
        filtered[name] = filtered[name].cat.remove_unused_categories()
    return filtered


def _detect_copies(usable: _UsableRows, features: FeatureSet, options: Options) -> Copies:
    """Return the exact copies among the rows. Raise if rows were interpolated, as by SMOTE."""
    if options.search.score:
        # Equal scores are no evidence of copying.
        return Copies(np.arange(len(usable.y)), is_oversampled=False)
    feature_frame = usable.frame[list(features.kinds)]
    reject_interpolated_rows(feature_frame, usable.y, usable.costs.labels)
    if options.splitting.entity:
        # Events with equal features still differ in their history.
        return find_copies(usable.frame, usable.y)
    return find_copies(feature_frame, usable.y)


def _build_groupings(
    table: LoadedTable, usable: _UsableRows, copies: Copies, options: Options
) -> list[Ints]:
    """Return the groupings that splits must respect: the copies, and the `group` column."""
    copy_groups, _ = pd.factorize(copies.groups)
    if options.splitting.group is None:
        return [copy_groups]
    group_column = usable.frame[table.resolve_column(options.splitting.group)]
    return combine_groupings([copy_groups], encode_groups(group_column))


def _select_strongest_grouping(groupings: list[Ints], is_positive: Bools) -> Ints:
    """Return the grouping with the largest design effect."""
    if len(groupings) == 1:
        return groupings[0]
    return max(groupings, key=lambda groups: compute_design_effect(is_positive, groups))


def _build_targets(usable: _UsableRows, groupings: list[Ints], options: Options) -> Targets:
    groups = _select_strongest_grouping(groupings, usable.y > 0)
    row_costs = usable.costs.for_rows(usable.frame)
    return Targets.from_labels(usable.y, usable.weights, groups, row_costs, options.data.prevalence)


def _resolve_volume(options: Options, row_count: int) -> Volume | None:
    """Return `volume`. With `unit` alone, totals are stated for the table's `row_count`."""
    report = options.report
    if report.volume is not None:
        return Volume.from_text(report.volume, report.unit or "")
    if report.unit:
        return Volume(row_count, period=None, unit=report.unit)
    return None


def _has_unweighted_dates(table: LoadedTable, options: Options) -> bool:
    """Return whether `time` holds dates, and neither `weight` nor `prevalence` rescales rows."""
    if not options.splitting.time or options.data.weight or options.data.prevalence:
        return False
    time_column = table.frame[table.resolve_column(options.splitting.time)]
    return time_column.dtype.kind == "M"


def _validate_segment_columns(table: LoadedTable, options: Options) -> None:
    """Raise if a `segment` column does not exist, before any model is fitted."""
    for name in options.report.segment:
        table.resolve_column(name)


def _resolve_current_decisions(
    table: LoadedTable, usable: _UsableRows, targets: Targets, options: Options
) -> CurrentDecisions | None:
    if not options.report.current:
        return None
    column = table.frame[table.resolve_column(options.report.current)]
    pass_action = targets.costs.right_actions[0]
    return read_current_decisions(
        column[usable.has_weight], usable.is_labelled, usable.y, usable.costs, pass_action
    )
