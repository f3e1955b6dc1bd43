"""Decisions for rows in memory: one batch or one row. `streaming.py` supplies the batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.calibration import Probabilities, compute_positive_probability
from costkit.decision.capacity import Capacity, format_capacity, parse_capacities
from costkit.decision.constraints import (
    ActionCapacities,
    FlagQueue,
    build_batch_constraint,
    compute_relative_costs,
)
from costkit.decision.costs import CostMatrix
from costkit.decision.ratios import format_ratio, parse_ratio
from costkit.decision.rules import Constant, LeastExpectedCost
from costkit.errors import InputError
from costkit.features.columns import ColumnView, SingleRowView
from costkit.io.cells.column import ColumnType
from costkit.io.streaming import Batch
from costkit.policy.calibrated_model import CalibratedModel
from costkit.policy.data import PolicyData
from costkit.policy.explanations import (
    compute_column_contributions,
    format_reasons,
    validate_reasons,
)
from costkit.policy.predictions import Predictions
from costkit.policy.request_validation import (
    resolve_time_column,
    validate_prevalence,
    validate_prevalence_change,
)
from costkit.policy.schedule import Choice
from costkit.policy.tie_breaking import compute_tie_break_keys
from costkit.policy.user_estimators import UserEstimator
from costkit.text import convert_to_strings, resolve_column_name


@dataclass(frozen=True)
class Predictor:
    """A policy bound to one validated request.

    `ratio` is the requested cost ratio. `choice.ratio` differs from it if the rule only holds at
    the ratio that it was fitted for. `accepted_columns` may violate their training profiles.
    """

    policy: PolicyData
    ratio: float
    choice: Choice
    prevalence: float | None = None
    reason_count: int = 0
    accepted_columns: Sequence[str] = ()
    capacities: Sequence[Capacity] = ()
    time_column: tuple[str, ColumnType] | None = None

    @classmethod
    def from_request(
        cls,
        policy: PolicyData,
        ratio: float | str | None,
        *,
        capacity: object = None,
        prevalence: float | None = None,
        time: str | None = None,
        reasons: int | None = None,
        accept_change: str | Sequence[str] = (),
    ) -> Self:
        """Parse and validate the arguments of `Policy.predict`."""
        ratio = policy.default_ratio if ratio is None else parse_ratio(ratio)
        capacity_text = format_capacity(capacity)
        capacities = parse_capacities(capacity_text, policy.costs) if capacity_text else []

        choice = policy.schedule.select_choice(ratio)
        if reasons is not None:
            validate_reasons(policy.get_model(choice.model), reasons)
        if prevalence is not None:
            validate_prevalence(policy, prevalence)
            validate_prevalence_change(policy, capacities)
            # Neither a tuned threshold nor a constant action holds at another prevalence.
            choice = choice.with_expected_cost_rule()

        history_types = policy.history.schema.labelled_types if policy.history else {}
        column_names = list(policy.types | history_types)
        accepted_columns = [
            resolve_column_name(name, column_names) for name in convert_to_strings(accept_change)
        ]
        predictor = cls(policy, ratio, choice, prevalence, reasons or 0, accepted_columns)
        return predictor.with_capacities(capacities, time)

    def with_capacities(self, capacities: Sequence[Capacity], time: str | None = None) -> Self:
        """Return a predictor that applies `capacities` to the batch, instead of the stored one."""
        time_column = resolve_time_column(self.policy, capacities, time)
        choice = self.choice
        if capacities and not self.enforces_minimums:
            choice = choice.without_capacity()
        return replace(self, choice=choice, capacities=capacities, time_column=time_column)

    @cached_property
    def model(self) -> CalibratedModel:
        return self.policy.get_model(self.choice.model)

    @property
    def user_estimator(self) -> UserEstimator | None:
        """The user estimator whose scores `model` reads, if there is one."""
        return self.policy.own_models.get(self.choice.model)

    @property
    def enforces_minimums(self) -> bool:
        """Whether the rule enforces a minimum recall or precision at this ratio."""
        return self.policy.limits.has_minimums and self.choice.meets_minimums

    @property
    def notes(self) -> list[str]:
        """The warnings that follow from the request alone."""
        if self.choice.meets_minimums:
            return []
        return [
            f"At {format_ratio(self.ratio)} this policy does not meet the minimum recall or "
            "precision that was requested: no rule could, so it decides without that constraint."
        ]

    def predict_batch(self, batch: Batch) -> Predictions:
        """Decide each row independently. `allocate_capacities` applies `capacities` afterwards."""
        costs = self.compute_costs(batch.frame, self.choice.ratio)
        probabilities = self._predict_probabilities(ColumnView(batch.frame))
        predictions = self._apply_rule(probabilities, costs)

        tied_indices, tie_fraction = self._find_ties(probabilities, costs)
        if len(tied_indices):
            tie_break_keys = compute_tie_break_keys(batch, tied_indices)
            predictions.actions[tied_indices] = tie_break_keys < tie_fraction

        if self.time_column is None:
            return predictions
        time_name, _ = self.time_column
        return predictions._replace(days=convert_to_days(batch.frame[time_name]))

    def predict_row(self, values: Mapping[str, Any]) -> Predictions | None:
        """Decide one parsed row without a frame, or return None if it needs `predict_batch`.

        A user estimator, reasons, a warning, an invalid cost and a tie all need the latter.
        """
        if self.user_estimator is not None or self.reason_count or self.notes:
            return None

        row = SingleRowView(values)
        try:
            costs = self._row_cost_function(row)
        except InputError:
            return None

        probabilities = self._predict_probabilities(row)
        tied_indices, _ = self._find_ties(probabilities, costs)
        if len(tied_indices):
            return None
        return self._apply_rule(probabilities, costs)

    def compute_costs(self, frame: pd.DataFrame, ratio: float) -> CostMatrix:
        """Return the costs of the frame's rows, with false negatives scaled to `ratio`."""
        return self._scale_to_ratio(self.policy.costs.for_rows(frame), ratio)

    def is_flagged(self, actions: Ints) -> Bools:
        """Return which of `actions` differ from the cheapest action for a negative row."""
        return actions != self.policy.right_actions[0]

    def build_constraint(self, predictions: Predictions) -> FlagQueue | ActionCapacities:
        """Return the constraint that `capacities` put on these rows."""
        weights = np.ones(len(predictions.actions))
        queues = [capacity.build_queue(predictions.days, weights) for capacity in self.capacities]
        return build_batch_constraint(
            queues, self.policy.costs, enforces_minimums=self.enforces_minimums
        )

    def allocate_capacities(
        self, predictions: Predictions, constraint: FlagQueue | ActionCapacities
    ) -> tuple[Predictions, list[str]]:
        """Return the predictions within `constraint`, and a note if it overrides `min_recall`."""
        allocation = constraint.allocate(
            self.choice.rule, predictions.actions, predictions.relative_costs
        )
        allocated = predictions._replace(
            actions=allocation.actions,
            expected_savings=allocation.expected_savings,
            ranks=allocation.ranks,
        )
        notes = []
        enforces_min_recall = bool(self.policy.limits.min_recall) and self.enforces_minimums
        if allocation.rejected_count and enforces_min_recall:
            notes.append(
                f"The capacity leaves out {allocation.rejected_count:,} rows that the minimum "
                "recall would flag."
            )
        return allocated, notes

    def add_reasons(self, batch: Batch, predictions: Predictions) -> Predictions:
        """Return `predictions` with the requested number of reasons for each final action.

        The reasons of a flagged row are the columns that raise its risk most. Those of any other
        row are the columns that lower it most.
        """
        if not self.reason_count:
            return predictions
        column_contributions = compute_column_contributions(self.model, batch.frame)
        if isinstance(self.choice.rule, Constant):
            # The action is the same for every row, so compare the row's risk with the average.
            is_high_risk = np.sum(list(column_contributions.values()), axis=0) > 0
        else:
            is_high_risk = self.is_flagged(predictions.actions)
        reasons = format_reasons(column_contributions, is_high_risk, batch, self.reason_count)
        return predictions._replace(reasons=reasons)

    def build_output_columns(
        self, predictions: Predictions, action_values: Sequence[object]
    ) -> dict[str, np.ndarray]:
        """Return the output columns by name. `action_values` has the value of each action."""
        columns: dict[str, np.ndarray] = build_probability_columns(
            self.policy, predictions.probabilities
        )
        columns["decision"] = np.take(np.array(action_values), predictions.actions)
        if self.capacities:
            columns["expected_saving"] = predictions.expected_savings
            columns["rank"] = predictions.ranks
        for number, reasons in enumerate(predictions.reasons.T, start=1):
            columns[f"reason_{number}"] = reasons
        return columns

    def _predict_probabilities(self, columns: ColumnView) -> Probabilities:
        """Return the model's probabilities, corrected to `prevalence` if it is set."""
        probabilities = self.model.predict(columns)
        if self.prevalence is None:
            return probabilities
        requested_prior = np.array([1 - self.prevalence, self.prevalence])
        return probabilities.shift_prior(self.model.calibration.prior, requested_prior)

    def _apply_rule(self, probabilities: Probabilities, costs: CostMatrix) -> Predictions:
        rule = self.choice.rule
        predictions = Predictions.from_actions(probabilities.calibrated, rule(probabilities, costs))
        if not self.capacities:
            return predictions
        relative_costs = compute_relative_costs(rule, probabilities, costs)
        return predictions._replace(relative_costs=relative_costs)

    def _find_ties(self, probabilities: Probabilities, costs: CostMatrix) -> tuple[Ints, float]:
        """Return the indices of rows tied at the rule's threshold, and the fraction to flag."""
        rule = self.choice.rule
        if not isinstance(rule, LeastExpectedCost) or rule.tie_fraction >= 1:
            return np.empty(0, int), 1.0
        flag_chances = rule.compute_flag_chances(rule.compute_gains(probabilities, costs))
        is_tied = (flag_chances > 0) & (flag_chances < 1)
        return np.flatnonzero(is_tied), rule.tie_fraction

    def _scale_to_ratio(self, costs: CostMatrix, ratio: float) -> CostMatrix:
        factor = ratio / self.policy.cost_ratio
        return costs.scale_misses(factor, self.policy.right_actions)

    @cached_property
    def _row_cost_function(self) -> Callable[[SingleRowView], CostMatrix]:
        """A function from one row to its costs, with the cost formulas parsed only once."""
        costs = self.policy.costs
        ratio = self.choice.ratio
        if costs.columns(self.policy.types):
            evaluate_formulas = costs.parsed(self.policy.types)
            return lambda row: self._scale_to_ratio(evaluate_formulas(row.get_numbers), ratio)
        constant_costs = self.compute_costs(pd.DataFrame(), ratio)
        return lambda row: constant_costs


def convert_to_days(times: pd.Series) -> Floats:
    """Return a date column as days since 1970. Raise if a value is missing."""
    days = convert_column_to_floats(times)
    if np.isnan(days).any():
        raise InputError(f"The time {times.name!r} is missing in some rows. Fill or remove them.")
    return days


def build_probability_columns(policy: PolicyData, probabilities: Floats) -> dict[str, Floats]:
    """Return the column `probability` and, with more than two labels, one column per label.

    `probability` is that of the positive label, or of any label but the majority one.
    """
    columns = {"probability": compute_positive_probability(probabilities)}
    if probabilities.ndim == 2:
        for label, values in zip(policy.costs.labels, probabilities.T, strict=True):
            columns[f"probability_{label}"] = values
    return columns
