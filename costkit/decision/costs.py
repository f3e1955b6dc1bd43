"""`CostMatrix`: the cost of each action under each true class, and all arithmetic on costs.

A row is a sample of the data. A cost table has shape (classes, actions), or (rows, classes,
actions) for costs per row. Class 0 is negative. With binary costs, action 0 passes a row and
action 1 flags it, so the table is [[tn, fp], [fn, tp]].
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from costkit.decision.arrays import (
    Float,
    Floats,
    Ints,
    RowSelector,
    safe_divide,
    validate_codes,
    validate_finite,
    validate_probabilities,
    validate_weights,
)
from costkit.decision.cost_cells import (
    format_cell,
    is_numeric_formula,
    parse_binary_cells,
    parse_table_cells,
    read_cost_file,
    stack_cells,
)
from costkit.decision.formulas import ColumnGetter, evaluate_formula, evaluate_terms, parse_formula
from costkit.errors import InputError
lazy from costkit.frames import convert_to_pandas


class CostMatrix:
    """Costs by true class and action. Losses are positive and gains negative.

    Parameters
    ----------
    table : array-like, dict or DataFrame, optional
        Of shape (classes, actions), the negative class first, or (rows, classes, actions) for one
        table per row of data. A dict of label to action to cost sets `labels` and `actions`: the
        methods here follow their order, while `evaluate` and the classifier match them by name.
    fp, fn, tp, tn : float, str or array-like
        In place of `table`, for classes 0 (negative) and 1, and actions 0 (pass) and 1 (flag).
        Each is a number, one number per row, or a formula of columns such as ``"0.75*amount"``.

    Examples
    --------
    >>> from costkit import CostMatrix
    >>> costs = CostMatrix(fp=1, fn=9)
    >>> float(costs.threshold), costs.decide([0.05, 0.2]).tolist()
    (0.1, [0, 1])
    >>> costs.total(y=[0, 1, 1], decisions=[1, 1, 0])
    10.0

    A formula takes each row's cost from a table:

    >>> import pandas as pd
    >>> payments = pd.DataFrame({"amount": [20, 500]})
    >>> CostMatrix(fp=5, fn="amount").for_rows(payments).decide([0.1, 0.1]).tolist()
    [0, 1]
    """

    # docs/make_reference.py publishes each method or property that has a docstring and no leading
    # underscore. Those that only costkit calls have a comment instead, to stay unpublished.

    labels: Sequence[str] = ()
    actions: Sequence[str] = ()
    formulas: Sequence[Sequence[str]] = ()  # The cells as text; empty for arrays of costs per row.
    _table: Floats | None = None  # None if the formulas read columns, until `for_rows`.
    _index: Any = None  # The index of per-row costs that were given as pandas Series.

    def __init__(
        self,
        table: ArrayLike | Mapping[Any, Mapping[Any, float | str]] | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike = 0,
        tn: ArrayLike = 0,
    ) -> None:
        if table is None and fp is not None and fn is not None:
            cells = parse_binary_cells(tn=tn, fp=fp, fn=fn, tp=tp)
        elif table is not None and fp is None and fn is None and not (np.any(tp) or np.any(tn)):
            cells = parse_table_cells(table)
        else:
            raise InputError("Give either fp and fn, or a table of true classes by actions.")

        values = cells.values
        if values.ndim not in (2, 3) or min(values.shape[-2:]) < 2:
            raise InputError("A cost table needs at least two classes (rows) and two actions.")
        self.n_classes, self.n_actions = values.shape[-2:]
        self.labels = cells.labels
        self.actions = cells.actions
        self._index = cells.series_index

        if values.ndim == 2:
            self.formulas = _map_cells(format_cell, values.tolist())
        # Costs per row have no formulas, so `all` is true for them.
        if all(is_numeric_formula(text) for text in chain.from_iterable(self.formulas)):
            self._table = validate_finite(values, "Costs")
            # Named labels and actions may come in any order, so which cells are fp and fn is
            # unknown until they are matched to the classes of the data.
            if not self.labels:
                self.validate_error_costs()

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a TOML file that has one ``[truth.LABEL]`` table of costs per true label."""
        return cls(read_cost_file(path))

    def __repr__(self) -> str:
        if self._table is not None and self.is_per_row:
            return f"CostMatrix(<{len(self.table)} rows>)"
        cells = self.formulas if self._table is None else self.table.tolist()
        if self.labels:
            return f"CostMatrix({build_cost_mapping(self.labels, self.actions, cells)})"
        return f"CostMatrix({cells})"

    def for_rows(self, frame: Any) -> Self:
        """Return the costs of a DataFrame's rows: evaluate formulas, and align Series by index."""
        if self._table is not None:
            return self._align_to_index(frame)

        frame = convert_to_pandas(frame)
        if not hasattr(frame, "columns"):
            raise InputError("Formulas in costs read columns by name, so pass a DataFrame.")
        cells = _map_cells(lambda text: evaluate_formula(text, frame), self.formulas)
        return self._replace_table(stack_cells(cells))

    def decide(self, p: ArrayLike) -> Ints:
        """Return the index of the action with the least expected cost; the lower one on a tie.

        Parameters
        ----------
        p : array-like
            A column of probabilities per class. With two classes, the positive one is enough.
        """
        if self.is_binary:
            return (self.gain(p) > 0).astype(int)
        return self.expected(p).argmin(axis=-1)

    def expected(self, p: ArrayLike) -> Floats:
        """Return the expected cost of each action in each row, with `p` as for `decide`."""
        p = validate_probabilities(p)
        if self.n_classes == 2 and p.ndim < 2:
            p = np.stack([1 - p, p], axis=-1)
        if p.shape[-1:] != (self.n_classes,) or not np.allclose(p.sum(axis=-1), 1, atol=1e-3):
            raise InputError(f"Give {self.n_classes} probabilities per row that add up to 1.")

        if self.is_per_row:
            self._validate_row_count(p[..., 0])
            return np.einsum("...k,...ka->...a", p, self.table)
        return p @ self.table

    def total(
        self, y: ArrayLike, decisions: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the total cost of the decisions.

        Parameters
        ----------
        y, decisions : array-like
            Each row's true class and action, as indices from 0.
        sample_weight : array-like, optional
            The number of rows that each row represents.
        """
        action_costs = self.by_action(y)
        row_count = len(action_costs)
        actions = validate_codes(decisions, self.n_actions, "Decisions")
        if actions.shape != (row_count,):
            raise InputError(f"Give one decision for each of the {row_count} labels.")

        incurred_costs = action_costs[np.arange(row_count), actions]
        return float(validate_weights(sample_weight, row_count) @ incurred_costs)

    def savings(
        self, y: ArrayLike, decisions: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the fraction of the cheapest constant action's `total` that the decisions save."""
        row_origins = self.savings_origin(y, sample_weight)
        weights = validate_weights(sample_weight, len(row_origins))
        baseline_cost = self.constant_totals(y, weights).min()
        total_cost = self.total(y, decisions, weights)
        return float(compute_savings(total_cost, baseline_cost, weights @ row_origins))

    @cached_property
    def threshold(self) -> Floats:
        """The probability above which flagging is cheaper (Elkan 2001)."""
        self.validate_error_costs()
        false_positive_cost, false_negative_cost = np.maximum(self._error_costs, 0)
        total_error_cost = false_positive_cost + false_negative_cost
        break_even = safe_divide(false_positive_cost, total_error_cost)
        # If flagging a positive saves nothing, the threshold is 1, which no probability exceeds.
        # Indexing with `()` converts a 0-d array to a scalar, and leaves other arrays unchanged.
        return np.where(false_negative_cost > 0, break_even, 1.0)[()]

    @property
    def table(self) -> Floats:
        """The costs as an array of shape (classes, actions) or (rows, classes, actions)."""
        if self._table is None:
            raise InputError("These costs hold formulas. Evaluate them first with for_rows(frame).")
        return self._table

    @cached_property
    def mean_table(self) -> Floats:
        # `take` and `weighted` overwrite this cached value on the matrices that they return.
        return self.table.mean(axis=0) if self.is_per_row else self.table

    @property
    def is_binary(self) -> bool:
        return self.n_classes == self.n_actions == 2

    @property
    def is_per_row(self) -> bool:
        return self.table.ndim == 3

    @property
    def right_actions(self) -> Ints:
        """The correct action for each class: the one to take if the class were known."""
        # With binary costs, action i is correct for class i by definition. `argmin` would return
        # action 0 for the positive class if fn equals tp.
        return np.arange(2) if self.is_binary else self.mean_table.argmin(axis=1)

    @cached_property
    def ratio(self) -> float:
        """The cost ratio (fn - tp) / (fp - tn), of the mean costs over rows and classes."""
        regrets = self.mean_table - self.mean_table.min(axis=1, keepdims=True)
        pass_action, *positive_actions = self.right_actions
        false_negative_cost = regrets[1:, pass_action].sum()
        false_positive_cost = regrets[0, positive_actions].sum()
        return float(safe_divide(false_negative_cost, false_positive_cost))

    def take(self, rows: RowSelector) -> Self:
        """Return the costs of some rows, with the `ratio` and `right_actions` of all rows."""
        if not self.is_per_row:
            return self
        subset = self._replace_table(self.table[rows])
        subset.mean_table = self.mean_table
        return subset

    def weighted(self, weights: Floats) -> Self:
        """Return these costs with `ratio` and `right_actions` based on a weighted mean of rows."""
        if not self.is_per_row:
            return self
        weighted_costs = self._replace_table(self.table)
        weighted_costs.mean_table = np.average(self.table, axis=0, weights=weights)
        return weighted_costs

    def validate_error_costs(self) -> None:
        # Only the mean over rows is validated: a single fraud may be smaller than the review fee.
        if self.is_binary and min(cost.mean() for cost in self._error_costs) < 0:
            raise InputError(
                "An error may not cost less than the correct decision: fp must be at least tn, and "
                "fn at least tp. Give losses as positive numbers and gains as negative ones."
            )

    def parsed(self, among: Iterable[str]) -> Callable[[ColumnGetter], CostMatrix]:
        """Parse the formulas once against the column names `among`, for repeated evaluation.

        The result is like `for_rows`, but takes a function from a column name to its values.
        """
        terms_by_cell = _map_cells(lambda text: parse_formula(text, among), self.formulas)

        def evaluate_costs(get_column: ColumnGetter) -> CostMatrix:
            cells = []
            for class_terms in terms_by_cell:
                cells.append([evaluate_terms(terms, get_column) for terms in class_terms])
            return self._replace_table(stack_cells(cells))

        return evaluate_costs

    def columns(self, among: Iterable[str]) -> list[str]:
        """Return those of the column names `among` that the formulas read."""
        available_names = list(among)
        used_names: list[str] = []
        for text in chain.from_iterable(self.formulas):
            for term in parse_formula(text, available_names):
                used_names += term.columns
        return list(dict.fromkeys(used_names))

    def scale_to_ratio(self, ratio: float) -> Self:
        # Only the costs of the positive classes are scaled. A false positive keeps its cost.
        return self.scale_misses(ratio / self.ratio, self.right_actions)

    def scale_misses(self, factor: float, right_actions: Ints) -> Self:
        """Return these costs with the extra cost of each error on a positive class × `factor`.

        The extra cost is relative to the class's action in `right_actions`. A policy passes those
        of its training rows, because the mean costs of a small batch may favour other actions.
        """
        table = self.table.copy()
        for label, correct_action in enumerate(right_actions[1:], start=1):
            class_costs = table[..., label, :]
            class_costs += (factor - 1) * (class_costs - class_costs[..., [correct_action]])
        return self._replace_table(table)

    def gain(self, p: ArrayLike) -> Floats:
        """Return each row's expected cost of passing minus flagging: positive if flagging pays."""
        p = validate_probabilities(p)
        false_positive_cost, false_negative_cost = self._error_costs
        if p.ndim == 2:
            return -np.diff(self.expected(p))[:, 0]

        self._validate_row_count(p)
        # `threshold` is the break-even probability only if the error cost is positive for a false
        # negative and not negative for a false positive. Costs per row may violate that in any row.
        if self.is_per_row or false_negative_cost <= 0 or false_positive_cost < 0:
            return p * false_negative_cost - (1 - p) * false_positive_cost
        # This equivalent form is exactly 0 at `threshold`, without rounding error.
        return (p - self.threshold) * (false_negative_cost + false_positive_cost)

    def by_action(self, y: ArrayLike) -> Floats:
        """Return the cost of each action given each row's true class, as (rows, actions)."""
        y = validate_codes(y, self.n_classes, "Labels")
        if self.is_per_row:
            self._validate_row_count(y)
            return self.table[np.arange(len(y)), y]
        return self.table[y]

    def constant_totals(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Floats:
        """Return, for each action, the total cost of taking it in every row."""
        action_costs = self.by_action(y)
        return validate_weights(sample_weight, len(action_costs)) @ action_costs

    def savings_origin(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Floats:
        """Return the cost of each row at which savings would be 100%.

        Savings are (baseline - cost) / (baseline - origin), in totals over the rows. The origin
        is 0, unless a constant action already has a total cost of 0 or less. Then it is the cost
        of the correct action, and savings are a fraction of what perfect decisions would add.
        """
        min_costs = self.by_action(y).min(axis=1)
        baseline_cost = self.constant_totals(y, sample_weight).min()
        return min_costs if baseline_cost <= 0 else np.zeros(len(min_costs))

    @cached_property
    def _error_costs(self) -> tuple[Floats, Floats]:
        """The extra cost of a false positive (fp - tn) and of a false negative (fn - tp)."""
        if not self.is_binary:
            raise InputError("This needs two classes and two actions. With more, use decide().")
        table = self.table
        false_positive_cost = table[..., 0, 1] - table[..., 0, 0]
        false_negative_cost = table[..., 1, 0] - table[..., 1, 1]
        return false_positive_cost, false_negative_cost

    def _align_to_index(self, frame: Any) -> Self:
        """Reorder costs that were given as Series to match the index of `frame`."""
        if self._index is None or not hasattr(frame, "iloc") or self._index.equals(frame.index):
            return self
        if not self._index.is_unique or not frame.index.isin(self._index).all():
            raise InputError(
                "The index of the costs does not match that of the rows. Put the costs in a column "
                "and name it, as in CostMatrix(fp=2, fn='amount')."
            )
        row_indices = self._index.get_indexer(frame.index)
        return self._replace_table(self.table[row_indices])

    def _replace_table(self, table: Floats) -> Self:
        """Return a matrix with the same names and the costs in `table`.

        It bypasses `__init__`, because the mean of a few rows need not pass validation. It drops
        `formulas` and `_index`, which need not describe `table`, and all cached properties.
        """
        matrix = object.__new__(type(self))
        matrix._table = table
        matrix.labels = self.labels
        matrix.actions = self.actions
        matrix.n_classes = self.n_classes
        matrix.n_actions = self.n_actions
        return matrix

    def _validate_row_count(self, values: np.ndarray) -> None:
        if self.is_per_row and values.ndim and len(values) != len(self.table):
            raise InputError(
                f"The costs are for {len(self.table)} rows, but {len(values)} were given. "
                "Pass the costs of these rows."
            )


def compute_savings(cost: Floats | Float, baseline: Floats | Float, origin: Float = 0) -> Floats:
    """Return the savings (`baseline` - `cost`) / |`baseline` - `origin`|.

    `origin` is the cost at which savings are 100%: see `CostMatrix.savings_origin`. The absolute
    value keeps the savings positive for a `cost` below `baseline`, even if that is below `origin`.
    """
    return safe_divide(baseline - cost, np.abs(baseline - origin))


def build_named_costs(
    labels: Sequence[str], actions: Sequence[str], formulas: Sequence[Sequence[str]]
) -> CostMatrix:
    """Build a matrix with named classes and actions from `formulas`, one list per label."""
    return CostMatrix(build_cost_mapping(labels, actions, formulas))


def build_cost_mapping(
    labels: Sequence[str], actions: Sequence[str], cells: Sequence[Sequence[Any]]
) -> dict[str, dict[str, Any]]:
    """Return `cells` as a dict of label to action to cost."""
    mapping = {}
    for label, class_cells in zip(labels, cells, strict=True):
        mapping[label] = dict(zip(actions, class_cells, strict=True))
    return mapping


def _map_cells[Cell, Result](
    function: Callable[[Cell], Result], cells: Sequence[Sequence[Cell]]
) -> list[list[Result]]:
    """Apply `function` to each cell of a nested list of shape (classes, actions)."""
    return [[function(cell) for cell in class_cells] for class_cells in cells]
