"""Encoders for numbers, low-cardinality categories, dates and the scores of a user's model.

The interface that all encoders share is described at `costkit.features.table.ColumnEncoder`.
"""

from functools import cached_property
from statistics import NormalDist
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct, field
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.decision.arrays import Bools, Floats, Ints, validate_probabilities
from costkit.decision.log_odds import ScoreScaler, compute_rank_preserving_logit, logit, sigmoid
from costkit.decision.periods import compute_period_indices
from costkit.text import normalize_value

# A category with more levels is target-encoded instead of ordinal-encoded.
MAX_LEVELS = 31
MIN_ROWS_PER_LEVEL = 10

_QUANTILES = np.array([0, *np.linspace(0.005, 0.995, 33), 1])
_NORMAL_SCORES = np.array([-3, *map(NormalDist().inv_cdf, _QUANTILES[1:-1]), 3])
INFINITY_SCORE = 3.5
# The interpolation slope across a smaller gap between knots would overflow.
_MIN_KNOT_GAP = 1e-300

_LOW_RATE_KNOTS = [1e-5, 1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15]
_RATE_KNOTS = np.array([*_LOW_RATE_KNOTS, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])

_TREND_CLIP_QUANTILE = 0.9
_MIN_SEASONAL_SPAN_DAYS = 700
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0.
_MISSING_WEEKDAY = 7

# A small slope outside the training range preserves the ranking of extreme scores.
_TAIL_SLOPE = 0.01
_MAX_STANDARDIZED_SCORE = 12


class QuantileEncoder(Struct, frozen=True, eq=False, dict=True, tag="quantile"):
    """Maps a number to the normal score of its rank, which bounds heavy tails and infinities.

    The map is piecewise linear, through the knots (`values[i]`, `scores[i]`).
    """

    values: Floats
    scores: Floats
    level_counts: ClassVar = (0,)

    @classmethod
    def fit(cls, column: pd.Series | Floats) -> Self:
        values = np.asarray(column, float)
        sorted_values = np.sort(values[np.isfinite(values)])
        if not len(sorted_values):
            sorted_values = np.zeros(1)

        quantile_indices = np.round(_QUANTILES * (len(sorted_values) - 1)).astype(int)
        quantiles = sorted_values[quantile_indices]

        # Tied quantiles form one knot, at the mean of their normal scores.
        knot_values, knot_indices = np.unique(quantiles, return_inverse=True)
        knot_scores = np.bincount(knot_indices, _NORMAL_SCORES) / np.bincount(knot_indices)
        return cls(_round_knots(knot_values), knot_scores)

    def transform(self, column: pd.Series | Floats) -> list[np.ndarray]:
        knot_values, knot_scores = self._extended_knots
        return [np.interp(column, knot_values, knot_scores)]

    def find_max_value(self, max_score: float) -> float:
        """Return the largest input whose score is at most `max_score`, by bisection.

        Scores are compared in float32, the precision in which the models receive them.
        """
        low, high = self.values[[0, -1]].tolist()
        while True:
            middle = low / 2 + high / 2
            if not low < middle < high:
                return low
            (scores,) = self.transform(np.array([middle]))
            if scores.astype(np.float32)[0] <= max_score:
                low = middle
            else:
                high = middle

    @cached_property
    def _extended_knots(self) -> tuple[Floats, Floats]:
        """Knots that are constant outside the training range and give ±inf separate scores."""
        max_float = np.finfo(float).max
        min_score, max_score = self.scores[[0, -1]]
        is_distinct = np.diff(self.values, prepend=-np.inf) > _MIN_KNOT_GAP
        values = [-np.inf, -max_float, *self.values[is_distinct], max_float, np.inf]
        scores = [-INFINITY_SCORE, min_score, *self.scores[is_distinct], max_score, INFINITY_SCORE]
        return np.array(values), np.array(scores)


def _round_knots(values: Floats) -> Floats:
    """Round each sorted value to two significant digits of the gap to its nearest neighbour.

    This keeps the exact value of an outlier, which could identify its row, out of the policy.
    """
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    nearest_gaps = np.minimum(gaps[:-1], gaps[1:]).clip(max=1e300)
    return np.array(round_to_scales(values, nearest_gaps))


