"""The encoder of a whole table, which holds one encoder per input column and derived column."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct

from costkit.decision.arrays import Floats, Ints
from costkit.features.columns import ColumnView
from costkit.features.cross_fitting import CrossFittingLabels
from costkit.features.derived import (
    DerivedColumn,
    Deviation,
    Duration,
    HashedCategory,
    HashedCategoryGroup,
    get_input_columns,
)
from costkit.features.encoders import (
    MAX_LEVELS,
    DatetimeEncoder,
    OrdinalEncoder,
    ProbabilityEncoder,
    QuantileEncoder,
    ScoreEncoder,
    fit_rate_encoder,
    fit_trend_encoder,
)
from costkit.features.target_encoder import OneHotRegression, TargetEncoder
from costkit.features.text import TextEncoder

# The input of an encoder: the name of an input column, or something computed from input columns.
FeatureSource = str | DerivedColumn | HashedCategoryGroup

# An encoder's `transform` returns one array per feature, and its `level_counts` has one entry per
# feature. An entry n > 0 marks integer codes from 0 to n - 1. An entry of 0 marks a numeric
# feature on an approximately standard normal scale.
ColumnEncoder = (
    QuantileEncoder
    | OrdinalEncoder
    | DatetimeEncoder
    | TargetEncoder
    | OneHotRegression
    | TextEncoder
    | ProbabilityEncoder
    | ScoreEncoder
)

# The number of hash keys that target and text encoders fitted together may store in total. It
# bounds the size of a policy.
_MAX_STORED_KEYS = 100_000
_DEVIATION_PERIOD_COUNT = 10


class TableEncoder(Struct, frozen=True, eq=False):
    """Maps input columns to a float32 feature matrix. `columns` pairs sources with encoders."""

    columns: list[tuple[FeatureSource, ColumnEncoder]]

    @classmethod
    def fit_transform(
        cls,
        columns: ColumnView,
        kinds: Mapping[str, str],
        labels: CrossFittingLabels,
        durations: Sequence[Duration] = (),
    ) -> tuple[Self, Floats]:
        """Fit an encoder to each of `durations`, and to each column in `kinds`, by its kind.

        Return the table encoder and the training matrix. Supervised encoders are cross-fitted, so
        no row of that matrix depends on its own label.
        """
        sources: list[tuple[FeatureSource, str]] = []
        for name, kind in kinds.items():
            if kind == "category" and len(columns[name].array.categories) > MAX_LEVELS:
                sources.append((HashedCategory((name,)), "category"))
            else:
                sources.append((name, kind))
        sources += [(duration, "number") for duration in durations]
        return cls._fit_sources(sources, columns, labels)

    def fit_derived_columns(
        self,
        derived: Sequence[DerivedColumn],
        extra_categories: Sequence[HashedCategory],
        columns: ColumnView,
        labels: CrossFittingLabels,
    ) -> tuple[Self, Floats]:
        """Return an encoder extended by the `derived` columns, and the new training features.

        If there are several hashed categories, including `extra_categories`, a joint regression on
        all of them is added as the last feature.
        """
        new_sources: list[tuple[FeatureSource, str]] = []
        for column in derived:
            kind = "category" if isinstance(column, HashedCategory) else "number"
            new_sources.append((column, kind))

        all_sources = [source for source, _ in (*self.columns, *new_sources)]
        encoded_categories = [
            source for source in all_sources if isinstance(source, HashedCategory)
        ]
        joint_categories = list(dict.fromkeys([*encoded_categories, *extra_categories]))
        if len(joint_categories) > 1:
            new_sources.append((HashedCategoryGroup(joint_categories), "category"))

        extension, new_features = self._fit_sources(new_sources, columns, labels)
        return type(self)(self.columns + extension.columns), new_features

    def transform(self, columns: ColumnView) -> Floats:
        """Return the feature matrix, of shape (rows, features)."""
        features = []
        for source, encoder in self.columns:
            features += _encode_source(source, encoder, columns)
        return _stack_features(features, len(columns))

    @property
    def feature_origins(self) -> list[tuple[FeatureSource, ColumnEncoder]]:
        """The source and the encoder of each feature."""
        return [(source, encoder) for source, encoder in self.columns for _ in encoder.level_counts]

    @property
    def level_counts(self) -> Ints:
        """The number of category codes of each feature, and 0 for a numeric feature."""
        counts = [count for _, encoder in self.columns for count in encoder.level_counts]
        return np.array(counts, int)

    @property
    def scorecard_bin_edges(self) -> dict[int, Floats]:
        """The candidate bin edges, by index, of the features that a scorecard can use.

        It can use the numeric and the ordinal-encoded input columns. A numeric column's edges are
        the scores of its quantile knots, which lie at round input values. A category has none.
        """
        edges_by_feature = {}
        for index, (source, encoder) in enumerate(self.feature_origins):
            if not isinstance(source, str):
                continue
            if isinstance(encoder, QuantileEncoder):
                edges_by_feature[index] = encoder.scores
            elif isinstance(encoder, OrdinalEncoder):
                edges_by_feature[index] = np.empty(0)
        return edges_by_feature

    @property
    def input_names(self) -> list[str]:
        """The names of the input columns that the encoder reads."""
        names = []
        for source, _ in self.columns:
            # The input columns of a joint regression are all read by other encoders too.
            if not isinstance(source, HashedCategoryGroup):
                names += get_input_columns(source)
        return list(dict.fromkeys(names))

    @property
    def source_names(self) -> np.ndarray:
        """The display name of each feature's source."""
        return np.array([str(source) for source, _ in self.feature_origins])

    @classmethod
    def _fit_sources(
        cls,
        sources: list[tuple[FeatureSource, str]],
        columns: ColumnView,
        labels: CrossFittingLabels,
    ) -> tuple[Self, Floats]:
        """Fit an encoder to each (source, kind) pair, and return the training matrix too."""
        lookup_count = sum(
            isinstance(source, HashedCategory) or kind == "text" for source, kind in sources
        )
        max_keys = _MAX_STORED_KEYS // max(1, lookup_count)

        encoders = []
        features = []
        for source, kind in sources:
            encoder, source_features = _fit_source(source, kind, columns, labels, max_keys)
            encoders.append((source, encoder))
            features += source_features
        return cls(encoders), _stack_features(features, len(columns))


