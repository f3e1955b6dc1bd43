"""Chooses, on forward folds of a small model, how the built-in models allow for drift."""

from dataclasses import replace

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.timeline import DriftSettings, Timeline, clip_outlier_times
from costkit.dataset.transience import find_transient_columns
from costkit.evaluation.splitting.folds import FOLD_COUNT, build_outer_splitter
from costkit.evaluation.splitting.proxy import (
    ProxyScores,
    compare_log_losses,
    cross_predict_proxy,
    draw_sample,
)
from costkit.models.linear import fit_logistic
from costkit.models.model import Learner
from costkit.parallel import ParallelMap
from costkit.seeds import create_row_rng

_MAX_ROWS_PER_CLASS = 10_000
# As fractions of the table's time span. They are tried in this order, while each one is better.
_HALF_LIFE_FRACTIONS = (1 / 4, 1 / 10, 1 / 25)
# A setting must lower the log loss by this many standard errors. Once recency weights are known
# to help, a shorter half-life needs less evidence.
_MIN_Z_SCORE = 2.0
_MIN_Z_SCORE_TO_SHORTEN = 1.0


def mark_transient_features(dataset: Dataset) -> Dataset:
    """Return the dataset with the features that a temporal run must not learn as they are."""
    timeline = dataset.timeline
    if timeline is None or dataset.options.search.score:
        return dataset
    transient_columns = _find_transient_features(dataset, timeline)
    settings = dataset.drift_settings._replace(transient_columns=transient_columns)
    return replace(dataset, drift_settings=settings)


def tune_drift_settings(
    dataset: Dataset, proxy_learner: Learner, parallel_map: ParallelMap = map
) -> Dataset:
    """Return the dataset with the settings that predict later rows best, if its run is temporal."""
    timeline = dataset.timeline
    if timeline is None or dataset.options.search.score:
        return dataset

    search = _GreedySearch(dataset, proxy_learner, parallel_map)

    span = float(np.ptp(clip_outlier_times(timeline.times)))
    min_z_score = _MIN_Z_SCORE
    for fraction in _HALF_LIFE_FRACTIONS:
        weighted_settings = search.settings._replace(half_life=fraction * span)
        if not search.try_settings(weighted_settings, min_z_score):
            break
        min_z_score = _MIN_Z_SCORE_TO_SHORTEN

    for time_kind in _list_time_kinds(dataset, timeline):
        search.try_settings(search.settings._replace(time_kind=time_kind), _MIN_Z_SCORE)
    return replace(dataset, drift_settings=search.settings)


def _find_transient_features(dataset: Dataset, timeline: Timeline) -> tuple[str, ...]:
    exempt_names = {timeline.column, *dataset.kept_columns, *dataset.monotone_directions}
    feature_kinds = dataset.features.kinds
    kinds = {name: kind for name, kind in feature_kinds.items() if name not in exempt_names}
    names = find_transient_columns(
        dataset.frame, kinds, timeline.times, dataset.targets.is_positive
    )
    # A model needs at least one feature, so `names` stay if they are the only ones.
    remaining_names = feature_kinds.keys() - {timeline.column, *names}
    return names if remaining_names else ()


def _list_time_kinds(dataset: Dataset, timeline: Timeline) -> list[str]:
    """Return the kinds of feature that the time column can be, the simplest first."""
    if not dataset.allows_time_features:
        return []
    if dataset.table.types[timeline.column].kind == "date":
        return ["calendar", "date"]
    return ["trend"]


class _GreedySearch:
    """Holds the best `settings` so far, and their out-of-fold risks on a sample."""

    def __init__(self, dataset: Dataset, learner: Learner, parallel_map: ParallelMap) -> None:
        self._sampled = draw_sample(dataset.targets, _MAX_ROWS_PER_CLASS).take_from(dataset)
        splitter = build_outer_splitter(self._sampled)
        rng = create_row_rng(dataset.options.seed)
        self._splits = splitter.split(self._sampled.targets.y, FOLD_COUNT, rng)
        # The regression is much less noisy than small trees, and so detects smaller gains.
        self._learners = tuple(dict.fromkeys([learner, fit_logistic]))
        self._parallel_map = parallel_map

        self.settings = dataset.drift_settings
        self._scores = self._cross_predict(self.settings)

    def try_settings(self, settings: DriftSettings, min_z_score: float) -> bool:
        """Adopt `settings` if they lower the log loss significantly, and return whether they do."""
        scores = self._cross_predict(settings)
        if scores is None or self._scores is None:
            return False
        difference = compare_log_losses(
            scores.targets, scores.predict_risks(), self._scores.predict_risks()
        )
        if difference.z_score < min_z_score:
            return False
        self.settings = settings
        self._scores = scores
        return True

    def _cross_predict(self, settings: DriftSettings) -> ProxyScores | None:
        dataset = replace(self._sampled, drift_settings=settings)
        return cross_predict_proxy(dataset, self._splits, self._learners, self._parallel_map)
