"""The node representation that boosted trees and forests share, for contributions and SQL.

Each of the two models has its own evaluator. The bit masks of `BoostedTrees` are about four times
faster than traversal, but need memory proportional to thresholds times leaves, which is gigabytes
for the deep trees of a `Forest`.

Both compute contributions as Saabas (2014) does: each change in mean output along a row's path is
attributed to the feature that was split.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_array

from costkit.decision.arrays import Bools, Floats, Ints

# The codes of a categorical feature fit in a bit mask of this width.
CATEGORY_CODE_COUNT = 32


@dataclass(frozen=True, eq=False)
class TreeNodes:
    """The nodes of several binary trees in preorder, so the left child of node i is node i + 1.

    `roots` has the index of each tree's root. The other arrays have one entry per node.
    """

    roots: Ints
    # The index of the right child, and 0 for a leaf.
    right_children: Ints
    # The index of the feature that a split tests.
    features: Ints
    # A leaf's output, or the largest value that a numeric split sends left.
    values: Floats
    # The codes that a categorical split sends left, as a bit mask. It is 0 for other nodes.
    left_categories: Ints
    missing_goes_left: Bools
    # The node's mean output minus its parent's, and 0 for a root.
    mean_changes: Floats

    def tabulate_path_changes(self) -> csr_array:
        """Return a sparse (nodes, features) matrix of the changes on the path to each leaf.

        The rows of splits are empty. The columns end at the last feature that has a split.
        """
        node_count = len(self.right_children)
        splits = np.flatnonzero(self.right_children)
        parents = np.full(node_count, -1)
        parents[splits + 1] = splits
        parents[self.right_children[splits]] = splits

        # Ascend from all leaves at once, by one level per iteration.
        leaves = np.flatnonzero(self.right_children == 0)
        nodes = leaves
        leaves_by_level = []
        nodes_by_level = []
        while len(nodes):
            has_parent = parents[nodes] >= 0
            leaves = leaves[has_parent]
            nodes = nodes[has_parent]
            leaves_by_level.append(leaves)
            nodes_by_level.append(nodes)
            nodes = parents[nodes]

        path_nodes = np.concatenate(nodes_by_level)
        split_features = self.features[parents[path_nodes]]
        coordinates = (np.concatenate(leaves_by_level), split_features)
        feature_count = int(split_features.max(initial=-1)) + 1
        return csr_array(
            (self.mean_changes[path_nodes], coordinates), shape=(node_count, feature_count)
        )
