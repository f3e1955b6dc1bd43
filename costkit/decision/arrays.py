"""Array type aliases, and the validation of labels, scores and weights in public functions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from costkit.errors import InputError

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Bools = NDArray[np.bool]
type Float = float | np.floating
type RowSelector = Ints | Bools | slice


def validate_codes(values: ArrayLike, code_count: int, name: str) -> Ints:
    """Return labels or decisions as integers in [0, `code_count`). `name` is used in errors."""
    array = np.asarray(values)
    if array.dtype == bool:
        return array.view(np.int8)

    is_numeric = array.dtype.kind in "iuf"
    if is_numeric and (not array.size or 0 <= array.min() <= array.max() < code_count):
        codes = array.astype(np.intp, copy=False)
        if array.dtype.kind != "f" or np.array_equal(codes, array):
            return codes
    raise InputError(
        f"{name} must be integers from 0 to {code_count - 1}. "
        "For named labels, pass a comparison such as y == 'fraud'."
    )


def validate_finite(values: ArrayLike, name: str) -> Floats:
    """Return `values` as an array of finite floats. `name` is used in errors."""
    try:
        array = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be numbers.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite. Fill or remove the missing and infinite values.")
    return array


def validate_probabilities(values: ArrayLike) -> Floats:
    """Return `values` as an array of floats in [0, 1]."""
    probabilities = validate_finite(values, "Probabilities")
    if probabilities.size and not 0 <= probabilities.min() <= probabilities.max() <= 1:
        raise InputError(
            "Probabilities lie between 0 and 1, but these run from "
            f"{probabilities.min():g} to {probabilities.max():g}. "
            "Calibrate the scores first, for example by evaluating them as a `score`."
        )
    return probabilities


def validate_weights(values: ArrayLike | None, row_count: int) -> Floats:
    """Return one non-negative weight per row. None gives every row a weight of 1."""
    if values is None:
        return np.ones(row_count)
    weights = validate_finite(values, "Weights")
    if weights.shape != (row_count,) or (weights < 0).any() or not weights.any():
        raise InputError(f"Give {row_count} weights, one per row: none negative and not all zero.")
    return weights


def validate_labels_and_scores(y: ArrayLike, scores: ArrayLike) -> tuple[Bools, Floats]:
    """Return the mask of positive rows, and one finite score per row."""
    is_positive = validate_codes(y, 2, "Labels") == 1
    scores = validate_finite(scores, "Scores")
    if scores.ndim != 1 or scores.shape != is_positive.shape or not scores.size:
        raise InputError(
            f"Give one score per label, and at least one: got shapes {scores.shape} and "
            f"{is_positive.shape}. From predict_proba, take the column [:, 1]."
        )
    return is_positive, scores


def safe_divide(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide elementwise, with 0 where `denominator` is 0. Scalar arguments give a scalar."""
    numerator, denominator = np.broadcast_arrays(numerator, denominator)
    quotient: Any = np.zeros(numerator.shape)
    np.divide(numerator, denominator, out=quotient, where=denominator != 0)
    return quotient[()]


def assign_quantile_bins(values: Floats, bin_count: int) -> Ints:
    """Return each value's bin among `bin_count` of about equal size. Equal values share a bin."""
    smaller_counts = np.sort(values).searchsorted(values)
    return smaller_counts * bin_count // len(values)
