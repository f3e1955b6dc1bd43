"""`resample`: read a table, resample it, and write it with its original units and formatting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from costkit.api.default_progress import open_progress
from costkit.dataset.audit import audit_columns
from costkit.dataset.labels import encode_listed_labels
from costkit.decision.arrays import Bools, Ints
from costkit.decision.formulas import evaluate_formula
from costkit.errors import InputError, build_unknown_name_error
from costkit.io.cells.numbers import format_number_cells, has_numeric_type
from costkit.io.cells.strings import cast_to_text
from costkit.io.loading import LoadedTable, load_table
from costkit.io.options import ReadOptions, parse_line_numbers
from costkit.io.sources import Source
from costkit.io.staging import check_output_is_not_input
from costkit.io.writing import TableWriter
from costkit.progress import Progress
from costkit.sampling import SAMPLERS, Sampler
from costkit.text import convert_to_strings

# A column that needs more decimal places than this is written at full float64 precision.
_MAX_DETECTED_DECIMALS = 9
_FULL_PRECISION_DECIMALS = 17
_MAX_EXACT_INTEGER = 2**53  # In float64.


def resample(
    data: Source,
    target: str,
    sampler: str | Sampler,
    out: str | Path | None = None,
    *,
    sampling_strategy: float | str | None = None,
    cost: str | None = None,
    ignore: str | Sequence[str] = (),
    seed: int = 0,
    verbatim: bool = False,
    as_json: bool = False,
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
    """Write a resampled table, with the units and labels of the input.

    Distance is measured on standardised numeric columns and on categorical columns. A synthetic
    row copies its parent's identifiers, dates and text.

    Parameters
    ----------
    data : DataFrame, str or Path
        The table, or its file.
    target : str
        The column of labels.
    sampler : str or Sampler
        A sampler, or its name in `costkit.sampling.SAMPLERS`.
    out, verbatim, as_json, progress : optional
        As for `predict`.
    sampling_strategy : float or str, optional
        The ratio of minority to majority rows after resampling, or a name such as "minority".
    cost : str, optional
        Each row's cost, as a column or formula, for the cost-proportionate samplers.
    ignore : str or list of str, optional
        Columns to exclude from the distance.
    seed : int, default 0
        The random seed of a sampler that is given by name.
    encoding, sheet, separator, header_line, no_header, rename_repeats : optional
        The location and layout of the table in a file, as for `read_table`.
    skip_lines, totals, decimal, date_order, missing, categorical : optional
        How its rows and cells are parsed, as for `read_table`.

    Returns
    -------
    dict
        The row count of each label "before" and "after", and the count of "synthetic" rows.

    Examples
    --------
    >>> from costkit import make_fraud, resample
    >>> counts = resample(make_fraud(), "outcome", "smote", "balanced.csv")
    >>> counts["after"]["fraud"] == counts["before"]["ok"]
    True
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
    if output_path is not None:
        check_output_is_not_input(output_path, data)
    writer = TableWriter(output_path, verbatim, as_json)

    sampler = _configure_sampler(sampler, sampling_strategy, cost, seed)
    ignored_names = convert_to_strings(ignore)
    if ignored_names and not sampler.reads_values:
        raise InputError("This sampler measures no distance, so `ignore` has no effect. Omit it.")

    table = load_table(data, target=target, options=read_options, keep_raw=True)
    target_column = table.frame[table.resolve_column(target)]
    labels = encode_listed_labels(target_column, list(target_column.array.categories))
    labeled_indices = np.flatnonzero(labels.codes >= 0)
    labeled_frame = table.frame.iloc[labeled_indices]
    y = pd.Series(np.take(labels.names, labels.codes[labeled_indices]))

    excluded_columns = [target_column.name, *map(table.resolve_column, ignored_names)]
    X = _select_distance_features(table, labeled_frame.drop(columns=excluded_columns), y)

    costs = None
    if cost is not None:
        # Multiplying broadcasts a constant formula to one cost per row.
        costs = evaluate_formula(str(cost), labeled_frame) * np.ones(len(y))

    X_resampled, y_resampled, sampler_notes = sampler.fit_resample_quietly(
        X, y, cost=costs, scale=True
    )
    synthetic_mask = sampler.synthetic_

    notes = [*table.notes, *labels.notes, *sampler_notes]
    if len(y_resampled) == len(y) and not synthetic_mask.any():
        notes.append("The sampler changed nothing.")
    with open_progress(progress) as progress:
        for note in notes:
            progress.note(note)

    source_indices = labeled_indices[sampler.sample_indices_]
    writer.write([_build_output_table(table, source_indices, X_resampled, synthetic_mask)])
    return {
        "before": _count_labels(y),
        "after": _count_labels(y_resampled),
        "synthetic": int(synthetic_mask.sum()),
    }


