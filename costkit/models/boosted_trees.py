"""Gradient-boosted trees as plain arrays, scored with bit masks instead of traversal.

The algorithm follows QuickScorer (Lucchese et al. 2015). Every leaf is one bit, and a split
excludes the leaves on the side that a row does not take. For each feature and each interval between
its thresholds, a table holds the mask of the leaves that are not excluded. The AND of a row's
masks over all features leaves one bit per tree: the leaf that the row reaches.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
lazy from scipy.sparse import csr_array

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.models.tree_nodes import CATEGORY_CODE_COUNT, TreeNodes

# A tree's mask consists of as many uint16 words as the largest tree needs.
_BITS_PER_WORD = 16
_FULL_WORD = 0xFFFF
# A word selects one slot: that of its lowest set bit, or an extra one if no bit is set.
_SLOTS_PER_WORD = _BITS_PER_WORD + 1
# The masks of one block of rows fit in the CPU cache.
_WORDS_PER_BLOCK = 2**18


class _MaskTable(NamedTuple):
    """The leaves that one feature allows: `masks[edges.searchsorted(x)]` for the value x."""

    feature: int
    edges: Floats
    masks: Ints


class _StackedTables:
    """All mask tables in one array, so that a single row needs no NumPy call per feature."""

    def __init__(self, tables: list[_MaskTable]) -> None:
        self._masks = np.concatenate([table.masks for table in tables])
        offsets = accumulate((len(table.masks) for table in tables), initial=0)
        self._lookups = [
            (table.feature, table.edges.tolist(), offset)
            for table, offset in zip(tables, offsets, strict=False)
        ]

    def compute_leaf_masks(self, row: list[float]) -> Ints:
        indices = []
        for feature, edges, offset in self._lookups:
            value = row[feature]
            indices.append(offset + (len(edges) if isnan(value) else bisect_left(edges, value)))
        return np.bitwise_and.reduce(self._masks.take(indices, axis=0), keepdims=True)


class BoostedTrees(Struct, frozen=True, eq=False, dict=True, tag="trees"):
    """A sum of trees. `values` has each tree's leaf values from left to right, padded with 0.

    The other arrays have one entry per split, and are sorted by tree.
    """

    values: Floats
    tree_indices: Ints = field(name="tree")
    features: Ints = field(name="column")
    # A numeric split sends values up to its threshold left.
    thresholds: Floats = field(name="threshold")
    # The codes that a categorical split sends left, as a bit mask. It is 0 for a numeric split.
    left_categories: Ints = field(name="categories")
    missing_goes_left: Bools = field(name="missing_left")
    # (start, middle, end): the leaves start:middle are on the left, and middle:end on the right.
    leaf_bounds: Ints = field(name="leaves")
    # (left, right): each child's mean output minus the split's. It is empty if unknown.
    mean_changes: Floats = field(name="steps")

    def __call__(self, X: Floats) -> Floats:
        log_odds = np.zeros(len(X))
        for row_slice, slots in self._iter_slot_blocks(X):
            log_odds[row_slice] = self._value_by_slot.take(slots).sum(axis=1)
        return log_odds

    @property
    def supports_contributions(self) -> bool:
        return len(self.mean_changes) == len(self.features)

    def compute_contributions(self, X: Floats) -> Floats:
        """Return each feature's contribution to each row's log-odds."""
        assert self.supports_contributions
        slot_count, feature_count = self._contributions_by_slot.shape
        contributions = np.zeros(X.shape)
        for row_slice, slots in self._iter_slot_blocks(X):
            row_count, word_count = slots.shape
            row_starts = np.arange(row_count + 1) * word_count
            slot_indicators = csr_array(
                (np.ones(slots.size), slots.ravel(), row_starts), shape=(row_count, slot_count)
            )
            block_contributions = slot_indicators @ self._contributions_by_slot
            contributions[row_slice, :feature_count] = block_contributions.toarray()
        return contributions

    @cached_property
    def nodes(self) -> TreeNodes:
        """The trees as linked nodes."""
        starts, middles, ends = self.leaf_bounds.T
        tree_count = len(self.values)
        leaf_counts = np.ones(tree_count, int)
        np.maximum.at(leaf_counts, self.tree_indices, ends)

        root_keys = self._compute_preorder_keys(np.arange(tree_count), 0, leaf_counts)
        split_keys = self._compute_preorder_keys(self.tree_indices, starts, ends)
        left_keys = self._compute_preorder_keys(self.tree_indices, starts, middles)
        right_keys = self._compute_preorder_keys(self.tree_indices, middles, ends)
        node_keys = np.sort(np.concatenate([root_keys, left_keys, right_keys]))
        splits = node_keys.searchsorted(split_keys)
        right_children = node_keys.searchsorted(right_keys)

        def scatter_to_nodes(split_values: np.ndarray) -> np.ndarray:
            node_values = np.zeros(len(node_keys), split_values.dtype)
            node_values[splits] = split_values
            return node_values

        # Preorder visits the leaves of each tree from left to right.
        right_child_by_node = scatter_to_nodes(right_children)
        is_leaf_value = np.arange(self.values.shape[1]) < leaf_counts[:, None]
        values = scatter_to_nodes(self.thresholds)
        values[right_child_by_node == 0] = self.values[is_leaf_value]

        mean_changes = np.zeros(len(node_keys))
        if self.supports_contributions:
            mean_changes[splits + 1] = self.mean_changes[:, 0]
            mean_changes[right_children] = self.mean_changes[:, 1]

        return TreeNodes(
            roots=node_keys.searchsorted(root_keys),
            right_children=right_child_by_node,
            features=scatter_to_nodes(self.features),
            values=values,
            left_categories=scatter_to_nodes(self.left_categories),
            missing_goes_left=scatter_to_nodes(self.missing_goes_left),
            mean_changes=mean_changes,
        )

    def _compute_preorder_keys(self, tree_indices: Ints, starts: Ints | int, ends: Ints) -> Ints:
        """Return a sort key for each node that covers the leaves `starts:ends` of its tree.

        Preorder is the order by tree, then by ascending start, then by descending end.
        """
        base = self.values.shape[1] + 1
        return (tree_indices * base + starts) * base - ends

    def _iter_slot_blocks(self, X: Floats) -> Iterator[tuple[slice, Ints]]:
        """Yield slices of the rows, each with the slot that every row selects in every word."""
        first_slots = np.arange(0, self._value_by_slot.size, _SLOTS_PER_WORD, dtype=np.int32)
        word_count = len(first_slots)
        block_size = _WORDS_PER_BLOCK // word_count + 1
        for start in range(0, len(X), block_size):
            row_slice = slice(start, start + block_size)
            masks = self._compute_leaf_masks(X[row_slice], word_count)
            # No split excludes the padding after a tree's last leaf, so take the lowest set bit.
            trailing_zero_counts = np.bitwise_count(~masks & (masks - 1))
            yield row_slice, first_slots + trailing_zero_counts

    def _compute_leaf_masks(self, X: Floats, word_count: int) -> Ints:
        """Return the (rows, words) masks of the leaves that no split excludes."""
        if len(X) == 1 and self._mask_tables:
            return self._stacked_tables.compute_leaf_masks(X[0].tolist())
        masks = np.full((len(X), word_count), _FULL_WORD, np.uint16)
        for feature, edges, bin_masks in self._mask_tables:
            masks &= bin_masks[edges.searchsorted(X[:, feature])]
        return masks

    @cached_property
    def _stacked_tables(self) -> _StackedTables:
        return _StackedTables(self._mask_tables)

    @cached_property
    def _value_by_slot(self) -> Floats:
        return _arrange_in_slots(self.values)

    @cached_property
    def _contributions_by_slot(self) -> csr_array:
        """A sparse (slots, features) matrix of the changes on the path to each slot's leaf."""
        is_leaf = self.nodes.right_children == 0
        leaf_counts = np.add.reduceat(is_leaf, self.nodes.roots)
        is_leaf_value = np.arange(self.values.shape[1]) < leaf_counts[:, None]
        node_by_leaf = np.zeros(self.values.shape, np.intp)
        node_by_leaf[is_leaf_value] = np.flatnonzero(is_leaf)
        # An unused slot gets node 0, a root, whose path is empty.
        node_by_slot = _arrange_in_slots(node_by_leaf).ravel()
        return self.nodes.tabulate_path_changes()[node_by_slot]

    @cached_property
    def _mask_tables(self) -> list[_MaskTable]:
        # For each of a split's three bounds, the (splits, words) masks of the leaves before it.
        word_starts = np.arange(0, self.values.shape[1], _BITS_PER_WORD)
        bit_counts = (self.leaf_bounds.T[:, :, None] - word_starts).clip(0, _BITS_PER_WORD)
        before_start, before_middle, before_end = (1 << bit_counts) - 1

        left_leaves = (before_start ^ before_middle).astype(np.uint16)
        right_leaves = (before_middle ^ before_end).astype(np.uint16)
        return [
            self._build_mask_table(feature, left_leaves, right_leaves)
            for feature in np.unique(self.features).tolist()
        ]

    def _build_mask_table(self, feature: int, left_leaves: Ints, right_leaves: Ints) -> _MaskTable:
        splits = np.flatnonzero(self.features == feature)
        edges, goes_left = self._evaluate_splits(splits)
        excluded_leaves = np.where(goes_left[:, :, None], right_leaves[splits], left_leaves[splits])

        bin_count = len(goes_left)
        words_per_tree = left_leaves.shape[1]
        masks = np.full((bin_count, len(self.values), words_per_tree), _FULL_WORD, np.uint16)
        tree_indices, first_splits = np.unique(self.tree_indices[splits], return_index=True)
        masks[:, tree_indices] = np.bitwise_and.reduceat(~excluded_leaves, first_splits, axis=1)
        return _MaskTable(feature, edges, masks.reshape(bin_count, -1))

    def _evaluate_splits(self, splits: Ints) -> tuple[Floats, Bools]:
        """Return the bin edges of one feature's `splits`, and whether each bin goes left at each.

        The last bin is for missing values, because NaN sorts after every edge.
        """
        goes_left: Bools
        is_categorical = self.left_categories[splits[0]] != 0
        if is_categorical:
            codes = np.arange(CATEGORY_CODE_COUNT)
            edges = codes.astype(float)
            goes_left = ((self.left_categories[splits] >> codes[:, None]) & 1).astype(bool)
        else:
            edges = np.append(np.unique(self.thresholds[splits]), np.inf)
            goes_left = edges[:, None] <= self.thresholds[splits]
        return edges, np.concatenate([goes_left, self.missing_goes_left[None, splits]])


def _arrange_in_slots(leaf_table: np.ndarray) -> np.ndarray:
    """Reshape a (trees, leaves) table to (words, slots), with 0 in the unused slots."""
    padding = -leaf_table.shape[1] % _BITS_PER_WORD
    words = np.pad(leaf_table, [(0, 0), (0, padding)]).reshape(-1, _BITS_PER_WORD)
    return np.pad(words, [(0, 0), (0, 1)])
