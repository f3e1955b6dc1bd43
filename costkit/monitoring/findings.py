"""The steps from the monitored rows to the content of `monitor.json`."""

import numpy as np

from costkit.decision.calibration import compute_positive_probability
from costkit.decision.ratios import format_ratio
from costkit.monitoring.observations import Observations
from costkit.monitoring.refits import Refits
from costkit.monitoring.slices import (
    Partition,
    find_slice_violations,
    partition_rows,
    summarize_slice,
)
from costkit.monitoring.trials import Period, run_trials
from costkit.monitoring.verdict import select_verdict
from costkit.parallel import ParallelMap
from costkit.policy.input_validation import MIN_VALIDATED_ROWS, ColumnViolation
from costkit.results.monitoring import (
    ColumnDrift,
    MonitoringFindings,
    ReferenceSummary,
    Slice,
    ViolationRecord,
)

_MAX_DRIFT_ROWS = 50_000
_MAX_DRIFT_COLUMNS = 8


def build_findings(
    observations: Observations, table_name: str, period: str | None, parallel_map: ParallelMap
) -> tuple[MonitoringFindings, Refits | None]:
    """Return the findings, and the refits behind the verdict if the labels allowed any."""
    partition = partition_rows(observations, period)
    # A segment differs from the training rows by construction, so only periods are validated.
    is_by_period = partition.period is not None
    slices = [
        summarize_slice(observations, name, row_indices, validate_columns=is_by_period)
        for name, row_indices in partition.row_indices_by_name.items()
    ]
    all_indices = np.arange(len(observations.y))
    overall = summarize_slice(observations, table_name, all_indices, validate_columns=True)

    violations = _find_current_violations(observations, partition)
    has_invalid_columns = any(violation.is_important for violation in violations)
    trial = None
    refits = None
    if observations.coverage.is_representative and not has_invalid_columns:
        periods = _select_valid_periods(partition, slices) or [Period(None, all_indices)]
        trial, refits = run_trials(observations, periods, parallel_map)
    verdict, cause = select_verdict(
        observations, overall.outcomes, trial, has_invalid_columns=has_invalid_columns
    )

    reference_summary, score_drift = _compare_with_reference(observations)
    findings = MonitoringFindings(
        verdict=verdict,
        cause=cause,
        name=table_name,
        ratio=format_ratio(observations.predictor.ratio),
        strategy=observations.predictor.choice.strategy,
        coverage=observations.coverage.kind,
        audit_size=observations.coverage.audit_size,
        disagreement_rate=observations.disagreement_rate,
        reference=reference_summary,
        overall=overall,
        slice_column=observations.slice_column,
        period=partition.period,
        slices=slices,
        trial=trial,
        violations=[ViolationRecord(*violation) for violation in violations],
        score_drift=score_drift,
        drift=_compute_column_drifts(observations),
        notes=observations.notes,
        reweighting=observations.reweighting,
        maturity=observations.maturity,
    )
    return findings, refits


def _find_current_violations(
    observations: Observations, partition: Partition
) -> list[ColumnViolation]:
    """Return the violations in all rows, and in the latest period large enough to validate.

    If a column has a violation in both, the period's violation is returned.
    """
    violations = find_slice_violations(observations, np.arange(len(observations.y)))
    if partition.period is not None:
        for row_indices in reversed(partition.row_indices_by_name.values()):
            if len(row_indices) >= MIN_VALIDATED_ROWS:
                violations += find_slice_violations(observations, row_indices)
                break
    violations_by_column = {violation.column: violation for violation in violations}
    return list(violations_by_column.values())


def _select_valid_periods(partition: Partition, slices: list[Slice]) -> list[Period]:
    """Return the periods in which no important column violates its profile."""
    if partition.period is None:
        return []
    return [
        Period(summary.name, partition.row_indices_by_name[summary.name])
        for summary in slices
        if not summary.invalid_columns
    ]


def _compare_with_reference(
    observations: Observations,
) -> tuple[ReferenceSummary, float] | tuple[None, None]:
    """Return the reference metrics at the monitored ratio, and the drift of the probabilities."""
    predictor = observations.predictor
    reference = predictor.policy.promise
    ratio_metrics = predictor.policy.promised(predictor.ratio)
    if reference is None or ratio_metrics is None:
        return None, None
    score_metrics = reference.score_metrics[predictor.choice.model]
    risks = compute_positive_probability(observations.probabilities)
    score_drift = score_metrics.risk_profile.compute_drift(risks, observations.weights)
    summary = ReferenceSummary(ratio_metrics, reference.prevalence, score_metrics.roc_auc)
    return summary, score_drift


def _compute_column_drifts(observations: Observations) -> list[ColumnDrift]:
    """Return the columns with the largest drift, weighted by their effect on the log-odds."""
    stride = len(observations.y) // _MAX_DRIFT_ROWS + 1
    frame = observations.frame.iloc[::stride]
    weights = observations.weights[::stride]
    policy = observations.predictor.policy
    profiles = {name: profile for name, profile in policy.profiles.items() if name in frame}
    total_effect = sum(profile.effect for profile in profiles.values()) or 1

    column_drifts = []
    for name, profile in profiles.items():
        drift = profile.compute_drift(frame[name], weights)
        column_drifts.append(ColumnDrift(name, drift, drift * profile.effect / total_effect))
    column_drifts.sort(key=lambda column_drift: -column_drift.weighted_drift)
    return column_drifts[:_MAX_DRIFT_COLUMNS]
