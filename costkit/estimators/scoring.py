"""Savings as a scikit-learn scorer, and the matching of a cost matrix to a model's `classes_`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from costkit.decision.arrays import Floats, Ints, validate_weights
from costkit.decision.costs import CostMatrix
from costkit.errors import InputError, build_unknown_name_error
from costkit.text import normalize_value


def cost_scorer(costs: CostMatrix, *, pos_label: Any = None) -> Callable[..., float]:
    """Build a `scoring` for `GridSearchCV` and `cross_validate`: the savings of `predict`.

    Savings are the fraction of the cheapest constant action's cost that a model saves: 1 at best,
    and below 0 for a model that costs more.

    Parameters
    ----------
    costs : CostMatrix
        Costs per row must be columns of `X` or formulas, so that they follow any split.
    pos_label : label, optional
        The positive one of two classes. By default the model's own, or else the minority class.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import GridSearchCV
    >>> from costkit import CostMatrix, cost_scorer, make_fraud
    >>> payments = make_fraud()
    >>> X, y = payments[["amount", "hour"]], payments["outcome"]
    >>> scoring = cost_scorer(CostMatrix(fp=5, fn="amount"))
    >>> grid = {"class_weight": [None, "balanced"]}
    >>> search = GridSearchCV(LogisticRegression(max_iter=500), grid, scoring=scoring).fit(X, y)
    >>> search.best_params_
    {'class_weight': 'balanced'}
    """
    return partial(score_savings, costs=validate_splittable_costs(costs), pos_label=pos_label)


def score_savings(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    costs: CostMatrix,
    pos_label: Any,
) -> float:
    """Return the savings of a fitted classifier's decisions for `X` under `costs`."""
    classes = np.asarray(model.classes_)
    codes = _encode_labels(y, classes)
    if pos_label is None:
        pos_label = getattr(model, "pos_label_", None)

    class_totals = np.bincount(codes, validate_weights(sample_weight, len(codes)), len(classes))
    default_order = get_default_class_order(classes, class_totals, pos_label)
    class_indices = match_cost_classes(costs, classes, default_order)
    actions = _predict_actions(model, X, costs, class_indices)

    # `argsort` inverts the permutation, which maps `classes_` to the classes of `costs`.
    cost_codes = np.argsort(class_indices)[codes]
    return costs.for_rows(X).savings(cost_codes, actions, sample_weight)


def convert_to_cost_matrix(costs: Any) -> CostMatrix:
    return costs if isinstance(costs, CostMatrix) else CostMatrix(costs)


def validate_splittable_costs(costs: Any) -> CostMatrix:
    """Return `costs` as a matrix. Raise if it holds per-row arrays, which a split misaligns."""
    costs = convert_to_cost_matrix(costs)
    if not costs.formulas:
        raise InputError(
            "An array of costs cannot follow its rows through a split or a shuffle. Put the costs "
            "in a column of X and name it, as in CostMatrix(fp=2, fn='amount')."
        )
    return costs


def get_default_class_order(
    classes: np.ndarray, class_totals: Floats | Ints, pos_label: Any
) -> Ints:
    """Return the indices of `classes` in the order of a cost matrix without label names.

    With two classes, the negative class comes first. With more, the order is that of `classes`.
    The permutation is therefore its own inverse.
    """
    order = np.arange(len(class_totals))
    if len(class_totals) > 2:
        return order

    if pos_label is None:
        is_positive_first = class_totals[0] < class_totals[1]
    elif pos_label in classes.tolist():
        is_positive_first = pos_label == classes[0]
    else:
        raise build_unknown_name_error("label", str(pos_label), map(str, classes))
    return order[::-1] if is_positive_first else order


def match_cost_classes(costs: CostMatrix, classes: np.ndarray, default_order: Ints) -> Ints:
    """Return the index in `classes` of each class of `costs`: by name, or else `default_order`."""
    index_by_key = {normalize_value(str(label)): index for index, label in enumerate(classes)}
    class_indices = []
    for label in costs.labels:
        key = normalize_value(label)
        if key not in index_by_key:
            raise build_unknown_name_error("label", label, map(str, classes))
        class_indices.append(index_by_key[key])

    if costs.n_classes != len(classes):
        raise InputError(f"The costs are for {costs.n_classes} classes, and y has {len(classes)}.")
    return np.array(class_indices) if class_indices else default_order


def has_label_actions(costs: CostMatrix) -> bool:
    """Return whether each action of `costs` is the prediction of one label."""
    return costs.n_actions == costs.n_classes and set(costs.actions) == set(costs.labels)


def match_cost_actions(costs: CostMatrix, class_indices: Ints) -> Ints:
    """Return the index in `classes_` of the label that each action predicts.

    `class_indices` is the result of `match_cost_classes`.
    """
    if not costs.labels:
        return class_indices
    label_indices = [costs.labels.index(action) for action in costs.actions]
    return class_indices[label_indices]


def _predict_actions(model: Any, X: Any, costs: CostMatrix, class_indices: Ints) -> Ints:
    """Return the index of the action of `costs` that `model` takes for each row."""
    if has_label_actions(costs):
        action_by_class = np.argsort(match_cost_actions(costs, class_indices))
        predicted_codes = _encode_labels(model.predict(X), np.asarray(model.classes_))
        return action_by_class[predicted_codes]
    if hasattr(model, "decide"):
        return model.decide(X, costs)
    return costs.for_rows(X).decide(model.predict_proba(X)[:, class_indices])


def _encode_labels(labels: ArrayLike, classes: np.ndarray) -> Ints:
    """Return the index in `classes` of each label."""
    label_column = np.ravel(np.asarray(labels, dtype=object))[:, None]
    is_match = label_column == classes.astype(object)
    is_known = is_match.any(axis=1)
    if not is_known.all():
        unknown_label = np.ravel(labels).tolist()[is_known.argmin()]
        raise InputError(
            f"The label {unknown_label!r} is not among the model's, {classes.tolist()}."
        )
    return is_match.argmax(axis=1)