def round_to_scales(values: Floats, scales: Floats) -> list[float]:
    """Round each value at the second significant digit of its entry in `scales`."""
    decimal_counts = 1 - np.floor(np.log10(scales))
    return [
        round(value, int(decimal_count))
        for value, decimal_count in zip(values.tolist(), decimal_counts, strict=True)
    ]


class OrdinalEncoder(Struct, frozen=True, tag="ordinal"):
    """Maps a level to its index in `level_names`.

    Missing, unseen and infrequent levels share the code `len(level_names)`. `level_names` are
    normalised, and `spellings` has the same levels as the training table spelled them.
    """

    level_names: list[str] = field(name="names")
    spellings: tuple[str, ...]

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        codes = column.array.codes
        counts = np.bincount(codes[codes >= 0])
        frequent_levels = column.array.categories[np.flatnonzero(counts >= MIN_ROWS_PER_LEVEL)]
        name_spelling_pairs = [(normalize_value(level), level) for level in frequent_levels]
        spelling_by_name = dict(sorted(name_spelling_pairs))
        return cls(list(spelling_by_name), tuple(spelling_by_name.values()))

    @property
    def level_counts(self) -> tuple[int, ...]:
        return (len(self.level_names) + 1,)

    def transform(self, column: tuple[list[str], Ints]) -> list[np.ndarray]:
        """Encode normalised levels and each row's index into them, which is -1 if missing."""
        input_levels, level_indices = column
        other_code = len(self.level_names)
        codes = [
            self.level_names.index(level) if level in self.level_names else other_code
            for level in input_levels
        ]
        return [np.array([*codes, other_code])[level_indices]]


def fit_trend_encoder(times: Floats) -> QuantileEncoder:
    """Return an encoder that is constant from the 90th percentile of `times` on.

    New rows lie after the training range, and so share their value with a tenth of the rows.
    """
    finite_times = times[np.isfinite(times)]
    if not len(finite_times):
        return QuantileEncoder.fit(finite_times)
    return QuantileEncoder.fit(
        finite_times.clip(max=np.quantile(finite_times, _TREND_CLIP_QUANTILE))
    )


def fit_rate_encoder(rates: Floats) -> QuantileEncoder:
    """Return an encoder of standardised log-odds, for an entity's smoothed rate of positives.

    Such rates spread out as a log grows, so ranks among the training rows would clip later ones.
    """
    log_odds = logit(rates[np.isfinite(rates)])
    if not len(log_odds):
        return QuantileEncoder.fit(rates)
    scores = (logit(_RATE_KNOTS) - log_odds.mean()) / max(float(log_odds.std()), 1)
    return QuantileEncoder(_RATE_KNOTS, scores)


