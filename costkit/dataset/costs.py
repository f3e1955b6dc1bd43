"""Matching of a cost matrix to a table: costs may name its labels and read its columns."""

import numpy as np
lazy import pandas as pd

from costkit.dataset.labels import EncodedLabels, encode_binary_labels, encode_listed_labels
from costkit.dataset.leakage import is_constant_in_one_class
from costkit.decision.arrays import Floats, Ints
from costkit.decision.costs import CostMatrix, build_named_costs
from costkit.errors import InputError
from costkit.options import Options

_MAX_COST = 1e30


def resolve_labels_and_costs(
    column: pd.Series, weights: Floats | None, options: Options
) -> tuple[EncodedLabels, CostMatrix]:
    """Encode the target `column`, and return it with named costs in the same class order.

    Class 0 is the negative label, or else the most frequent one.
    """
    costs = options.costs.matrix
    if not costs.labels:
        if costs.n_classes == 2:
            labels = encode_binary_labels(
                column, options.data.positive, options.data.negative, weights
            )
            return labels, _assign_names(costs, list(labels.names))
        costs = _assign_names(costs, _sort_labels(column, costs.n_classes))

    codes = encode_listed_labels(column, costs.labels).codes
    if options.data.positive:
        is_negative = encode_binary_labels(column, options.data.positive).codes == 0
        first_class = int(codes[is_negative][0])
    else:
        # The shift by 1 gives unlabelled rows (code -1) a bin of their own.
        class_totals = np.bincount(codes + 1, weights)[1:]
        first_class = int(class_totals.argmax())

    class_order = sorted(range(costs.n_classes), key=lambda index: index != first_class)
    label_names = [costs.labels[index] for index in class_order]
    formulas = [costs.formulas[index] for index in class_order]
    labels = encode_listed_labels(column, label_names, weights)
    return labels, build_named_costs(label_names, costs.actions, formulas)


def prepare_costs(
    costs: CostMatrix, frame: pd.DataFrame, y: Ints, target: str, *, reorder_actions: bool
) -> CostMatrix:
    """Return `costs` after validating that they are known at decision time and not degenerate.

    With `reorder_actions`, the two actions of a binary matrix are swapped if necessary, so that
    action 1 is the flag.
    """
    cost_columns = costs.columns(frame)
    if target in cost_columns:
        raise InputError(f"A cost may not read the target {target!r}: it is unknown when deciding.")

    mean_costs = costs.for_rows(frame).mean_table
    for name in cost_columns:
        if is_constant_in_one_class(frame[name], y):
            raise InputError(
                f"The cost column {name!r} gives the label away: it is constant within one class "
                "but not the others, so it will not be known at decision time. Use a column that "
                f"is known beforehand, such as the amount, and add `drop={name!r}`."
            )

    if reorder_actions and costs.is_binary and mean_costs[0, 1] < mean_costs[0, 0]:
        swapped_formulas = [row[::-1] for row in costs.formulas]
        costs = build_named_costs(costs.labels, costs.actions[::-1], swapped_formulas)

    _validate_amounts(costs.for_rows(frame))
    return costs


def _validate_amounts(row_costs: CostMatrix) -> None:
    """Raise if the evaluated costs are too large, or make one action always the cheapest."""
    row_costs.validate_error_costs()
    if np.abs(row_costs.table).max() > _MAX_COST:
        raise InputError("A cost is above 1e30. Give the costs in a larger unit.")
    if not row_costs.ratio > 0:
        raise InputError(
            "With these costs one action never costs more than the others, so there is nothing to "
            "decide. Let both a false positive and a false negative cost more than the correct "
            "decision."
        )


def _assign_names(costs: CostMatrix, label_names: list[str]) -> CostMatrix:
    """Name the classes. Actions get the same names if there is one per class, else numbers."""
    if costs.n_actions == len(label_names):
        action_names = label_names
    else:
        action_names = [str(action) for action in range(costs.n_actions)]
    return build_named_costs(label_names, action_names, costs.formulas)


def _sort_labels(column: pd.Series, class_count: int) -> list[str]:
    """Return the labels of a categorical `column` in the order of scikit-learn's `classes_`."""
    levels = column.array.categories
    if len(levels) != class_count:
        raise InputError(
            f"`costs` has rows for {class_count} labels, but column {column.name!r} holds "
            f"{len(levels)}. Give a dict of label to action to cost."
        )
    numeric_keys = pd.to_numeric(levels, errors="coerce")
    order = np.lexsort([levels.to_numpy(str), numeric_keys])
    return list(levels[order])
