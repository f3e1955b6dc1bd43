"""The features and the row weights that a temporal run derives from the time column."""

import numpy as np

from costkit.dataset.dataset import Dataset
from costkit.dataset.timeline import clip_outlier_times
from costkit.decision.arrays import Floats
from costkit.features.derived import Duration


def resolve_temporal_features(dataset: Dataset) -> tuple[dict[str, str], list[Duration]]:
    """Return the kind of each column that the built-in models encode, and the durations.

    In a temporal run, another date's position in time is replaced by its distance from the row's
    time, whose distribution is the same in later rows.
    """
    timeline = dataset.timeline
    if timeline is None or dataset.options.search.score:
        return dataset.features.kinds, []

    settings = dataset.drift_settings
    excluded_names = {timeline.column, *settings.transient_columns}
    kinds = {
        name: kind for name, kind in dataset.features.kinds.items() if name not in excluded_names
    }
    durations = []
    if dataset.allows_time_features and dataset.table.types[timeline.column].kind == "date":
        date_names = [name for name, kind in kinds.items() if kind == "date"]
        durations = [Duration(name, timeline.column) for name in date_names]
        kinds |= dict.fromkeys(date_names, "calendar")
    if settings.time_kind:
        kinds[timeline.column] = settings.time_kind
    elif not kinds:
        # A detected time column may be the only feature.
        kinds = dataset.features.kinds
    return kinds, durations


def compute_recency_weights(times: Floats, half_life: float) -> Floats:
    """Return weights that halve every `half_life` before the latest of `times`.

    They sum to their effective sample size, which keeps the learners' penalties in proportion.
    """
    times = clip_outlier_times(times)
    weights = np.exp2((times - times.max()) / half_life)
    return weights * weights.sum() / (weights @ weights)
