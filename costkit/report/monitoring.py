"""The result of `monitor` as sentences and tables, for the terminal and the HTML page."""

from collections.abc import Iterator

from costkit.errors import format_option
from costkit.report.formats import (
    TextTable,
    align_columns,
    drop_empty_columns,
    format_count,
    format_estimate,
    format_number,
    format_percent,
    format_rate,
    format_savings,
    join_paragraphs,
    quote_name,
)
from costkit.report.messages import format_message, get_table_header
from costkit.results.monitoring import MonitoringFindings, Slice
from costkit.results.record import Estimate

# The fraction of rows whose logged decision may differ from the policy's without a mention.
_MAX_IGNORED_DECISION_MISMATCH = 0.01
_MAX_LISTED_DRIFT_COLUMNS = 3
_MIN_LISTED_DRIFT = 0.1


def format_summary(findings: MonitoringFindings) -> str:
    """Return the verdict, its evidence and the table of slices as plain text."""
    headline = f"{describe_verdict(findings)} {describe_cause(findings)}"
    paragraphs = [[headline], describe_evidence(findings)]
    if findings.slices:
        paragraphs.append(align_columns(build_slice_table(findings)))
    return join_paragraphs(paragraphs)


def describe_verdict(findings: MonitoringFindings) -> str:
    return format_message(f"monitor.verdict.{findings.verdict}")


def describe_cause(findings: MonitoringFindings) -> str:
    """Return the reason for the verdict, and what to do about it."""
    columns = [violation.column for violation in findings.violations if violation.is_important]
    return format_message(
        f"monitor.cause.{findings.cause}",
        columns=", ".join(map(quote_name, columns)),
        options=" ".join(format_option("accept_change", column) for column in columns),
    )


def describe_evidence(findings: MonitoringFindings) -> list[str]:
    return [
        *_describe_column_violations(findings),
        *_describe_label_maturity(findings),
        *_describe_label_coverage(findings),
        *_describe_outcomes(findings),
        *_describe_alternatives(findings),
        *_describe_drift(findings),
        *_describe_undated_rows(findings),
    ]


def _describe_column_violations(findings: MonitoringFindings) -> Iterator[str]:
    for violation in findings.violations:
        yield format_message(
            "monitor.violation" if violation.is_important else "monitor.unimportant_violation",
            column=quote_name(violation.column),
            reference=violation.reference,
            observed=violation.observed,
        )


def _describe_label_maturity(findings: MonitoringFindings) -> Iterator[str]:
    """Yield how many rows are too recent for their labels to count."""
    maturity = findings.maturity
    if maturity is None:
        return

    delay = format_number(maturity.label_delay, significant_digits=9)
    if maturity.is_in_days:
        day_count = format_number(maturity.label_delay, significant_digits=4)
        delay = format_message("monitor.days", day_count=day_count, count=maturity.label_delay)
    yield format_message(
        "monitor.immature_or_undated" if maturity.undated_row_count else "monitor.immature",
        count=maturity.immature_row_count,
        row_count=format_count(maturity.immature_row_count),
        undated_count=format_count(maturity.undated_row_count),
        delay=delay,
        column=quote_name(maturity.time_column),
        latest_time=maturity.latest_time,
    )


def _describe_label_coverage(findings: MonitoringFindings) -> Iterator[str]:
    """Yield which rows have labels, how they are weighted, and what an audit would need."""
    outcomes = findings.overall.outcomes
    counts = {"row_count": format_count(findings.overall.row_count)}
    if outcomes:
        counts["labelled_count"] = format_count(outcomes.row_count)
        counts["positive_count"] = format_count(outcomes.positive_count)
    key = f"monitor.coverage.{findings.coverage}"
    if findings.maturity and findings.coverage in ("all", "audited", "none"):
        key = f"monitor.mature_coverage.{findings.coverage}"
    yield format_message(key, **counts)

    if findings.reweighting:
        yield format_message(
            "monitor.reweighted",
            sample_prevalence=format_percent(findings.reweighting.sample_prevalence),
            population_prevalence=format_percent(findings.reweighting.prevalence),
        )

    if findings.disagreement_rate > _MAX_IGNORED_DECISION_MISMATCH:
        fraction = format_percent(findings.disagreement_rate)
        yield format_message("monitor.decision_mismatch", fraction=fraction, ratio=findings.ratio)

    if findings.audit_size:
        yield format_message(
            f"monitor.audit.{findings.coverage}", row_count=format_count(findings.audit_size)
        )
        if findings.maturity:
            yield format_message("monitor.audit.mature_rows")
    elif findings.coverage == "flagged":
        yield format_message("monitor.audit.no_passed_rows")


def _describe_outcomes(findings: MonitoringFindings) -> Iterator[str]:
    """Yield the cost, the calibration and the ranking quality on the labelled rows."""
    outcomes = findings.overall.outcomes
    if outcomes is None or findings.coverage == "positives":
        return

    if outcomes.cost_per_row:
        yield _describe_cost(outcomes.cost_per_row, findings)

    yield format_message(
        "monitor.calibration",
        predicted=format_percent(outcomes.predicted_rate),
        observed=format_rate(outcomes.observed_rate),
    )

    reference = findings.reference
    if outcomes.roc_auc is not None and reference:
        yield format_message(
            "monitor.ranking",
            observed=f"{outcomes.roc_auc:.2f}",
            reference=f"{reference.roc_auc:.2f}",
        )

    # The stored cause "floor" means that a minimum recall or precision is violated.
    if findings.cause == "floor" and outcomes.recall and outcomes.precision:
        yield format_message(
            "monitor.recall_and_precision",
            recall=format_rate(outcomes.recall),
            precision=format_rate(outcomes.precision),
        )


