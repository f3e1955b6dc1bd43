"""Boosting with random undersampling in every round."""

from dataclasses import field
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from costkit.decision.arrays import Floats, Ints
from costkit.errors import InputError
from costkit.estimators.balanced_ensemble import BalancedEnsemble
from costkit.frames import take_rows
from costkit.sampling.random_state import make_seeded_clone

# Keeps the weight of a perfect member finite.
_MIN_PSEUDO_LOSS = 1e-10
# Keeps one round's update from underflowing a mislabel weight to 0.
_MIN_LOG_WEIGHT_UPDATE = -30


class RUSBoostClassifier(BalancedEnsemble):
    """AdaBoost.M2 whose members are fitted to balanced samples (Seiffert et al. 2010).

    Parameters
    ----------
    estimator : classifier that takes `sample_weight`, default=DecisionTreeClassifier(max_depth=1)
        The estimator that each member is a clone of. A member's loss is computed on all rows.
    n_estimators : int, default=50
        The maximum number of rounds. Boosting stops early at a member with no loss.
    learning_rate : float, default=1.0
        The multiplier on the weight of each member.
    sampling_strategy, replacement, random_state

    Examples
    --------
    >>> from costkit import RUSBoostClassifier
    >>> RUSBoostClassifier().fit([[0]] * 98 + [[1]] * 2, [0] * 98 + [1] * 2).predict([[0], [1]])
    array([0, 1])
    """

    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = 50
    learning_rate: float = 1.0

    def _get_base_estimator(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _check_params(self) -> None:
        super()._check_params()
        if self.learning_rate == 0:
            raise InputError("learning_rate=0 gives every member weight 0. Give a number above 0.")
        if not has_fit_parameter(self._get_base_estimator(), "sample_weight"):
            raise InputError(
                f"Boosting needs sample_weight, which estimator={self.estimator!r} does not accept."
            )

    def _fit_members(
        self, X: Any, y: np.ndarray, bags: list[Ints], rng: np.random.Generator
    ) -> tuple[list[Any], Floats]:
        # A mislabel is a pair of a row and a class other than its own. Both arrays have the shape
        # (n_samples, n_classes), and the weights sum to 1.
        is_true_class = y[:, None] == self.classes_
        mislabel_weights = ~is_true_class / (~is_true_class).sum()

        members = []
        member_weights = []
        pseudo_losses = []
        for bag in bags:
            row_weights = mislabel_weights[bag].sum(axis=1)
            member = make_seeded_clone(self._get_base_estimator(), rng)
            member.fit(take_rows(X, bag), y[bag], sample_weight=row_weights / row_weights.mean())

            probabilities = self._predict_member_proba(member, X)
            true_class_probabilities = probabilities[is_true_class][:, None]
            mislabel_losses = (1 - true_class_probabilities + probabilities) / 2
            pseudo_loss = max((mislabel_weights * mislabel_losses).sum(), _MIN_PSEUDO_LOSS)
            member_weight = self._compute_member_weight(pseudo_loss)

            members.append(member)
            member_weights.append(member_weight)
            pseudo_losses.append(pseudo_loss)
            if pseudo_loss == _MIN_PSEUDO_LOSS:
                break

            mislabel_weights *= np.exp(
                np.maximum(member_weight * (mislabel_losses - 1), _MIN_LOG_WEIGHT_UPDATE)
            )
            mislabel_weights /= mislabel_weights.sum()

        self.estimator_errors_ = np.array(pseudo_losses)
        if not any(member_weights):
            # A weighted mean is undefined if all weights are 0.
            return members, np.ones(len(members))
        return members, np.array(member_weights)

    def _compute_member_weight(self, pseudo_loss: float) -> float:
        # A member that is no better than chance does not stop boosting, because the next bag is
        # drawn independently and may do better.
        if pseudo_loss < 0.5:
            return self.learning_rate * np.log((1 - pseudo_loss) / pseudo_loss)
        return 0.0
