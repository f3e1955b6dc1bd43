"""`predict`: a policy applied to a file or a directory of parts, in bounded memory."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from costkit.api.default_progress import open_progress
from costkit.decision.arrays import Ints
from costkit.decision.ratios import format_ratio
from costkit.errors import InputError
from costkit.io.directories import PartFile, is_directory_source
from costkit.io.files import ensure_rereadable
from costkit.io.options import ReadOptions, parse_line_numbers
from costkit.io.partitioned import stage_part_outputs
from costkit.io.sources import Source, list_validated_parts, open_table
from costkit.io.staging import check_output_is_not_input
from costkit.io.writing import TableWriter, is_directory_output
from costkit.parallel import ParallelMap, open_cluster_map, open_thread_map, resolve_job_count
from costkit.policy.input_validation import InputValidator
from costkit.policy.policy import Policy
from costkit.policy.predictions import Predictions
from costkit.policy.predictor import Predictor
from costkit.policy.serialization import resolve_document_path
from costkit.policy.streaming import StreamingPredictor
from costkit.progress import SILENT_PROGRESS, Progress
from costkit.text import make_unique_name

# The end of the comma-joined header of a file that `predict` wrote.
_OUTPUT_HEADER_PATTERN = re.compile(
    r"probability(_[^,]*)?,decision(_\d+)?(,(expected_s|rank|reason_)[^,]*)*$"
)


class _WriteResult(NamedTuple):
    """The number of rows that were written with each action, and the notes on reading them."""

    action_counts: Ints
    notes: list[str]


def predict(
    policy: Policy | str | Path,
    data: Source,
    out: str | Path | None = None,
    *,
    history: Source | None = None,
    ratio: float | str | None = None,
    capacity: int | str | Mapping[str, int | str] | None = None,
    prevalence: float | None = None,
    time: str | None = None,
    reasons: int | None = None,
    accept_change: str | Sequence[str] = (),
    verbatim: bool = False,
    as_json: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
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
    categorical: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Write every row with its probability and decision. For a DataFrame, see `Policy.predict`.

    Parameters
    ----------
    policy : Policy, str or Path
        The policy, its file, or the directory that holds it.
    data : DataFrame, str or Path
        The rows, their file, or a directory of parts.
    out : str or Path, optional
        A .csv, .tsv, .jsonl, .parquet or .feather file, or a directory for parts. By default
        standard output.
    history : DataFrame, str or Path, optional
        As for `Policy.predict`. It is read with the same options as `data`, and held in memory.
    ratio, capacity, prevalence, time, reasons, accept_change : optional
        As for `Policy.predict`. All parts share one capacity, and are validated as one table.
    verbatim : bool, default False
        Do not escape text that a spreadsheet would run as a formula.
    as_json : bool, default False
        Write to standard output as one JSON array.
    jobs, scheduler, progress : optional
        As for `evaluate`. A scheduler distributes a directory of parts.
    encoding, sheet, separator, header_line, no_header, rename_repeats : optional
        The location and layout of the table in a file, as for `read_table`.
    skip_lines, totals, decimal, date_order, missing : optional
        How its rows and cells are parsed, as for `read_table`.
    categorical : optional
        Raises an error, since the policy stores its columns' types.

    Returns
    -------
    dict
        The "ratio", the "strategy", the number of "rows", and the "decisions" by action.

    Examples
    --------
    >>> from costkit import evaluate, make_fraud, predict
    >>> policy = evaluate(make_fraud(), "outcome", treatments="none").policy
    >>> predict(policy, make_fraud(500, seed=1), "queue.csv", capacity=10)["decisions"]
    {'ok': 490, 'fraud': 10}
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
        categorical=categorical,
    )
    output_path = None if out is None else Path(out)
    output_directory = None
    if output_path is not None and is_directory_source(data) and is_directory_output(output_path):
        output_directory = output_path
    _validate_options(read_options, jobs, scheduler, writes_parts=output_directory is not None)
    if output_path is not None:
        policy_path = None
        if not isinstance(policy, Policy):
            policy_path = resolve_document_path("policy", policy)
        check_output_is_not_input(output_path, data, history, policy_path)
    output_file = output_path if output_directory is None else None
    writer = TableWriter(output_file, verbatim, as_json)

    if not isinstance(policy, Policy):
        policy = Policy.load(policy)
    predictor = Predictor.from_request(
        policy,
        ratio,
        capacity=capacity,
        prevalence=prevalence,
        time=time,
        reasons=reasons,
        accept_change=accept_change,
    )

    with (
        open_progress(progress) as progress,
        ensure_rereadable(data) if policy.history else nullcontext(data) as source,
    ):
        streaming_predictor = StreamingPredictor(predictor, read_options)
        streaming_predictor, history_notes = streaming_predictor.load_history(history, source)
        for note in predictor.notes + history_notes:
            progress.note(note)
        if scheduler:
            workers = open_cluster_map(scheduler)
        else:
            workers = open_thread_map(resolve_job_count(jobs), streaming=True)
        if output_directory is not None and is_directory_source(data):
            parts = list_validated_parts(data, read_options)
            result = _predict_parts(
                streaming_predictor, parts, output_directory, writer, workers, progress
            )
        else:
            result = _predict_table(streaming_predictor, source, writer, workers, progress)
        for note in dict.fromkeys(result.notes):
            progress.note(note)

    return {
        "ratio": format_ratio(predictor.ratio),
        "strategy": predictor.choice.strategy,
        "rows": int(result.action_counts.sum()),
        "decisions": dict(zip(policy.costs.actions, result.action_counts.tolist(), strict=True)),
    }


def _validate_options(
    read_options: ReadOptions, jobs: int | None, scheduler: str | None, *, writes_parts: bool
) -> None:
    """Raise `InputError` for an option that would have no effect."""
    if read_options.categorical:
        raise InputError(
            "`categorical` is for fitting: a policy stores its columns' types. Omit it."
        )
    if scheduler and jobs is not None:
        raise InputError("`jobs` counts local threads, and `scheduler` uses its workers. Omit one.")
    if scheduler and not writes_parts:
        raise InputError(
            "`scheduler` needs a directory of parts as input and a directory as `out`. Omit it."
        )


def _predict_table(
    streaming_predictor: StreamingPredictor,
    data: Source,
    writer: TableWriter,
    workers: AbstractContextManager[ParallelMap],
    progress: Progress,
) -> _WriteResult:
    """Write all of `data` with one `writer`. The `workers` predict its batches."""
    # A capacity needs a first pass. So does validation, if the output cannot be discarded.
    is_read_twice = bool(streaming_predictor.predictor.capacities) or writer.is_stream
    with (
        workers as parallel_map,
        ensure_rereadable(data) if is_read_twice else nullcontext(data) as source,
    ):
        if writer.is_stream:
            _validate_source(streaming_predictor, source)
        streaming_predictor = replace(streaming_predictor, map_batches=parallel_map)
        (allocated,) = streaming_predictor.allocate_capacities([source], progress.note)
        result, _ = _write_source(streaming_predictor, source, writer, allocated, progress)
    return result


def _predict_parts(
    streaming_predictor: StreamingPredictor,
    parts: Sequence[PartFile],
    output_directory: Path,
    writer_template: TableWriter,
    workers: AbstractContextManager[ParallelMap],
    progress: Progress,
) -> _WriteResult:
    """Write one file for each of `parts`. Each of the `workers` takes a whole part at a time."""
    predictor = streaming_predictor.predictor
    action_counts = np.zeros(len(predictor.policy.costs.actions), int)
    notes = []
    validator = InputValidator()

    # The workers exit first, so that none is still writing when a failed run is cleaned up.
    with (
        stage_part_outputs(output_directory, parts, writer_template, _is_predict_output) as writers,
        workers as parallel_map,
    ):
        allocations = streaming_predictor.allocate_capacities(parts, progress.note, parallel_map)
        write_part = partial(_write_source, streaming_predictor)
        part_results = parallel_map(write_part, parts, writers, allocations)
        for finished_count, (result, part_validator) in enumerate(part_results, start=1):
            action_counts += result.action_counts
            notes += result.notes
            validator.merge(part_validator)
            progress.step("Deciding", finished_count, len(parts))
        notes += validator.validate_columns(predictor.policy, predictor.accepted_columns)
    return _WriteResult(action_counts, notes)


def _validate_source(streaming_predictor: StreamingPredictor, source: Source) -> None:
    """Read all of `source` without predicting, and raise if an important column is invalid."""
    validator = InputValidator()
    for _ in streaming_predictor.read_batches(source, [], validator):
        pass
    predictor = streaming_predictor.predictor
    validator.validate_columns(predictor.policy, predictor.accepted_columns)


def _write_source(
    streaming_predictor: StreamingPredictor,
    source: Source | PartFile,
    writer: TableWriter,
    allocated: Predictions | None,
    progress: Progress = SILENT_PROGRESS,
) -> tuple[_WriteResult, InputValidator]:
    """Write the rows of `source` with their predictions.

    A whole table is validated before its output file is committed. For a part, the caller merges
    the returned validator with those of the other parts.
    """
    predictor = streaming_predictor.predictor
    action_names = predictor.policy.costs.actions
    result = _WriteResult(np.zeros(len(action_names), int), notes=[])
    validator = InputValidator()
    is_part = isinstance(source, PartFile)
    partition_keys = source.partition_values if isinstance(source, PartFile) else ()

    def generate_tables() -> Iterator[pa.Table]:
        batches = streaming_predictor.predict_batches(source, result.notes, validator, allocated)
        for table, predictions in batches:
            result.action_counts[:] += np.bincount(predictions.actions, minlength=len(action_names))
            progress.step("Deciding", int(result.action_counts.sum()))
            columns = predictor.build_output_columns(predictions, action_names)
            yield _build_output_table(table, columns, partition_keys, result.notes)
        if not is_part:
            validation_notes = validator.validate_columns(
                predictor.policy, predictor.accepted_columns
            )
            result.notes.extend(validation_notes)

    writer.write(generate_tables())
    return result, validator


def _build_output_table(
    table: pa.Table,
    columns: dict[str, np.ndarray],
    partition_keys: Collection[str],
    notes: list[str],
) -> pa.Table:
    """Return `table` with `columns` appended. A duplicate name gets a suffix and a note.

    The `partition_keys` are removed, because the path of the output already holds them.
    """
    input_names = table.column_names
    if partition_keys:
        indices = [index for index, name in enumerate(input_names) if name not in partition_keys]
        table = table.select(indices)
    for name, values in columns.items():
        unique_name = make_unique_name(name, input_names)
        if unique_name != name:
            notes.append(f"The input has a column {name!r}, so the new one is {unique_name!r}.")
        table = table.append_column(unique_name, _convert_to_arrow(values))
    return table


def _convert_to_arrow(values: np.ndarray) -> pa.Array:
    """Convert an output column. Floats become float32, which holds their significant digits."""
    numeric_types = {"f": pa.float32(), "i": pa.int64()}
    return pa.array(values, numeric_types.get(values.dtype.kind, pa.string()))


def _is_predict_output(path: Path) -> bool:
    """Return whether `predict` wrote the file, so that it may be replaced."""
    try:
        with open_table(path, ["probability", "decision"], ReadOptions(), []) as table:
            return bool(_OUTPUT_HEADER_PATTERN.search(",".join(table.header)))
    except InputError:
        return False
