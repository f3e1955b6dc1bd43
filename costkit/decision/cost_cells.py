"""Parsing of the forms in which `CostMatrix` accepts its cells: mappings, files and arrays."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from costkit.decision.arrays import Floats, validate_finite
from costkit.errors import InputError

_TOML_EXAMPLE = "\n  [truth.fraud]\n  approve = 100\n  block = 0"


class CostCells(NamedTuple):
    """Unvalidated cells, with shape (classes, actions) or (rows, classes, actions).

    `labels` and `actions` are empty if the input had no names. `series_index` is the pandas index
    of per-row costs that were given as Series.
    """

    values: np.ndarray
    labels: Sequence[str] = ()
    actions: Sequence[str] = ()
    series_index: Any = None


def parse_binary_cells(*, tn: Any, fp: Any, fn: Any, tp: Any) -> CostCells:
    """Arrange the four cells of a binary matrix. Each is a scalar, or has one value per row."""
    cells = [[tn, fp], [fn, tp]]
    has_row_values = any(np.ndim(cell) for cell in (tn, fp, fn, tp))
    values = stack_cells(cells) if has_row_values else np.array(cells, dtype=object)
    return CostCells(values, series_index=_get_common_index(tn, fp, fn, tp))


def parse_table_cells(table: Any) -> CostCells:
    """Read a nested mapping, a DataFrame indexed by label, or an array without names."""
    if hasattr(table, "columns") and table.index.inferred_type == "string":
        return _parse_mapping(table.to_dict("index"))
    if isinstance(table, Mapping):
        return _parse_mapping(table)
    if isinstance(table, np.ndarray):
        return CostCells(table)
    return CostCells(np.array(table, dtype=object))


def read_cost_file(path: str | Path) -> dict[str, Any]:
    """Return the mapping of label to action to cost in a TOML cost file."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the cost file {str(path)!r} as UTF-8 TOML: {error}."
        ) from error
    if set(document) != {"truth"} or not isinstance(document["truth"], dict):
        raise InputError(
            f"{str(path)!r} must hold one [truth.LABEL] table per true label and nothing else, "
            f"with a cost for each action, such as:{_TOML_EXAMPLE}"
        )
    return document["truth"]


def stack_cells(cells: list[list[Any]]) -> Floats:
    """Stack cells that are scalars or have one value per row into ([rows,] classes, actions)."""
    flat_cells = [validate_finite(cell, "Costs") for class_cells in cells for cell in class_cells]
    array_shapes = {cell.shape for cell in flat_cells if cell.ndim}
    if len(array_shapes) > 1:
        raise InputError("Per-row costs differ in length. Give each one value per row.")

    stacked = np.stack(np.broadcast_arrays(*flat_cells), axis=-1)
    return stacked.reshape(*stacked.shape[:-1], len(cells), len(cells[0]))


def format_cell(cell: Any) -> str:
    """Return a formula or a finite number as formula text."""
    if isinstance(cell, str):
        return str(cell).strip()
    validate_finite(cell, "Costs")
    return str(cell * 1)  # The product converts True to 1.


def is_numeric_formula(text: str) -> bool:
    """Return whether a formula is a plain number, and so needs no rows to be evaluated."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def _parse_mapping(costs: Mapping[Any, Any]) -> CostCells:
    """Read a mapping of label to action to cost. Actions are ordered by first appearance."""
    costs_by_class = [entry if isinstance(entry, Mapping) else {} for entry in costs.values()]
    actions = list(dict.fromkeys(action for entry in costs_by_class for action in entry))
    if min(len(costs_by_class), len(actions)) < 2:
        raise InputError(f"List costs for two labels and two actions or more:{_TOML_EXAMPLE}")

    cells = []
    for label, cost_by_action in zip(costs, costs_by_class, strict=True):
        missing_actions = [action for action in actions if action not in cost_by_action]
        if missing_actions:
            raise InputError(
                f"The costs of the label {label!r} lack the action {missing_actions[0]!r}. "
                "Every label needs a cost for every action."
            )
        cells.append([cost_by_action[action] for action in actions])

    label_names = [str(label) for label in costs]
    action_names = [str(action) for action in actions]
    return CostCells(np.array(cells, dtype=object), label_names, action_names)


def _get_common_index(*cells: Any) -> Any:
    """Return the index shared by those `cells` that are pandas Series, or None if none is."""
    indexes = [cell.index for cell in cells if hasattr(cell, "iloc")]
    if not indexes:
        return None
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError("The Series of costs differ in their index. Take them from one frame.")
    return indexes[0]
