"""`monitor`: a deployed policy compared with its reference metrics and with refits, on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from costkit.api.manifest import is_costkit_document, write_output_files
from costkit.dataset.timeline import validate_delay_unit
from costkit.decision.periods import parse_delay
from costkit.errors import InputError, convert_parameters_to_options
from costkit.io.files import ensure_rereadable
from costkit.io.loading import get_source_name
from costkit.io.options import ReadOptions, parse_line_numbers
from costkit.io.sources import Source
from costkit.io.staging import check_files_are_replaceable, check_output_is_not_input
from costkit.monitoring.columns import SliceRequest
from costkit.monitoring.findings import build_findings
from costkit.monitoring.loading import load_observations
from costkit.monitoring.update import build_recalibrated_policy
from costkit.parallel import open_thread_map, resolve_job_count
from costkit.policy.policy import Policy
from costkit.policy.predictor import Predictor
from costkit.policy.request_validation import validate_prevalence
from costkit.policy.serialization import Document, resolve_document_path, serialize, to_json
from costkit.policy.streaming import StreamingPredictor, add_user_estimator_scores
from costkit.report import monitoring
from costkit.report.rendering import render_monitoring_page
from costkit.results.monitoring import MonitoringFindings, MonitoringVerdict


@dataclass(frozen=True, repr=False)
class Monitoring:
    """The result of `monitor`.

    Parameters
    ----------
    findings : MonitoringFindings
        The verdict and its evidence, as frozen, typed records.
    policy : Policy or None
        The recalibrated policy, if the labels allow one.

    Examples
    --------
    >>> from costkit import evaluate, make_fraud, monitor
    >>> policy = evaluate(make_fraud(), "outcome", treatments="none").policy
    >>> monitor(policy, make_fraud(seed=1).drop(columns="outcome")).findings.coverage
    'none'
    """

    findings: MonitoringFindings
    policy: Policy | None

    def __repr__(self) -> str:
        return self.summary()

    @property
    def verdict(self) -> MonitoringVerdict:
        """One of "keep", "recalibrate", "retrain", "fix-data" and "wait"."""
        return self.findings.verdict

    def to_dict(self) -> Document:
        """Return `findings` as plain JSON values: the content of ``monitor.json``."""
        return serialize("monitor", self.findings)

    def summary(self) -> str:
        """Return the verdict and its evidence, as the command prints them."""
        return monitoring.format_summary(self.findings)

    def write(self, out: str | Path | None = None) -> Path:
        """Write ``monitor.html`` and ``monitor.json``, and return their directory.

        Parameters
        ----------
        out : str or Path, optional
            The output directory. By default ``outputs/<name of the data>``.
        """
        output_directory = Path("outputs", self.findings.name) if out is None else Path(out)
        texts = {
            "monitor.html": render_monitoring_page(self.findings),
            "monitor.json": to_json(self.to_dict()),
        }
        write_output_files(output_directory, texts)
        return output_directory


def monitor(
    policy: Policy | str | Path,
    data: Source,
    target: str | None = None,
    *,
    history: Source | None = None,
    by: str | None = None,
    ratio: float | str | None = None,
    prevalence: float | None = None,
    label_delay: str | float | None = None,
    update: str | Path | None = None,
    accept_change: str | Sequence[str] = (),
    jobs: int | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    header_line: int | None = None,
    no_header: bool = False,
    rename_repeats: bool = False,
    skip_lines: int | Sequence[int] = (),
    totals: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] = (),
) -> Monitoring:
    """Determine whether to keep, recalibrate or retrain a policy, to fix its data, or to wait.

    Parameters
    ----------
    policy : Policy, str or Path
        The policy, its file, or the directory that holds it.
    data : DataFrame, str or Path
        Rows that it was not fitted on. A missing label is one that is not yet known.
    target : str, optional
        The column of labels. By default that of training, if the table has it.
    history : DataFrame, str or Path, optional
        As for `Policy.predict`.
    by : str, optional
        A column to break the metrics down by, as "region" or "date:month". By default the `time`
        column of the evaluation.
    ratio : float or str, optional
        The ratio at which the policy is used. By default the first one evaluated.
    prevalence : float, optional
        The fraction of positives in the population, to which the labelled rows are weighted. By
        default that of the evaluation, if it had one and these rows are enriched as its table was.
    label_delay : str or float, optional
        How long after its time a row's label is final, as "30d". By default that of the evaluation.
        The labels of rows that are closer than this to the table's latest time count as not yet
        known. With 0, all labels are final.
    update : str or Path, optional
        A new file for the recalibrated policy, which is written if the labels allow one.
    accept_change, jobs : optional
        As for `predict`.
    encoding, sheet, separator, header_line, no_header, rename_repeats : optional
        The location and layout of the table in a file, as for `read_table`.
    skip_lines, totals, decimal, date_order, missing : optional
        How its rows and cells are parsed, as for `read_table`.

    Examples
    --------
    >>> from costkit import evaluate, make_fraud, monitor
    >>> policy = evaluate(make_fraud(), "outcome", treatments="none").policy
    >>> new_rows = make_fraud(seed=1)
    >>> monitor(policy, new_rows, "outcome").verdict
    'keep'
    >>> monitor(policy, new_rows.assign(amount=100 * new_rows["amount"])).verdict
    'fix-data'
    """
    read_options = ReadOptions(
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header_line=header_line,
        no_header=no_header,
        rename_repeats=rename_repeats,
        skip_lines=parse_line_numbers(skip_lines),
        totals=totals,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
    )
    if update is not None:
        policy_path = None
        if not isinstance(policy, Policy):
            policy_path = resolve_document_path("policy", policy)
        check_output_is_not_input(Path(update), data, history, policy_path, option="update")
        check_files_are_replaceable([Path(update)], is_costkit_document, option="update")

    if not isinstance(policy, Policy):
        policy = Policy.load(policy)
    if update is not None:
        _check_policy_is_updatable(policy)
    if prevalence is not None:
        validate_prevalence(policy, prevalence)
    predictor = Predictor.from_request(policy, ratio, accept_change=accept_change)
    slice_request = SliceRequest.parse(by)
    delay = policy.label_delay if label_delay is None else parse_delay(label_delay)

    with (
        open_thread_map(resolve_job_count(jobs), streaming=True) as parallel_map,
        ensure_rereadable(data) as source,
    ):
        streaming_predictor = StreamingPredictor(predictor, read_options, parallel_map)
        streaming_predictor, history_notes = streaming_predictor.load_history(history, source)
        scored_source = add_user_estimator_scores(predictor, source)
        observations = load_observations(
            streaming_predictor, scored_source, target, slice_request, prevalence, delay
        )
        observations.notes.extend(map(convert_parameters_to_options, history_notes))
        if observations.maturity is not None:
            validate_delay_unit(label_delay, observations.frame[observations.maturity.time_column])
        findings, refits = build_findings(
            observations, get_source_name(data), slice_request.period, parallel_map
        )

    if refits is None or not policy.limits.allows_recalibration:
        return Monitoring(findings, None)
    updated_policy = build_recalibrated_policy(policy, observations, refits, delay)
    if update is not None:
        updated_policy.save(update)
    return Monitoring(findings, updated_policy)


def _check_policy_is_updatable(policy: Policy) -> None:
    """Raise `InputError` if a recalibrated policy could not meet the constraints of `policy`."""
    constraints = policy.limits
    if constraints.allows_recalibration:
        return
    if constraints.min_recall is not None:
        constraint = f"a minimum recall of {constraints.min_recall:g}"
    elif constraints.min_precision is not None:
        constraint = f"a minimum precision of {constraints.min_precision:g}"
    else:
        constraint = "capacities among more than two actions or labels"
    raise InputError(
        f"`update` is not supported for a policy with {constraint}. Omit `update`, or evaluate "
        "again."
    )
