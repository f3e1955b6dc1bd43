"""`Result`: the results and the policy of an evaluation, with methods to view and save them."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

lazy import pandas as pd
lazy from matplotlib.axes import Axes

from costkit.api.output_directory import resolve_output_directory, write_result
from costkit.api.paths import find_data_path, replace_command, restore_command
from costkit.decision.ratios import parse_ratio
from costkit.errors import InputError
from costkit.evaluation.held_out import HeldOut
from costkit.frames import convert_to_input_backend
from costkit.policy.policy import Policy
from costkit.policy.serialization import (
    Document,
    deserialize,
    read_document,
    resolve_document_path,
    serialize,
)
from costkit.report import terminal
from costkit.report.formats import replace_control_characters
from costkit.report.rendering import render_notebook_view, render_reports
from costkit.report.worker import ReportRenderer
from costkit.results.evaluation import Evaluation
from costkit.results.scenarios import Performance, Recommendation, Scenario
lazy from costkit.report.figures import plot_figure


@dataclass(frozen=True, repr=False)
class Result:
    """The return value of `evaluate`.

    Parameters
    ----------
    evaluation : Evaluation
        All results, as frozen, typed records.
    policy : Policy
        The fitted policy, which decides new rows.
    source : Path, optional
        The file that was evaluated, which `write` never replaces.
    held_out : HeldOut, optional
        The predictions that `out_of_fold` returns. They are not saved.
    container : DataFrame, optional
        An empty frame of the input's library, in which tables are returned.
    command : str, optional
        The command that repeats the run, with paths relative to the working directory.

    Examples
    --------
    >>> from costkit import evaluate, make_fraud
    >>> result = evaluate(make_fraud(), "outcome", ratios=[10, 100], treatments="none")
    >>> savings = result.at(10).savings
    >>> 0 < savings.low < savings.value < savings.high
    True
    >>> [scenario.name for scenario in result.evaluation.scenarios]
    ['1:10', '1:100']
    """

    evaluation: Evaluation
    policy: Policy
    source: Path | None = None
    held_out: HeldOut | None = None
    container: Any = None
    command: str | None = None

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Load the results and the policy that `write` saved.

        Parameters
        ----------
        folder : str or Path
            The output directory.
        """
        evaluation = deserialize(read_document("results", folder), Evaluation)
        data_path = find_data_path(resolve_document_path("results", folder))
        command = restore_command(evaluation, data_path)
        return cls(evaluation, Policy.load(folder), data_path, command=command)

    def __repr__(self) -> str:
        notes = "\n".join(replace_control_characters(note) for note in self.notes)
        if not notes:
            return self.summary()
        return f"{self.summary()}\n\n{notes}"

    def _repr_html_(self) -> str:
        return render_notebook_view(self._displayed_evaluation)

    @property
    def notes(self) -> list[str]:
        """Messages on what was decoded, assumed or excluded while the table was read."""
        return self.evaluation.data.notes

    def to_dict(self) -> Document:
        """Return the content of ``results.json`` as JSON values, in a new copy on each call."""
        return serialize("results", self.evaluation)

    def at(self, ratio: float | str | None = None) -> Recommendation:
        """Return the strategy for any ratio, with its `savings`, `cost_per_row` and `threshold`.

        Parameters
        ----------
        ratio : float or str, optional
            False alarm : miss, as 100 or "1:100". By default the first scenario's.
        """
        return self.evaluation.get_recommendation(ratio)

    def table(self, ratio: float | str | None = None) -> Any:
        """Return a DataFrame of the recommendation at each ratio, or of all strategies at one.

        Parameters
        ----------
        ratio : float or str, optional
            One of the requested ratios.
        """
        records = []
        if ratio is None:
            for scenario in self.evaluation.scenarios:
                recommended = scenario.recommended
                metrics = _flatten_performance(recommended)
                record = {"ratio": recommended.ratio, **metrics, "verdict": recommended.verdict}
                records.append(record)
        else:
            for strategy in self._find_scenario(ratio).strategies:
                records.append({**_flatten_performance(strategy), "standing": strategy.status})
        return convert_to_input_backend(self.container, pd.DataFrame(records))

    def out_of_fold(self, ratio: float | str | None = None) -> Any:
        """Return each input row's `fold`, and its out-of-fold `probability` and `decision`.

        The index is the input's, and a row that was in no test fold has missing values. Each user
        estimator adds a column `probability_NAME`.

        Parameters
        ----------
        ratio : float or str, optional
            The decisions are those of the nearest measured ratio. By default the first scenario's.
        """
        if self.held_out is None:
            raise InputError(
                "Saved results contain no rows. Call evaluate() again for out-of-fold predictions."
            )
        predictions = self.held_out.to_frame(self.policy, self.at(ratio).ratio)
        return convert_to_input_backend(self.container, predictions)

    def plot(self, kind: str = "savings", ax: Axes | None = None) -> Axes:
        """Draw one of the report's figures, and return its axes.

        Parameters
        ----------
        kind : str, default "savings"
            Or "tradeoff", "precision_recall", "cost_by_threshold", "calibration",
            "decision_curve", "treatments", "effect_1" to "effect_4" for the most important
            features, "capacity_curve" under a capacity, and "ageing" after forward folds.
        ax : matplotlib Axes, optional
            By default those of a new figure.
        """
        return plot_figure(self.evaluation, kind, ax)

    def summary(self) -> str:
        """Return the summary that `costkit evaluate` prints."""
        return terminal.format_summary(self._displayed_evaluation)

    def write(self, out: str | Path | None = None) -> Path:
        """Write the reports, the playbook, results, policy and options: all files or none.

        Parameters
        ----------
        out : str or Path, optional
            The output directory, which is returned. By default ``outputs/<name of the data>``.
        """
        return self.write_with_renderer(out, render_reports)

    def write_with_renderer(self, out: str | Path | None, renderer: ReportRenderer) -> Path:
        # For the command line. A docstring would publish this method in the reference.
        directory = resolve_output_directory(out, self.evaluation.data.name, self.source)
        write_result(
            directory,
            self.evaluation,
            self._displayed_evaluation,
            self.policy,
            self.source,
            renderer,
        )
        self.policy.warn_of_own_models()
        return directory

    @cached_property
    def _displayed_evaluation(self) -> Evaluation:
        """`evaluation` with commands whose paths are relative to the working directory."""
        return replace_command(self.evaluation, self.command)

    def _find_scenario(self, ratio: float | str) -> Scenario:
        """Return the scenario of `ratio`, which must be one of the requested ratios."""
        scenarios = self.evaluation.scenarios
        cost_ratio = parse_ratio(ratio)
        for scenario in scenarios:
            if math.isclose(scenario.ratio, cost_ratio):
                return scenario

        requested_ratios = ", ".join(f"{scenario.ratio:.10g}" for scenario in scenarios)
        raise InputError(
            f"The table of all strategies is stored only at {requested_ratios}, not at "
            f"`ratio={ratio!r}`. For other ratios, use at()."
        )


def _flatten_performance(performance: Performance) -> dict[str, Any]:
    """Return the columns of `Result.table` for one strategy."""
    return {
        "strategy": performance.strategy,
        "savings": performance.savings.value,
        "savings_low": performance.savings.low,
        "savings_high": performance.savings.high,
        "cost_per_row": performance.cost_per_row.value,
        "cost_per_row_low": performance.cost_per_row.low,
        "cost_per_row_high": performance.cost_per_row.high,
        "flag_rate": performance.flag_rate,
        "recall": performance.recall,
        "precision": performance.precision,
    }
