"""Functions on saved results, which read no table and fit no model."""

from pathlib import Path

from costkit.io.staging import check_output_is_not_input, write_files
from costkit.policy.serialization import (
    Document,
    deserialize,
    read_document,
    resolve_document_path,
    serialize,
    to_builtins,
)
from costkit.report import sentences
from costkit.report.messages import format_message
from costkit.results.evaluation import Evaluation
lazy from costkit.api.paths import find_data_path, replace_command, restore_command
lazy from costkit.report.rendering import render_playbook

ResultsSource = Evaluation | Document | str | Path


def load_results(path: str | Path) -> Document:
    """Load the results of this or any earlier version as JSON values.

    `Result.load` returns typed records instead.

    Parameters
    ----------
    path : str or Path
        A ``results.json``, or the directory that contains it.

    Examples
    --------
    >>> from costkit import evaluate, load_results, make_fraud
    >>> directory = evaluate(make_fraud(), "outcome", treatments="none").write("fraud")
    >>> load_results(directory)["data"]["positive_label"]
    'fraud'
    """
    return serialize("results", _load_evaluation(path))


def pick(results: ResultsSource, ratio: float | str) -> Document:
    """Return the strategy that the policy uses at any ratio, with its metrics and a "summary".

    Parameters
    ----------
    results : str, Path, dict or Evaluation
        A ``results.json``, its directory, or its content.
    ratio : float or str
        False alarm : miss, as 100 or "1:100".

    Examples
    --------
    >>> from costkit import evaluate, make_fraud, pick
    >>> directory = evaluate(make_fraud(), "outcome", treatments="none").write("fraud")
    >>> pick(directory, "1:5000")["strategy"]
    'flag-all'
    """
    evaluation = _load_evaluation(results)
    recommended = evaluation.get_recommendation(ratio)
    nearest_index = evaluation.schedule.find_nearest_index(recommended.ratio)
    measured_ratio_name = evaluation.sweep[nearest_index].name

    summary = f"At {recommended.name}: {sentences.describe_recommendation(recommended, evaluation)}"
    if recommended.name != measured_ratio_name:
        summary += " " + format_message("ratio.measured_at", ratio=measured_ratio_name)
    return to_builtins(recommended) | {"measured_at": measured_ratio_name, "summary": summary}


def checklist(
    results: ResultsSource | None = None, out: str | Path | None = None, *, lang: str | None = None
) -> str:
    """Return the playbook of one evaluation, or the general checklist, as Markdown.

    Parameters
    ----------
    results : str, Path, dict or Evaluation, optional
        A ``results.json``, its directory, or its content.
    out : str or Path, optional
        A file to which the text is also written.
    lang : {"en", "fa"}, optional
        By default the language of the evaluation, or English.

    Examples
    --------
    >>> from costkit import checklist
    >>> checklist().splitlines()[5]
    '# Deciding with imbalanced data'
    """
    results_path = None
    if isinstance(results, str | Path):
        results_path = resolve_document_path("results", results)

    if results is None:
        text = render_playbook(None, lang or "en")
    else:
        evaluation = _load_evaluation(results)
        if results_path is not None:
            command = restore_command(evaluation, find_data_path(results_path))
            evaluation = replace_command(evaluation, command)
        text = render_playbook(evaluation, lang or evaluation.run.language)

    if out is not None:
        output_path = Path(out)
        check_output_is_not_input(output_path, results_path)
        write_files(output_path, {output_path: text})
    return text


def _load_evaluation(results: ResultsSource) -> Evaluation:
    if isinstance(results, Evaluation):
        return results
    document = read_document("results", results) if isinstance(results, str | Path) else results
    return deserialize(document, Evaluation)
