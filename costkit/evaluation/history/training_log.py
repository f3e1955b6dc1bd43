"""The whole log behind a dataset, including the rows that are unlabelled or were not sampled."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace
lazy import pandas as pd

from costkit.dataset.audit import is_named_like_id
from costkit.dataset.dataset import Dataset
from costkit.dataset.labels import UNLABELLED, LabelDecoder
from costkit.dataset.timeline import clip_outlier_times
from costkit.decision.arrays import Floats, Ints, safe_divide
from costkit.evaluation.reference_metrics import map_labels_to_classes
from costkit.features.column_roles import ColumnRoles
from costkit.features.columns import ColumnView
from costkit.features.history.candidates import CandidateGenerator
from costkit.features.history.coverage import compute_recurrence_rate
from costkit.features.history.definitions import HistoryFeature, PositiveRate
from costkit.features.history.events import Events, EventSchema
from costkit.features.history.index import EventIndex, group_by_entity
from costkit.features.history.naming import FeatureNamer
from costkit.features.history.spec import HistorySpec
from costkit.io.cells.column import ColumnType
from costkit.io.cells.strings import FALSE_TOKENS, TRUE_TOKENS
from costkit.io.streaming import Batch
from costkit.text import make_unique_name, normalize_value

# Reads the given columns from all rows of the dataset's source.
type SourceStreamer = Callable[[Mapping[str, ColumnType]], Iterator[Batch]]

_MAX_AMOUNT_COLUMNS = 3
_MAX_CATEGORY_COLUMNS = 4
_MIN_AMOUNT_LEVELS = 10
_MIN_CHANGE_RATE = 0.05
_AMOUNT_DIGITS = 4  # The resolution is this many powers of ten below a typical amount.
# The third longest time between events is that of a night or a weekend, not of a single outage.
_RECURRING_GAP_RANK = 3
_GENERIC_TARGET_NAMES = ("y", "label", "target", "class", "outcome")
# These events stand for new rows, in measuring how often an entity recurs.
_LATEST_FRACTION = 0.1


@dataclass(frozen=True)
class TrainingLog:
    """The events in order of time, and the `candidates` that can be computed from them, by name."""

    schema: EventSchema
    events: Events
    candidates: dict[str, HistoryFeature]

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, entities: Sequence[str], stream_source: SourceStreamer
    ) -> Self:
        """Read the log of a dataset that has a timeline, and propose features of `entities`."""
        assert dataset.timeline is not None
        time_column = dataset.timeline.column
        amounts, categories = _choose_columns(dataset, time_column, entities)
        names = [time_column, *entities, *categories, *amounts]
        schema = EventSchema(
            time_column,
            types={name: dataset.table.types[name] for name in names},
            resolutions={name: _choose_resolution(dataset.frame[name]) for name in amounts},
            labels=_build_label_decoder(dataset),
            label_delay=dataset.options.splitting.delay,
        )
        frames: Iterable[pd.DataFrame] = [dataset.table.frame]
        if dataset.table.weights is not None:
            frames = (batch.frame for batch in stream_source(schema.labelled_types))
        parts = (schema.convert_frame(frame.dropna(subset=time_column)) for frame in frames)
        events = Events.concatenate(list(parts)).sort_by_time()

        prevalence = None if schema.labels is None else float(f"{dataset.table_prevalence:.2g}")
        span = float(np.ptp(_compute_clipped_times(schema, events)))
        index = EventIndex(schema, events)
        generator = CandidateGenerator(index, span, entities, categories, prevalence)
        namer = FeatureNamer(time_column, schema.has_dates, _get_positive_name(dataset))
        candidates: dict[str, HistoryFeature] = {}
        for feature in dict.fromkeys(generator.generate_features()):
            name = make_unique_name(feature.describe(namer), [*dataset.frame, *candidates])
            candidates[name] = feature
        return cls(schema, events, candidates)

    @property
    def feature_kinds(self) -> dict[str, str]:
        """How each candidate is encoded."""
        return {
            name: "rate" if isinstance(feature, PositiveRate) else "number"
            for name, feature in self.candidates.items()
        }

    @property
    def lifetime_rate_names(self) -> list[str]:
        """For each entity, the name of its rate of positives over the longest window."""
        # The candidates of an entity are in ascending order of their windows.
        names_by_entity = {
            feature.entity: name
            for name, feature in self.candidates.items()
            if isinstance(feature, PositiveRate) and feature.entity
        }
        return list(names_by_entity.values())

    def compute_columns(self, names: Sequence[str], frame: pd.DataFrame) -> dict[str, Floats]:
        """Return the values of some `candidates` for the rows of `frame`."""
        rows = self.schema.convert_frame(frame)
        columns: dict[str, Floats] = {}
        # Indexing one entity at a time bounds the memory, whatever the number of candidates.
        for features in group_by_entity({name: self.candidates[name] for name in names}).values():
            columns |= EventIndex(self.schema, self.events).compute_features(features, rows)
        return {name: columns[name] for name in names}

    def build_spec(self, names: Sequence[str]) -> HistorySpec:
        """Return the specification of some `candidates`, with only the columns that they read."""
        features = {name: self.candidates[name] for name in names}
        schema = self.schema
        used_columns = {column for feature in features.values() for column in feature.columns}
        used_columns.add(schema.time_column)
        uses_labels = any(feature.uses_labels for feature in features.values())
        used_schema = replace(
            schema,
            types={name: kind for name, kind in schema.types.items() if name in used_columns},
            resolutions={
                name: step for name, step in schema.resolutions.items() if name in used_columns
            },
            labels=schema.labels if uses_labels else None,
        )
        times = _compute_clipped_times(schema, self.events)
        entities = {name for feature in features.values() for name in feature.entity}
        boundary = round((1 - _LATEST_FRACTION) * len(times))
        earlier_events = self.events.take(slice(boundary))
        latest_events = self.events.take(slice(boundary, None))
        recurrence_rates = {
            name: round(compute_recurrence_rate(name, latest_events, earlier_events), 2)
            for name in sorted(entities)
        }
        max_gap = _estimate_max_gap(times)
        return HistorySpec(used_schema, features, float(times[0]), max_gap, recurrence_rates)


def _choose_columns(
    dataset: Dataset, time_column: str, entities: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the features to aggregate as amounts, and those whose values an entity can repeat.

    An attribute of the entities, such as an age, is neither: its history tells nothing new.
    """
    frame = dataset.frame
    # A feature of a monotone column could violate its constraint.
    excluded_names = {time_column, *entities, *dataset.monotone_directions}
    kinds = {
        name: kind
        for name, kind in dataset.features.kinds.items()
        if name not in excluded_names and kind in ("number", "category")
    }
    roles = ColumnRoles(ColumnView(frame), kinds)
    sorted_codes = [_sort_by_entity(frame[name]) for name in entities]

    def compute_variability(name: str) -> float:
        keys = roles.columns.get_keys(name)
        return min(_compute_change_rate(codes, keys[order]) for order, codes in sorted_codes)

    variabilities = {name: compute_variability(name) for name in kinds}
    names = sorted(kinds, key=lambda name: -variabilities[name])
    names = [name for name in names if variabilities[name] > _MIN_CHANGE_RATE]
    amounts = [
        name
        for name in names
        if name in roles.measure_names
        and roles.distinct_counts[name] >= _MIN_AMOUNT_LEVELS
        and not is_named_like_id(name)
    ]
    categories = [name for name in names if name in roles.discrete_names and name not in amounts]
    return amounts[:_MAX_AMOUNT_COLUMNS], categories[:_MAX_CATEGORY_COLUMNS]