def _configure_sampler(
    sampler: str | Sampler, sampling_strategy: float | str | None, cost: str | None, seed: int
) -> Sampler:
    """Return the sampler with `sampling_strategy` set. Reject options that do not apply to it."""
    if isinstance(sampler, str):
        if sampler not in SAMPLERS:
            raise build_unknown_name_error("sampler", sampler, SAMPLERS)
        sampler = SAMPLERS[sampler](seed)
    elif seed:
        raise InputError("`seed` is for a sampler that is given by name. Set its random_state.")

    is_cost_proportionate = "sampling_strategy" not in sampler.get_params()
    if cost is not None and not is_cost_proportionate:
        raise InputError("This sampler takes no `cost`. Use cost-rejection, or omit `cost`.")

    if sampling_strategy is None:
        return sampler
    if is_cost_proportionate:
        raise InputError("A cost-proportionate sampler has no `sampling_strategy`. Omit it.")
    return sampler.set_params(sampling_strategy=sampling_strategy)


def _select_distance_features(
    table: LoadedTable, frame: pd.DataFrame, y: pd.Series
) -> pd.DataFrame:
    """Return the numeric and categorical columns of `frame` that the feature audit accepts."""
    column_kinds = {}
    for name in frame:
        kind = table.types[name].kind
        if kind in ("number", "category"):
            column_kinds[name] = kind

    feature_names = []
    if column_kinds:
        class_codes, _ = pd.factorize(y)
        rejected_columns = audit_columns(frame[list(column_kinds)], column_kinds, class_codes)
        feature_names = [name for name in column_kinds if name not in rejected_columns]
    if not feature_names:
        raise InputError("No numeric or categorical column remains to measure distance on.")

    X = frame[feature_names].replace([np.inf, -np.inf], np.nan).reset_index(drop=True)

    # The sampler rounds the synthetic values of a column that has an integer dtype.
    numeric_names = [name for name in feature_names if column_kinds[name] == "number"]
    integer_names = [name for name in numeric_names if _count_decimals(X[name]) == 0]
    return X.astype(dict.fromkeys(integer_names, "Int64"))


def _count_labels(y: pd.Series) -> dict[Any, int]:
    return y.value_counts().sort_index().to_dict()


def _count_decimals(column: pd.Series) -> int:
    """Return the fewest decimal places that represent all finite values of `column`."""
    values = column.to_numpy(float)
    values = values[np.isfinite(values)]

    if (np.abs(values) < _MAX_EXACT_INTEGER).all():
        for decimal_count in range(_MAX_DETECTED_DECIMALS + 1):
            if np.allclose(values.round(decimal_count), values, rtol=1e-14, atol=0):
                return decimal_count
    return _FULL_PRECISION_DECIMALS


def _build_output_table(
    table: LoadedTable, source_indices: Ints, X_resampled: pd.DataFrame, synthetic_mask: Bools
) -> pa.Table:
    """Return the raw input rows at `source_indices`, with the synthetic values written over them.

    A cell keeps its raw form unless the sampler gave it a value other than its parent's.
    """
    assert table.raw_cells is not None
    output_table = table.raw_cells.take(source_indices)
    if not synthetic_mask.any():
        return output_table

    for name in X_resampled:
        column_index = table.column_indices[name]
        source_cells = _convert_to_mergeable_type(output_table[column_index].combine_chunks())
        parent_values = table.frame[name].iloc[source_indices]
        resampled_values = X_resampled[name]

        if table.types[name].kind == "number":
            decimal_count = _count_decimals(table.frame[name])
            numbers = resampled_values.to_numpy(float, na_value=np.nan).round(decimal_count)
            is_unchanged = np.isnan(numbers) | (numbers == parent_values.to_numpy())
            if _is_string_array(source_cells):
                new_cells = format_number_cells(numbers, table.types[name])
            else:
                new_cells = pa.array(numbers)
        else:
            category_codes = resampled_values.array.codes
            is_unchanged = category_codes == parent_values.array.codes
            new_cells = _get_raw_categories(table, name, category_codes)

        merged_cells = _replace_cells(source_cells, new_cells, synthetic_mask & ~is_unchanged)
        raw_name = output_table.column_names[column_index]
        output_table = output_table.set_column(column_index, raw_name, merged_cells)
    return output_table


def _convert_to_mergeable_type(cells: pa.Array) -> pa.Array:
    """Return boolean and numeric `cells` unchanged, and any others as text."""
    is_boolean_or_numeric = pa.types.is_boolean(cells.type) or has_numeric_type(cells)
    if is_boolean_or_numeric and not pa.types.is_temporal(cells.type):
        return cells
    return cast_to_text(cells)


def _is_string_array(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _get_raw_categories(table: LoadedTable, column_name: str, category_codes: Ints) -> pa.Array:
    """Return, for each code, the raw cell of the first input row that has that category."""
    assert table.raw_cells is not None
    input_codes, first_indices = np.unique(table.frame[column_name].array.codes, return_index=True)
    row_indices = first_indices[input_codes.searchsorted(category_codes)]
    return table.raw_cells[table.column_indices[column_name]].take(row_indices).combine_chunks()


def _replace_cells(cells: pa.Array, replacements: pa.Array, row_mask: Bools) -> pa.Array:
    """Return `cells` with `replacements`, cast to the same type, in the rows of `row_mask`."""
    if pa.types.is_string(cells.type):
        replacements = cast_to_text(replacements)
    return pc.if_else(row_mask, replacements.cast(cells.type, safe=False), cells)
