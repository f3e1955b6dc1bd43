"""A random forest whose trees are fitted to class-balanced bootstrap samples."""

from dataclasses import field
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from costkit.dataset.targets import balanced_weights
from costkit.decision.arrays import Floats, Ints
from costkit.estimators.balanced_ensemble import BalancedEnsemble
from costkit.sampling.strategy import SamplingStrategy


class BalancedRandomForestClassifier(BalancedEnsemble):
    """A forest in which each tree bootstraps every class to the same size (Chen et al. 2004).

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for scikit-learn's RandomForestClassifier.
    max_features, max_leaf_nodes, min_impurity_decrease, class_weight, ccp_alpha, monotonic_cst
        As for scikit-learn's RandomForestClassifier.
    oob_score : bool, default=False
        Whether to set `oob_decision_function_` and `oob_score_` from out-of-bag predictions.
    sampling_strategy : str, float, dict or callable, default="all"
        The class sizes in each tree's sample, as for RandomUnderSampler.
    replacement : bool, default=True
        Whether the classes that `sampling_strategy` selects are drawn with replacement.
    bootstrap, n_jobs, random_state

    Examples
    --------
    >>> from costkit import BalancedRandomForestClassifier
    >>> forest = BalancedRandomForestClassifier().fit([[0]] * 100, [0] * 98 + [1] * 2)
    >>> forest.predict_proba([[0]])  # the balanced prior, not the 2% prevalence
    array([[0.5, 0.5]])
    """

    n_estimators: int = field(default=100, kw_only=False)
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | float | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    class_weight: Any = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    bootstrap: bool = False
    oob_score: bool = False
    sampling_strategy: SamplingStrategy = "all"
    replacement: bool = True
    n_jobs: int | None = None

    def _get_base_estimator(self) -> DecisionTreeClassifier:
        tree = DecisionTreeClassifier()
        tree_parameters = {
            name: value for name, value in self.get_params().items() if name in vars(tree)
        }
        if self.class_weight == "balanced_subsample":
            # A tree is fitted only to its bag, so "balanced" refers to that subsample.
            tree_parameters["class_weight"] = "balanced"
        return tree.set_params(**tree_parameters)

    def _adapt_base_estimator(self, X: Any, y: np.ndarray) -> DecisionTreeClassifier:
        tree = self._get_base_estimator()
        if self.class_weight == "balanced":
            # For a forest, "balanced" refers to the class sizes in the whole training set.
            class_weights = dict(zip(self.classes_.tolist(), balanced_weights(y), strict=True))
            tree.set_params(class_weight=class_weights)
        return tree

    def _fit_members(
        self, X: Any, y: np.ndarray, bags: list[Ints], rng: np.random.Generator
    ) -> tuple[list[Any], Floats]:
        trees, tree_weights = super()._fit_members(X, y, bags, rng)
        if self.oob_score:
            self._set_out_of_bag_attributes(X, y, trees, bags)
        return trees, tree_weights

    def _set_out_of_bag_attributes(
        self, X: Any, y: np.ndarray, trees: list[Any], bags: list[Ints]
    ) -> None:
        """Set `oob_decision_function_` and the accuracy `oob_score_`.

        A row that is in every bag has NaN probabilities, and does not count towards the accuracy.
        """
        votes = np.zeros((len(y), len(self.classes_)))
        for tree, bag in zip(trees, bags, strict=True):
            is_out_of_bag = np.bincount(bag, minlength=len(y)) == 0
            votes += self._predict_member_proba(tree, X) * is_out_of_bag[:, None]

        vote_totals = votes.sum(axis=1)
        has_votes = vote_totals > 0
        self.oob_decision_function_ = votes / np.where(has_votes, vote_totals, np.nan)[:, None]

        is_correct = self.classes_[votes.argmax(axis=1)] == y
        self.oob_score_ = is_correct[has_votes].mean() if has_votes.any() else np.nan