class DatetimeEncoder(Struct, frozen=True, eq=False, tag="datetime"):
    """Maps a date to four features: trend, hour, month and weekday.

    The month is constant unless `has_seasons`: in less than about two years it would identify a
    period rather than a season.
    """

    trend: QuantileEncoder
    has_seasons: bool
    level_counts: ClassVar = (0, 0, 13, 8)

    @classmethod
    def fit(cls, column: pd.Series, *, has_trend: bool = True) -> Self:
        days = convert_column_to_floats(column.dropna())
        if not len(days):
            days = np.zeros(1)
        first_day, last_day = np.quantile(days, [0.01, 0.99])
        trend = fit_trend_encoder(days * has_trend)
        has_seasons = bool(last_day - first_day > _MIN_SEASONAL_SPAN_DAYS)
        return cls(trend, has_seasons)

    def transform(self, days: Floats) -> list[np.ndarray]:
        """Encode fractional days since 1970-01-01."""
        is_missing = np.isnan(days)
        # The epsilon keeps a full hour from being rounded down to the previous one.
        epoch_hours = np.floor(days * 24 + 1e-10)
        epoch_days = np.where(is_missing, 0, epoch_hours // 24)

        (trend,) = self.trend.transform(days)
        standardized_hour = (epoch_hours % 24 - 12) / 7
        calendar_month = compute_period_indices(epoch_days, "month") % 12 + 1
        month = calendar_month * ~is_missing * self.has_seasons
        weekday = np.where(is_missing, _MISSING_WEEKDAY, (epoch_days + _EPOCH_WEEKDAY) % 7)
        return [trend, standardized_hour, month, weekday]


class ProbabilityEncoder(Struct, frozen=True, tag="probability"):
    """Maps a model's score in [0, 1] to log-odds. A missing score is imputed with `median`.

    Scores of exactly 0 or 1 are assumed to be rounded, and are clipped to `margin` from the
    boundary. `sign` and `tail_slope` are as in `ScoreEncoder`.
    """

    sign: float
    median: float
    margin: float
    tail_slope: float = field(name="tilt")
    level_counts: ClassVar = (0,)

    @classmethod
    def fit(cls, column: pd.Series, is_positive: Bools) -> Self:
        score_encoder = ScoreEncoder.fit(column, is_positive)
        boundary_distances = np.minimum(column, 1 - column)
        nonzero_distances = boundary_distances[boundary_distances > 0].to_numpy()
        margin = np.min(nonzero_distances, initial=0.1) / 4
        return cls(score_encoder.sign, score_encoder.median, float(margin), _TAIL_SLOPE)

    def transform(self, column: Floats) -> list[np.ndarray]:
        probabilities = validate_probabilities(np.where(np.isnan(column), self.median, column))
        clipped_log_odds = logit(probabilities.clip(self.margin, 1 - self.margin))
        unclipped_log_odds = compute_rank_preserving_logit(probabilities)
        excess = unclipped_log_odds - compute_rank_preserving_logit(sigmoid(clipped_log_odds))
        return [self.sign * (clipped_log_odds + self.tail_slope * excess)]


class ScoreEncoder(Struct, frozen=True, eq=False, tag="score"):
    """Maps a model's score on an unknown scale to three features, which calibration blends.

    The features treat the score as rescaled log-odds, as a rescaled probability and as a ranking.
    `sign` is -1 if a higher score means a lower risk, as with credit scores. Outside the training
    range, the features continue with the slope `tail_slope`.
    """

    sign: float
    median: float
    spread: float
    rank_encoder: QuantileEncoder = field(name="rank")
    tail_slope: float = field(name="tilt")
    level_counts: ClassVar = (0, 0, 0)

    @classmethod
    def fit(cls, column: pd.Series, is_positive: Bools) -> Self:
        rank_encoder = QuantileEncoder.fit(column)
        (normal_scores,) = rank_encoder.transform(column)
        normal_scores = np.nan_to_num(normal_scores)
        is_increasing = normal_scores[is_positive].mean() >= normal_scores[~is_positive].mean()
        sign = 1.0 if is_increasing else -1.0

        # The scores at the median and at one standard deviation of the normal score on each side.
        low, median, high = np.interp([-1, 0, 1], rank_encoder.scores, rank_encoder.values).tolist()
        spread = (high - low) / 2 or 1.0
        return cls(sign, median, spread, rank_encoder, _TAIL_SLOPE)

    def transform(self, column: Floats) -> list[np.ndarray]:
        min_score, max_score = self.rank_encoder.values[[0, -1]]
        scores = np.where(np.isnan(column), self.median, column)
        clipped_scores = scores.clip(min_score, max_score)

        standardized = (clipped_scores - self.median) / self.spread
        log_odds_feature = standardized.clip(-_MAX_STANDARDIZED_SCORE, _MAX_STANDARDIZED_SCORE)

        # Min-max scaling to [1e-4, 1 - 1e-4], where the logit is finite.
        score_range = max_score - min_score or 1
        probabilities = 1e-4 + (1 - 2e-4) * (clipped_scores - min_score) / score_range
        probability_feature = logit(probabilities) / 2

        (rank_feature,) = self.rank_encoder.transform(clipped_scores)

        excess = ScoreScaler(self.median, self.spread)(scores) - log_odds_feature
        features = (log_odds_feature, probability_feature, rank_feature)
        return [self.sign * (feature + self.tail_slope * excess) for feature in features]