def _describe_cost(observed_cost: Estimate, findings: MonitoringFindings) -> str:
    """Return the observed cost per row, compared with the evaluation's estimate if there is one."""
    values = {"ratio": findings.ratio, "cost": format_estimate(observed_cost)}
    if findings.reference is None:
        return format_message("monitor.cost.no_reference", **values)

    expectation = findings.reference.ratio_metrics
    reference_cost = Estimate(expectation.cost_per_row, expectation.interval)
    if observed_cost.low > reference_cost.high:
        key = "monitor.cost.above"
    elif observed_cost.high < reference_cost.low:
        key = "monitor.cost.below"
    else:
        key = "monitor.cost.within"
    return format_message(key, reference=format_estimate(reference_cost), **values)


def _describe_alternatives(findings: MonitoringFindings) -> Iterator[str]:
    """Yield what recalibrating and retraining would have saved on held-out rows."""
    trial = findings.trial
    if trial is None:
        return

    test_set = format_message(
        "monitor.held_out_since" if trial.first_period else "monitor.held_out",
        row_count=format_count(trial.row_count),
        since=trial.first_period,
    )
    recalibration_savings = trial.recalibration.savings
    retraining_savings = trial.retraining.savings
    yield format_message(
        "monitor.alternatives",
        test_set=test_set,
        recalibration_savings=format_savings(recalibration_savings),
        retraining_savings=format_savings(retraining_savings),
    )

    has_clear_savings = recalibration_savings.low > 0 or retraining_savings.low > 0
    if findings.cause == "cheapest" and has_clear_savings:
        yield format_message("monitor.savings_not_actionable")


def _describe_drift(findings: MonitoringFindings) -> Iterator[str]:
    """Yield the changes that need no labels: in the flag rate, the scores and the columns."""
    flag_rate = format_percent(findings.overall.flag_rate)
    risk = format_percent(findings.overall.mean_risk)
    reference = findings.reference
    if reference is None:
        yield format_message("monitor.scores_without_reference", flag_rate=flag_rate, risk=risk)
        return

    yield format_message(
        "monitor.scores",
        flag_rate=flag_rate,
        risk=risk,
        reference_flag_rate=format_percent(reference.ratio_metrics.flag_rate),
        reference_risk=format_percent(reference.prevalence),
        drift=format_percent(findings.score_drift or 0),
    )

    drifted_columns = [
        f"{quote_name(column_drift.column)} ({format_percent(column_drift.drift)})"
        for column_drift in findings.drift[:_MAX_LISTED_DRIFT_COLUMNS]
        if column_drift.drift >= _MIN_LISTED_DRIFT
    ]
    if drifted_columns:
        yield format_message("monitor.drifted_columns", columns=", ".join(drifted_columns))


def _describe_undated_rows(findings: MonitoringFindings) -> Iterator[str]:
    """Yield how many rows the periods omit, because their time is missing."""
    dated_count = sum(data_slice.row_count for data_slice in findings.slices)
    undated_count = findings.overall.row_count - dated_count
    if findings.period and undated_count:
        yield format_message(
            "monitor.undated",
            count=undated_count,
            row_count=format_count(undated_count),
            column=quote_name(findings.slice_column or ""),
        )


def build_slice_table(findings: MonitoringFindings) -> TextTable:
    """Return a row for each period or segment of the monitored table."""
    header = [findings.slice_column or "", *get_table_header("monitor.slice_header")]
    rows = [_build_slice_row(data_slice) for data_slice in findings.slices]
    return drop_empty_columns([header, *rows])


def _build_slice_row(data_slice: Slice) -> list[str]:
    outcomes = data_slice.outcomes
    # Outcomes have no cost unless the labelled rows are representative of the slice.
    if outcomes and outcomes.cost_per_row:
        outcome_cells = [
            format_percent(outcomes.predicted_rate),
            format_rate(outcomes.observed_rate),
            format_estimate(outcomes.cost_per_row),
            "" if outcomes.roc_auc is None else f"{outcomes.roc_auc:.2f}",
        ]
    else:
        outcome_cells = [format_percent(data_slice.mean_risk), "", "", ""]
    return [
        data_slice.name,
        format_count(data_slice.row_count),
        format_percent(data_slice.flag_rate),
        *outcome_cells,
        ", ".join(data_slice.invalid_columns),
    ]


def build_drift_table(findings: MonitoringFindings) -> TextTable:
    """Return each column's drift, alone and weighted by the column's importance."""
    table = [get_table_header("monitor.drift_header")]
    for column_drift in findings.drift:
        row = [
            column_drift.column,
            format_percent(round(column_drift.drift, 2)),
            format_percent(round(column_drift.weighted_drift, 3)),
        ]
        table.append(row)
    return table
