"""AdaBoost of decision stumps (SAMME, Zhu et al. 2009) that sorts each column only once."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
lazy from scipy.sparse import issparse

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.sampling.parameters import DataclassEstimator

# Keeps sums of weights, which are used as divisors, above 0.
_MIN_WEIGHT = 1e-300


class _Stump(NamedTuple):
    """Predicts `left_class` where the column is at most `threshold`, and else `right_class`."""

    column_index: int
    threshold: float
    left_class: int
    right_class: int


class BoostedStumps(ClassifierMixin, DataclassEstimator):
    """A faster equivalent of scikit-learn's default AdaBoostClassifier, with Gini splits.

    Attributes
    ----------
    column_indices_, thresholds_, estimator_weights_ : ndarray of shape (n_stumps,)
        The split and the weight of each stump.
    votes_ : ndarray of shape (2, n_stumps, n_classes)
        The one-hot prediction of each left and right leaf, times its stump's normalised weight.
    """

    n_estimators: int = 50

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float32)
        self.classes_, class_codes = np.unique(y, return_inverse=True)
        stumps, stump_weights = self._boost(np.ascontiguousarray(X.T), class_codes)

        self.column_indices_ = np.array([stump.column_index for stump in stumps])
        self.thresholds_ = np.array([stump.threshold for stump in stumps])
        self.estimator_weights_ = stump_weights
        total_weight = stump_weights.sum()

        left_classes = [stump.left_class for stump in stumps]
        right_classes = [stump.right_class for stump in stumps]
        one_hot = np.eye(len(self.classes_))
        leaf_votes = np.array([one_hot[left_classes], one_hot[right_classes]])
        self.votes_ = leaf_votes * stump_weights[:, None] / total_weight

        column_weights = np.bincount(self.column_indices_, stump_weights, minlength=X.shape[1])
        self.feature_importances_ = column_weights / total_weight
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, accept_sparse="csr", reset=False)
        split_values = X[:, self.column_indices_]
        if issparse(split_values):
            split_values = split_values.toarray()

        left_votes, right_votes = self.votes_
        goes_left = split_values <= self.thresholds_
        votes = goes_left @ (left_votes - right_votes) + right_votes.sum(axis=0)

        # SAMME's softmax, with the same scaling as scikit-learn's.
        class_count = len(self.classes_)
        exponentials = np.exp(votes * class_count / max(class_count - 1, 1) ** 2)
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _boost(self, columns: Floats, y: Ints) -> tuple[list[_Stump], Floats]:
        """Return the stumps and their weights. `columns` has the shape (n_features, n_samples)."""
        class_count = len(self.classes_)
        chance_error = 1 - 1 / class_count
        splitter = _PresortedSplitter(columns, y, class_count)
        sample_weights = np.full(len(y), 1 / len(y))

        stumps: list[_Stump] = []
        stump_weights = []
        for _ in range(self.n_estimators):
            stump = splitter.find_best_stump(sample_weights)
            goes_left = columns[stump.column_index] <= stump.threshold
            is_misclassified = np.where(goes_left, stump.left_class, stump.right_class) != y
            error = sample_weights @ is_misclassified

            # The first stump is always kept, so that the model can predict.
            if error >= chance_error and stumps:
                break

            stump_weight = np.log((1 - error) / error * (class_count - 1)) if error else 1.0
            stumps.append(stump)
            stump_weights.append(max(stump_weight, _MIN_WEIGHT))
            if not error:
                break

            sample_weights[is_misclassified] *= np.exp(stump_weight)
            sample_weights /= sample_weights.sum()
        return stumps, np.array(stump_weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _PresortedSplitter:
    """Finds the best stump for any sample weights, from columns that it sorts once.

    A split at position i sends the first i + 1 rows of a sorted column to the left. The last
    position sends all rows left, and is the only valid one if the column is constant.
    """

    def __init__(self, columns: Floats, y: Ints, class_count: int) -> None:
        self._class_masks = y == np.arange(class_count)[:, None]
        self._sort_order = columns.argsort(axis=1)
        self._sorted_columns = np.take_along_axis(columns, self._sort_order, axis=1)

        # No threshold separates two equal values.
        equals_next = self._sorted_columns[:, 1:] == self._sorted_columns[:, :-1]
        self._is_invalid_split: Bools = np.pad(equals_next, [(0, 0), (0, 1)])

    def find_best_stump(self, sample_weights: Floats) -> _Stump:
        """Return the stump with the lowest weighted Gini impurity."""
        # The weight of each class on each side, with shape (n_classes, n_features, n_positions).
        weights_by_class = sample_weights * self._class_masks
        left_weights = weights_by_class[:, self._sort_order].cumsum(axis=2)
        right_weights = left_weights[:, :, -1:] - left_weights

        purities = _compute_purity(left_weights) + _compute_purity(right_weights)
        best_split = np.where(self._is_invalid_split, -1, purities).argmax()
        position_count = purities.shape[1]
        column_index, position = divmod(int(best_split), position_count)

        left_class = int(left_weights[:, column_index, position].argmax())
        if position < position_count - 1:
            right_class = int(right_weights[:, column_index, position].argmax())
        else:
            right_class = left_class

        threshold = self._sorted_columns[column_index, position : position + 2].mean(dtype=float)
        return _Stump(column_index, threshold, left_class, right_class)


def _compute_purity(class_weights: Floats) -> Floats:
    """Compute total weight * (1 - Gini impurity), where the first axis holds the classes."""
    sums_of_squares = np.einsum("kij,kij->ij", class_weights, class_weights)
    return sums_of_squares / (class_weights.sum(axis=0) + _MIN_WEIGHT)