def _fit_source(
    source: FeatureSource, kind: str, columns: ColumnView, labels: CrossFittingLabels, max_keys: int
) -> tuple[ColumnEncoder, list[Floats]]:
    """Return the encoder of `source` and its training features."""
    encoder: ColumnEncoder
    match source:
        case HashedCategory():
            keys = source(columns)
            return TargetEncoder.fit_transform(keys, labels, max_keys, source.min_rows_per_level)
        case HashedCategoryGroup():
            keys = source(columns)
            min_counts = [category.min_rows_per_level for category in source.categories]
            return OneHotRegression.fit_transform(keys, labels, _MAX_STORED_KEYS, min_counts)
        case str() if kind == "text":
            return TextEncoder.fit_transform(columns.get_texts(source), labels, max_keys)
        case Deviation() if labels.splitter.is_forward:
            values = _compute_deviations_from_past(source, columns, labels)
            encoder = QuantileEncoder.fit(values)
            return encoder, encoder.transform(values)
        case str():
            encoder = _fit_input_encoder(source, kind, columns, labels)
        case _:
            encoder = QuantileEncoder.fit(_compute_derived_values(source, columns))
    return encoder, _encode_source(source, encoder, columns)


def _compute_deviations_from_past(
    deviation: Deviation, columns: ColumnView, labels: CrossFittingLabels
) -> Floats:
    """Return each row's deviation from the medians of earlier rows, or NaN if there are none.

    A median that includes later rows reveals how a customer's behaviour is about to change.
    """
    values = np.full(len(columns), np.nan)
    for train_mask, test_indices in labels.iter_splits(_DEVIATION_PERIOD_COUNT):
        past_deviation = deviation.refit(columns.take(np.flatnonzero(train_mask)))
        values[test_indices] = past_deviation(columns.take(test_indices))
    return values


def _fit_input_encoder(
    name: str, kind: str, columns: ColumnView, labels: CrossFittingLabels
) -> ColumnEncoder:
    """Fit the encoder of an input column that needs no cross-fitting."""
    match kind:
        case "number":
            return QuantileEncoder.fit(columns.get_numbers(name))
        case "rate":
            return fit_rate_encoder(columns.get_numbers(name))
        case "trend":
            return fit_trend_encoder(columns.get_numbers(name))
        case "date" | "calendar":
            return DatetimeEncoder.fit(columns[name], has_trend=kind == "date")
        case "category":
            return OrdinalEncoder.fit(columns[name])
        case "probability":
            return ProbabilityEncoder.fit(columns[name], labels.is_positive)
        case "score":
            return ScoreEncoder.fit(columns[name], labels.is_positive)
        case _:
            raise ValueError(f"Column {name!r} has the unknown kind {kind!r}.")


def _encode_source(
    source: FeatureSource, encoder: ColumnEncoder, columns: ColumnView
) -> list[Floats]:
    """Read `source` in the representation that `encoder` takes, and transform it."""
    values: Any
    if not isinstance(source, str):
        values = _compute_derived_values(source, columns)
    elif type(encoder) is OrdinalEncoder:
        values = columns.get_levels(source)
    elif type(encoder) is TextEncoder:
        values = columns.get_texts(source)
    else:
        values = columns.get_numbers(source)
    return encoder.transform(values)


@np.errstate(all="ignore")
def _compute_derived_values(
    source: DerivedColumn | HashedCategoryGroup, columns: ColumnView
) -> np.ndarray:
    """Evaluate `source` without floating-point warnings: the encoders accept inf and NaN."""
    return source(columns)


def _stack_features(features: list[Floats], row_count: int) -> Floats:
    # The reshape preserves `row_count` if there are no features.
    return np.array(features, dtype=np.float32).reshape(len(features), row_count).T
