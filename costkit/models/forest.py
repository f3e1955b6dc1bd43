"""Extremely randomised trees (Geurts et al. 2006), grown by scikit-learn and stored as arrays.

They resolve clusters that are too fine for the histogram bins of gradient boosting.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
lazy from sklearn import config_context
lazy from sklearn.tree import ExtraTreeClassifier

from costkit.decision.arrays import Float, Floats, Ints, safe_divide
from costkit.decision.log_odds import logit
from costkit.models.row_blocks import iter_row_blocks
from costkit.models.training_set import TrainingSet
from costkit.models.tree_nodes import TreeNodes

_MAX_TREES = 100
_MAX_TOTAL_LEAVES = 120_000
# A tree's leaf count grows with the minority rows. To bound it, `min_samples_leaf` is the
# minority count divided by this.
_MINORITY_ROWS_PER_LEAF_ROW = 1500

# Smoothing keeps the log-odds of a unanimous vote finite. The pseudo-vote for the positive class
# is a fraction of the prevalence.
_POSITIVE_SMOOTHING_FACTOR = 0.03
NEGATIVE_SMOOTHING = 0.01

# The (tree, row) pairs that are traversed at once fit in the CPU cache.
_PATHS_PER_BLOCK = 2**15


class _TraversalStep(NamedTuple):
    """One level of a traversal. The arrays have one entry per path that descends at this level."""

    # The index of the (tree, row) pair in a flattened matrix of shape (trees, rows).
    paths: Ints
    # The index in the flattened `X` of the value that the split tests.
    value_indices: Ints
    children: Ints


class Forest(Struct, frozen=True, eq=False, dict=True, tag="forest"):
    """The smoothed mean of the trees' votes, as log-odds.

    The arrays have the layout of `TreeNodes`. A leaf's value is its fraction of positives.
    """

    roots: Ints
    features: Ints = field(name="column")
    node_values: Floats = field(name="value")
    right_children: Ints = field(name="right")
    missing_goes_left: Ints = field(name="missing_left")
    positive_smoothing: float = field(name="floor")
    # The fraction of positives at each node.
    node_means: Floats = field(name="means")

    def __call__(self, X: Floats) -> Floats:
        votes = [self._compute_votes(block) for block in self._iter_blocks(X)]
        return self._convert_to_log_odds(np.concatenate(votes))

    @property
    def supports_contributions(self) -> bool:
        return True

    def compute_contributions(self, X: Floats) -> Floats:
        """Return each feature's contribution to each row's log-odds.

        The contributions to a row's vote are rescaled so that they sum to its change in log-odds.
        """
        path_changes = [self._sum_path_changes(block) for block in self._iter_blocks(X)]
        vote_contributions = np.concatenate(path_changes) / len(self.roots)
        vote_changes = vote_contributions.sum(axis=1)

        base_vote = self.node_means[self.roots].mean()
        base_log_odds = self._convert_to_log_odds(base_vote)
        log_odds_changes = self._convert_to_log_odds(base_vote + vote_changes) - base_log_odds
        return vote_contributions * safe_divide(log_odds_changes, vote_changes)[:, None]

    @cached_property
    def nodes(self) -> TreeNodes:
        """The trees as linked nodes."""
        splits = np.flatnonzero(self.right_children)
        mean_changes = np.zeros(len(self.node_means))
        for children in (splits + 1, self.right_children[splits]):
            mean_changes[children] = self.node_means[children] - self.node_means[splits]

        return TreeNodes(
            roots=self.roots,
            right_children=self.right_children,
            features=self.features,
            values=self.node_values,
            left_categories=np.zeros_like(self.features),
            missing_goes_left=self.missing_goes_left.astype(bool),
            mean_changes=mean_changes,
        )

    def _convert_to_log_odds(self, votes: Floats | Float) -> Floats:
        total_weight = 1 + self.positive_smoothing + NEGATIVE_SMOOTHING
        return logit((votes + self.positive_smoothing) / total_weight)

    def _iter_blocks(self, X: Floats) -> Iterator[Floats]:
        return iter_row_blocks(X, block_size=_PATHS_PER_BLOCK // len(self.roots))

    def _compute_votes(self, X: Floats) -> Floats:
        """Return the mean value of the leaves that each row reaches."""
        if len(X) == 1:
            return self.node_values[self._traverse_row(X[0].tolist())].mean(keepdims=True)
        leaves = np.repeat(self.roots, len(X))
        for step in self._traverse_block(X):
            leaves[step.paths] = step.children
        return self.node_values[leaves].reshape(len(self.roots), len(X)).mean(axis=0)

    def _sum_path_changes(self, X: Floats) -> Floats:
        """Return the changes in mean output along all paths, summed by row and split feature."""
        mean_changes = self.nodes.mean_changes
        totals = np.zeros(X.size)
        for step in self._traverse_block(X):
            totals += np.bincount(step.value_indices, mean_changes[step.children], X.size)
        return totals.reshape(X.shape)

    def _traverse_row(self, row: list[float]) -> list[int]:
        """Return the leaves of one row, in pure Python, which is faster than NumPy at this size."""
        # Indexing a memoryview gives Python scalars.
        features = self.features.data
        thresholds = self.node_values.data
        right_children = self.right_children.data
        missing_goes_left = self.missing_goes_left.data

        leaves = []
        for node in self.roots.tolist():
            while right_child := right_children[node]:
                value = row[features[node]]
                # `value != value` tests for NaN without a function call.
                if value <= thresholds[node] or (value != value and missing_goes_left[node]):
                    node += 1
                else:
                    node = right_child
            leaves.append(node)
        return leaves

    def _traverse_block(self, X: Floats) -> Iterator[_TraversalStep]:
        """Advance all (tree, row) paths by one level at a time, until each is at a leaf."""
        row_count, feature_count = X.shape
        flat_X = X.ravel()
        row_offsets = np.tile(np.arange(row_count) * feature_count, len(self.roots))
        nodes = np.repeat(self.roots, row_count)
        paths = np.arange(len(nodes))
        while True:
            right_children = self.right_children[nodes]
            unfinished_indices = np.flatnonzero(right_children)
            if not len(unfinished_indices):
                return
            paths = paths[unfinished_indices]
            splits = nodes[unfinished_indices]

            value_indices = row_offsets[paths] + self.features[splits]
            values = flat_X[value_indices]
            goes_left = values <= self.node_values[splits]
            missing_indices = np.flatnonzero(np.isnan(values))
            goes_left[missing_indices] = self.missing_goes_left[splits[missing_indices]]

            nodes = np.where(goes_left, splits + 1, right_children[unfinished_indices])
            yield _TraversalStep(paths, value_indices, nodes)


def fit_small_forest(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> Forest:
    """Fit just enough trees to show whether a full forest would improve the blend."""
    tree_count = 2 if is_bag_member else int(np.clip(100_000 / len(training_set.y), 8, 12))
    return _grow_forest(training_set, tree_count, seed)


def fit_forest(training_set: TrainingSet, *, seed: int, is_bag_member: bool = False) -> Forest:
    """Fit a full-size forest."""
    tree_count = _MAX_TREES // 10 if is_bag_member else _MAX_TREES
    return _grow_forest(training_set, tree_count, seed)


def _grow_forest(training_set: TrainingSet, max_trees: int, seed: int) -> Forest:
    """Grow trees until there are `max_trees`, or their leaves exhaust the size budget."""
    size_fraction = training_set.size_fraction
    max_leaves = _MAX_TOTAL_LEAVES * size_fraction
    leaf_size = round(training_set.minority_count / (_MINORITY_ROWS_PER_LEAF_ROW * size_fraction))
    # A leaf of one row would store that row in the policy.
    min_samples_leaf = max(2, leaf_size)
    feature_count = len(training_set.level_counts)
    max_features = int(np.clip(0.4 * feature_count, 1, 2 * np.sqrt(feature_count)))
    X = training_set.mask_monotone_features()

    trees: list[Any] = []
    leaf_count = 0
    while len(trees) < max_trees and leaf_count < max_leaves:
        classifier = ExtraTreeClassifier(
            criterion="entropy",
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            random_state=seed + 1000 * len(trees),
        )
        with config_context(skip_parameter_validation=True):
            classifier.fit(X, training_set.y, training_set.weights)
        trees.append(classifier.tree_)
        leaf_count += classifier.tree_.n_leaves

    prevalence = float(np.average(training_set.y, weights=training_set.weights))
    return convert_sklearn_trees(trees, _POSITIVE_SMOOTHING_FACTOR * prevalence)


def convert_sklearn_trees(trees: list[Any], positive_smoothing: float) -> Forest:
    """Convert the `tree_` attributes of scikit-learn classifiers, whose nodes are in preorder."""
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    features = np.concatenate([tree.feature for tree in trees])
    thresholds = np.concatenate([tree.threshold for tree in trees])
    missing_goes_left = np.concatenate([tree.missing_go_to_left for tree in trees])
    positive_fractions = np.concatenate([1 - tree.value[:, 0, 0] for tree in trees])

    local_right_children = np.concatenate([tree.children_right for tree in trees])
    is_split = local_right_children > 0
    right_children = np.where(is_split, local_right_children + np.repeat(roots, node_counts), 0)

    # A split on missingness alone has an infinite threshold, which JSON cannot store.
    finite_thresholds = np.nan_to_num(thresholds, posinf=1e30)
    return Forest(
        roots=roots,
        features=features.clip(min=0),
        node_values=np.where(is_split, finite_thresholds, positive_fractions).round(5),
        right_children=right_children,
        missing_goes_left=missing_goes_left.astype(int),
        positive_smoothing=positive_smoothing,
        node_means=positive_fractions.round(4),
    )