def _sort_by_entity(column: pd.Series) -> tuple[Ints, Ints]:
    """Return the order that groups the rows by `column`, and their entity codes in that order."""
    codes, _ = pd.factorize(column)
    order = np.argsort(codes, kind="stable")
    return order, codes[order]


def _compute_change_rate(sorted_codes: Ints, keys: Ints) -> float:
    """Return the fraction of rows whose key differs from that of their entity's previous row."""
    has_previous = np.diff(sorted_codes) == 0
    has_changed = np.diff(keys) != 0
    return float(safe_divide((has_changed & has_previous).sum(), has_previous.sum()))


def _choose_resolution(amounts: pd.Series) -> float:
    magnitudes = amounts.abs()
    typical_magnitude = magnitudes[(magnitudes > 0) & (magnitudes < np.inf)].median()
    return float(f"1e{math.floor(math.log10(typical_magnitude)) - _AMOUNT_DIGITS}")


def _build_label_decoder(dataset: Dataset) -> LabelDecoder | None:
    """Return None without `label_delay`: labels might then leak before they are known."""
    if dataset.options.splitting.label_delay is None:
        return None
    target = dataset.table.resolve_column(dataset.options.data.target)
    missing_tokens = dataset.table.types[target].missing
    levels = dataset.table.frame[target].array.categories
    classes = dict.fromkeys(map(normalize_value, levels), UNLABELLED)
    return LabelDecoder(target, classes | map_labels_to_classes(dataset), missing_tokens)


def _get_positive_name(dataset: Dataset) -> str:
    """Return the positive label or, if that is a mere "yes" or a number, the target's name."""
    _, *positive_labels = dataset.costs.labels
    key = normalize_value(positive_labels[0])
    if key in TRUE_TOKENS | FALSE_TOKENS or not any(map(str.isalpha, key)):
        target = dataset.table.resolve_column(dataset.options.data.target)
        return "positive" if normalize_value(target) in _GENERIC_TARGET_NAMES else target
    return " or ".join(positive_labels)


def _estimate_max_gap(sorted_times: Floats) -> float:
    """Return the longest time without an event that is plausible for the log's present pace."""
    distinct_times = np.unique(sorted_times)
    steps = np.diff(distinct_times)[(len(distinct_times) - 1) // 2 :]
    recurring_step = np.sort(steps)[-_RECURRING_GAP_RANK:][0]
    # The subtraction keeps one skipped step of a regular log, such as a month, above the limit.
    return float(2 * recurring_step - np.median(steps) / 2)


def _compute_clipped_times(schema: EventSchema, events: Events) -> Floats:
    """Return the sorted times in days, without letting an outlier such as 1900-01-01 count."""
    return clip_outlier_times(events.times / schema.ticks_per_unit)
