"""The reference metrics and column profiles by which `predict` and `monitor` detect changes."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace
lazy import pandas as pd

from costkit.dataset.dataset import Dataset
from costkit.dataset.targets import Targets
from costkit.decision.arrays import Floats
from costkit.decision.calibration import compute_positive_probability
from costkit.decision.metrics import roc_auc
from costkit.evaluation.ratio_sweep import RatioResult
from costkit.evaluation.rounding import round_record
from costkit.policy.profiles import ColumnProfile, NumericProfile
from costkit.policy.reference_metrics import (
    RatioMetrics,
    ReferenceMetrics,
    Reweighting,
    ScoreMetrics,
)
from costkit.results.evaluation import Dependence
from costkit.results.scenarios import Recommendation
from costkit.seeds import create_row_rng
from costkit.text import normalize_value

_MAX_PROFILE_ROWS = 20_000
# Without measured effects, input validation treats all columns as equally important.
_DEFAULT_EFFECT_SIZE = 1.0


def build_profiles(
    dataset: Dataset, column_names: Collection[str], effect_sizes: Mapping[str, float]
) -> dict[str, ColumnProfile]:
    """Return each column's profile.

    An effect size is the standard deviation of a column's contribution to the log-odds. It weights
    the column's drift, and decides whether `predict` rejects a mismatch in it. `effect_sizes` is
    empty if the model only passes a score through.
    """
    frame = dataset.frame
    sample_indices = np.sort(create_row_rng(0).permutation(len(frame))[:_MAX_PROFILE_ROWS])
    trend_names = _find_numeric_times(dataset)
    profiles = {}
    for name in column_names:
        # A numeric time leaves its training range by design.
        if name in trend_names:
            continue
        # A sample estimates quantiles well, but would miss rare levels.
        is_numeric = dataset.table.types[name].kind == "number"
        selector = sample_indices if is_numeric else slice(None)
        effect_size = round(effect_sizes.get(name, 0), 3) if effect_sizes else _DEFAULT_EFFECT_SIZE
        weights = dataset.targets.weights[selector]
        profiles[name] = ColumnProfile.from_column(frame[name].iloc[selector], weights, effect_size)
        if name in dataset.entity_columns:
            # New entities are expected, so only the rate of missing values is validated.
            profiles[name] = replace(profiles[name], values=None)
    return profiles


def compute_reference_metrics(
    dataset: Dataset,
    test_targets: Targets,
    results: list[RatioResult],
    dependences: list[Dependence],
) -> ReferenceMetrics:
    """Return the out-of-fold metrics that `monitor` compares new rows with.

    `test_targets` has the rows of all test folds, pooled. `dependences` are the detected groupings
    of rows that would leak between folds.
    """
    options = dataset.options
    table = dataset.table
    probabilities_by_model = {
        result.choice.model: result.candidate.probabilities.calibrated for result in results
    }

    # A "subject" column identifies an entity with several rows, such as a patient.
    subject_columns = [entry.column for entry in dependences if entry.kind == "subject"]
    group_column = next(iter(subject_columns), None)
    if options.splitting.group:
        group_column = table.resolve_column(options.splitting.group)

    reweighting = None
    if options.data.prevalence:
        # The rows were reweighted from the table's positive rate to the one that the user gave.
        reweighting = Reweighting(
            sample_prevalence=dataset.table_prevalence, prevalence=options.data.prevalence
        )

    reference_metrics = ReferenceMetrics(
        ratio_metrics=[_extract_ratio_metrics(result.recommendation) for result in results],
        score_metrics={
            model: compute_score_metrics(test_targets, probabilities)
            for model, probabilities in probabilities_by_model.items()
        },
        prevalence=test_targets.prevalence,
        # The equivalent number of independent positives, which is lower if rows are grouped.
        positive_count=test_targets.effective_positive_count,
        classes=map_labels_to_classes(dataset),
        group=group_column,
        weight=table.resolve_column(options.data.weight) if options.data.weight else None,
        reweighting=reweighting,
    )
    return round_record(reference_metrics)


def compute_score_metrics(targets: Targets, probabilities: Floats) -> ScoreMetrics:
    """Return the ROC AUC and the distribution of the probability of any class but 0."""
    positive_probabilities = compute_positive_probability(probabilities)
    auc = roc_auc(targets.is_positive, positive_probabilities, targets.weights)
    profile = NumericProfile.from_values(positive_probabilities, targets.weights)
    # The AUC is stored to 4 decimals, also by `monitor`. `round_record` keeps 10 digits, and only
    # removes the noise that differs between processors.
    return ScoreMetrics(round(auc, 4), profile)


def _find_numeric_times(dataset: Dataset) -> set[str]:
    names = {name for name, kind in dataset.features.kinds.items() if kind == "trend"}
    if dataset.timeline and dataset.table.types[dataset.timeline.column].kind == "number":
        names.add(dataset.timeline.column)
    return names


def _extract_ratio_metrics(recommendation: Recommendation) -> RatioMetrics:
    return RatioMetrics(
        recommendation.cost_value,
        recommendation.cost_interval,
        recommendation.cost_per_ratio,  # d(cost per row) / d(cost ratio), for fixed decisions.
        recommendation.flag_rate,
        recommendation.recall,
    )


def map_labels_to_classes(dataset: Dataset) -> dict[str, int]:
    """Return the class index of each normalised value of the target column."""
    labels: pd.Series = dataset.frame[dataset.table.resolve_column(dataset.options.data.target)]
    _, first_indices = np.unique(labels.array.codes, return_index=True)
    return {
        normalize_value(labels.iloc[index]): int(dataset.targets.y[index])
        for index in first_indices
    }
