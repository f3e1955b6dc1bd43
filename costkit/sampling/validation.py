"""Validation of a sampler's X, y and costs.

scikit-learn's estimator checks match the wording of several of these messages.
"""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from costkit.decision.arrays import Floats, Ints
from costkit.errors import InputError


def validate_features(X: Any) -> Any:
    """Return `X` as a DataFrame, CSR array or NumPy array, which is 2-D and not empty."""
    if sparse.issparse(X) and X.ndim == 2:
        X = sparse.csr_array(X)
    elif not isinstance(X, pd.DataFrame):
        X = _convert_to_array(X)

    if X.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but its shape is {X.shape}. "
            "Reshape your data: for a single column, use X.reshape(-1, 1)."
        )
    if 0 in X.shape:
        raise InputError(
            f"X is empty, with {X.shape[0]} rows and {X.shape[1]} feature(s) (shape={X.shape}) "
            "while a minimum of 1 is required. Pass at least one row and one column."
        )
    return X


def _convert_to_array(X: Any) -> np.ndarray:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError(
            "The rows of X differ in length. Give every row the same number of columns."
        ) from error

    if array.dtype.kind == "c":
        raise InputError(
            "Complex data not supported. Put the real and imaginary parts in separate columns."
        )

    # NumPy converts the numbers in a list of mixed types to strings.
    if isinstance(X, list) and array.dtype.kind == "U":
        return np.array(X, dtype=object)
    return array


def encode_labels(y: Any, row_count: int) -> tuple[Ints, np.ndarray]:
    """Validate `y`, and return each row's class code and the sorted labels that the codes index."""
    if y is None:
        raise InputError("A sampler requires y to be passed, but the target y is None.")

    class_codes, labels = pd.factorize(_flatten_labels(np.asarray(y)), sort=True)
    if len(class_codes) != row_count:
        raise InputError(
            f"X has {row_count} rows but y has {len(class_codes)}. Give one label per row."
        )
    if class_codes.min() < 0:
        missing_count = (class_codes < 0).sum()
        raise InputError(f"y is missing in {missing_count} rows. Drop or label those rows.")
    if labels.dtype.kind == "f" and (np.isinf(labels) | (labels != np.round(labels))).any():
        raise InputError("y is continuous, but samplers need classes. Convert it to labels first.")
    if len(labels) < 2:
        raise InputError(
            f"y has only one class, {labels.tolist()[0]!r}. Give rows of two or more classes."
        )
    return class_codes, labels


def _flatten_labels(y: np.ndarray) -> np.ndarray:
    """Return one label per row of a vector, a single column or a one-hot matrix."""
    if y.ndim == 1 or y.shape[1:] == (1,):
        return y.ravel()

    is_one_hot = y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
    if not is_one_hot:
        raise InputError(f"y has shape {y.shape}. Give one label per row, or one-hot columns.")
    return y.argmax(axis=1)


def validate_costs(values: Any, expected_count: int, parameter_name: str, *, unit: str) -> Floats:
    """Return `values` as `expected_count` finite, non-negative floats that are not all 0.

    `parameter_name` and `unit`, which is "row" or "class", appear in the error messages.
    """
    try:
        costs = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The costs in {parameter_name} are not numbers. Give one number per {unit}."
        ) from error

    if costs.shape != (expected_count,):
        raise InputError(
            f"{parameter_name} has shape {costs.shape}. "
            f"Give {expected_count} costs, one per {unit}."
        )
    if not (np.isfinite(costs).all() and costs.min() >= 0 and costs.max() > 0):
        raise InputError(
            f"The costs in {parameter_name} must be finite, non-negative and not all 0."
        )
    return costs
